//! A live object as a manifest that brings it back.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::crd::upgrade::loss;
use crate::crd::{Definition, schema_of};
use crate::fields::{export, last_applied, ownership};
use crate::input::bundle::BACKUP_MARK;
use crate::input::manifest::print;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::problem::{Problem, Sample, Severity};
use crate::model::resource::{Resource, Target};
use crate::observed::cascade::Surroundings;

/// The server's own, on an object that is being deleted.
const PASSING_FINALIZERS: [&str; 3] = [
    "orphan",
    "foregroundDeletion",
    "customresourcecleanup.apiextensions.k8s.io",
];

pub struct Saved {
    pub target: Target,
    /// The CRD that would define it. A write of that changes what the server shows of this object.
    pub crd: Target,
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
        let target = resource.object(&crate::model::identity::Identity::of(&object));
        object.set(&["apiVersion"], resource.api.api_version.clone().into());
        let owners = BASE64_STANDARD.encode(owners(&object, resource).to_string());
        detach(&mut object, resource);
        let yaml = format!("---\n{BACKUP_MARK}{owners}\n{}", print::yaml(&object));
        object.unset(&["apiVersion"]);
        Self {
            target,
            crd: Resource::crds("v1").named(&resource.name()),
            uid,
            fingerprint: BASE64_STANDARD.encode(&Sha256::digest(object.to_string())[..15]),
            yaml,
        }
    }
}

/// Who owned which field, also by the record of client-side apply, which an apply would overwrite.
fn owners(object: &Value, resource: &Resource) -> Value {
    // By then the CRD may have no other version.
    let is_foreign =
        |version: &str| !kinds::is_built_in(&resource.api.group) && version != resource.api.version;
    let relabelled = ownership::relabel(object, is_foreign, &resource.api.api_version);
    let entries = relabelled
        .as_ref()
        .unwrap_or(&object["metadata"]["managedFields"])
        .list();
    let entries = Vec::from_iter(
        entries
            .iter()
            .filter(|entry| entry["subresource"] != "status"),
    );
    json!({"managedFields": entries, "lastApplied": object.at(last_applied::PATH)})
}

fn detach(object: &mut Value, resource: &Resource) {
    export::detach(object);
    // The garbage collector would delete whatever names an owner's old UID.
    for field in [
        "ownerReferences",
        "managedFields",
        "generation",
        "creationTimestamp",
        "selfLink",
    ] {
        object.unset(&["metadata", field]);
    }
    object.unset(&[
        "metadata",
        "annotations",
        "kubernetes.io/service-account.uid",
    ]);
    last_applied::remove(object);
    if let Some(Value::Array(mut finalizers)) = object.unset(&["metadata", "finalizers"]) {
        finalizers.retain(|name| !PASSING_FINALIZERS.contains(&name.text()));
        if !finalizers.is_empty() {
            object.set(&["metadata", "finalizers"], finalizers.into());
        }
    }
    if resource.name() == "jobs.batch" && object["spec"]["manualSelector"] != true {
        object.unset(&["spec", "template", "metadata", "labels", "job-name"]);
        object.unset(&[
            "spec",
            "template",
            "metadata",
            "labels",
            "batch.kubernetes.io/job-name",
        ]);
    }
    if resource.has_status {
        object.unset(&["status"]);
    }
    // With this mark, the binder takes a new claim for one that has lost its volume.
    if resource.name() == "persistentvolumeclaims" {
        object.unset(&["metadata", "annotations", "pv.kubernetes.io/bind-completed"]);
    }
    if resource.name() == "persistentvolumes" {
        object.unset(&["spec", "claimRef", "uid"]);
        object.unset(&["spec", "claimRef", "resourceVersion"]);
    }
}

/// How the objects of a CRD can be seen.
pub struct Views<'a> {
    /// Together these show all that is stored, but for what is `hidden`.
    pub versions: Vec<&'a str>,
    pub hidden: Option<String>,
}

pub fn views<'a>(live: &Value, crd: &'a Definition) -> Views<'a> {
    let mut views = Views {
        versions: Vec::new(),
        hidden: None,
    };
    for stored in crd.stored_versions.iter().map(String::as_str) {
        let lacks =
            |view: &str| loss::risks(&schema_of(live, stored), &schema_of(live, view), None);
        let candidates = || crd.readable().into_iter().chain(crd.served());
        let view = if crd.serves(stored) {
            Some(stored)
        } else {
            candidates().find(|view| lacks(view).is_empty())
        };
        if view.is_none() {
            let fields = Sample::from_iter(crd.readable().map(lacks).unwrap_or_default());
            views.hidden = Some(format!(
                "objects may be stored at {stored}, and no served version shows {fields}"
            ));
        }
        views.versions.extend(
            view.or(crd.readable())
                .filter(|view| !views.versions.contains(view)),
        );
    }
    views
}

/// A warning, if some kinds could not be searched for what the garbage collector will take.
pub fn unseen_dependents(surroundings: &Surroundings) -> Option<Problem> {
    let mut obstacles = Vec::from_iter(
        surroundings
            .kinds
            .iter()
            .flat_map(|kinds| &kinds.undiscovered),
    );
    let mut kinds = BTreeSet::new();
    for ((resource, _), listing) in &surroundings.listings {
        if let Some(obstacle) = listing.objects.obstacle() {
            obstacles.push(obstacle);
            kinds.insert(resource);
        }
    }
    let cause = format!(
        "these cannot be listed: {}\n{}",
        Sample::from_iter(kinds),
        obstacles.first()?.why()
    );
    let title = "the backup may lack dependents of the deleted objects, which the garbage collector takes too";
    Some(Problem::new(Severity::Warning, title).cause(cause))
}

/// Whether a controller makes it anew, and a restored one would only be in the way.
pub fn is_derived(resource: &Resource, object: &Value) -> bool {
    let is_controlled = object["metadata"]["ownerReferences"]
        .list()
        .iter()
        .any(|owner| owner["controller"] == true);
    is_controlled && resource.is_made_by_controllers()
        || resource.is("", "ConfigMap") && object["metadata"]["name"] == "kube-root-ca.crt"
}
