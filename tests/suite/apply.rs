//! The main job: CRDs and what uses them, in one command.

use crate::support::*;

#[test]
fn a_bundle_installs_in_order_and_then_costs_few_writes() {
    let b = Bench::new();
    b.apply(&b.shop(), "")
        .reports(&["created"; 8].join(" "))
        .says(&["8 created"]);
    let writes = b.writes();
    let position = |plural: &str| {
        writes
            .iter()
            .position(|path| path.rsplit('/').nth(1) == Some(plural))
            .unwrap()
    };
    assert!(
        [
            "namespaces",
            "roles",
            "rolebindings",
            "deployments",
            "widgets"
        ]
        .map(position)
        .is_sorted(),
        "{writes:?}"
    );
    assert!(b.requests().iter().all(|request| {
        !["/apis", "/api"]
            .map(Value::from)
            .contains(&request["requestURI"])
    }));

    // Only the Deployment is in doubt, since the server respells some of its values.
    b.apply(&b.shop(), "").reports(&["unchanged"; 8].join(" "));
    assert!(
        b.writes()[8..]
            .iter()
            .all(|path| path.contains("/deployments/"))
    );
    b.apply(&b.shop(), "--always-write")
        .reports(&["unchanged"; 8].join(" "));
    assert_eq!(b.writes().len(), 17);
}

#[test]
fn edits_drift_and_dropped_fields_are_configured() {
    let b = Bench::new();
    let map = b.config_map("c", "{a: x, b: y}");
    b.apply(from_ref(&map), "").reports("created");
    b.patch(&map, json!({"data": {"b": null}}));
    b.apply(from_ref(&map), "").reports("configured");
    b.apply(&[b.config_map("c", "{a: z}")], "")
        .reports("configured");
    assert_eq!(b.get(&map)["data"], json!({"a": "z"}));
}

#[test]
fn a_new_field_and_a_new_version_are_usable_in_the_same_run() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version("v1", &[("size", NUMBER)])]),
        b.widget("a", "{size: 1}"),
    ]);
    let wide =
        "{type: string, description: DESCRIPTION}".replace("DESCRIPTION", &"x".repeat(300_000));
    let crd =
        b.crd_of(&["v2", "v1"].map(|name| version(name, &[("size", NUMBER), ("color", &wide)])));
    // Without validation, a schema that is not live yet would prune the field silently.
    let widgets = [
        b.widget("a", "{color: red}"),
        b.widget_at("v2", "b", "{color: blue}"),
    ];
    b.apply(
        &[&[crd][..], &widgets].concat(),
        "--strategy replace --validate=false",
    )
    .reports("configured configured created");
    assert_eq!(
        widgets.map(|widget| b.get(&widget)["spec"]["color"].clone()),
        ["red", "blue"]
    );
}

#[test]
fn all_faults_come_together_before_any_write() {
    let b = Bench::new();
    let homeless = with(
        b.config_map("homeless", "{}"),
        json!({"metadata": {"namespace": "absent"}}),
    );
    let file = b.file(&[
        b.config_map("c", "{}"),
        b.widget("a", "{}"),
        json!({"apiVersion": "v1"}),
        homeless,
    ]);
    b.without_writes(|| b.run(&format!("-f {file} -f missing.yaml")))
        .exits(2)
        .says(&[
            &format!("{file}:4: cannot apply Widget"),
            "--wait-for-kinds",
            &format!("{file}:6"),
            "kind is missing",
            "kubectl create namespace absent",
            "missing.yaml",
        ]);
    b.apply(&[b.crd(), b.widget_at("v2", "a", "{}")], "")
        .exits(2)
        .says(&["serves only [v1]"]);
}

#[test]
fn a_failure_stops_only_what_depends_on_it() {
    let b = Bench::new();
    let broken = b.crd_of(&[version("v1", &[("size", "{type: nonsense}")])]);
    let done = b.apply(
        &[
            broken,
            b.widget("a", "{}"),
            b.config_map("Not_Valid", "{}"),
            b.config_map("c", "{}"),
        ],
        "",
    );
    done.exits(1).says(&[
        "Not_Valid",
        "Widget \"a\"",
        "is blocked",
        "1 created, 1 blocked, 2 failed",
    ]);
    assert_eq!(done.out, "configmap/c created\n");
}

#[test]
fn a_name_conflict_fails_with_the_servers_reason_and_can_be_mended() {
    let b = Bench::new();
    let short = json!({"spec": {"names": {"shortNames": ["wg"]}}});
    b.given(&[with(b.crd(), short.clone())]);
    let names = json!({"metadata": {"name": format!("gadgets.{}", b.group)}, "spec": {"names": {"kind": "Gadget", "plural": "gadgets"}}});
    let gadgets = with(b.crd(), names);
    // With this timeout, only failing at once lets the test end.
    b.apply(&[with(gadgets.clone(), short.clone())], "--timeout 1h")
        .exits(1)
        .says(&["already in use"]);
    b.apply(from_ref(&gadgets), "--timeout 1h")
        .exits(1)
        .says(&["until a name changes"]);
    let other = with(
        gadgets.clone(),
        json!({"spec": {"names": {"shortNames": ["gg"]}}}),
    );
    b.apply(from_ref(&other), "").reports("configured");
    // The same for a CRD that is already served.
    b.apply(&[with(gadgets, short)], "--timeout 1h")
        .exits(1)
        .says(&["already in use"]);
    b.apply(&[other], "").reports("configured");
}

#[test]
fn unknown_fields_follow_validate() {
    let b = Bench::new();
    let widget = b.widget("a", "{size: 1, colour: red, shape: round}");
    b.apply(&[b.crd(), widget.clone()], "--timeout 1h")
        .exits(1)
        .says(&["not declared", "--validate=warn"]);
    assert!(!b.has(&widget));
    b.apply(from_ref(&widget), "--validate=warn")
        .reports("created")
        .says(&["spec.colour", "spec.shape"]);
    b.apply(from_ref(&widget), "--validate=ignore")
        .reports("unchanged")
        .omits(&["colour"]);
    assert_eq!(b.get(&widget)["spec"], json!({"size": 1}));
}

#[test]
fn takes_over_from_client_side_apply_and_takes_turns_with_server_side() {
    let b = Bench::new();
    let map = b.config_map("c", "{keep: a, drop: b}");
    b.kubectl(&format!("apply -f {}", b.file(from_ref(&map))))
        .ok();
    b.apply(&[b.config_map("c", "{keep: c}")], "")
        .reports("configured");
    assert_eq!(b.get(&map)["data"], json!({"keep": "c"}));
    b.kubectl(&format!(
        "apply --server-side -f {}",
        b.file(&[b.config_map("c", "{other: d}")])
    ))
    .ok();
    assert_eq!(b.get(&map)["data"], json!({"other": "d"}));
}

#[test]
fn a_conflict_names_the_owner_and_can_be_forced_for_crds_only() {
    let b = Bench::new();
    b.given_by(
        "helm",
        &[
            b.crd_of(&[version("v1", &[("size", NUMBER)])]),
            b.config_map("c", "{a: theirs}"),
        ],
    );
    let bundle = [b.crd(), b.config_map("c", "{a: ours}")];
    b.apply(&bundle, "")
        .exits(1)
        .says(&["helm", "--force-conflicts", "2 failed"]);
    b.apply(&bundle, "--force-conflicts=crds")
        .exits(1)
        .says(&["1 configured, 1 failed"]);
    b.apply(&bundle, "--force-conflicts --field-manager=me")
        .reports("unchanged configured");
}

#[test]
fn needs_no_right_to_list_or_watch() {
    let b = Bench::new();
    let b = b.limited_to(yaml(
        "[{verbs: [get, create, patch], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]",
    ));
    b.apply(&[b.crd_of(&[version("v1", &[("size", NUMBER)])])], "")
        .reports("created");
    b.apply(&[b.crd()], "").reports("configured");
    b.run(&format!("wait {}", b.widgets)).reports("established");
}

#[test]
fn waits_for_a_kind_that_is_registered_later() {
    let b = Bench::new();
    let [crd, widget, map] = b.small_bundle();
    b.apply(from_ref(&widget), "--wait-for-kinds --timeout 300ms")
        .exits(1)
        .says(&["does not serve Widget"]);
    let running = b
        .plugin(&format!(
            "--wait-for-kinds -f {}",
            b.file(&[widget, map.clone()])
        ))
        .spawn()
        .unwrap();
    eventually(|| b.has(&map));
    b.given(&[crd]);
    Done::from(running.wait_with_output().unwrap()).reports("created created");
}

#[test]
fn odd_names_and_characters_arrive_as_they_are() {
    let b = Bench::new();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": format!("{}:a b?#&é", b.ns)}});
    let text = "a\u{85}b\u{7f}\u{9b}\u{2028} \u{feff}\u{1b}😀";
    let map = with(b.config_map("c", "{}"), json!({"data": {"text": text}}));
    b.run(&format!(
        "-f {}",
        b.write("odd.json", format!("{role}{map}"))
    ))
    .ok();
    assert!(b.has(&role));
    assert_eq!(b.get(&map)["data"]["text"], text);
}

#[test]
fn each_output_form() {
    let b = Bench::new();
    let bundle = [b.widget("a", "{size: 1}"), b.crd()];
    let events = b.apply(&bundle, "-o events").ok().values();
    let results: Vec<_> = events
        .iter()
        .filter(|event| event["event"] == "result")
        .collect();
    let widget = json!({"event": "result", "apiVersion": format!("{}/v1", b.group), "kind": "Widget", "namespace": b.ns, "name": "a", "action": "created", "dryRun": false});
    assert_eq!((results.len(), results[1]), (2, &widget));
    assert_eq!(
        events.last(),
        Some(
            &json!({"event": "summary", "counts": {"created": 2}, "wrote": true, "exitStatus": 0})
        )
    );

    let names = format!(
        "customresourcedefinition.apiextensions.k8s.io/{}\nwidget.{}/a\n",
        b.widgets, b.group
    );
    assert_eq!(b.apply(&bundle, "-o name").ok().out, names);
    let items = b.apply(&bundle, "--output=json").items();
    assert_eq!(
        items[1],
        with(
            b.get(&bundle[0]),
            json!({"metadata": {"managedFields": null}})
        )
    );
    assert_eq!(
        yaml(&b.apply(&bundle, "-oyaml").ok().out),
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_what_is_being_waited_for() {
    let b = Bench::new().env("TERM", "xterm");
    let line = format!(
        "stty cols 100; {} wait {} --timeout 2s",
        programs::plugin().display(),
        b.widgets
    );
    let on_terminal = |b: &Bench| {
        Done::from(
            b.command("script", "-qe /dev/null -c")
                .arg(&line)
                .output()
                .unwrap(),
        )
    };
    on_terminal(&b).exits(1).prints(&[
        &format!("0/1 waiting for CRD {}", b.widgets),
        "\x1b[31merror",
    ]);
    on_terminal(&b.env("NO_COLOR", "1"))
        .exits(1)
        .omits(&["\x1b[31m"]);
    b.run(&format!("wait {} --timeout 0", b.widgets))
        .exits(1)
        .omits(&["\x1b", "waiting for"]);
}

#[test]
fn a_crd_with_an_unknown_field_is_refused() {
    let b = Bench::new();
    let misspelt = with(
        version("v1", &[]),
        json!({"schema": {"openAPIV3Schema": {"requierd": ["spec"]}}}),
    );
    for crd in [
        b.crd_of(&[misspelt]),
        with(b.crd(), json!({"spec": {"requierd": true}})),
    ] {
        b.apply(from_ref(&crd), "")
            .exits(1)
            .says(&["requierd", "--validate=warn"]);
        assert!(!b.has(&crd));
    }
}
