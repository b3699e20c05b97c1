//! What is known about Kubernetes' own kinds without asking a server.

use super::identity::Identity;

/// The API group of CustomResourceDefinitions.
pub const CRD_GROUP: &str = "apiextensions.k8s.io";
/// Their kind.
pub const CRD_KIND: &str = "CustomResourceDefinition";
/// Their resource.
pub const CRD_PLURAL: &str = "customresourcedefinitions";

/// When an object is applied. `delete` has its own order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Namespace,
    Crd,
    /// What others rely on: quotas, accounts, roles, configuration, services, storage.
    Foundation,
    Binding,
    Workload,
    Custom,
    /// What could block the others, before the pods behind it run.
    Admission,
}

impl Stage {
    pub fn of(id: &Identity) -> Self {
        match (id.group(), id.kind.as_str()) {
            _ if id.is_namespace() => Self::Namespace,
            _ if id.is_crd() => Self::Crd,
            (group, _) if !is_built_in(group) => Self::Custom,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Admission,
            (_, "RoleBinding" | "ClusterRoleBinding") => Self::Binding,
            // A token's Secret is deleted if its account does not exist yet.
            (_, "Secret") => Self::Binding,
            ("apps" | "batch" | "autoscaling" | "extensions", _)
            | (_, "Pod" | "ReplicationController" | "Ingress") => Self::Workload,
            _ => Self::Foundation,
        }
    }
}

pub fn is_built_in(group: &str) -> bool {
    const UNDER_K8S_IO: &str = "admissionregistration apiextensions apiregistration authentication authorization certificates \
        coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization resource \
        scheduling storage storagemigration";
    // The group of a CRD must have a dot.
    !group.contains('.')
        || group
            .strip_suffix(".k8s.io")
            .is_some_and(|name| UNDER_K8S_IO.split(' ').any(|known| known == name))
}

/// The kinds that are never recreated, each as a group and a kind: a new object would lack what the old one holds.
pub const DATA_HOLDERS: [(&str, &str); 4] = [
    (CRD_GROUP, CRD_KIND),
    ("", "Namespace"),
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
];

/// Whether `--recreate` could ever take the object.
pub fn can_be_recreated(id: &Identity) -> bool {
    !DATA_HOLDERS.iter().any(|(group, kind)| id.is(group, kind))
}

pub const RBAC: &str = "rbac.authorization.k8s.io";

/// For offline commands. With a cluster, discovery decides.
pub fn is_cluster_scoped(id: &Identity) -> bool {
    const KINDS: &str = "Namespace Node PersistentVolume ClusterRole ClusterRoleBinding IngressClass IPAddress ServiceCIDR \
        StorageClass CSIDriver CSINode VolumeAttachment VolumeAttributesClass PodSecurityPolicy DeviceClass ResourceSlice \
        CertificateSigningRequest ClusterTrustBundle PriorityClass RuntimeClass FlowSchema PriorityLevelConfiguration";
    matches!(Stage::of(id), Stage::Crd | Stage::Admission)
        || is_built_in(id.group()) && KINDS.split(' ').any(|kind| kind == id.kind)
}

/// Of the kinds that bundles hold.
fn has_short_name(id: &Identity, name: &str) -> bool {
    const NAMES: &str = "cj=CronJob cm=ConfigMap crd=CustomResourceDefinition crds=CustomResourceDefinition \
        deploy=Deployment ds=DaemonSet ep=Endpoints hpa=HorizontalPodAutoscaler ing=Ingress limits=LimitRange \
        netpol=NetworkPolicy ns=Namespace pc=PriorityClass pdb=PodDisruptionBudget po=Pod psp=PodSecurityPolicy \
        pv=PersistentVolume pvc=PersistentVolumeClaim quota=ResourceQuota rc=ReplicationController rs=ReplicaSet \
        sa=ServiceAccount sc=StorageClass sts=StatefulSet svc=Service";
    is_built_in(id.group())
        && NAMES
            .split(' ')
            .any(|pair| pair.split_once('=') == Some((name, &id.kind)))
}

/// The group and the kind that were likely meant, if the object is in a built-in group and only nearly of a known kind.
pub fn near_miss(id: &Identity) -> Option<(&'static str, &'static str)> {
    const KNOWN: [(&str, &str); 11] = [
        (
            "",
            "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
        ),
        (
            "apps",
            "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        ),
        ("batch", "CronJob Job"),
        ("autoscaling", "HorizontalPodAutoscaler"),
        ("policy", "PodDisruptionBudget"),
        (RBAC, "ClusterRole ClusterRoleBinding Role RoleBinding"),
        ("networking.k8s.io", "Ingress IngressClass NetworkPolicy"),
        ("storage.k8s.io", "CSIDriver CSINode StorageClass"),
        ("scheduling.k8s.io", "PriorityClass"),
        ("apiextensions.k8s.io", "CustomResourceDefinition"),
        (
            "admissionregistration.k8s.io",
            "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
        ),
    ];
    let all = || {
        KNOWN
            .iter()
            .flat_map(|(group, kinds)| kinds.split(' ').map(|kind| (*group, kind)))
    };
    if KNOWN.iter().all(|(group, _)| *group != id.group())
        || all().any(|(group, kind)| id.is(group, kind))
        || id.kind.len() > 63
    {
        return None;
    }
    let distances = all().map(|(group, kind)| {
        (
            strsim::osa_distance(&kind.to_lowercase(), &id.kind.to_lowercase()),
            (group, kind),
        )
    });
    distances
        .min()
        .filter(|(distance, _)| *distance <= 2)
        .map(|(_, known)| known)
}

/// The groups in which to look for a kind whose version is gone.
pub fn homes(group: &str) -> Vec<&str> {
    if group == "extensions" {
        vec!["apps", "networking.k8s.io", "policy"]
    } else {
        vec![group]
    }
}

/// kubectl's users also write plurals and short names, and a delete must not take what they meant to keep.
pub fn is_named(given: &str, id: &Identity) -> bool {
    let (given, kind) = (given.trim().to_lowercase(), id.kind.to_lowercase());
    let (name, group) = given
        .split_once('.')
        .map_or((&*given, None), |(name, group)| (name, Some(group)));
    let is_plural = matches!(name.strip_prefix(&kind), Some("s" | "es"))
        || name
            .strip_suffix("ies")
            .is_some_and(|stem| kind.strip_suffix('y') == Some(stem));
    (name == kind || is_plural || has_short_name(id, name))
        && group.is_none_or(|group| group.eq_ignore_ascii_case(id.group()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_named_as_kubectl_would_take_it() {
        for (given, api_version, kind, named) in [
            (" SECRET", "v1", "Secret", true),
            ("secrets", "v1", "Secret", true),
            (
                "ingresses.networking.k8s.io",
                "networking.k8s.io/v1",
                "Ingress",
                true,
            ),
            (
                "networkpolicies",
                "networking.k8s.io/v1",
                "NetworkPolicy",
                true,
            ),
            (
                "crds",
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                true,
            ),
            ("pvc", "v1", "PersistentVolumeClaim", true),
            ("pv", "v1", "PersistentVolumeClaim", false),
            ("svc", "serving.knative.dev/v1", "Service", false),
            ("role", "rbac.authorization.k8s.io/v1", "RoleBinding", false),
            ("widgets.other.group", "example.com/v1", "Widget", false),
        ] {
            let id = Identity::of(&serde_json::json!({"apiVersion": api_version, "kind": kind}));
            assert_eq!(is_named(given, &id), named, "{given} {kind}");
        }
    }
}
