//! Reads and combines `fieldsV1` sets. A set is a tree whose keys are `f:name` for a field, `k:{…}`
//! for a keyed item, `v:…` for a member of a set list, and `.` for the node itself.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::crd::schema::{LIST_KEYS, LIST_TYPE};
use crate::model::json::Json;

/// Adds every field of `other` to `into`.
pub fn union(into: &mut Value, other: &Value) {
    if !into.is_object() {
        *into = Map::new().into();
    }
    for (key, child) in other.entries() {
        union(&mut into[key], child);
    }
}

/// Yields the fields and items directly in a set, without the `.` entry.
pub fn children(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.entries().filter(|(key, _)| *key != ".")
}

/// Whether the set has no fields or items in it. That is true of null too.
pub fn is_leaf(set: &Value) -> bool {
    children(set).next().is_none()
}

/// Whether the set holds the place itself, and not only parts of it.
pub fn is_member(set: &Value) -> bool {
    set.is_object() && (is_leaf(set) || set.get(".").is_some())
}

/// Returns the part of a set for the field with this name, or null.
pub fn field<'a>(set: &'a Value, name: &str) -> &'a Value {
    &set[format!("f:{name}")]
}

/// Returns the part of a set at a path of field names, or null.
pub fn descend<'a>(set: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(set, |node, name| field(node, name))
}

/// Turns a path of field names into the keys that lead there in a set.
pub fn keys(path: &[&str]) -> Vec<String> {
    path.iter().map(|name| format!("f:{name}")).collect()
}

/// Whether the field with this key is one of the built-in maps that are owned as a whole.
pub fn is_atomic_map(key: Option<&String>) -> bool {
    let name = key
        .and_then(|key| key.strip_prefix("f:"))
        .unwrap_or_default();
    matches!(
        name,
        "selector" | "podSelector" | "namespaceSelector" | "objectSelector" | "nodeSelector"
    )
}

/// Returns the default of a key field that an item of a built-in kind may leave out, or null.
pub fn key_default(field: &str) -> Value {
    if field == "protocol" {
        "TCP".into()
    } else {
        Value::Null
    }
}

/// Finds the parts of one value that the keys of a set name.
pub struct Parts<'a> {
    value: &'a Value,
    keying: Option<Keying>,
    items: HashMap<Value, &'a Value>,
}

impl<'a> Parts<'a> {
    /// Prepares to look up in `value` the keys that are directly in `set`.
    pub fn of(value: &'a Value, set: &Value) -> Self {
        let keying = Keying::of(set);
        let items = match &keying {
            // Reversed, so that the first of two items with one identity wins.
            Some(keying) => value
                .list()
                .iter()
                .rev()
                .map(|item| (keying.identify(item, key_default), item))
                .collect(),
            None => HashMap::new(),
        };
        Self {
            value,
            keying,
            items,
        }
    }

    /// Returns the field or item that a key of the set names, if the value has it.
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        if let Some(name) = key.strip_prefix("f:") {
            return self.value.get(name);
        }
        let wanted = identity(key)?;
        if let Some(item) = self.items.get(&wanted) {
            return Some(item);
        }
        if self.keying == Some(Keying::ByValue) {
            return None;
        }
        // A key field that the item leaves out has its default, which may be the schema's.
        self.value.list().iter().find(|item| {
            wanted
                .entries()
                .all(|(name, value)| item.get(name).is_none_or(|given| given == value))
        })
    }
}

/// Writes the keys that lead to a field as a path, such as `spec.ports[{"port":80}].name`.
pub fn spell(keys: &[&str]) -> String {
    let mut path = String::new();
    for key in keys {
        match key.strip_prefix("f:") {
            Some(name) => path += &format!(".{name}"),
            None => path += &format!("[{}]", key.get(2..).unwrap_or(key)),
        }
    }
    path.trim_start_matches('.').into()
}

/// Whether `value` has every field of the set.
pub fn fits(set: &Value, value: &Value) -> bool {
    let parts = Parts::of(value, set);
    children(set).all(|(key, child)| parts.get(key).is_some_and(|part| fits(child, part)))
}

/// How a field set tells the items of one list apart.
#[derive(PartialEq)]
pub enum Keying {
    /// Each item is named by its whole value, as in a list of type `set`.
    ByValue,
    /// Each item is named by these key fields, as in a list of type `map`.
    ByFields(Vec<String>),
}

impl Keying {
    /// Returns the keying that a set uses for its items, or none if it holds no items.
    pub fn of(set: &Value) -> Option<Self> {
        let (key, _) = children(set).next()?;
        match key.split_at_checked(2)? {
            ("v:", _) => Some(Self::ByValue),
            ("k:", _) => Some(Self::ByFields(
                identity(key)?
                    .entries()
                    .map(|(name, _)| name.clone())
                    .collect(),
            )),
            _ => None,
        }
    }

    /// Returns the keying that a list's schema declares, or none if the list is atomic.
    pub fn declared(schema: &Value) -> Option<Self> {
        let mut names: Vec<_> = schema[LIST_KEYS]
            .list()
            .iter()
            .map(|key| key.text().into())
            .collect();
        names.sort();
        match schema[LIST_TYPE].text() {
            "set" => Some(Self::ByValue),
            "map" => Some(Self::ByFields(names)),
            _ => None,
        }
    }

    /// Returns an item's identity, which is what [`identity`] gives for its key. `default` supplies
    /// a key field that the item leaves out.
    pub fn identify(&self, item: &Value, default: impl Fn(&str) -> Value) -> Value {
        match self {
            Self::ByValue => item.clone(),
            Self::ByFields(names) => names
                .iter()
                .map(|name| {
                    (
                        name.clone(),
                        item.get(name).cloned().unwrap_or_else(|| default(name)),
                    )
                })
                .collect(),
        }
    }
}

/// Parses an item's key into the value, or the key fields, that it names.
pub fn identity(key: &str) -> Option<Value> {
    serde_json::from_str(key.get(2..)?).ok()
}
