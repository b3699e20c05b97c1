//! Puts each object in its namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Purpose;
use crate::applyset::ApplySet;
use crate::json::Json;
use crate::kinds::Stage;
use crate::manifest::{Identity, Object};
use crate::options::Selection;
use crate::problem::{Problem, Severity};
use crate::resource::Resource;
use crate::snapshot::Entry;

const PATH: &[&str] = &["metadata", "namespace"];

/// Where the object goes, if its kind is namespaced.
pub fn chosen<'a>(id: &'a Identity, selection: &'a Selection) -> Option<&'a String> {
    [&selection.override_namespace, &id.namespace, &selection.namespace, &selection.context_namespace]
        .into_iter()
        .flatten()
        .next()
}

/// Whether the object names another namespace than `-n` does.
pub fn contradicts_flag(id: &Identity, selection: &Selection) -> bool {
    let differs = id.namespace.is_some() && selection.namespace.is_some() && id.namespace != selection.namespace;
    differs && selection.override_namespace.is_none()
}

/// The error for such an object. `relies_on_flag` says whether other objects get their namespace from `-n`: without
/// the flag those would be made anew in the context's namespace and pruned in their own, or deleted in the wrong one.
pub fn contradiction(object: &Object, selection: &Selection, purpose: Purpose, relies_on_flag: bool) -> Problem {
    let own = object.id.namespace.as_deref().unwrap_or_default();
    let flag = selection.namespace.as_deref().unwrap_or_default();
    // Without -n, it would be another set.
    let names_set = selection.applyset.as_ref().is_some_and(|set| set.namespace.is_none());
    let mut hint = match (relies_on_flag, names_set) {
        (false, false) => "drop -n".into(),
        (false, true) => format!("replace -n with --applyset-namespace {flag}"),
        (true, _) => format!("first write namespace: {flag} into each manifest that names none, and run this again"),
    };
    // Under a set, moving the objects would prune the originals. In a delete it would name other objects.
    if selection.applyset.is_none() && purpose != Purpose::Delete && !object.is_copy() {
        hint += &format!("; or put every object there with --override-namespace {flag}");
    }
    let cause = format!("the object names the namespace \"{own}\", and -n says \"{flag}\"");
    object.cannot(Severity::BadInput, "place").cause(cause).hint(hint)
}

/// Writes the object's namespace into it, or removes it if its kind is not namespaced.
pub fn assign(object: &mut Object, namespaced: bool, selection: &Selection) {
    let own = object.id.namespace.as_ref();
    let wanted = chosen(&object.id, selection).filter(|_| namespaced).cloned();
    if wanted.as_ref() != own {
        object.edit(|value| match wanted {
            Some(namespace) => value.set(PATH, namespace.into()),
            None => drop(value.unset(PATH)),
        });
    }
}

/// Where the object would be, if its kind is namespaced.
pub fn placed(id: &Identity, selection: &Selection) -> Identity {
    Identity { namespace: chosen(id, selection).cloned(), ..id.clone() }
}

/// The namespaces that the entries or the set's parent are in, and that no entry defines. Each comes with an entry.
pub fn foreign<'a>(entries: &'a [Entry], set: Option<&'a ApplySet>) -> BTreeMap<&'a str, &'a Entry> {
    let mut names = BTreeMap::new();
    let used = entries.iter().filter_map(|entry| Some((entry.target.namespace.as_deref()?, entry)));
    for (name, entry) in used.chain(set.map(ApplySet::namespace).zip(entries.first())) {
        names.entry(name).or_insert(entry);
    }
    for entry in entries.iter().filter(|entry| entry.stage == Stage::Namespace) {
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

/// Warns of references to the namespaces that `--override-namespace` moved objects out of.
pub fn left_behind(entries: &[Entry], vacated: &BTreeSet<String>) -> Vec<Problem> {
    let may_refer =
        |entry: &&Entry| !vacated.is_empty() && matches!(entry.stage, Stage::Binding | Stage::Admission | Stage::Crd);
    let warning = |entry: &Entry| {
        let value = entry.object.value();
        let old = references(&value).find(|namespace| vacated.contains(*namespace))?;
        let hint = "--override-namespace changes only metadata.namespace: edit the reference, or render the bundle for the new namespace";
        Some(entry.object.warning(format!("still points at the namespace \"{old}\"")).hint(hint))
    };
    entries.iter().filter(may_refer).filter_map(warning).collect()
}

fn references(object: &Value) -> impl Iterator<Item = &str> {
    let conversion = &object["spec"]["conversion"];
    let admission = object["webhooks"].list().iter().map(|hook| &hook["clientConfig"]);
    let clients =
        admission.chain([&conversion["webhook"]["clientConfig"], &conversion["webhookClientConfig"], &object["spec"]]);
    clients.map(|client| &client["service"]).chain(object["subjects"].list()).map(|holder| holder["namespace"].text())
}
