//! Keeps the values that a manifest leaves for someone else to fill in: a Secret's empty keys, and
//! the `replicas` of a workload that has an autoscaler.

use serde_json::Value;

use super::ownership::{KEEPER, Ownership};
use crate::model::json::Json;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::secret::VALUE_MAPS;

const REPLICAS: &[&str] = &["spec", "replicas"];

/// Makes a write leave alone each key that is empty in the manifest and that another manager has
/// filled. `ownership` is that of an apply. Returns whether a live value was copied into `body`.
pub fn keep_secret_values(
    body: &mut Value,
    live: &Value,
    writing: &WriteOptions,
    mut ownership: Option<&mut Ownership>,
) -> bool {
    let mut has_copied = false;
    // Who has filled a key does not change with --take-over.
    let filled_by = Ownership::of(live, &writing.field_manager);
    for (key, value) in live["data"].entries() {
        let is_in_either_map =
            |is_owned: &dyn Fn(&[&str]) -> bool| VALUE_MAPS.iter().any(|map| is_owned(&[map, key]));
        let is_ours = is_in_either_map(&|path| filled_by.is_ours(path));
        let is_theirs = is_in_either_map(&|path| filled_by.is_theirs(path));
        if value == "" || !is_empty(body, key) || (is_ours && !is_theirs) {
            continue;
        }
        for map in VALUE_MAPS {
            body.unset(&[map, key]);
        }
        let would_be_removed = match &mut ownership {
            Some(ownership) => {
                for map in VALUE_MAPS {
                    if !filled_by.is_ours(&[map, key]) {
                        ownership.hand_over(&[map, key], live, KEEPER);
                    }
                }
                ownership.is_ours(&["data", key]) && !ownership.is_theirs(&["data", key])
            }
            None => writing.strategy == Strategy::Replace,
        };
        if would_be_removed {
            body.set(&["data", key], value.clone());
            has_copied = true;
        }
    }
    has_copied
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
