//! Beside the real Helm 3 and Helm 4, by the recipes of `docs/helm.md`.

use crate::pipeline::{recipe, shell};
use crate::support::*;

fn with_each_helm(test: impl Fn(&Bench)) {
    with_helms(&programs::HELMS, test);
}

fn with_helms(versions: &[&str], test: impl Fn(&Bench)) {
    for version in versions {
        println!("Helm {version}");
        test(&Bench::new().with_helm(version));
    }
}

/// Writes the chart, with the CRDs in `folder`.
fn chart(b: &Bench, folder: &str, crds: &[Value]) {
    b.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    b.write(
        "chart/templates/c.yaml",
        b.config_map("c", "{a: x, debug: x}").to_string(),
    );
    b.write(&format!("chart/{folder}/crds.yaml"), b.read(&b.file(crds)));
}

fn run(b: &Bench, script: &str) -> Done {
    shell(b, &script.replace("-n shop", &format!("-n {}", b.ns)))
}

fn upgrade(b: &Bench) -> Done {
    run(b, &recipe("docs/helm.md", "The CRD step before Helm")[0])
}

fn follow_hint_to_keep(b: &Bench, refused: &Done) {
    let (_, hint) = refused.err.split_once("to keep it, run: ").unwrap();
    run(b, hint.lines().next().unwrap()).ok();
}

fn gadgets(b: &Bench) -> Value {
    with(
        named(b.crd(), &format!("gadgets.{}", b.group)),
        yaml("spec: {names: {kind: Gadget, plural: gadgets}}"),
    )
}

fn with_field(b: &Bench, name: &str) -> Value {
    b.crd_of(&[version(
        "v1",
        &[("size", NUMBER), ("color", TEXT), (name, TEXT)],
    )])
}

#[test]
fn helm_goes_on_after_the_crd_step() {
    // Only Helm 4 applies server-side, so it gets every start.
    let (both, latest) = (&programs::HELMS[..], &programs::HELMS[1..]);
    for (folder, start, versions) in [
        ("templates", "step", both),
        ("templates", "old step", latest),
        ("crds", "helm", latest),
        ("crds", "old step", latest),
    ] {
        with_helms(versions, |b| {
            chart(b, folder, &[b.crd()]);
            if start == "step" {
                upgrade(b)
            } else {
                run(b, "helm install shop ./chart -n shop")
            }
            .ok();
            if start == "old step" {
                b.apply(&[with_field(b, "one")], "")
                    .exits(1)
                    .says(&["--helm-release"]);
                b.apply(
                    &[with_field(b, "one"), gadgets(b)],
                    "--force-conflicts=crds",
                )
                .ok();
            }
            for field in ["two", "three"] {
                chart(b, folder, &[with_field(b, field), gadgets(b)]);
                upgrade(b).ok();
                assert!(b.get(&b.crd())["spec"].to_string().contains(field));
            }
            upgrade(b).ok().omits(&["configured"]);
            run(b, "helm rollback shop -n shop").ok();
            upgrade(b).ok();
            run(b, "helm uninstall shop -n shop").ok();
            eventually(|| b.has(&gadgets(b)) == (folder == "crds"));
        });
    }
}

#[test]
fn a_crd_in_use_that_left_the_chart_is_kept_by_following_the_hint() {
    with_each_helm(|b| {
        chart(b, "templates", &[b.crd(), gadgets(b)]);
        upgrade(b).ok();
        b.given(&[b.widget("precious", "{}")]);
        b.without_writes(|| {
            b.apply(&[b.crd()], &format!("--helm-release other -n {}", b.ns))
                .exits(3)
                .says(&["belongs to the Helm release"]);
            let blind = b.limited_to(yaml(
                "[{verbs: [get, '*'], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]",
            ));
            blind
                .apply(&[gadgets(b)], &format!("--helm-release shop -n {}", b.ns))
                .exits(3)
                .says(&["cannot be counted"]);
        });
        chart(b, "templates", &[]);
        let refused = upgrade(b);
        refused
            .exits(3)
            .says(&["its 1 object", "it has no objects"]);
        follow_hint_to_keep(b, &refused);
        upgrade(b).ok().says(&["marked to be kept"]);
        eventually(|| !b.has(&gadgets(b)));
        assert!(b.has(&b.widget("precious", "{}")));
    });
}

#[test]
fn a_crd_that_only_an_install_renders_is_guarded() {
    // The manual's flags for a chart that asks the cluster.
    let asking = |script: &str| script.replace("--is-upgrade", "--is-upgrade --dry-run=server");
    for condition in [
        ".Release.IsInstall",
        "not (lookup \"apiextensions.k8s.io/v1\" \"CustomResourceDefinition\" \"\" \"widgets.GROUP\")",
    ] {
        with_each_helm(|b| {
            chart(b, "templates", &[]);
            let condition = condition.replace("GROUP", &b.group);
            b.write(
                "chart/templates/crds.yaml",
                format!("{{{{- if {condition} }}}}\n{:#}\n{{{{- end }}}}", b.crd()),
            );
            run(b, "helm install shop ./chart -n shop").ok();
            b.given(&[b.widget("precious", "{}")]);
            let script = &recipe("docs/helm.md", "The CRD step before Helm")[0];
            run(
                b,
                &if condition.contains("lookup") {
                    asking(script)
                } else {
                    script.clone()
                },
            )
            .exits(3)
            .says(&["its 1 object"]);
            assert!(b.is_alive(&b.crd()));
        });
    }
}

#[test]
fn a_mark_to_keep_outlives_the_step_whoever_made_it() {
    with_each_helm(|b| {
        b.apply(&[annotated(b.crd(), "helm.sh/resource-policy", "keep")], "")
            .ok();
        chart(b, "templates", &[b.crd()]);
        for _ in 0..2 {
            upgrade(b).ok();
            assert_eq!(
                b.get(&b.crd())["metadata"]["annotations"]["helm.sh/resource-policy"],
                "keep"
            );
        }
    });
}

#[test]
fn after_leaving_helm_a_removal_works_and_the_objects_stay() {
    with_each_helm(|b| {
        chart(b, "templates", &[b.crd()]);
        run(b, "helm install shop ./chart -n shop").ok();
        let smaller = [b.config_map("c", "{a: x}")];
        b.apply(&[b.config_map("c", "{a: x, debug: x}")], "").ok();
        b.apply(&smaller, "diff")
            .says(&["data.debug", "--take-over helm"]);

        run(b, &recipe("docs/helm.md", "Leaving Helm")[0]).ok();
        b.apply(&smaller, "").reports("configured");
        assert_eq!(b.get(&smaller[0])["data"], smaller[0]["data"]);
        assert!(b.has(&b.crd()));
        run(b, "helm status shop -n shop").exits(1);
    });
}

#[test]
fn helms_own_messages_are_passed_over_or_named() {
    with_each_helm(|b| {
        chart(b, "templates", &[]);
        let lint = |source: &str| {
            run(
                b,
                &format!("({source}) 2>&1 | kubectl applycrd --dry-run=client -f -"),
            )
        };
        let pulled = format!(
            "printf 'Pulled: example.invalid/shop:1\\nDigest: sha256:{}\\n'",
            "0".repeat(64)
        );
        lint(&format!("{pulled}; helm template shop ./chart; {pulled}")).ok();
        for words in [
            "install shop ./chart --dry-run -n shop",
            "template shop ./chart --output-dir out",
            "template shop ./absent",
        ] {
            lint(&format!("helm {words}"))
                .exits(2)
                .says(&["a message of Helm's"]);
        }
        lint("helm show chart ./chart")
            .exits(2)
            .says(&["part of a Helm chart"]);
    });
}

#[test]
fn hooks_that_no_install_runs_are_skipped_and_still_deleted() {
    let b = Bench::new();
    let hook =
        |(name, events): (&str, &str)| annotated(b.config_map(name, "{}"), "helm.sh/hook", events);
    let hooks = [
        ("a", "pre-delete, Test"),
        ("b", "post-rollback"),
        ("c", "pre-upgrade,pre-delete"),
    ]
    .map(hook);
    b.apply(&hooks, "")
        .reports("skipped skipped created")
        .says(&["Helm hook"]);
    b.apply(&hooks, "status").ok();
    b.given(&hooks);
    b.apply(&hooks, "delete").reports("deleted deleted deleted");
}

#[test]
fn a_crd_that_moves_out_of_the_templates_is_guarded() {
    let keep = |crd| annotated(crd, "helm.sh/resource-policy", "keep");
    for is_kept in [false, true] {
        with_each_helm(|b| {
            chart(
                b,
                "templates",
                &[if is_kept { keep(b.crd()) } else { b.crd() }],
            );
            run(b, "helm install shop ./chart -n shop").ok();
            b.given(&[b.widget("precious", "{}")]);
            if !is_kept {
                chart(
                    b,
                    "templates",
                    &[annotated(b.crd(), "helm.sh/hook", "pre-upgrade")],
                );
                upgrade(b).exits(3).says(&["as a hook"]);
            }
            chart(b, "templates", &[]);
            chart(b, "crds", &[gadgets(b), b.crd()]);
            upgrade(b).exits(if is_kept { 0 } else { 3 });
            if is_kept {
                chart(b, "crds", &[gadgets(b)]);
                upgrade(b).ok().says(&["it came from crds/"]);
            }
            assert!(b.is_alive(&b.crd()) && b.has(&b.widget("precious", "{}")));
        });
    }
}

#[test]
fn without_helms_comments_a_templated_crd_in_use_may_have_moved() {
    with_helms(&programs::HELMS[1..], |b| {
        let recipe = &recipe("docs/helm.md", "The CRD step before Helm")[0];
        let filtered = recipe.replace("--is-upgrade |", "--is-upgrade | grep -v '^#' |");
        chart(b, "templates", &[b.crd()]);
        run(b, &filtered).ok();
        run(b, &filtered).ok().says(&["warning", "may have left"]);

        b.given(&[b.widget("precious", "{}")]);
        chart(b, "templates", &[]);
        chart(b, "crds", &[b.crd()]);
        let appended = "(helm template shop ./chart -n shop; echo ---; helm show crds ./chart) |
            kubectl applycrd --helm-release shop -n shop -f -";
        run(b, appended).exits(3).says(&["its 1 object"]);
        let refused = run(b, &filtered);
        refused.exits(3).says(&["# Source:", "its 1 object"]);
        follow_hint_to_keep(b, &refused);
        run(b, &filtered).ok();
        assert!(b.is_alive(&b.crd()) && b.has(&b.widget("precious", "{}")));
    });
}

#[test]
fn a_templated_crd_that_has_lost_helms_labels_is_still_guarded() {
    with_each_helm(|b| {
        chart(b, "templates", &[b.crd(), gadgets(b)]);
        run(b, "helm install shop ./chart -n shop").ok();
        b.given(&[b.widget("precious", "{}")]);
        b.patch(
            &b.crd(),
            yaml("metadata: {labels: null, annotations: null}"),
        );
        let step = format!("--helm-release shop -n {}", b.ns);
        let least = b.write(
            "least.yaml",
            &b.apply(&[b.crd(), gadgets(b)], &format!("policy {step}"))
                .ok()
                .out,
        );
        b.without_writes(|| b.apply(&[gadgets(b)], &format!("{step} --policy {least}")))
            .exits(3)
            .says(&[&b.widgets, "helm upgrade deletes it"]);
        let blind = b.write(
            "blind.yaml",
            "{version: 1, allow: [{}], deny: [{resources: [secrets]}]}",
        );
        b.apply(&[gadgets(b)], &format!("{step} --policy {blind}"))
            .ok()
            .says(&["cannot read Helm's record"]);
    });
}

#[test]
fn a_crd_that_cannot_be_read_in_helms_record_is_still_guarded() {
    with_each_helm(|b| {
        let mut too_deep = json!({"type": "string"});
        for _ in 0..50 {
            too_deep = json!({"type": "object", "properties": {"a": too_deep}});
        }
        let mut crd = b.crd();
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["deep"] = too_deep;
        chart(b, "crds", &[gadgets(b)]);
        chart(b, "templates", &[]);
        run(b, "helm install shop ./chart -n shop").ok();
        upgrade(b).ok();
        chart(b, "templates", &[crd]);
        upgrade(b).exits(2).says(&["nesting passes the limit"]);
        run(b, "helm upgrade shop ./chart -n shop").ok();
        b.given(&[b.widget("precious", "{}")]);

        // The CRD from crds/ is in no document of the record, so Helm leaves it.
        chart(b, "crds", &[]);
        chart(b, "templates", &[]);
        let refused = upgrade(b);
        refused
            .exits(3)
            .says(&["its 1 object", "so Helm leaves it"]);
        follow_hint_to_keep(b, &refused);
        upgrade(b).ok();
        assert!(b.has(&b.widget("precious", "{}")));
    });
}

#[test]
fn a_hook_annotation_in_a_charts_crds_folder_means_nothing() {
    with_each_helm(|b| {
        let hook = |crd| annotated(crd, "helm.sh/hook", "crd-install");
        chart(b, "crds", &[hook(b.crd())]);
        upgrade(b).ok();
        chart(b, "crds", &[hook(with_field(b, "shape"))]);
        upgrade(b).ok();
        assert!(b.get(&b.crd()).to_string().contains("shape"));
    });
}
