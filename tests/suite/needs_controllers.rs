//! What involves kube-controller-manager: deletes that it finishes, and fields that it fills.

use crate::support::*;

#[test]
fn a_bundle_can_be_installed_deleted_and_installed_again() {
    let b = Bench::with_controllers();
    for (command, word) in [
        ("apply", "created"),
        ("delete", "deleted"),
        ("apply", "created"),
    ] {
        b.apply(&b.shop(), command).reports(&[word; 8].join(" "));
    }
}

#[test]
fn a_namespace_with_other_data_is_kept() {
    let b = Bench::with_controllers();
    let bundle = [b.namespace(&b.ns), b.object("v1", "Secret", "ours", "{}")];
    let theirs = b.object("v1", "Secret", "theirs", "{}");
    b.given(&[&bundle[..], from_ref(&theirs)].concat());
    b.apply(&bundle, "delete")
        .reports("deleted skipped")
        .says(&["secret/theirs", "--delete-contents"])
        .omits(&["secret/ours,"]);
    assert!(b.has(&theirs));
    b.apply(&bundle, "delete --delete-contents")
        .reports("absent deleted");
    assert!(!b.has(&bundle[0]));
}

#[test]
fn a_terminating_namespace_is_waited_out() {
    let b = Bench::with_controllers();
    b.remove(&b.namespace(&b.ns));
    b.apply(&[b.namespace(&b.ns), b.config_map("c", "{}")], "")
        .reports("created created");
}

#[test]
fn an_aggregated_role_keeps_the_rules_that_its_controller_gave_it() {
    let b = Bench::with_controllers();
    let role = |name: &str, rest: Value| {
        let name = format!("{}-{name}", b.ns);
        with(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}}),
            rest,
        )
    };
    let (labels, rules) = (
        json!({"part-of": b.ns}),
        yaml("[{apiGroups: [''], resources: [pods], verbs: [get]}]"),
    );
    let bundle = [
        role(
            "whole",
            json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}, "rules": []}),
        ),
        role(
            "part",
            json!({"metadata": {"labels": labels}, "rules": rules}),
        ),
    ];
    b.apply(&bundle, "").reports("created created");
    eventually(|| b.get(&bundle[0])["rules"] == rules);
    b.without_writes(|| b.apply(&bundle, ""))
        .reports("unchanged unchanged");
    b.apply(&bundle, "diff").ok();
    for flags in [
        "--force-conflicts",
        "--strategy merge",
        "--strategy replace",
    ] {
        let written = b
            .apply(&bundle, &format!("{flags} --always-write -o json"))
            .ok()
            .items();
        assert_eq!(written[0]["rules"], rules, "{flags}");
    }
}

#[test]
fn following_the_hint_of_a_refused_delete_loses_nothing() {
    let b = Bench::with_controllers();
    let (bundle, instance) = ([b.namespace(&b.ns), b.crd()], b.widget("precious", "{}"));
    b.given(&[&bundle[..], from_ref(&instance)].concat());
    b.apply(&bundle, "delete")
        .exits(3)
        .says(&["--skip-kind CustomResourceDefinition"]);
    b.apply(&bundle, "delete --skip-kind CustomResourceDefinition")
        .reports("skipped skipped")
        .says(&["widget/precious"]);
    assert!(b.is_alive(&instance) && b.is_alive(&bundle[0]));
    b.apply(&bundle, "delete --delete-instances")
        .reports("deleted deleted deleted");
}

#[test]
fn a_namespace_goes_with_its_leftovers_and_with_what_the_bundle_owns() {
    let b = Bench::with_controllers();
    let bundle = [
        b.namespace(&b.ns),
        b.deployment("i"),
        b.object("v1", "ServiceAccount", "ours", "{}"),
    ];
    b.given(&bundle);
    let child = b.owned_by(&bundle[1], b.config_map("child", "{}"));
    b.given(from_ref(&child));
    let token = "{type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: ours}}}";
    b.given(&[
        b.owned_by(&child, b.config_map("grandchild", "{}")),
        b.object("v1", "Secret", "token", token),
        b.config_map("kube-root-ca.crt", "{}"),
        b.object("v1", "ServiceAccount", "default", "{}"),
        b.object("coordination.k8s.io/v1", "Lease", "leader", "{}"),
    ]);
    b.apply(&bundle, "delete --dry-run=server")
        .reports("deleted deleted deleted");
    b.apply(&bundle, "delete")
        .reports("deleted deleted deleted");
}

#[test]
fn a_terminating_namespace_names_what_holds_it() {
    let b = Bench::with_controllers();
    let map = with(
        b.config_map("c", "{}"),
        yaml("metadata: {finalizers: [example.com/never]}"),
    );
    let namespace = [b.namespace(&b.ns)];
    b.given(&[map]);
    b.remove(&namespace[0]);
    let cause = format!("ConfigMap {}/c (finalizers: example.com/never)", b.ns);
    eventually(|| b.apply(&namespace, "status").exits(1).out.contains(&cause));
    for command in ["", "delete --delete-contents", "wait --for ready"] {
        b.apply(&namespace, &format!("{command} --timeout 1s"))
            .exits(1)
            .says(&[&cause]);
    }
}
