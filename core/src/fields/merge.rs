//! Merges a manifest into a live object as a server-side apply does. Field sets stand in for the
//! schema.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::field_set;
use super::field_set::Keying;
use super::ownership::Ownership;
use crate::model::json::{Json, same};

/// The field sets that we and the other managers own at one place in an object.
#[derive(Clone, Copy)]
pub struct Owned<'a> {
    /// Our field set, or null if we own nothing here.
    pub ours: &'a Value,
    /// The other managers' field set, or null if they own nothing here.
    pub theirs: &'a Value,
}

impl<'a> Owned<'a> {
    /// A place of which nobody owns any part.
    pub const NOTHING: Self = Self {
        ours: &Value::Null,
        theirs: &Value::Null,
    };

    /// Returns the field sets at the root of an object.
    pub fn of(ownership: &'a Ownership) -> Self {
        Self {
            ours: &ownership.ours,
            theirs: &ownership.theirs,
        }
    }

    /// Returns the field sets of the field or item that has this key.
    pub fn below(self, key: &str) -> Self {
        Self {
            ours: &self.ours[key],
            theirs: &self.theirs[key],
        }
    }

    /// Whether nobody owns separate parts of this place.
    pub fn is_leaf(self) -> bool {
        field_set::is_leaf(self.ours) && field_set::is_leaf(self.theirs)
    }

    /// Whether someone owns this place, and only as one whole.
    pub fn is_whole(self) -> bool {
        (self.ours.is_object() || self.theirs.is_object()) && self.is_leaf()
    }

    /// Returns how the items here are told apart, or none if no item is owned.
    pub fn keying(self) -> Option<Keying> {
        Keying::of(self.ours).or(Keying::of(self.theirs))
    }

    /// Returns the field set key of each owned item, by the item's identity.
    pub fn items(self) -> HashMap<Value, &'a String> {
        field_set::children(self.ours)
            .chain(field_set::children(self.theirs))
            .filter_map(|(key, _)| Some((field_set::identity(key)?, key)))
            .collect()
    }
}

/// One merge in progress, with the conflicts that it has found.
#[derive(Default)]
pub struct Merge {
    /// The field set keys that lead to the value being merged.
    keys: Vec<String>,
    /// The keys that lead to each changed value that another manager owns.
    pub conflicts: Vec<Vec<String>>,
}

impl Merge {
    /// Returns `live` with `written` merged into it, and records the conflicts.
    pub fn value(&mut self, live: &Value, written: &Value, owned: Owned) -> Value {
        match (live, written, owned.keying()) {
            // An empty map claims only itself.
            (Value::Object(_), Value::Object(fields), _)
                if !owned.is_whole()
                    || fields.is_empty() && !field_set::is_atomic_map(self.keys.last()) =>
            {
                let mut merged = live.clone();
                for (name, field) in fields {
                    let key = format!("f:{name}");
                    let owned = owned.below(&key);
                    let value = self.child(key, &live[name], field, owned);
                    if value.is_null() && field.is_null() {
                        merged.unset(&[name]);
                    } else {
                        merged[name] = value;
                    }
                }
                merged
            }
            (Value::Array(live), Value::Array(written), Some(keying)) => {
                self.items(live, written, &keying, owned)
            }
            _ => {
                if owned.theirs.is_object() && !same(live, written) {
                    self.conflicts.push(self.keys.clone());
                }
                written.clone()
            }
        }
    }

    /// Merges the field or item that has this key. `owned` is what is owned of that child.
    fn child(&mut self, key: String, live: &Value, written: &Value, owned: Owned) -> Value {
        self.keys.push(key);
        let merged = self.value(live, written, owned);
        self.keys.pop();
        merged
    }

    /// Merges a keyed list. The written items keep their order, and each item that is only live
    /// stays before the shared item that it was before.
    fn items(&mut self, live: &[Value], written: &[Value], keying: &Keying, owned: Owned) -> Value {
        let identify = |item: &Value| keying.identify(item, field_set::key_default);
        let keys = owned.items();
        let positions: HashMap<Value, usize> = live.iter().map(identify).zip(0..).collect();
        // The live positions of the items that are in both lists, in the written order.
        let shared_in_order: Vec<usize> = written
            .iter()
            .filter_map(|item| positions.get(&identify(item)).copied())
            .collect();
        let shared: HashSet<usize> = shared_in_order.iter().copied().collect();
        let live_only = |range: Range<usize>| {
            range
                .filter(|position| !shared.contains(position))
                .map(|position| live[position].clone())
        };

        let mut merged = Vec::new();
        let mut next_live = 0;
        let mut shared_done = 0;
        for item in written {
            let next_shared = shared_in_order
                .get(shared_done)
                .copied()
                .unwrap_or(live.len());
            merged.extend(live_only(next_live..next_shared));
            next_live = next_live.max(next_shared);

            let identity = identify(item);
            let Some(&position) = positions.get(&identity) else {
                merged.push(item.clone());
                continue;
            };
            shared_done += 1;
            let key = keys.get(&identity).copied().cloned().unwrap_or_default();
            let mut item_owned = owned.below(&key);
            // An item that is owned only by its key is not atomic.
            if item_owned.is_whole() && item.is_object() && *keying != Keying::ByValue {
                item_owned = Owned::NOTHING;
            }
            merged.push(self.child(key, &live[position], item, item_owned));
        }
        merged.extend(live_only(next_live..live.len()));
        merged.into()
    }
}
