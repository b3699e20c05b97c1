//! Turns the result of a merge into what the server stores for a built-in kind.
//!
//! The server drops nulls and zeroes, fills in defaults and respells quantities. A default is put in
//! only where the live object has it, so what a write leaves alone always compares as equal.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::crd_zeroes::is_zero;
use super::defaults::Field;
use super::field_set::{self, Keying};
use super::published::QUANTITY;
use crate::cel::same_quantity;
use crate::crd::schema;
use crate::model::json::{Json, same};

/// Gives `value` its stored form. `live` is null where the live object has nothing, and `schema` is
/// null if the server publishes none.
pub(super) fn settle(value: &mut Value, live: &Value, schema: &Value, field: Field) {
    if same(value, live) {
        *value = live.clone();
    } else if value.is_array() {
        settle_items(value.list_mut(), live, schema, field);
    } else if !value.is_object() {
        settle_scalar(value, live, schema, field);
    } else if is_map(schema, field) {
        settle_entries(value, live, schema, field);
    } else if !is_free_form(schema, field) {
        settle_fields(value, live, schema, field);
    }
}

/// Whether the object's keys are data.
fn is_map(schema: &Value, field: Field) -> bool {
    if schema.is_null() {
        let names = "labels annotations data stringData matchLabels nodeSelector";
        return names.split(' ').any(|name| name == field.name) || holds_quantities(field.name);
    }
    schema["additionalProperties"].is_object()
}

/// Whether a field of this name is a map of quantities, for a server that publishes no schema.
fn holds_quantities(name: &str) -> bool {
    matches!(name, "limits" | "requests" | "hard")
}

/// Whether the server keeps the object as it is written.
fn is_free_form(schema: &Value, field: Field) -> bool {
    let is_crd_version = field.kind == "CustomResourceDefinition" && field.name == "versions";
    is_crd_version || schema["type"] == "object" && schema["properties"].is_null()
}

fn settle_scalar(value: &mut Value, live: &Value, schema: &Value, field: Field) {
    let is_quantity =
        schema["format"] == QUANTITY || schema.is_null() && holds_quantities(field.parent);
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    if is_quantity && live.is_string() && same_quantity(&text, live.text()) {
        *value = live.clone();
    }
}

fn settle_items(items: &mut [Value], live: &Value, schema: &Value, field: Field) {
    let keying = Keying::declared(schema);
    let identify = |item: &Value, index: usize| match &keying {
        Some(keying) => keying.identify(item, field_set::key_default),
        None => index.into(),
    };
    let mut live_items = HashMap::new();
    for (index, item) in live.list().iter().enumerate() {
        live_items.insert(identify(item, index), item);
    }
    for (index, item) in items.iter_mut().enumerate() {
        if item.is_null() && schema["items"]["type"] == "string" {
            *item = "".into();
        }
        let live_item = live_items
            .get(&identify(item, index))
            .copied()
            .unwrap_or(&Value::Null);
        settle(item, live_item, &schema["items"], field);
    }
}

fn settle_entries(map: &mut Value, live: &Value, schema: &Value, field: Field) {
    let values = &schema["additionalProperties"];
    for (key, value) in map.as_object_mut().into_iter().flatten() {
        if value.is_null() {
            *value = if values["format"] == QUANTITY {
                "0"
            } else {
                ""
            }
            .into();
        }
        settle(
            value,
            &live[key],
            values,
            Field {
                parent: field.name,
                name: "",
                ..field
            },
        );
    }
}

fn settle_fields(object: &mut Value, live: &Value, schema: &Value, outer: Field) {
    let describe = |name| {
        let field = Field {
            parent: outer.name,
            name,
            ..outer
        };
        (field, schema::field(schema, name).unwrap_or(&Value::Null))
    };
    let Value::Object(written) = object.take() else {
        return;
    };
    *object = json!({});
    for (name, mut value) in written {
        let field = Field {
            parent: outer.name,
            name: &name,
            ..outer
        };
        let schema = schema::field(schema, &name).unwrap_or(&Value::Null);
        let is_as_stored = live.get(&name) == Some(&value);
        settle(&mut value, &live[&name], schema, field);
        if is_as_stored || !is_omitted(&value, schema, field) {
            object[&name] = value;
        }
    }
    for (name, stored) in live.entries() {
        if object.get(name).is_some() {
            continue;
        }
        let (field, schema) = describe(name);
        // The document gives a default for each field that Go always prints.
        let Some(mut default) = field
            .default(object, stored)
            .or(schema.get("default").cloned())
        else {
            continue;
        };
        if default.is_object() {
            settle(&mut default, stored, schema, field);
        }
        if default.is_object() || same(&default, stored) {
            object[name] = default;
        }
    }
}

fn is_omitted(value: &Value, schema: &Value, field: Field) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty() && is_map(schema, field),
        scalar => is_zero(scalar) && schema["default"] != *scalar && field.omits(scalar),
    }
}
