//! Turns a live object into a manifest that brings it back, and says what a backup can see.

use std::collections::BTreeSet;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::crd::upgrade::loss;
use crate::crd::{Definition, schema_of};
use crate::fields::{export, last_applied, ownership};
use crate::input::bundle::BACKUP_MARK;
use crate::input::manifest::print;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::metadata::Metadata;
use crate::model::problem::{Problem, Sample, Severity};
use crate::model::resource::{Resource, Target};
use crate::observed::cascade::Surroundings;

/// The finalizers that the server itself puts on an object that is being deleted.
const DELETION_FINALIZERS: [&str; 3] = [
    "orphan",
    "foregroundDeletion",
    "customresourcecleanup.apiextensions.k8s.io",
];

/// The copy of one live object in a backup.
pub struct Saved {
    /// Where the object is.
    pub target: Target,
    /// The CRD that would define it. A write of that changes what the server shows of this object.
    pub crd: Target,
    /// The object's `metadata.uid`.
    pub uid: String,
    /// A hash of the copy, which is equal for the same content at whichever version.
    pub fingerprint: String,
    /// The copy as a YAML document, with its separator and the comment that records its owners.
    pub yaml: String,
}

impl Saved {
    /// Copies a live object of this resource.
    pub fn of(resource: &Rc<Resource>, mut object: Value) -> Self {
        let uid = Metadata::of(&object).uid().to_owned();
        // The items of a list may lack their type.
        object.set(&["kind"], resource.api.kind.clone().into());
        object.set(&["apiVersion"], "v1".into());
        let target = resource.object(&Identity::of(&object));
        object.set(&["apiVersion"], resource.api.api_version.clone().into());
        let owners = BASE64_STANDARD.encode(field_owners(&object, resource).to_string());
        make_restorable(&mut object, resource);
        let yaml = format!("---\n{BACKUP_MARK}{owners}\n{}", print::yaml(&object));
        object.unset(&["apiVersion"]);
        // Kubernetes' own controllers change a status all the time, and can work it out again.
        if kinds::is_built_in(&resource.api.group) {
            object.unset(&["status"]);
        }
        Self {
            target,
            crd: Resource::crds("v1").named(&resource.name()),
            uid,
            fingerprint: BASE64_STANDARD.encode(&Sha256::digest(object.to_string())[..15]),
            yaml,
        }
    }
}

/// Records who owned which field: the `managedFields`, and the annotation of client-side apply,
/// which an apply would overwrite. Also the `ownerReferences`, which are only kept to be read.
fn field_owners(object: &Value, resource: &Resource) -> Value {
    // By the time of a restore, the CRD may have no other version than this one.
    let may_be_gone =
        |version: &str| !kinds::is_built_in(&resource.api.group) && version != resource.api.version;
    let relabelled =
        ownership::replace_api_versions(object, may_be_gone, &resource.api.api_version);
    let entries = match &relabelled {
        Some(entries) => entries.list(),
        None => Metadata::of(object).managed_fields(),
    };
    let entries: Vec<_> = entries
        .iter()
        .filter(|entry| entry["subresource"] != "status")
        .collect();
    json!({
        "managedFields": entries,
        "lastApplied": object.at(last_applied::PATH),
        "ownerReferences": Metadata::of(object).owner_references(),
    })
}

/// Removes all that ties the manifest to the old object, and would be wrong in a new one.
fn make_restorable(object: &mut Value, resource: &Resource) {
    export::strip_server_identity(object);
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
        finalizers.retain(|name| !DELETION_FINALIZERS.contains(&name.text()));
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
    // With this mark, the binder takes a new claim for one that has lost its volume.
    if resource.name() == "persistentvolumeclaims" {
        object.unset(&["metadata", "annotations", "pv.kubernetes.io/bind-completed"]);
    }
    if resource.name() == "persistentvolumes" {
        object.unset(&["spec", "claimRef", "uid"]);
        object.unset(&["spec", "claimRef", "resourceVersion"]);
    }
}

/// The versions at which to read a CRD's objects for a backup.
pub struct ReadableVersions<'a> {
    /// The versions that together show all that is stored, but for what is `hidden`.
    pub versions: Vec<&'a str>,
    /// Says which stored fields no served version shows, if there are any.
    pub hidden: Option<String>,
}

/// Picks a served version to read for each stored version. `live` is the CRD that `crd` is from.
pub fn views<'a>(live: &Value, crd: &'a Definition) -> ReadableVersions<'a> {
    let mut versions = Vec::new();
    let mut hidden = None;
    for stored in crd.stored_versions.iter().map(String::as_str) {
        let fields_lost_at =
            |version: &str| loss::risks(&schema_of(live, stored), &schema_of(live, version), None);
        let lossless = if crd.serves(stored) {
            Some(stored)
        } else {
            let mut candidates = crd.readable_version().into_iter().chain(crd.served());
            candidates.find(|version| fields_lost_at(version).is_empty())
        };
        if lossless.is_none() {
            let fields = Sample::from_iter(
                crd.readable_version()
                    .map(fields_lost_at)
                    .unwrap_or_default(),
            );
            hidden = Some(format!(
                "objects may be stored at {stored}, and no served version shows {fields}"
            ));
        }
        if let Some(version) = lossless.or(crd.readable_version())
            && !versions.contains(&version)
        {
            versions.push(version);
        }
    }
    ReadableVersions { versions, hidden }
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
    let why = obstacles.first()?.why();
    let kinds = Sample::from_iter(kinds);
    let cause = format!("these cannot be listed: {kinds}\n{why}");
    let title = "the backup may lack dependents of the deleted objects, which the garbage \
        collector takes too";
    Some(Problem::new(Severity::Warning, title).cause(cause))
}

/// The Endpoints that were written by hand for this Service, if it may have any. The server deletes
/// them with the Service, though they do not name it as their owner.
pub fn manual_endpoints(target: &Target, service: &Value) -> Option<Target> {
    let spec = &service["spec"];
    if !target.resource.is("", "Service")
        || !spec["selector"].is_null_or_empty()
        || spec["type"] == "ExternalName"
    {
        return None;
    }
    Some(Target {
        resource: Resource::endpoints(),
        ..target.clone()
    })
}

/// Whether a controller makes the object anew, so that a restored one would only be in the way.
pub fn is_derived(resource: &Resource, object: &Value) -> bool {
    let metadata = Metadata::of(object);
    if resource.is("", "ConfigMap") && metadata.name() == "kube-root-ca.crt" {
        return true;
    }
    if resource.is("", "Endpoints") {
        let is_controller = |entry: &Value| {
            matches!(
                entry["manager"].text(),
                "kube-controller-manager" | "kube-apiserver"
            )
        };
        return metadata.managed_fields().iter().any(is_controller);
    }
    let owners = metadata.owner_references();
    let is_controlled = owners.iter().any(|owner| owner["controller"] == true);
    is_controlled && resource.is_made_by_controllers()
}
