//! An object as its user sees it: without the server's bookkeeping, and without a Secret's values.

use base64::Engine;
use serde_json::Value;
use similar::{Algorithm, TextDiff};

use super::last_applied;
use crate::input::manifest::{Object, print};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::WriteOptions;
use crate::model::resource::Resource;
use crate::model::secret;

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

/// Hides the values on both sides of a diff, if the object is a Secret.
pub fn hide_secret(id: &Identity, before: &mut Value, after: &mut Value) {
    if id.is("", "Secret") {
        secret::hide_values(before, after);
    }
}
