//! A live object, as much of it as a delete needs.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::model::annotations::{KeepMark, PART_OF, Relations, keep_mark};
use crate::model::kinds;
use crate::model::problem::Subject;
use crate::model::resource::{Resource, Target};

/// The parts of an object's metadata that say what goes with it, and whether it may go.
#[derive(Debug, Clone, PartialEq)]
pub struct LiveObject {
    /// Where it is.
    pub target: Target,
    /// Its `metadata.uid`.
    pub uid: String,
    /// Its `ownerReferences`.
    pub owners: Vec<OwnerReference>,
    /// What its annotations say about other objects.
    pub relations: Relations,
    /// The annotation or label that marks it to stay.
    pub mark: Option<KeepMark>,
    /// The id of the set whose label it has.
    pub set: Option<String>,
    /// Whether it is being deleted already.
    pub is_terminating: bool,
    /// Whether it is being deleted in the way that leaves its dependents.
    pub is_orphaning: bool,
}

impl LiveObject {
    /// Takes what it needs from the metadata of an object of this resource.
    pub fn new(resource: &Rc<Resource>, metadata: ObjectMeta) -> Self {
        let target = Target {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ..resource.all()
        };
        let is_terminating = metadata.deletion_timestamp.is_some();
        Self {
            relations: Relations::of(&target.id(), |key| {
                metadata.annotations.as_ref()?.get(key).cloned()
            }),
            mark: keep_mark(&metadata),
            set: metadata
                .labels
                .and_then(|mut labels| labels.remove(PART_OF)),
            uid: metadata.uid.unwrap_or_default(),
            owners: metadata.owner_references.unwrap_or_default(),
            is_orphaning: is_terminating
                && metadata
                    .finalizers
                    .into_iter()
                    .flatten()
                    .any(|name| name == "orphan"),
            is_terminating,
            target,
        }
    }

    /// Names it in a message.
    pub fn subject(&self) -> Subject {
        Subject {
            id: self.target.id(),
            place: None,
        }
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.target.resource.is_crds()
    }

    /// Whether it is a Namespace.
    pub fn is_namespace(&self) -> bool {
        self.target.resource.is("", "Namespace")
    }

    /// Whether it is a CRD or a Namespace, whose delete takes all that it holds.
    pub fn is_container(&self) -> bool {
        self.is_crd() || self.is_namespace()
    }

    /// Whether its kind is not one of Kubernetes' own.
    pub fn is_custom_resource(&self) -> bool {
        !kinds::is_built_in(&self.target.resource.api.group)
    }

    /// Whether it is a StatefulSet.
    pub fn is_stateful_set(&self) -> bool {
        self.target.resource.is("apps", "StatefulSet")
    }

    /// Whether it is a PersistentVolumeClaim.
    pub fn is_claim(&self) -> bool {
        self.target.resource.is("", "PersistentVolumeClaim")
    }

    /// Whether it is a claim or a volume. That of a pod's ephemeral volume, which has the pod's
    /// name, does not count.
    pub fn is_storage(&self) -> bool {
        let is_its_pod = |owner: &OwnerReference| {
            owner.kind == "Pod" && self.target.name().starts_with(&format!("{}-", owner.name))
        };
        let is_scratch = !self.owners.is_empty() && self.owners.iter().all(is_its_pod);
        (self.is_claim() || self.target.resource.is("", "PersistentVolume")) && !is_scratch
    }

    /// Whether a controller has made it from a template. Kubernetes copies annotations and labels
    /// from a Deployment to its ReplicaSets, and from a template to its pods; such a copy says
    /// nothing of its own.
    fn is_templated(&self) -> bool {
        const CONTROLLERS: [&str; 8] = [
            "CronJob",
            "DaemonSet",
            "Deployment",
            "Job",
            "ReplicaSet",
            "ReplicationController",
            "Service",
            "StatefulSet",
        ];
        self.controller()
            .is_some_and(|owner| CONTROLLERS.contains(&owner.kind.as_str()))
            && self.target.resource.is_made_by_controllers()
    }

    /// The mark that protects it from the delete of another object.
    pub fn own_mark(&self) -> Option<KeepMark> {
        if self.is_templated() { None } else { self.mark }
    }

    /// Whether someone has said that it needs other objects. Old releases of Kubernetes, and
    /// OpenShift, make Secrets for every ServiceAccount; those do not count.
    pub fn has_own_needs(&self) -> bool {
        let Some(account) = &self.relations.service_account else {
            return !self.relations.depends_on.is_empty() && !self.is_templated();
        };
        let generated = self
            .target
            .name()
            .strip_prefix(account.as_str())
            .and_then(|rest| rest.rsplit_once('-'));
        !matches!(generated, Some(("-token" | "-dockercfg", suffix)) if suffix.len() == 5)
    }

    /// Whether Kubernetes puts it in every namespace.
    pub fn is_namespace_default(&self) -> bool {
        let (resource, name) = (&self.target.resource, self.target.name());
        resource.is("", "ServiceAccount") && name == "default"
            || resource.is("", "ConfigMap") && name == "kube-root-ca.crt"
            || self.relations.service_account.as_deref() == Some("default")
    }
}
