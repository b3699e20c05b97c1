//! `diff` for reviewers, `--expect-plan`, and `check`.

use crate::support::*;

pub fn plan(b: &Bench, objects: &[Value], flags: &str) -> Value {
    b.apply(objects, &format!("diff -o json {flags}"))
        .values()
        .remove(0)
}

fn expecting(plan: &Value) -> String {
    format!("--expect-plan {}", plan["digest"].as_str().unwrap())
}

#[test]
fn the_short_forms_name_each_change_and_no_secret() {
    let b = Bench::new();
    let secret = |value: &str| {
        b.object(
            "v1",
            "Secret",
            "s",
            &format!("stringData: {{key: {value}}}"),
        )
    };
    b.in_set(
        &[
            b.crd(),
            b.widget("w", "{color: red}"),
            secret("first-value"),
            b.config_map("gone", "{}"),
        ],
        "",
    )
    .ok();
    b.given(&[b.widget("kept", "{color: blue}")]);
    let crd = b.crd_of(&[version(
        "v1",
        &[
            ("size", "{type: integer, maximum: 9, description: d}"),
            ("tree", "{type: object, properties: {a: {type: string}}}"),
        ],
    )]);
    let new = [crd, b.widget("w", "{size: 1}"), secret("other-value")];
    for flags in ["", "--read-only"] {
        let done = b.in_set(&new, &format!("diff --summary --prune {flags}"));
        let expected = r#"customresourcedefinition.apiextensions.k8s.io/widgets.T.example.com configured
  breaking: v1 spec.color is removed
  breaking: v1 spec.size maximum is tighter: none to 9
  info: v1 spec gains tree
  info: 1 description changed
secret/s in T configured: data.key
widget.T.example.com/w in T configured: spec.color, spec.size
configmap/gone in T pruned
refused: cannot upgrade CustomResourceDefinition "widgets.T.example.com": spec.color would lose its value in 1 stored object: T/kept
"#;
        assert_eq!(
            done.exits(3)
                .says(&["digest: sha256:"])
                .out
                .replace(&b.ns, "T"),
            expected
        );
        let done = b.in_set(&new, &format!("diff -o json --prune {flags}"));
        let objects = done
            .exits(3)
            .omits(&["-value", &base64("first-value"), &base64("other-value")])
            .values()[0]["objects"]
            .clone();
        assert_eq!(
            objects[2]["changes"],
            yaml("[{path: spec.color, from: red, to: null}, {path: spec.size, from: null, to: 1}]")
        );
    }
}

#[test]
fn a_reader_sees_changes_and_conflicts() {
    let b = Bench::new();
    b.given(&[b.config_map("c", "{a: x}")]);
    b.given_by("other", &[b.config_map("c", "{b: x}")]);
    let reader = b.limited_to(yaml(
        "[{verbs: [get, list], apiGroups: [''], resources: [configmaps]}]",
    ));
    reader
        .apply(&[b.config_map("c", "{a: z}")], "diff")
        .exits(2)
        .says(&["--read-only"]);
    reader
        .apply(&[b.config_map("c", "{a: z}")], "diff --read-only")
        .exits(1)
        .prints(&["+  a: z"])
        .says(&["admission may change or deny it"]);
    reader
        .apply(&[b.config_map("c", "{a: x, b: z}")], "diff --read-only")
        .exits(2)
        .says(&["conflict with \"other\": .data.b"]);
}

#[test]
fn only_the_reviewed_plan_is_applied() {
    let b = Bench::new();
    b.apply(
        &[
            b.config_map("c", "{a: x}"),
            b.config_map("same", "{a: x}"),
            b.deployment("one"),
        ],
        "",
    )
    .ok();
    let new = [
        b.config_map("c", "{a: z}"),
        b.config_map("same", "{a: x}"),
        b.deployment("two"),
    ];
    let flags = expecting(&plan(&b, &new, "--read-only"));
    b.without_writes(|| {
        b.apply(
            &[b.config_map("c", "{a: other}"), b.deployment("two")],
            &flags,
        )
        .exits(3)
        .says(&["not the expected plan"]);
        b.apply(&new, &format!("{flags} --force-conflicts"))
            .exits(3);
        b.apply(&new, "--expect-plan sha256:short").exits(2);
        b.given(&[b.config_map("c", "{a: drifted}")]);
        b.apply(&new, &flags).exits(3);
    });
    b.given(&[b.config_map("c", "{a: x}")]);
    b.patch(&new[0], yaml("data: {theirs: x}"));
    b.apply(
        &[new[1].clone(), new[2].clone(), new[0].clone()],
        &format!("{flags} --always-write"),
    )
    .reports("unchanged configured configured");
}

#[test]
fn a_value_that_changes_after_the_check_is_not_replaced() {
    let b = Bench::new();
    b.given(&[b.config_map("c", "{a: x}")]);
    let raced = b.before_first(
        |request| request.path.contains("reviews"),
        |b| b.given(&[b.config_map("c", "{a: urgent}")]),
    );
    let new = [b.config_map("c", "{a: z}")];
    raced
        .apply(&new, &expecting(&plan(&raced, &new, "")))
        .exits(3)
        .says(&["has changed in data.a"]);
    assert_eq!(b.get(&new[0])["data"]["a"], "urgent");
}

#[test]
fn two_releases_are_compared_with_no_cluster() {
    let b = Bench::offline();
    let sized = |size: &str| b.crd_of(&[version("v1", &[("size", size), ("color", TEXT)])]);
    let check = |new: Value, flags: &str| {
        b.apply(
            &[new],
            &format!(
                "check {flags} --old {}",
                b.file(&[b.crd(), b.widget("big", "{size: 9}")])
            ),
        )
    };
    assert_eq!(check(b.crd(), "").ok().out, "");
    let rule = |limit: u8| {
        sized(&format!(
            "{{type: integer, x-kubernetes-validations: [{{rule: self < {limit}}}]}}"
        ))
    };
    check(rule(10), "")
        .ok()
        .prints(&["warning: ", "v1 spec.size: CEL rule changes"]);
    check(rule(5), "")
        .exits(1)
        .prints(&["breaking: ", "refuses Widget \"big\""]);
    let finding = &check(sized(TEXT), "-o json").exits(1).values()[0]["findings"][0];
    let message = "changes type: integer to string";
    assert_eq!(
        *finding,
        json!({"crd": b.widgets, "version": "v1", "path": "spec.size", "message": message, "severity": "breaking"})
    );
    check(b.config_map("c", "{}"), "")
        .exits(1)
        .prints(&["the CRD is removed"]);
    b.apply(&[b.crd()], "check --old absent.yaml").exits(2);
}

#[test]
fn a_misplaced_secret_value_is_hidden_too() {
    let b = Bench::new();
    for body in [
        "stringdata: {a: hunter2}",
        "stringData: hunter2",
        "stringData: [{value: hunter2}]",
        "spec: {data: {a: hunter2}}",
    ] {
        for flags in ["--read-only", "--read-only -o json", "--summary", "-o json"] {
            b.apply(
                &[b.object("v1", "Secret", "s", body)],
                &format!("diff {flags}"),
            )
            .omits(&["hunter2"]);
        }
    }
    let failed = b.apply(
        &[b.object("v1", "Secret", "s", "stringData: hunter2")],
        "diff -o json",
    );
    assert_eq!(
        failed.exits(2).values()[0]["findings"][0]["severity"],
        "failed"
    );
}

#[test]
fn the_prediction_knows_nulls_and_objects_that_others_made() {
    let b = Bench::new();
    let made = [
        b.deployment("one"),
        b.object("v1", "Service", "s", "spec: {ports: [{port: 80}]}"),
        b.object("v1", "Secret", "s", "stringData: {a: x}"),
    ];
    b.kubectl(&format!("apply -f {}", b.file(&made))).ok();
    b.apply(&made, "diff --read-only").ok();

    b.apply(&made[2..], "").ok();
    b.apply(
        &[b.object("v1", "Secret", "s", "stringData: {a: ''}")],
        "diff --read-only",
    )
    .exits(1);

    let budget = |selector| {
        [b.object(
            "policy/v1",
            "PodDisruptionBudget",
            "p",
            &format!("spec: {{selector: {selector}}}"),
        )]
    };
    b.apply(&budget("{}"), "").ok();
    b.apply(&budget("null"), "diff --read-only").exits(1);

    let map = b.config_map("c", "{a: x}");
    b.apply(std::slice::from_ref(&map), "").ok();
    let mut emptied = map.clone();
    emptied["data"]["b"] = Value::Null;
    b.apply(&[emptied], "diff --read-only")
        .exits(1)
        .prints(&["+  b: "]);
    b.patch(&map, yaml("metadata: {managedFields: [{}]}"));
    for flags in ["diff", "diff --read-only"] {
        b.apply(&[b.config_map("c", "{a: z}")], flags)
            .exits(2)
            .says(&["before-first-apply"]);
    }
}

#[test]
fn a_new_storage_version_must_hold_what_the_old_one_did() {
    let b = Bench::offline();
    let new = b.crd_of(&[
        b.crd()["spec"]["versions"][0].clone(),
        version("v2", &[("size", NUMBER)]),
    ]);
    b.apply(&[new], &format!("check --old {}", b.file(&[b.crd()])))
        .exits(1)
        .prints(&["v2 spec.color: cannot hold"]);
}

#[test]
fn the_digest_counts_what_a_consent_flag_destroys() {
    let b = Bench::with_controllers();
    let home = b.namespace(&format!("{}-b", b.ns));
    let inside = |name| {
        with(
            b.config_map(name, "{}"),
            json!({"metadata": {"namespace": home["metadata"]["name"]}}),
        )
    };
    b.in_set(&[b.crd(), home.clone()], "").ok();
    b.given(&[inside("early")]);
    let (new, flags) = (
        [b.crd_of(&[version("v1", &[("size", NUMBER)])])],
        "--prune --delete-contents --allow-unsafe",
    );
    let review = || {
        let done = b.in_set(&new, &format!("diff -o json --read-only {flags}"));
        expecting(&serde_json::from_str(&done.exits(1).prints(&["/early"]).out).unwrap())
    };
    let claim = with(
        b.claim("late"),
        json!({"metadata": {"namespace": home["metadata"]["name"]}}),
    );
    for late in [
        inside("late"),
        b.owned_by(&inside("early"), claim.clone()),
        b.widget("late", "{color: red}"),
    ] {
        let reviewed = review();
        b.given(&[late]);
        b.without_writes(|| b.in_set(&new, &format!("{flags} {reviewed}")))
            .exits(3)
            .says(&["not the expected plan"]);
    }
    // No controller here lets go of a claim.
    b.patch(&claim, yaml("metadata: {finalizers: null}"));
    b.in_set(&new, &format!("{flags} {}", review()))
        .reports("configured pruned");
}

#[test]
fn no_retry_and_no_flag_lets_a_write_replace_a_value_that_came_after_the_review() {
    for (flags, is_answer_lost, changes_crd) in [
        ("", true, false),
        ("--validate=warn", false, false),
        ("--always-write", false, false),
        ("", false, true),
    ] {
        let b = Bench::new();
        b.apply(&[b.crd(), b.widget("a", "{color: old}")], "").ok();
        let defaulted = [("size", "{type: integer, default: 1}"), ("color", TEXT)];
        let crd = if changes_crd {
            b.crd_of(&[version("v1", &defaulted)])
        } else {
            b.crd()
        };
        let unknown = if flags.contains("validate") {
            ", unknown: 1"
        } else {
            ""
        };
        let release = [
            crd,
            b.widget("a", &format!("{{size: 2, color: new{unknown}}}")),
        ];
        let is_first = std::sync::atomic::AtomicBool::new(true);
        let raced = b.through(move |b, request| {
            let is_write = request.is_write()
                && request.path.contains("/widgets/")
                && !request.path.contains("dryRun");
            if is_write && is_first.swap(false, std::sync::atomic::Ordering::SeqCst) {
                b.given(&[b.widget("a", "{color: hotfix}")]);
                if is_answer_lost {
                    return Some(Response::new(503, "{}"));
                }
            }
            b.forward(request)
        });
        let expecting = || {
            let diff = raced.apply(
                &release,
                &format!("diff -o json {}", flags.replace("--always-write", "")),
            );
            format!(
                "{flags} --expect-plan {}",
                diff.values()[0]["digest"].as_str().unwrap()
            )
        };
        raced
            .apply(&release, &expecting())
            .exits(3)
            .says(&["has changed in spec.color"]);
        assert_eq!(b.get(&release[1])["spec"]["color"], "hotfix");
        raced.apply(&release, &expecting()).ok();
    }
}
