//! Keeps a write from changing a set by accident: a plain apply of a member, or the restore of a parent.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::ownership::Ownership;
use crate::input::applyset::{KINDS, MANAGERS, NAMESPACES, names};
use crate::model::annotations::{PARENT_ID, PART_OF};
use crate::model::json::Json;

const PATH: &[&str] = &["metadata", "labels", PART_OF];

/// The managers that own the set's label on a live object. A label makes a member only if one of the set's wrote it.
pub fn label_managers(live: &ObjectMeta) -> Vec<&str> {
    let (key, mut managers) = (format!("f:{PART_OF}"), Vec::new());
    for entry in live.managed_fields.iter().flatten() {
        if entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| fields.0.at(&["f:metadata", "f:labels", &key]).is_object())
        {
            managers.extend(entry.manager.as_deref());
        }
    }
    managers
}

/// Makes a write leave the label of `live` as it is, and with the manager that has it. `ownership` is that of a
/// server-side apply by `manager`.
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
        return body.set(PATH, label.clone());
    };
    let metadata: ObjectMeta = serde_json::from_value(live["metadata"].clone()).unwrap_or_default();
    let managers = label_managers(&metadata);
    if managers.contains(&manager) {
        body.set(PATH, label.clone());
    } else if let Some(keeper) = managers.first() {
        ownership.spare(PATH, live, keeper);
    }
}

/// For a copy of a parent from a backup: what has joined the set since must stay listed.
pub fn keep_listed(copy: &mut Value, live: &Value) {
    let id = &live["metadata"]["labels"][PARENT_ID];
    if id.is_null() || copy["metadata"]["labels"][PARENT_ID] != *id {
        return;
    }
    for key in [KINDS, NAMESPACES, MANAGERS] {
        let path = ["metadata", "annotations", key];
        let texts = [copy.at(&path).text(), live.at(&path).text()];
        let both = if key == MANAGERS {
            let lists = texts
                .iter()
                .filter_map(|text| serde_json::from_str::<Vec<String>>(text).ok());
            json!(BTreeSet::from_iter(lists.flatten())).to_string()
        } else {
            Vec::from_iter(&names(texts[0]) | &names(texts[1])).join(",")
        };
        if !texts[1].is_empty() {
            copy.set(&path, both.into());
        }
    }
}
