//! The requests of a migration.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Method, Occasion, Request, Save, to_bytes};
use crate::fields::ownership::{self, MIGRATOR};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::Validation;
use crate::model::resource::{Resource, Target};
use crate::plan::Migration;

fn patch(target: &Target, body: &Value) -> Request {
    Request {
        validation: Validation::Ignore,
        ..Request::by(MIGRATOR, target, Method::MergePatch, to_bytes(body))
    }
}

/// For a dry run that shows what storing `object` anew would make of it.
pub fn round_trip(target: &Target, object: &Value) -> Request {
    patch(
        target,
        &json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}}),
    )
    .wanting_object()
}

/// The patch that gives up what a rewrite has come to own, if anything. The server counts a default of
/// the new storage version as the rewrite's own value, with which every later apply would conflict.
pub fn disown(target: &Target, rewritten: &Value) -> Option<Request> {
    let metadata = Metadata::of(rewritten);
    let mut others = metadata.managed_fields().to_vec();
    others.retain(|entry| entry["manager"] != MIGRATOR);
    if others.len() == metadata.managed_fields().len() {
        return None;
    }
    let metadata = json!({"managedFields": others, "resourceVersion": metadata.resource_version()});
    Some(patch(target, &json!({"metadata": metadata})))
}

/// Whether an object was stored anew between two answers, though nothing that it holds has changed.
/// Only another storage version explains that.
pub fn is_stored_differently(first: &Value, second: &Value) -> bool {
    let [mut first, mut second] = [first.clone(), second.clone()];
    let version = ["metadata", "resourceVersion"];
    first.unset(&version) != second.unset(&version) && first == second
}

impl Migration {
    /// The patch of an object whose `managedFields` name a version that goes. None if they name
    /// none.
    pub fn repair(&self, resource: &Rc<Resource>, object: &Value) -> Option<Request> {
        self.relabel(resource, object, |_| false)
    }

    /// The same for the versions that go and for those that `is_unfit`.
    fn relabel(
        &self,
        resource: &Rc<Resource>,
        object: &Value,
        is_unfit: impl Fn(&str) -> bool,
    ) -> Option<Request> {
        let is_retired = |version: &str| {
            !self.kept_versions.iter().any(|kept| kept == version) || is_unfit(version)
        };
        let fields =
            ownership::replace_api_versions(object, is_retired, &resource.api.api_version)?;
        let metadata = json!({
            "managedFields": fields,
            "resourceVersion": object["metadata"]["resourceVersion"],
        });
        Some(patch(
            &resource.object(&Identity::of(object)),
            &json!({"metadata": metadata}),
        ))
    }

    /// Stores an object of the live `crd` anew. An empty patch does that, and cannot undo anyone's
    /// change.
    pub fn rewrite(&self, resource: &Rc<Resource>, object: &Value, crd: &Rc<Value>) -> Request {
        let unchanged = || patch(&resource.object(&Identity::of(object)), &json!({}));
        // The server drops all of `managedFields` if the object, with its new defaults, does not fit a
        // version that they name. Without a webhook, a field has the same name in every version.
        let schema = |name: &str| {
            let mut versions = crd["spec"]["versions"].list().iter();
            versions
                .find(|version| version["name"] == name)
                .map(|version| &version["schema"])
        };
        let has_webhook = crd["spec"]["conversion"]["strategy"] == "Webhook";
        let current = resource.api.version.as_str();
        let is_unfit = |version: &str| {
            !has_webhook && version != current && schema(version) != schema(current)
        };
        Request {
            saves: vec![Save::CrdAndInstances(crd.clone())],
            ..self
                .relabel(resource, object, is_unfit)
                .unwrap_or_else(unchanged)
        }
    }

    /// An empty patch of an object of the live `crd`, answered with the whole object. It is safe
    /// only after the object's [`Self::rewrite`].
    pub fn probe(&self, resource: &Rc<Resource>, object: &Value, crd: &Rc<Value>) -> Request {
        let empty = patch(&resource.object(&Identity::of(object)), &json!({}));
        Request {
            saves: vec![Save::CrdAndInstances(crd.clone())],
            ..empty.wanting_object()
        }
    }

    /// Leaves only the storage version in the `status.storedVersions` of the live `crd`.
    pub fn trim_stored_versions(&self, crd: &Rc<Value>) -> Request {
        let expected = json!({"resourceVersion": crd["metadata"]["resourceVersion"]});
        let body = json!({"metadata": expected, "status": {"storedVersions": [self.storage]}});
        let request = patch(&self.crd.status(), &body).wanting_object();
        Request {
            saves: vec![Save::AsRead(crd.clone(), Occasion::Change)],
            ..request
        }
    }
}
