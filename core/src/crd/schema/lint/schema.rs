//! Walks a schema, and checks that it is structural and that its list types and defaults are sound.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::keywords::fits_keyword;
use super::{Faults, is_unset};
use crate::crd::schema;
use crate::crd::schema::validate::Validator;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE, RULES};
use crate::crd::upgrade::keywords::MAP_TYPE;
use crate::model::json::{Json, join};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Where a node is in its schema, and how the server treats it there.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    path: &'a str,
    /// Whether an unknown keyword is a fault. Below `items` and `additionalProperties`, the server
    /// drops one silently.
    pub is_strict: bool,
    /// Whether the node is inside a resource's `metadata`, where defaults are not pruned.
    in_metadata: bool,
}

/// Collects the faults of one version's schema.
pub(super) struct Lint<'a> {
    version: &'a str,
    faults: &'a mut Faults,
}

/// Adds the faults of a whole schema to `faults`, each with `version` at the start of its path.
pub(super) fn check(root: &Value, version: &str, is_strict: bool, faults: &mut Faults) {
    let mut lint = Lint { version, faults };
    let place = Place {
        path: "",
        is_strict,
        in_metadata: false,
    };
    if root["type"] != "object" && !is_unset(&root["type"]) {
        lint.add(place, "the root's type must be object");
    }
    if root["nullable"] == true {
        lint.add(place, "the root cannot be nullable");
    }
    if !root["default"].is_null() && !root["default"]["kind"].is_string() {
        lint.add(place, "its default must be a whole object");
    }
    if !restricts_only_names(&root["properties"]["metadata"]) {
        let place = Place {
            path: "metadata",
            ..place
        };
        lint.add(place, "only name and generateName may be restricted");
    }
    for path in ["apiVersion", "kind", "metadata"] {
        if !root["properties"][path]["default"].is_null() {
            lint.add(Place { path, ..place }, "it cannot have a default");
        }
    }
    lint.check_node(root, place);
}

/// Whether the schema of the root's `metadata` has rules for nothing but `name` and `generateName`.
fn restricts_only_names(metadata: &Value) -> bool {
    let is_harmless = |(keyword, value): (&String, &Value)| {
        ["type", "properties", "example", "externalDocs", "$schema"].contains(&keyword.as_str())
            || fits_keyword(keyword, value).is_none()
            || is_unset(value)
            || *value == false
            || value.as_array().is_some_and(Vec::is_empty)
    };
    let mut fields = metadata["properties"].entries();
    fields.all(|(name, _)| name == "name" || name == "generateName")
        && metadata.entries().all(is_harmless)
}

/// Leaves of a schema what the server checks a default by. It takes the default as it is written,
/// with no type for an int-or-string, and applies only some rules.
fn reduce_for_default(schema: &mut Value) {
    for keyword in ["default", RULES, LIST_TYPE, INT_OR_STRING] {
        schema.unset(&[keyword]);
    }
    // It also lets a list pass for a formatted string.
    if schema["type"] == "string" && schema["format"].is_string() {
        schema.unset(&["type"]);
    }
    for child in schema::children_mut(schema) {
        reduce_for_default(child);
    }
}

impl Lint<'_> {
    /// Records a fault at this place.
    pub(super) fn add(&mut self, place: Place, why: impl std::fmt::Display) {
        let path = if place.path.is_empty() {
            "the root"
        } else {
            place.path
        };
        self.faults.add(&format!("{}, {path}", self.version), why);
    }

    /// Records a fault unless the condition holds.
    fn require(&mut self, condition: bool, place: Place, why: impl std::fmt::Display) {
        if !condition {
            self.add(place, why);
        }
    }

    fn check_node(&mut self, node: &Value, place: Place) {
        if !node.is_object() {
            self.add(place, "must be a schema, with a type");
            return;
        }
        self.check_keywords(node, place);
        self.check_structure(node, place);
        self.check_list_and_map_types(node, place);
        self.check_default(node, place);
        for rule in node[RULES].list() {
            self.check_cel_rule(rule, place);
        }
        self.check_junctors(node, place);
        let is_resource = place.path.is_empty() || node[EMBEDDED] == true;
        for (name, field) in node["properties"].entries() {
            let place = Place {
                path: &join(place.path, name),
                in_metadata: place.in_metadata || is_resource && name == "metadata",
                ..place
            };
            self.check_node(field, place);
        }
        for (keyword, path) in [
            ("items", format!("{}[*]", place.path)),
            ("additionalProperties", join(place.path, "*")),
        ] {
            if node[keyword].is_object() {
                let place = Place {
                    path: &path,
                    is_strict: false,
                    ..place
                };
                self.check_node(&node[keyword], place);
            }
        }
    }

    fn check_structure(&mut self, node: &Value, place: Place) {
        let kind = node["type"].text();
        let extra = &node["additionalProperties"];
        let is_embedded = node[EMBEDDED] == true;
        match kind {
            "" => self.require(
                node[INT_OR_STRING] == true || node[PRESERVE] == true,
                place,
                "it has no type",
            ),
            _ => self.require(
                TYPES.contains(&kind),
                place,
                format!("the type {kind:.40} is not one of {}", TYPES.join(", ")),
            ),
        }
        self.require(
            kind != "array" || node["items"].is_object(),
            place,
            "an array needs one schema as its items",
        );
        let has_fields = !node["properties"].is_null_or_empty();
        self.require(
            !has_fields || extra.is_null() || *extra == true,
            place,
            "it cannot have both properties and additionalProperties",
        );
        self.require(
            node[INT_OR_STRING] != true || node[PRESERVE] != true && !is_embedded,
            place,
            "an int-or-string holds no fields",
        );
        self.require(
            !is_embedded || kind == "object" && (has_fields || node[PRESERVE] == true),
            place,
            "an embedded resource must be an object that has or preserves fields",
        );
        if is_embedded || place.path.is_empty() {
            self.require(
                extra.is_null(),
                place,
                "a resource cannot have additionalProperties",
            );
            for (name, wanted) in [
                ("apiVersion", "string"),
                ("kind", "string"),
                ("metadata", "object"),
            ] {
                self.require(
                    node["properties"]
                        .get(name)
                        .is_none_or(|field| field["type"] == wanted),
                    place,
                    format!("{name} must have the type {wanted}"),
                );
            }
        }
    }

    fn check_list_and_map_types(&mut self, node: &Value, place: Place) {
        let list_type = node[LIST_TYPE].as_str();
        let keys = node[LIST_KEYS].list();
        let item = &node["items"];
        let is_map_type =
            |map_type: &str| ["atomic", "granular"].contains(&map_type) && node["type"] == "object";
        self.require(
            node[MAP_TYPE].as_str().is_none_or(is_map_type),
            place,
            format!("{MAP_TYPE} must be atomic or granular, on an object"),
        );
        let is_list_type = |list_type: &str| {
            ["atomic", "set", "map"].contains(&list_type) && node["type"] == "array"
        };
        self.require(
            list_type.is_none_or(is_list_type),
            place,
            format!("{LIST_TYPE} must be atomic, set or map, on an array"),
        );
        self.require(
            keys.is_empty() != (list_type == Some("map")),
            place,
            format!("{LIST_KEYS} and {LIST_TYPE}: map go together"),
        );
        self.require(
            !matches!(list_type, Some("set" | "map")) || item["nullable"] != true,
            place,
            "its items cannot be nullable",
        );
        if list_type == Some("set") {
            self.require(
                item["type"] != "object" || item[MAP_TYPE] == "atomic",
                place,
                "the objects of a set must be atomic",
            );
        }
        if list_type == Some("map") {
            self.check_list_keys(keys, item, place);
        }
    }

    fn check_list_keys(&mut self, keys: &[Value], item: &Value, place: Place) {
        let mut seen = HashSet::new();
        for key in keys {
            let field = &item["properties"][key.text()];
            let is_scalar = field.is_object()
                && field["type"] != "object"
                && field["type"] != "array"
                && field["nullable"] != true;
            self.require(
                item["type"] == "object" && is_scalar && seen.insert(key),
                place,
                format!("the key {key} must be one scalar field of its items"),
            );
            self.require(
                item["required"].list().contains(key) || !field["default"].is_null(),
                place,
                format!("the key {key} must be required, or have a default"),
            );
        }
    }

    fn check_default(&mut self, node: &Value, place: Place) {
        if node["default"].is_null() || place.in_metadata || place.path.is_empty() {
            return;
        }
        let mut schema = node.clone();
        reduce_for_default(&mut schema);
        let validator =
            Validator::new(json!({"type": "object", "properties": {"default": schema}}));
        let mut object = json!({"metadata": {"name": "a"}, "default": node["default"]});
        let verdict = validator.admit(&mut object, None);
        for why in verdict.errors {
            self.add(place, why);
        }
        for path in verdict.unknown {
            if !path.contains("metadata") {
                self.add(place, format!("{path}: is not a field of the schema"));
            }
        }
    }

    /// Checks the schemas inside `allOf`, `anyOf`, `oneOf` and `not`. They may only restrict
    /// values, or spell out an int-or-string.
    fn check_junctors(&mut self, node: &Value, place: Place) {
        for junctor in JUNCTORS {
            let is_int_or_string = junctor == "anyOf"
                && node[junctor] == json!([{"type": "integer"}, {"type": "string"}]);
            if is_int_or_string {
                continue;
            }
            for branch in node[junctor].list() {
                self.check_branch(branch, place);
            }
        }
        if let Some(branch) = node.get("not") {
            self.check_branch(branch, place);
        }
    }

    fn check_branch(&mut self, branch: &Value, place: Place) {
        for keyword in [
            "type",
            "description",
            "title",
            "default",
            "nullable",
            PRESERVE,
            EMBEDDED,
            INT_OR_STRING,
            LIST_TYPE,
        ] {
            let is_absent =
                is_unset(&branch[keyword]) || branch[keyword] == false && keyword != "default";
            self.require(
                is_absent,
                place,
                format!("{keyword} cannot be inside allOf, anyOf, oneOf or not"),
            );
        }
        self.check_junctors(branch, place);
        for (_, field) in branch["properties"].entries() {
            self.check_branch(field, place);
        }
        if let Some(items) = branch.get("items") {
            self.check_branch(items, place);
        }
    }
}
