//! What scripts and stored files rely on since the first release. Nothing here may be edited to let a change pass.

use crate::support::*;

#[test]
fn every_flag_remains() {
    let input = "filename kustomize recursive selector skip-kind only-crds policy audit-log";
    let online = "namespace override-namespace timeout concurrency kubeconfig context cluster user server token as \
        as-group as-uid certificate-authority client-certificate client-key insecure-skip-tls-verify tls-server-name \
        request-timeout v";
    let writing = "strategy server-side save-config field-manager force-conflicts validate wait-for-kinds migrate allow-unsafe";
    for (command, groups) in [
        ("apply", [online, writing, "always-write dry-run output"]),
        ("diff", [online, writing, ""]),
        ("policy", [online, writing, "schema"]),
        (
            "delete",
            [
                online,
                "",
                "delete-instances delete-contents dry-run output",
            ],
        ),
        ("wait", [online, "", "output"]),
        ("migrate", [online, "", "allow-unsafe dry-run output"]),
        ("convert", ["", "", "to"]),
    ] {
        let help = Bench::offline().run(&format!("{command} --help"));
        let words: Vec<_> = help.ok().out.split([' ', '\n', '[', '=']).collect();
        for flag in [input]
            .iter()
            .chain(&groups)
            .flat_map(|group| group.split_whitespace())
        {
            assert!(words.contains(&&*format!("--{flag}")), "{command} --{flag}");
        }
    }
}

#[test]
fn a_policy_file_of_version_1_admits_what_it_did() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version("v1", &[("size", NUMBER)])]),
        b.widget("a", "{size: 1}"),
    ]);
    let bundle = [b.crd(), b.config_map("c", "{}")];
    let preview = "{version: 1, allow: [{verbs: [get, list]}, {verbs: [create, update, patch, delete], dryRun: true}],
        limits: {memory: 512Mi, requests: 20000, time: 10m}}";
    let preview = b.write("preview.yaml", preview);
    b.apply(&bundle, &format!("diff --policy {preview}"))
        .exits(1)
        .prints(&["color"]);
    b.apply(&bundle, &format!("--policy {preview}")).exits(3);
    // An upgrade that can lose nothing needs no list.
    let crds = "{version: 1, allow: [{verbs: [get, create, patch], resources: [customresourcedefinitions]}]}";
    b.apply(
        &bundle,
        &format!("--only-crds --policy {}", b.write("crds.yaml", crds)),
    )
    .reports("skipped configured");
}

#[test]
fn an_audit_log_of_version_1_is_appended_to() {
    let (b, earlier) = (Bench::new(), json!({"version": 1, "event": "request"}));
    b.write("audit.jsonl", format!("{earlier}\n"));
    b.apply(&[b.config_map("c", "{}")], "--audit-log audit.jsonl")
        .ok();
    let lines = crate::audit_log::lines(&b);
    assert!(lines[0] == earlier && lines.len() > 2);
    for field in
        "version event id time server verb apiGroup resource subresource namespace name dryRun decision".split(' ')
    {
        assert!(lines[1..].iter().all(|line| line["version"] == 1 && !line[field].is_null()), "{field}");
    }
}

#[test]
fn fields_that_the_manager_kubectl_owns_stay_ours() {
    let b = Bench::new();
    b.given_by("kubectl", &[b.config_map("c", "{a: x, b: x}")]);
    let next = b.config_map("c", "{a: z}");
    b.apply(from_ref(&next), "").reports("configured");
    let live = b.get(&next);
    assert_eq!(
        (&live["data"], &live["metadata"]["labels"]),
        (&next["data"], &Value::Null)
    );
    let managers = live["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry["manager"]);
    assert_eq!(Vec::from_iter(managers), ["kubectl"]);
}
