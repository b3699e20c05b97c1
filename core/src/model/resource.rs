//! Where the server keeps a kind, and how to name one object or all of them.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube_core::{ApiResource, DynamicObject, GroupVersionKind, Resource as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::identity::Identity;
use super::kinds;

/// One kind at one version, as the server serves it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    /// Its group, version, kind and plural.
    pub api: ApiResource,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Whether it has a status subresource, so that a write to an object leaves its status alone.
    pub has_status: bool,
}

impl Resource {
    /// Describes a resource whose names are all known.
    pub(crate) fn new(
        [group, version, kind, plural]: [&str; 4],
        namespaced: bool,
        has_status: bool,
    ) -> Rc<Self> {
        let api =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Rc::new(Self {
            api,
            namespaced,
            has_status,
        })
    }

    /// The resource of CustomResourceDefinitions, at this version of their API.
    pub fn crds(version: &str) -> Rc<Self> {
        Self::new(
            [
                kinds::CRD_GROUP,
                version,
                kinds::CRD_KIND,
                kinds::CRD_PLURAL,
            ],
            false,
            true,
        )
    }

    /// The resource of Namespaces.
    pub fn namespaces() -> Rc<Self> {
        Self::new(["", "v1", "Namespace", "namespaces"], false, true)
    }

    /// The resource of PersistentVolumeClaims.
    pub fn claims() -> Rc<Self> {
        Self::new(
            ["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
            true,
            true,
        )
    }

    /// The resource of PersistentVolumes.
    pub fn volumes() -> Rc<Self> {
        Self::new(
            ["", "v1", "PersistentVolume", "persistentvolumes"],
            false,
            true,
        )
    }

    /// The resource of StatefulSets.
    pub fn stateful_sets() -> Rc<Self> {
        Self::new(["apps", "v1", "StatefulSet", "statefulsets"], true, true)
    }

    /// The resource of Endpoints.
    pub fn endpoints() -> Rc<Self> {
        Self::new(["", "v1", "Endpoints", "endpoints"], true, false)
    }

    /// The resource of EndpointSlices.
    pub fn endpoint_slices() -> Rc<Self> {
        Self::new(
            ["discovery.k8s.io", "v1", "EndpointSlice", "endpointslices"],
            true,
            false,
        )
    }

    /// The resource of Services.
    pub fn services() -> Rc<Self> {
        Self::new(["", "v1", "Service", "services"], true, true)
    }

    /// The resource of Secrets.
    pub fn secrets() -> Rc<Self> {
        Self::new(["", "v1", "Secret", "secrets"], true, false)
    }

    /// The resource of ConfigMaps.
    pub fn config_maps() -> Rc<Self> {
        Self::new(["", "v1", "ConfigMap", "configmaps"], true, false)
    }

    /// The resource of Pods.
    pub fn pods() -> Rc<Self> {
        Self::new(["", "v1", "Pod", "pods"], true, true)
    }

    /// The resource of Events, in the core group.
    pub fn events() -> Rc<Self> {
        Self::new(["", "v1", "Event", "events"], true, false)
    }

    /// The resource of StorageClasses.
    pub fn storage_classes() -> Rc<Self> {
        Self::new(
            ["storage.k8s.io", "v1", "StorageClass", "storageclasses"],
            false,
            false,
        )
    }

    /// The resource of SelfSubjectAccessReviews, which ask the server what this user may do.
    pub fn access_reviews() -> Rc<Self> {
        Self::new(
            [
                "authorization.k8s.io",
                "v1",
                "SelfSubjectAccessReview",
                "selfsubjectaccessreviews",
            ],
            false,
            false,
        )
    }

    /// The resource that `entry` describes, which is one entry of the discovery document `listed`.
    pub fn discovered(api_version: &str, entry: &APIResource, listed: &[APIResource]) -> Rc<Self> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let has_status = listed
            .iter()
            .any(|other| other.name.strip_suffix("/status") == Some(&entry.name));
        Self::new(
            [group, version, &entry.kind, &entry.name],
            entry.namespaced,
            has_status,
        )
    }

    /// Guesses the object's resource without discovery. The plural is right for Kubernetes' own
    /// kinds.
    pub fn guessed(id: &Identity, namespaced: bool) -> Rc<Self> {
        let api = ApiResource::from_gvk(&GroupVersionKind::gvk(id.group(), id.version(), &id.kind));
        Rc::new(Self {
            api,
            namespaced,
            has_status: false,
        })
    }

    /// Whether it is this kind, at whichever version.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.api.group == group && self.api.kind == kind
    }

    /// Whether Kubernetes' own controllers make objects of this kind from a template, and make them
    /// again at need.
    pub fn is_made_by_controllers(&self) -> bool {
        [
            "pods",
            "replicasets.apps",
            "controllerrevisions.apps",
            "jobs.batch",
            "endpointslices.discovery.k8s.io",
        ]
        .contains(&self.name().as_str())
    }

    /// Whether an object of this kind can let someone do something, as a role or a workload can.
    pub fn can_hold_privileges(&self) -> bool {
        applycrd_privileges::Kind::of_kind(&self.api.group, &self.api.kind).is_some()
    }

    /// Whether objects of this kind are only what Kubernetes and controllers leave behind.
    pub fn is_leftover(&self) -> bool {
        matches!(
            (self.api.group.as_str(), self.api.kind.as_str()),
            ("" | "events.k8s.io", "Event") | ("", "Endpoints") | ("coordination.k8s.io", "Lease")
        )
    }

    /// Whether this is the resource of CustomResourceDefinitions, at whichever version.
    pub fn is_crds(&self) -> bool {
        self.api.group == kinds::CRD_GROUP && self.api.plural == kinds::CRD_PLURAL
    }

    /// The resource as `plural.group`, which is also the name of the CRD that would define it.
    pub fn name(&self) -> String {
        let ApiResource { plural, group, .. } = &self.api;
        if group.is_empty() {
            plural.clone()
        } else {
            format!("{plural}.{group}")
        }
    }

    /// The collection of all its objects, in every namespace.
    pub fn all(self: &Rc<Self>) -> Target {
        Target {
            resource: self.clone(),
            namespace: None,
            name: None,
            subresource: None,
        }
    }

    /// The collection of its objects in one namespace.
    pub fn collection_in(self: &Rc<Self>, namespace: &str) -> Target {
        Target {
            namespace: Some(namespace.into()),
            ..self.all()
        }
    }

    /// The object of this name, without a namespace.
    pub fn named(self: &Rc<Self>, name: &str) -> Target {
        Target {
            name: Some(name.into()),
            ..self.all()
        }
    }

    /// The object that has the name and the namespace of `id`.
    pub fn object(self: &Rc<Self>, id: &Identity) -> Target {
        Target {
            namespace: id.namespace.clone(),
            ..self.named(&id.name)
        }
    }
}

/// What a request is about: one object, a subresource of one, or a collection.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    /// The kind and the version.
    pub resource: Rc<Resource>,
    /// The namespace, or `None` for a cluster-scoped kind or for all namespaces.
    pub namespace: Option<String>,
    /// The object's name, or `None` for a collection.
    pub name: Option<String>,
    /// The subresource, such as `status`, or `None` for the object itself.
    pub subresource: Option<&'static str>,
}

impl Target {
    /// The status subresource of this object.
    pub fn status(&self) -> Self {
        Self {
            subresource: Some("status"),
            ..self.clone()
        }
    }

    /// All objects of its kind in its namespace.
    pub fn collection(&self) -> Self {
        Self {
            namespace: self.namespace.clone(),
            ..self.resource.all()
        }
    }

    /// The object's name, which is empty for a collection.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// The resource as a rule names it: `plural`, or `plural/subresource`.
    pub fn full_resource(&self) -> String {
        let plural = &self.resource.api.plural;
        match self.subresource {
            Some(subresource) => format!("{plural}/{subresource}"),
            None => plural.clone(),
        }
    }

    /// The identity of the object, at the version of its resource.
    pub fn id(&self) -> Identity {
        let ApiResource {
            api_version, kind, ..
        } = self.resource.api.clone();
        Identity {
            api_version,
            kind,
            namespace: self.namespace.clone(),
            name: self.name().into(),
        }
    }

    /// Builds the requests about its collection.
    pub fn requests(&self) -> kube_core::Request {
        kube_core::Request::new(DynamicObject::url_path(
            &self.resource.api,
            self.namespace.as_deref(),
        ))
    }
}

/// The path of a group's discovery document.
pub fn group_path(group: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    format!("/apis/{}", utf8_percent_encode(group, ESCAPED))
}

/// The path of a group-version's discovery document.
pub fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("{}/{version}", group_path(group)),
        None => format!("/api/{api_version}"),
    }
}
