//! Reads a kind's schema from the server's OpenAPI v3 document, into the form that a CRD's has.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::crd::schema::{LIST_KEYS, LIST_TYPE};
use crate::model::json::Json;
use crate::model::resource::Resource;

/// The `format` that marks a resource quantity here. The document tells one only by its type's name.
pub(super) const QUANTITY: &str = "quantity";

/// The keywords that say how a value is merged and stored.
const KEPT_KEYWORDS: [&str; 6] = [
    "type",
    "default",
    "nullable",
    LIST_TYPE,
    LIST_KEYS,
    "x-kubernetes-map-type",
];

/// The part of `ObjectMeta` that a manifest writes. A CRD's schema leaves it out.
pub(super) static METADATA: LazyLock<Value> = LazyLock::new(|| {
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let owner = json!({"type": "object", "x-kubernetes-map-type": "atomic"});
    json!({"type": "object", "properties": {
        "labels": strings,
        "annotations": strings,
        "finalizers": {"type": "array", LIST_TYPE: "set"},
        "ownerReferences": {"type": "array", LIST_TYPE: "map", LIST_KEYS: ["uid"], "items": owner},
    }})
});

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    components: Components<'a>,
}

#[derive(Deserialize)]
struct Components<'a> {
    #[serde(borrow)]
    schemas: BTreeMap<String, &'a RawValue>,
}

/// The schema of the resource's kind, with every reference filled in. `document` is that of its group
/// and version.
pub fn schema(document: &[u8], resource: &Resource) -> Option<Value> {
    let components = serde_json::from_slice::<Document>(document)
        .ok()?
        .components;
    let api = &resource.api;
    let ending = format!(".{}.{}", api.version, api.kind);
    for name in components
        .schemas
        .keys()
        .filter(|name| name.ends_with(&ending))
    {
        let definition = components.definition(name);
        let kinds = definition["x-kubernetes-group-version-kind"].list();
        if kinds.iter().any(|kind| kind["group"] == *api.group) {
            return Some(components.inline(&definition, &mut Vec::new()));
        }
    }
    None
}

impl Components<'_> {
    fn definition(&self, name: &str) -> Value {
        let raw = self.schemas.get(name);
        raw.and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default()
    }

    /// `around` names the definitions that are being filled in, since one may refer to itself.
    fn inline(&self, node: &Value, around: &mut Vec<String>) -> Value {
        let mut schema = json!({});
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        if let Some(name) = reference.and_then(|reference| reference.rsplit('/').next())
            && !around.iter().any(|outer| outer == name)
        {
            around.push(name.into());
            schema = self.inline(&self.definition(name), around);
            around.pop();
            if name.ends_with(".resource.Quantity") {
                schema["format"] = QUANTITY.into();
            }
        }
        for keyword in KEPT_KEYWORDS {
            if let Some(value) = node.get(keyword) {
                schema[keyword] = value.clone();
            }
        }
        // Older built-in lists have only the keywords of a strategic merge patch.
        if schema[LIST_TYPE].is_null()
            && node["x-kubernetes-patch-strategy"].text().contains("merge")
        {
            let key = &node["x-kubernetes-patch-merge-key"];
            schema[LIST_TYPE] = if key.is_string() { "map" } else { "set" }.into();
            schema[LIST_KEYS] = json!([key]);
        }
        for (name, field) in node["properties"].entries() {
            schema.set(&["properties", name], self.inline(field, around));
        }
        for keyword in ["items", "additionalProperties"] {
            if node[keyword].is_object() {
                schema[keyword] = self.inline(&node[keyword], around);
            }
        }
        schema
    }
}
