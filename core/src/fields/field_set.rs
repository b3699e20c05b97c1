//! `fieldsV1`: a tree whose keys are `f:name` for a field, `k:{…}` for a keyed item, `v:…` for a set member, and `.`.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::crd::schema::{LIST_KEYS, LIST_TYPE};
use crate::model::json::Json;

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

/// The value of a key field that an item of a built-in kind may leave out.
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
    pub fn of(value: &'a Value, set: &Value) -> Self {
        let keying = Keying::of(set);
        let items = keying.iter().flat_map(|keying| {
            value
                .list()
                .iter()
                .rev()
                .map(|item| (keying.identify(item, key_default), item))
        });
        Self {
            value,
            items: items.collect(),
            keying,
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        if let Some(name) = key.strip_prefix("f:") {
            return self.value.get(name);
        }
        let wanted = identity(key)?;
        // A key field that the item leaves out has its default, which may be the schema's.
        let has_keys = |item: &&Value| {
            wanted
                .entries()
                .all(|(name, value)| item.get(name).is_none_or(|own| own == value))
        };
        let searched = if self.keying == Some(Keying::ByValue) {
            &[]
        } else {
            self.value.list()
        };
        self.items
            .get(&wanted)
            .copied()
            .or_else(|| searched.iter().find(has_keys))
    }
}

/// `spec.ports[{"port":80}].name`.
pub fn spell(keys: &[&str]) -> String {
    let part = |key: &&str| {
        key.strip_prefix("f:").map_or_else(
            || format!("[{}]", key.get(2..).unwrap_or(key)),
            |name| format!(".{name}"),
        )
    };
    keys.iter()
        .map(part)
        .collect::<String>()
        .trim_start_matches('.')
        .into()
}

/// Whether `value` has every field of the set.
pub fn fits(set: &Value, value: &Value) -> bool {
    let parts = Parts::of(value, set);
    children(set).all(|(key, child)| parts.get(key).is_some_and(|part| fits(child, part)))
}

/// Names the items of one list as a field set does.
#[derive(PartialEq)]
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
            ("k:", _) => Some(Self::ByFields(
                identity(key)?
                    .entries()
                    .map(|(name, _)| name.clone())
                    .collect(),
            )),
            _ => None,
        }
    }

    /// None for a list that its schema makes atomic.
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

    /// What [`identity`] gives for this item's key. `default` supplies a key field that the item leaves out.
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

/// The value, or the key fields, that an item's key spells.
pub fn identity(key: &str) -> Option<Value> {
    serde_json::from_str(key.get(2..)?).ok()
}
