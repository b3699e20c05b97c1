//! Finds the unknown field that a server-side apply failed on. Such an apply fails whatever
//! `fieldValidation` says.

use serde_json::Value;

use crate::model::api_error::{ApiError, UNDECLARED_FIELD};

/// Removes the fields that the server's message names, and returns their paths.
pub fn remove_named(body: &mut Value, error: &ApiError) -> Vec<String> {
    fn walk(value: &mut Value, path: &str, message: &str, removed: &mut Vec<String>) {
        match value {
            Value::Object(map) => map.retain(|key, child| {
                let path = format!("{path}.{key}");
                if message.contains(&format!(" {path}{UNDECLARED_FIELD}")) {
                    removed.push(path[1..].into());
                    return false;
                }
                walk(child, &path, message, removed);
                true
            }),
            Value::Array(items) => {
                for item in items {
                    walk(item, path, message, removed);
                }
            }
            _ => {}
        }
    }
    // The message picks list items in brackets, and every item has the same schema.
    let unbracketed: String = error
        .unredacted()
        .split('[')
        .map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))
        .collect();
    let mut removed = Vec::new();
    walk(body, "", &unbracketed, &mut removed);
    removed.dedup();
    removed
}
