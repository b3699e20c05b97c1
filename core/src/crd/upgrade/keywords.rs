//! Whether each validation keyword of one schema node became tighter or looser.

use std::collections::HashSet;

use serde_json::Value;

use super::changes::Effect;
use crate::crd::schema::constraints::Constraints;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING, RULES};
use crate::model::json::{Json, same};

pub const CEL: &str = "CEL rule";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
const KEYWORDS: &str = "maximum maxLength maxItems maxProperties minimum minLength minItems minProperties exclusiveMaximum \
    exclusiveMinimum multipleOf pattern format enum required nullable default allOf anyOf oneOf not";
/// What can be tried exactly on each value of an enum.
const VALUE_BOUNDS: [&str; 7] = [
    "maxLength",
    "minLength",
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "pattern",
];

/// Null where the keyword says what leaving it out would.
fn stated<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let value = &schema[keyword];
    let is_void = match keyword {
        "default" => false,
        "minLength" | "minItems" | "minProperties" => *value == 0,
        MAP_TYPE => value == "granular",
        "anyOf"
            if schema[INT_OR_STRING] == true
                && value
                    .list()
                    .iter()
                    .all(|one| one.entries().count() == 1 && one["type"].is_string()) =>
        {
            true
        }
        _ => value.is_hollow() || *value == false || *value == "",
    };
    if is_void { &Value::Null } else { value }
}

/// The entries of `a` that `b` lacks.
fn beyond<'a>(a: &'a Value, b: &Value) -> Vec<&'a Value> {
    let known: HashSet<_> = b.list().iter().collect();
    a.list()
        .iter()
        .filter(|entry| !known.contains(entry))
        .collect()
}

fn listed(entries: &[&Value]) -> String {
    Vec::from_iter(entries.iter().map(|entry| {
        entry
            .as_str()
            .or(entry["rule"].as_str())
            .map_or_else(|| entry.to_string(), str::to_owned)
    }))
    .join(", ")
}

/// The last integer that a bound allows, negated for a minimum so that less is tighter.
fn reach(schema: &Value, keyword: &str) -> Option<i128> {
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
        let found = bounds.breaches(choice);
        found.errors.is_empty() && found.doubts.is_empty()
    };
    !old["enum"].list().is_empty() && old["enum"].list().iter().all(fits)
}

/// Each with a few words on what differs. For `required`, those are the names of the fields.
pub fn rules<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = (Effect, String)> + 'a {
    KEYWORDS
        .split(' ')
        .chain([EMBEDDED, MAP_TYPE, RULES])
        .filter_map(move |keyword| {
            let (before, after) = (stated(old, keyword), stated(new, keyword));
            let is_defaulted = |schema: &Value, name: &Value| {
                !schema["properties"][name.text()]["default"].is_null()
            };
            let mut undefaulted = Vec::new();
            if keyword == "required" {
                let had_default =
                    |name: &&Value| is_defaulted(old, name) && !is_defaulted(new, name);
                undefaulted.extend(
                    after
                        .list()
                        .iter()
                        .filter(had_default)
                        .filter(|name| before.list().contains(name)),
                );
            }
            if same(before, after) && undefaulted.is_empty() {
                return None;
            }
            let (mut gained, lost) = (beyond(after, before), beyond(before, after));
            let bound = |schema: &Value| {
                schema[if keyword.ends_with("Maximum") {
                    "maximum"
                } else {
                    "minimum"
                }]
                .as_f64()
            };
            let tighter = match keyword {
                "default" | MAP_TYPE => false,
                "nullable" => after.is_null(),
                _ if after.is_null() => false,
                "required" => {
                    gained.retain(|name| !is_defaulted(new, name));
                    gained.extend(undefaulted);
                    !gained.is_empty()
                }
                "format" if after == "password" => false,
                // Among integers, `> 0` is `>= 1`.
                _ if keyword.ends_with("imum")
                    && new["type"] == "integer"
                    && let Some((was, now)) = reach(old, keyword).zip(reach(new, keyword)) =>
                {
                    now < was
                }
                "exclusiveMaximum" => {
                    bound(new).is_some() && (bound(old).is_none() || bound(new) <= bound(old))
                }
                "exclusiveMinimum" => bound(new).is_some() && bound(new) >= bound(old),
                _ if before.is_null() => true,
                "enum" | "anyOf" => !lost.is_empty(),
                "allOf" | RULES => !gained.is_empty(),
                "multipleOf" => before
                    .as_i64()
                    .zip(after.as_i64())
                    .is_none_or(|(before, after)| before.checked_rem(after) != Some(0)),
                _ if keyword.starts_with("max") => after.as_f64() < before.as_f64(),
                _ if keyword.starts_with("min") => after.as_f64() > before.as_f64(),
                _ => true,
            };
            if tighter && VALUE_BOUNDS.contains(&keyword) && bounds_fit_enum(old, new) {
                return Some((Effect::Eased(keyword), String::new()));
            }
            let spell = |value: &Value| {
                if value.is_null() {
                    "none".into()
                } else {
                    value.to_string()
                }
            };
            let detail = match keyword {
                "required" if tighter => listed(&gained),
                "required" | "enum" | RULES
                    if keyword != "enum" || !before.is_null() && !after.is_null() =>
                {
                    let parts = [("loses", lost), ("gains", gained)]
                        .into_iter()
                        .filter(|(_, entries)| !entries.is_empty());
                    Vec::from_iter(
                        parts.map(|(verb, entries)| format!("{verb} {}", listed(&entries))),
                    )
                    .join("; ")
                }
                _ => format!("{} to {}", spell(before), spell(after)),
            };
            let name = if keyword == RULES { CEL } else { keyword };
            Some((
                if tighter {
                    Effect::Tightened(name)
                } else {
                    Effect::Eased(name)
                },
                detail,
            ))
        })
}
