//! Reads JSON of any shape. A value of the wrong type counts as empty, and the server refuses it anyway.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(value: &Value) -> impl Iterator<Item = &str> + Clone {
    list(value).iter().map(text)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The containers of a pod's spec, of all three sorts.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> + Clone {
    ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .flat_map(|field| list(&spec[field]))
}
