//! `--dry-run` and `diff`.

use crate::support::*;

#[test]
fn a_first_install_can_be_previewed_and_then_has_no_difference() {
    let b = Bench::new();
    b.without_writes(|| {
        let done = b.apply(&b.shop(), "--dry-run=server");
        done.reports(&["created"; 8].join(" "))
            .prints(&["created (dry run)"])
            .says(&["checked only here", "Widget t"]);
        b.apply(&b.shop(), "diff")
            .exits(1)
            .prints(&["--- live/", "+  color: blue", "+    protocol: TCP"])
            .omits(&["managedFields", "uid:"]);
    });
    b.apply(&b.shop(), "").ok();
    assert_eq!(b.apply(&b.shop(), "diff").ok().out, "");
    b.apply(&b.shop(), "--dry-run=server")
        .reports(&["unchanged"; 8].join(" "))
        .omits(&["checked only"]);
}

#[test]
fn faults_are_found_where_the_server_cannot_judge_yet() {
    let b = Bench::new();
    let mut shop = b.shop();
    shop[0]["spec"] = yaml("{colour: red, size: big}");
    for (bench, mode) in [(&b, "server"), (&b.env("KUBECONFIG", "absent"), "client")] {
        bench
            .apply(&shop, &format!("--dry-run={mode}"))
            .exits(2)
            .says(&["spec.colour", "spec.size", "spec.color: is required"]);
    }
    shop[0]["spec"] = yaml("{color: red, range: {min: 2, max: 1}}");
    b.apply(&shop, "diff")
        .exits(2)
        .says(&["min must not be above max"]);
    shop[1]["spec"]["replicaz"] = 1.into();
    b.apply(&shop[1..], "--dry-run=server")
        .exits(1)
        .says(&["replicaz"]);
}

#[test]
fn an_upgrade_is_previewed_by_the_new_schema() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version("v1", &[("size", NUMBER), ("old", TEXT)])]),
        b.widget("a", "{size: 1}"),
    ]);
    let fields = [
        ("size", "{type: integer, maximum: 9}"),
        ("color", "{type: string, default: grey}"),
    ];
    let crd = b.crd_of(&[version("v2", &fields), version("v1", &fields)]);
    let summary = [
        "versions added: v2",
        "v1 fields added: spec.color",
        "v1 fields removed: spec.old",
        "v1 rules tightened: spec.size (maximum)",
    ];
    b.without_writes(|| {
        b.apply(&[crd.clone(), b.widget("a", "{color: red}")], "diff")
            .exits(1)
            .prints(&summary)
            .prints(&["-  size: 1", "+  color: red"]);
        b.apply(
            &[crd.clone(), b.widget_at("v2", "a", "{size: 1}")],
            "--dry-run=server",
        )
        .reports("configured configured");
        b.apply(&[crd, b.widget("a", "{size: 10}")], "--dry-run=server")
            .exits(2)
            .says(&["spec.size"]);
    });
}

#[test]
fn a_refused_upgrade_still_shows_its_difference() {
    let b = Bench::new();
    b.given(&[b.crd(), b.widget("a", "{size: 1}")]);
    let next = [b.crd_of(&[version("v2", &[("size", NUMBER)])])];
    b.without_writes(|| {
        b.apply(&next, "diff")
            .exits(3)
            .prints(&["versions removed: v1", "+  - name: v2"])
            .says(&["--migrate"]);
        b.apply(&next, "--dry-run=server --migrate")
            .reports("configured");
    });
}

#[test]
fn a_preview_equals_the_real_result_with_every_strategy_after_client_side_apply() {
    for strategy in ["server-side", "create", "replace", "merge"] {
        let b = Bench::new();
        let mut shop = b.shop();
        b.given(&shop[6..]);
        b.kubectl(&format!("apply -f {}", b.file(&shop[..6]))).ok();
        shop[0]["spec"] = yaml("{color: red, tags: [new]}");
        shop[1]["spec"]["template"]["spec"]["containers"][0] =
            yaml("{name: operator, image: other, env: [{name: LOG_LEVEL, value: debug}]}");
        let flags = format!("--strategy {strategy} -o json");
        let content = |done: Done| {
            let bookkeeping = yaml(
                "{status: null, metadata: {resourceVersion: null, generation: null, annotations: null}}",
            );
            Vec::from_iter(
                done.items()
                    .into_iter()
                    .map(|item| with(item, bookkeeping.clone())),
            )
        };
        let previewed =
            content(b.without_writes(|| b.apply(&shop[..6], &format!("{flags} --dry-run=server"))));
        assert_eq!(
            previewed,
            content(b.apply(&shop[..6], &flags)),
            "{strategy}"
        );
    }
}

#[test]
fn a_diff_hides_secret_values_and_is_coloured_on_request() {
    let b = Bench::new();
    let secret = |password: &str| {
        b.object(
            "v1",
            "Secret",
            "s",
            &format!("stringData: {{password: {password}, user: same-name}}"),
        )
    };
    b.kubectl(&format!("apply -f {}", b.file(&[secret("first-value")])))
        .ok();
    let values = ["first-value", "other-value", "same-name"]
        .map(|value| [value.to_owned(), base64(value)])
        .concat();
    let values: Vec<_> = values.iter().map(String::as_str).collect();
    for flags in ["diff", "diff --save-config", "diff --strategy replace"] {
        b.apply(&[secret("other-value")], flags)
            .exits(1)
            .prints(&["-  password: '*** (before)'", "+  password: '*** (after)'"])
            .omits(&values)
            .omits(&["\x1b"]);
    }
    b.env("CLICOLOR_FORCE", "1")
        .apply(&[secret("other-value")], "diff")
        .exits(1)
        .prints(&["\x1b[32m+"]);
}

#[test]
fn an_object_that_may_be_written_and_not_read_is_not_called_new() {
    let b = Bench::new();
    b.given(&[b.config_map("old", "{a: x}")]);
    let writer = b.limited_to(yaml(
        "[{verbs: [patch, create], apiGroups: [''], resources: [configmaps]}]",
    ));
    let maps = ["old", "new"].map(|name| b.config_map(name, "{a: z}"));
    writer
        .apply(&maps, "--dry-run=server")
        .says(&["1 created, 1 configured", "may not be read"]);
}
