//! The fields that are known not to change. Only a dry run knows them all.

use serde_json::Value;

use crate::crd::schema::RULES;
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::{Json, join, same};
use crate::model::kinds;
use crate::model::options::WriteOptions;
use crate::model::problem::Problem;

/// Built-in kinds, and the paths of their immutable fields.
const BUILT_IN: [(&str, &str); 12] = [
    (
        "Deployment DaemonSet ReplicaSet StatefulSet Job",
        "spec.selector",
    ),
    (
        "StatefulSet",
        "spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy",
    ),
    (
        "Job",
        "spec.template spec.completionMode spec.podFailurePolicy",
    ),
    ("Service", "spec.clusterIP"),
    ("Secret", "type"),
    ("RoleBinding ClusterRoleBinding", "roleRef"),
    (
        "PersistentVolumeClaim",
        "spec.storageClassName spec.accessModes spec.volumeMode spec.selector",
    ),
    (
        "StorageClass",
        "provisioner parameters reclaimPolicy volumeBindingMode",
    ),
    ("PriorityClass", "value preemptionPolicy"),
    ("RuntimeClass", "handler"),
    ("IngressClass", "spec.controller"),
    ("CSIDriver", "spec.attachRequired spec.volumeLifecycleModes"),
];

/// The immutable fields that differ between the live object and the predicted one. `schema` is that
/// of a custom resource.
pub fn changed(
    id: &Identity,
    before: &Value,
    after: &Value,
    schema: Option<&Value>,
) -> Vec<String> {
    let mut fields = Vec::new();
    if !kinds::is_built_in(id.group()) {
        find_by_rules(
            schema.unwrap_or(&Value::Null),
            [before, after],
            "",
            &mut fields,
        );
        return fields;
    }
    let mut paths = Vec::new();
    for (kinds, listed) in BUILT_IN {
        if kinds.split(' ').any(|kind| kind == id.kind) {
            paths.extend(listed.split(' '));
        }
    }
    if before["immutable"] == true {
        paths.extend(["data", "binaryData", "immutable"]);
    }
    for path in paths {
        let keys = Vec::from_iter(path.split('.'));
        // A Service gains and loses its address with its type.
        let is_set_or_unset = before.at(&keys).is_null() || after["spec"]["type"] == "ExternalName";
        let is_allowed = id.kind == "Service" && is_set_or_unset;
        if !is_allowed && !same(before.at(&keys), after.at(&keys)) {
            fields.push(path.into());
        }
    }
    fields
}

/// Finds the changed fields that have the rule `self == oldSelf`.
fn find_by_rules(
    schema: &Value,
    [before, after]: [&Value; 2],
    path: &str,
    fields: &mut Vec<String>,
) {
    if before.is_null() || after.is_null() || same(before, after) {
        return;
    }
    let is_immutable = |rule: &Value| {
        matches!(
            &*rule["rule"].text().replace(' ', ""),
            "self==oldSelf" | "oldSelf==self"
        )
    };
    if schema[RULES].list().iter().any(is_immutable) {
        return fields.push(path.into());
    }
    for (name, field) in schema["properties"].entries() {
        find_by_rules(
            field,
            [&before[name], &after[name]],
            &join(path, name),
            fields,
        );
    }
}

/// The warning that says what the apply will do about these changed fields, if there are any.
pub fn warning(object: &Object, fields: &[String], writing: &WriteOptions) -> Option<Problem> {
    if fields.is_empty() {
        return None;
    }
    let id = &object.id;
    let fields = fields.join(", ");
    if writing.may_recreate(id) {
        return Some(object.warning(format!("will be recreated, since {fields} is immutable")));
    }
    let hint = if kinds::can_be_recreated(id) {
        format!(
            "undo that change, or add --recreate {} to delete the object and create it anew",
            id.kind
        )
    } else {
        "undo that change".into()
    };
    Some(
        object
            .warning(format!("will fail to apply, since {fields} is immutable"))
            .hint(hint),
    )
}
