//! `--recreate`.

use crate::preflight::selecting;
use crate::support::*;

#[test]
fn only_an_immutable_change_of_a_named_kind_recreates() {
    let b = Bench::with_controllers();
    b.apply(&[b.job("one"), selecting(&b, "old")], "").ok();
    b.without_writes(|| b.apply(&[b.job("two"), selecting(&b, "new")], "--recreate job"))
        .exits(1);

    let new = [
        b.job("two"),
        with(selecting(&b, "old"), yaml("spec: {replicas: 2}")),
    ];
    b.without_writes(|| {
        b.apply(&new, "--recreate jobs,deploy --dry-run=server")
            .reports("recreated configured");
        b.apply(&new, "diff --recreate job")
            .exits(1)
            .prints(&["recreated", "+      - image: two"]);
    });
    b.write(
        "p.yaml",
        &b.apply(&new, "policy --recreate job,deployment").ok().out,
    );
    b.apply(&new, "--recreate job,deployment --policy p.yaml")
        .reports("recreated configured");
    b.apply(&new, "--recreate job,deployment")
        .reports("unchanged unchanged");
}

#[test]
fn nothing_is_deleted_that_could_not_come_back() {
    let b = Bench::with_controllers();
    b.apply(&[b.job("one")], "").ok();
    b.write(
        "p.yaml",
        "{version: 1, allow: [{}], deny: [{verbs: [delete]}]}",
    );
    b.without_writes(|| {
        let invalid = with(
            b.job("two"),
            yaml("spec: {template: {spec: {restartPolicy: Always}}}"),
        );
        b.apply(&[invalid], "--recreate job")
            .exits(1)
            .says(&["restartPolicy"]);
        b.apply(&[b.job("two")], "--recreate job --policy p.yaml")
            .exits(3)
            .says(&["deny[0]"]);
        for kind in ["pvc", "pv", "namespace", "crd"] {
            b.apply(&[b.claim("c")], &format!("--recreate {kind}"))
                .exits(2);
        }
    });
}

#[test]
fn an_owner_of_data_is_not_recreated() {
    let b = Bench::with_controllers();
    let fixed = "{type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}";
    let crd = b.crd_of(&[version("v1", &[("color", fixed)])]);
    b.given(&[crd.clone(), b.widget("a", "{color: red}")]);
    b.given(&[b.owned_by(&b.widget("a", "{}"), b.claim("data"))]);
    let new = [crd, b.widget("a", "{color: blue}")];
    b.without_writes(|| b.apply(&new, "--recreate widget"))
        .exits(3)
        .says(&["PersistentVolumeClaim \"data\""]);
    b.patch(&b.claim("data"), yaml("metadata: {ownerReferences: null}"));
    b.apply(&new, "--recreate widget")
        .reports("unchanged recreated");
}

#[test]
fn a_stateful_set_keeps_what_it_owns() {
    let b = Bench::with_controllers();
    let set = |service: &str| {
        with(
            b.deployment("i"),
            json!({"kind": "StatefulSet", "spec": {"serviceName": service}}),
        )
    };
    b.apply(&[set("old")], "").ok();
    b.given(&[b.owned_by(&set(""), b.claim("data"))]);
    b.apply(&[set("new")], "--recreate sts")
        .reports("recreated");
    assert!(
        b.is_alive(&b.claim("data"))
            && b.get(&b.claim("data"))["metadata"]["ownerReferences"].is_null()
    );
}

#[test]
fn a_run_that_stops_halfway_can_be_run_again() {
    let b = Bench::with_controllers();
    b.apply(&[b.job("one")], "").ok();
    b.patch(
        &b.job(""),
        yaml("metadata: {finalizers: [example.com/hold]}"),
    );
    b.apply(&[b.job("two")], "--recreate job --timeout 1s")
        .exits(1)
        .says(&["example.com/hold"]);
    let reads = std::sync::atomic::AtomicUsize::new(0);
    let releasing = b.through(move |b, request| {
        let is_read = !request.is_write() && request.path.contains("/jobs/j");
        if is_read && reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 12 {
            b.patch(&b.job(""), yaml("metadata: {finalizers: null}"));
        }
        b.forward(request)
    });
    releasing
        .apply(&[b.job("two")], "--recreate job")
        .reports("recreated");
}

#[test]
fn an_object_that_was_replaced_after_the_check_is_not_deleted() {
    let b = Bench::with_controllers();
    b.apply(&[selecting(&b, "old")], "").ok();
    let is_review = |request: &Request| request.path.contains("selfsubjectaccessreviews");
    let raced = b.before_first(is_review, |b| {
        b.remove(&b.deployment(""));
        b.given(&[selecting(b, "theirs")]);
    });
    raced
        .apply(&[selecting(&b, "new")], "--recreate deployment")
        .exits(1)
        .says(&["changed after it was checked"]);
    assert_eq!(
        b.get(&b.deployment(""))["spec"]["selector"]["matchLabels"]["a"],
        "theirs"
    );
}

#[test]
fn what_a_dry_run_cannot_show_is_refused_too() {
    let b = Bench::with_controllers();
    let set = |service: &str| {
        with(
            b.deployment("i"),
            json!({"kind": "StatefulSet", "spec": {"serviceName": service}}),
        )
    };
    let service = |name: &str| b.object("v1", "Service", name, "spec: {ports: [{port: 80}]}");
    b.apply(&[set("old"), service("a"), service("b"), b.job("one")], "")
        .ok();
    b.patch(&set(""), yaml("spec: {replicas: 3}"));
    b.given(&[b.owned_by(&b.job(""), b.config_map("between", "{}"))]);
    b.given(&[b.owned_by(&b.config_map("between", "{}"), b.claim("data"))]);
    b.write(
        "p.yaml",
        &b.apply(&[b.job("two")], "policy --recreate job").ok().out,
    );
    b.without_writes(|| {
        b.apply(&[set("new")], "--recreate sts")
            .exits(3)
            .says(&["spec.replicas: 3"]);
        let taken = with(
            service("a"),
            json!({"spec": {"clusterIP": b.get(&service("b"))["spec"]["clusterIP"]}}),
        );
        b.apply(&[taken], "--recreate svc")
            .exits(1)
            .says(&["/b has"]);
        b.apply(&[b.job("two")], "--recreate job --policy p.yaml")
            .exits(3)
            .says(&["\"data\"", "cannot be read"]);
    });
}

#[test]
fn a_user_does_not_delete_the_binding_that_they_need() {
    let b = Bench::with_controllers();
    let limited = b.limited_to(yaml(
        "[{verbs: [get, '*'], apiGroups: [rbac.authorization.k8s.io, '*'], resources: [roles, '*']}]",
    ));
    let rest = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": limited.user}]});
    let binding = b.global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", rest);
    limited
        .without_writes(|| limited.apply(&[binding], "--recreate clusterrolebinding"))
        .exits(3)
        .says(&["comes from it"]);
}

#[test]
fn a_hotfix_after_the_review_is_not_recreated_away() {
    let moments: [fn(&Request) -> bool; 2] = [
        |request| request.path.contains("selfsubjectaccessreviews"),
        |request| request.method == "DELETE" && !request.path.contains("dryRun"),
    ];
    for moment in moments {
        let b = Bench::new();
        b.apply(&[selecting(&b, "old")], "").ok();
        let hotfixed = b.before_first(moment, |b| {
            b.patch(&b.deployment(""), yaml("spec: {paused: true}"))
        });
        let new = [selecting(&b, "new")];
        let plan = hotfixed
            .apply(&new, "diff -o json --recreate deployment")
            .values()
            .remove(0);
        let flags = format!(
            "--recreate deployment --expect-plan {}",
            plan["digest"].as_str().unwrap()
        );
        hotfixed
            .apply(&new, &flags)
            .exits(3)
            .says(&["has changed in spec.paused"]);
        assert_eq!(b.get(&new[0])["spec"]["paused"], true);
    }
}

#[test]
fn it_knows_each_way_in_which_a_change_needs_a_new_object() {
    let b = Bench::with_controllers();
    b.given(&[b.admission("", "UPDATE", |request| {
        let allowed = request["object"]["data"] == request["oldObject"]["data"];
        Some(json!({"allowed": allowed, "status": {"message": "data.a cannot be changed"}}))
    })]);
    let pod = |containers: &str| {
        b.object(
            "v1",
            "Pod",
            "p",
            &format!("spec: {{containers: [{containers}]}}"),
        )
    };
    let headless = |name| b.service(name, "{clusterIP: None}");
    for (old, new) in [
        (
            pod("{name: a, image: i}"),
            pod("{name: a, image: i}, {name: b, image: i}"),
        ),
        (headless("s"), b.service("s", "{}")),
        (headless("t"), b.service("t", "{type: NodePort}")),
        (b.config_map("c", "{a: x}"), b.config_map("c", "{a: z}")),
    ] {
        b.apply(from_ref(&old), "").ok();
        if old["kind"] == "ConfigMap" {
            eventually(|| {
                b.server_side_apply(&new, "fieldManager=probe&force=true&dryRun=All")
                    .status
                    == 400
            });
        }
        let flag = format!("--recreate {}", old["kind"].as_str().unwrap());
        b.apply(from_ref(&new), "").exits(1).says(&[&flag]);
        b.apply(from_ref(&new), &flag).reports("recreated");
        b.apply(from_ref(&new), &flag).reports("unchanged");
        assert_ne!(b.get(&new)["spec"]["clusterIP"], "None");
    }
}

#[test]
fn a_hotfix_made_after_the_review_is_not_destroyed() {
    let b = Bench::with_controllers();
    b.apply(&[b.job("one")], "").ok();
    let diff = || {
        b.apply(&[b.job("two")], "diff -o json --recreate job")
            .exits(1)
            .values()
            .remove(0)
    };
    let digest = diff()["digest"].as_str().unwrap().to_owned();
    b.patch(&b.job(""), yaml("metadata: {labels: {hotfix: 'yes'}}"));
    b.without_writes(|| {
        b.apply(
            &[b.job("two")],
            &format!("--recreate job --expect-plan {digest}"),
        )
    })
    .exits(3);
    let shown = diff().to_string();
    assert!(shown.contains("hotfix"), "{shown}");
}

#[test]
fn the_endpoints_that_go_with_a_service_are_written_again() {
    let b = Bench::new();
    let endpoints = b.object(
        "v1",
        "Endpoints",
        "s",
        "subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]",
    );
    b.apply(
        &[endpoints.clone(), b.service("s", "{clusterIP: None}")],
        "",
    )
    .ok();
    b.apply(
        &[endpoints.clone(), b.service("s", "{}")],
        "--recreate service",
    )
    .reports("recreated created");
    assert!(b.has(&endpoints));
}

#[test]
fn a_freeze_is_no_reason_to_recreate() {
    let b = Bench::new();
    b.apply(&[b.config_map("c", "{a: x}")], "").ok();
    let frozen = json!({"allowed": false, "status": {"message": "objects cannot be modified during the freeze"}});
    b.given(&[b.admission("", "UPDATE", move |_| Some(frozen.clone()))]);
    let next = [b.config_map("c", "{a: z}")];
    eventually(|| {
        b.server_side_apply(&next[0], "fieldManager=kubectl&dryRun=All")
            .status
            == 400
    });
    b.without_writes(|| b.apply(&next, "--recreate configmap"))
        .exits(1)
        .says(&["admission rules"]);
}
