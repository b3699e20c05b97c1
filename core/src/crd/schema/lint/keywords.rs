//! Checks that the keywords of one schema node exist, are supported and have well-formed values.

use regex_syntax::ast::ErrorKind;
use serde_json::Value;

use super::schema::{Lint, Place};
use crate::cel::Expression;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE, RULES, type_of};
use crate::crd::upgrade::keywords::MAP_TYPE;
use crate::model::json::Json;

const UNSUPPORTED: [&str; 6] = [
    "$ref",
    "id",
    "definitions",
    "dependencies",
    "patternProperties",
    "additionalItems",
];
const RULE_REASONS: [&str; 4] = [
    "FieldValueInvalid",
    "FieldValueForbidden",
    "FieldValueRequired",
    "FieldValueDuplicate",
];

/// Whether the value is of the keyword's type. Returns none if there is no such keyword.
pub(super) fn fits_keyword(keyword: &str, value: &Value) -> Option<bool> {
    let is_list_of = |is_item: fn(&Value) -> bool| {
        value.is_array()
            && value
                .list()
                .iter()
                .all(|item| item.is_null() || is_item(item))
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
        "required" | LIST_KEYS => is_list_of(Value::is_string),
        "allOf" | "anyOf" | "oneOf" | RULES => is_list_of(Value::is_object),
        "enum" => value.is_array(),
        "properties" | "not" | "externalDocs" | "patternProperties" | "definitions"
        | "dependencies" => value.is_object(),
        "additionalProperties" => value.is_object() || value.is_boolean(),
        "default" | "example" | "items" | "additionalItems" => true,
        _ => return None,
    };
    Some(fits || value.is_null())
}

impl Lint<'_> {
    /// Reports unknown, mistyped and unsupported keywords, and a pattern that does not parse.
    pub(super) fn check_keywords(&mut self, node: &Value, place: Place) {
        for (keyword, value) in node.entries() {
            match fits_keyword(keyword, value) {
                None if place.is_strict => self.add(place, format!("{keyword} is not a keyword")),
                Some(false) => self.add(place, format!("{keyword} cannot be {}", type_of(value))),
                None | Some(true) => {}
            }
        }
        for keyword in UNSUPPORTED {
            if !node[keyword].is_null_or_empty() && node[keyword] != "" {
                self.add(place, format!("{keyword} is not supported"));
            }
        }
        if node["uniqueItems"] == true {
            self.add(
                place,
                "uniqueItems is not supported; use x-kubernetes-list-type: set",
            );
        }
        if node[PRESERVE] == false {
            self.add(place, format!("{PRESERVE} must be true, or left out"));
        }
        self.check_pattern(node["pattern"].text(), place);
    }

    /// Reports only the faults that are sure to be Go's too: Rust reads more inside a class.
    fn check_pattern(&mut self, pattern: &str, place: Place) {
        let Err(error) = regex_syntax::ast::parse::Parser::new().parse(pattern) else {
            return;
        };
        let has_balanced_brackets = pattern.matches('[').count() == pattern.matches(']').count();
        if pattern.contains("\\Q") || !has_balanced_brackets {
            return;
        }
        let why = error.kind();
        if matches!(
            why,
            ErrorKind::UnsupportedLookAround | ErrorKind::GroupUnclosed | ErrorKind::GroupUnopened
        ) {
            self.add(place, format!("its pattern: {why}"));
        }
    }

    /// Checks one entry of `x-kubernetes-validations`.
    pub(super) fn check_cel_rule(&mut self, rule: &Value, place: Place) {
        if rule["rule"].text().trim().is_empty() {
            self.add(place, "a validation has no rule");
        }
        if let Some(reason) = rule["reason"].as_str()
            && !RULE_REASONS.contains(&reason)
        {
            let reasons = RULE_REASONS.join(", ");
            self.add(place, format!("a rule's reason must be one of {reasons}"));
        }
        for text in [rule["rule"].text(), rule["messageExpression"].text()] {
            if !text.trim().is_empty()
                && let Some(why) = Expression::syntax_fault(text)
            {
                self.add(place, format!("the CEL `{:.200}`: {why}", text.trim()));
            }
        }
    }
}
