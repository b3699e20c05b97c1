//! How the server's typed structs store what a manifest says. A case that is missing here only costs a write.

use serde_json::Value;

use crate::crd::schema::{self, EMBEDDED, INT_OR_STRING};
use crate::json::{Json, same};

/// Whether the server drops this value. A field that can hold a zero apart from "unset" must not be listed.
pub fn is_omitted(key: &str, value: &Value) -> bool {
    let among = |keys: &str| keys.split(' ').any(|listed| listed == key);
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => {
            map.is_empty()
                && among("labels annotations data binaryData stringData nodeSelector matchLabels limits requests")
        }
        Value::Bool(set) => {
            !set && among(
                "readOnly hostNetwork hostPID hostIPC stdin tty paused publishNotReadyAddresses insecureSkipTLSVerify globalDefault preserveUnknownFields",
            )
        }
        Value::Number(number) => number.as_i64() == Some(0) && among("initialDelaySeconds minReadySeconds"),
        Value::String(text) => text.is_empty() && among("value subPath namespace priorityClassName medium"),
    }
}

/// The value of a list's key field that a manifest may leave out.
pub fn key_default(field: &str) -> Value {
    if field == "protocol" { "TCP".into() } else { Value::Null }
}

/// Whether the server fills in `value` for a `key` that `written`, found under `parent`, leaves out.
fn is_default(parent: &str, written: &Value, key: &str, value: &Value) -> bool {
    match (parent, key) {
        ("subjects", "apiGroup") => written["kind"] != "ServiceAccount" && value == "rbac.authorization.k8s.io",
        ("roleRef", "apiGroup") => value == "rbac.authorization.k8s.io",
        ("fieldRef" | "volumeClaimTemplates", "apiVersion") => value == "v1",
        ("resourceFieldRef", "divisor") => value == "0",
        ("ports", "protocol") => value == "TCP",
        ("rules" | "resourceRules" | "excludeResourceRules", "scope") => value == "*",
        ("matchConstraints" | "matchResources", "matchPolicy") => value == "Equivalent",
        ("matchConstraints" | "matchResources", "namespaceSelector" | "objectSelector") => value.is_hollow(),
        ("volumeClaimTemplates", "kind") => value == "PersistentVolumeClaim",
        ("volumeClaimTemplates", "status") => *value == serde_json::json!({"phase": "Pending"}),
        ("spec", "volumeMode") => value == "Filesystem",
        _ => value.is_null(),
    }
}

/// Whether the server would store `written`, the whole value of the field `key` under `parent`, as `live`.
pub fn stores_as(parent: &str, key: &str, written: &Value, live: &Value) -> bool {
    match (written, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            // The entries of these maps are data, whatever they are called.
            let is_struct =
                !matches!(key, "selector" | "nodeSelector" | "matchLabels" | "labels" | "annotations" | "parameters");
            let kept = |(name, value): (&String, &Value)| match theirs.get(name) {
                Some(stored) => stores_as(key, name, value, stored),
                None => {
                    is_struct && (is_omitted(name, value) || key == "subjects" && name == "apiGroup" && value == "")
                }
            };
            ours.iter().all(kept)
                && theirs.iter().all(|(name, value)| ours.contains_key(name) || is_default(key, written, name, value))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours.iter().zip(theirs).all(|(ours, theirs)| stores_as(parent, key, ours, theirs))
        }
        _ if same(written, live) => true,
        _ => {
            matches!(parent, "limits" | "requests" | "hard")
                && quantity(written).is_some_and(|ours| Some(ours) == quantity(live))
        }
    }
}

/// Thousandths, and whether the suffix is binary. Two quantities that agree in both are stored alike.
fn quantity(value: &Value) -> Option<(u128, bool)> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (digits, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let thousandths = u128::from(format!("{whole}{fraction:0<3}").parse::<u64>().ok().filter(|_| fraction.len() <= 3)?);
    let power = |suffixes: [&str; 5]| suffixes.iter().position(|listed| *listed == suffix).map(|at| at as u32);
    match (power(["", "k", "M", "G", "T"]), power(["", "Ki", "Mi", "Gi", "Ti"])) {
        (Some(power), _) => Some((thousandths * 1000u128.pow(power), false)),
        (_, Some(power)) => Some((thousandths << (10 * power), true)),
        _ => (suffix == "m" && fraction.is_empty()).then_some((thousandths / 1000, false)),
    }
}

/// Removes from a CRD's `spec.versions` the zero values that the server does not store.
pub fn normalise_versions(versions: &mut Value) {
    fn tidy(node: &mut Value, omitted: &[&str]) {
        let zero = |value: &Value| value.is_hollow() || *value == false || *value == "" || *value == 0;
        node.as_object_mut().into_iter().for_each(|map| {
            map.retain(|key, value| !(value.is_null() || omitted.contains(&key.as_str()) && zero(value)));
        });
    }
    fn walk(node: &mut Value) {
        const OMITTED: [&str; 15] = [
            "description",
            "title",
            "type",
            "format",
            "pattern",
            "nullable",
            "required",
            "enum",
            "properties",
            "uniqueItems",
            "exclusiveMinimum",
            "exclusiveMaximum",
            EMBEDDED,
            INT_OR_STRING,
            schema::RULES,
        ];
        tidy(node, &OMITTED);
        schema::children_mut(node).for_each(walk);
    }
    for version in versions.list_mut() {
        tidy(version, &["deprecated", "additionalPrinterColumns", "selectableFields"]);
        for column in version.get_mut("additionalPrinterColumns").map_or(&mut [][..], Json::list_mut) {
            tidy(column, &["priority", "description", "format"]);
        }
        version.pointer_mut("/schema/openAPIV3Schema").into_iter().for_each(walk);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn quantities_match_only_where_the_server_stores_them_alike() {
        for (written, live, alike) in [
            ("1", "'1'", true),
            ("0.5", "500m", true),
            ("1000m", "'1'", true),
            ("1024Mi", "1Gi", true),
            ("1.5Gi", "1536Mi", true),
            ("'1073741824'", "1Gi", false),
            ("'1e3'", "1k", false),
            ("100m", "200m", false),
        ] {
            assert_eq!(stores_as("limits", "cpu", &yaml(written), &yaml(live)), alike, "{written} {live}");
        }
        assert!(!stores_as("data", "cpu", &yaml("1000m"), &yaml("'1'")));
    }
}
