//! The one guard, under `delete`, `--prune` and `--recreate`. Each hint that it gives is followed.

use crate::support::*;

const KEEP: (&str, &str) = ("helm.sh/resource-policy", "keep");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Command {
    Delete,
    DeleteSet,
    Prune,
    Recreate,
}

const COMMANDS: [Command; 4] = [
    Command::Delete,
    Command::DeleteSet,
    Command::Prune,
    Command::Recreate,
];

/// A set with a widget, which each command can delete.
fn scene(b: Bench) -> (Bench, Value) {
    let fixed = "{type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}";
    b.given(&[b.crd_of(&[version("v1", &[("color", fixed)])])]);
    let owner = b.widget("owner", "{color: red}");
    b.in_set(&[first(&b, "1"), owner.clone()], "").ok();
    (b, owner)
}

/// What each command writes before it deletes the widget.
fn first(b: &Bench, value: &str) -> Value {
    annotated(
        b.config_map("first", &format!("{{a: '{value}'}}")),
        "argocd.argoproj.io/sync-wave",
        "1",
    )
}

fn run(b: &Bench, command: Command, flags: &str) -> Done {
    match command {
        Command::Delete => b.apply(
            &[first(b, "1"), b.widget("owner", "{}")],
            &format!("delete {flags}"),
        ),
        Command::DeleteSet => b.run(&format!("delete --applyset app -n {} {flags}", b.ns)),
        Command::Prune => b.in_set(&[first(b, "2")], &format!("--prune {flags}")),
        Command::Recreate => b.in_set(
            &[first(b, "2"), b.widget("owner", "{color: blue}")],
            &format!("--recreate widget {flags}"),
        ),
    }
}

fn is_real_write_of_first(request: &Request) -> bool {
    request.is_write()
        && request.path.contains("/configmaps/first")
        && !request.path.contains("dryRun")
}

fn policy(b: &Bench, deny: &str) -> String {
    format!(
        "--policy {}",
        b.file(&[yaml(&format!(
            "{{version: 1, allow: [{{}}], deny: [{deny}]}}"
        ))])
    )
}

#[test]
fn an_owned_claim_stops_every_command_until_it_is_freed() {
    for command in COMMANDS {
        let (b, owner) = scene(Bench::with_controllers());
        b.given(&[b.owned_by(&owner, b.claim("ledger"))]);
        b.without_writes(|| run(&b, command, ""))
            .exits(3)
            .says(&["\"ledger\"", "remove the ownerReferences"]);
        b.patch(
            &b.claim("ledger"),
            yaml("metadata: {ownerReferences: null}"),
        );
        run(&b, command, "").ok();
        assert!(
            b.get(&owner)["spec"]["color"] != "red" && b.is_alive(&b.claim("ledger")),
            "{command:?}"
        );
    }
}

#[test]
fn a_claim_that_gains_its_owner_during_the_run_saves_that_owner() {
    for command in COMMANDS {
        let (b, owner) = scene(Bench::new());
        b.given(&[b.claim("ledger")]);
        let owned = b.owned_by(&owner, b.claim("ledger"));
        let raced = b.before_first(is_real_write_of_first, move |b| b.given(from_ref(&owned)));
        run(&raced, command, "").exits(3).says(&["\"ledger\""]);
        assert_eq!(b.get(&owner)["spec"]["color"], "red", "{command:?}");
    }
}

#[test]
fn a_custom_resource_stays_where_data_cannot_be_listed() {
    let (b, owner) = scene(Bench::new());
    for hidden in ["persistentvolumeclaims", "secrets"] {
        let flag = policy(&b, &format!("{{resources: [{hidden}], verbs: [list]}}"));
        for command in COMMANDS {
            b.without_writes(|| run(&b, command, &flag))
                .exits(3)
                .says(&[&format!("cannot list {hidden} in namespace")]);
        }
    }
    let flag = policy(&b, "{resources: [persistentvolumeclaims]}");
    b.apply(&[first(&b, "1")], &format!("delete {flag}"))
        .reports("deleted")
        .says(&["was not checked"]);
    run(&b, Command::Prune, &format!("{flag} --delete-contents")).ok();
    assert!(!b.has(&owner));
}

#[test]
fn the_generated_policy_and_roles_let_a_custom_resource_be_pruned() {
    let (b, owner) = scene(Bench::new());
    let (release, user) = ([first(&b, "2")], b.user.replace("admin", "nobody"));
    b.write("p.yaml", &b.in_set(&release, "policy --prune").ok().out);
    b.write(
        "roles.yaml",
        &b.in_set(&release, &format!("policy --prune --rbac {user}"))
            .ok()
            .out,
    );
    b.kubectl("apply -f roles.yaml").ok();
    eventually(|| {
        b.kubectl(&format!("auth can-i list secrets -n {} --as {user}", b.ns))
            .status
            == Some(0)
    });
    let flags = format!("--prune --policy p.yaml --as {user}");
    b.given(&[b.owned_by(
        &owner,
        annotated(b.object("v1", "Secret", "key", "{}"), KEEP.0, KEEP.1),
    )]);
    b.in_set(&release, &flags).reports("configured skipped");
    b.remove(&b.object("v1", "Secret", "key", "{}"));
    b.in_set(&release, &flags)
        .reports("unchanged pruned")
        .says(&["the search for dependents left out"])
        .omits(&["warning"]);
}

#[test]
fn a_marked_object_does_not_go_with_its_owner() {
    let marks = [
        KEEP,
        ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
        ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
    ];
    for (command, (key, value)) in COMMANDS.into_iter().zip(marks.into_iter().cycle()) {
        let (b, owner) = scene(Bench::new());
        let marked = b.owned_by(
            &owner,
            annotated(b.object("v1", "ServiceAccount", "marked", "{}"), key, value),
        );
        b.given(from_ref(&marked));
        let is_named = matches!(command, Command::Delete | Command::Recreate);
        run(&b, command, "")
            .exits(if is_named { 3 } else { 0 })
            .says(&["\"marked\"", key, "remove that mark"]);
        assert_eq!(b.get(&owner)["spec"]["color"], "red", "{command:?}");
        b.patch(&marked, yaml("metadata: {annotations: null}"));
        run(&b, command, "").ok();
        assert_ne!(b.get(&owner)["spec"]["color"], "red", "{command:?}");
    }
}

#[test]
fn a_deny_rule_covers_what_the_garbage_collector_would_take() {
    let (b, owner) = scene(Bench::new());
    b.given(&[b.owned_by(&owner, b.deployment("i"))]);
    let flag = policy(&b, "{resources: [deployments], verbs: [delete]}");
    for command in COMMANDS {
        b.without_writes(|| run(&b, command, &flag))
            .exits(3)
            .says(&["deny[0] forbids to delete deployments"]);
    }
}

#[test]
fn a_volume_stops_the_delete_of_its_cluster_scoped_owner() {
    let b = Bench::new();
    let owner = b.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({}));
    let spec = yaml(
        "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}",
    );
    b.given(from_ref(&owner));
    b.given(&[b.owned_by(&owner, b.global("v1", "PersistentVolume", spec))]);
    b.apply(from_ref(&owner), "delete")
        .exits(3)
        .says(&["which owns PersistentVolume", "--delete-contents"]);
    b.apply(&[owner], "delete --delete-contents")
        .reports("deleted");
}

fn database(b: &Bench, spec: &str) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": b.claim("")["spec"]});
    let set = with(
        b.deployment("i"),
        json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [template]}}),
    );
    with(set, yaml(&format!("spec: {spec}")))
}

#[test]
fn a_retention_policy_counts_without_owner_references() {
    let b = Bench::new();
    let policy = |word: &str| {
        database(
            &b,
            &format!("{{persistentVolumeClaimRetentionPolicy: {{whenDeleted: {word}}}}}"),
        )
    };
    b.apply(&[policy("Delete")], "").ok();
    b.given(&[b.claim("data-d-0")]);
    b.apply(&[policy("Delete")], "delete")
        .exits(3)
        .says(&["data-d-0", "whenDeleted to Retain"]);
    b.apply(&[policy("Retain")], "").ok();
    b.apply(&[policy("Retain")], "delete").reports("deleted");
}

#[test]
fn replicas_that_leave_the_manifest_do_not_scale_claims_away() {
    let b = Bench::new();
    let scaled = |more: &str| {
        [database(
            &b,
            &format!("{{persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}, {more}}}"),
        )]
    };
    b.apply(&scaled("replicas: 3"), "").ok();
    for flags in ["", "diff", "--strategy replace", "--dry-run=server"] {
        b.without_writes(|| b.apply(&scaled(""), flags))
            .exits(3)
            .says(&["set spec.replicas: 3"]);
    }
    b.apply(&scaled("replicas: 2"), "").reports("configured");
    b.patch(&scaled("")[0], yaml("spec: {replicas: 4}"));
    b.apply(&scaled(""), "").ok();
    assert_eq!(b.get(&scaled("")[0])["spec"]["replicas"], 4);
}

#[test]
fn what_is_not_the_sets_alone_stays_in_it() {
    let b = Bench::new();
    let adopted = b.object("v1", "Secret", "adopted", "{}");
    let app = annotated(
        b.deployment("i"),
        "config.kubernetes.io/depends-on",
        &format!("/namespaces/{}/ConfigMap/c", b.ns),
    );
    let token = "{type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: a}}}";
    let remaining = [app.clone(), b.object("v1", "Secret", "token", token)];
    let leaving = [
        adopted.clone(),
        b.config_map("c", "{}"),
        b.object("v1", "ServiceAccount", "a", "{}"),
    ];
    b.in_set(&[&remaining[..], &leaving].concat(), "").ok();
    let mut owned = b.owned_by(&app, json!({}));
    owned["metadata"]["ownerReferences"][0]["controller"] = true.into();
    b.patch(&adopted, owned);
    let done = b.in_set(&remaining, "--prune");
    done.reports("unchanged unchanged skipped skipped skipped")
        .says(&["controls it, and stays", "need it"]);
    b.follow_kubectl_hint(&done);
    b.in_set(&[b.config_map("other", "{}"), b.deployment("i")], "--prune")
        .reports("created configured pruned pruned pruned");
    assert!(b.has(&adopted));
}

#[test]
fn delete_leaves_the_crd_of_another_set() {
    let b = Bench::new();
    let (theirs, ours) = (
        [b.crd(), b.config_map("theirs", "{}")],
        [b.crd(), b.config_map("ours", "{}")],
    );
    b.in_set(&theirs, "").ok();
    b.apply(&ours, "").ok();
    let done = b.apply(&ours, "delete --delete-instances");
    done.reports("deleted skipped").says(&["a member of a set"]);
    b.follow_kubectl_hint(&done);
    b.apply(&ours, "delete").reports("absent deleted");
}

#[test]
fn each_wave_and_each_dependent_is_gone_before_the_next_delete() {
    let annotations = [
        ("argocd.argoproj.io/sync-wave", "1"),
        (
            "config.kubernetes.io/depends-on",
            "/namespaces/NS/Secret/login",
        ),
    ];
    for (key, value) in annotations {
        let b = Bench::new();
        let login = b.object("v1", "Secret", "login", "{}");
        let bucket = annotated(
            b.config_map("bucket", "{}"),
            key,
            &value.replace("NS", &b.ns),
        );
        let (bundle, rest) = (
            [login.clone(), bucket.clone()],
            [b.config_map("rest", "{}")],
        );
        b.in_set(&bundle, "").ok();
        b.patch(
            &bucket,
            yaml("metadata: {finalizers: [example.com/needs-the-login]}"),
        );
        b.in_set(&rest, "--prune --timeout 1s")
            .exits(1)
            .says(&["needs-the-login", "1 blocked"]);
        b.apply(&bundle, "delete --timeout 1s")
            .exits(1)
            .says(&["1 blocked"]);
        assert!(b.is_alive(&login));
        b.patch(&bucket, yaml("metadata: {finalizers: null}"));
        b.in_set(&rest, "--prune").reports("unchanged pruned");
    }
}

#[test]
fn marking_a_crd_in_use_as_the_hint_says_lets_the_release_through() {
    let b = Bench::new();
    b.in_set(&[b.crd(), b.deployment("one")], "").ok();
    b.given(&[b.widget("precious", "{}")]);
    let release = [b.deployment("two")];
    b.in_set(&release, "--prune")
        .exits(3)
        .says(&["helm.sh/resource-policy=keep"])
        .omits(&["--skip-kind"]);
    b.kubectl(&format!(
        "annotate crd {} helm.sh/resource-policy=keep",
        b.widgets
    ))
    .ok();
    b.in_set(&release, "--prune").reports("configured skipped");
    assert!(b.has(&b.widget("precious", "{}")));
}

#[test]
fn an_object_that_is_being_deleted_without_its_dependents_gets_no_second_delete() {
    let b = Bench::new();
    let owner = b.deployment("i");
    b.given(from_ref(&owner));
    b.given(&[b.owned_by(&owner, b.claim("ledger"))]);
    b.kubectl(&format!(
        "delete deployment d -n {} --cascade=orphan --wait=false",
        b.ns
    ))
    .ok();
    b.without_writes(|| b.apply(from_ref(&owner), "delete --timeout 1s"))
        .exits(1)
        .says(&["it is terminating"]);
    assert_eq!(b.get(&owner)["metadata"]["finalizers"], json!(["orphan"]));
}

#[test]
fn a_member_that_leaves_its_set_during_the_run_stays() {
    for command in [Command::DeleteSet, Command::Prune] {
        let (b, owner) = scene(Bench::new());
        let leaving = owner.clone();
        let raced = b.before_first(is_real_write_of_first, move |b| {
            b.patch(&leaving, yaml("metadata: {labels: null}"))
        });
        run(&raced, command, "")
            .ok()
            .says(&["left the set during the run"]);
        assert!(b.is_alive(&owner));
    }
}

#[test]
fn a_mark_that_arrives_with_the_delete_keeps_its_object() {
    let (b, owner) = scene(Bench::new());
    let is_its_delete =
        |request: &Request| request.method == "DELETE" && !request.path.contains("dryRun");
    let marked = owner.clone();
    let raced = b.before_first(is_its_delete, move |b| {
        b.patch(&marked, annotated(json!({}), KEEP.0, KEEP.1))
    });
    run(&raced, Command::Prune, "").reports("configured skipped");
    assert!(b.is_alive(&owner));
}

#[test]
fn a_stateful_set_that_is_scaled_up_just_before_its_write_is_judged_again() {
    let b = Bench::new();
    let set = |b: &Bench, spec: &str| {
        let claims = "{kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}";
        let template = json!({"metadata": {"name": "data"}, "spec": b.claim("")["spec"]});
        let set = with(
            with(b.deployment("i"), yaml(claims)),
            json!({"spec": {"volumeClaimTemplates": [template]}}),
        );
        with(set, json!({"spec": yaml(spec)}))
    };
    b.apply(&[set(&b, "{replicas: 1}")], "").ok();
    let raced = b.before_first(Request::is_write, move |b| {
        b.given(&[set(b, "{replicas: 3}")])
    });
    raced
        .apply(&[set(&b, "{}")], "")
        .exits(3)
        .omits(&["already written"]);
    assert_eq!(b.get(&set(&b, "{}"))["spec"]["replicas"], 3);
}
