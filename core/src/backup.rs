//! A live object as a manifest that brings it back.

use base64::Engine;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::fields::{export, last_applied};
use crate::json::Json;
use crate::manifest::print;
use crate::resource::{Resource, Target};

/// Ends a refusal that offers a consent flag.
pub const HINT: &str = "--backup DIR keeps a copy of what would be lost";

/// The server's own, on an object that is being deleted.
const PASSING_FINALIZERS: [&str; 3] = ["orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io"];

pub struct Saved {
    pub target: Target,
    pub uid: String,
    /// Equal for the same content, at whichever version.
    pub fingerprint: String,
    pub yaml: String,
}

impl Saved {
    pub fn of(resource: &std::rc::Rc<Resource>, mut object: Value) -> Self {
        let uid = object["metadata"]["uid"].text().to_owned();
        // The items of a list may lack their type.
        object.set(&["kind"], resource.api.kind.clone().into());
        object.set(&["apiVersion"], "v1".into());
        let target = resource.object(&crate::manifest::Identity::of(&object));
        object.set(&["apiVersion"], resource.api.api_version.clone().into());
        detach(&mut object, resource);
        let yaml = format!("---\n{}", print::yaml(&object));
        object.unset(&["apiVersion"]);
        Self {
            target,
            uid,
            fingerprint: base64::prelude::BASE64_STANDARD.encode(&Sha256::digest(object.to_string())[..15]),
            yaml,
        }
    }
}

fn detach(object: &mut Value, resource: &Resource) {
    export::detach(object);
    // The garbage collector would delete whatever names an owner's old UID.
    for field in ["ownerReferences", "managedFields", "generation", "creationTimestamp", "selfLink"] {
        object.unset(&["metadata", field]);
    }
    object.unset(&["metadata", "annotations", "kubernetes.io/service-account.uid"]);
    last_applied::remove(object);
    if let Some(Value::Array(mut finalizers)) = object.unset(&["metadata", "finalizers"]) {
        finalizers.retain(|name| !PASSING_FINALIZERS.contains(&name.text()));
        if !finalizers.is_empty() {
            object.set(&["metadata", "finalizers"], finalizers.into());
        }
    }
    if resource.name() == "jobs.batch" && object["spec"]["manualSelector"] != true {
        object.unset(&["spec", "template", "metadata", "labels", "job-name"]);
        object.unset(&["spec", "template", "metadata", "labels", "batch.kubernetes.io/job-name"]);
    }
    if resource.has_status {
        object.unset(&["status"]);
    }
    if resource.name() == "persistentvolumes" {
        object.unset(&["spec", "claimRef", "uid"]);
        object.unset(&["spec", "claimRef", "resourceVersion"]);
    }
}

/// Whether a controller makes it anew, and a restored one would only be in the way.
pub fn is_derived(resource: &Resource, object: &Value) -> bool {
    let is_controlled = object["metadata"]["ownerReferences"].list().iter().any(|owner| owner["controller"] == true);
    let name = resource.name();
    is_controlled
        && ["pods", "replicasets.apps", "controllerrevisions.apps", "jobs.batch", "endpointslices.discovery.k8s.io"]
            .contains(&&*name)
        || name == "configmaps" && object["metadata"]["name"] == "kube-root-ca.crt"
}
