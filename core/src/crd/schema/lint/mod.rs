//! Validates a v1 CRD as the server does when it is created. Where the server's answer is in doubt,
//! nothing is reported.

mod keywords;
mod schema;

use std::collections::HashSet;

use serde_json::Value;

use super::formats::{is_kind, is_subdomain};
use crate::model::json::Json;

/// The faults found so far, each as `path: why`.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn add(&mut self, path: &str, why: impl std::fmt::Display) {
        self.0.push(format!("{path}: {why}"));
    }

    /// Adds a fault require the condition holds.
    fn require(&mut self, condition: bool, path: &str, why: impl std::fmt::Display) {
        if !condition {
            self.add(path, why);
        }
    }
}

fn is_dns_label(value: &Value) -> bool {
    is_kind(value.text()) && value.text() == value.text().to_lowercase()
}

/// Whether the value is null or "". Go reads both as the zero value.
fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Lists what the server would reject in this CRD, each as `path: why`. With `is_strict`, unknown
/// fields and keywords count too.
pub fn faults(crd: &Value, is_strict: bool) -> Vec<String> {
    let mut faults = Faults::default();
    let spec = &crd["spec"];
    check_names(crd, &mut faults);
    faults.require(
        matches!(spec["scope"].text(), "Namespaced" | "Cluster"),
        "spec.scope",
        "must be Namespaced or Cluster",
    );
    faults.require(
        spec["preserveUnknownFields"] != true,
        "spec.preserveUnknownFields",
        "cannot be true in a new CRD; use x-kubernetes-preserve-unknown-fields",
    );
    check_versions(spec["versions"].list(), is_strict, &mut faults);
    check_conversion(&spec["conversion"], &mut faults);
    if is_strict {
        check_unknown_fields(spec, &mut faults);
    }
    faults.0
}

fn check_versions(versions: &[Value], is_strict: bool, faults: &mut Faults) {
    let storage_versions = versions.iter().filter(|version| version["storage"] == true);
    faults.require(
        storage_versions.count() == 1,
        "spec.versions",
        "exactly one must have storage: true",
    );
    let mut seen = HashSet::new();
    for (index, version) in versions.iter().enumerate() {
        let path = format!("spec.versions[{index}]");
        let name = version["name"].text();
        if !is_dns_label(&version["name"]) || !seen.insert(name) {
            faults.add(
                &format!("{path}.name"),
                "must be a unique lower-case DNS label",
            );
        }
        check_flags(version, &path, faults);
        check_printer_columns(version, &path, faults);
        check_subresources(version, &path, faults);
        let root = &version["schema"]["openAPIV3Schema"];
        if root.is_object() {
            schema::check(root, &format!("{name} schema"), is_strict, faults);
        } else {
            faults.add(&format!("{path}.schema.openAPIV3Schema"), "is required");
        }
    }
}

fn check_unknown_fields(spec: &Value, faults: &mut Faults) {
    let mut check = |holder: &Value, path: &str, known: &str| {
        for (key, _) in holder.entries() {
            faults.require(
                known.split(' ').any(|name| name == key),
                &format!("{path}.{key}"),
                "is not a field of a v1 CRD",
            );
        }
    };
    check(
        spec,
        "spec",
        "group names scope versions conversion preserveUnknownFields",
    );
    check(
        &spec["names"],
        "spec.names",
        "plural singular shortNames kind listKind categories",
    );
    for (index, version) in spec["versions"].list().iter().enumerate() {
        let path = format!("spec.versions[{index}]");
        check(
            version,
            &path,
            "name served storage deprecated deprecationWarning schema subresources \
                additionalPrinterColumns selectableFields",
        );
        check(
            &version["schema"],
            &format!("{path}.schema"),
            "openAPIV3Schema",
        );
        check(
            &version["subresources"],
            &format!("{path}.subresources"),
            "status scale",
        );
        for column in version["additionalPrinterColumns"].list() {
            check(
                column,
                &format!("{path}.additionalPrinterColumns[*]"),
                "name type format description priority jsonPath",
            );
        }
    }
}

fn check_names(crd: &Value, faults: &mut Faults) {
    let group = crd["spec"]["group"].text();
    let names = &crd["spec"]["names"];
    faults.require(
        group.contains('.') && is_subdomain(group),
        "spec.group",
        "must be a DNS name with a dot",
    );
    let name = format!("{}.{group}", names["plural"].text());
    faults.require(
        crd["metadata"]["name"] == name,
        "metadata.name",
        format!("must be {name}"),
    );
    let is_protected = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|domain| format!(".{group}").ends_with(&format!(".{domain}")));
    let approval = &crd["metadata"]["annotations"]["api-approved.kubernetes.io"];
    faults.require(
        !is_protected || !is_unset(approval),
        "metadata.annotations",
        "this group needs api-approved.kubernetes.io",
    );
    faults.require(
        is_kind(names["kind"].text()),
        "spec.names.kind",
        "must be a name of letters and digits",
    );
    let list_kind = &names["listKind"];
    faults.require(
        is_unset(list_kind) || is_kind(list_kind.text()) && *list_kind != names["kind"],
        "spec.names.listKind",
        "must be a name other than the kind",
    );
    let mut labels = vec![&names["plural"]];
    if !is_unset(&names["singular"]) {
        labels.push(&names["singular"]);
    }
    labels.extend(names["shortNames"].list());
    labels.extend(names["categories"].list());
    for name in labels {
        faults.require(
            is_dns_label(name),
            "spec.names",
            format!("{name} is not a lower-case DNS label"),
        );
    }
}

fn check_flags(version: &Value, path: &str, faults: &mut Faults) {
    for flag in ["served", "storage", "deprecated"] {
        faults.require(
            version[flag].is_null() || version[flag].is_boolean(),
            &format!("{path}.{flag}"),
            "must be true or false",
        );
    }
    faults.require(
        version["deprecationWarning"].is_null() || version["deprecated"] == true,
        &format!("{path}.deprecationWarning"),
        "needs deprecated: true",
    );
}

fn check_printer_columns(version: &Value, path: &str, faults: &mut Faults) {
    let columns = version["additionalPrinterColumns"].list();
    for (index, column) in columns.iter().enumerate() {
        let path = format!("{path}.additionalPrinterColumns[{index}]");
        faults.require(
            column["name"].text() != "" && column["jsonPath"].text().starts_with('.'),
            &path,
            "needs a name, and a jsonPath that begins with a dot",
        );
        let is_typed =
            ["integer", "number", "string", "boolean", "date"].contains(&column["type"].text());
        faults.require(
            is_typed,
            &path,
            "its type must be integer, number, string, boolean or date",
        );
    }
}

fn check_subresources(version: &Value, path: &str, faults: &mut Faults) {
    for keyword in [
        "default",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "x-kubernetes-embedded-resource",
        "x-kubernetes-map-type",
    ] {
        let value = &version["schema"]["openAPIV3Schema"][keyword];
        let is_absent = value.is_null()
            || keyword != "default" && (value.is_null_or_empty() || *value == false);
        faults.require(
            is_absent || !version["subresources"]["status"].is_object(),
            path,
            format!("with the status subresource, the root cannot have {keyword}"),
        );
    }
    let scale = &version["subresources"]["scale"];
    for (field, start) in [
        ("specReplicasPath", ".spec."),
        ("statusReplicasPath", ".status."),
    ] {
        faults.require(
            scale.is_null() || scale[field].text().starts_with(start),
            &format!("{path}.subresources.scale.{field}"),
            format!("must begin with {start}"),
        );
    }
}

fn check_conversion(conversion: &Value, faults: &mut Faults) {
    if conversion.is_null() {
        return;
    }
    let path = "spec.conversion";
    let webhook = &conversion["webhook"];
    match conversion["strategy"].text() {
        "None" => faults.require(
            webhook["clientConfig"].is_null()
                && webhook["conversionReviewVersions"].is_null_or_empty(),
            path,
            "a webhook needs strategy: Webhook",
        ),
        "Webhook" => {
            let client = &webhook["clientConfig"];
            faults.require(
                client["url"].is_null() != client["service"].is_null(),
                path,
                "webhook.clientConfig needs either url or service",
            );
            let is_known = |version: &Value| version == "v1" || version == "v1beta1";
            faults.require(
                webhook["conversionReviewVersions"]
                    .list()
                    .iter()
                    .any(is_known),
                path,
                "webhook.conversionReviewVersions needs v1",
            );
        }
        _ => faults.add(path, "strategy must be None or Webhook"),
    }
}
