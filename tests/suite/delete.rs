//! `delete`, where no controller is needed.

use crate::support::*;

fn held(widget: Value) -> Value {
    with(
        widget,
        json!({"metadata": {"finalizers": ["example.com/cleanup"]}}),
    )
}

#[test]
fn custom_resources_go_first_and_what_is_absent_is_fine() {
    let b = Bench::new();
    let bundle = b.small_bundle();
    b.given(&bundle);
    b.without_writes(|| b.apply(&bundle, "delete --dry-run=server"))
        .reports("deleted deleted deleted")
        .prints(&["(dry run)"]);
    b.apply(&bundle, "delete")
        .reports("deleted deleted deleted");
    assert_eq!(
        Vec::from_iter(
            b.writes()
                .iter()
                .map(|path| path.rsplit('/').next().unwrap())
        ),
        ["a", "c", &b.widgets]
    );
    b.apply(&bundle, "delete").reports("absent absent absent");
    b.apply(&bundle[1..], "delete --ignore-not-found")
        .reports("absent absent");
}

#[test]
fn an_object_is_found_at_whichever_version_is_served() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version("v2", &[])]),
        b.widget_at("v2", "a", "{}"),
        b.widget_at("v2", "b", "{}"),
    ]);
    b.run(&format!("wait {}", b.widgets)).ok();
    b.apply(&[b.widget("a", "{}")], "delete").reports("deleted");
    b.apply(&[b.crd(), b.widget("b", "{}")], "delete")
        .reports("deleted deleted");
}

#[test]
fn a_crd_that_others_use_is_spared_unless_they_may_go_too() {
    let b = Bench::new();
    let bundle = b.small_bundle();
    b.given(&[&bundle[..], &[b.widget("theirs", "{}")]].concat());
    b.without_writes(|| b.apply(&bundle, "delete"))
        .exits(3)
        .says(&["theirs", "--delete-instances"]);
    b.without_writes(|| b.apply(&bundle, "delete --only-crds"))
        .exits(3)
        .says(&["2 instances"]);
    b.apply(&bundle, "delete --delete-instances")
        .reports("deleted deleted deleted deleted");
    assert!(b.writes()[1].ends_with("/theirs") && !b.has(&bundle[0]));
}

#[test]
fn instances_owned_by_what_is_deleted_do_not_count() {
    let b = Bench::new();
    let bundle = b.small_bundle();
    b.given(&bundle);
    let owned = |name, owner: &Value| {
        let widget = b.owned_by(owner, b.widget(name, "{}"));
        b.given(from_ref(&widget));
        widget
    };
    owned("grandchild", &owned("child", &bundle[2]));
    b.apply(&bundle[..2], "delete")
        .exits(3)
        .says(&["2 instances"]);
    b.apply(&bundle, "delete").ok().prints(&["child deleted"]);
}

#[test]
fn instances_that_cannot_be_listed_are_a_refusal() {
    let b = Bench::new();
    b.given(&[b.crd()]);
    let b = b.limited_to(yaml(
        "[{verbs: [get, delete], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]",
    ));
    b.without_writes(|| b.apply(&[b.crd()], "delete"))
        .exits(3)
        .says(&["cannot be listed", "forbidden"]);
}

#[test]
fn the_controller_stays_until_finalizers_have_run() {
    let b = Bench::new();
    let bundle = [
        b.crd(),
        held(b.widget("a", "{}")),
        b.config_map("controller", "{}"),
    ];
    b.given(&bundle);
    b.apply(&bundle, "delete --timeout 500ms")
        .exits(1)
        .says(&["example.com/cleanup", "2 blocked"]);
    assert_eq!(
        b.get(&bundle[1])["metadata"]["finalizers"],
        json!(["example.com/cleanup"])
    );
    assert!(b.has(&bundle[2]) && b.get(&bundle[0])["metadata"]["deletionTimestamp"].is_null());
    b.patch(&bundle[1], json!({"metadata": {"finalizers": null}}));
    b.apply(&bundle, "delete").reports("absent deleted deleted");
}

#[test]
fn an_interrupted_delete_names_what_it_has_not_seen_go() {
    let b = Bench::new();
    let maps = [held(b.config_map("held", "{}"))];
    b.given(&maps);
    let running = b
        .plugin(&format!(
            "delete --audit-log audit.jsonl -f {}",
            b.file(&maps)
        ))
        .spawn()
        .unwrap();
    // A read after the delete shows that the wait has begun.
    let is_waiting = |log: String| {
        log.split_once(r#""verb":"delete""#)
            .is_some_and(|(_, rest)| rest.contains(r#""verb":"get""#))
    };
    eventually(|| b.path("audit.jsonl").exists() && is_waiting(b.read("audit.jsonl")));
    kill(&running, "-TERM");
    let done = Done::from(running.wait_with_output().unwrap());
    assert_eq!(
        done.exits(130)
            .says(&["may still be terminating: configmap/held"])
            .words(),
        ["deleted"]
    );
}

#[test]
fn an_instance_that_appears_meanwhile_saves_its_crd() {
    let b = Bench::new();
    let bundle = [b.crd(), held(b.widget("a", "{}"))];
    b.given(&bundle);
    let running = b
        .plugin(&format!("delete -f {}", b.file(&bundle)))
        .spawn()
        .unwrap();
    eventually(|| b.get(&bundle[1])["metadata"]["deletionTimestamp"].is_string());
    b.given(&[b.widget("late", "{}")]);
    b.patch(&bundle[1], json!({"metadata": {"finalizers": null}}));
    Done::from(running.wait_with_output().unwrap())
        .exits(3)
        .says(&["late", "already written"]);
    assert!(b.has(&b.widget("late", "{}")));
}
