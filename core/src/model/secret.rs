//! What may be shown of a Secret: its field names and keys, and never a value.

use std::collections::BTreeSet;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::PAD;
use serde_json::{Map, Value};

use super::json::Json;

/// The two maps that hold a Secret's values.
pub const VALUE_MAPS: [&str; 2] = ["data", "stringData"];

/// The fields that hold no value. Any other may, since it may be a misspelt one.
const PLAIN_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];
const PLAIN_METADATA: &str =
    "name generateName namespace labels annotations finalizers ownerReferences deletionTimestamp";

/// The annotations in which tools keep a copy of the whole manifest.
const COPIES: [&str; 2] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
];

/// The key as a message may show it. One that a Secret cannot have is likely a mistyped line, such
/// as `password=hunter2`, with the value in it.
pub fn shown_key(key: &str) -> &str {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if key.len() <= 253 && key.bytes().all(is_allowed) {
        key
    } else {
        "(a key that is not valid)"
    }
}

/// Says, by path, what is wrong with the types of a Secret's values, and how to correct each.
pub fn malformed_values(secret: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    for map in VALUE_MAPS {
        if !secret[map].is_object() && !secret[map].is_null() {
            faults.push(format!(
                "write {map} as lines of KEY: VALUE, with a space after each colon"
            ));
        }
        for (key, value) in secret[map].entries() {
            let path = format!("{map}.{}", shown_key(key));
            match value {
                Value::Null => {}
                Value::String(text) if map == "stringData" || is_base64(text) => {}
                Value::String(_) => faults.push(format!("encode {path} in base64")),
                Value::Object(_) | Value::Array(_) => {
                    faults.push(format!(
                        "write {path} as text: put | after its key, or quotes around it"
                    ));
                }
                Value::Bool(_) | Value::Number(_) => faults.push(format!("put {path} in quotes")),
            }
        }
    }
    if !secret["immutable"].is_null() && !secret["immutable"].is_boolean() {
        faults.push("write immutable as true or false".into());
    }
    faults
}

fn is_base64(text: &str) -> bool {
    // Go takes any bits after the last byte.
    let engine = GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));
    engine.decode(text.replace(['\r', '\n'], "")).is_ok()
}

/// Replaces a Secret's values on both sides of a diff with marks that show only whether they
/// differ.
pub fn hide_values(before: &mut Value, after: &mut Value) {
    let names = before
        .entries()
        .chain(after.entries())
        .map(|(name, _)| name.clone());
    for name in BTreeSet::from_iter(names) {
        if !PLAIN_FIELDS.contains(&name.as_str()) {
            mask(before, after, &[&name], &[shown_key(&name)]);
        }
    }
    // What is indented too far lands here.
    let names = before["metadata"]
        .entries()
        .chain(after["metadata"].entries())
        .map(|(name, _)| name.clone());
    for name in BTreeSet::from_iter(names) {
        if !PLAIN_METADATA.split(' ').any(|plain| plain == name) {
            mask(
                before,
                after,
                &["metadata", &name],
                &["metadata", shown_key(&name)],
            );
        }
    }
    for annotation in COPIES {
        let path = ["metadata", "annotations", annotation];
        mask(before, after, &path, &path);
    }
}

/// Replaces the field at `path` on both sides by its marks, at `shown_path`.
fn mask(before: &mut Value, after: &mut Value, path: &[&str], shown_path: &[&str]) {
    let old = before.unset(path);
    let new = after.unset(path);
    let has_keys = VALUE_MAPS.contains(&path[0]);
    if let Some(old) = &old {
        before.set(shown_path, marks(old, new.as_ref(), "before", has_keys));
    }
    if let Some(new) = &new {
        after.set(shown_path, marks(new, old.as_ref(), "after", has_keys));
    }
}

/// The mark for a value, or with `has_keys` a mark for each of its keys. What lies below a key is
/// all value, even where it parses as a mapping.
fn marks(value: &Value, other: Option<&Value>, side: &str, has_keys: bool) -> Value {
    if has_keys && value.is_object() {
        let mut map = Map::new();
        for (key, entry) in value.entries() {
            let other = other.and_then(|other| other.get(key));
            map.insert(shown_key(key).into(), marks(entry, other, side, false));
        }
        return map.into();
    }
    match other {
        Some(other) if !other.is_null() && other != value => format!("*** ({side})").into(),
        _ => "***".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn no_shape_of_a_secret_shows_its_value() {
        for (secret, fault) in [
            (
                "stringData: {key: {hunter: hunter}}",
                "write stringData.key as text",
            ),
            (
                "stringData: {key: [hunter]}",
                "write stringData.key as text",
            ),
            ("stringData: key:hunter", "write stringData as lines"),
            (
                "stringData: {key=hunter: 1}",
                "put stringData.(a key that is not valid) in quotes",
            ),
            ("metadata: {stringData: {key: hunter}}", ""),
            ("data: {key: hunter!}", "encode data.key in base64"),
            ("{strinData: {hunter: hunter}, key=hunter: 1}", ""),
        ] {
            let mut secret = yaml(secret);
            let faults = malformed_values(&secret).join("\n");
            assert!(
                faults.starts_with(fault) && !faults.contains("hunter"),
                "{faults}"
            );
            hide_values(&mut Value::Null, &mut secret);
            assert!(!secret.to_string().contains("hunter"), "{secret}");
        }
    }
}
