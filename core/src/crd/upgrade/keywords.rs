//! Works out whether each validation keyword of one schema node became tighter or looser.

use std::collections::HashSet;

use serde_json::Value;

use super::branches;
use super::changes::Effect;
use crate::crd::schema::constraints::Constraints;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING, RULES};
use crate::model::json::{Json, same};

/// The name under which a change to `x-kubernetes-validations` is reported.
pub const CEL: &str = "CEL rule";
/// The keyword that says how an object is merged: `granular` or `atomic`.
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
/// The name under which a new required field that has a default is reported.
pub const REQUIRED_WITH_DEFAULT: &str = "required, with a default";
const KEYWORDS: &str = "maximum maxLength maxItems maxProperties minimum minLength minItems \
    minProperties exclusiveMaximum exclusiveMinimum multipleOf pattern format enum required \
    nullable default allOf anyOf oneOf not";
/// The keywords that can be tested exactly against each value of an enum.
const VALUE_BOUNDS: [&str; 7] = [
    "maxLength",
    "minLength",
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "pattern",
];

/// Returns a keyword's value, or null if that value means the same as leaving the keyword out.
fn effective_value<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let value = &schema[keyword];
    let is_only_a_type =
        |branch: &Value| branch.entries().count() == 1 && branch["type"].is_string();
    let has_no_effect = match keyword {
        "default" => false,
        "minLength" | "minItems" | "minProperties" => *value == 0,
        MAP_TYPE => value == "granular",
        "anyOf" if schema[INT_OR_STRING] == true && value.list().iter().all(is_only_a_type) => true,
        _ => value.is_null_or_empty() || *value == false || *value == "",
    };
    if has_no_effect { &Value::Null } else { value }
}

/// The entries of `a` that `b` lacks.
fn difference<'a>(a: &'a Value, b: &Value) -> Vec<&'a Value> {
    let known: HashSet<_> = b.list().iter().collect();
    a.list()
        .iter()
        .filter(|entry| !known.contains(entry))
        .collect()
}

/// Joins the entries of an `enum`, a `required` list or a list of CEL rules for a message.
fn join_entries(entries: &[&Value]) -> String {
    let spell = |entry: &&Value| match entry.as_str().or(entry["rule"].as_str()) {
        Some(text) => text.to_owned(),
        None => entry.to_string(),
    };
    Vec::from_iter(entries.iter().map(spell)).join(", ")
}

/// The last integer that a bound allows, negated for a minimum so that less is tighter.
fn last_allowed_integer(schema: &Value, keyword: &str) -> Option<i128> {
    let (bound, exclusive, sign) = if keyword.ends_with("aximum") {
        ("maximum", "exclusiveMaximum", 1)
    } else {
        ("minimum", "exclusiveMinimum", -1)
    };
    Some(sign * i128::from(schema[bound].as_i64()?) - i128::from(schema[exclusive] == true))
}

/// Whether the old schema lists its values, and the new one's bounds allow them all.
fn bounds_fit_enum(old: &Value, new: &Value) -> bool {
    let bounds = Constraints::new(
        VALUE_BOUNDS
            .into_iter()
            .map(|keyword| (keyword, new[keyword].clone()))
            .collect(),
    );
    let fits = |choice| {
        let found = bounds.violations(choice);
        found.errors.is_empty() && found.unevaluated.is_empty()
    };
    !old["enum"].list().is_empty() && old["enum"].list().iter().all(fits)
}

/// Yields the effect of each keyword that differs between two nodes, with a few words on what
/// differs. For `required`, those are the names of the fields.
pub fn compare<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = (Effect, String)> + 'a {
    KEYWORDS
        .split(' ')
        .chain([EMBEDDED, MAP_TYPE, RULES])
        .filter_map(move |keyword| compare_keyword(keyword, old, new))
        .chain(newly_required_with_default(old, new))
}

/// The fields that become required and that the server fills in, if there are any.
fn newly_required_with_default(old: &Value, new: &Value) -> Option<(Effect, String)> {
    let mut names = difference(&new["required"], &old["required"]);
    names.retain(|name| !new["properties"][name.text()]["default"].is_null());
    if names.is_empty() {
        return None;
    }
    Some((
        Effect::Loosened(REQUIRED_WITH_DEFAULT),
        join_entries(&names),
    ))
}

fn compare_keyword(keyword: &'static str, old: &Value, new: &Value) -> Option<(Effect, String)> {
    let before = effective_value(old, keyword);
    let after = effective_value(new, keyword);
    if keyword == "required" {
        return compare_required(old, new, before, after);
    }
    if same(before, after) {
        return None;
    }
    if branches::KEYWORDS.contains(&keyword) && branches::admit_the_same(keyword, old, new) {
        return Some((Effect::Loosened(keyword), String::new()));
    }
    let is_tighter = is_tighter(keyword, old, new, before, after);
    if is_tighter && VALUE_BOUNDS.contains(&keyword) && bounds_fit_enum(old, new) {
        return Some((Effect::Loosened(keyword), String::new()));
    }
    let compares_lists =
        keyword == RULES || keyword == "enum" && !before.is_null() && !after.is_null();
    let detail = if compares_lists {
        describe_entries(&difference(before, after), &difference(after, before))
    } else {
        format!("{} to {}", describe_value(before), describe_value(after))
    };
    let name = if keyword == RULES { CEL } else { keyword };
    if is_tighter {
        Some((Effect::Tightened(name), detail))
    } else {
        Some((Effect::Loosened(name), detail))
    }
}

/// Compares two `required` lists. Users need not set a required field that has a default, so only
/// the other new entries tighten the schema, along with the old ones that lose their default.
fn compare_required(
    old: &Value,
    new: &Value,
    before: &Value,
    after: &Value,
) -> Option<(Effect, String)> {
    let has_default =
        |schema: &Value, name: &Value| !schema["properties"][name.text()]["default"].is_null();
    let was_required: HashSet<_> = before.list().iter().collect();
    let lost_default: Vec<_> = after
        .list()
        .iter()
        .filter(|name| has_default(old, name) && !has_default(new, name))
        .filter(|name| was_required.contains(name))
        .collect();
    if same(before, after) && lost_default.is_empty() {
        return None;
    }
    let mut must_be_set = difference(after, before);
    must_be_set.retain(|name| !has_default(new, name));
    must_be_set.extend(lost_default);
    if must_be_set.is_empty() {
        let detail = describe_entries(&difference(before, after), &[]);
        Some((Effect::Loosened("required"), detail))
    } else {
        Some((Effect::Tightened("required"), join_entries(&must_be_set)))
    }
}

/// Whether a keyword that changes from `before` to `after` may refuse a value that it allowed.
fn is_tighter(keyword: &str, old: &Value, new: &Value, before: &Value, after: &Value) -> bool {
    match keyword {
        "default" | MAP_TYPE => return false,
        "nullable" => return after.is_null(),
        _ => {}
    }
    if after.is_null() || keyword == "format" && after == "password" {
        return false;
    }
    // Among integers, `> 0` is `>= 1`.
    if keyword.ends_with("imum")
        && new["type"] == "integer"
        && let Some(old_limit) = last_allowed_integer(old, keyword)
        && let Some(new_limit) = last_allowed_integer(new, keyword)
    {
        return new_limit < old_limit;
    }
    match keyword {
        "exclusiveMaximum" => match (old["maximum"].as_f64(), new["maximum"].as_f64()) {
            (Some(old_maximum), Some(new_maximum)) => new_maximum <= old_maximum,
            (_, new_maximum) => new_maximum.is_some(),
        },
        "exclusiveMinimum" => match (old["minimum"].as_f64(), new["minimum"].as_f64()) {
            (Some(old_minimum), Some(new_minimum)) => new_minimum >= old_minimum,
            (_, new_minimum) => new_minimum.is_some(),
        },
        _ if before.is_null() => true,
        "enum" | "anyOf" => !difference(before, after).is_empty(),
        "allOf" | RULES => !difference(after, before).is_empty(),
        "multipleOf" => match (before.as_i64(), after.as_i64()) {
            (Some(before), Some(after)) => before.checked_rem(after) != Some(0),
            _ => true,
        },
        _ if keyword.starts_with("max") => after.as_f64() < before.as_f64(),
        _ if keyword.starts_with("min") => after.as_f64() > before.as_f64(),
        _ => true,
    }
}

fn describe_entries(lost: &[&Value], gained: &[&Value]) -> String {
    let mut parts = Vec::new();
    if !lost.is_empty() {
        parts.push(format!("loses {}", join_entries(lost)));
    }
    if !gained.is_empty() {
        parts.push(format!("gains {}", join_entries(gained)));
    }
    parts.join("; ")
}

fn describe_value(value: &Value) -> String {
    if value.is_null() {
        "none".into()
    } else {
        value.to_string()
    }
}
