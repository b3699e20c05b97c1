//! The keywords and types of a structural schema.

pub(super) mod constraints;
pub mod formats;
pub mod lint;
pub mod pruning;
pub mod validate;

use serde_json::Value;

use crate::model::json::Json;

/// The keyword that turns pruning off for a node's undeclared fields.
pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
/// The keyword that marks a node as a whole object, with `apiVersion`, `kind` and `metadata`.
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
/// The keyword that lets a value be an integer or a string.
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
/// The keyword that says how a list is merged: `atomic`, `set` or `map`.
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
/// The keyword that names the key fields of a `map` list's items.
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
/// How the error ends for an item that a set or a keyed list has twice.
pub const DUPLICATE_ENTRY: &str = "is a duplicate entry";
/// The keyword that holds a node's CEL rules.
pub const RULES: &str = "x-kubernetes-validations";

/// Returns the schema of a field, from `properties` or else from `additionalProperties`.
pub fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"]
        .get(key)
        .or(additional_properties(schema))
}

/// Returns `additionalProperties` if it is a schema, and none if it is a boolean or absent.
pub(super) fn additional_properties(schema: &Value) -> Option<&Value> {
    let extra = &schema["additionalProperties"];
    if extra.is_object() { Some(extra) } else { None }
}

/// Names a value's JSON type for a message: "a string", "an array" and so on.
pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

/// Returns a schema's `type`, or "int-or-string", or "any" if it declares none.
pub fn declared_type(schema: &Value) -> &str {
    if schema[INT_OR_STRING] == true {
        "int-or-string"
    } else {
        schema["type"].as_str().unwrap_or("any")
    }
}

/// Whether the value has the type that the schema declares, or is a null that it allows.
pub fn fits_type(schema: &Value, value: &Value) -> bool {
    if value.is_null() && schema["nullable"] == true {
        return true;
    }
    match declared_type(schema) {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.is_i64(),
        "int-or-string" => value.is_i64() || value.is_string(),
        _ => true,
    }
}

/// Yields the schemas of a node's fields and items.
pub fn children_mut(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let nodes = schema.as_object_mut().into_iter().flatten();
    nodes.flat_map(|(keyword, child)| match (keyword.as_str(), child) {
        ("properties", Value::Object(fields)) => fields.values_mut().collect(),
        ("items" | "additionalProperties", child @ Value::Object(_)) => vec![child],
        _ => Vec::new(),
    })
}

/// Makes a schema keep unknown fields at every level, as `spec.preserveUnknownFields` does for a
/// whole CRD.
pub fn open(schema: &mut Value) {
    fn walk(node: &mut Value) {
        let holds_fields = matches!(declared_type(node), "object" | "any");
        if holds_fields && !node["additionalProperties"].is_object() {
            // A boolean there would prune inside each value.
            node.unset(&["additionalProperties"]);
            node.set(&[PRESERVE], true.into());
        }
        for child in children_mut(node) {
            walk(child);
        }
    }
    // The server allows no extension on the root's metadata.
    let metadata = schema.unset(&["properties", "metadata"]);
    walk(schema);
    if let Some(metadata) = metadata {
        schema.set(&["properties", "metadata"], metadata);
    }
}
