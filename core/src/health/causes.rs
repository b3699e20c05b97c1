//! Why a workload is not ready, from its pods and from events.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_core::{Selector, SelectorExt};
use serde_json::Value;

use super::{Health, has_status};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::resource::{Resource, Target};

/// The pods and the events that may explain this object.
pub fn sources(id: &Identity) -> [Option<Target>; 2] {
    let namespace = id.namespace.as_deref().filter(|_| has_status(id));
    let has_pods = id.group() != "" || id.kind == "ReplicationController";
    [
        namespace
            .filter(|_| has_pods)
            .map(|name| Resource::pods().all_in(name)),
        namespace.map(|name| Resource::events().all_in(name)),
    ]
}

/// For a pod that is not ready.
pub fn of_pod(pod: &Value) -> String {
    let status = &pod["status"];
    let containers = status["initContainerStatuses"]
        .list()
        .iter()
        .chain(status["containerStatuses"].list());
    let unmet = status["conditions"]
        .list()
        .iter()
        .find(|one| one["type"] == "PodScheduled" && one["status"] == "False");
    let own = unmet.or(Some(status).filter(|status| status["reason"].is_string()));
    let worst = containers
        .filter_map(of_container)
        .max_by_key(|(weight, _)| *weight)
        .map(|(_, cause)| cause);
    own.map(reason_and_message)
        .or(worst)
        .unwrap_or_else(|| format!("it is {}", status["phase"].as_str().unwrap_or("Pending")))
}

/// The cause, and how much it tells.
fn of_container(container: &Value) -> Option<(u8, String)> {
    let (state, name) = (&container["state"], container["name"].text());
    let exit = |ended: &Value| {
        format!(
            "exit code {} ({})",
            ended["exitCode"],
            ended["reason"].text()
        )
    };
    let last = container["lastState"]
        .get("terminated")
        .map(|ended| format!("; last {}", exit(ended)))
        .unwrap_or_default();
    let (weight, cause) = match (&state["waiting"], &state["terminated"]) {
        _ if container["ready"] == true => return None,
        (_, ended) if ended["exitCode"] == 0 => return None,
        (_, ended @ Value::Object(_)) => (2, exit(ended)),
        (waiting, _) if waiting["reason"] == "PodInitializing" => (0, reason_and_message(waiting)),
        (waiting @ Value::Object(_), _) => (2, reason_and_message(waiting)),
        _ => (1, "it runs, and is not ready".into()),
    };
    Some((weight, format!("container {name}: {cause}{last}")))
}

fn reason_and_message(holder: &Value) -> String {
    let parts = [holder["reason"].text(), holder["message"].text().trim()];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

/// The unready pods of one namespace.
#[derive(Default)]
pub struct Pods(Vec<(BTreeMap<String, String>, String)>);

impl Pods {
    pub fn add(&mut self, pod: &Value) {
        let (status, metadata) = (&pod["status"], &pod["metadata"]);
        let is_ready = status["conditions"]
            .list()
            .iter()
            .any(|one| one["type"] == "Ready" && one["status"] == "True");
        if !is_ready && status["phase"] != "Succeeded" && metadata["deletionTimestamp"].is_null() {
            let labels = metadata["labels"]
                .entries()
                .map(|(key, value)| (key.clone(), value.text().into()));
            self.0.push((
                labels.collect(),
                format!("pod {}: {}", metadata["name"].text(), of_pod(pod)),
            ));
        }
    }

    /// The first few that the workload selects.
    pub fn of(&self, workload: &Value) -> Vec<String> {
        let selector = &workload["spec"]["selector"];
        let is_plain = selector.entries().all(|(_, value)| value.is_string());
        let selector = if is_plain {
            serde_json::json!({"matchLabels": selector})
        } else {
            selector.clone()
        };
        let selector = serde_json::from_value::<LabelSelector>(selector)
            .ok()
            .and_then(|one| Selector::try_from(one).ok());
        let Some(selector) = selector.filter(|selector| !selector.selects_all()) else {
            return Vec::new();
        };
        self.0
            .iter()
            .filter(|(labels, _)| selector.matches(labels))
            .map(|(_, cause)| cause.clone())
            .take(3)
            .collect()
    }
}

/// The last warning about each object of one namespace, by UID.
#[derive(Default)]
pub struct Warnings(HashMap<String, (String, String)>);

fn time(event: &Value) -> &str {
    event["lastTimestamp"]
        .as_str()
        .unwrap_or(event["metadata"]["creationTimestamp"].text())
}

impl Warnings {
    pub fn add(&mut self, event: &Value) {
        let last = self
            .0
            .entry(event["involvedObject"]["uid"].text().into())
            .or_default();
        if *last.0 <= *time(event) {
            *last = (time(event).into(), reason_and_message(event));
        }
    }

    pub fn of(&self, object: &Value) -> Option<String> {
        self.0
            .get(object["metadata"]["uid"].text())
            .map(|(_, cause)| format!("its last warning was {cause}"))
    }
}

/// How a Job ended that the cluster has since deleted, by the events about its name. `uid` is its own, if that was seen.
pub fn of_expired_job(events: &[Value], uid: Option<&str>) -> Option<Health> {
    let newest = events.iter().max_by_key(|event| time(event))?;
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
