//! An object joins a set, and leaves it, only on purpose.

use crate::support::*;

const PART_OF: &str = "applyset.kubernetes.io/part-of";

fn members(b: &Bench, set: &str) -> String {
    let status = b.run(&format!("status --applyset {set} -n {}", b.ns));
    let present = status
        .out
        .lines()
        .filter(|line| !line.contains(" absent the set lacks it"));
    Vec::from_iter(present.filter_map(|line| line.split(' ').next())).join(" ")
}

#[test]
fn someone_elses_object_joins_only_if_it_is_marked_or_taken_over() {
    let b = Bench::new();
    let map = |name: &str, data: &str| b.config_map(name, data);
    b.given_by(
        "helm",
        &[map("shared", "{theirs: a}"), map("taken", "{theirs: a}")],
    );
    b.given_by(
        "terraform",
        &[annotated(b.namespace(&b.ns), "by", "terraform")],
    );
    b.without_writes(|| b.in_set(&[map("shared", "{ours: b}")], ""))
        .exits(3)
        .says(&["--take-over helm", "resource-policy: keep"]);

    // A replace would remove the mark that only the live object has.
    b.given_by(
        "helm",
        &[annotated(
            map("live-mark", "{}"),
            "helm.sh/resource-policy",
            "keep",
        )],
    );
    b.without_writes(|| b.in_set(&[map("live-mark", "{}")], "--strategy replace"))
        .exits(3);

    let marked = annotated(
        map("shared", "{ours: b}"),
        "helm.sh/resource-policy",
        "keep",
    );
    b.in_set(&[b.namespace(&b.ns), marked.clone()], "").ok();
    b.in_set(&[map("taken", "{ours: b}")], "--take-over helm --prune")
        .ok()
        .omits(&["pruned"]);
    assert_eq!(b.get(&marked)["data"], yaml("{theirs: a, ours: b}"));
    assert_eq!(b.get(&map("taken", "{}"))["data"], yaml("{ours: b}"));
}

#[test]
fn what_kubectl_applied_joins_freely() {
    let b = Bench::new();
    let maps = [
        b.config_map("client", "{a: b}"),
        b.config_map("server", "{a: b}"),
    ];
    b.kubectl(&format!("apply -f {}", b.file(&maps[..1]))).ok();
    b.kubectl(&format!("apply --server-side -f {}", b.file(&maps[1..])))
        .ok();
    b.in_set(&maps, "--field-manager ci")
        .reports("configured configured");
}

#[test]
fn argo_cds_client_side_apply_is_not_kubectls() {
    let b = Bench::new();
    let map = [b.config_map("c", "{a: b}")];
    b.kubectl(&format!(
        "apply --field-manager argocd-controller -f {}",
        b.file(&map)
    ))
    .ok();
    b.without_writes(|| b.in_set(&map, ""))
        .exits(3)
        .says(&["--take-over argocd-controller"]);
}

#[test]
fn an_object_that_appears_during_the_run_is_not_adopted() {
    let b = Bench::new();
    let is_opening =
        |request: &Request| request.is_write() && request.path.contains("/secrets/app");
    let raced = b.before_first(is_opening, |b| {
        b.given_by("helm", &[b.config_map("c", "{theirs: a}")])
    });
    raced
        .in_set(&[b.config_map("c", "{ours: b}")], "")
        .exits(3)
        .says(&["--take-over helm"]);
    assert_eq!(members(&b, "app"), "");
}

#[test]
fn a_plain_apply_neither_adds_nor_removes_a_member() {
    let b = Bench::new();
    b.in_set(&[b.config_map("member", "{a: b}"), b.job("one")], "")
        .ok();
    let label = b.get(&b.job(""))["metadata"]["labels"][PART_OF].clone();
    let labelled = |name: &str, label: &Value| {
        with(
            b.config_map(name, "{a: c}"),
            json!({"metadata": {"labels": {PART_OF: label}}}),
        )
    };
    let both = "configmap/member job.batch/j";
    for flags in [
        "",
        "--strategy merge",
        "--strategy replace",
        "--field-manager other --take-over kubectl",
        "--force-conflicts",
    ] {
        b.apply(
            &[
                b.config_map("member", "{a: hotfix}"),
                labelled("outsider", &label),
            ],
            flags,
        )
        .ok();
        b.apply(&[labelled("member", &json!("another"))], flags)
            .ok();
        assert_eq!(members(&b, "app"), both, "{flags}");
    }
    b.without_writes(|| b.apply(&[b.job("one")], ""))
        .reports("unchanged");
    b.apply(&[b.job("one")], "diff").ok();
    b.without_writes(|| {
        b.apply(
            &[b.job("two")],
            "--recreate job --field-manager other --force-conflicts",
        )
    })
    .exits(3);
    b.apply(&[b.job("two")], "--recreate job")
        .reports("recreated");
    assert_eq!(members(&b, "app"), both);
}

#[test]
fn an_object_moves_between_sets_as_the_hint_says() {
    let b = Bench::new();
    let (moved, rest) = (b.config_map("moved", "{a: b}"), b.config_map("rest", "{}"));
    b.in_set(&[moved.clone(), rest.clone()], "").ok();
    let (uid, other) = (
        b.get(&moved)["metadata"]["uid"].clone(),
        format!("--applyset other -n {} --prune", b.ns),
    );
    b.follow_kubectl_hint(b.apply(from_ref(&moved), &other).exits(3));
    b.apply(from_ref(&moved), &other).reports("configured");
    b.in_set(&[rest], "--prune").reports("unchanged");
    assert!(b.get(&moved)["metadata"]["uid"] == uid && members(&b, "other") == "configmap/moved");
}

#[test]
fn the_hint_about_a_namespace_keeps_each_object_where_it_is() {
    let b = Bench::new();
    let placeless = with(
        b.config_map(&b.ns, "{}"),
        yaml("metadata: {namespace: null}"),
    );
    let elsewhere = with(
        b.config_map(&b.ns, "{}"),
        yaml("metadata: {namespace: kube-system}"),
    );
    let flags = format!("--applyset app -n {} --prune", b.ns);
    b.apply(from_ref(&placeless), &flags).ok();
    let first_step = format!("first write namespace: {} into each manifest", b.ns);
    for flags in [&flags, &format!("delete -n {}", b.ns)] {
        b.apply(&[placeless.clone(), elsewhere.clone()], flags)
            .exits(2)
            .says(&[&first_step])
            .omits(&["--override", "drop -n"]);
    }
    let release = [b.config_map(&b.ns, "{}"), elsewhere];
    b.apply(&release, &flags)
        .exits(2)
        .says(&["replace -n with --applyset-namespace"]);
    b.in_set(&release, "--prune").reports("unchanged created");
}

#[test]
fn a_set_of_an_old_kubectl_is_taken_over_with_all_its_members() {
    let b = Bench::new();
    let old = [b.config_map("kept", "{}"), b.deployment("i")];
    b.env("KUBECTL_APPLYSET", "true")
        .kubectl(&format!(
            "apply --prune --applyset app -n {} -f {}",
            b.ns,
            b.file(&old)
        ))
        .ok();
    let annotations = json!({
        "applyset.kubernetes.io/contains-group-kinds": null,
        "applyset.kubernetes.io/contains-group-resources": "configmaps,deployments.apps,gones.example.org",
    });
    b.patch(
        &crate::prune::parent(&b),
        json!({"metadata": {"annotations": annotations}}),
    );
    b.in_set(&old[..1], "--take-over kubectl").ok();
    b.in_set(&old[..1], "--prune").reports("unchanged pruned");
}

#[test]
fn members_take_one_list_for_each_kind_where_that_is_allowed() {
    let b = Bench::new();
    let names = [1, 2, 3].map(|number| format!("{}-{number}", b.ns));
    b.given(&names.each_ref().map(|name| b.namespace(name)));
    let maps = names.map(|name| {
        with(
            b.config_map("c", "{}"),
            json!({"metadata": {"namespace": name}}),
        )
    });
    b.in_set(&maps, "").ok();
    let lists = || {
        b.requests()
            .iter()
            .filter(|request| request["verb"] == "list")
            .count()
    };
    let before = lists();
    b.in_set(&maps, "--prune")
        .reports("unchanged unchanged unchanged");
    assert_eq!(lists() - before, 1);

    let only_namespaces =
        b.through(
            |b, request| match request.path.starts_with("/api/v1/configmaps") {
                true => Some(Response::failure(403, "not in all namespaces")),
                false => b.forward(request),
            },
        );
    only_namespaces
        .in_set(&maps[..2], "--prune")
        .reports("unchanged unchanged pruned");
}
