//! What is known about Kubernetes' own kinds without asking a server.

use crate::manifest::Identity;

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
            ("apps" | "batch" | "autoscaling" | "extensions", _) | (_, "Pod" | "ReplicationController" | "Ingress") => {
                Self::Workload
            }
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
        || group.strip_suffix(".k8s.io").is_some_and(|name| UNDER_K8S_IO.split(' ').any(|known| known == name))
}

/// For offline commands. With a cluster, discovery decides.
pub fn is_cluster_scoped(id: &Identity) -> bool {
    const KINDS: &str = "Namespace Node PersistentVolume ClusterRole ClusterRoleBinding IngressClass IPAddress ServiceCIDR \
        StorageClass CSIDriver CSINode VolumeAttachment VolumeAttributesClass PodSecurityPolicy DeviceClass ResourceSlice \
        CertificateSigningRequest ClusterTrustBundle PriorityClass RuntimeClass FlowSchema PriorityLevelConfiguration";
    matches!(Stage::of(id), Stage::Crd | Stage::Admission)
        || is_built_in(id.group()) && KINDS.split(' ').any(|kind| kind == id.kind)
}

/// Of the kinds that bundles hold.
pub fn has_short_name(id: &Identity, name: &str) -> bool {
    const NAMES: &str = "cj=CronJob cm=ConfigMap crd=CustomResourceDefinition crds=CustomResourceDefinition \
        deploy=Deployment ds=DaemonSet ep=Endpoints hpa=HorizontalPodAutoscaler ing=Ingress limits=LimitRange \
        netpol=NetworkPolicy ns=Namespace pc=PriorityClass pdb=PodDisruptionBudget po=Pod psp=PodSecurityPolicy \
        pv=PersistentVolume pvc=PersistentVolumeClaim quota=ResourceQuota rc=ReplicationController rs=ReplicaSet \
        sa=ServiceAccount sc=StorageClass sts=StatefulSet svc=Service";
    is_built_in(id.group()) && NAMES.split(' ').any(|pair| pair.split_once('=') == Some((name, &id.kind)))
}

/// The groups in which to look for a kind whose version is gone.
pub fn homes(group: &str) -> Vec<&str> {
    if group == "extensions" { vec!["apps", "networking.k8s.io", "policy"] } else { vec![group] }
}
