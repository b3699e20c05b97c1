//! Helpers for the native tests.

use std::task::{Context, Poll, Waker};

use serde_json::{Value, json};

use crate::input::manifest;
use crate::input::manifest::Object;
use crate::model::access::{Access, Policy};
use crate::model::problem::{Problem, Severity};
use crate::model::resource::Target;

/// One random generator for each seed below `count`. A failing test's output shows the last seed.
pub fn seeds(count: u64) -> impl Iterator<Item = fastrand::Rng> {
    (0..count)
        .inspect(|seed| println!("seed {seed}"))
        .map(fastrand::Rng::with_seed)
}

/// The same cases in every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// A root schema with one field, `spec`.
pub fn spec_schema(spec: Value) -> Value {
    json!({"type": "object", "properties": {"spec": spec}})
}

/// The result of a future that waits for nothing.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("it waits"),
    }
}

pub fn objects(text: &str) -> Vec<Object> {
    let mut objects = Vec::new();
    assert_eq!(
        at_once(manifest::read(
            "test.yaml",
            &manifest::Text::decode(text.as_bytes()),
            async |object, _| objects.push(object)
        )),
        []
    );
    objects
}

/// Denies all that concerns one resource.
pub struct Deny(pub &'static str);

impl Policy for Deny {
    fn permits(&self, access: &Access) -> bool {
        self.demand(access).is_ok()
    }

    fn demand(&self, access: &Access) -> Result<(), Problem> {
        self.forbids_deleting(&access.target).map_or(Ok(()), Err)
    }

    fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        (target.resource.api.plural == self.0)
            .then(|| Problem::new(Severity::Refusal, "denied").cause("a rule forbids it"))
    }
}
