//! Turns any v1beta1 schema into a structural one that accepts all that it accepted.

use serde_json::{Value, json};

use super::schema::{EMBEDDED, INT_OR_STRING, PRESERVE, children_mut};
use crate::model::json::{Json, join};

/// The keywords that combine schemas. Kubernetes calls them logical junctors.
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// Keywords that only describe, and so can leave a junctor at no cost.
const ANNOTATIONS: [&str; 3] = ["description", "title", "default"];

/// Makes a schema structural, and returns a note for each rule that had to be removed. The caller
/// still has to turn pruning off.
pub fn repair(root: &mut Value) -> Vec<String> {
    let mut lost = Vec::new();
    root.set(&["type"], "object".into());
    if root
        .unset(&["additionalProperties"])
        .is_some_and(|extra| extra != true)
    {
        lost.push("additionalProperties is not allowed at the root".into());
    }
    root.unset(&["nullable"]);
    let metadata = root.unset(&["properties", "metadata"]);
    for key in ["apiVersion", "kind"] {
        if let Some(field) = root.pointer_mut(&format!("/properties/{key}")) {
            field.set(&["type"], "string".into());
        }
    }
    repair_node(root, "", &mut lost);
    if let Some(metadata) = metadata {
        root.set(
            &["properties", "metadata"],
            root_metadata(metadata, &mut lost),
        );
    }
    lost
}

/// Reduces the schema of the root's `metadata` to what v1 allows, which is rules on the name.
fn root_metadata(mut old: Value, lost: &mut Vec<String>) -> Value {
    let mut new = json!({"type": "object"});
    for key in ["name", "generateName"] {
        if let Some(mut field) = old.unset(&["properties", key]) {
            field.set(&["type"], "string".into());
            new.set(&["properties", key], field);
        }
    }
    let is_rule = |keyword: &str, value: &Value| {
        keyword != "type" && !ANNOTATIONS.contains(&keyword) && !value.is_null_or_empty()
    };
    if old
        .entries()
        .any(|(keyword, value)| is_rule(keyword, value))
    {
        lost.push("rules on metadata, other than on its name, are not allowed".into());
    }
    new
}

fn repair_node(schema: &mut Value, path: &str, lost: &mut Vec<String>) {
    if !schema.is_object() {
        *schema = json!({});
    }
    let place = if path.is_empty() { "the root" } else { path };
    if is_int_or_string(schema) {
        if schema.unset(&["anyOf"]).is_none() {
            schema.unset(&["oneOf"]);
        }
        schema.unset(&["type"]);
        schema.set(&[INT_OR_STRING], true.into());
    }
    repair_junctors(schema, place, lost);
    if schema["items"].is_array() {
        schema.unset(&["items"]);
        lost.push(format!("items at {place} has a schema for each position"));
    }
    if schema["additionalProperties"].is_boolean() || !schema["properties"].is_null_or_empty() {
        let extra = schema.unset(&["additionalProperties"]);
        if extra.is_some_and(|extra| extra != true) {
            lost.push(format!("additionalProperties at {place} is not allowed"));
        }
    }
    if schema[EMBEDDED] == true {
        schema.set(&["type"], "object".into());
    }
    if schema["type"] == "array" && schema["items"].is_null() {
        schema.set(&["items"], json!({}));
    }
    // A node without a type took any value. This keeps that, and its rules for the values that they
    // fit.
    if schema["type"].text().is_empty() && schema[INT_OR_STRING] != true {
        schema.unset(&["type"]);
        schema.set(&[PRESERVE], true.into());
    }
    let paths: Vec<_> = schema
        .entries()
        .flat_map(|(keyword, child)| child_paths(keyword, child, path))
        .collect();
    for (child, path) in children_mut(schema).zip(paths) {
        repair_node(child, &path, lost);
    }
}

/// Keeps each junctor of this node that only validates values, and removes the others.
fn repair_junctors(schema: &mut Value, place: &str, lost: &mut Vec<String>) {
    for junctor in JUNCTORS {
        let Some(mut rule) = schema.unset(&[junctor]) else {
            continue;
        };
        let can_stay = branches(&mut rule)
            .iter_mut()
            .all(|branch| reduce_to_validation(branch, schema));
        if can_stay {
            for branch in branches(&mut rule) {
                declare_outside(branch, schema);
            }
            schema.set(&[junctor], rule);
        } else {
            lost.push(format!(
                "{junctor} at {place} chooses between types, which a structural schema cannot"
            ));
        }
    }
}

/// The paths of what [`children_mut`] yields for one keyword.
fn child_paths(keyword: &str, child: &Value, path: &str) -> Vec<String> {
    match keyword {
        "properties" => child.entries().map(|(key, _)| join(path, key)).collect(),
        "items" | "additionalProperties" if child.is_object() => vec![format!("{path}[*]")],
        _ => Vec::new(),
    }
}

fn is_int_or_string(schema: &Value) -> bool {
    let integer = json!({"type": "integer"});
    let string = json!({"type": "string"});
    let choices = schema.get("anyOf").unwrap_or(&schema["oneOf"]).list();
    schema["type"].is_null()
        && choices.len() == 2
        && choices.contains(&integer)
        && choices.contains(&string)
}

fn branches(rule: &mut Value) -> &mut [Value] {
    if rule.is_array() {
        rule.list_mut()
    } else {
        std::slice::from_mut(rule)
    }
}

/// Strips from a junctor's branch what `outer` already says. Returns false if the branch still says
/// something about structure.
fn reduce_to_validation(branch: &mut Value, outer: &Value) -> bool {
    let Some(keywords) = branch.as_object_mut() else {
        return false;
    };
    keywords.retain(|key, value| {
        !(ANNOTATIONS.contains(&key.as_str()) || key == "type" && *value == outer["type"])
    });
    keywords.iter_mut().all(|(key, value)| match key.as_str() {
        "type" | "nullable" | "additionalProperties" => false,
        "items" => reduce_to_validation(value, &outer["items"]),
        "properties" => (value.as_object_mut().into_iter().flatten()).all(|(name, field)| {
            name != "metadata" && reduce_to_validation(field, &outer["properties"][name])
        }),
        key if JUNCTORS.contains(&key) => branches(value)
            .iter_mut()
            .all(|inner| reduce_to_validation(inner, outer)),
        key => !key.starts_with("x-kubernetes-"),
    })
}

/// Declares in `outer` every field and item that a junctor's branch mentions, as v1 requires.
fn declare_outside(branch: &Value, outer: &mut Value) {
    let mut declare_at = |path: &[&str], inner: &Value| {
        let mut declared = outer.unset(path).unwrap_or(json!({}));
        declare_outside(inner, &mut declared);
        outer.set(path, declared);
    };
    for (name, field) in branch["properties"].entries() {
        declare_at(&["properties", name], field);
    }
    if let Some(items) = branch.get("items") {
        declare_at(&["items"], items);
    }
    for junctor in JUNCTORS {
        match branch.get(junctor) {
            Some(Value::Array(inner_branches)) => {
                for inner in inner_branches {
                    declare_outside(inner, outer);
                }
            }
            Some(inner) => declare_outside(inner, outer),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn repairs_each_kind_of_fault() {
        let any = "x-kubernetes-preserve-unknown-fields: true";
        for (old, new, notes) in [
            ("{minimum: 1}", format!("{{minimum: 1, {any}}}"), 0),
            (
                "{type: array}",
                format!("{{type: array, items: {{{any}}}}}"),
                0,
            ),
            (
                "{anyOf: [{type: string}, {type: integer}]}",
                "{x-kubernetes-int-or-string: true}".into(),
                0,
            ),
            (
                "{anyOf: [{type: string}, {type: array}]}",
                format!("{{{any}}}"),
                1,
            ),
            (
                "{type: array, items: [{type: string}]}",
                format!("{{type: array, items: {{{any}}}}}"),
                1,
            ),
            (
                "{type: object, additionalProperties: true}",
                "{type: object}".into(),
                0,
            ),
            (
                "{type: object, oneOf: [{type: object, description: d, properties: {a: {minimum: 1}}}]}",
                format!(
                    "{{type: object, oneOf: [{{properties: {{a: {{minimum: 1}}}}}}], properties: {{a: {{{any}}}}}}}"
                ),
                0,
            ),
        ] {
            let mut root = json!({"properties": {"spec": yaml(old)}});
            assert_eq!(repair(&mut root).len(), notes, "{old}");
            assert_eq!(
                root,
                json!({"type": "object", "properties": {"spec": yaml(&new)}}),
                "{old}"
            );
        }
    }
}
