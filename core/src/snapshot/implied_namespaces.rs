//! The namespaces that the input uses and does not define, and `--create-namespace`.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use super::Entry;
use crate::input::applyset::ApplySet;
use crate::input::manifest::Object;
use crate::model::kinds::Stage;
use crate::model::resource::Resource;

/// The namespaces that the entries or the set's parent are in, and that no entry defines. Each
/// comes with the first entry that uses it, for messages to point at.
pub fn foreign<'a>(
    entries: &'a [Entry],
    set: Option<&'a ApplySet>,
) -> BTreeMap<&'a str, &'a Entry> {
    let mut names = BTreeMap::new();
    for entry in entries {
        if let Some(name) = entry.target.namespace.as_deref() {
            names.entry(name).or_insert(entry);
        }
    }
    if let Some(set) = set
        && let Some(first) = entries.first()
    {
        names.entry(set.namespace()).or_insert(first);
    }
    for entry in entries {
        if entry.stage == Stage::Namespace {
            names.remove(&*entry.object.id.name);
        }
    }
    names
}

/// For `--create-namespace`, puts an entry for each [`foreign`] namespace before the others,
/// labelled as Helm does. A Namespace that a flag leaves out gets none. In a project, this is for the
/// sets' namespace and for the bundles that ask for it.
pub fn imply(entries: &mut Vec<Entry>, skipped: &[Object], set: Option<&ApplySet>) {
    let mut wanted = HashSet::<_>::from_iter(set.map(ApplySet::namespace));
    for entry in entries.iter() {
        if entry
            .object
            .place
            .bundle
            .as_ref()
            .is_none_or(|bundle| bundle.creates_namespaces)
        {
            wanted.extend(entry.target.namespace.as_deref());
        }
    }
    let mut names = foreign(entries, set);
    names.retain(|name, _| wanted.contains(name));
    for object in skipped.iter().filter(|object| object.id.is_namespace()) {
        names.remove(&*object.id.name);
    }
    let mut implied = Vec::new();
    for (name, user) in names {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": {"name": name}},
        });
        let object = Object::from_value(&manifest, user.object.place.clone());
        implied.push(Entry {
            is_implied: true,
            ..Entry::new(object, &Resource::namespaces())
        });
    }
    entries.splice(..0, implied);
}
