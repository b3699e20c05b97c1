//! Keeps the values that a manifest leaves for someone else to fill in: a Secret's empty keys, and
//! the `replicas` of a workload that has an autoscaler.

use std::collections::BTreeSet;

use serde_json::Value;

use super::field_set;
use super::ownership::{KEEPER, Ownership};
use crate::input::manifest::Object;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Sample, Severity};
use crate::model::secret::VALUE_MAPS;

const REPLICAS: &[&str] = &["spec", "replicas"];

/// Makes a write leave alone each key that is empty in the manifest and that another manager has
/// filled. `ownership` is that of an apply.
pub fn keep_secret_values(
    body: &mut Value,
    live: &Value,
    writing: &WriteOptions,
    mut ownership: Option<&mut Ownership>,
) {
    for key in filled_by_others(body, live, writing) {
        for map in VALUE_MAPS {
            body.unset(&[map, key]);
        }
        let would_be_removed = match &mut ownership {
            Some(ownership) => {
                give_back(ownership, key, live, writing);
                ownership.is_ours(&["data", key]) && !ownership.is_theirs(&["data", key])
            }
            None => writing.strategy == Strategy::Replace,
        };
        if would_be_removed {
            body.set(&["data", key], live["data"][key].clone());
        }
    }
}

/// The keys that the manifest has empty, and whose live value is not our manager's alone.
fn filled_by_others<'a>(body: &Value, live: &'a Value, writing: &WriteOptions) -> Vec<&'a str> {
    let mut keys = Vec::new();
    for (key, value) in live["data"].entries() {
        if value == "" || !is_empty(body, key) {
            continue;
        }
        let owners =
            BTreeSet::from_iter(VALUE_MAPS.iter().flat_map(|map| owners(live, &[map, key])));
        if owners != BTreeSet::from([writing.field_manager.as_str()]) {
            keys.push(key.as_str());
        }
    }
    keys
}

/// The managers that own a field of the live object.
fn owners<'a>(live: &'a Value, path: &[&str]) -> Vec<&'a str> {
    let entries = Metadata::of(live).managed_fields().iter();
    let owning = entries.filter(|entry| field_set::descend(&entry["fieldsV1"], path).is_object());
    owning.map(|entry| entry["manager"].text()).collect()
}

/// Keeps the key from becoming ours by `--take-over`, or by the adoption of client-side apply's fields.
/// The next apply would empty it.
fn give_back(ownership: &mut Ownership, key: &str, live: &Value, writing: &WriteOptions) {
    for map in VALUE_MAPS {
        if !owners(live, &[map, key]).contains(&writing.field_manager.as_str()) {
            ownership.hand_over(&[map, key], live, KEEPER);
        }
    }
}

/// Whether the manifest of a Secret has a key with no value, which someone may fill at any moment.
pub fn has_empty_value(secret: &Value) -> bool {
    VALUE_MAPS
        .iter()
        .flat_map(|map| secret[map].entries())
        .any(|(key, _)| is_empty(secret, key))
}

/// Why the Secret may not be deleted and created again.
pub fn objection_to_recreation(
    manifest: &Object,
    live: &Value,
    writing: &WriteOptions,
) -> Option<Problem> {
    if !manifest.id.is("", "Secret") {
        return None;
    }
    let keys = Sample::from_iter(filled_by_others(&manifest.value(), live, writing));
    if keys.count == 0 {
        return None;
    }
    let problem = Problem::new(Severity::Refusal, "it would lose values").cause(format!(
        "another manager has filled in {keys}, which its manifest has empty"
    ));
    Some(problem.hint("undo the change, or delete it with kubectl if they will be filled in again"))
}

/// Why a user who cannot read the Secret may not overwrite it.
pub fn objection_to_unseen_update(manifest: &Object, writing: &WriteOptions) -> Option<Problem> {
    let overwrites = writing.forces(&manifest.id) && writing.strategy == Strategy::ServerSide;
    if !overwrites || !manifest.id.is("", "Secret") || !has_empty_value(&manifest.value()) {
        return None;
    }
    let problem = Problem::new(Severity::Refusal, "it could lose values").cause(
        "it has empty values, and the live one, where they may be filled in, cannot be read",
    );
    Some(problem.hint("allow this user to get it, or take the empty keys out of the manifest"))
}

/// Whether the Secret's manifest has the key with no value. `stringData` wins over `data`.
fn is_empty(secret: &Value, key: &str) -> bool {
    let written = secret["stringData"].get(key).or(secret["data"].get(key));
    written.is_some_and(|value| value.is_null() || value == "")
}

/// Repeats the live count in a manifest that has none, for as long as the write would otherwise
/// reset it to 1. That ends when the autoscaler first scales. Returns whether it did.
pub fn keep_replicas(
    body: &mut Value,
    live: &Value,
    writing: &WriteOptions,
    ownership: Option<&Ownership>,
) -> bool {
    let would_be_reset = match ownership {
        Some(ownership) => ownership.is_ours(REPLICAS) && !ownership.is_theirs(REPLICAS),
        None => writing.strategy == Strategy::Replace,
    };
    if !would_be_reset || !body.at(REPLICAS).is_null() || live.at(REPLICAS).is_null() {
        return false;
    }
    body.set(REPLICAS, live.at(REPLICAS).clone());
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::{simulate, update};
    use crate::testing::yaml;

    #[test]
    fn an_empty_value_replaces_only_one_of_our_own() {
        for (owners, take_over, strategy, expected) in [
            ("me:data", "", Strategy::ServerSide, ""),
            ("other:data", "", Strategy::ServerSide, "a2V5"),
            ("other:data", "other", Strategy::ServerSide, "a2V5"),
            ("me:data other:stringData", "", Strategy::ServerSide, "a2V5"),
            ("me:stringData other:data", "", Strategy::ServerSide, "a2V5"),
            ("other:data", "", Strategy::Replace, "a2V5"),
            ("other:data", "", Strategy::Merge, "a2V5"),
            ("me:data", "", Strategy::Merge, ""),
            (
                "kubectl-client-side-apply:data",
                "",
                Strategy::ServerSide,
                "a2V5",
            ),
        ] {
            let manifest =
                yaml("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: ''}}");
            let entries = owners.split(' ').map(|owner| {
                let (manager, map) = owner.split_once(':').unwrap();
                json!({"manager": manager, "operation": "Apply", "fieldsV1": {format!("f:{map}"): {"f:k": {}}}})
            });
            let mut live = manifest.clone();
            live["data"]["k"] = "a2V5".into();
            live["metadata"]["managedFields"] = entries.collect();
            let writing = WriteOptions {
                strategy,
                field_manager: "me".into(),
                take_over: vec![take_over.into()],
                ..WriteOptions::default()
            };
            let after =
                simulate::result(strategy, &update::prepare(manifest, &live, &writing), &live);
            assert_eq!(
                after["data"]["k"], expected,
                "{owners} {take_over} {strategy:?}"
            );
        }
    }
}
