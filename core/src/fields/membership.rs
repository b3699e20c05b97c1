//! Keeps a write from changing an ApplySet's membership by accident, as a plain apply of a member
//! or the restore of a parent could.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::ownership::Ownership;
use crate::input::applyset::{KINDS, MANAGERS, NAMESPACES, names};
use crate::model::annotations::{PARENT_ID, PART_OF};
use crate::model::json::Json;
use crate::model::metadata::Metadata;

const PATH: &[&str] = &["metadata", "labels", PART_OF];

/// Lists the managers that own the set's `part-of` label on a live object. The label makes the
/// object a member only if one of the set's managers wrote it.
pub fn label_managers(live: &ObjectMeta) -> Vec<&str> {
    let key = format!("f:{PART_OF}");
    let mut managers = Vec::new();
    for entry in live.managed_fields.iter().flatten() {
        if let Some(fields) = &entry.fields_v1
            && fields.0.at(&["f:metadata", "f:labels", &key]).is_object()
        {
            managers.extend(entry.manager.as_deref());
        }
    }
    managers
}

/// Makes a write leave the `part-of` label of `live` as it is, and with the manager that has it.
/// `ownership` is that of a server-side apply by `manager`, and none for any other write.
pub fn keep_label(
    body: &mut Value,
    live: &Value,
    manager: &str,
    ownership: Option<&mut Ownership>,
) {
    let label = live.at(PATH);
    if label.is_null() {
        return;
    }
    let Some(ownership) = ownership else {
        // An update that leaves a value alone does not come to own it.
        body.set(PATH, label.clone());
        return;
    };
    let metadata: ObjectMeta = serde_json::from_value(live["metadata"].clone()).unwrap_or_default();
    let managers = label_managers(&metadata);
    if managers.contains(&manager) {
        body.set(PATH, label.clone());
    } else if let Some(keeper) = managers.first() {
        ownership.hand_over(PATH, live, keeper);
    }
}

/// Adds the kinds, namespaces and managers that a live ApplySet parent lists to its copy from a
/// backup. What has joined the set since the backup must stay listed.
pub fn keep_listed(copy: &mut Value, live: &Value) {
    let id = Metadata::of(live).label(PARENT_ID);
    if id.is_none() || Metadata::of(copy).label(PARENT_ID) != id {
        return;
    }
    for key in [KINDS, NAMESPACES, MANAGERS] {
        let path = ["metadata", "annotations", key];
        let in_copy = copy.at(&path).text();
        let in_live = live.at(&path).text();
        let both = if key == MANAGERS {
            let lists = [in_copy, in_live]
                .into_iter()
                .filter_map(|text| serde_json::from_str::<Vec<String>>(text).ok());
            json!(BTreeSet::from_iter(lists.flatten())).to_string()
        } else {
            Vec::from_iter(&names(in_copy) | &names(in_live)).join(",")
        };
        if !in_live.is_empty() {
            copy.set(&path, both.into());
        }
    }
}
