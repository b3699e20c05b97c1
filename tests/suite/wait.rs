//! `wait`.

use crate::support::*;

#[test]
fn waits_for_a_crd_that_does_not_exist_yet() {
    let b = Bench::new();
    let running = b
        .plugin(&format!("wait crd/{}", b.widgets))
        .spawn()
        .unwrap();
    eventually(|| {
        b.requests()
            .iter()
            .any(|request| request["objectRef"]["name"] == b.widgets)
    });
    b.given(&[b.crd()]);
    Done::from(running.wait_with_output().unwrap()).reports("established");
    b.without_writes(|| b.apply(&b.small_bundle(), "wait"))
        .reports("established");
}

#[test]
fn a_timeout_names_each_crd_and_why() {
    let b = Bench::new();
    let held = with(
        b.widget("a", "{}"),
        json!({"metadata": {"finalizers": ["a.b/c"]}}),
    );
    b.given(&[b.crd(), held]);
    b.apply(&[b.crd_of(&[version("v2", &[])])], "wait --timeout 300ms")
        .exits(1)
        .says(&["does not serve its version v2"]);
    b.remove(&b.crd());
    b.run(&format!(
        "wait {} absent.{} --timeout 300ms",
        b.widgets, b.group
    ))
    .exits(1)
    .says(&["it is terminating", "it does not exist", "2 failed"]);
}

#[test]
fn wants_crds() {
    let b = Bench::new();
    b.run("wait widgets").exits(2).says(&["PLURAL.GROUP"]);
    b.apply(&[b.config_map("c", "{}")], "wait")
        .exits(2)
        .says(&["no CRDs"]);
}
