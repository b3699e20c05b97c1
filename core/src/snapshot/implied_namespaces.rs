//! The namespaces that the input uses and does not define, and `--create-namespace`.

use std::collections::BTreeMap;

use serde_json::json;

use super::Entry;
use crate::input::applyset::ApplySet;
use crate::input::manifest::Object;
use crate::model::kinds::Stage;
use crate::model::resource::Resource;

/// The namespaces that the entries or the set's parent are in, and that no entry defines. Each comes with an entry.
pub fn foreign<'a>(
    entries: &'a [Entry],
    set: Option<&'a ApplySet>,
) -> BTreeMap<&'a str, &'a Entry> {
    let mut names = BTreeMap::new();
    let used = entries
        .iter()
        .filter_map(|entry| Some((entry.target.namespace.as_deref()?, entry)));
    for (name, entry) in used.chain(set.map(ApplySet::namespace).zip(entries.first())) {
        names.entry(name).or_insert(entry);
    }
    for entry in entries
        .iter()
        .filter(|entry| entry.stage == Stage::Namespace)
    {
        names.remove(&*entry.object.id.name);
    }
    names
}

/// For `--create-namespace`: puts the foreign namespaces first, labelled as Helm does. Not one that a flag leaves out.
pub fn imply(entries: &mut Vec<Entry>, skipped: &[Object], set: Option<&ApplySet>) {
    let mut names = foreign(entries, set);
    for object in skipped.iter().filter(|object| object.id.is_namespace()) {
        names.remove(&*object.id.name);
    }
    let implied = names.into_iter().map(|(name, user)| {
        let manifest =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
        let object = Object::from_value(&manifest, user.object.place.clone());
        Entry { is_implied: true, ..Entry::new(object, &Resource::namespaces()) }
    });
    let implied: Vec<_> = implied.collect();
    entries.splice(..0, implied);
}
