//! Puts each object in its namespace.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Located, Purpose};
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds::Stage;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};

const PATH: &[&str] = &["metadata", "namespace"];

/// The namespace that the object goes to, if its kind is namespaced.
pub fn chosen<'a>(object: &'a Object, selection: &'a Selection) -> Option<&'a String> {
    let (id, selection) = (&object.id, selection.at(&object.place));
    selection
        .override_namespace
        .as_ref()
        .or(id.namespace.as_ref())
        .or(selection.namespace.as_ref())
        .or(selection.context_namespace.as_ref())
}

/// Whether the object names another namespace than `-n` does.
pub fn contradicts_flag(object: &Object, selection: &Selection) -> bool {
    let (id, selection) = (&object.id, selection.at(&object.place));
    let differs = id.namespace.is_some()
        && selection.namespace.is_some()
        && id.namespace != selection.namespace;
    differs && selection.override_namespace.is_none()
}

/// The error for an object that names another namespace than `-n` does.
///
/// `relies_on_flag` says whether other objects get their namespace from `-n`: without the flag
/// those would be made anew in the context's namespace and pruned in their own, or deleted in the
/// wrong one.
pub fn contradiction(
    object: &Object,
    selection: &Selection,
    purpose: Purpose,
    relies_on_flag: bool,
) -> Problem {
    let selection = selection.at(&object.place);
    let written = object.id.namespace.as_deref().unwrap_or_default();
    let flag = selection.namespace.as_deref().unwrap_or_default();
    if let Some(bundle) = &selection.bundle {
        let cause = format!(
            "the object names the namespace \"{written}\", and the bundle {} says \"{flag}\"",
            bundle.name
        );
        let hint = format!(
            "write namespace: {flag} into each of its manifests that names none, and only then remove namespace: from the bundle"
        );
        return object
            .cannot(Severity::BadInput, "place")
            .cause(cause)
            .hint(hint);
    }
    // If -n also places the set's parent, dropping it would name another set.
    let flag_places_set = selection
        .applyset
        .as_ref()
        .is_some_and(|set| set.namespace.is_none());
    let mut hint = if relies_on_flag {
        format!(
            "first write namespace: {flag} into each manifest that names none, and run this again"
        )
    } else if flag_places_set {
        format!("replace -n with --applyset-namespace {flag}")
    } else {
        "drop -n".into()
    };
    // Under a set, moving the objects would prune the originals. In a delete it would name other
    // objects.
    if selection.applyset.is_none() && purpose != Purpose::Delete && !object.is_from_backup() {
        hint += &format!("; or put every object there with --override-namespace {flag}");
    }
    let cause = format!("the object names the namespace \"{written}\", and -n says \"{flag}\"");
    object
        .cannot(Severity::BadInput, "place")
        .cause(cause)
        .hint(hint)
}

/// Writes the object's namespace into it, or removes it if its kind is not namespaced.
pub fn assign(object: &mut Object, namespaced: bool, selection: &Selection) {
    let wanted = if namespaced {
        chosen(object, selection).cloned()
    } else {
        None
    };
    if wanted == object.id.namespace {
        return;
    }
    if let Some(namespace) = wanted {
        object.edit(|value| value.set(PATH, namespace.into()));
    } else {
        object.edit(|value| value.unset(PATH));
    }
}

/// The identity that the object would have in its [`chosen`] namespace, if its kind is namespaced.
pub fn placed(object: &Object, selection: &Selection) -> Identity {
    Identity {
        namespace: chosen(object, selection).cloned(),
        ..object.id.clone()
    }
}

/// Warns of references to the namespaces that `--override-namespace` moved objects out of.
pub fn stale_references(objects: &[Located], vacated: &BTreeSet<String>) -> Vec<Problem> {
    let mut warnings = Vec::new();
    if vacated.is_empty() {
        return warnings;
    }
    for Located { object, .. } in objects {
        let stage = Stage::of(&object.id);
        if !matches!(stage, Stage::Binding | Stage::Admission | Stage::Crd) {
            continue;
        }
        let value = object.value();
        if let Some(old) = references(&value).find(|namespace| vacated.contains(*namespace)) {
            let hint = "--override-namespace changes only metadata.namespace: edit the reference, \
                or render the bundle for the new namespace";
            warnings.push(
                object
                    .warning(format!("still points at the namespace \"{old}\""))
                    .hint(hint),
            );
        }
    }
    warnings
}

/// The namespaces that the object names in its webhooks, its APIService's Service, or its subjects.
fn references(object: &Value) -> impl Iterator<Item = &str> {
    let conversion = &object["spec"]["conversion"];
    let admission_clients = object["webhooks"]
        .list()
        .iter()
        .map(|hook| &hook["clientConfig"]);
    let clients = admission_clients.chain([
        &conversion["webhook"]["clientConfig"],
        &conversion["webhookClientConfig"],
        &object["spec"],
    ]);
    clients
        .map(|client| &client["service"])
        .chain(object["subjects"].list())
        .map(|holder| holder["namespace"].text())
}
