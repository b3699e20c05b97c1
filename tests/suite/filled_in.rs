//! Values that someone else fills in stay.

use crate::support::*;

#[test]
fn an_empty_key_of_a_secret_does_not_replace_what_another_manager_has_put_there() {
    for map in ["data", "stringData"] {
        for filler in ["patch", "data", "stringData"] {
            let b = Bench::new();
            let empty = [b.secret(&format!("{map}: {{key: '', own: YQ==}}"))];
            b.apply(&empty, "").ok();
            let filled = b.secret(if filler == "stringData" {
                "stringData: {key: key}"
            } else {
                "data: {key: a2V5}"
            });
            if filler == "patch" {
                b.patch(&filled, json!({"data": filled["data"]}));
            } else {
                assert_eq!(
                    b.server_side_apply(&filled, "fieldManager=controller&force=true")
                        .status,
                    200
                );
            }
            for flags in [
                "",
                "--force-conflicts",
                "--strategy merge",
                "--take-over controller",
                "--force-conflicts",
                "--strategy replace",
            ] {
                b.apply(&empty, flags)
                    .reports("unchanged")
                    .omits(&["warning"]);
                assert_eq!(
                    b.get(&empty[0])["data"]["key"],
                    "a2V5",
                    "{map} {filler} {flags}"
                );
            }
        }
    }
}

#[test]
fn a_value_of_our_own_can_be_emptied() {
    let b = Bench::new();
    b.apply(&[b.secret("stringData: {key: a}")], "").ok();
    b.apply(&[b.secret("stringData: {key: ''}")], "")
        .reports("configured");
    assert_eq!(b.get(&b.secret("{}"))["data"]["key"], "");
}

#[test]
fn a_workload_that_is_handed_to_an_autoscaler_keeps_its_count() {
    for flags in ["", "--strategy replace", "--recreate deployment"] {
        let b = Bench::with_controllers();
        let target = "spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}";
        let autoscaler = b.object("autoscaling/v2", "HorizontalPodAutoscaler", "h", target);
        b.apply(
            &[with(b.deployment("one"), yaml("spec: {replicas: 3}"))],
            flags,
        )
        .ok();
        let mut next = [b.deployment("two"), autoscaler];
        if flags.contains("recreate") {
            let labels = json!({"c": "d"});
            next[0] = with(
                next[0].clone(),
                json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
            );
        }
        b.apply(&next, &format!("diff --summary {flags}"))
            .exits(1)
            .omits(&["spec.replicas"]);
        for count in [3, 3, 5] {
            if count == 5 {
                b.patch(&next[0], yaml("spec: {replicas: 5}"));
            }
            b.apply(&next, flags).ok();
            assert_eq!(b.get(&next[0])["spec"]["replicas"], count, "{flags}");
        }
    }
}

#[test]
fn a_take_over_leaves_the_other_tools_finalizers() {
    let b = Bench::new();
    let theirs = with(
        b.config_map("c", "{a: x, old: x}"),
        yaml("metadata: {finalizers: [example.com/clean-up]}"),
    );
    b.given_by("tool", from_ref(&theirs));
    for word in ["configured", "unchanged"] {
        b.apply(&[b.config_map("c", "{a: x}")], "--take-over tool")
            .reports(word);
        let live = b.get(&theirs);
        assert_eq!(
            (&live["data"], &live["metadata"]["finalizers"]),
            (&json!({"a": "x"}), &theirs["metadata"]["finalizers"])
        );
    }
}

#[test]
fn a_key_that_an_earlier_field_manager_keeps_is_named_with_the_way_to_drop_it() {
    let b = Bench::new();
    b.apply(
        &[b.config_map("c", "{a: x, dropped: x}")],
        "--field-manager first",
    )
    .ok();
    let next = [b.config_map("c", "{a: x}")];
    b.apply(&next, "--field-manager second")
        .reports("unchanged")
        .says(&["data.dropped", "--take-over first"]);
    b.apply(&next, "--field-manager second --take-over first")
        .reports("configured");
    assert_eq!(b.get(&next[0])["data"], json!({"a": "x"}));
}

#[test]
fn a_filled_key_outlasts_a_race_a_recreation_and_a_user_who_cannot_read_it() {
    let b = Bench::new();
    let empty = b.secret("data: {key: ''}");
    b.apply(from_ref(&empty), "").ok();
    let raced = b.before_first(Request::is_write, |b| {
        b.patch(&b.secret("{}"), yaml("data: {key: a2V5}"))
    });
    raced
        .apply(&[annotated(empty.clone(), "a", "b")], "--force-conflicts")
        .ok();
    b.apply(
        &[with(empty.clone(), json!({"type": "example.com/other"}))],
        "--recreate secret",
    )
    .exits(3)
    .says(&["has filled in key"]);
    let blind = b.limited_to(yaml(
        "[{verbs: [patch, create], apiGroups: [''], resources: [secrets]}]",
    ));
    blind.apply(from_ref(&empty), "--force-conflicts").exits(3);
    assert_eq!(b.get(&empty)["data"]["key"], "a2V5");
}
