//! `--project`: several bundles in one run.

use crate::support::*;

/// Writes each bundle into a folder of its name, and returns the flag that names the project. A name may
/// be followed by more keys of its bundle.
fn project(b: &Bench, bundles: &[(&str, &[Value])]) -> String {
    let mut text = format!("version: 1\nsetNamespace: {}-sets\nbundles:\n", b.ns);
    for (head, objects) in bundles {
        let name = head.split(',').next().unwrap();
        b.write(
            &format!("repo/{name}/inner/all.yaml"),
            b.read(&b.file(objects)),
        );
        text += &format!("  - {{sources: [{name}], name: {head}}}\n");
    }
    format!("--project {}", b.write("repo/applycrd.yaml", text))
}

/// Each set's name, its count of members, and whether its last run ended well.
fn sets(b: &Bench) -> String {
    let listed = b
        .run(&format!("list -n {}-sets -o json", b.ns))
        .ok()
        .values();
    let describe = |set: &Value| {
        format!(
            "{} {} {}",
            set["name"].as_str().unwrap(),
            set["members"],
            set["complete"]
        )
    };
    Vec::from_iter(listed[0]["sets"].as_array().unwrap().iter().map(describe)).join(", ")
}

fn without_namespace(object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": null}}))
}

#[test]
fn a_later_bundle_uses_what_an_earlier_one_brings_also_in_a_preview() {
    let b = Bench::new();
    let apps = format!("{}-apps", b.ns);
    let head = format!("apps, namespace: {apps}");
    let widget = [without_namespace(b.widget("a", "{size: 1}"))];
    let flags = project(
        &b,
        &[
            ("operator", &[b.crd(), b.namespace(&apps)]),
            (&head, &widget),
        ],
    );
    b.without_writes(|| {
        for preview in ["--dry-run=client", "--dry-run=server"] {
            b.run(&format!("{flags} {preview}")).ok();
        }
        b.run(&format!("diff {flags} --summary"))
            .exits(1)
            .prints(&["# bundle operator", "# bundle apps"]);
        b.run(&format!("diff {flags} --read-only -o markdown"))
            .exits(1)
            .prints(&["Bundle `apps`: 0 deleted"]);
        let json = b
            .run(&format!("diff {flags} --read-only -o json"))
            .exits(1)
            .values();
        assert_eq!(json[0]["objects"][3]["bundle"], "apps");
    });
    let events = b.run(&format!("{flags} -o events")).ok().values();
    assert_eq!(
        events.last().unwrap()["bundles"]["apps"],
        json!({"created": 1})
    );
    assert!(
        events
            .iter()
            .any(|event| event["kind"] == "Widget" && event["bundle"] == "apps")
    );

    b.without_writes(|| {
        b.run(&format!("{flags} --prune --wait"))
            .says(&["bundle apps: 1 unchanged", "\n3 unchanged"]);
        let set = format!(
            "--applyset apps --applyset-namespace {}-sets -n {apps} --prune",
            b.ns
        );
        b.apply(&widget, &set).reports("unchanged");
        for command in ["status", "wait", "wait --for ready"] {
            b.run(&format!("{command} {flags}")).ok();
        }
    });
}

#[test]
fn every_bundle_is_checked_before_the_first_write() {
    let b = Bench::new();
    let map = |value| [b.config_map("c", &format!("{{a: {value}}}"))];
    b.run(&project(&b, &[("first", &map("x")), ("last", &[b.crd()])]))
        .ok();
    b.given(&[b.widget("precious", "{color: red}")]);
    let narrow = [b.crd_of(&[version("v1", &[("size", NUMBER)])])];
    b.without_writes(|| {
        b.run(&project(&b, &[("first", &map("z")), ("last", &narrow)]))
            .exits(3)
            .says(&["precious"]);
        b.run(&project(&b, &[("first", &map("z")), ("last", &map("z"))]))
            .exits(2)
            .says(&["first/inner", "last/inner"]);
    });
    let b = Bench::new();
    let backwards = project(
        &b,
        &[("apps", &[b.widget("a", "{}")]), ("operator", &[b.crd()])],
    );
    b.without_writes(|| b.run(&backwards))
        .exits(2)
        .says(&["put operator earlier"]);
}

#[test]
fn a_namespace_comes_when_it_is_first_needed_and_only_if_asked_for() {
    let b = Bench::new();
    let map = [without_namespace(b.config_map("c", "{a: b}"))];
    let [defined, implied, sets] =
        ["defined", "implied", "sets"].map(|name| format!("{}-{name}", b.ns));
    let namespaces = [b.namespace(&defined), b.namespace(&sets)];
    let first = format!("first, namespace: {defined}");
    let second = format!("second, namespace: {implied}");
    let flags = project(
        &b,
        &[(&first, &map), (&second, &map), ("last", &namespaces)],
    );
    b.without_writes(|| b.run(&flags))
        .exits(2)
        .says(&[&implied, "createNamespace: true"]);
    let second = second + ", createNamespace: true";
    b.run(&project(
        &b,
        &[(&first, &map), (&second, &map), ("last", &namespaces)],
    ))
    .ok();
    assert_eq!(self::sets(&b), "first 1 true, last 2 true, second 1 true");
}

#[test]
fn an_object_moves_between_bundles_and_the_backup_moves_it_back() {
    for is_forward in [true, false] {
        let b = Bench::new();
        let [a, c, secret] = [
            b.config_map("a", "{a: b}"),
            b.config_map("c", "{a: b}"),
            b.secret("stringData: {a: b}"),
        ];
        let arrange = |from: &[Value], to: &[Value]| {
            let mut bundles = [("from", from), ("to", to)];
            bundles.rotate_left(usize::from(!is_forward));
            project(&b, &bundles)
        };
        b.run(&arrange(
            &[a.clone(), secret.clone(), b.service("gone", "{}")],
            from_ref(&c),
        ))
        .ok();
        let uid = b.get(&secret)["metadata"]["uid"].clone();

        let flags = arrange(from_ref(&a), &[c.clone(), secret.clone()]) + " --prune";
        b.run(&format!("{flags} --bundle to"))
            .exits(3)
            .says(&["another set"]);
        b.run(&format!("{flags} --bundle from --dry-run=server"))
            .reports("unchanged pruned");
        b.run(&format!("{flags} --backup kept")).ok();
        assert_eq!(b.get(&secret)["metadata"]["uid"], uid);
        assert_eq!(sets(&b), "from 1 true, to 2 true");
        b.without_writes(|| b.run(&flags)).ok();

        b.run("-R -f kept --force-conflicts").ok();
        assert_eq!(sets(&b), "from 3 true, to 1 true");
    }
}

#[test]
fn a_prune_keeps_what_any_bundle_needs() {
    let b = Bench::new();
    let [map, widget] = [b.config_map("c", "{a: b}"), b.widget("a", "{}")];
    b.run(&project(
        &b,
        &[
            ("operator", &[b.crd(), map.clone()]),
            ("apps", from_ref(&widget)),
        ],
    ))
    .ok();
    let flags = project(&b, &[("operator", &[map]), ("apps", from_ref(&widget))]);
    for chosen in ["", "--bundle operator"] {
        b.run(&format!("{flags} --prune --delete-instances {chosen}"))
            .ok()
            .says(&["is kept"]);
    }
    b.run(&format!(
        "delete {flags} --bundle operator --delete-instances"
    ))
    .ok()
    .says(&["is kept"]);
    assert!(b.is_alive(&widget) && b.is_alive(&b.crd()));
}

#[test]
fn a_bundle_that_is_not_ready_blocks_the_later_ones_and_the_prune() {
    let b = Bench::with_pods();
    let [old, later] = [
        b.config_map("old", "{a: b}"),
        b.config_map("later", "{a: b}"),
    ];
    let steady = b.config_map("steady", "{a: b}");
    b.run(&project(&b, &[("before", &[steady.clone(), old.clone()])]))
        .ok();
    let bundles = |image| {
        project(
            &b,
            &[
                ("before", from_ref(&steady)),
                ("first", &[b.deployment(image)]),
                ("next", from_ref(&later)),
            ],
        )
    };
    b.run(&format!("{} --wait --prune --timeout 2s", bundles("crash")))
        .exits(1)
        .says(&["after the bundle first"]);
    assert!(b.has(&old) && !b.has(&later));
    assert_eq!(sets(&b), "before 2 false, first 1 false");
    b.run(&format!("{} --wait --prune", bundles("ok"))).ok();
    assert_eq!(sets(&b), "before 1 true, first 1 true, next 1 true");
}

#[test]
fn a_delete_goes_backwards_and_a_bundle_that_leaves_stays() {
    let b = Bench::new();
    let [one, two, three] = ["one", "two", "three"].map(|name| [b.config_map(name, "{a: b}")]);
    b.run(&project(
        &b,
        &[("one", &one), ("two", &two), ("three", &three)],
    ))
    .ok();
    let flags = project(&b, &[("one", &one), ("two", &two)]);
    let done = b.without_writes(|| b.run(&format!("{flags} --prune")));
    let (_, command) = done.ok().err.split_once("run: kubectl applycrd ").unwrap();

    b.run(&format!("delete {flags}"))
        .exits(2)
        .says(&["--bundle"]);
    let deleted = b.run(&format!("delete {flags} --bundle one --bundle two"));
    assert!(
        deleted
            .ok()
            .out
            .starts_with("configmap/two deleted\nconfigmap/one deleted\n")
    );
    assert_eq!(sets(&b), "three 1 true");
    b.run(command.lines().next().unwrap()).ok();
    assert_eq!(sets(&b), "");
}

#[test]
fn one_policy_one_set_of_roles_and_one_plan_serve_the_whole_project() {
    let b = Bench::new();
    let bundles = |map: Value| {
        project(
            &b,
            &[
                ("operator", &[b.crd(), b.deployment("i")]),
                ("apps", &[b.widget("a", "{}"), map]),
            ],
        ) + " --prune"
    };
    let flags = bundles(b.config_map("c", "{a: x}"));
    let policy = b.write("policy.yaml", &b.run(&format!("policy {flags}")).ok().out);
    let user = b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [''], resources: [nodes]}]",
    ));
    let roles = b.write(
        "roles.yaml",
        &b.run(&format!("policy {flags} --rbac {}", user.user))
            .ok()
            .out,
    );
    b.run(&format!("-f {roles}")).ok();
    b.run(&format!("diff {flags} --read-only --save-plan plan"))
        .exits(1);

    let reviewed = format!("--policy {policy} --expect-plan plan");
    b.without_writes(|| {
        b.run(&format!(
            "{} {reviewed}",
            bundles(b.config_map("c", "{a: z}"))
        ))
    })
    .exits(3);
    let flags = bundles(b.config_map("c", "{a: x}"));
    for _ in 0..2 {
        user.run(&format!("{flags} {reviewed}"))
            .ok()
            .omits(&["warning"]);
    }
}

#[test]
fn the_file_is_strict_and_reads_nothing_from_elsewhere() {
    let b = Bench::offline();
    let flags = project(&b, &[("one", &[b.config_map("c", "{a: b}")])]) + " --dry-run=client";
    b.run(&flags).ok();
    for replaced in [
        "-f x",
        "-k x",
        "-R",
        "-n x",
        "--applyset x",
        "--skip-kind x",
        "--create-namespace",
        "--bundle x",
    ] {
        b.run(&format!("{flags} {replaced}")).exits(2);
    }
    let outside = Bench::offline();
    let secret = outside.path(&outside.file(&[b.config_map("private", "{a: b}")]));
    std::fs::create_dir(b.path("repo/linked")).unwrap();
    std::os::unix::fs::symlink(&secret, b.path("repo/linked/a.yaml")).unwrap();
    for (bundle, cause) in [
        ("{name: two, sources: [one], prune: true}".into(), "prune"),
        (
            "{name: one, sources: [one]}".into(),
            "two bundles are named one",
        ),
        ("{name: two, sources: [absent]}".into(), "no file or folder"),
        ("{name: two, sources: ['-']}".into(), "no file or folder"),
        ("{name: two}".into(), "nothing to apply"),
        ("{name: two, sources: [linked]}".into(), "under neither"),
        (
            format!("{{name: two, sources: ['{}']}}", secret.display()),
            "under neither",
        ),
        (
            "{name: two, sources: [one], healthRules: [../..]}".into(),
            "under neither",
        ),
    ] {
        let bundle: String = bundle;
        let text = format!(
            "\u{feff}version: 1\r\nsetNamespace: s\r\nbundles:\r\n- {{name: one, sources: [one]}}\r\n- {bundle}\r\n"
        );
        b.write("repo/applycrd.yaml", text);
        let done = b.run(&flags);
        done.exits(2).says(&[cause]).omits(&["private"]);
        assert!(
            done.err.contains("applycrd.yaml:5") || done.err.contains("line 5"),
            "{}",
            done.err
        );
    }
    b.write(
        "repo/applycrd.yaml",
        "{version: 1, setNamespace: s, context: a, bundles: [{name: one, sources: [one]}]}",
    );
    b.run(&format!("{flags} --context b"))
        .exits(2)
        .says(&["for the context a"]);
}

#[test]
fn the_example_applies() {
    let b = Bench::on(&Bench::start(Options::default()));
    let file = programs::project().join("examples/applycrd.yaml");
    b.run(&format!("--project {}", file.display()))
        .ok()
        .says(&["bundle shop: 9 created\nbundle lamps: 4 created\n"]);
}

#[test]
fn a_run_for_one_bundle_keeps_all_that_the_others_hold() {
    let b = Bench::new();
    let [map, other] = ["c", "other"].map(|name| b.config_map(name, "{a: b}"));
    let (secret, widget) = (b.secret("stringData: {a: b}"), b.widget("a", "{}"));
    let home = b.namespace(&format!("{}-sets", b.ns));
    let first = [map.clone(), secret.clone(), b.crd(), home.clone()];
    b.run(&project(
        &b,
        &[("one", &first), ("two", &[other.clone(), widget.clone()])],
    ))
    .ok();

    // The other bundle skips the Secret, and has dropped the Widget without pruning it.
    let second = [other, secret.clone()];
    let flags = project(
        &b,
        &[
            ("one", &[map]),
            ("two, skipKinds: ['Secret,Service']", &second),
        ],
    );
    for command in ["--prune", "delete"] {
        b.run(&format!(
            "{command} {flags} --bundle one --delete-instances --delete-contents"
        ))
        .ok();
        assert!(
            [&secret, &widget, &home]
                .iter()
                .all(|object| b.is_alive(object))
        );
    }
}

#[test]
fn a_renamed_bundle_takes_its_members_along_before_a_delete_is_offered() {
    let b = Bench::new();
    let map = [b.config_map("c", "{a: b}")];
    b.run(&project(&b, &[("old", &map)])).ok();
    let flags = project(&b, &[("new", &map)]);
    b.write(
        "repo/applycrd.yaml",
        b.read("repo/applycrd.yaml") + "context: test\n",
    );
    for mode in ["--dry-run=server", ""] {
        b.run(&format!("{flags} --prune {mode}"))
            .reports("configured")
            .says(&["holds 1 member of that set"])
            .omits(&["applycrd delete"]);
    }
    let done = b.run(&flags);
    let (_, command) = done
        .says(&["--context=test"])
        .err
        .split_once("run: kubectl applycrd ")
        .unwrap();
    b.run(command.lines().next().unwrap()).ok();
    assert_eq!(sets(&b), "new 1 true");
}

#[test]
fn the_limit_of_a_prune_is_for_the_whole_run() {
    let b = Bench::new();
    let [one, two] =
        [["a", "b"], ["c", "d"]].map(|names| names.map(|name| b.config_map(name, "{a: b}")));
    b.run(&project(&b, &[("one", &one), ("two", &two)])).ok();
    let flags = project(&b, &[("one", &one[..1]), ("two", &two[..1])]);
    b.run(&format!("{flags} --prune --dry-run=server")).ok();
    let is_shared_list = |request: &Value| {
        let uri = request["requestURI"].as_str().unwrap();
        uri.contains("/configmaps?") && uri.contains("part-of")
    };
    assert_eq!(b.requests().into_iter().filter(is_shared_list).count(), 1);
    b.run(&format!("{flags} --prune --max-prune 1"))
        .exits(3)
        .says(&["of the bundle two", "--max-prune 2"]);
    b.run(&format!("{flags} --prune --max-prune 2"))
        .ok()
        .says(&["2 pruned"]);
}

#[test]
fn no_bundle_goes_before_an_earlier_one_whose_kind_is_late() {
    let b = Bench::new();
    let flags = project(
        &b,
        &[
            ("late", &[b.widget("a", "{}")]),
            ("next", &[b.config_map("c", "{}")]),
        ],
    );
    b.without_writes(|| b.run(&format!("{flags} --wait-for-kinds")))
        .exits(2)
        .says(&["put late last"]);
}

#[test]
fn a_namespace_that_is_written_early_has_its_set_even_if_the_run_fails() {
    let b = Bench::new();
    let name = format!("{}-early", b.ns);
    let head = format!("first, namespace: {name}");
    let never_ready = [without_namespace(b.deployment("i"))];
    let flags = project(
        &b,
        &[(&head, &never_ready), ("last", &[b.namespace(&name)])],
    );
    b.run(&format!("{flags} --wait --timeout 1s")).exits(1);
    assert_eq!(sets(&b), "first 1 false, last 1 false");
}

#[test]
fn a_project_takes_nothing_from_a_set_that_was_never_its_bundle() {
    let b = Bench::new();
    let map = [b.config_map("c", "{a: b}")];
    b.apply(
        &map,
        &format!(
            "--applyset team --applyset-namespace {}-sets --create-namespace",
            b.ns
        ),
    )
    .ok();
    b.without_writes(|| b.run(&project(&b, &[("ours", &map)])))
        .exits(3)
        .says(&["another set"])
        .omits(&["applycrd delete"]);
}
