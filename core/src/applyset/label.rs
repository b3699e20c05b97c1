//! Keeps an apply without `--applyset` from changing which set an object is in.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::PART_OF;
use crate::fields::ownership::Ownership;
use crate::json::Json;
use crate::manifest::Object;

const PATH: &[&str] = &["metadata", "labels", PART_OF];

/// The managers that own the set's label on a live object. A label makes a member only if one of the set's wrote it.
pub fn label_managers(live: &ObjectMeta) -> Vec<&str> {
    let (key, mut managers) = (format!("f:{PART_OF}"), Vec::new());
    for entry in live.managed_fields.iter().flatten() {
        if entry.fields_v1.as_ref().is_some_and(|fields| fields.0.at(&["f:metadata", "f:labels", &key]).is_object()) {
            managers.extend(entry.manager.as_deref());
        }
    }
    managers
}

/// Takes the label out of a manifest, such as one that was exported from a cluster.
pub fn drop_label(object: &mut Object) {
    if object.mentions(PART_OF) {
        object.edit(|value| value.unset(PATH));
    }
}

/// Makes a write leave the label of `live` as it is, and with the manager that has it. `ownership` is that of a
/// server-side apply by `manager`.
pub fn keep_label(body: &mut Value, live: &Value, manager: &str, ownership: Option<&mut Ownership>) {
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
