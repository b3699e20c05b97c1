//! What the tests share.

mod bench;
mod cluster;
mod done;
mod leases;
mod manifests;
pub mod mutation;
pub mod schemas;
pub mod stored;
mod webhooks;

use std::process::{Child, Command};
pub use std::slice::from_ref;
use std::time::{Duration, Instant};

pub use applycrd_tests::web::{Request, Response};
pub use applycrd_tests::{Options, programs, web};
pub use bench::Bench;
pub use cluster::path_of;
pub use done::Done;
pub use leases::Pool;
pub use manifests::{NUMBER, TEXT, annotated, named, version, with, yaml};
pub use serde_json::{Value, json};

/// Tries for up to a minute.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(20).max(began.elapsed() / 10));
    }
}

/// A random generator with the seed in `SEED`, or else with this one.
pub fn seeded(seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("SEED").map_or(seed, |given| given.parse().unwrap()))
}

/// `signal` is a flag of `kill`, such as `-TERM`.
pub fn kill(running: &Child, signal: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {signal} {}", running.id())])
            .status()
            .unwrap()
            .success()
    );
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}
