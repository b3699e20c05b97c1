//! A route of the Gateway API, whose status has an entry for each parent that has reported on it.

use std::borrow::Cow;

use serde_json::Value;

use super::Health;
use crate::model::json::Json;

/// The object without the entries of parents that it no longer names. A controller may leave those for
/// ever.
pub fn without_former_parents(object: &Value) -> Cow<'_, Value> {
    let entries = object["status"]["parents"].list();
    let is_route = object["spec"]["parentRefs"].is_array()
        || object["apiVersion"]
            .text()
            .starts_with("gateway.networking.k8s.io/");
    if entries.is_empty() || !is_route {
        return Cow::Borrowed(object);
    }
    let mut current = Vec::new();
    for wanted in object["spec"]["parentRefs"].list() {
        current.extend(entries_of(wanted, object).into_iter().cloned());
    }
    let mut route = object.clone();
    route.set(&["status", "parents"], current.into());
    Cow::Owned(route)
}

/// The signal for a route on which some of its parents have yet to report.
pub fn missing_parents(route: &Value) -> Option<Health> {
    if !route["status"]["parents"].is_array() {
        return None;
    }
    let parents = route["spec"]["parentRefs"].list();
    let silent = parents
        .iter()
        .find(|wanted| entries_of(wanted, route).is_empty())?;
    Some(Health::progressing(format!(
        "its parent {} has not reported on it",
        silent["name"].text()
    )))
}

/// The entries of the status that are about the parent `wanted`. Some controllers leave out its section
/// and its port, so such an entry counts where none has them.
fn entries_of<'a>(wanted: &Value, route: &'a Value) -> Vec<&'a Value> {
    const PARTS: [&str; 2] = ["sectionName", "port"];
    let (mut exact, mut vague) = (Vec::new(), Vec::new());
    for entry in route["status"]["parents"].list() {
        let named = &entry["parentRef"];
        if object_of(named, route) != object_of(wanted, route) {
            continue;
        }
        if PARTS.iter().all(|key| named[key] == wanted[key]) {
            exact.push(entry);
        } else if PARTS
            .iter()
            .all(|key| named[key].is_null() || named[key] == wanted[key])
        {
            vague.push(entry);
        }
    }
    if exact.is_empty() { vague } else { exact }
}

/// The kind, the namespace and the name in a `parentRef`, with their defaults.
fn object_of<'a>(parent: &'a Value, route: &'a Value) -> [&'a str; 3] {
    let own_namespace = route["metadata"]["namespace"].text();
    [
        parent["kind"].as_str().unwrap_or("Gateway"),
        parent["namespace"].as_str().unwrap_or(own_namespace),
        parent["name"].text(),
    ]
}
