//! A server-side apply fails on an unknown field whatever `fieldValidation` says. This finds the field that it means.

use serde_json::Value;

use crate::model::api_error::UNDECLARED_FIELD;

/// Removes the fields that the server's message names, and returns their paths.
pub fn remove_named(body: &mut Value, message: &str) -> Vec<String> {
    fn walk(value: &mut Value, path: &str, message: &str, removed: &mut Vec<String>) {
        match value {
            Value::Object(map) => map.retain(|key, child| {
                let path = format!("{path}.{key}");
                let named = message.contains(&format!(" {path}{UNDECLARED_FIELD}"));
                if named {
                    removed.push(path[1..].into())
                } else {
                    walk(child, &path, message, removed)
                }
                !named
            }),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| walk(item, path, message, removed)),
            _ => {}
        }
    }
    // The message picks list items in brackets, and every item has the same schema.
    let unbracketed: String = message
        .split('[')
        .map(|part| part.split_once(']').map_or(part, |(_, rest)| rest))
        .collect();
    let mut removed = Vec::new();
    walk(body, "", &unbracketed, &mut removed);
    removed.dedup();
    removed
}
