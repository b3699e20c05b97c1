//! Input that is ambiguous or that carries other tools' marks, and runs that could block their own cure.

use crate::support::*;

const ARGO: &str = "argocd.argoproj.io/hook";

#[test]
fn an_object_that_is_defined_in_two_ways_is_bad_input() {
    let b = Bench::new();
    let (one, other) = (b.config_map("c", "{a: x}"), b.config_map("c", "{a: z}"));
    let elsewhere = with(other.clone(), yaml("metadata: {namespace: elsewhere}"));
    b.without_writes(|| {
        for (objects, flags) in [
            ([one.clone(), other.clone()], String::new()),
            (
                [one.clone(), elsewhere],
                format!("--override-namespace {}", b.ns),
            ),
            (
                [b.widget("a", "{size: 1}"), b.widget("a", "{size: 2}")],
                "--wait-for-kinds".into(),
            ),
        ] {
            b.apply(&objects, &flags)
                .exits(2)
                .says(&[".yaml:2", ".yaml:4"]);
        }
    });
    b.apply(&[one.clone(), one.clone()], "").reports("created");
    b.apply(&[one, other], "delete").reports("deleted");
}

#[test]
fn what_is_not_for_the_cluster_is_neither_applied_nor_deleted() {
    let b = Bench::new();
    let local = annotated(
        b.config_map("local", "{}"),
        "config.kubernetes.io/local-config",
        "true",
    );
    let unknown = annotated(
        b.widget("function", "{}"),
        "config.kubernetes.io/local-config",
        "true",
    );
    let hook = |name: &str| annotated(b.config_map(&name.to_lowercase(), "{}"), ARGO, name);
    let bundle = [
        local,
        unknown,
        hook("Skip"),
        hook("SyncFail"),
        hook("PreDelete"),
        hook("Sync"),
    ];
    b.apply(&bundle, "")
        .reports("skipped skipped skipped skipped skipped created");
    b.apply(&bundle, "status").ok();
    b.given(&[b.config_map("local", "{}"), b.config_map("skip", "{}")]);
    b.apply(&bundle, "delete").ok();
    assert!(b.has(&bundle[0]) && b.has(&bundle[2]) && !b.has(&bundle[5]));
}

#[test]
fn under_wait_presync_comes_before_every_wave_and_postsync_after() {
    let b = Bench::new();
    let map = |name, hook, wave| {
        annotated(
            annotated(b.config_map(name, "{}"), ARGO, hook),
            "argocd.argoproj.io/sync-wave",
            wave,
        )
    };
    let bundle = [
        map("d", "PostSync", "-9"),
        map("c", "Sync", "5"),
        map("b", "", "-5"),
        map("a", "PreSync", "9"),
    ];
    b.apply(&bundle, "--wait").ok();
    let order = String::from_iter(b.writes().iter().filter_map(|path| path.chars().last()));
    assert_eq!(order, "abcd");
}

#[test]
fn a_release_gets_past_the_policy_that_it_corrects() {
    let b = Bench::new();
    let release = |number: &str, admitted: &str| {
        let rule = format!(
            "object.spec.group != '{}' || object.metadata.annotations['release'] == '{admitted}'",
            b.group
        );
        let crds = yaml(
            "{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: ['*']}",
        );
        let policy = json!({"spec": {"matchConstraints": {"resourceRules": [crds]}, "validations": [{"expression": rule}]}});
        let binding = json!({"spec": {"policyName": b.ns, "validationActions": ["Deny"]}});
        let admission = |kind, rest| b.global("admissionregistration.k8s.io/v1", kind, rest);
        [
            annotated(b.crd(), "release", number),
            b.deployment(&format!("operator:{number}")),
            admission("ValidatingAdmissionPolicy", policy),
            admission("ValidatingAdmissionPolicyBinding", binding),
        ]
    };
    b.apply(&release("1", "1"), "").ok();
    eventually(|| {
        b.server_side_apply(
            &release("2", "2")[0],
            "fieldManager=probe&force=true&dryRun=All",
        )
        .status
            == 422
    });
    b.apply(&release("2", "1"), "diff")
        .exits(2)
        .says(&["denied"]);
    b.apply(&release("2", "1"), "")
        .exits(1)
        .says(&["denied", "is blocked"]);
    b.apply(&release("2", "2"), "diff").exits(1);
    b.apply(&release("2", "2"), "--preflight")
        .reports("configured configured configured unchanged");
    b.apply(&release("2", "2"), "delete").ok();
}

#[test]
fn a_renamed_service_is_told_who_has_its_node_port() {
    let b = Bench::new();
    let fixed = |name| {
        [b.service(
            name,
            "{type: NodePort, ports: [{port: 80, nodePort: 30011}]}",
        )]
    };
    b.in_set(&fixed("old"), "").ok();
    let holder = format!("the Service {}/old has 30011", b.ns);
    b.apply(&fixed("new"), "").exits(1).says(&[&holder]);
    b.without_writes(|| b.in_set(&fixed("new"), "--prune"))
        .exits(1)
        .says(&[&holder, "once without this nodePort"]);
    b.in_set(&[b.service("new", "{type: NodePort}")], "--prune")
        .reports("created pruned");
    b.in_set(&fixed("new"), "--prune").reports("configured");
}
