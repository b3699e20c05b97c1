//! However a run goes, the cluster ends as one clean run leaves it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

fn bundle(b: &Bench) -> Vec<Value> {
    let widgets = (0..40).map(|number| b.widget(&format!("w{number}"), "{color: red}"));
    b.shop()
        .into_iter()
        .chain(widgets)
        .chain((0..40).map(|number| b.config_map(&format!("c{number}"), "{a: b}")))
        .collect()
}

/// Content and field ownership, in terms that do not depend on the bench.
fn state(b: &Bench) -> Vec<String> {
    let comparable = |object: &Value| {
        let mut live = b.get(object);
        let entries = live["metadata"]["managedFields"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let owned: Vec<_> = entries
            .iter()
            .filter(|entry| entry["manager"] == "kubectl")
            .map(|entry| &entry["fieldsV1"])
            .collect();
        let bookkeeping = yaml(
            "{status: null, spec: {clusterIP: null, clusterIPs: null}, metadata: {uid: null, resourceVersion: null, creationTimestamp: null, managedFields: null}}",
        );
        live = with(live, bookkeeping);
        format!("{live} {}", json!(owned)).replace(&b.ns, "NS")
    };
    bundle(b).iter().map(comparable).collect()
}

#[track_caller]
fn assert_as_after_one_clean_run(b: &Bench) {
    let clean = Bench::on(b.plane());
    clean.apply(&bundle(&clean), "").ok();
    assert_eq!(state(b), state(&clean));
}

#[test]
fn one_of_two_servers_is_killed_in_mid_run() {
    let plane = Bench::start(Options {
        servers: 2,
        ..Options::default()
    });
    let b = Bench::on(&plane);
    let (turn, writes) = (AtomicUsize::new(0), AtomicUsize::new(0));
    // Each request goes to the other server, as behind a balancer that does not notice a death.
    let relay = b.through(move |b, request| {
        if request.method == "PATCH"
            && request.path.contains("/widgets/")
            && writes.fetch_add(1, Ordering::SeqCst) == 10
        {
            b.plane().kill_server(1);
        }
        let port = b.plane().ports[turn.fetch_add(1, Ordering::SeqCst) % 2];
        b.forward_to(port, request)
    });
    relay
        .apply(&bundle(&b), "")
        .reports(&["created"; 88].join(" "))
        .says(&["retrying"]);
    assert_as_after_one_clean_run(&b);
    plane.kill_server(0);
}

#[test]
fn the_plugin_is_killed_at_random_points_and_run_again() {
    for seed in 0..3 {
        let (b, mut rng) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let file = b.file(&bundle(&b));
        for round in 1..=4 {
            let (count, limit) = (
                Arc::new(AtomicUsize::new(0)),
                rng.usize(round * 8..round * 20),
            );
            let seen = count.clone();
            // Past the limit the server still acts, and the plugin never hears of it.
            let cut = b.through(move |b, request| {
                let response = b.forward(request)?;
                if seen.fetch_add(1, Ordering::SeqCst) >= limit {
                    return None;
                }
                Some(response)
            });
            let mut running = cut
                .plugin(&format!("--always-write -f {file}"))
                .spawn()
                .unwrap();
            eventually(|| count.load(Ordering::SeqCst) > limit);
            running.kill().unwrap();
            assert!(!running.wait().unwrap().success());
        }
        b.run(&format!("-f {file}")).ok();
        assert_as_after_one_clean_run(&b);
    }
}

#[test]
fn four_copies_apply_one_bundle_at_once() {
    let b = Bench::new();
    let file = b.file(&bundle(&b));
    let copies = [(); 4].map(|()| b.plugin(&format!("-f {file}")).spawn().unwrap());
    for copy in copies {
        assert_eq!(
            Done::from(copy.wait_with_output().unwrap())
                .ok()
                .words()
                .len(),
            88
        );
    }
    assert_as_after_one_clean_run(&b);
}
