//! Reads the replica counts of a custom resource, under the names that operators give them.

use serde_json::Value;

use super::Health;

/// The fields of a status that count the replicas that are ready.
pub const READY_COUNTS: [&str; 7] = [
    "readyReplicas",
    "availableReplicas",
    "readyInstances",
    "availableNodes",
    "numberReady",
    "currentHealthy",
    "ready",
];

/// The fields of a status that count the replicas that have the latest spec.
const UPDATED_COUNTS: [&str; 3] = [
    "updatedReplicas",
    "updatedReadyReplicas",
    "updatedNumberScheduled",
];

/// The fields of a status that say how many replicas there should be.
const WANTED_COUNTS: [&str; 8] = [
    "replicas",
    "instances",
    "size",
    "desiredReplicas",
    "expectedNodes",
    "desiredNumberScheduled",
    "expectedMachines",
    "desiredHealthy",
];

/// Compares the lowest count of ready or updated replicas with the number that is wanted. Returns
/// `None` if the object lacks either. `keeps_ready_replicas` says whether the controller keeps
/// `readyReplicas`, which Go leaves out when it is zero.
pub fn judge(object: &Value, keeps_ready_replicas: bool) -> Option<Health> {
    let status = &object["status"];
    let wanted = wanted_replicas(object)?;
    let mut ready = counts_in(status, &READY_COUNTS);
    if ready.is_empty() && keeps_ready_replicas && status["replicas"].is_i64() {
        ready.push(("readyReplicas", 0));
    }
    let updated = if keeps_old_replicas(&object["spec"]["updateStrategy"]) {
        Vec::new()
    } else {
        counts_in(status, &UPDATED_COUNTS)
    };
    let total = status["replicas"].as_i64();
    let has_old_replicas = updated.iter().any(|(_, count)| total > Some(*count));
    let (key, lowest) = ready
        .into_iter()
        .chain(updated)
        .min_by_key(|(_, count)| *count)?;
    let reason = format!("{key} is {lowest} of {wanted}");
    if lowest < wanted {
        Some(Health::progressing(reason))
    } else if has_old_replicas {
        Some(Health::progressing("its old replicas have yet to go"))
    } else {
        Some(Health::ready(reason))
    }
}

/// How many replicas there should be, by the spec or else by the status.
fn wanted_replicas(object: &Value) -> Option<i64> {
    let first_count =
        |holder: &Value, keys: &[&str]| keys.iter().find_map(|key| holder[key].as_i64());
    first_count(&object["spec"], &["replicas", "instances"])
        .or_else(|| first_count(&object["status"], &WANTED_COUNTS))
}

/// Those of `keys` that hold an integer in `status`, each with its value.
fn counts_in(status: &Value, keys: &[&'static str]) -> Vec<(&'static str, i64)> {
    keys.iter()
        .filter_map(|key| Some((*key, status[key].as_i64()?)))
        .collect()
}

/// Whether the update strategy leaves some replicas as they are, by a partition or by `OnDelete`.
fn keeps_old_replicas(strategy: &Value) -> bool {
    let is_set = |partition: &Value| !partition.is_null() && *partition != 0;
    is_set(&strategy["partition"])
        || is_set(&strategy["rollingUpdate"]["partition"])
        || strategy["type"] == "OnDelete"
}
