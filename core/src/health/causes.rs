//! Explains why a workload is not ready, from its pods and from events.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use serde_json::Value;

use super::{Health, has_status, reason_and_message};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::resource::{Resource, Target};

/// How many of a workload's unready pods are described.
const MAX_PODS_SHOWN: usize = 3;

/// The collections that may explain this object: first the pods of its namespace, then the events.
/// Each is `None` if it cannot help.
pub fn sources(id: &Identity) -> [Option<Target>; 2] {
    let Some(namespace) = id.namespace.as_deref() else {
        return [None, None];
    };
    if !has_status(id) {
        return [None, None];
    }
    let has_pods = id.group() != "" || id.kind == "ReplicationController";
    let pods = if has_pods {
        Some(Resource::pods().collection_in(namespace))
    } else {
        None
    };
    [pods, Some(Resource::events().collection_in(namespace))]
}

/// Explains why a pod is not ready.
pub fn of_pod(pod: &Value) -> String {
    let status = &pod["status"];
    let unscheduled = status["conditions"]
        .list()
        .iter()
        .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False");
    if let Some(condition) = unscheduled {
        return reason_and_message(condition);
    }
    if status["reason"].is_string() {
        return reason_and_message(status);
    }
    let init_containers = status["initContainerStatuses"].list();
    let containers = status["containerStatuses"].list();
    let worst = init_containers
        .iter()
        .chain(containers)
        .filter_map(of_container)
        .max_by_key(|(trouble, _)| *trouble);
    match worst {
        Some((_, cause)) => cause,
        None => format!("it is {}", status["phase"].as_str().unwrap_or("Pending")),
    }
}

/// The ways in which a container is not ready, from the least telling to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Initializing,
    RunningUnready,
    NotRunning,
}

/// Explains why a container is not ready. Returns `None` if it is ready, or has succeeded.
fn of_container(container: &Value) -> Option<(Trouble, String)> {
    let waiting = &container["state"]["waiting"];
    let terminated = &container["state"]["terminated"];
    if container["ready"] == true || terminated["exitCode"] == 0 {
        return None;
    }
    let (trouble, cause) = if terminated.is_object() {
        (Trouble::NotRunning, describe_exit(terminated))
    } else if waiting["reason"] == "PodInitializing" {
        (Trouble::Initializing, reason_and_message(waiting))
    } else if waiting.is_object() {
        (Trouble::NotRunning, reason_and_message(waiting))
    } else {
        (Trouble::RunningUnready, "it runs, and is not ready".into())
    };
    let last_exit = match container["lastState"].get("terminated") {
        Some(terminated) => format!("; last {}", describe_exit(terminated)),
        None => String::new(),
    };
    let name = container["name"].text();
    Some((trouble, format!("container {name}: {cause}{last_exit}")))
}

fn describe_exit(terminated: &Value) -> String {
    let reason = terminated["reason"].text();
    format!("exit code {} ({reason})", terminated["exitCode"])
}

/// The unready pods of one namespace.
#[derive(Default)]
pub struct Pods(Vec<UnreadyPod>);

struct UnreadyPod {
    labels: BTreeMap<String, String>,
    cause: String,
}

impl Pods {
    /// Records a pod, unless it is ready, has succeeded or is being deleted.
    pub fn add(&mut self, pod: &Value) {
        let status = &pod["status"];
        let metadata = Metadata::of(pod);
        let is_ready = status["conditions"]
            .list()
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
        if is_ready || status["phase"] == "Succeeded" || metadata.is_terminating() {
            return;
        }
        let labels = pod["metadata"]["labels"]
            .entries()
            .map(|(key, value)| (key.clone(), value.text().into()))
            .collect();
        let cause = format!("pod {}: {}", metadata.name(), of_pod(pod));
        self.0.push(UnreadyPod { labels, cause });
    }

    /// Explains the first few unready pods that the workload's selector matches.
    pub fn of(&self, workload: &Value) -> Vec<String> {
        let Some(selector) = pod_selector(workload) else {
            return Vec::new();
        };
        if selector.selects_all() {
            return Vec::new();
        }
        self.0
            .iter()
            .filter(|pod| selector.matches(&pod.labels))
            .map(|pod| pod.cause.clone())
            .take(MAX_PODS_SHOWN)
            .collect()
    }
}

/// Parses `spec.selector`, which is either a LabelSelector or a plain map of labels.
fn pod_selector(workload: &Value) -> Option<Selector> {
    let selector = &workload["spec"]["selector"];
    let is_label_map = selector.entries().all(|(_, value)| value.is_string());
    let selector = if is_label_map {
        serde_json::json!({"matchLabels": selector})
    } else {
        selector.clone()
    };
    let selector: LabelSelector = serde_json::from_value(selector).ok()?;
    Selector::try_from(selector).ok()
}

/// The last warning about each object of one namespace, by UID.
#[derive(Default)]
pub struct Warnings(HashMap<String, Warning>);

#[derive(Default)]
struct Warning {
    time: String,
    cause: String,
}

/// When an event last occurred, as text that sorts by time.
fn last_seen(event: &Value) -> &str {
    event["lastTimestamp"]
        .as_str()
        .unwrap_or(event["metadata"]["creationTimestamp"].text())
}

impl Warnings {
    /// Records a warning event, unless a later one about the same object is known.
    pub fn add(&mut self, event: &Value) {
        let uid = event["involvedObject"]["uid"].text();
        let last = self.0.entry(uid.into()).or_default();
        if last.time.as_str() <= last_seen(event) {
            *last = Warning {
                time: last_seen(event).into(),
                cause: reason_and_message(event),
            };
        }
    }

    /// Words the last warning about `object`, if there is one.
    pub fn of(&self, object: &Value) -> Option<String> {
        let warning = self.0.get(Metadata::of(object).uid())?;
        Some(format!("its last warning was {}", warning.cause))
    }
}

/// Finds out how a Job ended that the cluster has since deleted, from the events about its name.
/// `uid` is the Job's UID, if that was seen. Otherwise the UID in the newest event is used.
pub fn of_expired_job(events: &[Value], uid: Option<&str>) -> Option<Health> {
    let newest = events.iter().max_by_key(|event| last_seen(event))?;
    let uid = uid.unwrap_or(newest["involvedObject"]["uid"].text());
    events
        .iter()
        .filter(|event| event["involvedObject"]["uid"] == uid)
        .find_map(|event| match event["reason"].text() {
            "Completed" => Some(Health::ready(
                "it completed, and its time to live has passed",
            )),
            "BackoffLimitExceeded"
            | "DeadlineExceeded"
            | "PodFailurePolicy"
            | "FailedIndexes"
            | "MaxFailedIndexesExceeded" => Some(Health::failed(reason_and_message(event))),
            _ => None,
        })
}
