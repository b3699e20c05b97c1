//! What is known about Kubernetes' own kinds without asking a server.

use super::identity::Identity;

/// The API group of CustomResourceDefinitions.
pub const CRD_GROUP: &str = "apiextensions.k8s.io";
/// The kind of CustomResourceDefinitions.
pub const CRD_KIND: &str = "CustomResourceDefinition";
/// The plural resource name of CustomResourceDefinitions.
pub const CRD_PLURAL: &str = "customresourcedefinitions";

/// The groups in which objects are applied, from first to last. `delete` has its own order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Namespaces.
    Namespace,
    /// CustomResourceDefinitions.
    Crd,
    /// What others rely on: quotas, accounts, roles, configuration, services, storage.
    Foundation,
    /// What refers to an account, a role or a Service: bindings, Secrets and Endpoints.
    Binding,
    /// Pods, the controllers that make and scale them, and Ingresses.
    Workload,
    /// Custom resources, and any other kind that is not built in.
    Custom,
    /// Admission webhooks and policies, and APIServices. They come last, since they could block the
    /// others until the pods behind them run.
    Admission,
}

impl Stage {
    /// The stage that the object's kind belongs to.
    pub fn of(id: &Identity) -> Self {
        match (id.group(), id.kind.as_str()) {
            _ if id.is_namespace() => Self::Namespace,
            _ if id.is_crd() => Self::Crd,
            (group, _) if !is_built_in(group) => Self::Custom,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Admission,
            (_, "RoleBinding" | "ClusterRoleBinding") => Self::Binding,
            // A token's Secret is deleted if its account does not exist yet.
            (_, "Secret") => Self::Binding,
            // The server deletes them with a Service that is recreated.
            (_, "Endpoints") => Self::Binding,
            ("apps" | "batch" | "autoscaling" | "extensions", _)
            | (_, "Pod" | "ReplicationController" | "Ingress") => Self::Workload,
            _ => Self::Foundation,
        }
    }
}

/// Whether this API group is one of Kubernetes' own.
pub fn is_built_in(group: &str) -> bool {
    const UNDER_K8S_IO: &str = "admissionregistration apiextensions apiregistration authentication \
        authorization certificates coordination discovery events flowcontrol.apiserver \
        internal.apiserver networking node rbac.authorization resource scheduling storage \
        storagemigration";
    // The group of a CRD must have a dot.
    if !group.contains('.') {
        return true;
    }
    let Some(name) = group.strip_suffix(".k8s.io") else {
        return false;
    };
    UNDER_K8S_IO.split(' ').any(|known| known == name)
}

/// The kinds that are never recreated, each as a group and a kind: a new object would lack what the
/// old one holds.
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

/// The API group of roles and their bindings.
pub const RBAC: &str = "rbac.authorization.k8s.io";

/// Whether the object is of a built-in kind that has no namespace. This is for offline commands:
/// with a cluster, discovery decides.
pub fn is_cluster_scoped(id: &Identity) -> bool {
    const KINDS: &str = "Namespace Node PersistentVolume ClusterRole ClusterRoleBinding \
        IngressClass IPAddress ServiceCIDR StorageClass CSIDriver CSINode VolumeAttachment \
        VolumeAttributesClass PodSecurityPolicy DeviceClass ResourceSlice \
        CertificateSigningRequest ClusterTrustBundle PriorityClass RuntimeClass FlowSchema \
        PriorityLevelConfiguration";
    if matches!(Stage::of(id), Stage::Crd | Stage::Admission) {
        return true;
    }
    is_built_in(id.group()) && KINDS.split(' ').any(|kind| kind == id.kind)
}

/// kubectl's short names for the object's kind. Only the built-in kinds that bundles usually hold
/// are known.
fn short_names(id: &Identity) -> Vec<String> {
    const NAMES: &str = "cj=CronJob cm=ConfigMap crd=CustomResourceDefinition \
        crds=CustomResourceDefinition deploy=Deployment ds=DaemonSet ep=Endpoints \
        hpa=HorizontalPodAutoscaler ing=Ingress limits=LimitRange netpol=NetworkPolicy \
        ns=Namespace pc=PriorityClass pdb=PodDisruptionBudget po=Pod psp=PodSecurityPolicy \
        pv=PersistentVolume pvc=PersistentVolumeClaim quota=ResourceQuota \
        rc=ReplicationController rs=ReplicaSet sa=ServiceAccount sc=StorageClass \
        sts=StatefulSet svc=Service";
    if !is_built_in(id.group()) {
        return Vec::new();
    }
    let pairs = NAMES.split(' ').filter_map(|pair| pair.split_once('='));
    pairs
        .filter(|(_, kind)| *kind == id.kind)
        .map(|(name, _)| name.to_owned())
        .collect()
}

/// The group and the kind that were likely meant, if the object is in a built-in group and its kind
/// is within two typos of a known one.
pub fn likely_intended_kind(id: &Identity) -> Option<(&'static str, &'static str)> {
    const KNOWN: [(&str, &str); 11] = [
        (
            "",
            "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume \
            PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret \
            Service ServiceAccount",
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
            "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
            ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
            ValidatingWebhookConfiguration",
        ),
    ];
    let known_kinds = || {
        KNOWN
            .iter()
            .flat_map(|(group, kinds)| kinds.split(' ').map(|kind| (*group, kind)))
    };
    let is_known_group = KNOWN.iter().any(|(group, _)| *group == id.group());
    if !is_known_group || id.kind.len() > 63 {
        return None;
    }
    if known_kinds().any(|(group, kind)| id.is(group, kind)) {
        return None;
    }
    let given = id.kind.to_lowercase();
    let distance_to = |kind: &str| strsim::osa_distance(&kind.to_lowercase(), &given);
    let (distance, nearest) = known_kinds()
        .map(|(group, kind)| (distance_to(kind), (group, kind)))
        .min()?;
    if distance <= 2 { Some(nearest) } else { None }
}

/// The groups in which to look for a kind whose version is gone.
pub fn successor_groups(group: &str) -> Vec<&str> {
    if group == "extensions" {
        vec!["apps", "networking.k8s.io", "policy"]
    } else {
        vec![group]
    }
}

/// Whether `given`, a kind as a user wrote it in a flag, names the object's kind. kubectl's users
/// also write plurals and short names, and a delete must not take what they meant to keep.
pub fn matches_kind_name(given: &str, id: &Identity) -> bool {
    let given = given.trim().to_lowercase();
    let (name, group) = match given.split_once('.') {
        Some((name, group)) => (name, Some(group)),
        None => (given.as_str(), None),
    };
    let names_kind = names_of(id).iter().any(|known| known == name);
    names_kind && group.is_none_or(|group| group.eq_ignore_ascii_case(id.group()))
}

/// The names that a user may give the object's kind, in lower case: the kind itself, its regular
/// English plurals and its short names.
pub fn names_of(id: &Identity) -> Vec<String> {
    let kind = id.kind.to_lowercase();
    let mut names = short_names(id);
    if let Some(stem) = kind.strip_suffix('y') {
        names.push(format!("{stem}ies"));
    }
    names.extend([format!("{kind}s"), format!("{kind}es"), kind]);
    names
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
            assert_eq!(matches_kind_name(given, &id), named, "{given} {kind}");
        }
    }
}
