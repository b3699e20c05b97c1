//! Finds what differs between two schemas, in the terms that matter to stored objects.

use std::fmt;

use serde_json::Value;

use super::loss::{Harm, Risk};
pub use super::summary::of_changes as summary;
use super::{keywords, loss};
use crate::crd::schema;
use crate::crd::schema::{EMBEDDED, LIST_KEYS, LIST_TYPE, PRESERVE, declared_type};
use crate::model::json::{Json, join};

/// One difference between two schemas.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// The path of the field, such as `spec.ports[*].name`. It is empty for the root.
    pub path: String,
    /// What the difference means for stored objects.
    pub effect: Effect,
    /// A few words on what differs, for a message. It may be empty.
    pub detail: String,
}

/// What a change to a schema means for the values at one path.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// The field is newly declared.
    Added,
    /// The new schema loses values that the old one could hold.
    Loses(Harm),
    /// The named rule may refuse values that it allowed.
    Tightened(&'static str),
    /// The list type or its keys change, which decide how lists are merged and owned.
    ListTypeChanged,
    /// The type changes to one that holds all that the old one did.
    Widened,
    /// The named rule changes and refuses no more values, as with a looser bound or another
    /// default.
    Loosened(&'static str),
}

impl Change {
    fn new(path: &str, effect: Effect, detail: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            effect,
            detail: detail.into(),
        }
    }

    /// Whether the new schema may refuse a value that the old one accepted.
    pub fn may_reject_values(&self) -> bool {
        matches!(self.effect, Effect::Tightened(_) | Effect::ListTypeChanged)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = if self.path.is_empty() {
            "the root"
        } else {
            &self.path
        };
        match &self.effect {
            Effect::Loses(harm) => Risk {
                path: self.path.clone(),
                harm: harm.clone(),
                is_hidden: false,
            }
            .fmt(f),
            Effect::Tightened(rule) | Effect::Loosened(rule) => write!(f, "{path} ({rule})"),
            Effect::Added | Effect::ListTypeChanged | Effect::Widened => f.write_str(path),
        }
    }
}

/// Lists every difference between two schemas, beginning with those that lose values.
pub fn between(old: &Value, new: &Value) -> Vec<Change> {
    if old == new {
        return Vec::new();
    }
    // The walk below reports `nullable` among the rules.
    let mut changes = Vec::new();
    for risk in loss::risks(old, new, None) {
        if risk.harm != Harm::NullDropped {
            changes.push(Change::new(&risk.path, Effect::Loses(risk.harm), ""));
        }
    }
    compare_nodes(old, new, "", &mut changes);
    changes
}

/// Adds the changes at and below one node, except those that lose values.
fn compare_nodes(old: &Value, new: &Value, path: &str, changes: &mut Vec<Change>) {
    let is_resource = path.is_empty() || new[EMBEDDED] == true;
    let is_implicit = |key: &str| is_resource && matches!(key, "apiVersion" | "kind" | "metadata");
    let is_dropped = |key: &str| new["properties"].get(key).is_none() && !is_implicit(key);

    for (effect, detail) in keywords::compare(old, new) {
        changes.push(Change::new(path, effect, detail));
    }
    if shape(old) != shape(new) || old["properties"].entries().any(|(key, _)| is_dropped(key)) {
        changes.push(Change::new(path, Effect::Loosened("shape"), ""));
    }
    compare_types(old, new, path, changes);
    let undeclared = undeclared_field_schema(old);
    if undeclared.is_some() && new["additionalProperties"] == false {
        let effect = Effect::Tightened("additionalProperties");
        changes.push(Change::new(path, effect, "now false"));
    }
    if is_resource {
        let name = ["properties", "metadata", "properties", "name"];
        for (effect, detail) in keywords::compare(old.at(&name), new.at(&name)) {
            changes.push(Change::new(&join(path, "metadata.name"), effect, detail));
        }
    }

    for (key, before) in old["properties"].entries() {
        if !is_implicit(key)
            && let Some(after) = schema::field(new, key)
        {
            compare_nodes(before, after, &join(path, key), changes);
        }
    }
    for (key, after) in new["properties"].entries() {
        if is_implicit(key) || old["properties"].get(key).is_some() {
            continue;
        }
        let path = join(path, key);
        note_added_field(new, after, &path, changes);
        if let Some(before) = undeclared {
            compare_nodes(before, after, &path, changes);
        }
    }
    if let Some(before) = undeclared
        && let Some(after) = schema::additional_properties(new)
    {
        compare_nodes(before, after, &join(path, "*"), changes);
    }
    if old["items"].is_object() && new["items"].is_object() {
        compare_nodes(&old["items"], &new["items"], &format!("{path}[*]"), changes);
    }
}

/// Returns, for comparison, a node's type and the keywords that decide which fields it keeps.
fn shape(schema: &Value) -> (&str, bool, bool, Option<bool>) {
    let extra = &schema["additionalProperties"];
    (
        declared_type(schema),
        schema[PRESERVE] == true,
        extra.is_object(),
        extra.as_bool(),
    )
}

/// Adds a change for a wider type, and one for another list type or other list keys.
fn compare_types(old: &Value, new: &Value, path: &str, changes: &mut Vec<Change>) {
    let (from, to) = (declared_type(old), declared_type(new));
    if matches!(
        (from, to),
        ("integer", "number") | ("integer" | "string", "int-or-string")
    ) {
        changes.push(Change::new(
            path,
            Effect::Widened,
            format!("{from} to {to}"),
        ));
    }
    let from = old[LIST_TYPE].as_str().unwrap_or("atomic");
    let to = new[LIST_TYPE].as_str().unwrap_or("atomic");
    if !old.is_null() && (from != to || old[LIST_KEYS] != new[LIST_KEYS]) {
        changes.push(Change::new(
            path,
            Effect::ListTypeChanged,
            format!("{from} to {to}"),
        ));
    }
}

/// Returns the schema of a node's undeclared fields: null if they may hold anything, and none if
/// the node keeps no such fields.
fn undeclared_field_schema(node: &Value) -> Option<&Value> {
    if let Some(extra) = schema::additional_properties(node) {
        Some(extra)
    } else if node[PRESERVE] == true || node["additionalProperties"] == true {
        Some(&Value::Null)
    } else {
        None
    }
}

/// Adds the change for a new field, and another if its default may break a rule of its parent.
fn note_added_field(parent: &Value, field: &Value, path: &str, changes: &mut Vec<Change>) {
    changes.push(Change::new(path, Effect::Added, ""));
    let default = &field["default"];
    if default.is_null() {
        return;
    }
    let counting_rules = ["maxProperties", "oneOf", "not"];
    if let Some(rule) = counting_rules
        .iter()
        .find(|rule| !parent[rule].is_null_or_empty())
    {
        let detail = format!("none to {default}, and the parent's {rule} may refuse that");
        changes.push(Change::new(path, Effect::Loosened("default"), detail));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn classifies_each_change() {
        let open = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
        let retyped = |from: &str, to: &str| Effect::Loses(Harm::Retyped(from.into(), to.into()));
        for (old, new, expected) in [
            (
                "{type: string, description: a}",
                "{type: string, description: b, nullable: false}",
                vec![],
            ),
            (
                "{type: object, properties: {a: {type: string}}}",
                "{type: object}",
                vec![Effect::Loses(Harm::Removed)],
            ),
            (
                "{type: object}",
                "{type: object, properties: {a: {type: string}}}",
                vec![Effect::Added],
            ),
            (
                open,
                "{type: object}",
                vec![Effect::Loses(Harm::UnknownFieldsPruned)],
            ),
            (
                "{type: object, additionalProperties: {type: string}}",
                "{type: object}",
                vec![Effect::Loses(Harm::UnknownFieldsPruned)],
            ),
            (
                open,
                "{type: object, additionalProperties: {type: string}}",
                vec![retyped("any", "string")],
            ),
            (
                "{type: number}",
                "{type: integer}",
                vec![retyped("number", "integer")],
            ),
            (
                "{type: integer}",
                "{x-kubernetes-int-or-string: true}",
                vec![Effect::Widened],
            ),
            (
                "{maximum: 5, minimum: 1}",
                "{maximum: 4, minimum: 0}",
                vec![Effect::Tightened("maximum"), Effect::Loosened("minimum")],
            ),
            (
                "{enum: [a]}",
                "{enum: [a, b]}",
                vec![Effect::Loosened("enum")],
            ),
            (
                "{required: [a]}",
                "{required: [a, b]}",
                vec![Effect::Tightened("required")],
            ),
            (
                "{type: array}",
                "{type: array, x-kubernetes-list-type: atomic}",
                vec![],
            ),
            (
                "{type: array}",
                "{type: array, x-kubernetes-list-type: set}",
                vec![Effect::ListTypeChanged],
            ),
        ] {
            let mut changes = between(&spec_schema(yaml(old)), &spec_schema(yaml(new)));
            assert_eq!(
                changes.is_empty(),
                old.contains("description") || new.contains("atomic"),
                "{old} {new}"
            );
            changes.retain(|change| change.effect != Effect::Loosened("shape"));
            assert_eq!(
                changes
                    .into_iter()
                    .map(|change| change.effect)
                    .collect::<Vec<_>>(),
                expected,
                "{old} {new}"
            );
        }
    }
}
