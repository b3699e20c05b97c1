//! Prunes and defaults an object as the API server does. Nothing else in the project decides what a
//! schema keeps.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{EMBEDDED, PRESERVE};
use crate::crd::schema;
use crate::model::json::{Json, join};

const METADATA_FIELDS: &str = "name generateName namespace selfLink uid resourceVersion generation \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds labels annotations \
    ownerReferences finalizers managedFields";

static STRING: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));
static OBJECT: LazyLock<Value> = LazyLock::new(|| json!({"type": "object"}));

/// One place in an object, with its schema and the way that the server prunes it.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// The schema of this place, or null where nothing is declared.
    pub schema: &'a Value,
    undeclared: Undeclared,
    /// It has `apiVersion`, `kind` and `metadata`, whatever its schema says.
    is_resource: bool,
}

/// What becomes of the fields that a schema does not declare.
#[derive(Clone, Copy, PartialEq)]
enum Undeclared {
    Pruned,
    /// They are kept here and in the items of a list, but not inside a declared field.
    Kept,
    KeptAtAnyDepth,
    /// Those of `ObjectMeta` are kept.
    Metadata,
}

impl<'a> Node<'a> {
    /// Returns the node for a whole object that has this schema.
    pub fn root(schema: &'a Value) -> Self {
        Self {
            is_resource: true,
            ..Self::of(schema)
        }
    }

    /// Returns the node for a place inside an object that has this schema.
    pub fn of(schema: &'a Value) -> Self {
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

    /// Returns the node of a field, or none if the server prunes that field.
    pub fn field(self, key: &str) -> Option<Self> {
        self.child(key, schema::field(self.schema, key))
    }

    /// Returns the node of any field that has no entry in `properties` and no meaning to
    /// Kubernetes, or none if the server prunes such fields.
    pub fn other_field(self) -> Option<Self> {
        self.child("", schema::additional_properties(self.schema))
    }

    fn child(self, key: &str, declared: Option<&'a Value>) -> Option<Self> {
        if self.is_resource && key == "metadata" {
            return Some(Self {
                undeclared: Undeclared::Metadata,
                ..Self::unpruned(declared.unwrap_or(&OBJECT))
            });
        }
        if self.is_resource && matches!(key, "apiVersion" | "kind") {
            return Some(Self::unpruned(&STRING));
        }
        let unpruned = Self::unpruned(declared.unwrap_or(&Value::Null));
        match (self.undeclared, declared) {
            (Undeclared::KeptAtAnyDepth, _) => Some(unpruned),
            (Undeclared::Metadata, _) => {
                let is_known = METADATA_FIELDS.split(' ').any(|known| known == key);
                if is_known { Some(unpruned) } else { None }
            }
            (_, Some(declared)) => Some(Self::of(declared)),
            // A boolean keeps the keys, and prunes inside each value.
            _ if self.schema["additionalProperties"].is_boolean() => Some(Self::of(&Value::Null)),
            (Undeclared::Kept, None) => Some(unpruned),
            (Undeclared::Pruned, None) => None,
        }
    }

    /// Returns the node of each item, if this place holds a list.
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

    /// Lists the fields that are known here by name. [`Self::other_field`] stands for the rest.
    pub fn named_fields(self) -> impl Iterator<Item = &'a str> {
        let declared = self.schema["properties"]
            .entries()
            .map(|(key, _)| key.as_str());
        let resource_fields: &[&str] = if self.is_resource {
            &["apiVersion", "kind", "metadata"]
        } else {
            &[]
        };
        let metadata_fields = if self.is_metadata() {
            METADATA_FIELDS
        } else {
            ""
        };
        declared
            .chain(resource_fields.iter().copied())
            .chain(metadata_fields.split_whitespace())
    }

    /// Whether this is the `metadata` of the object or of an embedded resource.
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

    /// Whether the server keeps a null at this place.
    pub fn keeps_null(self) -> bool {
        self.schema.is_null() || self.schema["nullable"] == true
    }
}

/// Prunes an object, applies its defaults and drops its nulls, as the server does when it reads
/// one. Returns the paths of the unknown fields.
pub fn decode(schema: &Value, object: &mut Value) -> Vec<String> {
    let mut unknown = Vec::new();
    prune(Node::root(schema), object, "", &mut unknown);
    apply_defaults(schema, object);
    drop_nulls(Some(schema), object);
    unknown
}

fn prune(node: Node, value: &mut Value, path: &str, unknown: &mut Vec<String>) {
    if node.keeps_everything() {
        return;
    }
    match value {
        Value::Object(map) => map.retain(|key, child| {
            let Some(field) = node.field(key) else {
                unknown.push(join(path, key));
                return false;
            };
            if child.is_object() || child.is_array() {
                prune(field, child, &join(path, key), unknown);
            }
            let is_embedded_metadata = node.is_metadata() && path != "metadata";
            if is_embedded_metadata {
                coerce_metadata(key, child)
            } else {
                true
            }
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

/// Drops each null field that is declared and not nullable. With no schema at hand, drops every
/// null field.
pub fn drop_nulls(schema: Option<&Value>, value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            let Some(schema) = schema else {
                drop_nulls(None, child);
                return !child.is_null();
            };
            let Some(declared) = schema::field(schema, key) else {
                return true;
            };
            drop_nulls(Some(declared), child);
            !child.is_null() || declared["nullable"] == true
        }),
        Value::Array(items) => {
            for item in items {
                drop_nulls(schema.map(|schema| &schema["items"]), item);
            }
        }
        _ => {}
    }
}

/// Fills in the schema's defaults at every depth, for missing fields and for nulls that are not
/// nullable.
pub fn apply_defaults(schema: &Value, value: &mut Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(map) => {
            for (key, declared) in schema["properties"].entries() {
                let default = &declared["default"];
                if !default.is_null() {
                    map.entry(key).or_insert_with(|| default.clone());
                }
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
