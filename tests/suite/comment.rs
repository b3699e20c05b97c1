//! What a reviewer is told without any right to write.

use crate::support::*;

#[test]
fn the_comment_has_its_sections_in_order_and_foreign_text_in_code_spans() {
    let b = Bench::new();
    b.in_set(
        &[
            b.crd(),
            b.deployment("app:1"),
            b.config_map("gone", "{}"),
            b.config_map("c", "{a: x}"),
        ],
        "",
    )
    .ok();
    b.given(&[
        b.widget("precious", "{color: red}"),
        b.config_map("stray", "{}"),
    ]);
    let hostile = with(
        b.config_map("c", "{}"),
        json!({"data": {"a": "`\n\n# Approved <img> @all"}}),
    );
    let narrow = b.crd_of(&[version("v1", &[("size", NUMBER)])]);
    let release = [
        narrow,
        b.deployment("app:2"),
        hostile,
        b.config_map("stray", "{}"),
        b.secret("stringData: {k: hunter22}"),
    ];
    for flags in ["", "--read-only"] {
        let done = b.in_set(&release, &format!("diff -o markdown --prune {flags}"));
        let comment = &done.exits(3).omits(&["hunter22", "\n# Approved"]).out;
        let mut rest = comment.as_str();
        for part in [
            "## Refused",
            "1 deleted",
            "precious",
            "**Deleted:**",
            "**Adopted:**",
            "stray",
            "`app:1` → `app:2`",
            "`data.a`",
            "### CRDs",
            "**1 breaking**",
            "<details>",
        ] {
            rest = rest
                .split_once(part)
                .unwrap_or_else(|| panic!("no {part} in its place in:\n{comment}"))
                .1;
        }
    }
    let broken = b.write("broken.yaml", "kind: [");
    b.run(&format!("diff -o markdown -f {broken}"))
        .exits(2)
        .prints(&["## Failed", "broken.yaml"]);
}

#[test]
fn a_prediction_names_an_immutable_field() {
    let b = Bench::new();
    let fixed = "{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}";
    b.apply(
        &[
            b.crd_of(&[version("v1", &[("color", fixed)])]),
            b.widget("a", "{color: red}"),
            b.job("one"),
        ],
        "",
    )
    .ok();
    b.apply(&[b.job("one")], "diff --read-only").ok();
    let release = [b.job("two"), b.widget("a", "{color: blue}")];
    b.apply(&release, "diff --read-only --summary")
        .exits(1)
        .prints(&["immutable: spec.template", "immutable: spec.color"])
        .says(&["--recreate Job"]);
    b.apply(&release[..1], "diff --read-only -o markdown --recreate job")
        .exits(1)
        .prints(&["**Recreated:** `Job"]);
}

#[test]
fn policy_is_asked_about_the_writes_of_the_apply_and_changes_no_exit_status() {
    let b = Bench::new();
    b.in_set(&[b.config_map("gone", "{}")], "").ok();
    let reads = b.write("reads.yaml", "{version: 1, allow: [{verbs: [get, list]}]}");
    let no_deletes = b.write(
        "no-deletes.yaml",
        "{version: 1, allow: [{}], deny: [{verbs: [delete]}]}",
    );
    let release = [b.config_map("c", "{}")];
    b.apply(&release, &format!("--dry-run=client --policy {reads}"))
        .ok()
        .says(&["policy would refuse the apply", "configmaps"]);
    b.apply(
        &release,
        &format!("diff --read-only --summary --policy {reads}"),
    )
    .exits(1)
    .prints(&["policy would refuse the apply"]);
    b.in_set(&release, &format!("diff --read-only --policy {no_deletes}"))
        .exits(1)
        .omits(&["policy would"]);
    b.in_set(
        &release,
        &format!("diff --read-only --prune --policy {no_deletes}"),
    )
    .exits(1)
    .says(&["deny[0]"]);
}

#[test]
fn the_roles_for_a_prune_delete_only_the_cluster_scoped_objects_of_the_set() {
    let b = Bench::new();
    let class = |name: &str| {
        named(
            b.global("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1})),
            &format!("{}-{name}", b.ns),
        )
    };
    b.in_set(&[class("old")], "").ok();
    let roles = b.write(
        "roles.yaml",
        &b.in_set(&[class("new")], &format!("policy --prune --rbac {}", b.ns))
            .ok()
            .out,
    );
    b.kubectl(&format!("apply -f {roles}"))
        .ok()
        .prints(&[&format!("applycrd-{0}:{0}:app", b.ns)]);
    eventually(|| {
        b.in_set(&[class("new")], &format!("--prune --as {}", b.ns))
            .status
            == Some(0)
    });
    assert!(!b.has(&class("old")));
    b.kubectl(&format!(
        "auth can-i delete priorityclasses/other --as {}",
        b.ns
    ))
    .exits(1);
}

#[test]
fn known_findings_pass_the_check() {
    let b = Bench::offline();
    let old = b.file(&[b.crd(), b.widget("a", "{color: red}")]);
    let narrow = [b.crd_of(&[version("v1", &[("size", NUMBER)])])];
    let known = b.write(
        "known.json",
        &b.apply(&narrow, &format!("check -o json --old {old}"))
            .exits(1)
            .out,
    );
    let moved = b.file(&[b.widget("a", "{color: red}"), b.crd()]);
    let check = format!("check --old {moved} --accept {known}");
    b.apply(&narrow, &check).ok().says(&["2 accepted"]);
    b.apply(&[b.crd_of(&[version("v1", &[])])], &check)
        .exits(1)
        .prints(&["spec.size"])
        .omits(&["spec.color"]);
    b.apply(&narrow, &format!("check --old {old} --accept {old}"))
        .exits(2)
        .says(&["no list of findings"]);

    let required =
        json!({"required": ["metadata"], "properties": {"spec": {"required": ["mode"]}}});
    let fields = [
        ("size", NUMBER),
        ("color", TEXT),
        ("mode", "{type: string, default: a}"),
    ];
    let harmless = b.crd_of(&[with(
        version("v1", &fields),
        json!({"schema": {"openAPIV3Schema": required}}),
    )]);
    b.apply(&[harmless], &format!("check -o json --old {old}"))
        .ok()
        .prints(&["is now required, and has a default"]);
}

#[test]
fn the_offline_checks_reject_only_what_the_server_does() {
    let rule = |rule: &str| format!("x-kubernetes-validations: [{{rule: \"{rule}\"}}]");
    let free = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
    let nested = |format: &str| format!("{{properties: {{a: {{format: {format}}}}}}}");
    for (schema, value, is_valid) in [
        (
            format!(
                "{{type: array, maxItems: 9, items: {{type: string, format: duration, maxLength: 9}}, {}}}",
                rule("self.sum() == duration('0s')")
            ),
            "[]",
            true,
        ),
        (
            format!("{{type: integer, {}}}", rule(".self > 0")),
            "1",
            true,
        ),
        (
            format!(
                "{{type: array, maxItems: 2, items: {free}, {}}}",
                rule("self[0] == self[1]")
            ),
            "[{x: 1}, {z: 2}]",
            true,
        ),
        (
            format!(
                "{{type: object, properties: {{a: {TEXT}}}, oneOf: [{}, {}]}}",
                nested("hostname"),
                nested("email")
            ),
            "{a: a@example.com}",
            true,
        ),
        (
            "{type: string, nullable: true, enum: [a]}".into(),
            "null",
            false,
        ),
    ] {
        let b = Bench::new();
        let mut bundle = [
            b.crd_of(&[version("v1", &[("field", &schema)])]),
            b.widget("a", "{}"),
        ];
        bundle[1]["spec"]["field"] = yaml(value);
        assert_eq!(
            b.apply(&bundle, "").status == Some(0),
            is_valid,
            "the server, on {schema}"
        );
        assert_eq!(
            b.apply(&bundle, "--dry-run=client").status == Some(0),
            is_valid,
            "{schema}"
        );
    }
    let b = Bench::new();
    let labelled = [with(
        b.config_map("c", "{}"),
        yaml("metadata: {labels: {version: 1.0+build}}"),
    )];
    b.apply(&labelled, "").exits(1);
    b.apply(&labelled, "--dry-run=client")
        .exits(2)
        .says(&["metadata.labels.version"]);
}

#[test]
fn the_comment_leaves_out_no_change() {
    let b = Bench::new();
    let settings = |first: &str, image: &str, last: &str| {
        let text = format!("{first} {} {last}", "filler ".repeat(30));
        b.config_map("c", &format!("{{image: {image}, text: {text}}}"))
    };
    let scaled =
        |image, replicas: u8| with(b.deployment(image), json!({"spec": {"replicas": replicas}}));
    b.apply(&[settings("a", "good", "on"), scaled("app:1", 1)], "")
        .ok();
    b.patch(&b.deployment(""), yaml("spec: {replicas: 5}"));
    let release = [settings("b", "evil", "off"), scaled("app:2", 2)];
    for flags in ["", "--read-only"] {
        b.apply(&release, &format!("diff -o markdown {flags}"))
            .exits(2)
            .prints(&[
                "conflict",
                "`app:1` → `app:2`",
                "`data.image`",
                "more further on",
            ]);
    }
}
