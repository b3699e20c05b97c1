//! Where the server keeps a kind, and how to name one object or all of them.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube_core::{ApiResource, DynamicObject, GroupVersionKind, Resource as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::identity::Identity;
use super::kinds;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    pub api: ApiResource,
    pub namespaced: bool,
    /// Whether a write to the object leaves its status alone.
    pub has_status: bool,
}

impl Resource {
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

    pub fn namespaces() -> Rc<Self> {
        Self::new(["", "v1", "Namespace", "namespaces"], false, true)
    }

    pub fn claims() -> Rc<Self> {
        Self::new(
            ["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
            true,
            true,
        )
    }

    pub fn volumes() -> Rc<Self> {
        Self::new(
            ["", "v1", "PersistentVolume", "persistentvolumes"],
            false,
            true,
        )
    }

    pub fn stateful_sets() -> Rc<Self> {
        Self::new(["apps", "v1", "StatefulSet", "statefulsets"], true, true)
    }

    pub fn secrets() -> Rc<Self> {
        Self::new(["", "v1", "Secret", "secrets"], true, false)
    }

    pub fn config_maps() -> Rc<Self> {
        Self::new(["", "v1", "ConfigMap", "configmaps"], true, false)
    }

    pub fn pods() -> Rc<Self> {
        Self::new(["", "v1", "Pod", "pods"], true, true)
    }

    pub fn events() -> Rc<Self> {
        Self::new(["", "v1", "Event", "events"], true, false)
    }

    pub fn storage_classes() -> Rc<Self> {
        Self::new(
            ["storage.k8s.io", "v1", "StorageClass", "storageclasses"],
            false,
            false,
        )
    }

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

    /// One entry of the discovery document `listed`.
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

    /// Without discovery. The plural is right for Kubernetes' own kinds.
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

    /// Whether Kubernetes' own controllers make objects of this kind from a template, and make them again at need.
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

    /// Whether objects of this kind are only what Kubernetes and controllers leave behind.
    pub fn is_leftover(&self) -> bool {
        matches!(
            (self.api.group.as_str(), self.api.kind.as_str()),
            ("" | "events.k8s.io", "Event") | ("", "Endpoints") | ("coordination.k8s.io", "Lease")
        )
    }

    pub fn is_crds(&self) -> bool {
        self.api.group == kinds::CRD_GROUP && self.api.plural == kinds::CRD_PLURAL
    }

    /// `plural.group`, which is also the name of the CRD that would define it.
    pub fn name(&self) -> String {
        let ApiResource { plural, group, .. } = &self.api;
        if group.is_empty() {
            plural.clone()
        } else {
            format!("{plural}.{group}")
        }
    }

    /// Every object, in every namespace.
    pub fn all(self: &Rc<Self>) -> Target {
        Target {
            resource: self.clone(),
            namespace: None,
            name: None,
            subresource: None,
        }
    }

    pub fn all_in(self: &Rc<Self>, namespace: &str) -> Target {
        Target {
            namespace: Some(namespace.into()),
            ..self.all()
        }
    }

    pub fn named(self: &Rc<Self>, name: &str) -> Target {
        Target {
            name: Some(name.into()),
            ..self.all()
        }
    }

    pub fn object(self: &Rc<Self>, id: &Identity) -> Target {
        Target {
            namespace: id.namespace.clone(),
            ..self.named(&id.name)
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub resource: Rc<Resource>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<&'static str>,
}

impl Target {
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

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// As rules name it: the plural, and any subresource.
    pub fn full_resource(&self) -> String {
        let plural = &self.resource.api.plural;
        self.subresource
            .map_or(plural.clone(), |part| format!("{plural}/{part}"))
    }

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
