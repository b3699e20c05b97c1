//! Ordinary changes between releases end in the state that the manifest describes, or say why not.

use crate::support::*;

#[test]
fn a_list_that_becomes_keyed_can_still_shrink() {
    let b = Bench::new();
    let items =
        "type: array, items: {type: object, required: [name], properties: {name: {type: string}}}";
    let keyed = ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]";
    for (keying, users) in [
        ("", "[{name: a}, {name: b}]"),
        (keyed, "[{name: a}, {name: b}]"),
        (keyed, "[{name: a}]"),
    ] {
        let crd = b.crd_of(&[version("v1", &[("users", &format!("{{{items}{keying}}}"))])]);
        b.apply(&[crd, b.widget("a", &format!("{{users: {users}}}"))], "")
            .ok();
    }
    assert_eq!(
        b.get(&b.widget("a", "{}"))["spec"],
        yaml("users: [{name: a}]")
    );
}

#[test]
fn a_key_that_leaves_string_data_goes_whoever_wrote_it() {
    let b = Bench::new();
    for (name, first) in [("a", "apply --server-side"), ("b", "apply")] {
        let secret = |keys: &str| b.object("v1", "Secret", name, &format!("stringData: {keys}"));
        b.kubectl(&format!(
            "{first} -f {}",
            b.file(&[secret("{keep: a, drop: b}")])
        ))
        .ok();
        b.patch(&secret("{}"), json!({"data": {"theirs": "Yw=="}}));
        b.apply(&[secret("{keep: a}")], "diff")
            .exits(1)
            .prints(&["-  drop:"]);
        b.apply(&[secret("{keep: a}")], "").reports("configured");
        assert_eq!(
            b.get(&secret("{}"))["data"],
            yaml("{keep: YQ==, theirs: Yw==}")
        );
        b.apply(&[secret("{keep: a}")], "diff").ok();
    }
}

#[test]
fn a_default_gives_way_to_another_strategy_and_an_owned_value_does_not() {
    let b = Bench::new();
    let recreate = with(
        b.deployment("i"),
        yaml("spec: {strategy: {type: Recreate}}"),
    );
    b.apply(&[b.deployment("i")], "").ok();
    b.apply(from_ref(&recreate), "--dry-run=server")
        .reports("configured");
    b.apply(from_ref(&recreate), "--preflight")
        .reports("configured");
    assert_eq!(b.get(&recreate)["spec"]["strategy"], yaml("type: Recreate"));

    b.remove(&recreate);
    b.apply(&[b.deployment("i")], "").ok();
    b.patch(
        &recreate,
        yaml("spec: {strategy: {rollingUpdate: {maxSurge: 7}}}"),
    );
    b.apply(from_ref(&recreate), "")
        .exits(1)
        .says(&["rollingUpdate"]);
    assert_eq!(
        b.get(&recreate)["spec"]["strategy"]["rollingUpdate"]["maxSurge"],
        7
    );
}

#[test]
fn an_export_applies_after_its_object_is_gone() {
    let b = Bench::with_controllers();
    let objects = [b.config_map("c", "{a: b}"), b.job("i")];
    b.given(&objects);
    let export = objects.clone().map(|object| b.get(&object));
    for strategy in ["server-side", "replace"] {
        b.apply(&objects, "delete").ok();
        b.apply(&export, &format!("--preflight --strategy {strategy}"))
            .reports("created created");
    }
}

#[test]
fn a_field_that_another_manager_keeps_is_named_once() {
    let b = Bench::new();
    b.apply(&[b.config_map("c", "{a: x, shared: z}")], "").ok();
    b.given_by("other", &[b.config_map("c", "{shared: z}")]);
    for flags in ["diff", "--preflight"] {
        let done = b.apply(&[b.config_map("c", "{a: x}")], flags);
        assert_eq!(
            done.ok()
                .says(&["other also owns data.shared"])
                .err
                .matches("also owns")
                .count(),
            1
        );
    }
}

#[test]
fn a_fault_of_the_manifest_is_named_and_not_retried() {
    let b = Bench::new();
    let quota = b.object("v1", "ResourceQuota", "q", "spec: {hard: {memory: 1GB}}");
    b.apply(&[quota], "")
        .exits(1)
        .says(&["spec.hard.memory as a quantity"])
        .omits(&["retrying"]);

    b.apply(&[b.job("one")], "").ok();
    let done = b.apply(&[b.job("two")], "");
    assert!(
        done.exits(1)
            .says(&["spec.template: field is immutable", "--recreate Job"])
            .err
            .len()
            < 400
    );
}

#[test]
fn missing_namespaces_are_created_on_request_and_others_left_alone() {
    let b = Bench::new();
    let name = format!("{}-new", b.ns);
    let maps = [
        with(
            b.config_map("c", "{}"),
            json!({"metadata": {"namespace": name}}),
        ),
        b.config_map("c", "{}"),
    ];
    b.apply(&maps, "").exits(2).says(&["--create-namespace"]);
    b.without_writes(|| b.apply(&maps, "--create-namespace --dry-run=server"))
        .reports("created created created");
    b.write(
        "p.yaml",
        &b.apply(&maps, "policy --create-namespace").ok().out,
    );
    b.apply(&maps, "--create-namespace --policy p.yaml")
        .reports("created created created");
    assert_eq!(
        b.get(&b.namespace(&name))["metadata"]["labels"]["name"],
        name
    );
    b.apply(&maps, "--create-namespace")
        .reports("unchanged unchanged");
    let limited = b.limited_to(yaml(
        "[{verbs: [get, create, patch], apiGroups: [''], resources: [configmaps]}]",
    ));
    limited
        .apply(&maps, "--create-namespace")
        .reports("unchanged unchanged");
}
