//! Merges a manifest into a live object as a server-side apply does. Where there is no schema, the
//! field sets stand in for it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::field_set;
use super::field_set::Keying;
use super::ownership::Ownership;
use super::published::METADATA;
use crate::crd::schema;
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

/// How the values at one place are merged.
enum Structure {
    /// The written value replaces the live one.
    Atomic,
    /// Field by field.
    Fields,
    /// Item by item.
    Items(Keying),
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
    /// Returns `live` with `written` merged into it, and records the conflicts. `schema` is null where
    /// it is not known.
    pub fn value(
        &mut self,
        live: Option<&Value>,
        written: &Value,
        owned: Owned,
        schema: &Value,
    ) -> Value {
        let stored = live.unwrap_or(&Value::Null);
        let structure = if stored.is_null_or_empty() && written.is_null_or_empty() {
            Structure::Atomic
        } else {
            self.structure(stored, written, owned, schema)
        };
        let is_conflict = match structure {
            Structure::Atomic if stored.is_null_or_empty() && written.is_null_or_empty() => {
                field_set::is_member(owned.theirs) && live != Some(written)
            }
            Structure::Atomic => owned.theirs.is_object() && !same(stored, written),
            // Another manager has written it empty, which the server did not store.
            _ => live.is_none() && field_set::is_member(owned.theirs),
        };
        if is_conflict {
            self.conflicts.push(self.keys.clone());
        }
        match structure {
            Structure::Atomic => written.clone(),
            Structure::Fields => self.fields(stored, written, owned, schema),
            Structure::Items(keying) => self.items(
                [stored.list(), written.list()],
                &keying,
                owned,
                &schema["items"],
            ),
        }
    }

    fn structure(&self, live: &Value, written: &Value, owned: Owned, schema: &Value) -> Structure {
        let both_are = |is_kind: fn(&Value) -> bool| {
            [live, written]
                .iter()
                .all(|side| side.is_null() || is_kind(side))
        };
        let is_declared = schema["type"].is_string();
        if both_are(Value::is_array) {
            let keying = if is_declared {
                Keying::declared(schema)
            } else {
                owned.keying()
            };
            return keying.map_or(Structure::Atomic, Structure::Items);
        }
        let is_atomic = if is_declared {
            schema["x-kubernetes-map-type"] == "atomic"
        } else if written.is_null_or_empty() {
            // An empty map claims only itself, so being owned as a whole proves nothing.
            field_set::is_atomic_map(self.keys.last())
        } else {
            owned.is_whole() && !live.is_null_or_empty()
        };
        if is_atomic || !both_are(Value::is_object) {
            Structure::Atomic
        } else {
            Structure::Fields
        }
    }

    fn fields(&mut self, live: &Value, written: &Value, owned: Owned, schema: &Value) -> Value {
        let mut merged = live.clone();
        for (name, field) in written.entries() {
            let field_schema = if self.keys.is_empty() && name == "metadata" {
                &METADATA
            } else {
                schema::field(schema, name).unwrap_or(&Value::Null)
            };
            let key = format!("f:{name}");
            let owned = owned.below(&key);
            merged.set(
                &[name],
                self.child(key, live.get(name), field, owned, field_schema),
            );
        }
        merged
    }

    /// Merges the field or item that has this key. `owned` is what is owned of that child.
    fn child(
        &mut self,
        key: String,
        live: Option<&Value>,
        written: &Value,
        owned: Owned,
        schema: &Value,
    ) -> Value {
        self.keys.push(key);
        let merged = self.value(live, written, owned, schema);
        self.keys.pop();
        merged
    }

    /// Merges a keyed list. The written items keep their order, and each item that is only live
    /// stays before the shared item that it was before.
    fn items(
        &mut self,
        [live, written]: [&[Value]; 2],
        keying: &Keying,
        owned: Owned,
        schema: &Value,
    ) -> Value {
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
            if schema.is_null()
                && item_owned.is_whole()
                && item.is_object()
                && *keying != Keying::ByValue
            {
                item_owned = Owned::NOTHING;
            }
            merged.push(self.child(key, Some(&live[position]), item, item_owned, schema));
        }
        merged.extend(live_only(next_live..live.len()));
        merged.into()
    }
}
