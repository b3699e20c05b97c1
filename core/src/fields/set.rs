//! `fieldsV1`: a tree whose keys are `f:name` for a field, `k:{…}` for a keyed item, `v:…` for a set member, and `.`.

use serde_json::{Map, Value};

use crate::json::Json;

pub fn union(into: &mut Value, other: &Value) {
    if !into.is_object() {
        *into = Map::new().into();
    }
    for (key, child) in other.entries() {
        union(&mut into[key], child);
    }
}

pub fn children(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.entries().filter(|(key, _)| *key != ".")
}

pub fn is_leaf(set: &Value) -> bool {
    children(set).next().is_none()
}

pub fn field<'a>(set: &'a Value, name: &str) -> &'a Value {
    &set[format!("f:{name}")]
}

pub fn descend<'a>(set: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(set, |node, name| field(node, name))
}

/// Names the items of one list as a field set does.
pub enum Keying {
    ByValue,
    ByFields(Vec<String>),
}

impl Keying {
    /// None unless the set holds items.
    pub fn of(set: &Value) -> Option<Self> {
        let (key, _) = children(set).next()?;
        match key.split_at_checked(2)? {
            ("v:", _) => Some(Self::ByValue),
            ("k:", _) => Some(Self::ByFields(identity(key)?.entries().map(|(name, _)| name.clone()).collect())),
            _ => None,
        }
    }

    /// What [`identity`] gives for this item's key. `default` supplies a key field that the item leaves out.
    pub fn identify(&self, item: &Value, default: impl Fn(&str) -> Value) -> Value {
        match self {
            Self::ByValue => item.clone(),
            Self::ByFields(names) => names
                .iter()
                .map(|name| (name.clone(), item.get(name).cloned().unwrap_or_else(|| default(name))))
                .collect(),
        }
    }
}

/// The value, or the key fields, that an item's key spells.
pub fn identity(key: &str) -> Option<Value> {
    serde_json::from_str(key.get(2..)?).ok()
}
