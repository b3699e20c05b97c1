//! `--strategy` and `--save-config`.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const STRATEGIES: [&str; 4] = ["server-side", "create", "replace", "merge"];

#[test]
fn each_creates_what_is_absent_and_treats_what_exists_in_its_own_way() {
    for (strategy, word, data) in [
        ("create", "unchanged", "{a: x, b: x}"),
        ("replace", "configured", "{a: z}"),
        ("merge", "configured", "{a: z, b: x}"),
    ] {
        let b = Bench::new();
        b.given_by("other", &[b.config_map("c", "{a: x, b: x}")]);
        let bundle = [
            b.crd(),
            b.config_map("c", "{a: z}"),
            b.widget("a", "{size: 1}"),
        ];
        b.apply(&bundle, &format!("--strategy {strategy}"))
            .reports(&format!("created {word} created"));
        assert_eq!(b.get(&bundle[1])["data"], yaml(data));
        b.apply(&bundle, &format!("--strategy {strategy}"))
            .reports("unchanged unchanged unchanged");
    }
}

#[test]
fn any_strategy_can_follow_any_other() {
    let b = Bench::new();
    for (first, second) in STRATEGIES
        .into_iter()
        .flat_map(|first| STRATEGIES.map(|second| (first, second)))
    {
        let name = format!("{first}-{second}");
        b.apply(
            &[b.config_map(&name, "{a: x, old: x}")],
            &format!("--strategy {first}"),
        )
        .ok();
        b.apply(
            &[b.config_map(&name, "{a: z}")],
            &format!("--strategy {second}"),
        )
        .ok();
        b.apply(&[b.config_map(&name, "{a: w}")], "")
            .reports("configured");
        assert_eq!(
            b.get(&b.config_map(&name, "{}"))["data"],
            json!({"a": "w"}),
            "{name}"
        );
    }
}

#[test]
fn what_the_server_and_controllers_added_is_kept() {
    let b = Bench::new();
    let service = |port: u16| {
        b.object(
            "v1",
            "Service",
            "s",
            &format!(
                "{{metadata: {{finalizers: [a.b/ours]}}, spec: {{ports: [{{port: {port}}}]}}}}"
            ),
        )
    };
    let job = b.object(
        "batch/v1",
        "Job",
        "j",
        "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}",
    );
    let claim = b.object(
        "v1",
        "PersistentVolumeClaim",
        "p",
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    );
    b.given(&[service(80), job.clone(), claim.clone()]);
    b.patch(
        &service(80),
        json!({"metadata": {"finalizers": ["a.b/ours", "a.b/theirs"]}}),
    );
    b.patch(&claim, json!({"spec": {"volumeName": "bound"}}));
    let address = b.get(&service(80))["spec"]["clusterIP"].clone();
    for (strategy, port) in [("replace", 81), ("merge", 82)] {
        b.apply(
            &[service(port), claim.clone(), job.clone()],
            &format!("--strategy {strategy}"),
        )
        .reports("configured unchanged unchanged");
        let live = b.get(&service(port));
        assert_eq!(
            (&live["spec"]["clusterIP"], &live["metadata"]["finalizers"]),
            (&address, &json!(["a.b/ours", "a.b/theirs"]))
        );
    }
}

#[test]
fn a_lost_race_is_read_again() {
    for (strategy, exists, word) in [
        ("create", false, "unchanged"),
        ("merge", false, "configured"),
        ("replace", true, "configured"),
    ] {
        let b = Bench::new();
        if exists {
            b.given(&[b.config_map("c", "{a: old}")]);
        }
        let raced = AtomicBool::new(false);
        let racing = b.through(move |b, request| {
            if request.method != "GET" && !raced.swap(true, Ordering::Relaxed) {
                b.given(&[b.config_map("c", "{a: theirs}")]);
            }
            b.forward(request)
        });
        racing
            .apply(
                &[b.config_map("c", "{a: ours}")],
                &format!("--strategy {strategy}"),
            )
            .reports(word);
        assert_eq!(
            b.get(&b.config_map("c", "{}"))["data"]["a"],
            if strategy == "create" {
                "theirs"
            } else {
                "ours"
            }
        );
    }
}

#[test]
fn save_config_lets_client_side_apply_follow() {
    let b = Bench::new();
    for strategy in STRATEGIES {
        let (map, flags) = (
            b.config_map(strategy, "{a: x, b: <y>}"),
            format!("--strategy {strategy} --save-config"),
        );
        b.apply(from_ref(&map), &flags).reports("created");
        b.apply(from_ref(&map), &flags).reports("unchanged");
        assert_eq!(
            b.kubectl(&format!(
                "apply -f {}",
                b.file(&[b.config_map(strategy, "{a: x}")])
            ))
            .ok()
            .err,
            ""
        );
        assert_eq!(b.get(&map)["data"], json!({"a": "x"}));
    }
    let large = b.config_map("large", &format!("{{a: {}}}", "x".repeat(270_000)));
    b.without_writes(|| b.apply(&[b.crd(), large], "--save-config"))
        .exits(2)
        .says(&["large", "drop --save-config"]);
}

#[test]
fn replacing_a_deployment_keeps_its_revision() {
    let b = Bench::new();
    let deployment = b.deployment("i");
    b.given(from_ref(&deployment));
    b.patch(
        &deployment,
        json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "3"}}}),
    );
    b.apply(&[deployment], "--strategy replace")
        .reports("unchanged");
}
