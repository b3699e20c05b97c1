//! Finds the objects that the input's autoscalers scale.

use std::collections::HashSet;

use super::Entry;
use crate::input::manifest::Object;
use crate::model::json::Json;

/// Marks each entry that an autoscaler among the entries or the `others` has as its target. Those
/// are the objects that a flag leaves out, or whose kind is not served yet.
pub fn mark_targets<'a>(entries: &mut [Entry], others: impl Iterator<Item = &'a Object>) {
    let mut targets = HashSet::new();
    targets.extend(others.filter_map(target));
    targets.extend(entries.iter().filter_map(|entry| target(&entry.object)));
    if targets.is_empty() {
        return;
    }
    for entry in entries {
        let id = &entry.object.id;
        // An object that is left out may not have been given its namespace.
        entry.is_autoscaled = [id.namespace.clone(), None]
            .into_iter()
            .any(|namespace| targets.contains(&(namespace, id.kind.clone(), id.name.clone())));
    }
}

/// The namespace, kind and name of what a HorizontalPodAutoscaler or KEDA's ScaledObject scales.
fn target(object: &Object) -> Option<(Option<String>, String, String)> {
    let id = &object.id;
    if !id.is("autoscaling", "HorizontalPodAutoscaler") && !id.is("keda.sh", "ScaledObject") {
        return None;
    }
    let reference = &object.value()["spec"]["scaleTargetRef"];
    let kind = reference["kind"].as_str().unwrap_or("Deployment");
    Some((
        id.namespace.clone(),
        kind.into(),
        reference["name"].text().into(),
    ))
}
