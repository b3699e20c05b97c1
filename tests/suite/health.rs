//! `--wait`, `wait --for ready` and `status`.

use crate::support::*;

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";

fn job(b: &Bench, image: &str) -> Value {
    named(with(b.job(image), yaml("spec: {backoffLimit: 0}")), image)
}

#[test]
fn a_wait_ends_when_the_new_pods_are_ready() {
    let b = Bench::with_pods();
    for image in ["ok", "slow"] {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
        let labels = |kind| json!({"labels": {"a": kind}});
        let workload = |kind| json!({"kind": kind, "spec": {"selector": {"matchLabels": {"a": kind}}, "template": {"metadata": labels(kind)}}});
        let workloads = kinds.map(|kind| with(b.deployment(image), workload(kind)));
        b.apply(&workloads, "--wait").ok();
        for kind in kinds {
            b.kubectl(&format!(
                "rollout status -n {} {kind}/d --watch=false",
                b.ns
            ))
            .prints(&[if kind == "StatefulSet" {
                "complete"
            } else {
                "successfully"
            }]);
        }
        b.apply(&workloads, "status").reports("ready ready ready");
    }
}

#[test]
fn a_failed_wait_names_the_cause_as_far_as_the_user_may_read() {
    let b = Bench::with_pods();
    let crashing = [b.deployment("crash")];
    b.apply(&crashing, "").ok();
    eventually(|| {
        b.apply(&crashing, "status")
            .exits(1)
            .out
            .contains("CrashLoopBackOff")
    });
    let done = b.apply(&crashing, "--wait --timeout 1s");
    done.exits(1).prints(&["d unchanged"]).says(&[
        "d progressing 0 of 1",
        "is not ready",
        "pod d-",
        "container c: CrashLoopBackOff",
    ]);
    let limited = b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [apps], resources: [deployments]}]",
    ));
    limited
        .apply(&crashing, "wait --for ready --timeout 0")
        .exits(1)
        .says(&["0 of 1 pods"])
        .omits(&["pod d-", "forbidden"]);

    b.given(&[b.object("v1", "ResourceQuota", "q", "spec: {hard: {pods: '0'}}")]);
    b.apply(&[job(&b, "ok")], "").ok();
    eventually(|| {
        b.apply(&[job(&b, "ok")], "status")
            .exits(1)
            .out
            .contains("quota")
    });
}

#[test]
fn a_final_failure_ends_every_wait() {
    let b = Bench::with_pods();
    b.apply(&[job(&b, "crash"), b.deployment("never")], "--wait")
        .exits(1)
        .says(&["BackoffLimitExceeded", "ended early"]);
}

#[test]
fn a_job_that_is_deleted_when_it_ends_is_judged_by_its_events() {
    let b = Bench::with_pods();
    let expiring = |image| {
        [with(
            job(&b, image),
            yaml("spec: {ttlSecondsAfterFinished: 0}"),
        )]
    };
    for (image, status) in [("ok", 0), ("crash", 1)] {
        b.apply(&expiring(image), "").ok();
        eventually(|| !b.has(&expiring(image)[0]));
        b.apply(&expiring(image), "wait --for ready")
            .exits(status)
            .omits(&["raise --timeout"]);
    }
}

#[test]
fn a_claim_that_waits_for_its_consumer_is_ready() {
    let b = Bench::new();
    let class = b.global(
        "storage.k8s.io/v1",
        "StorageClass",
        yaml("{provisioner: a.b/c, volumeBindingMode: WaitForFirstConsumer}"),
    );
    let claim = |class: &str| with(b.claim(class), json!({"spec": {"storageClassName": class}}));
    let by_annotation = annotated(
        b.claim("old"),
        "volume.beta.kubernetes.io/storage-class",
        &b.ns,
    );
    b.apply(&[class, claim(&b.ns), by_annotation], "--wait")
        .ok();
    b.apply(&[claim("other")], "--wait --timeout 1s")
        .exits(1)
        .says(&["not bound"]);
}

#[test]
fn a_custom_resource_is_ready_only_by_a_report_on_its_last_change() {
    let b = Bench::new();
    let status = yaml(
        "{type: object, properties: {conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}",
    );
    let more = json!({"subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    let crd = b.crd_of(&[with(version("v1", &[("size", NUMBER)]), more)]);
    let report = |condition: &str| {
        let status = format!("conditions: [{{type: Ready, observedGeneration: 1, {condition}}}]");
        b.patch_status(&b.widget("a", "{}"), &status);
    };
    let widget = [b.widget("a", "{size: 1}")];
    b.apply(&widget, "status").exits(1).prints(&["a absent"]);
    b.apply(&[crd, widget[0].clone()], "--wait --timeout 1s")
        .exits(1)
        .says(&["no controller has reported"]);
    report("status: 'False', message: the pool is full");
    let event = &b.apply(&widget, "status -o events").exits(1).values()[0];
    assert_eq!(
        (&event["state"], &event["reason"]),
        (
            &json!("progressing"),
            &json!("Ready is False: the pool is full")
        )
    );
    report("status: 'True'");
    b.apply(&widget, "wait --for ready").reports("ready");
    b.apply(&[b.widget("a", "{size: 2}")], "--wait --timeout 1s")
        .exits(1)
        .says(&["not seen the last change"]);
    b.apply(&[b.get(&widget[0])], "status --local")
        .exits(1)
        .prints(&["not seen the last change"]);
}

#[test]
fn the_users_rules_outrank_ours() {
    let b = Bench::offline();
    b.write(
        "r.yaml",
        format!(
            "- {{apiVersion: {}/v9, kind: Widget, current: spec.size > 5, failed: spec.size < 0}}",
            b.group
        ),
    );
    let widgets = ["{size: 1}", "{size: -1}", "{size: 9}", "{}"].map(|spec| b.widget("a", spec));
    assert_eq!(
        b.apply(&widgets, "status --local --health-rules r.yaml")
            .exits(1)
            .words(),
        ["progressing", "failed", "ready", "progressing"]
    );
    for (rules, cause) in [
        ("- {apiVersion: a/v1, current: '1 +'}", "rule 1: current"),
        ("- {curent: x}", "curent"),
        ("a: b", "not a list"),
    ] {
        b.write("r.yaml", rules);
        b.apply(&widgets, "status --local --health-rules r.yaml")
            .exits(2)
            .says(&["r.yaml:1", cause]);
    }
}

#[test]
fn a_rule_for_the_kind_outranks_one_for_its_group_and_then_the_first_counts() {
    let b = Bench::offline();
    let exact = format!("{}/v1", b.group);
    let wildcard = format!("*{}/v1", &b.group[1..]);
    let ready = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "current": "true"});
    let never =
        |api_version: &str, kind: &str| with(ready(api_version, kind), json!({"current": "false"}));
    for (first, second, expected) in [
        (never(&exact, ""), ready(&exact, "Gadget Widget"), "ready"),
        (never(&exact, ""), ready(&wildcard, "Widget"), "ready"),
        (
            never(&exact, "Widget"),
            ready(&exact, "Widget"),
            "progressing",
        ),
        (never(&wildcard, ""), ready(&exact, ""), "progressing"),
        (never(&exact, ""), ready(&wildcard, ""), "progressing"),
    ] {
        b.write("r.yaml", json!([first, second]).to_string());
        let judged = b.apply(
            &[b.widget("a", "{}")],
            "status --local --health-rules r.yaml",
        );
        assert_eq!(judged.words(), [expected], "{first} {second}");
    }
}

#[test]
fn a_rule_that_cannot_work_is_not_passed_over() {
    let b = Bench::offline();
    let judge = |kind: &str, current: &str, spec: &str| {
        b.write(
            "r.yaml",
            json!([{"apiVersion": format!("{}/v1", b.group), "kind": kind, "current": current}])
                .to_string(),
        );
        b.apply(
            &[b.widget("a", spec)],
            "status --local --health-rules r.yaml",
        )
    };
    for kind in ["widget", "Widgte", "Widgets"] {
        judge(kind, "true", "{}").says(&["fits no object", "kind: Widget in"]);
    }
    judge("Certificate", "true", "{}").omits(&["warning"]);
    judge("Widget", "spec.size > 1", "{size: null}")
        .exits(1)
        .prints(&["a progressing"]);
    judge(
        "Widget",
        "string(base64.decode(spec.color)).reverse() == 'der'",
        "{color: cmVk}",
    )
    .ok();
    judge("Widget", "base64.encode(b'hi') == 'aGk='", "{}").ok();
    for empty in ["", "# None yet.\n", "[]"] {
        b.write("r.yaml", empty);
        b.apply(
            &[b.widget("a", "{}")],
            "status --local --health-rules r.yaml",
        )
        .exits(2)
        .says(&["has no rule"]);
    }
}

#[test]
fn a_dependent_follows_health_and_is_blocked_by_failure() {
    for key in [WAVE, DEPENDS_ON] {
        let b = Bench::with_pods();
        let bundle = |image: &str| {
            let after = if key == WAVE {
                "1".into()
            } else {
                format!("batch/namespaces/{}/Job/{image}", b.ns)
            };
            [
                annotated(b.config_map(image, "{}"), key, &after),
                job(&b, image),
            ]
        };
        let watching = b.through(|b, request| {
            let is_early = request.is_write()
                && request.path.contains("configmaps")
                && b.get(&job(b, "slow"))["status"]["succeeded"] != 1;
            if is_early {
                Some(Response::failure(400, "too early"))
            } else {
                b.forward(request)
            }
        });
        watching
            .apply(&bundle("slow"), "--wait")
            .reports("created created");
        b.apply(&bundle("crash"), "--wait")
            .exits(1)
            .says(&["is blocked", "which is not ready"]);
        assert!(!b.has(&bundle("crash")[0]));
    }
}

#[test]
fn an_impossible_order_is_bad_input_only_under_wait() {
    let b = Bench::new();
    let after = |name: &str, other: &str| {
        annotated(
            b.config_map(name, "{}"),
            DEPENDS_ON,
            &format!("/namespaces/{}/ConfigMap/{other}", b.ns),
        )
    };
    b.without_writes(|| {
        b.apply(&[after("a", "b"), after("b", "a")], "--wait")
            .exits(2)
            .says(&["cycle", ".yaml:2: ConfigMap", ".yaml:4: ConfigMap"]);
        b.apply(
            &[
                after("a", "b"),
                annotated(b.config_map("b", "{}"), WAVE, "1"),
            ],
            "--wait --dry-run=client",
        )
        .exits(2)
        .says(&["cycle"]);
        b.apply(&[after("a", "b")], "--wait")
            .exits(2)
            .says(&["neither in the cluster"]);
        b.apply(
            &[annotated(b.config_map("b", "{}"), WAVE, "soon")],
            "--wait",
        )
        .exits(2)
        .says(&["whole number"]);
    });
    b.apply(&[after("a", "b"), after("b", "a")], "").ok();
    b.apply(&[after("a", "b")], "--wait")
        .reports("unchanged ready");
    b.apply(
        &[
            annotated(b.crd(), WAVE, "5"),
            annotated(b.widget("a", "{}"), WAVE, "-1"),
        ],
        "--wait",
    )
    .reports("created created");
}

#[test]
fn many_objects_share_their_requests_under_the_printed_policy() {
    let b = Bench::new();
    let bundle =
        Vec::from_iter((0..40).map(|number| named(b.deployment("i"), &format!("d{number}"))));
    b.write("p.yaml", &b.apply(&bundle, "policy --wait").ok().out);
    b.given(&bundle);
    b.apply(&bundle, "wait --for ready --timeout 2s --policy p.yaml")
        .exits(1)
        .says(&["39 more"]);
    assert!(b.requests().len() < 40, "{}", b.requests().len());
}

#[test]
fn what_was_ready_early_is_looked_at_again() {
    let b = Bench::with_pods();
    let (early, late) = (b.deployment("ok"), job(&b, "slow"));
    b.apply(from_ref(&early), "--wait").ok();
    let reads = std::sync::atomic::AtomicUsize::new(0);
    let spoiling = b.through(move |b, request| {
        if request.path.contains("/jobs/")
            && reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 6
        {
            b.remove(&b.deployment(""));
        }
        b.forward(request)
    });
    spoiling
        .apply(&[early, late], "--wait --timeout 8s")
        .exits(1)
        .says(&["Deployment \"d\"", "does not exist"]);
}
