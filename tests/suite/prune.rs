//! `--applyset` and `--prune`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

const PART_OF: &str = "applyset.kubernetes.io/part-of";

pub fn parent(b: &Bench) -> Value {
    b.object("v1", "Secret", "app", "{}")
}

fn kinds(b: &Bench) -> Value {
    b.get(&parent(b))["metadata"]["annotations"]["applyset.kubernetes.io/contains-group-kinds"]
        .clone()
}

#[test]
fn what_left_goes_and_previews_say_so_first() {
    let b = Bench::new();
    let (kept, role) = (
        [b.config_map("kept", "{a: b}")],
        b.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({})),
    );
    b.given(&[b.config_map("foreign", "{}")]);
    b.in_set(&[kept[0].clone(), b.config_map("gone", "{a: b}"), role], "")
        .reports("created created created");
    b.without_writes(|| {
        b.in_set(&kept, "diff --prune").exits(1).prints(&[
            "ConfigMap \"gone\"",
            ": pruned",
            "-  a: b",
        ]);
        b.in_set(&kept, "--prune --dry-run=server")
            .reports("unchanged pruned pruned");
        b.apply(&kept, "--prune").exits(2).says(&["--applyset"]);
    });
    b.in_set(&kept, "").reports("unchanged");
    assert_eq!(kinds(&b), "ClusterRole.rbac.authorization.k8s.io,ConfigMap");
    b.write("p.yaml", &b.in_set(&kept, "policy --prune").ok().out);
    b.in_set(&kept, "--prune --policy p.yaml")
        .reports("unchanged pruned pruned");
    assert!(kinds(&b) == "ConfigMap" && b.has(&b.config_map("foreign", "{}")));
    b.without_writes(|| b.in_set(&kept, "--prune"))
        .reports("unchanged");
}

#[test]
fn the_record_of_this_release_stays_readable() {
    let b = Bench::new();
    b.in_set(&[b.config_map("old", "{}")], "--field-manager ci")
        .ok();
    let metadata = b.get(&parent(&b))["metadata"].clone();
    let annotations = yaml(
        r#"{applyset.kubernetes.io/tooling: kubectl-applycrd/v0.1.0, applyset.kubernetes.io/contains-group-kinds: 'ConfigMap,Gone.example.org',
        applyset.kubernetes.io/additional-namespaces: '', kubectl-applycrd/field-managers: '["ci"]', kubectl-applycrd/release: any}"#,
    );
    b.remove(&parent(&b));
    b.given(&[with(
        parent(&b),
        json!({"metadata": {"labels": metadata["labels"], "annotations": annotations}}),
    )]);
    b.in_set(&[b.config_map("new", "{}")], "--prune")
        .reports("created pruned");
}

#[test]
fn nothing_of_another_set_or_tool_is_taken_unasked() {
    let b = Bench::new();
    let maps = [b.config_map("a", "{}"), b.config_map("b", "{}")];
    b.env("KUBECTL_APPLYSET", "true")
        .kubectl(&format!(
            "apply --prune --applyset app -n {} -f {}",
            b.ns,
            b.file(&maps)
        ))
        .ok();
    b.given(&[b.object("v1", "Secret", "password", "{}")]);
    b.without_writes(|| {
        b.in_set(&maps[..1], "--prune")
            .exits(3)
            .says(&["--take-over kubectl"]);
        b.apply(&maps, &format!("--applyset other -n {}", b.ns))
            .exits(3)
            .says(&["another set"]);
        b.run(&format!("delete --applyset password -n {}", b.ns))
            .exits(3)
            .says(&["not the parent"]);
    });
    let copy = with(
        b.config_map("copy", "{}"),
        json!({"metadata": {"labels": b.get(&maps[0])["metadata"]["labels"]}}),
    );
    b.given_by("controller", from_ref(&copy));
    b.in_set(&maps[..1], "--prune --take-over kubectl")
        .reports("unchanged pruned");
    assert!(b.has(&copy));
}

#[test]
fn data_needs_consent() {
    let b = Bench::with_controllers();
    let (kept, extra) = (
        [b.config_map("c", "{}")],
        b.namespace(&format!("{}-extra", b.ns)),
    );
    b.in_set(
        &[
            kept[0].clone(),
            b.crd(),
            b.claim("ledger"),
            b.deployment("i"),
            extra.clone(),
        ],
        "",
    )
    .ok();
    let theirs = with(
        b.config_map("theirs", "{}"),
        json!({"metadata": {"namespace": extra["metadata"]["name"]}}),
    );
    b.given(&[
        b.widget("precious", "{}"),
        b.owned_by(&b.deployment(""), b.claim("owned")),
        theirs,
    ]);
    let done = b.without_writes(|| b.in_set(&kept, "--prune"));
    done.exits(3).says(&[
        "precious",
        "--delete-instances",
        "ledger",
        "\"owned\"",
        "configmap/theirs",
        "--delete-contents",
        "--backup",
        "but not of the data on a volume",
    ]);
    b.in_set(&kept, "diff --prune").exits(3).prints(&["ledger"]);
    // No controller here lets go of a claim.
    b.patch(&b.claim("ledger"), yaml("metadata: {finalizers: null}"));
    b.in_set(&kept, "--prune --delete-instances --delete-contents")
        .reports("unchanged deleted pruned pruned pruned pruned");
}

#[test]
fn what_is_marked_needed_or_out_of_view_stays() {
    let b = Bench::new();
    let marked = annotated(
        b.config_map("marked", "{}"),
        "argocd.argoproj.io/sync-options",
        "Replace=true, Prune=false",
    );
    let widget = [b.widget("a", "{}")];
    b.in_set(
        &[
            b.namespace(&b.ns),
            b.crd(),
            widget[0].clone(),
            marked.clone(),
            b.deployment("i"),
        ],
        "",
    )
    .ok();
    let done = b.in_set(
        &widget,
        "--prune --delete-instances --delete-contents --skip-kind deploy",
    );
    done.reports("unchanged skipped skipped skipped")
        .says(&["leaves the set", "objects that remain need it"]);
    assert!(b.get(&marked)["metadata"]["labels"][PART_OF].is_null());
    b.in_set(&widget, "--prune --only-crds").reports("skipped");
    b.in_set(&widget, "--prune")
        .reports("unchanged pruned skipped skipped");
}

#[test]
fn an_object_is_pruned_at_the_version_that_the_apply_leaves() {
    let b = Bench::new();
    b.in_set(
        &[b.crd(), b.widget("kept", "{}"), b.widget("gone", "{}")],
        "",
    )
    .ok();
    let new = [
        b.crd_of(&[version("v2", stored::FIELDS)]),
        b.widget_at("v2", "kept", "{}"),
    ];
    b.in_set(&new, "--prune --migrate")
        .ok()
        .prints(&["gone pruned"]);
    assert!(b.has(&new[1]) && !b.has(&b.widget_at("v2", "gone", "{}")));
}

#[test]
fn a_kind_that_cannot_be_listed_is_a_failure() {
    let b = Bench::new();
    b.in_set(&[b.deployment("i")], "").ok();
    let blind = b.through(|b, request| {
        if request.path.contains("/deployments?") {
            Some(Response::failure(403, "no"))
        } else {
            b.forward(request)
        }
    });
    b.without_writes(|| blind.in_set(&[b.config_map("c", "{}")], "--prune"))
        .exits(1)
        .says(&["cannot list the members"]);
}

#[test]
fn a_fault_of_the_input_does_not_wait_for_the_members() {
    let b = Bench::new();
    b.in_set(&[b.deployment("i")], "").ok();
    let has_ended = Arc::new(AtomicBool::new(false));
    let may_answer = has_ended.clone();
    let hanging = b.through(move |b, request| {
        eventually(|| !request.path.contains("labelSelector") || may_answer.load(SeqCst));
        b.forward(request)
    });
    let done = hanging.in_set(&[b.object("v1", "NoSuchKind", "a", "{}")], "--prune");
    has_ended.store(true, SeqCst);
    done.exits(2)
        .says(&["NoSuchKind"])
        .omits(&["retrying", "members"]);
}

#[test]
fn a_run_that_is_overtaken_prunes_nothing_of_the_other() {
    let moments: [fn(&Request) -> bool; 2] = [
        |request| request.path.contains("labelSelector"),
        |request| request.path.contains("/deployments/d?") && !request.path.contains("dryRun"),
    ];
    for moment in moments {
        let b = Bench::new();
        let (old, theirs) = (b.config_map("old", "{}"), b.config_map("theirs", "{}"));
        b.in_set(from_ref(&old), "").ok();
        let other = [old.clone(), theirs.clone()];
        let raced = b.before_first(moment, move |b| _ = b.in_set(&other, "--prune").ok());
        raced
            .in_set(&[b.deployment("i")], "--prune")
            .exits(1)
            .says(&["another run"]);
        assert!(b.has(&old) && b.has(&theirs));
        b.in_set(from_ref(&theirs), "--prune").ok();
        assert!(!b.has(&b.deployment("i")));
    }
}

#[test]
fn a_run_that_overtakes_a_prune_says_what_that_took() {
    for count in [1, 6] {
        let b = Bench::new();
        let old =
            Vec::from_iter((0..=count).map(|number| b.config_map(&format!("c{number}"), "{a: b}")));
        b.in_set(&old, "").ok();
        let refusing = b.through(|b, request| {
            let is_real = request.method == "DELETE"
                && !String::from_utf8_lossy(&request.body).contains("All");
            if is_real {
                Some(Response::failure(400, "no"))
            } else {
                b.forward(request)
            }
        });
        refusing.in_set(&old[..1], "--prune").exits(1);
        assert_eq!(
            b.get(&parent(&b))["metadata"]["annotations"]["kubectl-applycrd/pruning"],
            "true"
        );
        // The delete of the earlier run lands after the later one has read its objects.
        let late = old[1].clone();
        let is_opening =
            |request: &Request| request.is_write() && request.path.contains("/secrets/app");
        let raced = b.before_first(is_opening, move |b| b.remove(&late));
        raced
            .in_set(&old, "--prune")
            .exits(1)
            .says(&["cannot keep a set on", "an earlier run: configmap/c1\n"]);
        b.in_set(&old, "--prune").ok().prints(&["c1 created"]);
        assert!(
            b.get(&parent(&b))["metadata"]["annotations"]["kubectl-applycrd/pruning"].is_null()
        );
    }
}

#[test]
fn a_set_is_shown_and_deleted_by_name() {
    let b = Bench::with_controllers();
    let flags = format!("--applyset configmap/app -n {}-shop", b.ns);
    b.apply(&b.shop(), &flags).ok();
    assert_eq!(b.run(&format!("status {flags}")).exits(1).words().len(), 8);
    b.run(&format!("delete {flags} --skip-kind service"))
        .ok()
        .prints(&["-shop skipped", "configmap/app skipped"]);
    b.run(&format!("delete {flags}"))
        .reports("deleted deleted deleted");
    assert!(b.shop().iter().all(|object| !b.has(object)));
    b.run(&format!("delete {flags}")).reports("absent");
    b.run(&format!("status {flags}"))
        .exits(1)
        .prints(&["configmap/app absent"]);
}

#[test]
fn a_mark_keeps_its_crd_in_later_runs_too() {
    let b = Bench::new();
    let (kept, marked) = (
        [b.config_map("c", "{}")],
        annotated(b.widget("a", "{}"), "helm.sh/resource-policy", "keep"),
    );
    b.in_set(&[kept[0].clone(), b.crd(), marked.clone()], "")
        .ok();
    for _ in 0..2 {
        b.in_set(&kept, "--prune --delete-instances")
            .ok()
            .omits(&["pruned"]);
    }
    assert!(b.has(&marked));
}

#[test]
fn a_kind_that_is_not_served_for_a_while_is_not_forgotten() {
    let (b, other) = (Bench::new(), |b: &Bench| [b.config_map("c", "{}")]);
    b.given(&[b.crd()]);
    b.in_set(&[b.widget("a", "{}")], "").ok();
    b.given(&[b.crd_of(&[with(
        version("v1", stored::FIELDS),
        json!({"served": false}),
    )])]);
    eventually(|| b.kubectl(&format!("get --raw /apis/{}/v1", b.group)).status != Some(0));
    b.in_set(&other(&b), "--prune")
        .reports("created")
        .says(&["serves no version"]);
    b.apply(&[b.crd()], "").ok();
    b.in_set(&other(&b), "--prune").reports("unchanged pruned");
}
