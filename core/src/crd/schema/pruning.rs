//! What a schema keeps: the API server's pruning and defaulting. Nothing else in the project decides that.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{EMBEDDED, PRESERVE};
use crate::crd::schema;
use crate::model::json::{Json, join};

const METADATA_FIELDS: &str = "name generateName namespace selfLink uid resourceVersion generation creationTimestamp \
    deletionTimestamp deletionGracePeriodSeconds labels annotations ownerReferences finalizers managedFields";

static STRING: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));
static OBJECT: LazyLock<Value> = LazyLock::new(|| json!({"type": "object"}));

/// One place in an object, as the server treats it.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// Null where nothing is declared.
    pub schema: &'a Value,
    undeclared: Undeclared,
    /// It has `apiVersion`, `kind` and `metadata`, whatever its schema says.
    is_resource: bool,
}

/// What becomes of the fields that a schema does not declare.
#[derive(Clone, Copy, PartialEq)]
enum Undeclared {
    Pruned,
    /// Here, and in the items of a list, but not inside a declared field.
    Kept,
    KeptAtAnyDepth,
    /// Those of `ObjectMeta` are kept.
    Metadata,
}

impl<'a> Node<'a> {
    pub fn root(schema: &'a Value) -> Self {
        Self {
            is_resource: true,
            ..Self::of(schema)
        }
    }

    fn of(schema: &'a Value) -> Self {
        let undeclared = if schema[PRESERVE] == true {
            Undeclared::Kept
        } else {
            Undeclared::Pruned
        };
        Self {
            schema,
            undeclared,
            is_resource: schema[EMBEDDED] == true,
        }
    }

    fn unpruned(schema: &'a Value) -> Self {
        Self {
            schema,
            undeclared: Undeclared::KeptAtAnyDepth,
            is_resource: false,
        }
    }

    /// None if the field is pruned.
    pub fn field(self, key: &str) -> Option<Self> {
        self.child(key, schema::field(self.schema, key))
    }

    /// Any field that has no entry in `properties` and no meaning to Kubernetes.
    pub fn other_field(self) -> Option<Self> {
        self.child(
            "",
            self.schema
                .get("additionalProperties")
                .filter(|extra| extra.is_object()),
        )
    }

    fn child(self, key: &str, declared: Option<&'a Value>) -> Option<Self> {
        let unpruned = Self::unpruned(declared.unwrap_or(&Value::Null));
        match (self.undeclared, declared) {
            _ if self.is_resource && key == "metadata" => Some(Self {
                undeclared: Undeclared::Metadata,
                ..Self::unpruned(declared.unwrap_or(&OBJECT))
            }),
            _ if self.is_resource && matches!(key, "apiVersion" | "kind") => {
                Some(Self::unpruned(&STRING))
            }
            (Undeclared::KeptAtAnyDepth, _) => Some(unpruned),
            (Undeclared::Metadata, _) => METADATA_FIELDS
                .split(' ')
                .any(|known| known == key)
                .then_some(unpruned),
            (_, Some(declared)) => Some(Self::of(declared)),
            // A boolean keeps the keys, and prunes inside each value.
            _ if self.schema["additionalProperties"].is_boolean() => Some(Self::of(&Value::Null)),
            (Undeclared::Kept, None) => Some(unpruned),
            (Undeclared::Pruned, None) => None,
        }
    }

    pub fn items(self) -> Self {
        let items = Self::of(&self.schema["items"]);
        match self.undeclared {
            Undeclared::Pruned => items,
            Undeclared::Kept => Self {
                undeclared: Undeclared::Kept,
                ..items
            },
            Undeclared::KeptAtAnyDepth | Undeclared::Metadata => Self::unpruned(items.schema),
        }
    }

    /// The fields that [`Self::other_field`] does not stand for.
    pub fn named_fields(self) -> impl Iterator<Item = &'a str> {
        let implicit = ["apiVersion", "kind", "metadata"]
            .into_iter()
            .filter(move |_| self.is_resource);
        let metadata = METADATA_FIELDS
            .split(' ')
            .filter(move |_| self.is_metadata());
        self.schema["properties"]
            .entries()
            .map(|(key, _)| key.as_str())
            .chain(implicit)
            .chain(metadata)
    }

    pub fn is_metadata(self) -> bool {
        self.undeclared == Undeclared::Metadata
    }

    /// Whether nothing at or below this place is ever pruned or refused.
    pub fn keeps_everything(self) -> bool {
        self.schema.is_null()
            && matches!(
                self.undeclared,
                Undeclared::Kept | Undeclared::KeptAtAnyDepth
            )
    }

    pub fn keeps_null(self) -> bool {
        self.schema.is_null() || self.schema["nullable"] == true
    }
}

/// Makes of an object what the server does when it reads one. Returns the paths of the unknown fields.
pub fn decode(schema: &Value, object: &mut Value) -> Vec<String> {
    let mut unknown = Vec::new();
    prune(Node::root(schema), object, "", &mut unknown);
    apply_defaults(schema, object);
    drop_nulls(Some(schema), object);
    unknown
}

fn prune(node: Node, value: &mut Value, path: &str, unknown: &mut Vec<String>) {
    match value {
        _ if node.keeps_everything() => {}
        Value::Object(map) => map.retain(|key, child| {
            let Some(field) = node.field(key) else {
                unknown.push(join(path, key));
                return false;
            };
            if child.is_object() || child.is_array() {
                prune(field, child, &join(path, key), unknown);
            }
            !node.is_metadata() || path == "metadata" || coerce_metadata(key, child)
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune(node.items(), item, &format!("{path}[{index}]"), unknown);
            }
        }
        _ => {}
    }
}

/// Stores one field of an embedded resource's metadata as `ObjectMeta` would. False if it cannot.
fn coerce_metadata(key: &str, value: &mut Value) -> bool {
    let Ok(metadata) = serde_json::from_value::<ObjectMeta>(json!({key: value})) else {
        return false;
    };
    *value = json!(metadata)[key].take();
    true
}

/// Drops each null field that is declared and not nullable. With no schema at hand, drops every null field.
pub fn drop_nulls(schema: Option<&Value>, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            let declared = schema.map(|schema| schema::field(schema, key));
            if declared == Some(None) {
                return true;
            }
            drop_nulls(declared.flatten(), child);
            !child.is_null()
                || declared
                    .flatten()
                    .is_some_and(|declared| declared["nullable"] == true)
        }),
        Value::Array(items) => {
            for item in items {
                drop_nulls(schema.map(|schema| &schema["items"]), item);
            }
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
            for (key, declared) in schema["properties"]
                .entries()
                .filter(|(_, field)| !field["default"].is_null())
            {
                map.entry(key)
                    .or_insert_with(|| declared["default"].clone());
            }
            for (key, child) in map {
                if let Some(declared) = schema::field(schema, key) {
                    apply_defaults(declared, child);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                apply_defaults(&schema["items"], item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn decodes_as_the_server_does() {
        let keep = "x-kubernetes-preserve-unknown-fields: true";
        let embedded = "type: object, x-kubernetes-embedded-resource: true";
        for (schema, written, stored) in [
            (
                "{type: object, properties: {a: {type: string}}}".to_owned(),
                "{a: x, b: x}",
                "{a: x}",
            ),
            (
                format!("{{{keep}, properties: {{a: {{type: object}}}}}}"),
                "{a: {x: 1}, b: {x: 1}}",
                "{a: {}, b: {x: 1}}",
            ),
            (
                format!("{{type: array, {keep}, items: {{type: object}}}}"),
                "[{a: {b: 1}}]",
                "[{a: {b: 1}}]",
            ),
            (
                "{type: object, additionalProperties: true}".into(),
                "{a: 1, b: [{c: 1}]}",
                "{a: 1, b: [{}]}",
            ),
            (
                format!("{{{keep}, additionalProperties: true}}"),
                "{a: {b: 1}}",
                "{a: {}}",
            ),
            (
                format!("{{{embedded}}}"),
                "{kind: P, a: 1, metadata: {name: n, odd: 1, labels: {a: 1}}}",
                "{kind: P, metadata: {name: n}}",
            ),
            (
                "{properties: {a: {default: 3}, b: {nullable: true, default: 3}, c: {}}}".into(),
                "{a: null, b: null, c: null}",
                "{a: 3, b: null}",
            ),
            (
                "{additionalProperties: {default: 3}}".into(),
                "{a: null}",
                "{a: 3}",
            ),
            (
                "{items: {properties: {a: {default: 3}}, default: {}}}".into(),
                "[null]",
                "[{a: 3}]",
            ),
        ] {
            let mut object = json!({"kind": "K", "spec": yaml(written), "other": 1});
            assert_eq!(decode(&spec_schema(yaml(&schema)), &mut object)[0], "other");
            assert_eq!(
                object,
                json!({"kind": "K", "spec": yaml(stored)}),
                "{schema}"
            );
        }
    }
}
