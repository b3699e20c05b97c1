//! What stops the write of a StatefulSet: a field that left its manifest would scale it down, and
//! claims would go.

use serde_json::Value;

use crate::fields::{simulate, update};
use crate::input::manifest::Object;
use crate::model::json::Json;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Severity};
use crate::observed::retention;

const REPLICAS: &[&str] = &["spec", "replicas"];
const FIRST_ORDINAL: &[&str] = &["spec", "ordinals", "start"];

/// Whether the live object must be read before the first write, for [`objection_to_update`].
pub fn needs_live(manifest: &Object) -> bool {
    manifest.id.is("apps", "StatefulSet")
}

/// Why the manifest may not be written over `live`. A number that the manifest writes out is meant,
/// and passes.
pub fn objection_to_update(
    manifest: &Object,
    live: &Value,
    writing: &WriteOptions,
) -> Option<Problem> {
    if !needs_live(manifest) || writing.strategy == Strategy::Create {
        return None;
    }
    let update = update::prepare(manifest.value(), live, writing);
    let after = simulate::result(writing.strategy, &update, live);
    if retention::deleted_templates(&after, "whenScaled").is_empty() {
        return None;
    }
    dropped_field(
        live,
        &after,
        "their claims would be deleted with them, under whenScaled: Delete",
    )
}

/// Why the manifest may not be written by a user who cannot read the live object.
pub fn objection_to_unseen_update(manifest: &Object, writing: &WriteOptions) -> Option<Problem> {
    if !needs_live(manifest) || writing.strategy == Strategy::Create {
        return None;
    }
    let value = manifest.value();
    let keeps_claims =
        value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Retain";
    if !value.at(REPLICAS).is_null()
        || keeps_claims
        || value["spec"]["volumeClaimTemplates"].is_null_or_empty()
    {
        return None;
    }
    let cause =
        "it has no spec.replicas, and the live one cannot be read: a scale-down may delete claims";
    Some(refusal(cause).hint("allow this user to get it, or set spec.replicas in the manifest"))
}

/// Why `live` may not be deleted and created again. A new object has nothing that its manifest
/// lacks.
pub fn objection_to_recreation(manifest: &Object, live: &Value) -> Option<Problem> {
    if !needs_live(manifest) {
        return None;
    }
    dropped_field(live, &manifest.value(), "perhaps their claims too")
}

/// A refusal, if pods would go because `after` lacks a field that decides which ordinals exist.
fn dropped_field(live: &Value, after: &Value, loss: &str) -> Option<Problem> {
    let replicas = live.at(REPLICAS).as_i64().unwrap_or(1);
    let first = live.at(FIRST_ORDINAL).as_i64().unwrap_or(0);
    if replicas > 1 && after.at(REPLICAS).is_null() {
        let cause = format!(
            "it has {replicas} replicas, and without spec.replicas would have 1: pods \
             would go, and {loss}"
        );
        let hint = format!(
            "set spec.replicas: {replicas} in the manifest, and remove it again once an \
             autoscaler owns the field"
        );
        return Some(refusal(&cause).hint(hint));
    }
    if replicas > 0 && first > 0 && after.at(FIRST_ORDINAL).is_null() {
        let cause = format!(
            "its ordinals start at {first}, and would start at 0: pods would go, and {loss}"
        );
        return Some(
            refusal(&cause).hint(format!("set spec.ordinals.start: {first} in the manifest")),
        );
    }
    None
}

fn refusal(cause: &str) -> Problem {
    Problem::new(Severity::Refusal, "it would be scaled down").cause(cause)
}

/// A warning, if a recreated StatefulSet would not take over the pods of `live`.
pub fn unadopted_pods(manifest: &Object, live: &Value) -> Option<Problem> {
    let pod_labels = &live["spec"]["template"]["metadata"]["labels"];
    let new = manifest.value();
    let mut selector = new["spec"]["selector"]["matchLabels"].entries();
    if selector.all(|(key, value)| pod_labels[key] == *value) {
        return None;
    }
    let warning =
        manifest.warning("will not adopt its pods, which its new selector does not match");
    Some(warning.hint("give them the new labels, or delete them; their claims stay"))
}
