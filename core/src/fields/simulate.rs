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

/// The object after the write, before defaults.
pub fn result(strategy: Strategy, update: &Update, live: &Value) -> Value {
    merged(strategy, update, live).0
}

/// The same, and the keys of the changed values that other managers own.
pub(super) fn merged(
    strategy: Strategy,
    update: &Update,
    live: &Value,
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
    let mut result = merge.value(
        live,
        &update.body,
        Owned(&ownership.ours, &ownership.theirs),
    );
    drop_abandoned(&mut result, &update.body, ownership);
    (result, merge.contested)
}

/// Removes what only we own and the manifest no longer has.
pub fn drop_abandoned(object: &mut Value, manifest: &Value, ownership: &Ownership) {
    fn walk(value: &mut Value, written: &Value, ours: &Value, theirs: &Value) {
        // Returns whether the child stays.
        let visit = |child: &mut Value, written: Option<&Value>, key: &str| {
            let (ours, theirs) = (&ours[key], &theirs[key]);
            match written {
                _ if ours.is_null() => {}
                Some(written)
                    if field_set::is_leaf(ours)
                        && !written.is_hollow()
                        && field_set::is_leaf(theirs) =>
                {
                    *child = written.clone()
                }
                // The defaults inside it go too.
                None if theirs.is_null() => return false,
                _ => walk(child, written.unwrap_or(&Value::Null), ours, theirs),
            }
            written.is_some() || ours.is_null() || !child.is_hollow()
        };
        match (value, Keying::of(ours)) {
            (Value::Object(map), _) => {
                map.retain(|key, child| visit(child, written.get(key), &format!("f:{key}")))
            }
            (Value::Array(items), Some(keying)) => {
                let identify = |item: &Value| keying.identify(item, field_set::key_default);
                let twins: HashMap<_, _> = written
                    .list()
                    .iter()
                    .rev()
                    .map(|item| (identify(item), item))
                    .collect();
                let keys = Owned(ours, &Value::Null).items();
                items.retain_mut(|item| {
                    let identity = identify(item);
                    keys.get(&identity)
                        .is_none_or(|key| visit(item, twins.get(&identity).copied(), key))
                });
            }
            _ => {}
        }
    }
    let mut written = manifest.clone();
    if Identity::of(manifest).is("", "Secret") && manifest["stringData"].is_object() {
        // What is written as `stringData` stays in `data`.
        content::encode_string_data(&mut written);
        written.set(&["stringData"], manifest["stringData"].clone());
    }
    walk(object, &written, &ownership.ours, &ownership.theirs);
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !(from.is_object() && to.is_object()) {
        return to.clone();
    }
    let removed = from
        .entries()
        .filter(|(key, _)| to.get(key).is_none())
        .map(|(key, _)| (key.clone(), Value::Null));
    let changed = to
        .entries()
        .filter(|(key, value)| from.get(key) != Some(value));
    removed
        .chain(changed.map(|(key, value)| (key.clone(), merge_patch(&from[key], value))))
        .collect::<Map<_, _>>()
        .into()
}
