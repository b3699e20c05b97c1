//! The kinds that can hold a privilege, and the keys of `contents` that restrict each.

use serde_json::Value;

use crate::json::text;

/// A key of a policy's `contents`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// The images of workloads.
    Images,
    /// The Pod Security checks that a workload fails.
    PodSecurityExceptions,
    /// The account that a workload runs as.
    ServiceAccounts,
    /// A role's rules.
    Roles,
    /// A ClusterRole's aggregation rule and labels.
    Aggregation,
    /// A binding's role and subjects.
    Bindings,
    /// The requests that an object takes from the API server, and where it sends them.
    Interception,
    /// A PersistentVolume's path on a node.
    HostVolumes,
    /// Whose token a Secret is.
    TokenSecrets,
    /// A Service's `externalIPs`.
    ExternalIps,
    /// The Pod Security level that a Namespace enforces.
    NamespaceLevels,
    /// The marks by which a role or a binding outlives an uninstall.
    KeptOnUninstall,
}

impl Key {
    /// Every key but `images`, with its name in a policy file. Each of these maps objects to lists.
    pub const BY_OBJECT: [(Self, &str); 11] = [
        (Self::PodSecurityExceptions, "podSecurityExceptions"),
        (Self::ServiceAccounts, "serviceAccounts"),
        (Self::Roles, "roles"),
        (Self::Aggregation, "aggregation"),
        (Self::Bindings, "bindings"),
        (Self::Interception, "interception"),
        (Self::HostVolumes, "hostVolumes"),
        (Self::TokenSecrets, "tokenSecrets"),
        (Self::ExternalIps, "externalIPs"),
        (Self::NamespaceLevels, "namespaceLevels"),
        (Self::KeptOnUninstall, "keptOnUninstall"),
    ];
}

/// A family of kinds that hold privileges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A Pod, or a kind that has a pod template at this JSON pointer.
    Workload(&'static str),
    /// A Role or a ClusterRole.
    Role,
    /// A RoleBinding or a ClusterRoleBinding.
    Binding,
    /// An admission webhook, policy or binding, an APIService, or a CRD.
    Interceptor,
    /// A PersistentVolume.
    PersistentVolume,
    /// A Secret.
    Secret,
    /// A Service.
    Service,
    /// A Namespace.
    Namespace,
}

impl Kind {
    /// The family of a resource, given by its API group and its plural.
    pub fn of_resource(group: &str, resource: &str) -> Option<Self> {
        Some(match (group, resource) {
            ("", "pods") => Self::Workload(""),
            ("", "podtemplates") => Self::Workload("/template"),
            ("batch", "cronjobs") => Self::Workload("/spec/jobTemplate/spec/template"),
            ("", "replicationcontrollers")
            | ("batch", "jobs")
            | ("apps", "statefulsets")
            | ("apps" | "extensions", "deployments" | "replicasets" | "daemonsets") => {
                Self::Workload("/spec/template")
            }
            ("rbac.authorization.k8s.io", "roles" | "clusterroles") => Self::Role,
            ("rbac.authorization.k8s.io", "rolebindings" | "clusterrolebindings") => Self::Binding,
            ("admissionregistration.k8s.io", _)
            | ("apiregistration.k8s.io", "apiservices")
            | ("apiextensions.k8s.io", "customresourcedefinitions") => Self::Interceptor,
            ("", "persistentvolumes") => Self::PersistentVolume,
            ("", "secrets") => Self::Secret,
            ("", "services") => Self::Service,
            ("", "namespaces") => Self::Namespace,
            _ => return None,
        })
    }

    /// The family of a kind, given by its API group and its name.
    pub fn of_kind(group: &str, kind: &str) -> Option<Self> {
        // Each plural that is named above is made in this way.
        Self::of_resource(group, &format!("{}s", kind.to_lowercase()))
    }

    /// The family of an object.
    pub fn of(object: &Value) -> Option<Self> {
        let (group, _) = text(&object["apiVersion"])
            .split_once('/')
            .unwrap_or_default();
        Self::of_kind(group, text(&object["kind"]))
    }

    /// The keys that can restrict such an object.
    pub fn keys(self) -> &'static [Key] {
        match self {
            Self::Workload(_) => &[
                Key::Images,
                Key::PodSecurityExceptions,
                Key::ServiceAccounts,
            ],
            Self::Role => &[Key::Roles, Key::Aggregation, Key::KeptOnUninstall],
            Self::Binding => &[Key::Bindings, Key::KeptOnUninstall],
            Self::Interceptor => &[Key::Interception],
            Self::PersistentVolume => &[Key::HostVolumes],
            Self::Secret => &[Key::TokenSecrets],
            Self::Service => &[Key::ExternalIps, Key::Interception],
            Self::Namespace => &[Key::NamespaceLevels],
        }
    }
}
