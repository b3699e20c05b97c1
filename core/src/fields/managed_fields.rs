//! Rewrites the entries of `metadata.managedFields` for a migration or a restore.

use serde_json::{Value, json};

use super::field_set;
use crate::model::json::Json;
use crate::model::metadata::Metadata;

/// Returns the object's `managedFields` with the `apiVersion` of each retired version replaced by
/// `current`, or none if no entry names a retired version.
pub fn replace_api_versions(
    object: &Value,
    is_retired: impl Fn(&str) -> bool,
    current: &str,
) -> Option<Value> {
    let entries = Metadata::of(object).managed_fields();
    let names_retired = |entry: &Value| {
        let version = entry["apiVersion"].text().rsplit('/').next();
        is_retired(version.unwrap_or_default())
    };
    if !entries.iter().any(names_retired) {
        return None;
    }
    let relabelled = entries.iter().cloned().map(|mut entry| {
        if names_retired(&entry) {
            entry.set(&["apiVersion"], current.into());
        }
        entry
    });
    Some(merge_duplicates(relabelled).into())
}

/// Returns the `managedFields` to set once `manager` has written a copy from a backup, whose
/// entries were `former`. That manager then owns only what it did before, and the others own again
/// what they did.
pub fn restored(live: &Value, former: &Value, manager: &str) -> Value {
    let is_ours =
        |entry: &Value| entry["manager"] == manager && entry["subresource"].text().is_empty();
    let others = Metadata::of(live)
        .managed_fields()
        .iter()
        .filter(|entry| !is_ours(entry));
    let entries = merge_duplicates(others.chain(former.list()).cloned());
    // The server ignores an empty list.
    if entries.is_empty() {
        json!([{}])
    } else {
        entries.into()
    }
}

/// Joins the entries that look alike to the server, which would keep only one of them. It tells
/// updates apart by their version, but not applies.
pub(super) fn merge_duplicates(entries: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut merged: Vec<Value> = Vec::new();
    for entry in entries {
        let is_duplicate = |other: &&mut Value| {
            ["manager", "operation", "subresource"]
                .iter()
                .all(|key| other[key] == entry[key])
                && (entry["operation"] == "Apply" || other["apiVersion"] == entry["apiVersion"])
        };
        match merged.iter_mut().find(is_duplicate) {
            Some(first) => field_set::union(&mut first["fieldsV1"], &entry["fieldsV1"]),
            None => merged.push(entry),
        }
    }
    merged
}
