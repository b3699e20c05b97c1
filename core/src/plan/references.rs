//! What the server itself looks up when it takes an object.

use crate::input::manifest::Object;
use crate::model::identity::ObjectKey;
use crate::model::json::Json;
use crate::model::kinds::RBAC;

/// The objects without which this one is refused, or deleted again.
pub fn of(object: &Object) -> Vec<ObjectKey> {
    let id = &object.id;
    let namespace = id.namespace.as_deref();
    match (id.group(), id.kind.as_str()) {
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
            let role = &object.value()["roleRef"];
            let namespace = if role["kind"] == "Role" {
                namespace
            } else {
                None
            };
            vec![ObjectKey::new(
                RBAC,
                role["kind"].text(),
                namespace,
                role["name"].text(),
            )]
        }
        ("", "Secret") if object.mentions("kubernetes.io/service-account.name") => {
            let account =
                &object.value()["metadata"]["annotations"]["kubernetes.io/service-account.name"];
            vec![ObjectKey::new(
                "",
                "ServiceAccount",
                namespace,
                account.text(),
            )]
        }
        ("", "Endpoints") => vec![ObjectKey::new("", "Service", namespace, &id.name)],
        ("", "Pod") => {
            let spec = &object.value()["spec"];
            vec![
                ObjectKey::new(
                    "",
                    "ServiceAccount",
                    namespace,
                    spec["serviceAccountName"].as_str().unwrap_or("default"),
                ),
                ObjectKey::new(
                    "scheduling.k8s.io",
                    "PriorityClass",
                    None,
                    spec["priorityClassName"].text(),
                ),
                ObjectKey::new(
                    "node.k8s.io",
                    "RuntimeClass",
                    None,
                    spec["runtimeClassName"].text(),
                ),
            ]
        }
        _ => Vec::new(),
    }
}

/// The names of the webhooks that it configures, or its own if it is an admission policy.
pub fn webhooks(object: &Object) -> Vec<String> {
    if object.id.kind.ends_with("AdmissionPolicy") {
        return vec![object.id.name.clone()];
    }
    if !object.id.kind.ends_with("WebhookConfiguration") {
        return Vec::new();
    }
    object.value()["webhooks"]
        .list()
        .iter()
        .map(|webhook| webhook["name"].text().into())
        .collect()
}
