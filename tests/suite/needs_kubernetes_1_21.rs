//! The last server with both CRD APIs.

use crate::legacy_crds::{FREE_FORM, beta_crd};
use crate::support::*;

fn bench() -> Bench {
    static POOL: Pool = Pool::new();
    Bench::on(&POOL.cluster(Options {
        version: programs::LEGACY,
        ..Options::default()
    }))
}

/// The server does not start with v1 turned off.
fn hiding(b: &Bench, versions: &'static [&str]) -> Bench {
    b.through(move |b, request| {
        let version = request
            .path
            .strip_prefix("/apis/apiextensions.k8s.io/")
            .and_then(|rest| rest.split('/').next());
        if version.is_some_and(|version| versions.contains(&version)) {
            Some(Response::new(404, "404 page not found"))
        } else {
            b.forward(request)
        }
    })
}

#[test]
fn a_v1beta1_crd_installs_as_it_is() {
    let b = bench();
    let bundle = [beta_crd(&b), b.widget("a", FREE_FORM)];
    b.apply(&bundle, "")
        .reports("created created")
        .omits(&["converted"]);
    b.apply(&bundle, "").reports("unchanged unchanged");
    assert_eq!(b.get(&bundle[1])["spec"], yaml(FREE_FORM));
}

#[test]
fn a_v1_crd_is_converted_for_a_server_with_only_v1beta1() {
    for strategy in ["server-side", "create"] {
        let b = hiding(&bench(), &["v1"]);
        let bundle = b.shop();
        b.apply(&bundle, &format!("--strategy {strategy}"))
            .ok()
            .says(&[
                "converted to v1beta1",
                "x-kubernetes-validations",
                "defaults",
            ]);
        assert!(b.has(&bundle[0]) && b.get(&b.crd())["spec"]["preserveUnknownFields"] != true);
        b.run(&format!("wait {}", b.widgets)).reports("established");
    }
}

#[test]
fn with_neither_crd_api_nothing_is_written() {
    let b = hiding(&bench(), &["v1", "v1beta1"]);
    b.without_writes(|| b.apply(&b.small_bundle(), ""))
        .exits(1)
        .says(&["neither apiextensions.k8s.io/v1 nor"]);
}

#[test]
fn turning_pruning_on_is_checked_like_any_upgrade() {
    let b = bench();
    b.apply(
        &[beta_crd(&b), b.widget("a", "{size: 1, extra: x}")],
        "--strategy create",
    )
    .ok();
    let defaulting = [b.crd_of(&[version("v1", &[("size", "{type: integer, default: 3}")])])];
    b.without_writes(|| b.apply(&defaulting, ""))
        .exits(3)
        .says(&["spec.extra"]);
    b.apply(&defaulting, "--allow-unsafe").reports("configured");
    assert_ne!(b.get(&b.crd())["spec"]["preserveUnknownFields"], true);
}
