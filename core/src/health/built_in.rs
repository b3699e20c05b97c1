//! Decides the health of Kubernetes' own kinds, by the rules of `kubectl rollout status` and of
//! each API.

use serde_json::Value;

use super::{Health, describe};
use crate::crd::readiness;
use crate::crd::readiness::Readiness;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;

/// The function that decides the health of this kind, if the kind reports any.
fn rule(id: &Identity) -> Option<fn(&Value) -> Health> {
    Some(match (id.group(), id.kind.as_str()) {
        ("apps" | "extensions", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps" | "extensions", "DaemonSet") => daemon_set,
        ("apps" | "extensions", "ReplicaSet") | ("", "ReplicationController") => replica_set,
        ("batch", "Job") => job,
        ("", "Pod") => pod,
        ("", "PersistentVolumeClaim") => claim,
        ("", "Service") => service,
        _ if id.is_api_service() => api_service,
        _ if id.is_crd() => crd,
        _ => return None,
    })
}

/// Whether this is a built-in kind whose status must be read, because existing is not enough.
pub fn has_status(id: &Identity) -> bool {
    rule(id).is_some()
}

/// Decides the health of an object of a built-in kind.
pub fn judge(id: &Identity, object: &Value) -> Health {
    match rule(id) {
        Some(rule) => rule(object),
        None => Health::exists(),
    }
}

/// The condition of this type, or null.
pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .list()
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// A count in the status, which is left out when it is zero.
fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Decides the health of a workload that should have `wanted` pods. Each of `minimums` is the name
/// of a count in the status, the least that it may be, and the word for the pods that it counts.
fn rollout(object: &Value, wanted: i64, minimums: &[(&str, i64, &str)]) -> Health {
    let Some(reason) = why_unfinished(object, wanted, minimums) else {
        return Health::ready(format!("{wanted} of {wanted} pods are ready"));
    };
    let failure = condition(object, "ReplicaFailure");
    if failure["status"] == "True" {
        Health::progressing(format!("{reason}; {}", failure["message"].text()))
    } else {
        Health::progressing(reason)
    }
}

/// What a rollout still waits for, or `None` if it has finished.
fn why_unfinished(object: &Value, wanted: i64, minimums: &[(&str, i64, &str)]) -> Option<String> {
    if object["status"]["observedGeneration"].is_null() {
        return Some("no controller has reported on it".into());
    }
    for &(field, minimum, word) in minimums {
        let actual = count(object, field);
        if actual < minimum {
            return Some(format!("{actual} of {minimum} pods are {word}"));
        }
    }
    let total = count(object, "replicas");
    let surplus = total - wanted;
    if surplus > 0 {
        return Some(format!(
            "the rollout is under way, with {total} pods for {wanted}"
        ));
    }
    None
}

fn deployment(object: &Value) -> Health {
    let wanted = replicas(object);
    let health = rollout(
        object,
        wanted,
        &[
            ("updatedReplicas", wanted, "updated"),
            ("availableReplicas", wanted, "available"),
        ],
    );
    if !health.is_ready()
        && condition(object, "Progressing")["reason"] == "ProgressDeadlineExceeded"
    {
        return Health::failed(format!("ProgressDeadlineExceeded: {}", health.reason));
    }
    health
}

/// Whether the controller replaces old pods by itself, which it does not with `OnDelete`.
fn replaces_old_pods(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn stateful_set(object: &Value) -> Health {
    let wanted = replicas(object);
    let partition = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_i64()
        .unwrap_or(0);
    let updated = if replaces_old_pods(object) {
        wanted.saturating_sub(partition)
    } else {
        0
    };
    let available = if object["spec"]["minReadySeconds"].as_i64() > Some(0) {
        wanted
    } else {
        0
    };
    let minimums = [
        ("readyReplicas", wanted, "ready"),
        ("updatedReplicas", updated, "updated"),
        ("availableReplicas", available, "available"),
    ];
    rollout(object, wanted, &minimums)
}

fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let updated = if replaces_old_pods(object) { wanted } else { 0 };
    rollout(
        object,
        wanted,
        &[
            ("updatedNumberScheduled", updated, "updated"),
            ("numberAvailable", wanted, "available"),
        ],
    )
}

fn replica_set(object: &Value) -> Health {
    rollout(
        object,
        replicas(object),
        &[("availableReplicas", replicas(object), "available")],
    )
}

fn job(object: &Value) -> Health {
    let true_condition = |kind| {
        let found = condition(object, kind);
        if found["status"] == "True" {
            Some(found)
        } else {
            None
        }
    };
    if let Some(failure) = true_condition("Failed").or(true_condition("FailureTarget")) {
        Health::failed(format!(
            "{}: {}",
            failure["reason"].text(),
            failure["message"].text()
        ))
    } else if true_condition("Complete").is_some() {
        Health::ready("it is complete")
    } else {
        let active = count(object, "active");
        let succeeded = count(object, "succeeded");
        let failed = count(object, "failed");
        Health::progressing(format!(
            "it is not complete; its pods: {active} active, {succeeded} succeeded, {failed} failed"
        ))
    }
}

fn pod(object: &Value) -> Health {
    match object["status"]["phase"].text() {
        "Succeeded" => Health::ready("it has succeeded"),
        "Failed" => Health::failed(super::causes::of_pod(object)),
        _ if runs_old_image(object) => {
            Health::progressing("its kubelet has not reported on the new image")
        }
        _ if condition(object, "Ready")["status"] == "True" => {
            Health::ready("its containers are ready")
        }
        _ => Health::progressing(super::causes::of_pod(object)),
    }
}

/// Whether a changed pod still runs an image that its spec no longer names. This is only for a
/// kubelet that keeps no `observedGeneration`.
fn runs_old_image(pod: &Value) -> bool {
    let has_changed = Metadata::of(pod).generation() > Some(1);
    if !has_changed || !pod["status"]["observedGeneration"].is_null() {
        return false;
    }
    let statuses = pod["status"]["containerStatuses"].list();
    for container in pod["spec"]["containers"].list() {
        let status = statuses
            .iter()
            .find(|status| status["name"] == container["name"]);
        let running = status.map_or("", |status| status["image"].text());
        if is_other_image(container["image"].text(), running) {
            return true;
        }
    }
    false
}

/// Whether the names show that `running` is not the `wanted` image. A runtime may add a registry or
/// a tag to the name, and a digest cannot be compared with a name.
fn is_other_image(wanted: &str, running: &str) -> bool {
    if wanted.contains('@') || running.starts_with("sha256:") {
        return false;
    }
    let wanted = wanted.trim_end_matches(":latest");
    !running.trim_end_matches(":latest").ends_with(wanted)
}

fn claim(object: &Value) -> Health {
    match object["status"]["phase"].text() {
        "Bound" => Health::ready("it is bound"),
        "Lost" => Health::failing("it has lost its volume"),
        _ => Health::progressing("it is not bound"),
    }
}

/// The name of a PersistentVolumeClaim's StorageClass. As on the server, the old annotation outranks the
/// field.
pub fn storage_class(claim: &Value) -> Option<&str> {
    Metadata::of(claim)
        .annotation("volume.beta.kubernetes.io/storage-class")
        .or(claim["spec"]["storageClassName"].as_str())
}

/// Whether an unbound PersistentVolumeClaim of this StorageClass only waits for a pod to use it.
pub fn waits_for_consumer(claim: &Value, class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
        && claim["status"]["phase"] == "Pending"
        && !readiness::is_terminating(claim)
        && claim["spec"]["volumeName"].text().is_empty()
        && Metadata::of(claim)
            .annotation("volume.kubernetes.io/selected-node")
            .is_none()
}

fn service(object: &Value) -> Health {
    if object["spec"]["type"] == "LoadBalancer"
        && object["status"]["loadBalancer"]["ingress"]
            .list()
            .is_empty()
    {
        return Health::progressing("its load balancer has no address");
    }
    Health::exists()
}

fn api_service(object: &Value) -> Health {
    match condition(object, "Available") {
        Value::Null => Health::progressing("the server has not tried it"),
        available if available["status"] == "True" => Health::ready("it is available"),
        available => Health::progressing(describe(available)),
    }
}

fn crd(object: &Value) -> Health {
    match readiness::readiness(object) {
        Readiness::Established => Health::ready("it is established"),
        Readiness::Pending(why) | Readiness::BadCertificate(why) => Health::progressing(why),
        Readiness::Stuck(why) => Health::failing(why),
    }
}
