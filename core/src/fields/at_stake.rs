//! The live values that a write may replace or remove.
//!
//! Unlike a prediction, this knows nothing of defaults or of how the server spells a value. It lists
//! every place that the manifest writes, or that we own, at which the live object has anything else.

use std::collections::BTreeSet;

use serde_json::Value;

use super::field_set;
use super::field_set::{Keying, Parts};
use super::merge::Owned;
use super::ownership::Ownership;
use crate::model::json::{Json, same};
use crate::model::paths;

/// One place, and what the live object has there, which is null for nothing.
#[derive(Debug, PartialEq)]
pub struct AtStake {
    /// Where it is, such as `spec.ports[{"port":80}].name`.
    pub path: String,
    /// The live value.
    pub value: Value,
}

/// What a server-side apply of `body` may change in `live`. Without `ownership`, what a merge patch
/// may.
pub fn in_merge(body: &Value, live: &Value, ownership: Option<&Ownership>) -> Vec<AtStake> {
    let mut found = Vec::new();
    walk(
        body,
        live,
        ownership.map_or(Owned::NOTHING, Owned::of),
        &mut Vec::new(),
        &mut found,
    );
    found
}

/// What a write that may remove anything may change in `live`.
pub fn in_replacement(body: &Value, live: &Value) -> Vec<AtStake> {
    let changes = paths::between(live, body).into_iter();
    changes
        .map(|change| AtStake {
            path: change.path,
            value: change.from,
        })
        .collect()
}

fn walk(
    written: &Value,
    live: &Value,
    owned: Owned,
    keys: &mut Vec<String>,
    found: &mut Vec<AtStake>,
) {
    if same(written, live) {
        return;
    }
    let Some(parts) = parts(written, owned) else {
        let path = field_set::spell(&Vec::from_iter(keys.iter().map(String::as_str)));
        return found.push(AtStake {
            path,
            value: live.clone(),
        });
    };
    let set = if field_set::is_leaf(owned.ours) {
        owned.theirs
    } else {
        owned.ours
    };
    let [in_written, in_live] = [written, live].map(|value| Parts::of(value, set));
    for key in parts {
        let [written, live] =
            [&in_written, &in_live].map(|parts| parts.get(&key).unwrap_or(&Value::Null));
        let owned = owned.below(&key);
        keys.push(key);
        walk(written, live, owned, keys, found);
        keys.pop();
    }
}

/// The keys of the fields or items that are written or that we own, or `None` if the value may be
/// replaced as a whole.
fn parts(written: &Value, owned: Owned) -> Option<BTreeSet<String>> {
    let mut keys: BTreeSet<_> = field_set::children(owned.ours)
        .map(|(key, _)| key.clone())
        .collect();
    match (written, owned.keying()) {
        // What is not written and that nobody else owns goes whole, with all that is in it.
        (Value::Null, _) if owned.theirs.is_null() || owned.is_leaf() => return None,
        (Value::Null, _) => {}
        (Value::Object(fields), None) if !owned.is_whole() => {
            keys.extend(fields.keys().map(|name| format!("f:{name}")));
        }
        (Value::Array(items), Some(keying)) => {
            let prefix = if keying == Keying::ByValue { "v" } else { "k" };
            let owned_keys = owned.items();
            for item in items {
                let identity = keying.identify(item, field_set::key_default);
                let key = owned_keys.get(&identity).map(|key| key.to_string());
                // A key field that the item leaves to a default is unknown here.
                if identity.entries().any(|(_, value)| value.is_null()) {
                    return None;
                }
                keys.insert(key.unwrap_or_else(|| format!("{prefix}:{identity}")));
            }
        }
        _ => return None,
    }
    Some(keys)
}
