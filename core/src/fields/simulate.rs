//! Works out a write's result for a preview, where the server cannot.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::field_set::Keying;
use super::merge::{Merge, Owned};
use super::ownership::Ownership;
use super::update::Update;
use super::{content, field_set};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::Strategy;

/// Returns the object as it would be after the write, before the server adds defaults.
pub fn result(strategy: Strategy, update: &Update, live: &Value) -> Value {
    result_and_conflicts(strategy, update, live, &Value::Null).0
}

/// Returns the same as [`result`], and the field set keys of each changed value that another
/// manager owns. `schema` is null if it is not known.
pub(super) fn result_and_conflicts(
    strategy: Strategy,
    update: &Update,
    live: &Value,
    schema: &Value,
) -> (Value, Vec<Vec<String>>) {
    let Some(ownership) = &update.ownership else {
        let mut result = if strategy == Strategy::Replace {
            Value::Null
        } else {
            live.clone()
        };
        json_patch::merge(&mut result, &update.body);
        return (result, Vec::new());
    };
    let mut merge = Merge::default();
    let mut result = merge.value(Some(live), &update.body, Owned::of(ownership), schema);
    drop_abandoned(&mut result, &update.body, ownership);
    (result, merge.conflicts)
}

/// Removes from `object` the fields that only we own and the manifest no longer has.
pub fn drop_abandoned(object: &mut Value, manifest: &Value, ownership: &Ownership) {
    let mut written = manifest.clone();
    if Identity::of(manifest).is("", "Secret") && manifest["stringData"].is_object() {
        // What is written as `stringData` stays in `data`.
        content::encode_string_data(&mut written);
        written.set(&["stringData"], manifest["stringData"].clone());
    }
    drop_abandoned_children(object, &written, Owned::of(ownership));
}

fn drop_abandoned_children(value: &mut Value, written: &Value, owned: Owned) {
    match (value, Keying::of(owned.ours)) {
        (Value::Object(map), _) => map.retain(|name, child| {
            update_child(child, written.get(name), owned.below(&format!("f:{name}")))
        }),
        (Value::Array(items), Some(keying)) => {
            let identify = |item: &Value| keying.identify(item, field_set::key_default);
            // Reversed, so that the first of two items with one identity wins.
            let written_items: HashMap<_, _> = written
                .list()
                .iter()
                .rev()
                .map(|item| (identify(item), item))
                .collect();
            let only_ours = Owned {
                ours: owned.ours,
                ..Owned::NOTHING
            };
            let keys = only_ours.items();
            items.retain_mut(|item| {
                let identity = identify(item);
                let Some(key) = keys.get(&identity) else {
                    return true;
                };
                let written = written_items.get(&identity).copied();
                let owned = owned.below(key);
                // To own some of an item's fields is not to own the item.
                if written.is_none() && field_set::is_member(owned.ours) {
                    if !field_set::is_member(owned.theirs) {
                        return false;
                    }
                    // What the others do not own in it goes, but for its keys.
                    let keys = item.clone();
                    let stays = update_child(item, None, owned);
                    for (name, _) in identity.entries() {
                        item.set(&[name], keys[name].clone());
                    }
                    return stays || item.is_object();
                }
                update_child(item, written, owned)
            });
        }
        _ => {}
    }
}

/// Removes what is abandoned inside one field or item, and returns whether the child itself stays.
fn update_child(child: &mut Value, written: Option<&Value>, owned: Owned) -> bool {
    if owned.ours.is_null() {
        return true;
    }
    // The defaults inside it go too.
    if written.is_none() && owned.theirs.is_null() {
        return false;
    }
    let was_empty = child.is_null_or_empty();
    drop_abandoned_children(child, written.unwrap_or(&Value::Null), owned);
    // The server makes null of what it has emptied.
    was_empty || !child.is_null_or_empty()
}

/// The result of an apply, unless it would change a value that another manager owns.
pub fn result_if_no_conflict(update: &Update, live: &Value) -> Option<Value> {
    let (result, conflicts) =
        result_and_conflicts(Strategy::ServerSide, update, live, &Value::Null);
    if conflicts.is_empty() {
        Some(result)
    } else {
        None
    }
}

/// A merge patch that does what a forced apply of `body` would, but that replaces each list whole.
pub fn apply_as_merge_patch(body: &Value, live: &Value, ownership: &Ownership) -> Value {
    let mut result = live.clone();
    drop_abandoned(&mut result, body, ownership);
    json_patch::merge(&mut result, body);
    merge_patch(live, &result)
}

/// Returns the JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let mut patch = Map::new();
    for (key, _) in from.entries() {
        if to.get(key).is_none() {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, value) in to.entries() {
        if from.get(key) != Some(value) {
            patch.insert(key.clone(), merge_patch(&from[key], value));
        }
    }
    patch.into()
}
