//! Kubernetes' own kinds, by the rules of `kubectl rollout status` and of each API.

use serde_json::Value;

use super::{Health, describe};
use crate::crd::readiness;
use crate::crd::readiness::Readiness;
use crate::model::identity::Identity;
use crate::model::json::Json;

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

/// Whether it takes more than its existence to be ready.
pub fn has_status(id: &Identity) -> bool {
    rule(id).is_some()
}

pub fn judge(id: &Identity, object: &Value) -> Health {
    rule(id).map_or_else(Health::exists, |rule| rule(object))
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .list()
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Each need is a count in the status, the least that it may be, and a word for it.
fn rollout(object: &Value, wanted: i64, needs: &[(&str, i64, &str)]) -> Health {
    let short = needs
        .iter()
        .find(|(field, least, _)| count(object, field) < *least);
    let reason = match (short, count(object, "replicas") - wanted) {
        _ if object["status"]["observedGeneration"].is_null() => {
            "no controller has reported on it".into()
        }
        (Some((field, least, word)), _) => {
            format!("{} of {least} pods are {word}", count(object, field))
        }
        (None, old @ 1..) => format!(
            "the rollout is under way, with {} pods for {wanted}",
            wanted + old
        ),
        (None, _) => return Health::ready(format!("{wanted} of {wanted} pods are ready")),
    };
    match condition(object, "ReplicaFailure") {
        failure if failure["status"] == "True" => {
            Health::progressing(format!("{reason}; {}", failure["message"].text()))
        }
        _ if object["spec"]["paused"] == true => {
            Health::progressing(format!("{reason}; it is paused"))
        }
        _ => Health::progressing(reason),
    }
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

/// With `OnDelete`, no controller will replace the old pods.
fn rolls(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn stateful_set(object: &Value) -> Health {
    let wanted = replicas(object);
    let held = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_i64()
        .unwrap_or(0);
    let updated = if rolls(object) {
        wanted.saturating_sub(held)
    } else {
        0
    };
    let available = if object["spec"]["minReadySeconds"].as_i64() > Some(0) {
        wanted
    } else {
        0
    };
    let needs = [
        ("readyReplicas", wanted, "ready"),
        ("updatedReplicas", updated, "updated"),
        ("availableReplicas", available, "available"),
    ];
    rollout(object, wanted, &needs)
}

fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let updated = if rolls(object) { wanted } else { 0 };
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
    let holds =
        |kind| Some(condition(object, kind)).filter(|condition| condition["status"] == "True");
    if let Some(failure) = holds("Failed").or(holds("FailureTarget")) {
        Health::failed(format!(
            "{}: {}",
            failure["reason"].text(),
            failure["message"].text()
        ))
    } else if holds("Complete").is_some() {
        Health::ready("it is complete")
    } else if object["spec"]["suspend"] == true {
        Health::ready("it is suspended, as its spec asks")
    } else {
        let [active, succeeded, failed] =
            ["active", "succeeded", "failed"].map(|field| count(object, field));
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

/// For a changed pod whose kubelet keeps no `observedGeneration`. A runtime may add a registry or a tag to the name.
fn runs_old_image(pod: &Value) -> bool {
    let is_old = |container: &Value| {
        let report = pod["status"]["containerStatuses"]
            .list()
            .iter()
            .find(|report| report["name"] == container["name"]);
        let (wanted, running) = (
            container["image"].text(),
            report.map_or("", |report| report["image"].text()),
        );
        !wanted.contains('@')
            && !running.starts_with("sha256:")
            && !running
                .trim_end_matches(":latest")
                .ends_with(wanted.trim_end_matches(":latest"))
    };
    pod["metadata"]["generation"].as_i64() > Some(1)
        && pod["status"]["observedGeneration"].is_null()
        && pod["spec"]["containers"].list().iter().any(is_old)
}

fn claim(object: &Value) -> Health {
    match object["status"]["phase"].text() {
        "Bound" => Health::ready("it is bound"),
        "Lost" => Health::failing("it has lost its volume"),
        _ => Health::progressing("it is not bound"),
    }
}

/// Whether an unbound claim of this class only waits for a pod that uses it.
pub fn waits_for_consumer(claim: &Value, class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
        && claim["status"]["phase"] == "Pending"
        && !readiness::is_terminating(claim)
        && claim["spec"]["volumeName"].text().is_empty()
        && claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].is_null()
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
