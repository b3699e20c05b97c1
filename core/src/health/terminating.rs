//! Says what holds an object that is being deleted.

use serde_json::Value;

use super::built_in::condition;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::problem::Sample;

/// What to do about an object that does not finish terminating. Removing a finalizer by hand would leave
/// behind whatever its controller was to clean up.
pub const HINT: &str = "bring back the controller of each finalizer, and any API that is down; then run the \
    command again";

/// Says that the object is terminating, with its own finalizers and all that a Namespace's controller has
/// reported of its contents.
pub fn describe(object: &Value) -> String {
    let mut text = String::from("it is terminating");
    let finalizers = finalizers(object);
    if !finalizers.is_empty() {
        text += &format!(", held by the finalizers {finalizers}");
    }
    if Identity::of(object).is_namespace() {
        for condition in object["status"]["conditions"].list() {
            if condition["status"] == "True" {
                text += &format!("\n{}", condition["message"].text());
            }
        }
    }
    text
}

/// The resources that a terminating Namespace still holds objects of, each as `plural.group`. Its controller
/// lists them as in `Some resources are remaining: pods. has 2 resource instances, …`.
pub fn remaining_resources(namespace: &Value) -> Vec<&str> {
    let mut resources = Vec::new();
    let remaining = condition(namespace, "NamespaceContentRemaining");
    if remaining["status"] != "True" {
        return resources;
    }
    let (_, list) = remaining["message"]
        .text()
        .split_once(": ")
        .unwrap_or_default();
    for item in list.split(", ") {
        if let Some((resource, _)) = item.split_once(" has ") {
            resources.push(resource.trim_end_matches('.'));
        }
    }
    resources
}

/// The objects that a terminating Namespace or CRD waits for.
#[derive(Default)]
pub struct Remains(Sample);

impl Remains {
    /// Records an object of this kind, from its metadata.
    pub fn add(&mut self, kind: &str, object: &Value) {
        let mut text = format!("{kind} {}", Identity::of(object).namespaced_name());
        let finalizers = finalizers(object);
        if !finalizers.is_empty() {
            text += &format!(" (finalizers: {finalizers})");
        }
        self.0.add(text);
    }

    /// Names the first few, if there are any.
    pub fn describe(&self) -> Option<String> {
        if self.0.count == 0 {
            return None;
        }
        Some(format!("it still holds {}", self.0))
    }
}

fn finalizers(object: &Value) -> String {
    let names = Metadata::of(object).finalizers().iter().map(Json::text);
    Vec::from_iter(names).join(", ")
}
