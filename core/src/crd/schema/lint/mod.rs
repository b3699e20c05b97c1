//! Judges a v1 CRD as the server does when it is created. Where that is in doubt, it says nothing.

mod schema;

use std::collections::HashSet;

use serde_json::Value;

use super::formats::{is_kind, is_subdomain};
use crate::model::json::Json;

/// The faults found so far, each as `path: why`.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn unless(&mut self, holds: bool, path: &str, why: impl std::fmt::Display) {
        if !holds {
            self.0.push(format!("{path}: {why}"));
        }
    }
}

fn is_label(value: &Value) -> bool {
    is_kind(value.text()) && value.text() == value.text().to_lowercase()
}

/// Go reads both as the zero value.
fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// With `is_strict`, unknown keywords count too.
pub fn faults(crd: &Value, is_strict: bool) -> Vec<String> {
    let (mut faults, spec) = (Faults::default(), &crd["spec"]);
    names(crd, &mut faults);
    faults.unless(
        matches!(spec["scope"].text(), "Namespaced" | "Cluster"),
        "spec.scope",
        "must be Namespaced or Cluster",
    );
    faults.unless(
        spec["preserveUnknownFields"] != true,
        "spec.preserveUnknownFields",
        "cannot be true in a new CRD; use x-kubernetes-preserve-unknown-fields",
    );
    let (versions, mut seen) = (spec["versions"].list(), HashSet::new());
    faults.unless(
        versions.iter().filter(|one| one["storage"] == true).count() == 1,
        "spec.versions",
        "exactly one must have storage: true",
    );
    for (index, one) in versions.iter().enumerate() {
        let path = format!("spec.versions[{index}]");
        faults.unless(
            is_label(&one["name"]) && seen.insert(one["name"].text()),
            &format!("{path}.name"),
            "must be a unique lower-case DNS label",
        );
        version(one, &path, &mut faults);
        let root = &one["schema"]["openAPIV3Schema"];
        faults.unless(
            root.is_object(),
            &format!("{path}.schema.openAPIV3Schema"),
            "is required",
        );
        if root.is_object() {
            schema::check(
                root,
                &format!("{} schema", one["name"].text()),
                is_strict,
                &mut faults,
            );
        }
    }
    conversion(&spec["conversion"], &mut faults);
    if is_strict {
        unknown_fields(spec, &mut faults);
    }
    faults.0
}

fn unknown_fields(spec: &Value, faults: &mut Faults) {
    let mut check = |holder: &Value, path: &str, known: &str| {
        for (key, _) in holder.entries() {
            faults.unless(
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
            "name served storage deprecated deprecationWarning schema subresources additionalPrinterColumns selectableFields",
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

fn names(crd: &Value, faults: &mut Faults) {
    let (group, names) = (crd["spec"]["group"].text(), &crd["spec"]["names"]);
    faults.unless(
        group.contains('.') && is_subdomain(group),
        "spec.group",
        "must be a DNS name with a dot",
    );
    let name = format!("{}.{group}", names["plural"].text());
    faults.unless(
        crd["metadata"]["name"] == name,
        "metadata.name",
        format!("must be {name}"),
    );
    let is_protected = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|domain| format!(".{group}").ends_with(&format!(".{domain}")));
    let approval = &crd["metadata"]["annotations"]["api-approved.kubernetes.io"];
    faults.unless(
        !is_protected || !is_unset(approval),
        "metadata.annotations",
        "this group needs api-approved.kubernetes.io",
    );
    faults.unless(
        is_kind(names["kind"].text()),
        "spec.names.kind",
        "must be a name of letters and digits",
    );
    let list_kind = &names["listKind"];
    faults.unless(
        is_unset(list_kind) || is_kind(list_kind.text()) && *list_kind != names["kind"],
        "spec.names.listKind",
        "must be a name other than the kind",
    );
    let given = [&names["plural"]]
        .into_iter()
        .chain(Some(&names["singular"]).filter(|name| !is_unset(name)));
    for name in given
        .chain(names["shortNames"].list())
        .chain(names["categories"].list())
    {
        faults.unless(
            is_label(name),
            "spec.names",
            format!("{name} is not a lower-case DNS label"),
        );
    }
}

fn version(version: &Value, path: &str, faults: &mut Faults) {
    for flag in ["served", "storage", "deprecated"] {
        faults.unless(
            version[flag].is_null() || version[flag].is_boolean(),
            &format!("{path}.{flag}"),
            "must be true or false",
        );
    }
    faults.unless(
        version["deprecationWarning"].is_null() || version["deprecated"] == true,
        &format!("{path}.deprecationWarning"),
        "needs deprecated: true",
    );
    for (index, column) in version["additionalPrinterColumns"]
        .list()
        .iter()
        .enumerate()
    {
        let path = format!("{path}.additionalPrinterColumns[{index}]");
        faults.unless(
            column["name"].text() != "" && column["jsonPath"].text().starts_with('.'),
            &path,
            "needs a name, and a jsonPath that begins with a dot",
        );
        let is_typed =
            ["integer", "number", "string", "boolean", "date"].contains(&column["type"].text());
        faults.unless(
            is_typed,
            &path,
            "its type must be integer, number, string, boolean or date",
        );
    }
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
        let is_void =
            value.is_null() || keyword != "default" && (value.is_hollow() || *value == false);
        faults.unless(
            is_void || !version["subresources"]["status"].is_object(),
            path,
            format!("with the status subresource, the root cannot have {keyword}"),
        );
    }
    let scale = &version["subresources"]["scale"];
    for (field, start) in [
        ("specReplicasPath", ".spec."),
        ("statusReplicasPath", ".status."),
    ] {
        faults.unless(
            scale.is_null() || scale[field].text().starts_with(start),
            &format!("{path}.subresources.scale.{field}"),
            format!("must begin with {start}"),
        );
    }
}

fn conversion(conversion: &Value, faults: &mut Faults) {
    let (path, webhook) = ("spec.conversion", &conversion["webhook"]);
    match conversion["strategy"].text() {
        _ if conversion.is_null() => {}
        "None" => faults.unless(
            webhook["clientConfig"].is_null() && webhook["conversionReviewVersions"].is_hollow(),
            path,
            "a webhook needs strategy: Webhook",
        ),
        "Webhook" => {
            let client = &webhook["clientConfig"];
            faults.unless(
                client["url"].is_null() != client["service"].is_null(),
                path,
                "webhook.clientConfig needs either url or service",
            );
            let is_known = |version: &Value| version == "v1" || version == "v1beta1";
            faults.unless(
                webhook["conversionReviewVersions"]
                    .list()
                    .iter()
                    .any(is_known),
                path,
                "webhook.conversionReviewVersions needs v1",
            );
        }
        _ => faults.unless(false, path, "strategy must be None or Webhook"),
    }
}
