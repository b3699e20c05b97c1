//! Merges a manifest into a live object as a server-side apply does. Field sets stand in for the schema.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::field_set;
use super::field_set::Keying;
use crate::model::json::{Json, same};

/// What we and the others own at one place.
#[derive(Clone, Copy)]
pub struct Owned<'a>(pub &'a Value, pub &'a Value);

impl<'a> Owned<'a> {
    pub fn below(self, key: &str) -> Self {
        Self(&self.0[key], &self.1[key])
    }

    /// Whether it is owned as one whole, if at all.
    pub fn is_whole(self) -> bool {
        (self.0.is_object() || self.1.is_object())
            && field_set::is_leaf(self.0)
            && field_set::is_leaf(self.1)
    }

    pub fn keying(self) -> Option<Keying> {
        Keying::of(self.0).or(Keying::of(self.1))
    }

    /// The key of each owned item, by its identity.
    pub fn items(self) -> HashMap<Value, &'a String> {
        field_set::children(self.0)
            .chain(field_set::children(self.1))
            .filter_map(|(key, _)| Some((field_set::identity(key)?, key)))
            .collect()
    }
}

#[derive(Default)]
pub struct Merge {
    keys: Vec<String>,
    /// The keys that lead to each changed value that another manager owns.
    pub contested: Vec<Vec<String>>,
}

impl Merge {
    pub fn value(&mut self, live: &Value, written: &Value, owned: Owned) -> Value {
        match (live, written, owned.keying()) {
            // An empty map claims only itself.
            (Value::Object(_), Value::Object(fields), _)
                if !owned.is_whole()
                    || fields.is_empty() && !field_set::is_atomic_map(self.keys.last()) =>
            {
                let mut merged = live.clone();
                for (name, field) in fields {
                    match self.below(format!("f:{name}"), &live[name], field, owned) {
                        Value::Null if field.is_null() => drop(merged.unset(&[name])),
                        value => merged[name] = value,
                    }
                }
                merged
            }
            (Value::Array(live), Value::Array(written), Some(keying)) => {
                self.items(live, written, &keying, owned)
            }
            _ => {
                if owned.1.is_object() && !same(live, written) {
                    self.contested.push(self.keys.clone());
                }
                written.clone()
            }
        }
    }

    fn below(&mut self, key: String, live: &Value, written: &Value, owned: Owned) -> Value {
        let owned = owned.below(&key);
        self.keys.push(key);
        let merged = self.value(live, written, owned);
        self.keys.pop();
        merged
    }

    /// The written items keep their order, and each of the others stays before the shared item that it was before.
    fn items(&mut self, live: &[Value], written: &[Value], keying: &Keying, owned: Owned) -> Value {
        let identify = |item: &Value| keying.identify(item, field_set::key_default);
        let (keys, places) = (
            owned.items(),
            HashMap::<_, _>::from_iter(live.iter().map(identify).zip(0..)),
        );
        let shared: HashSet<usize> = written
            .iter()
            .filter_map(|item| places.get(&identify(item)).copied())
            .collect();
        let (mut merged, mut passed) = (Vec::new(), 0);
        let mut next_shared = written
            .iter()
            .filter_map(|item| places.get(&identify(item)).copied())
            .peekable();
        for item in written {
            let (identity, end) = (
                identify(item),
                next_shared.peek().copied().unwrap_or(live.len()),
            );
            merged.extend(
                (passed..end)
                    .filter(|place| !shared.contains(place))
                    .map(|place| live[place].clone()),
            );
            passed = passed.max(end);
            merged.push(
                match next_shared.next_if(|_| places.contains_key(&identity)) {
                    Some(place) => {
                        let key = keys
                            .get(&identity)
                            .map_or(String::new(), |key| (*key).clone());
                        let owned = Owned(&owned.0[&key], &owned.1[&key]);
                        self.keys.push(key);
                        // An item that is owned only by its key is no atom.
                        let merged = self.value(
                            &live[place],
                            item,
                            if owned.is_whole() && item.is_object() && keying != &Keying::ByValue {
                                Owned(&Value::Null, &Value::Null)
                            } else {
                                owned
                            },
                        );
                        self.keys.pop();
                        merged
                    }
                    None => item.clone(),
                },
            );
        }
        merged.extend(
            (passed..live.len())
                .filter(|place| !shared.contains(place))
                .map(|place| live[place].clone()),
        );
        merged.into()
    }
}
