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
        ("SpecError=False", Ready),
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
