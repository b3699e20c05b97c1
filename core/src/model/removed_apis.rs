//! The versions of built-in kinds that Kubernetes no longer serves.

use super::identity::Identity;

/// An API that is gone.
pub struct Removal {
    /// The first release of Kubernetes without it.
    pub release: &'static str,
    /// The `apiVersion` that serves the kind now, or `None` if the kind itself is gone.
    pub successor: Option<&'static str>,
}

/// Says when the object's API was removed, if it was. A v1beta1 CRD is left out, since an apply converts it.
pub fn removal(id: &Identity) -> Option<Removal> {
    let (release, successor) = match (id.api_version.as_str(), id.kind.as_str()) {
        ("extensions/v1beta1", "PodSecurityPolicy") => ("1.16", None),
        ("policy/v1beta1", "PodSecurityPolicy") => ("1.25", None),
        ("extensions/v1beta1", "NetworkPolicy") => ("1.16", Some("networking.k8s.io/v1")),
        ("extensions/v1beta1", "Ingress")
        | ("networking.k8s.io/v1beta1", "Ingress" | "IngressClass") => {
            ("1.22", Some("networking.k8s.io/v1"))
        }
        (
            "extensions/v1beta1" | "apps/v1beta1" | "apps/v1beta2",
            "ControllerRevision" | "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet",
        ) => ("1.16", Some("apps/v1")),
        ("batch/v2alpha1", _) => ("1.21", Some("batch/v1")),
        (
            "admissionregistration.k8s.io/v1beta1",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => ("1.22", Some("admissionregistration.k8s.io/v1")),
        ("apiregistration.k8s.io/v1beta1", _) => ("1.22", Some("apiregistration.k8s.io/v1")),
        ("certificates.k8s.io/v1beta1", "CertificateSigningRequest") => {
            ("1.22", Some("certificates.k8s.io/v1"))
        }
        ("coordination.k8s.io/v1beta1", "Lease") => ("1.22", Some("coordination.k8s.io/v1")),
        ("rbac.authorization.k8s.io/v1beta1", _) => ("1.22", Some("rbac.authorization.k8s.io/v1")),
        ("scheduling.k8s.io/v1beta1", "PriorityClass") => ("1.22", Some("scheduling.k8s.io/v1")),
        (
            "storage.k8s.io/v1beta1",
            "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttachment",
        ) => ("1.22", Some("storage.k8s.io/v1")),
        ("autoscaling/v2beta1", _) => ("1.25", Some("autoscaling/v2")),
        ("batch/v1beta1", _) => ("1.25", Some("batch/v1")),
        ("discovery.k8s.io/v1beta1", _) => ("1.25", Some("discovery.k8s.io/v1")),
        ("events.k8s.io/v1beta1", _) => ("1.25", Some("events.k8s.io/v1")),
        ("node.k8s.io/v1beta1", _) => ("1.25", Some("node.k8s.io/v1")),
        ("policy/v1beta1", "PodDisruptionBudget") => ("1.25", Some("policy/v1")),
        ("autoscaling/v2beta2", _) => ("1.26", Some("autoscaling/v2")),
        ("storage.k8s.io/v1beta1", "CSIStorageCapacity") => ("1.27", Some("storage.k8s.io/v1")),
        ("flowcontrol.apiserver.k8s.io/v1beta1", _) => ("1.26", Some(FLOW_CONTROL)),
        ("flowcontrol.apiserver.k8s.io/v1beta2", _) => ("1.29", Some(FLOW_CONTROL)),
        ("flowcontrol.apiserver.k8s.io/v1beta3", _) => ("1.32", Some(FLOW_CONTROL)),
        _ => return None,
    };
    Some(Removal { release, successor })
}

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
