//! What a delete would take with it.

use crate::support::*;

fn policy(b: &Bench, deny: &str) -> String {
    format!(
        "--policy {}",
        b.file(&[yaml(&format!(
            "{{version: 1, allow: [{{}}], deny: [{deny}]}}"
        ))])
    )
}

#[test]
fn a_namespace_is_kept_for_whatever_is_skipped_or_foreign() {
    let b = Bench::new();
    let bundle = [
        b.namespace(&b.ns),
        b.config_map("ours", "{}"),
        b.object("coordination.k8s.io/v1", "Lease", "l", "{}"),
    ];
    b.given(&bundle);
    for (flags, holder) in [
        ("--skip-kind ConfigMap --dry-run=server", "configmap/ours"),
        ("--skip-kind Lease", "lease/l"),
    ] {
        b.apply(&bundle, &format!("delete {flags}"))
            .reports("skipped deleted skipped")
            .says(&[holder]);
    }
    // An owner that stays does not make it ours.
    b.given(&[b.deployment("i")]);
    b.given(&[b.owned_by(&b.deployment("i"), b.object("v1", "Secret", "owned", "{}"))]);
    b.apply(&bundle, "delete")
        .ok()
        .says(&["deployment/d", "secret/owned", "--delete-contents"]);
    assert!(b.is_alive(&bundle[0]));
}

#[test]
fn a_namespace_is_kept_for_what_is_refused_or_appears_meanwhile() {
    let b = Bench::new();
    let bundle = [b.namespace(&b.ns), b.config_map("ours", "{}")];
    b.given(&bundle);
    let late = b.before_first(Request::is_write, |b| {
        b.given(&[b.object("v1", "Secret", "late", "{}")])
    });
    late.apply(&bundle, "delete")
        .reports("deleted skipped")
        .says(&["secret/late"]);

    b.remove(&b.object("v1", "Secret", "late", "{}"));
    b.given(&bundle);
    b.deny_with_404("DELETE", &bundle[1]);
    b.apply(&bundle, "delete").exits(1).says(&[
        "denied the request",
        "configmap/ours",
        "1 skipped, 1 failed",
    ]);
    assert!(b.is_alive(&bundle[0]));
}

#[test]
fn a_namespace_is_kept_if_a_kind_cannot_be_listed() {
    let b = Bench::new();
    let bundle = [b.namespace(&b.ns)];
    let limited = b.limited_to(yaml(
        "[{verbs: [get, list, delete], apiGroups: [''], resources: ['*']}]",
    ));
    limited
        .apply(&bundle, "delete")
        .reports("skipped")
        .says(&["cannot be listed", "cannot list resource"]);
    let flag = policy(&b, "{resources: [jobs], verbs: [list]}");
    b.apply(&bundle, &format!("delete {flag}"))
        .reports("skipped")
        .says(&["jobs.batch", "deny[0] forbids to list jobs"]);
    assert!(b.is_alive(&bundle[0]));
}

#[test]
fn a_denied_delete_is_not_an_absent_object() {
    let b = Bench::new();
    let bundle = [b.crd(), b.widget("a", "{}")];
    b.given(&bundle);
    b.deny_with_404("DELETE", &bundle[1]);
    b.apply(&bundle, "delete")
        .exits(1)
        .says(&["1 blocked, 1 failed"]);
    assert!(b.is_alive(&bundle[0]));
}

#[test]
fn an_object_that_is_replaced_meanwhile_is_left_alone() {
    let b = Bench::new();
    let bundle = [b.crd(), b.widget("a", "{}"), b.config_map("c", "{}")];
    b.given(&bundle);
    let replaced = bundle[1..].to_vec();
    let replace = move |b: &Bench| {
        for object in &replaced {
            b.remove(object);
        }
        b.given(&replaced);
    };
    b.before_first(Request::is_write, replace)
        .apply(&bundle, "delete")
        .exits(3)
        .says(&["was replaced", "2 absent, 1 failed"]);
    assert!(bundle.iter().all(|object| b.is_alive(object)));
}

#[test]
fn an_owner_does_not_take_a_crd_in_use_or_a_skipped_object_with_it() {
    let b = Bench::new();
    let owner = b.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({}));
    b.given(from_ref(&owner));
    let bundle = [owner.clone(), b.config_map("c", "{}")];
    b.given(&[
        b.owned_by(&owner, b.crd()),
        b.widget("precious", "{}"),
        b.owned_by(&owner, bundle[1].clone()),
    ]);
    b.without_writes(|| {
        b.apply(&bundle, "delete").exits(3).says(&[
            "which owns CustomResourceDefinition",
            "precious",
            "--skip-kind ClusterRole",
        ]);
        b.apply(&bundle, "delete --delete-instances --skip-kind cm")
            .exits(3)
            .says(&["which owns ConfigMap", "left out"]);
    });
    b.apply(&bundle, "delete --skip-kind ClusterRole")
        .reports("skipped deleted");
    assert!(b.is_alive(&b.widget("precious", "{}")));
}

#[test]
fn an_instance_whose_owner_is_a_namespace_that_stays_saves_its_crd() {
    let b = Bench::new();
    let bundle = [b.namespace(&b.ns), b.crd()];
    b.given(&[
        b.crd(),
        b.owned_by(&bundle[0], b.widget("owned", "{}")),
        b.config_map("foreign", "{}"),
    ]);
    b.without_writes(|| b.apply(&bundle, "delete"))
        .exits(3)
        .says(&["1 instance"]);
}

#[test]
fn a_deny_rule_covers_what_a_crd_or_a_namespace_holds_even_with_consent() {
    let b = Bench::new();
    b.given(&[
        b.crd(),
        b.widget("a", "{}"),
        b.object("v1", "Secret", "s", "{}"),
    ]);
    b.without_writes(|| {
        for deny in [
            format!("{{namespaces: [{}]}}", b.ns),
            "{resources: [widgets]}".into(),
        ] {
            let flags = format!("delete --delete-instances {}", policy(&b, &deny));
            b.apply(&[b.crd()], &flags)
                .exits(3)
                .says(&["deny[0]", "instances in every namespace"]);
        }
        for deny in [
            "{resources: [secrets], verbs: [delete]}",
            "{resources: [secrets]}",
        ] {
            let flags = format!("delete --delete-contents {}", policy(&b, deny));
            b.apply(&[b.namespace(&b.ns)], &flags)
                .exits(3)
                .says(&["deny[0] forbids to delete secrets"]);
        }
    });
}

#[test]
fn a_chain_of_owners_is_followed_through_objects_outside_the_input() {
    let b = Bench::new();
    let role = |suffix: &str| {
        let name = json!({"metadata": {"name": format!("{}-{suffix}", b.ns)}});
        b.global("rbac.authorization.k8s.io/v1", "ClusterRole", name)
    };
    let (top, middle, claim) = (
        role("top"),
        role("middle"),
        b.object("v1", "Secret", "data", "{}"),
    );
    b.given(from_ref(&top));
    b.given(&[b.owned_by(&top, middle.clone())]);
    b.given(&[b.owned_by(&middle, claim.clone())]);
    let bundle = [top.clone(), claim];
    b.without_writes(|| {
        let owns = format!("ClusterRole \"{}-top\", which owns Secret", b.ns);
        b.apply(&bundle, "delete --skip-kind Secret")
            .exits(3)
            .says(&[&owns, "--skip-kind ClusterRole"]);
        let flag = policy(&b, &format!("{{resourceNames: [{}-middle]}}", b.ns));
        b.apply(&bundle, &format!("delete --skip-kind Secret {flag}"))
            .exits(3)
            .says(&["may go with an owner"]);
    });
    b.given(&[b.owned_by(&middle, b.crd()), b.widget("precious", "{}")]);
    b.without_writes(|| b.apply(&[top], "delete"))
        .exits(3)
        .says(&["which owns CustomResourceDefinition", "precious"]);
}

#[test]
fn a_skipped_instance_goes_only_with_consent_and_then_is_not_called_skipped() {
    let b = Bench::new();
    let bundle = [b.crd(), b.config_map("owner", "{}"), b.widget("a", "{}")];
    b.given(&bundle[..2]);
    b.given(&[b.owned_by(&bundle[1], bundle[2].clone())]);
    b.without_writes(|| b.apply(&bundle, "delete --skip-kind Widget"))
        .exits(3)
        .says(&["which owns Widget"]);
    b.apply(&bundle, "delete --skip-kind Widget --delete-instances")
        .reports("deleted deleted deleted");
}

#[test]
fn a_namespace_is_kept_for_a_skipped_crd_that_serves_no_version() {
    let b = Bench::new();
    let unserved = b.crd_of(&[with(version("v1", &[]), json!({"served": false}))]);
    b.given(&[b.crd(), b.widget("hidden", "{}"), unserved.clone()]);
    eventually(|| {
        !b.kubectl(&format!("get --raw /apis/{}/v1", b.group))
            .out
            .contains("widgets")
    });
    let bundle = [b.namespace(&b.ns), unserved];
    b.apply(&bundle, "delete")
        .exits(3)
        .says(&["--skip-kind CustomResourceDefinition"]);
    b.apply(&bundle, "delete --skip-kind CustomResourceDefinition")
        .reports("skipped skipped")
        .says(&["serves no version"]);
}
