//! Walks a value beside its structural schema: pruning, nulls and defaults, as the API server does them.

use serde_json::Value;

use crate::json::{Json, join};

pub const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const RULES: &str = "x-kubernetes-validations";

/// The schema of a field, if one is declared.
pub fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(Some(&schema["additionalProperties"]).filter(|extra| extra.is_object()))
}

/// Whether a field that is not declared survives.
pub fn keeps_unknown(schema: &Value) -> bool {
    schema[PRESERVE] == true || schema["additionalProperties"] == true
}

/// A resource has these three whatever its schema says.
pub fn is_implicit(schema: &Value, path: &str, key: &str) -> bool {
    (path.is_empty() || schema[EMBEDDED] == true) && matches!(key, "apiVersion" | "kind" | "metadata")
}

/// "a string", "an array" and so on.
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

pub fn declared_type(schema: &Value) -> &str {
    if schema[INT_OR_STRING] == true { "int-or-string" } else { schema["type"].as_str().unwrap_or("any") }
}

pub fn fits_type(schema: &Value, value: &Value) -> bool {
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

/// The schemas of a node's fields and items.
pub fn children_mut(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    let nodes = schema.as_object_mut().into_iter().flatten();
    nodes.flat_map(|(keyword, child)| match (keyword.as_str(), child) {
        ("properties", Value::Object(fields)) => fields.values_mut().collect(),
        ("items" | "additionalProperties", child @ Value::Object(_)) => vec![child],
        _ => Vec::new(),
    })
}

/// Makes a schema keep unknown fields at every level, as `spec.preserveUnknownFields` does for a whole CRD.
pub fn open(schema: &mut Value) {
    fn walk(node: &mut Value) {
        let holds_fields = matches!(declared_type(node), "object" | "any");
        if holds_fields && !node["additionalProperties"].is_object() {
            node.set(&[PRESERVE], true.into());
        }
        children_mut(node).for_each(walk);
    }
    // The server allows no extension on the root's metadata.
    let metadata = schema.unset(&["properties", "metadata"]);
    walk(schema);
    if let Some(metadata) = metadata {
        schema.set(&["properties", "metadata"], metadata);
    }
}

/// Removes the fields that the schema does not declare, and returns their paths.
pub fn prune(schema: &Value, value: &mut Value) -> Vec<String> {
    fn walk(schema: &Value, value: &mut Value, path: &str, open_list: bool, unknown: &mut Vec<String>) {
        let open = open_list || keeps_unknown(schema);
        match value {
            Value::Object(map) => map.retain(|key, child| match field(schema, key) {
                _ if is_implicit(schema, path, key) => true,
                Some(declared) => {
                    walk(declared, child, &join(path, key), false, unknown);
                    true
                }
                None if open || !matches!(declared_type(schema), "object" | "any") => true,
                None => {
                    unknown.push(join(path, key));
                    false
                }
            }),
            Value::Array(items) if schema["items"].is_object() => {
                for (index, item) in items.iter_mut().enumerate() {
                    walk(&schema["items"], item, &format!("{path}[{index}]"), open, unknown);
                }
            }
            _ => {}
        }
    }
    let mut unknown = Vec::new();
    walk(schema, value, "", false, &mut unknown);
    unknown
}

/// Drops each null field that is declared and not nullable. With no schema at hand, drops every null field.
pub fn drop_nulls(schema: Option<&Value>, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            let declared = schema.map(|schema| field(schema, key));
            if declared == Some(None) {
                return true;
            }
            drop_nulls(declared.flatten(), child);
            !child.is_null() || declared.flatten().is_some_and(|declared| declared["nullable"] == true)
        }),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| drop_nulls(schema.map(|schema| &schema["items"]), item))
        }
        _ => {}
    }
}

pub fn apply_defaults(schema: &Value, value: &mut Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(map) => {
            for (key, declared) in schema["properties"].entries().filter(|(_, field)| !field["default"].is_null()) {
                map.entry(key).or_insert_with(|| declared["default"].clone());
            }
            for (key, child) in map {
                field(schema, key).into_iter().for_each(|declared| apply_defaults(declared, child));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(&schema["items"], item)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    const SCHEMA: &str = "
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer, default: 3}
              maybe: {type: string, nullable: true, default: x}
              ports: {type: array, items: {type: object, properties: {protocol: {type: string, default: TCP}}}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}
              pod: {type: object, x-kubernetes-embedded-resource: true}";

    #[test]
    fn prunes_all_but_declared_preserved_and_implicit_fields() {
        let mut value =
            yaml("{kind: K, x: 1, spec: {ports: [{a: 1}], free: {a: 1, closed: {a: 1}}, pod: {kind: P, a: 1}}}");
        assert_eq!(prune(&yaml(SCHEMA), &mut value), ["spec.free.closed.a", "spec.pod.a", "spec.ports[0].a", "x"]);
        assert_eq!(value, yaml("{kind: K, spec: {ports: [{}], free: {a: 1, closed: {}}, pod: {kind: P}}}"));
    }

    #[test]
    fn a_null_stays_only_where_it_is_allowed_and_then_gets_no_default() {
        let mut value = yaml("spec: {size: null, maybe: null, free: {a: null}, ports: [{protocol: null}]}");
        drop_nulls(Some(&yaml(SCHEMA)), &mut value);
        assert_eq!(value, yaml("spec: {maybe: null, free: {a: null}, ports: [{}]}"));
        apply_defaults(&yaml(SCHEMA), &mut value);
        assert_eq!(value, yaml("spec: {size: 3, maybe: null, free: {a: null}, ports: [{protocol: TCP}]}"));
    }
}
