//! What a restore leaves out of a copy: the values that the server or a controller once chose, and
//! that would be stale now.

use serde_json::Value;

use super::field_set;
use crate::crd::schema;
use crate::input::manifest::Object;
use crate::model::json::Json;

/// The keywords by which a schema rejects values. The rest say what is stored, and how it merges.
const VALIDATIONS: &str = "enum pattern format minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf minLength maxLength minItems maxItems minProperties maxProperties allOf anyOf oneOf \
    not x-kubernetes-validations";

/// What a backup's comment says of the object, such as its `managedFields`.
fn record(copy: &Object) -> Value {
    serde_json::from_slice(copy.former_owners.as_deref().unwrap_or_default()).unwrap_or_default()
}

/// The fields of a copy that some manager had written. The server chose the others.
fn written_fields(copy: &Object) -> Value {
    let mut fields = Value::Null;
    for entry in record(copy)["managedFields"].list() {
        field_set::union(&mut fields, &entry["fieldsV1"]);
    }
    fields
}

/// Removes from a copy what is never put back, and returns words for each such part.
pub fn drop_stale(copy: &mut Object, has_status: bool) -> Vec<&'static str> {
    let mut dropped = Vec::new();
    if !record(copy)["ownerReferences"].is_null_or_empty() {
        dropped.push("the ownerReferences of an object that is made anew");
    }
    let written = written_fields(copy);
    let id = copy.id.clone();
    copy.edit(|value| {
        if has_status
            && value
                .unset(&["status"])
                .is_some_and(|status| !status.is_null_or_empty())
        {
            dropped.push("status");
        }
        // A token names its account's UID. The controller issues one only where there is none.
        let is_token =
            id.is("", "Secret") && value["type"] == "kubernetes.io/service-account-token";
        if is_token && value.unset(&["data", "token"]).is_some() {
            dropped.push("the token, which is issued anew");
            if value["data"].is_null_or_empty() {
                value.unset(&["data"]);
            }
        }
        // The server chooses these for a headless Service, and cannot take back all that it chooses.
        if id.is("", "Service") && value["spec"]["clusterIP"] == "None" {
            for field in ["ipFamilies", "ipFamilyPolicy"] {
                if field_set::descend(&written, &["spec", field]).is_null() {
                    value.unset(&["spec", field]);
                }
            }
        }
        if value["aggregationRule"].is_object()
            && id.kind == "ClusterRole"
            && value.unset(&["rules"]).is_some()
        {
            dropped.push("the aggregated rules, which are filled in anew");
        }
        if id.is("", "Pod") {
            value.unset(&["spec", "ephemeralContainers"]);
            value.unset(&["spec", "priority"]);
            let is_scheduled =
                !written.is_null() && field_set::descend(&written, &["spec", "nodeName"]).is_null();
            if is_scheduled && value.unset(&["spec", "nodeName"]).is_some() {
                dropped.push("the node, which is chosen anew");
            }
        }
    });
    dropped
}

/// Moves each copy to a version that the copy of its CRD serves. It may have been saved at one that
/// came with the upgrade. Without a conversion webhook, versions differ only in name.
pub fn fit_versions(objects: &mut [Object]) {
    let copied_crds = objects.iter().filter(|object| object.is_from_backup());
    let crds = Vec::from_iter(copied_crds.filter_map(|object| object.defines.clone()));
    for copy in objects.iter_mut().filter(|object| object.is_from_backup()) {
        if let Some(crd) = crds
            .iter()
            .rev()
            .find(|crd| copy.id.is(&crd.group, &crd.kind))
            && !crd.serves(copy.id.version())
            && !crd.converts_by_webhook
            && let Some(version) = crd.readable_version()
        {
            copy.edit(|value| {
                value.set(&["apiVersion"], format!("{}/{version}", crd.group).into())
            });
        }
    }
}

/// Makes the copy of a Service leave alone the addresses that a live one of its type has now.
pub fn keep_live_addresses(copy: &mut Object, live: &Value) {
    if copy.is_from_backup()
        && copy.id.is("", "Service")
        && copy.value()["spec"]["type"] == live["spec"]["type"]
    {
        drop_allocated(copy);
    }
}

/// Removes from the copy of a Service the cluster IPs and node ports that the server had allocated,
/// and returns whether it had any. They are worth asking for only while they are free.
pub fn drop_allocated(copy: &mut Object) -> bool {
    if !copy.id.is("", "Service") || !copy.is_from_backup() {
        return false;
    }
    let written = written_fields(copy);
    let written = field_set::field(&written, "spec");
    copy.edit(|service| {
        let before = service.clone();
        let Some(spec) = service.get_mut("spec") else {
            return false;
        };
        let is_allocated = |field: &str| field_set::field(written, field).is_null();
        if spec["clusterIP"] != "None" && is_allocated("clusterIP") && is_allocated("clusterIPs") {
            spec.unset(&["clusterIP"]);
            spec.unset(&["clusterIPs"]);
        }
        if is_allocated("healthCheckNodePort") {
            spec.unset(&["healthCheckNodePort"]);
        }
        for port in spec
            .get_mut("ports")
            .map(Json::list_mut)
            .unwrap_or_default()
        {
            let key = format!(
                r#"k:{{"port":{},"protocol":{}}}"#,
                port["port"], port["protocol"]
            );
            if field_set::field(&field_set::field(written, "ports")[key], "nodePort").is_null() {
                port.unset(&["nodePort"]);
            }
        }
        *service != before
    })
}

/// The CRD with no rule about values. A stored object may break a rule that came after it, and can be
/// created again only under this. With `has_repeats`, its lists are atomic too, so that they may repeat
/// an item.
pub fn without_validations(crd: &Object, has_repeats: bool) -> Object {
    /// `keys` are those of the list that the node is an item of. The server wants them to be required.
    fn loosen(node: &mut Value, keys: &[Value], has_repeats: bool) {
        for keyword in VALIDATIONS.split(' ') {
            node.unset(&[keyword]);
        }
        if has_repeats {
            node.unset(&[schema::LIST_TYPE]);
            node.unset(&[schema::LIST_KEYS]);
        }
        if let Some(Value::Array(required)) = node.get_mut("required") {
            required.retain(|name| keys.contains(name));
        }
        let keys = node[schema::LIST_KEYS].list().to_vec();
        for child in schema::children_mut(node) {
            loosen(child, &keys, has_repeats);
        }
    }
    let mut loose = crd.clone();
    loose.edit(|crd| {
        let versions = crd.pointer_mut("/spec/versions").map(Json::list_mut);
        for version in versions.unwrap_or_default() {
            if let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
                loosen(root, &[], has_repeats);
            }
        }
    });
    loose
}
