//! `--preflight`, and the roles that `policy --rbac` prints.

use crate::support::*;

pub fn selecting(b: &Bench, label: &str) -> Value {
    let labels = json!({"a": label});
    with(
        b.deployment("i"),
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    )
}

#[test]
fn a_change_that_would_fail_stops_all_the_others() {
    let b = Bench::new();
    b.apply(&[b.config_map("c", "{a: old}"), selecting(&b, "old")], "")
        .ok();
    let new = [b.config_map("c", "{a: new}"), selecting(&b, "new")];
    b.without_writes(|| b.apply(&new, "--preflight"))
        .exits(1)
        .says(&["spec.selector"])
        .omits(&["half done"]);
    b.apply(&new, "")
        .exits(1)
        .says(&["half done", "--preflight"]);
    b.apply(&new, "--preflight --dry-run=client").exits(2);
}

#[test]
fn a_first_install_passes_and_a_fault_in_its_new_kind_does_not() {
    let b = Bench::new();
    b.without_writes(|| b.apply(&[b.crd(), b.widget("a", "{size: large}")], "--preflight"))
        .exits(1)
        .says(&["spec.size"]);
    b.write("p.yaml", &b.apply(&b.shop(), "policy --preflight").ok().out);
    b.apply(&b.shop(), "--preflight --policy p.yaml")
        .reports(&["created"; 8].join(" "));
    b.apply(&b.shop(), "--preflight --policy p.yaml")
        .reports(&["unchanged"; 8].join(" "));
}

#[test]
fn every_missing_right_is_named_at_once() {
    let b = Bench::new();
    let limited = b.limited_to(yaml(
        "[{verbs: [get, list], apiGroups: ['', '*'], resources: [configmaps, '*']}]",
    ));
    let done = limited.without_writes(|| limited.apply(&b.shop(), "--preflight"));
    done.exits(1).says(&[
        "customresourcedefinitions",
        "deployments.apps",
        "widgets",
        "escalate",
        "bind",
    ]);
}

#[test]
fn the_printed_roles_admit_their_bundle_and_no_more() {
    for flags in ["", "--strategy=replace", "--recreate=deployment"] {
        let b = Bench::new();
        let limited = b.limited_to(yaml(
            "[{verbs: [get], apiGroups: [''], resources: [nodes]}]",
        ));
        let roles = b.apply(
            &b.shop(),
            &format!("policy --rbac {} {flags}", limited.user),
        );
        b.kubectl(&format!(
            "apply -f {}",
            b.write("roles.yaml", &roles.ok().out)
        ))
        .ok();
        let may = |what: &str| {
            limited
                .kubectl(&format!("auth can-i {what} -n {}-shop", b.ns))
                .status
                == Some(0)
        };
        eventually(|| may("get service/widget-operator"));
        for _ in 0..2 {
            limited
                .apply(&b.shop(), &format!("--preflight {flags}"))
                .ok();
        }
        assert!(!may("get service/other") && !may("delete service/widget-operator"));
    }
}

#[test]
fn a_bundle_can_still_repair_its_own_webhook() {
    let b = Bench::new();
    let (broken, map) = (b.admission("", "CREATE", |_| None), b.config_map("c", "{}"));
    b.given(from_ref(&broken));
    eventually(|| {
        b.server_side_apply(&map, "fieldManager=m&dryRun=All")
            .status
            == 500
    });
    b.without_writes(|| b.apply(from_ref(&map), "--preflight --timeout 1s"))
        .exits(1)
        .says(&["webhook"]);
    let mended = b.admission("", "CREATE", |_| Some(json!({"allowed": true})));
    b.apply(&[map, mended], "--preflight")
        .reports("created configured");
}

#[test]
fn a_delete_that_would_be_denied_stops_all_the_others() {
    let b = Bench::new();
    let bundle = [b.deployment("i"), b.config_map("c", "{}")];
    b.given(&bundle);
    b.deny_with_404("DELETE", &bundle[1]);
    b.without_writes(|| b.apply(&bundle, "delete --preflight"))
        .exits(1)
        .says(&["denied"]);
    let limited = b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [apps], resources: [deployments]}]",
    ));
    limited
        .apply(&bundle[..1], "delete --preflight")
        .exits(1)
        .says(&["delete deployments.apps"]);
    b.apply(&bundle[..1], "delete --preflight")
        .reports("deleted");
}
