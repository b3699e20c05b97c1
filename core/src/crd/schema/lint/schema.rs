//! What makes a schema structural, and its list types, defaults, patterns and CEL rules sound.

use std::collections::HashSet;

use regex_syntax::ast::ErrorKind;
use serde_json::{Value, json};

use super::{Faults, is_unset};
use crate::cel::Expression;
use crate::crd::schema;
use crate::crd::schema::validate::Validator;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE, RULES};
use crate::crd::upgrade::keywords::MAP_TYPE;
use crate::model::json::{Json, join};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Whether the value is of the keyword's type. None if there is no such keyword.
fn fits(keyword: &str, value: &Value) -> Option<bool> {
    let all = |is: fn(&Value) -> bool| {
        value.is_array() && value.list().iter().all(|item| item.is_null() || is(item))
    };
    let fits = match keyword {
        "type" | "description" | "title" | "format" | "pattern" | "id" | "$ref" | "$schema"
        | LIST_TYPE | MAP_TYPE => value.is_string(),
        "nullable" | "uniqueItems" | "exclusiveMinimum" | "exclusiveMaximum" | PRESERVE
        | EMBEDDED | INT_OR_STRING => value.is_boolean(),
        "minimum" | "maximum" | "multipleOf" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.as_f64().is_some_and(|n| n.fract() == 0.0)
        }
        "required" | LIST_KEYS => all(Value::is_string),
        "allOf" | "anyOf" | "oneOf" | RULES => all(Value::is_object),
        "enum" => value.is_array(),
        "properties" | "not" | "externalDocs" | "patternProperties" | "definitions"
        | "dependencies" => value.is_object(),
        "additionalProperties" => value.is_object() || value.is_boolean(),
        "default" | "example" | "items" | "additionalItems" => true,
        _ => return None,
    };
    Some(fits || value.is_null())
}

#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a str,
    /// Below `items` and `additionalProperties`, the server drops an unknown keyword silently.
    is_strict: bool,
    /// Defaults there are not pruned.
    in_metadata: bool,
}

struct Lint<'a> {
    version: &'a str,
    faults: &'a mut Faults,
}

pub(super) fn check(root: &Value, version: &str, is_strict: bool, faults: &mut Faults) {
    let mut lint = Lint { version, faults };
    let place = Place {
        path: "",
        is_strict,
        in_metadata: false,
    };
    lint.unless(
        root["type"] == "object" || is_unset(&root["type"]),
        place,
        "the root's type must be object",
    );
    lint.unless(
        root["nullable"] != true,
        place,
        "the root cannot be nullable",
    );
    let metadata = &root["properties"]["metadata"];
    let is_harmless = |(keyword, value): (&String, &Value)| {
        ["type", "properties", "example", "externalDocs", "$schema"].contains(&keyword.as_str())
            || fits(keyword, value).is_none()
            || is_unset(value)
            || *value == false
            || value.as_array().is_some_and(Vec::is_empty)
    };
    let is_free = metadata["properties"]
        .entries()
        .all(|(name, _)| name == "name" || name == "generateName")
        && metadata.entries().all(is_harmless);
    lint.unless(
        root["default"].is_null() || root["default"]["kind"].is_string(),
        place,
        "its default must be a whole object",
    );
    lint.unless(
        is_free,
        Place {
            path: "metadata",
            ..place
        },
        "only name and generateName may be restricted",
    );
    for name in ["apiVersion", "kind", "metadata"] {
        lint.unless(
            root["properties"][name]["default"].is_null(),
            Place {
                path: name,
                ..place
            },
            "it cannot have a default",
        );
    }
    lint.node(root, place);
}

impl Lint<'_> {
    fn unless(&mut self, holds: bool, place: Place, why: impl std::fmt::Display) {
        if !holds {
            self.faults.unless(
                false,
                &format!(
                    "{}, {}",
                    self.version,
                    if place.path.is_empty() {
                        "the root"
                    } else {
                        place.path
                    }
                ),
                why,
            );
        }
    }

    fn node(&mut self, node: &Value, place: Place) {
        if !node.is_object() {
            return self.unless(false, place, "must be a schema, with a type");
        }
        self.keywords(node, place);
        self.shape(node, place);
        self.lists(node, place);
        self.default(node, place);
        for rule in node[RULES].list() {
            self.unless(
                !rule["rule"].text().trim().is_empty(),
                place,
                "a validation has no rule",
            );
            let reasons = [
                "FieldValueInvalid",
                "FieldValueForbidden",
                "FieldValueRequired",
                "FieldValueDuplicate",
            ];
            self.unless(
                rule["reason"]
                    .as_str()
                    .is_none_or(|reason| reasons.contains(&reason)),
                place,
                format!("a rule's reason must be one of {}", reasons.join(", ")),
            );
            for text in [rule["rule"].text(), rule["messageExpression"].text()]
                .into_iter()
                .filter(|text| !text.trim().is_empty())
            {
                if let Some(why) = Expression::syntax_fault(text) {
                    self.unless(
                        false,
                        place,
                        format!("the CEL `{:.200}`: {why}", text.trim()),
                    );
                }
            }
        }
        self.branches(node, place);
        let is_resource = place.path.is_empty() || node[EMBEDDED] == true;
        for (name, field) in node["properties"].entries() {
            let in_metadata = place.in_metadata || is_resource && name == "metadata";
            self.node(
                field,
                Place {
                    path: &join(place.path, name),
                    in_metadata,
                    ..place
                },
            );
        }
        for (keyword, path) in [
            ("items", format!("{}[*]", place.path)),
            ("additionalProperties", join(place.path, "*")),
        ] {
            if node[keyword].is_object() {
                self.node(
                    &node[keyword],
                    Place {
                        path: &path,
                        is_strict: false,
                        ..place
                    },
                );
            }
        }
    }

    fn keywords(&mut self, node: &Value, place: Place) {
        for (keyword, value) in node.entries() {
            match fits(keyword, value) {
                None => self.unless(
                    !place.is_strict,
                    place,
                    format!("{keyword} is not a keyword"),
                ),
                Some(fits) => self.unless(
                    fits,
                    place,
                    format!("{keyword} cannot be {}", schema::type_of(value)),
                ),
            }
        }
        for keyword in [
            "$ref",
            "id",
            "definitions",
            "dependencies",
            "patternProperties",
            "additionalItems",
        ] {
            self.unless(
                node[keyword].is_hollow() || node[keyword] == "",
                place,
                format!("{keyword} is not supported"),
            );
        }
        self.unless(
            node["uniqueItems"] != true,
            place,
            "uniqueItems is not supported; use x-kubernetes-list-type: set",
        );
        self.unless(
            node[PRESERVE] != false,
            place,
            format!("{PRESERVE} must be true, or left out"),
        );
        let pattern = node["pattern"].text();
        // Rust reads more than Go inside a class, so only these faults are sure to be Go's too.
        let fault = regex_syntax::ast::parse::Parser::new()
            .parse(pattern)
            .err()
            .filter(|_| {
                !pattern.contains("\\Q")
                    && pattern.matches('[').count() == pattern.matches(']').count()
            });
        if let Some(
            why @ (ErrorKind::UnsupportedLookAround
            | ErrorKind::GroupUnclosed
            | ErrorKind::GroupUnopened),
        ) = fault.as_ref().map(|fault| fault.kind())
        {
            self.unless(false, place, format!("its pattern: {why}"));
        }
    }

    fn shape(&mut self, node: &Value, place: Place) {
        let (kind, extra, is_embedded) = (
            node["type"].text(),
            &node["additionalProperties"],
            node[EMBEDDED] == true,
        );
        match kind {
            "" => self.unless(
                node[INT_OR_STRING] == true || node[PRESERVE] == true,
                place,
                "it has no type",
            ),
            _ => self.unless(
                TYPES.contains(&kind),
                place,
                format!("the type {kind:.40} is not one of {}", TYPES.join(", ")),
            ),
        }
        self.unless(
            kind != "array" || node["items"].is_object(),
            place,
            "an array needs one schema as its items",
        );
        let has_fields = !node["properties"].is_hollow();
        self.unless(
            !has_fields || extra.is_null() || *extra == true,
            place,
            "it cannot have both properties and additionalProperties",
        );
        self.unless(
            node[INT_OR_STRING] != true || node[PRESERVE] != true && !is_embedded,
            place,
            "an int-or-string holds no fields",
        );
        self.unless(
            !is_embedded || kind == "object" && (has_fields || node[PRESERVE] == true),
            place,
            "an embedded resource must be an object that has or preserves fields",
        );
        if is_embedded || place.path.is_empty() {
            self.unless(
                extra.is_null(),
                place,
                "a resource cannot have additionalProperties",
            );
            for (name, wanted) in [
                ("apiVersion", "string"),
                ("kind", "string"),
                ("metadata", "object"),
            ] {
                self.unless(
                    node["properties"]
                        .get(name)
                        .is_none_or(|field| field["type"] == wanted),
                    place,
                    format!("{name} must have the type {wanted}"),
                );
            }
        }
    }

    fn lists(&mut self, node: &Value, place: Place) {
        let (list_type, keys, item) = (
            node[LIST_TYPE].as_str(),
            node[LIST_KEYS].list(),
            &node["items"],
        );
        let is_map_type =
            |map_type: &str| ["atomic", "granular"].contains(&map_type) && node["type"] == "object";
        self.unless(
            node[MAP_TYPE].as_str().is_none_or(is_map_type),
            place,
            format!("{MAP_TYPE} must be atomic or granular, on an object"),
        );
        let is_list_type = |list_type: &str| {
            ["atomic", "set", "map"].contains(&list_type) && node["type"] == "array"
        };
        self.unless(
            list_type.is_none_or(is_list_type),
            place,
            format!("{LIST_TYPE} must be atomic, set or map, on an array"),
        );
        self.unless(
            keys.is_empty() != (list_type == Some("map")),
            place,
            format!("{LIST_KEYS} and {LIST_TYPE}: map go together"),
        );
        self.unless(
            !matches!(list_type, Some("set" | "map")) || item["nullable"] != true,
            place,
            "its items cannot be nullable",
        );
        if list_type == Some("set") {
            self.unless(
                item["type"] != "object" || item[MAP_TYPE] == "atomic",
                place,
                "the objects of a set must be atomic",
            );
        }
        let mut seen = HashSet::new();
        for key in keys.iter().filter(|_| list_type == Some("map")) {
            let field = &item["properties"][key.text()];
            let is_scalar = field.is_object()
                && field["type"] != "object"
                && field["type"] != "array"
                && field["nullable"] != true;
            self.unless(
                item["type"] == "object" && is_scalar && seen.insert(key),
                place,
                format!("the key {key} must be one scalar field of its items"),
            );
            self.unless(
                item["required"].list().contains(key) || !field["default"].is_null(),
                place,
                format!("the key {key} must be required, or have a default"),
            );
        }
    }

    fn default(&mut self, node: &Value, place: Place) {
        // The server judges a default as it is written, with no type for an int-or-string, and by some rules only.
        fn plain(schema: &mut Value) {
            schema.unset(&["default"]);
            schema.unset(&[RULES]);
            schema.unset(&[LIST_TYPE]);
            schema.unset(&[INT_OR_STRING]);
            // It also lets a list pass for a formatted string.
            if schema["type"] == "string" && schema["format"].is_string() {
                schema.unset(&["type"]);
            }
            schema::children_mut(schema).for_each(plain);
        }
        if node["default"].is_null() || place.in_metadata || place.path.is_empty() {
            return;
        }
        let mut schema = node.clone();
        plain(&mut schema);
        let validator =
            Validator::new(json!({"type": "object", "properties": {"default": schema}}));
        let verdict = validator.admit(
            &mut json!({"metadata": {"name": "a"}, "default": node["default"]}),
            None,
        );
        for why in verdict.errors.into_iter().chain(
            verdict
                .unknown
                .into_iter()
                .filter(|path| !path.contains("metadata"))
                .map(|path| format!("{path}: is not a field of the schema")),
        ) {
            self.unless(false, place, why);
        }
    }

    /// Inside `allOf`, `anyOf`, `oneOf` and `not` a schema may only restrict values, or spell out an int-or-string.
    fn branches(&mut self, node: &Value, place: Place) {
        let is_int_or_string = |key: &str| {
            key == "anyOf" && node[key] == json!([{"type": "integer"}, {"type": "string"}])
        };
        for branch in JUNCTORS
            .iter()
            .filter(|key| !is_int_or_string(key))
            .flat_map(|key| node[key].list())
            .chain(node.get("not"))
        {
            self.branch(branch, place);
        }
    }

    fn branch(&mut self, branch: &Value, place: Place) {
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
            let is_void =
                is_unset(&branch[keyword]) || branch[keyword] == false && keyword != "default";
            self.unless(
                is_void,
                place,
                format!("{keyword} cannot be inside allOf, anyOf, oneOf or not"),
            );
        }
        self.branches(branch, place);
        for inner in branch["properties"]
            .entries()
            .map(|(_, field)| field)
            .chain(branch.get("items"))
        {
            self.branch(inner, place);
        }
    }
}
