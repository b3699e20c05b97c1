//! The names of the objects that a set should have, by which `status` sees that one is missing. This is a
//! stored format.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::model::identity::Identity;

/// The most that a roster may take of the 256 KiB that an object's annotations may have. That is a few
/// thousand names.
const MAX_BYTES: usize = 128 << 10;

/// For each `Kind.group`, its objects as `namespace/name` or `name`.
#[derive(Debug, Clone, PartialEq)]
pub struct Roster(BTreeMap<String, BTreeSet<String>>);

impl Roster {
    /// The roster of these objects, or `None` if it would be too large.
    pub fn of<'a>(ids: impl IntoIterator<Item = &'a Identity>) -> Option<Self> {
        let mut roster = Self(BTreeMap::new());
        for id in ids {
            let names = roster.0.entry(id.group_kind()).or_default();
            names.insert(id.namespaced_name());
        }
        if roster.to_json().len() > MAX_BYTES {
            return None;
        }
        Some(roster)
    }

    /// Reads the annotation, or returns `None` if it holds no roster.
    pub fn from_json(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    /// The value of the annotation.
    pub fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    /// Those of its objects that are not among `members`.
    pub fn missing_from(&self, members: &[Identity]) -> Vec<Identity> {
        let present = HashSet::<_>::from_iter(members.iter().map(Identity::key));
        let mut missing = self.ids();
        missing.retain(|id| {
            // An object whose kind was not served yet was given a namespace, which its kind may not have.
            let unplaced = Identity {
                namespace: None,
                ..id.clone()
            };
            !present.contains(&id.key()) && !present.contains(&unplaced.key())
        });
        missing
    }

    /// Its objects. Their versions are guesses.
    pub fn ids(&self) -> Vec<Identity> {
        let mut ids = Vec::new();
        for (kind, names) in &self.0 {
            for name in names {
                let (namespace, name) = match name.split_once('/') {
                    Some((namespace, name)) => (Some(namespace.into()), name.into()),
                    None => (None, name.clone()),
                };
                ids.push(Identity {
                    namespace,
                    name,
                    ..Identity::of_group_kind(kind)
                });
            }
        }
        ids
    }
}
