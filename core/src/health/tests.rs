use super::State::{Failed, Progressing, Ready};
use super::*;
use crate::testing::yaml;

fn judged(kind: &str, rest: &str, declared: Option<&Declared>) -> Health {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let object = yaml(&format!(
        "{{apiVersion: {api_version}, kind: {kind}, metadata: {{generation: 2}}, {rest}}}"
    ));
    judge(&Identity::of(&object), &object, declared, &Rules::default())
}

/// `Ready=False/Reason` and the like.
fn conditions(text: &str) -> String {
    let one = |text: &str| {
        let (kind, rest) = text.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        format!("{{type: {kind}, status: '{status}', reason: '{reason}'}}")
    };
    format!(
        "conditions: [{}]",
        text.split(' ').map(one).collect::<Vec<_>>().join(", ")
    )
}

#[test]
fn workloads_follow_rollout_status() {
    let (partition, on_delete) = (
        "updateStrategy: {rollingUpdate: {partition: 1}}",
        "updateStrategy: {type: OnDelete}",
    );
    let late = conditions("Progressing=False/ProgressDeadlineExceeded");
    for (kind, spec, status, expected) in [
        (
            "Deployment",
            "",
            "replicas: 2, updatedReplicas: 2, availableReplicas: 2",
            Ready,
        ),
        (
            "Deployment",
            "",
            "replicas: 3, updatedReplicas: 2, availableReplicas: 2",
            Progressing,
        ),
        (
            "Deployment",
            "",
            "replicas: 2, updatedReplicas: 1, availableReplicas: 2",
            Progressing,
        ),
        ("Deployment", "", &late, Failed),
        (
            "StatefulSet",
            "",
            "readyReplicas: 2, updatedReplicas: 1",
            Progressing,
        ),
        (
            "StatefulSet",
            partition,
            "readyReplicas: 2, updatedReplicas: 1",
            Ready,
        ),
        ("StatefulSet", on_delete, "readyReplicas: 2", Ready),
        ("StatefulSet", on_delete, "readyReplicas: 1", Progressing),
        (
            "DaemonSet",
            "",
            "desiredNumberScheduled: 2, numberAvailable: 2",
            Progressing,
        ),
        (
            "DaemonSet",
            on_delete,
            "desiredNumberScheduled: 2, numberAvailable: 2",
            Ready,
        ),
        ("ReplicaSet", "", "availableReplicas: 1", Progressing),
    ] {
        let at = |generation| {
            let rest = format!(
                "spec: {{replicas: 2, {spec}}}, status: {{observedGeneration: {generation}, {status}}}"
            );
            judged(&format!("apps/v1/{kind}"), &rest, None).state
        };
        assert_eq!(
            [at(2), at(1)],
            [expected, Progressing],
            "{kind} {spec} {status}"
        );
    }
}

#[test]
fn conditions_of_either_polarity() {
    for (text, expected) in [
        ("Ready=True", Ready),
        ("Ready=Unknown", Progressing),
        ("Ready=False/PullFailed", Failed),
        ("Ready=True Active=False Warning=True", Ready),
        ("Ready=True Synced=False", Progressing),
        ("Ready=True Degraded=True", Failed),
        ("Ready=True ReplicasUpdating=True", Progressing),
        ("Available=True Progressing=True/NewSetAvailable", Ready),
        ("NotReady=True", Progressing),
        ("NoErrors=True MonitoringReady=True", Ready),
        ("Configured=True Deployed=False", Progressing),
        ("SpecError=False", Progressing),
        ("SpecError=False/AllIsWell Warning=True", Progressing),
        ("SpecError=False Frobbed=True", Ready),
        ("Reconciling=False/Succeeded", Ready),
        ("Available=True ScalingUp=False ScalingDown=False", Ready),
        ("Available=True ScalingUp=True", Progressing),
        ("Succeeded=True Running=False", Ready),
    ] {
        let health = judged(
            "a.b/v1/K",
            &format!("status: {{{}}}", conditions(text)),
            None,
        );
        assert_eq!((health.state, health.is_final), (expected, false), "{text}");
    }
    assert!(
        judged(
            "a.b/v1/K",
            &format!("status: {{{}}}", conditions("Ready=False Stalled=True")),
            None
        )
        .is_final
    );
}

#[test]
fn phases_flags_counts_and_parts() {
    for (status, expected) in [
        ("phase: Cluster in healthy state", Ready),
        ("phase: Waiting for pods to be ready", Progressing),
        ("state: CONFIG_ERROR", Failed),
        ("state: Something else", Progressing),
        ("phase: Ready, health: yellow", Progressing),
        ("phase: Ready, history: [{phase: Failed}]", Ready),
        ("readyToUse: false", Progressing),
        ("replicas: 2", Progressing),
        ("replicas: 2, readyReplicas: 2", Ready),
        ("phase: Ready, observedGeneration: '1'", Progressing),
        (
            "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]",
            Progressing,
        ),
        (
            &format!(
                "parents: [{{{}}}]",
                conditions("Accepted=True ResolvedRefs=False")
            ),
            Progressing,
        ),
        (
            &format!(
                "parents: [{{{}}}]",
                conditions("Accepted=True ResolvedRefs=True")
            ),
            Ready,
        ),
        ("parents: []", Progressing),
        ("address: 10.0.0.1, observedGeneration: 2", Progressing),
        (
            "phase: Ready, conditions: [{type: ComparisonError}]",
            Failed,
        ),
        (
            "phase: Ready, conditions: [{type: OrphanedResourceWarning}]",
            Ready,
        ),
        (
            "sources: [{healthy: true}], conditions: [{type: Broken, status: 'False'}]",
            Progressing,
        ),
    ] {
        assert_eq!(
            judged("a.b/v1/K", &format!("status: {{{status}}}"), None).state,
            expected,
            "{status}"
        );
    }
}

#[test]
fn the_crd_says_whether_silence_is_ready() {
    let column = r#"{name: Ready, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}"#;
    let synced = conditions("Synced=True");
    for (kind, fields, columns, status, expected) in [
        ("a.b/v1/K", "", "", "", Ready),
        ("a.b/v1/K", "address: {type: string}", "", "", Ready),
        ("a.b/v1/K", "conditions: {}", "", "", Progressing),
        ("a.b/v1/K", "conditions: {}", "", "id: x", Progressing),
        (
            "a.b/v1/K",
            "observedGeneration: {}",
            "",
            "observedGeneration: 2",
            Ready,
        ),
        (
            "a.b/v1/K",
            "parents: {items: {properties: {conditions: {}}}}",
            "",
            "",
            Progressing,
        ),
        ("a.b/v1/K", "conditions: {}", "", &synced, Ready),
        ("a.b/v1/K", "conditions: {}", column, &synced, Progressing),
        (
            "a.b/v1/K",
            "",
            "{name: Status, jsonPath: .status.step}",
            "step: Creating",
            Progressing,
        ),
        (
            "networking.istio.io/v1/Gateway",
            "conditions: {}",
            "",
            "",
            Ready,
        ),
    ] {
        let schema = format!(
            "{{openAPIV3Schema: {{properties: {{status: {{properties: {{{fields}}}}}}}}}}}"
        );
        let version = format!(
            "{{name: v1, subresources: {{status: {{}}}}, schema: {schema}, additionalPrinterColumns: [{columns}]}}"
        );
        let declared = Declared::of(&yaml(&format!("spec: {{versions: [{version}]}}")), "v1");
        assert_eq!(
            judged(kind, &format!("status: {{{status}}}"), Some(&declared)).state,
            expected,
            "{fields} {status}"
        );
    }
}

#[test]
fn a_pods_cause_is_its_worst_container() {
    let crash = "{name: b, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}";
    let pod = yaml(&format!(
        "status: {{containerStatuses: [{crash}, {{name: a, state: {{running: {{}}}}}}]}}"
    ));
    assert_eq!(
        causes::of_pod(&pod),
        "container b: CrashLoopBackOff; last exit code 137 (OOMKilled)"
    );
}

#[test]
fn a_route_is_judged_by_the_parents_that_it_names() {
    let entry = |parent: &str, accepted: &str| {
        format!(
            "{{parentRef: {{{parent}}}, {}}}",
            conditions(&format!("Accepted={accepted}"))
        )
    };
    let new = "name: a, sectionName: https";
    for (entries, expected) in [
        (vec![entry("name: old", "True")], Progressing),
        (
            vec![entry("name: a, sectionName: http", "True")],
            Progressing,
        ),
        (
            vec![entry("name: a, namespace: other", "True")],
            Progressing,
        ),
        (vec![entry("name: old", "False"), entry(new, "True")], Ready),
        (vec![entry("name: a", "False"), entry(new, "True")], Ready),
        (vec![entry("name: a, kind: Gateway", "True")], Ready),
    ] {
        let rest = format!(
            "spec: {{parentRefs: [{{{new}}}]}}, status: {{parents: [{}]}}",
            entries.join(", ")
        );
        assert_eq!(judged("a.b/v1/K", &rest, None).state, expected, "{rest}");
    }
}

#[test]
fn what_its_spec_has_stopped_is_not_waited_for() {
    let failed = conditions("Ready=False/InstallFailed");
    for (kind, spec, status, expected) in [
        (
            "apps/v1/Deployment",
            "paused: true",
            "observedGeneration: 2",
            (Ready, false),
        ),
        (
            "a.b/v1/K",
            "suspend: true",
            "observedGeneration: 1",
            (Ready, false),
        ),
        ("a.b/v1/K", "suspend: true", &failed, (Failed, true)),
        (
            "a.b/v1/K",
            "suspend: false",
            "phase: Paused",
            (Progressing, false),
        ),
    ] {
        let health = judged(
            kind,
            &format!("spec: {{{spec}}}, status: {{{status}}}"),
            None,
        );
        assert_eq!((health.state, health.is_final), expected, "{spec} {status}");
    }
}

#[test]
fn times_tell_whether_a_status_is_older_than_the_spec() {
    let at = |second: u64| format!("'1970-01-01T00:00:{second:02}Z'");
    let widget = |reported: u64, status: &str| {
        let (changed, reported) = (at(10), at(reported));
        let entries = format!(
            "[{{time: {changed}, fieldsV1: {{'f:spec': {{}}}}}}, {{time: {reported}, fieldsV1: {{'f:status': {{}}}}}}]"
        );
        yaml(&format!(
            "{{apiVersion: a.b/v1, kind: K, metadata: {{generation: 2, managedFields: {entries}}}, status: {{{status}}}}}"
        ))
    };
    for (reported, status, now, is_old) in [
        (9, "phase: Ready", 11, true),
        (9, "phase: Ready", 20, false),
        (11, "phase: Ready", 11, false),
        (9, "parents: [{observedGeneration: 2}]", 11, false),
        (9, "observedGeneration: 5f3a", 11, true),
    ] {
        let object = widget(reported, status);
        let now = std::time::UNIX_EPOCH + std::time::Duration::from_secs(now);
        let found =
            LastChange::Unknown.is_ready_by_old_status(&Identity::of(&object), &object, None, now);
        assert_eq!(found, is_old, "{reported} {status}");
    }
    for (since, more, is_final) in [
        (9, "", false),
        (11, "", true),
        (9, "observedGeneration: 2", true),
    ] {
        let stalled = format!(
            "conditions: [{{type: Stalled, status: 'True', lastTransitionTime: {}, {more}}}]",
            at(since)
        );
        let object = widget(12, &stalled);
        let health = LastChange::Unknown.keep_waiting_if_failure_is_old(
            &Identity::of(&object),
            &object,
            Health::failed(""),
        );
        assert_eq!(health.is_final, is_final, "{stalled}");
    }
}

#[test]
fn what_is_scaled_to_zero_need_not_be_available() {
    for (wanted, expected) in [(0, Ready), (1, Progressing)] {
        let status = format!(
            "replicas: 0, readyReplicas: 0, {}",
            conditions("Available=False")
        );
        let rest = format!("spec: {{replicas: {wanted}}}, status: {{{status}}}");
        assert_eq!(judged("a.b/v1/K", &rest, None).state, expected);
    }
}
