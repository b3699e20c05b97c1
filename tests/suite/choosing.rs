//! Namespaces, and the flags that leave objects out.

use crate::support::*;

fn without_namespace(object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": null}}))
}

#[test]
fn n_fills_in_and_never_overrides() {
    let b = Bench::new();
    let map = b.config_map("c", "{}");
    b.without_writes(|| b.apply(from_ref(&map), "-n default"))
        .exits(2)
        .says(&["--override-namespace default"]);
    let cluster_wide = with(b.crd(), json!({"spec": {"scope": "Cluster"}}));
    let elsewhere = with(
        b.widget("a", "{}"),
        json!({"metadata": {"namespace": "ignored"}}),
    );
    b.apply(
        &[
            without_namespace(map.clone()),
            cluster_wide,
            elsewhere.clone(),
        ],
        &format!("--namespace={}", b.ns),
    )
    .ok();
    assert!(b.has(&map) && b.has(&without_namespace(elsewhere)));
}

#[test]
fn an_override_moves_objects_and_warns_of_references() {
    let b = Bench::new();
    let done = b.apply(
        &b.shop(),
        &format!("--override-namespace {} --skip-kind Namespace", b.ns),
    );
    done.ok().says(&[
        "RoleBinding \"widget-operator\"",
        &format!("still points at the namespace \"{}-shop\"", b.ns),
    ]);
    assert!(b.has(&b.widget("blue", "{}")));
}

#[test]
fn kinds_and_labels_choose_objects() {
    let b = Bench::new();
    let labelled = |name, tier| {
        with(
            b.config_map(name, "{}"),
            json!({"metadata": {"labels": {"tier": tier}}}),
        )
    };
    let bundle = [
        b.widget("a", "{}"),
        labelled("web", "web"),
        labelled("db", "db"),
    ];
    b.apply(
        &bundle,
        &format!("--skip-kind secret,WIDGET.{} -l tier!=db", b.group),
    )
    .reports("skipped skipped created");
    b.apply(&bundle, "--skip-kind widget.other.group").exits(2);
    b.apply(&bundle, "-l tier=none")
        .exits(2)
        .says(&["no object matches"]);
    b.apply(&bundle, "-l tier==")
        .exits(2)
        .says(&["no object matches"]);
    b.apply(&bundle, "-l =").exits(2).says(&["--selector"]);
    b.apply(&b.small_bundle(), "--only-crds")
        .reports("skipped skipped created");
    assert!(!b.has(&bundle[2]) && !b.has(&bundle[0]));
}

#[test]
fn a_delete_keeps_kinds_that_are_spelt_as_for_kubectl() {
    let b = Bench::new();
    let bundle = b.small_bundle();
    b.apply(&bundle, "").ok();
    b.without_writes(|| b.apply(&bundle, "delete --skip-kind crds,widgets,cm,Secret"))
        .reports("skipped skipped skipped")
        .says(&["--skip-kind Secret matches no object"])
        .omits(&["--skip-kind cm"]);
}
