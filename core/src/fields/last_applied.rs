//! The annotation in which client-side `kubectl apply` keeps the last manifest.

use serde_json::Value;

use crate::model::json::Json;

/// The path of the annotation in an object.
pub const PATH: &[&str] = &[
    "metadata",
    "annotations",
    "kubectl.kubernetes.io/last-applied-configuration",
];
/// The most bytes that the server allows in all of an object's annotations together.
pub const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Adds the annotation, and returns the size of all annotations.
pub fn record(manifest: &mut Value) -> usize {
    remove(manifest);
    manifest.set(PATH, format!("{manifest}\n").into());
    manifest["metadata"]["annotations"]
        .entries()
        .map(|(key, value)| key.len() + value.text().len())
        .sum()
}

/// Removes the annotation, and `metadata.annotations` too if that is then empty.
pub fn remove(object: &mut Value) {
    object.unset(PATH);
    if object["metadata"]["annotations"].is_null_or_empty() {
        object.unset(&["metadata", "annotations"]);
    }
}

/// Whether the live object's annotation records this manifest, however it is spelt.
pub fn records(live: &Value, manifest: &Value) -> bool {
    let mut recorded: Value = serde_json::from_str(live.at(PATH).text()).unwrap_or_default();
    let mut manifest = manifest.clone();
    remove(&mut recorded);
    remove(&mut manifest);
    recorded == manifest
}
