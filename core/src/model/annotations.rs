//! The annotations and labels by which sets and other tools claim objects, order them, or protect
//! them from a delete.

pub use applycrd_privileges::keep_marks::KeepMark;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::identity::Identity;

/// The label by which an object is a member of a set. Its value is the set's id.
pub const PART_OF: &str = "applyset.kubernetes.io/part-of";
/// The label by which an object is the parent of a set.
pub const PARENT_ID: &str = "applyset.kubernetes.io/id";
/// Helm's field manager.
pub const HELM_MANAGER: &str = "helm";
/// Helm's annotation that, with the value `keep`, leaves an object in the cluster.
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// The annotation that lists the events at which Helm creates an object as a hook.
pub const HELM_HOOK: &str = "helm.sh/hook";
/// The annotation that lists the phases in which Argo CD creates an object as a hook.
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
/// The annotation by which kustomize and kpt mark an object that is not for any cluster.
pub const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// Argo CD's annotation for the order of objects: a whole number.
pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// kpt's annotation for the objects that one needs: a list of references.
pub const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
/// The annotation by which a token Secret names its ServiceAccount.
const SERVICE_ACCOUNT: &str = "kubernetes.io/service-account.name";

/// The first annotation or label that marks the object to stay.
pub fn keep_mark(metadata: &ObjectMeta) -> Option<KeepMark> {
    let values = |key: &str| {
        [&metadata.annotations, &metadata.labels].map(|map| {
            map.as_ref()
                .and_then(|map| map.get(key))
                .map_or("", String::as_str)
        })
    };
    KeepMark::all(values).next()
}

/// What an object's annotations say about other objects. A value that cannot be parsed says nothing
/// here.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Relations {
    /// Its Argo CD sync wave. Lower waves come first.
    pub wave: Option<i64>,
    /// The objects that it names in `depends-on`. Their versions are not known.
    pub depends_on: Vec<Identity>,
    /// For a token Secret, its ServiceAccount. A controller deletes the token with the account.
    pub service_account: Option<String>,
}

impl Relations {
    /// Reads the relations of the object `id`. `annotation` looks up one of its annotations.
    pub fn of(id: &Identity, annotation: impl Fn(&str) -> Option<String>) -> Self {
        let references = annotation(DEPENDS_ON).unwrap_or_default();
        let depends_on = references
            .split(',')
            .filter_map(|text| dependency(text.trim()))
            .collect();
        let wave = annotation(SYNC_WAVE).and_then(|wave| wave.trim().parse().ok());
        let service_account = if id.is("", "Secret") {
            annotation(SERVICE_ACCOUNT)
        } else {
            None
        };
        Self {
            wave,
            depends_on,
            service_account,
        }
    }
}

/// Parses one reference of `depends-on`: `GROUP/KIND/NAME`, or
/// `GROUP/namespaces/NAMESPACE/KIND/NAME`.
pub fn dependency(text: &str) -> Option<Identity> {
    let (group, namespace, kind, name) = match Vec::from_iter(text.split('/'))[..] {
        [group, "namespaces", namespace, kind, name] if !namespace.is_empty() => {
            (group, Some(namespace.into()), kind, name)
        }
        [group, kind, name] => (group, None, kind, name),
        _ => return None,
    };
    let id = Identity {
        namespace,
        name: name.into(),
        ..Identity::of_kind(group, kind)
    };
    if id.is_addressable() && !kind.is_empty() {
        Some(id)
    } else {
        None
    }
}
