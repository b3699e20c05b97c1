//! Recognises the values that the server stores in another form than they were written in.
//!
//! The server adds defaults, drops zero values and rewrites quantities. Where the live value is
//! what it would make of the written one, a prediction must show no change.

use std::collections::HashMap;

use serde_json::Value;

use super::crd_zeroes::is_zero;
use super::field_set;
use super::merge::Owned;
use crate::cel::same_quantity;
use crate::crd::schema::{self, pruning};
use crate::model::json::{Json, same};

/// The defaults that the server puts inside built-in values that are owned as a whole, as JSON.
const DEFAULTS: [(&str, &str); 17] = [
    ("allocationMode", "\"ExactCount\""),
    ("count", "1"),
    ("matchPolicy", "\"Equivalent\""),
    ("conditions", "{}"),
    ("protocol", "\"TCP\""),
    ("apiVersion", "\"v1\""),
    ("kind", "\"PersistentVolumeClaim\""),
    ("volumeMode", "\"Filesystem\""),
    ("status", "{\"phase\":\"Pending\"}"),
    ("creationTimestamp", "null"),
    ("apiGroup", "\"rbac.authorization.k8s.io\""),
    ("scope", "\"*\""),
    ("divisor", "\"0\""),
    ("expirationSeconds", "3600"),
    ("name", "\"\""),
    ("resources", "{}"),
    ("securityContext", "{}"),
];
/// The maps whose values are quantities.
const QUANTITIES: [&str; 9] = [
    "limits",
    "requests",
    "hard",
    "capacity",
    "max",
    "min",
    "default",
    "defaultRequest",
    "podFixed",
];

/// Rewrites the values of a manifest to the form that the live object has them in.
#[derive(Clone, Copy)]
pub struct Respelling {
    /// Whether the object is of a built-in kind, which the server stores in a typed struct.
    pub is_built_in: bool,
}

impl Respelling {
    /// Gives `written` the live form wherever the server would. A Secret's `stringData` has no live
    /// form, and is left alone. `names` are the names of the parent field and of this one.
    pub fn match_live(
        self,
        written: &mut Value,
        live: &Value,
        owned: Owned,
        schema: &Value,
        names: [&str; 2],
    ) {
        let keying = owned.keying();
        if owned.is_whole() || !written.is_object() && keying.is_none() {
            pruning::apply_defaults(schema, written);
            if same(written, live) {
                *written = live.clone();
            } else if self.is_built_in {
                respell_whole(written, live, names);
            }
            return;
        }
        match (written, keying) {
            (Value::Array(items), Some(keying)) => {
                let identify = |item: &Value| keying.identify(item, field_set::key_default);
                let keys = owned.items();
                let live_items: HashMap<_, _> = live
                    .list()
                    .iter()
                    .map(|item| (identify(item), item))
                    .collect();
                for item in items {
                    let identity = identify(item);
                    if let Some(live_item) = live_items.get(&identity)
                        && let Some(key) = keys.get(&identity)
                    {
                        self.match_live(item, live_item, owned.below(key), &schema["items"], names);
                    }
                }
            }
            (Value::Object(fields), _) if names != ["", "stringData"] => {
                let [_, parent] = names;
                let is_typed = self.is_built_in || parent == "metadata";
                fields.retain(|name, field| {
                    let owned = owned.below(&format!("f:{name}"));
                    // We wrote a zero there before, and the server did not keep it.
                    let is_unstored = is_typed
                        && live.get(name).is_none()
                        && (is_null_or_empty_list(field)
                            || is_zero(field) && owned.ours.is_object());
                    let schema = schema::field(schema, name).unwrap_or(&Value::Null);
                    self.match_live(field, &live[name], owned, schema, [parent, name]);
                    !is_unstored
                });
            }
            _ => {}
        }
    }
}

fn is_null_or_empty_list(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn is_default(key: &str, value: &Value) -> bool {
    DEFAULTS.iter().any(|(known, json)| {
        *known == key && serde_json::from_str::<Value>(json).is_ok_and(|default| default == *value)
    })
}

/// Respells a value that is replaced as a whole. It gets its defaults again, so only the parts that
/// were edited differ.
fn respell_whole(written: &mut Value, live: &Value, [parent, name]: [&str; 2]) {
    if is_stored_as(written, live, [parent, name]) {
        *written = live.clone();
        return;
    }
    match (written, live) {
        (Value::Array(items), Value::Array(live_items)) => {
            for (item, live_item) in items.iter_mut().zip(live_items) {
                respell_whole(item, live_item, [parent, name]);
            }
        }
        (Value::Object(fields), Value::Object(live_fields)) => {
            fields.retain(|key, field| {
                live_fields.contains_key(key) || !is_null_or_empty_list(field)
            });
            for (key, live_field) in live_fields {
                if let Some(field) = fields.get_mut(key) {
                    respell_whole(field, live_field, [name, key]);
                } else if is_default(key, live_field) {
                    fields.insert(key.clone(), live_field.clone());
                }
            }
        }
        _ => {}
    }
}

/// Whether the server stores a built-in kind's `written` as `live`.
fn is_stored_as(written: &Value, live: &Value, [parent, name]: [&str; 2]) -> bool {
    match (written, live) {
        (Value::Object(_), Value::Object(_)) => is_object_stored_as(written, live, name),
        (Value::Array(written), Value::Array(live)) => {
            written.len() == live.len()
                && written
                    .iter()
                    .zip(live)
                    .all(|(written, live)| is_stored_as(written, live, [parent, name]))
        }
        // An empty selector and no selector mean opposite things, and so may zero replicas and
        // none.
        (Value::Null, _) => is_null_or_empty_list(live) || live == "" || is_default(name, live),
        (_, Value::String(stored)) if is_quantity(parent, name) => match written {
            Value::String(text) => text == stored || same_quantity(text, stored),
            other => same_quantity(&other.to_string(), stored),
        },
        _ => same(written, live),
    }
}

fn is_object_stored_as(written: &Value, live: &Value, name: &str) -> bool {
    // A LimitRange takes its defaults from its bounds.
    let is_derived = |key: &str, value: &Value| {
        matches!(key, "default" | "defaultRequest")
            && ["max", "min", "default"]
                .iter()
                .any(|other| *other != key && live[other] == *value)
    };
    let is_kept = |(key, value): (&String, &Value)| match live.get(key) {
        Some(stored) => {
            is_stored_as(value, stored, [name, key]) || value == "" && is_default(key, stored)
        }
        None => is_null_or_empty_list(value) || value == "" && key != "value",
    };
    let is_accounted_for = |(key, value): (&String, &Value)| {
        written.get(key).is_some()
            || is_default(key, value)
            || is_derived(key, value)
            || name.starts_with("match") && value.is_null_or_empty()
    };
    written.entries().all(is_kept) && live.entries().all(is_accounted_for)
}

fn is_quantity(parent: &str, name: &str) -> bool {
    QUANTITIES.contains(&parent)
        || matches!(name, "sizeLimit" | "divisor" | "averageValue" | "capacity")
}
