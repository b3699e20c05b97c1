//! Deletes that kube-controller-manager has to finish.

use std::sync::{Arc, LazyLock};

use applycrd_tests::ControlPlane;

use crate::support::*;

fn bench() -> Bench {
    static PLANE: LazyLock<Arc<ControlPlane>> =
        LazyLock::new(|| Bench::start(Options { controllers: true, ..Options::default() }));
    Bench::on(&PLANE)
}

#[test]
fn a_bundle_can_be_installed_deleted_and_installed_again() {
    let b = bench();
    for (command, word) in [("apply", "created"), ("delete", "deleted"), ("apply", "created")] {
        b.apply(&b.shop(), command).reports(&[word; 8].join(" "));
    }
}

#[test]
fn a_namespace_with_other_data_is_kept() {
    let b = bench();
    let bundle = [b.namespace(&b.ns), b.object("v1", "Secret", "ours", "{}")];
    let theirs = b.object("v1", "Secret", "theirs", "{}");
    b.given(&[&bundle[..], from_ref(&theirs)].concat());
    b.apply(&bundle, "delete")
        .reports("deleted skipped")
        .says(&["secret/theirs", "--delete-contents"])
        .omits(&["secret/ours,"]);
    assert!(b.has(&theirs));
    b.apply(&bundle, "delete --delete-contents").reports("absent deleted");
    assert!(!b.has(&bundle[0]));
}

#[test]
fn a_terminating_namespace_is_waited_out() {
    let b = bench();
    b.remove(&b.namespace(&b.ns));
    b.apply(&[b.namespace(&b.ns), b.config_map("c", "{}")], "").reports("created created");
}
