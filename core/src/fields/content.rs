//! An object as its user sees it: without the server's bookkeeping, and without a Secret's values.

use std::collections::BTreeSet;

use base64::Engine;
use serde_json::Value;
use similar::{Algorithm, TextDiff};

use super::last_applied;
use crate::input::manifest::{Object, print};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::WriteOptions;
use crate::model::resource::Resource;

/// The fields of `metadata` that the server maintains.
const BOOKKEEPING: [&str; 6] = [
    "managedFields",
    "resourceVersion",
    "uid",
    "generation",
    "creationTimestamp",
    "selfLink",
];

/// Returns the part of `object` that writing `manifest` can change.
pub fn content(
    mut object: Value,
    manifest: &Object,
    resource: &Resource,
    writing: &WriteOptions,
) -> Value {
    for field in BOOKKEEPING {
        object.unset(&["metadata", field]);
    }
    if resource.has_status || !manifest.mentions("\"status\":") {
        object.unset(&["status"]);
    }
    if !writing.save_config {
        last_applied::remove(&mut object);
    }
    object
}

/// Returns an object without the server's metadata, its status and its last-applied annotation.
/// This is [`content`] for an object that has no manifest.
pub fn without_bookkeeping(mut object: Value) -> Value {
    for field in BOOKKEEPING {
        object.unset(&["metadata", field]);
    }
    object.unset(&["status"]);
    last_applied::remove(&mut object);
    object
}

/// Moves a Secret's `stringData` into `data` in base64, as the server would.
pub fn encode_string_data(secret: &mut Value) {
    for (key, text) in secret.unset(&["stringData"]).unwrap_or_default().entries() {
        secret.set(
            &["data", key],
            base64::prelude::BASE64_STANDARD.encode(text.text()).into(),
        );
    }
}

/// Returns a unified diff of two objects as YAML, with a Secret's values hidden. `before` is null
/// for a new object.
pub fn unified_diff(id: &Identity, mut before: Value, mut after: Value) -> String {
    hide_secret(id, &mut before, &mut after);
    let [before, after] = [before, after].map(|side| {
        if side.is_null() {
            String::new()
        } else {
            print::yaml(&side)
        }
    });
    let name = format!("{}/{}/{}", id.api_version, id.kind, id.namespaced_name());
    let diff = TextDiff::configure()
        .algorithm(Algorithm::Patience)
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(&before, &after);
    diff.unified_diff()
        .header(&format!("live/{name}"), &format!("merged/{name}"))
        .to_string()
}

/// Replaces a Secret's values on both sides with marks that show only whether they differ. Other
/// kinds are left alone.
pub fn hide_secret(id: &Identity, before: &mut Value, after: &mut Value) {
    if !id.is("", "Secret") {
        return;
    }
    let fields: BTreeSet<_> = sensitive_fields(before)
        .chain(sensitive_fields(after))
        .map(|(name, _)| name.clone())
        .collect();
    for name in &fields {
        mask(before, after, &[name]);
    }
    // These annotations hold the values too.
    for path in [
        last_applied::PATH,
        &["metadata", "annotations", "kapp.k14s.io/original"],
    ] {
        mask(before, after, path);
    }
}

/// The fields of a Secret that may hold its values. A misspelt one does too.
fn sensitive_fields(secret: &Value) -> impl Iterator<Item = (&String, &Value)> {
    secret.entries().filter(|(name, _)| {
        !["apiVersion", "kind", "metadata", "type", "immutable"].contains(&name.as_str())
    })
}

fn mask(before: &mut Value, after: &mut Value, path: &[&str]) {
    fn hide(value: &Value, other: &Value, side: &str) -> Value {
        match value {
            Value::Object(map) => map
                .iter()
                .map(|(key, entry)| (key.clone(), hide(entry, &other[key], side)))
                .collect(),
            _ if other.is_null() || other == value => "***".into(),
            _ => format!("*** ({side})").into(),
        }
    }
    let old = before.unset(path);
    let new = after.unset(path);
    if let Some(old) = &old {
        let other = new.as_ref().unwrap_or(&Value::Null);
        before.set(path, hide(old, other, "before"));
    }
    if let Some(new) = &new {
        let other = old.as_ref().unwrap_or(&Value::Null);
        after.set(path, hide(new, other, "after"));
    }
}

/// Takes a Secret's values out of a server's message about it. Values under four bytes stay, since
/// replacing them would only garble the text.
pub fn redact(message: String, secret: &Value) -> String {
    fn hide(message: String, value: &Value) -> String {
        let text = match value {
            Value::Object(fields) => return fields.values().fold(message, hide),
            Value::Array(items) => return items.iter().fold(message, hide),
            Value::String(text) => text,
            other => &other.to_string(),
        };
        if text.len() >= 4 {
            message.replace(text, "***")
        } else {
            message
        }
    }
    sensitive_fields(secret)
        .map(|(_, value)| value)
        .fold(message, hide)
}
