//! The checks before a CRD changes, and the traps around them.

use crate::pipeline::shell;
use crate::support::*;

fn sized(b: &Bench, size: &str) -> Value {
    b.crd_of(&[version("v1", &[("size", size)])])
}

#[test]
fn losing_values_is_refused_with_every_strategy_that_updates() {
    let b = Bench::new();
    // More than a page of objects, with the one that matters last.
    let mut objects =
        Vec::from_iter((0..120).map(|number| b.widget(&format!("a{number}"), "{size: 1}")));
    objects.extend([b.crd(), b.widget("painted", "{color: red}")]);
    b.apply(&objects, "").ok();
    let narrower = [b.config_map("c", "{}"), sized(&b, NUMBER)];
    for flags in [
        "",
        "--strategy replace",
        "--strategy merge",
        "--dry-run=server",
    ] {
        b.without_writes(|| b.apply(&narrower, flags))
            .exits(3)
            .says(&[
                "spec.color",
                "1 stored object:",
                "/painted",
                "--allow-unsafe",
            ]);
    }
    let retyped = b.crd_of(&[version("v1", &[("size", TEXT), ("color", TEXT)])]);
    b.apply(&[retyped], "")
        .exits(3)
        .says(&["spec.size", "120 stored objects", "and 115 more"]);
    b.apply(&narrower, "--strategy create")
        .reports("unchanged created");
    b.apply(&narrower, "--allow-unsafe")
        .reports("configured unchanged")
        .says(&["warning", "spec.color"]);
}

#[test]
fn an_unused_field_or_one_that_holds_only_its_default_may_go() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version(
            "v1",
            &[
                ("size", NUMBER),
                ("unused", TEXT),
                ("mode", "{type: string, default: auto}"),
            ],
        )]),
        b.widget("a", "{size: 1}"),
    ]);
    b.apply(&[sized(&b, NUMBER)], "")
        .reports("configured")
        .omits(&["warning"]);
}

#[test]
fn objects_that_cannot_be_listed_refuse_only_what_could_lose_values() {
    let b = Bench::new();
    b.given(&[b.crd(), b.widget("a", "{}")]);
    let policy = format!(
        "--policy {}",
        b.write(
            "p.yaml",
            "{version: 1, allow: [{apiGroups: [apiextensions.k8s.io]}]}"
        )
    );
    b.apply(&[sized(&b, NUMBER)], &policy).exits(3).says(&[
        "spec.color",
        "cannot be listed",
        "p.yaml",
    ]);
    let limited = b.limited_to(yaml(
        "[{verbs: [get, patch], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]",
    ));
    limited
        .apply(&[sized(&b, NUMBER)], "")
        .exits(3)
        .says(&["forbidden"]);
    let tighter = b.crd_of(&[version(
        "v1",
        &[("size", "{type: integer, minimum: 1}"), ("color", TEXT)],
    )]);
    limited
        .apply(&[tighter], "")
        .reports("configured")
        .says(&["not checked"]);
}

#[test]
fn the_rest_is_a_warning() {
    let b = Bench::new();
    let list = "{type: array, items: {type: string}}";
    b.given(&[
        b.crd_of(&["v0", "v1"].map(|name| version(name, &[("size", NUMBER), ("tags", list)]))),
        b.widget("huge", "{size: 99}"),
        b.widget("tiny", "{size: 1}"),
    ]);
    let tighter = version(
        "v1",
        &[
            ("size", "{type: integer, maximum: 9}"),
            (
                "tags",
                "{type: array, items: {type: string}, x-kubernetes-list-type: set}",
            ),
        ],
    );
    b.apply(&[b.crd_of(&[tighter])], "")
        .reports("configured")
        .says(&[
            "/huge",
            "stops serving v0",
            "list type or keys of spec.tags",
        ])
        .omits(&["tiny"]);
}

#[test]
fn a_changed_scope_is_always_refused() {
    let b = Bench::new();
    let other = b.config_map("other", "{}");
    b.in_set(&[b.crd(), b.widget("a", "{}"), other.clone()], "")
        .ok();
    let rescoped = [with(b.crd(), json!({"spec": {"scope": "Cluster"}}))];
    let refused = b.without_writes(|| b.apply(&rescoped, "--allow-unsafe --migrate"));
    refused.exits(3).says(&["scope"]);

    // The hint's own commands.
    for line in refused.err.lines() {
        if let Some((_, command)) = line.split_once(": kubectl ") {
            shell(&b, &format!("kubectl {command}")).ok();
        }
    }
    let delete = "delete --delete-instances --backup DIR";
    refused.says(&[delete]);
    b.apply(&rescoped, delete).reports("deleted deleted");
    b.apply(&rescoped, "").reports("created");
    b.run("-f objects.yaml").reports("created");
    assert!(b.is_alive(&other));
}

#[test]
fn a_placeholder_certificate_neither_blocks_nor_replaces_the_injected_one() {
    for strategy in ["server-side", "replace", "merge"] {
        let b = Bench::new();
        let client = |bundle: &str| json!({"service": {"name": "absent", "namespace": b.ns}, "caBundle": bundle});
        let bundle = |certificate: &str| {
            let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client(certificate)}});
            let hook = json!({"name": b.group, "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": client(certificate)});
            let head = |api_version, kind, name: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
            let service = with(
                client(certificate),
                json!({"group": format!("x.{}", b.group), "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}),
            );
            [
                with(b.crd(), json!({"spec": {"conversion": conversion}})),
                with(
                    head(
                        "admissionregistration.k8s.io/v1",
                        "MutatingWebhookConfiguration",
                        &b.ns,
                    ),
                    json!({"webhooks": [hook]}),
                ),
                with(
                    head(
                        "apiregistration.k8s.io/v1",
                        "APIService",
                        &format!("v1.x.{}", b.group),
                    ),
                    json!({"spec": service}),
                ),
            ]
        };
        let (flags, injected) = (
            format!("--strategy {strategy} --force-conflicts"),
            base64(b.plane().authority.identity().certificate),
        );
        b.apply(&bundle("Cg=="), &flags)
            .reports("created created created");
        bundle(&injected)
            .iter()
            .for_each(|object| b.patch(object, object.clone()));
        for placeholder in ["Cg==", "", "${CA_BUNDLE}"] {
            b.apply(&bundle(placeholder), &flags).ok();
            assert!(
                bundle("")
                    .iter()
                    .all(|object| b.get(object).to_string().contains(&injected)),
                "{strategy}"
            );
        }
        b.remove(&bundle("")[2]);

        let off = [if strategy == "merge" {
            with(
                b.crd(),
                json!({"spec": {"conversion": {"strategy": "None"}}}),
            )
        } else {
            b.crd()
        }];
        b.apply(&off, &format!("diff {flags}"))
            .exits(1)
            .prints(&["-    strategy: Webhook"]);
        b.apply(&off, &flags).reports("configured");
        assert_eq!(
            b.get(&b.crd())["spec"]["conversion"],
            json!({"strategy": "None"})
        );
    }
}

#[test]
fn a_null_is_dropped_unless_the_schema_allows_it() {
    let b = Bench::new();
    let crd = b.crd_of(&[version(
        "v1",
        &[
            ("size", NUMBER),
            ("maybe", "{type: string, nullable: true}"),
        ],
    )]);
    let widget = |name| {
        with(b.widget(name, "{}"), json!({}))
            .to_string()
            .replace("\"spec\":{}", r#""spec":{"size":null,"maybe":null}"#)
            .parse::<Value>()
            .unwrap()
    };
    b.apply(&[crd, widget("bundled")], "").ok();
    b.apply(&[widget("alone")], "").ok();
    assert_eq!(
        ["bundled", "alone"].map(|name| b.get(&widget(name))["spec"].to_string()),
        [r#"{"maybe":null}"#; 2]
    );
}

#[test]
fn a_terminating_crd_is_reported_or_waited_out() {
    let b = Bench::new();
    let held = with(
        b.widget("held", "{}"),
        json!({"metadata": {"finalizers": ["a.b/c"]}}),
    );
    b.given(&[b.crd(), held.clone()]);
    b.remove(&b.crd());
    b.apply(&b.small_bundle(), "--timeout 300ms")
        .exits(1)
        .says(&["it is terminating", "1 blocked"]);
    let before = b.requests().len();
    let running = b
        .plugin(&format!("-f {}", b.file(&b.small_bundle())))
        .spawn()
        .unwrap();
    eventually(|| b.requests().len() > before + 8);
    b.patch(&held, json!({"metadata": {"finalizers": null}}));
    Done::from(running.wait_with_output().unwrap()).reports("created unchanged created");
}

#[test]
fn a_field_that_any_served_version_would_erase_is_refused() {
    let b = Bench::new();
    let (both, size_only) = ([("size", NUMBER), ("color", TEXT)], [("size", NUMBER)]);
    b.given(&[b.crd(), b.widget("a", "{color: red}")]);
    let narrower = [b.crd_of(&[version("v2", &size_only), version("v1", &both)])];
    b.without_writes(|| b.apply(&narrower, "")).exits(3).says(&[
        "spec.color",
        "any write through v2",
        "give v2 the field",
    ]);
    b.apply(
        &[b.crd_of(&[
            with(version("v2", &size_only), json!({"served": false})),
            version("v1", &both),
        ])],
        "",
    )
    .ok();
    b.without_writes(|| b.apply(&narrower, ""))
        .exits(3)
        .says(&["spec.color"]);
    b.apply(
        &[b.crd_of(&[version("v2", &both), version("v1", &both)])],
        "",
    )
    .ok();
    b.without_writes(|| b.apply(&narrower, ""))
        .exits(3)
        .says(&["spec.color"]);
    // What an earlier release already erases is no fault of this one.
    b.apply(&narrower, "--allow-unsafe").ok();
    b.apply(
        &[b.crd_of(&[
            version("v2", &[("size", NUMBER), ("note", TEXT)]),
            version("v1", &both),
        ])],
        "",
    )
    .ok();
}

#[test]
fn a_value_that_was_dropped_comes_back_with_its_field_until_the_objects_next_write() {
    let b = Bench::new();
    let widgets = [
        b.widget("left", "{color: red}"),
        b.widget("written", "{color: red}"),
    ];
    b.given(&[&[b.crd()][..], &widgets].concat());
    b.apply(&[sized(&b, NUMBER)], "--allow-unsafe").ok();
    b.patch(&widgets[1], json!({"metadata": {"labels": {"a": "b"}}}));
    b.apply(&[b.crd()], "").ok();
    assert_eq!(
        widgets.map(|widget| b.get(&widget)["spec"].clone()),
        [json!({"color": "red"}), json!({})]
    );
}

#[test]
fn a_crd_that_is_refused_blocks_the_workloads_and_one_that_is_only_slow_does_not() {
    let b = Bench::new();
    b.given(&[sized(&b, NUMBER), b.deployment("old")]);
    let next = [b.crd(), b.deployment("new"), b.config_map("c", "{}")];
    let limited = b.limited_to(yaml(
        "[{verbs: [get, create, patch], apiGroups: [apps, ''], resources: [deployments, configmaps]}]",
    ));
    let invalid = [
        b.crd_of(&[version(
            "v1",
            &[("size", NUMBER), ("x", "{type: nonsense}")],
        )]),
        next[1].clone(),
    ];
    for flags in ["--dry-run=server", ""] {
        limited
            .apply(&next, flags)
            .exits(1)
            .says(&["1 created, 1 blocked, 1 failed"])
            .omits(&["--skip-kind"]);
        b.apply(&invalid, flags)
            .exits(1)
            .says(&["1 blocked, 1 failed"]);
    }
    assert!(b.get(&next[1]).to_string().contains("\"old\""));
    limited
        .apply(&next, "--skip-kind CustomResourceDefinition")
        .reports("skipped unchanged configured");

    let hiding = b.through(
        |b, request| match request.path.ends_with(&format!("{}/v1", b.group)) {
            true => Some(Response::new(404, "404 page not found")),
            false => b.forward(request),
        },
    );
    hiding
        .apply(&[b.crd(), b.deployment("newer")], "--timeout 1s")
        .exits(1)
        .says(&["1 configured, 1 failed"]);
}

#[test]
fn no_rule_crashes_or_stalls_a_run() {
    let b = Bench::new();
    let ruled = |rule: &str| {
        sized(
            &b,
            &json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule}]}).to_string(),
        )
    };
    b.given(&[sized(&b, NUMBER), b.widget("a", "{size: 1}")]);
    for rule in [
        "duration('1s') == google.protobuf.Duration{seconds: 1}",
        "timestamp(self).getHours('Europe/Oslo') >= 0",
    ] {
        b.apply(&[ruled(rule)], "")
            .reports("configured")
            .says(&["spec.size cannot be evaluated"]);
    }
    let endless = "abcdefghi".chars().fold("true".to_owned(), |rule, name| {
        format!("[0,1,2,3,4,5,6,7,8,9].all({name}, {rule})")
    });
    let deep = format!("{}true{}", "(".repeat(5000), ")".repeat(5000));
    for rule in [
        endless,
        deep,
        "'%.70000f'.format([1.0]) != ''".into(),
        "lists.range(300000000).size() > 0".into(),
        ["self"; 2000].join(" + ") + " > 0",
    ] {
        let done = b.apply(
            &[ruled(&rule), b.widget("a", "{size: 1}")],
            "--dry-run=client",
        );
        done.reports("created created")
            .says(&["spec.size cannot be evaluated"]);
    }
}

#[test]
fn only_the_storage_versions_default_excuses_a_value() {
    let b = Bench::new();
    let [red, blue] = ["red", "blue"].map(|color| format!("{{type: string, default: {color}}}"));
    let stores = version("v1", &[("color", &blue)]);
    b.given(&[
        b.crd_of(&[version("v2", &[("color", &red)]), stores.clone()]),
        b.widget("plain", "{}"),
    ]);
    let next = [b.crd_of(&[version("v2", &[]), stores])];
    b.given(&[b.widget("chosen", "{color: red}")]);
    b.apply(&next, "").exits(3).says(&["through v2", "chosen"]);
}
