//! `--recreate`: which objects may be deleted and created again, and how.

use serde_json::Value;

use super::request::Dependents;
use crate::fields::export;
use crate::input::manifest::Object;
use crate::model::annotations::PART_OF;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::options::WriteOptions;
use crate::model::problem::{Problem, Severity};
use crate::snapshot::{Entry, Live};

/// What becomes of the old object's dependents. A new StatefulSet adopts the old one's pods, and so
/// their claims.
pub fn dependents(id: &Identity) -> Dependents {
    if id.is("apps", "StatefulSet") {
        Dependents::Orphaned
    } else {
        Dependents::Collected
    }
}

/// The entry to write once the old object is gone. One that was in a set stays in it, also without
/// `--applyset`, and one that has an autoscaler keeps its count.
pub fn successor(entry: &Entry, writing: &WriteOptions) -> Entry {
    let mut object = entry.object.clone();
    let old_set = entry.live_object().and_then(|old| old.set);
    if let Some(set) = old_set
        && writing.set_id.is_none()
        && !object.is_from_backup()
    {
        object.mark("labels", &[(PART_OF, &set)]);
    }
    if entry.is_autoscaled
        && let Live::Present(json) = &entry.live
    {
        let old: Value = serde_json::from_slice(json).unwrap_or_default();
        object.edit(|new| {
            if new["spec"]["replicas"].is_null() && !old["spec"]["replicas"].is_null() {
                new.set(&["spec", "replicas"], old["spec"]["replicas"].clone());
            }
        });
    }
    Entry {
        crd: entry.crd.clone(),
        ..Entry::new(object, &entry.target.resource)
    }
}

/// What is wrong with the kinds that the flag names.
pub fn faults(given: &[String], objects: &[Object]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for given in given.iter().filter(|given| !given.trim().is_empty()) {
        let id = |(group, kind): &(&str, &str)| Identity::of_kind(group, kind);
        if let Some(holder) = kinds::DATA_HOLDERS
            .iter()
            .map(id)
            .find(|holder| kinds::matches_kind_name(given, holder))
        {
            let problem = Problem::new(
                Severity::BadInput,
                format!("--recreate cannot take {given}"),
            );
            let cause = format!("deleting a {} loses what it holds", holder.kind);
            problems.push(
                problem
                    .cause(cause)
                    .hint("undo the change, or create the new object under another name"),
            );
        } else if !objects.iter().any(|object| {
            kinds::matches_kind_name(given, &object.id) || defines_plural(object, given)
        }) {
            let warning = Problem::new(
                Severity::Warning,
                format!("--recreate {given} matches no object in the input"),
            );
            problems.push(warning.hint("spell it as the manifests spell their kind"));
        }
    }
    problems
}

/// Whether `given` is the plural or the name of this CRD. The host knows only plurals, so one that
/// does not follow from its kind is given to the flag beside that kind.
fn defines_plural(crd: &Object, given: &str) -> bool {
    crd.defines
        .as_ref()
        .is_some_and(|crd| given == crd.plural || given == crd.name)
}

/// The body of a dry run that creates the new object while `live` is still there, and holds its
/// addresses.
pub fn beside(mut manifest: Value, live: &Value) -> Value {
    export::strip_server_identity(&mut manifest);
    if !Identity::of(&manifest).is("", "Service") {
        return manifest;
    }
    let old = &live["spec"];
    let Some(new) = manifest.get_mut("spec") else {
        return manifest;
    };
    let address = new["clusterIP"]
        .as_str()
        .unwrap_or(new["clusterIPs"][0].text());
    if address != "None" && old["clusterIP"] == address {
        new.unset(&["clusterIP"]);
        new.unset(&["clusterIPs"]);
    }
    let held: Vec<_> = old["ports"]
        .list()
        .iter()
        .map(|port| &port["nodePort"])
        .chain([&old["healthCheckNodePort"]])
        .collect();
    let release = |holder: &mut Value, field: &str| {
        if held.contains(&&holder[field]) {
            holder.unset(&[field]);
        }
    };
    release(new, "healthCheckNodePort");
    for port in new.get_mut("ports").map(Json::list_mut).unwrap_or_default() {
        release(port, "nodePort");
    }
    manifest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_kind_that_holds_data_is_refused_in_every_spelling() {
        for given in [
            "pvc",
            "PV",
            "persistentvolumeclaims",
            "ns",
            "Namespace",
            "crd",
            "customresourcedefinitions.apiextensions.k8s.io",
        ] {
            assert_eq!(
                faults(&[given.into()], &[])[0].severity,
                Severity::BadInput,
                "{given}"
            );
        }
        assert_eq!(
            faults(&["namespace.example.com".into()], &[])[0].severity,
            Severity::Warning
        );
    }

    #[test]
    fn a_new_service_is_tried_without_what_only_the_old_one_holds() {
        let service =
            |spec: &str| yaml(&format!("{{apiVersion: v1, kind: Service, spec: {spec}}}"));
        let live = service("{clusterIP: 10.0.0.1, ports: [{nodePort: 30001}]}");
        let new = service("{clusterIP: 10.0.0.1, ports: [{nodePort: 30001}, {nodePort: 30002}]}");
        assert_eq!(
            beside(new, &live),
            service("{ports: [{}, {nodePort: 30002}]}")
        );
        assert_eq!(
            beside(service("{clusterIP: 10.0.0.2}"), &live),
            service("{clusterIP: 10.0.0.2}")
        );
    }
}
