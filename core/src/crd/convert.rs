//! Converts a CRD between `apiextensions.k8s.io/v1beta1` and `v1`.

use serde_json::{Value, json};

use super::{schema, structural};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds::CRD_GROUP;

/// The fields that v1beta1 may state once for all versions: each one's name in `spec`, and its name
/// in a version.
const SHARED: [(&str, &str); 3] = [
    ("validation", "schema"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
];
/// Each field of `spec.conversion` in v1beta1, and its name under `spec.conversion.webhook` in v1.
const WEBHOOK: [(&str, &str); 2] = [
    ("webhookClientConfig", "clientConfig"),
    ("conversionReviewVersions", "conversionReviewVersions"),
];
const APPROVAL: &str = "api-approved.kubernetes.io";

/// Whether the object is a `v1` or `v1beta1` CRD.
pub fn is_convertible(id: &Identity) -> bool {
    id.is_crd() && matches!(id.version(), "v1" | "v1beta1")
}

/// Whether the CRD is written in `apiextensions.k8s.io/v1beta1`.
pub fn is_v1beta1(crd: &Value) -> bool {
    crd["apiVersion"].text().ends_with("/v1beta1")
}

/// Whether the whole CRD has pruning off, which is v1beta1's default.
pub fn keeps_unknown_fields(crd: &Value) -> bool {
    crd["spec"]["preserveUnknownFields"]
        .as_bool()
        .unwrap_or(is_v1beta1(crd))
}

/// Converts a CRD in place to the API `version`, and returns a note for each thing that could not
/// be carried over.
pub fn to_api_version(version: &str, crd: &mut Value) -> Vec<String> {
    match (is_v1beta1(crd), version) {
        (true, "v1") => to_v1(crd),
        (false, "v1beta1") => to_v1beta1(crd),
        _ => Vec::new(),
    }
}

fn versions(crd: &mut Value) -> &mut [Value] {
    crd.pointer_mut("/spec/versions")
        .map_or(&mut [], Json::list_mut)
}

/// Renames the key that holds the JSON path in every version's printer columns.
fn rename_column_paths(crd: &mut Value, from: &str, to: &str) {
    for version in versions(crd) {
        let Some(columns) = version.get_mut("additionalPrinterColumns") else {
            continue;
        };
        for column in columns.list_mut() {
            if let Some(path) = column.unset(&[from]) {
                column.set(&[to], path);
            }
        }
    }
}

/// Moves fields to where v1 has them and spells out v1beta1's defaults. The CRD means just what it
/// did.
pub fn reshape_to_v1(crd: &mut Value) {
    if !is_v1beta1(crd) {
        return;
    }
    crd.set(
        &["spec", "preserveUnknownFields"],
        keeps_unknown_fields(crd).into(),
    );
    crd.set(&["apiVersion"], format!("{CRD_GROUP}/v1").into());
    if crd["spec"]["scope"].text().is_empty() {
        crd.set(&["spec", "scope"], "Namespaced".into());
    }
    let single_version = crd.unset(&["spec", "version"]);
    if let Some(name) = single_version
        && crd["spec"]["versions"].is_null_or_empty()
    {
        crd.set(
            &["spec", "versions"],
            json!([{"name": name, "served": true, "storage": true}]),
        );
    }
    move_shared_fields_into_versions(crd);
    rename_column_paths(crd, "JSONPath", "jsonPath");
    move_webhook_fields_to_v1(crd);
}

fn move_shared_fields_into_versions(crd: &mut Value) {
    for (in_spec, in_version) in SHARED {
        let value = crd.unset(&["spec", in_spec]).unwrap_or_default();
        if value.is_null() {
            continue;
        }
        for version in versions(crd) {
            if version[in_version].is_null() {
                version.set(&[in_version], value.clone());
            }
        }
    }
}

fn move_webhook_fields_to_v1(crd: &mut Value) {
    for (old, new) in WEBHOOK {
        let value = crd.unset(&["spec", "conversion", old]).unwrap_or_default();
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            continue;
        }
        let path = ["spec", "conversion", "webhook", new];
        if !value.is_null_or_empty() {
            crd.set(&path, value);
        } else if new == "conversionReviewVersions" {
            crd.set(&path, json!(["v1beta1"]));
        }
    }
}

fn to_v1(crd: &mut Value) -> Vec<String> {
    reshape_to_v1(crd);
    let keeps_unknown = crd.unset(&["spec", "preserveUnknownFields"]) == Some(true.into());
    let mut lost = Vec::new();
    for version in versions(crd) {
        let mut root = version
            .unset(&["schema", "openAPIV3Schema"])
            .unwrap_or_default();
        if keeps_unknown || root.is_null() {
            let name = version["name"].text();
            for note in structural::repair(&mut root) {
                lost.push(format!("{name}: {note}"));
            }
            schema::open(&mut root);
        }
        version.set(&["schema", "openAPIV3Schema"], root);
    }
    let group = format!(".{}", crd["spec"]["group"].text());
    let protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    if protected && crd["metadata"]["annotations"][APPROVAL].is_null() {
        crd.set(
            &["metadata", "annotations", APPROVAL],
            "unapproved, converted from v1beta1".into(),
        );
        lost.push(format!(
            "v1 demands the annotation {APPROVAL} in this group, so it is set to \"unapproved\""
        ));
    }
    lost
}

fn to_v1beta1(crd: &mut Value) -> Vec<String> {
    crd.set(
        &["spec", "preserveUnknownFields"],
        keeps_unknown_fields(crd).into(),
    );
    crd.set(&["apiVersion"], format!("{CRD_GROUP}/v1beta1").into());
    if let Some(first) = versions(crd).first().map(|version| version["name"].clone()) {
        crd.set(&["spec", "version"], first);
    }
    rename_column_paths(crd, "jsonPath", "JSONPath");
    move_shared_fields_into_spec(crd);
    if let Some(mut webhook) = crd.unset(&["spec", "conversion", "webhook"]) {
        for (old, new) in WEBHOOK {
            if let Some(value) = webhook.unset(&[new]) {
                crd.set(&["spec", "conversion", old], value);
            }
        }
    }
    notes_on_newer_features(crd)
}

/// States once in `spec` what is the same in every version, since v1beta1 refuses the repetition.
fn move_shared_fields_into_spec(crd: &mut Value) {
    for (in_spec, in_version) in SHARED {
        let is_shared = versions(crd)
            .windows(2)
            .all(|pair| pair[0][in_version] == pair[1][in_version]);
        if !is_shared {
            continue;
        }
        let mut shared = None;
        for version in versions(crd) {
            shared = version.unset(&[in_version]);
        }
        if let Some(value) = shared {
            crd.set(&["spec", in_spec], value);
        }
    }
}

/// Returns a note for each feature of this v1beta1 CRD that only works through v1.
fn notes_on_newer_features(crd: &Value) -> Vec<String> {
    let mut notes = Vec::new();
    let text = crd.to_string();
    for key in [schema::RULES, "selectableFields"] {
        if text.contains(&format!("\"{key}\":[")) {
            notes.push(format!("no server that has v1beta1 acts on {key}"));
        }
    }
    let mut without_defaults = crd.clone();
    each_schema_node(&mut without_defaults, drop_defaults);
    if without_defaults != *crd {
        notes.push("no server takes a schema's defaults through v1beta1".to_owned());
    }
    notes
}

/// Visits the nodes of a v1beta1 CRD's schemas, each before its children.
fn each_schema_node(crd: &mut Value, visit: fn(&mut Value)) {
    fn walk(node: &mut Value, visit: fn(&mut Value)) {
        visit(node);
        for child in schema::children_mut(node) {
            walk(child, visit);
        }
    }
    if let Some(root) = crd.pointer_mut("/spec/validation/openAPIV3Schema") {
        walk(root, visit);
    }
    for version in versions(crd) {
        if let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
            walk(root, visit);
        }
    }
}

/// Removes a node's default, and what relies on its children's defaults. A field that loses its
/// default may be absent, so it can be neither required nor a list's key.
fn drop_defaults(node: &mut Value) {
    let has_default =
        |parent: &Value, name: &Value| parent["properties"][name.text()].get("default").is_some();
    let required = node["required"].list();
    if required.iter().any(|name| has_default(node, name)) {
        let still_required = required
            .iter()
            .filter(|name| !has_default(node, name))
            .cloned()
            .collect();
        node.set(&["required"], still_required);
    }
    let keys = node[schema::LIST_KEYS].list();
    if keys.iter().any(|name| has_default(&node["items"], name)) {
        node.unset(&[schema::LIST_KEYS]);
        node.unset(&[schema::LIST_TYPE]);
    }
    node.unset(&["default"]);
}

/// Removes CEL rules, defaults and `selectableFields` from a v1beta1 CRD, since a server may refuse
/// them. These are the features that [`to`] warns of.
pub fn drop_newer_features(crd: &mut Value) {
    each_schema_node(crd, |node| {
        node.unset(&[schema::RULES]);
        drop_defaults(node);
    });
    for version in versions(crd) {
        version.unset(&["selectableFields"]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{seeds, yaml};

    fn random_v1(rng: &mut fastrand::Rng) -> Value {
        let mut crd = yaml(
            "{apiVersion: apiextensions.k8s.io/v1, spec: {group: example.com, scope: Cluster}}",
        );
        let versions = (0..rng.usize(1..4)).map(|index| {
            let mut version =
                json!({"name": format!("v{index}"), "served": rng.bool(), "storage": index == 0});
            let size = json!({"type": "integer", "default": rng.u8(..2)});
            version.set(
                &["schema", "openAPIV3Schema"],
                json!({"type": "object", "properties": {"size": size}}),
            );
            for (key, choices) in [
                (
                    "subresources",
                    ["{status: {}}", "{scale: {specReplicasPath: .spec.n}}"],
                ),
                (
                    "additionalPrinterColumns",
                    [
                        "[{name: A, jsonPath: .a}]",
                        "[{name: B, jsonPath: .b, priority: 1}]",
                    ],
                ),
                ("deprecated", ["true", "false"]),
                ("selectableFields", ["[{jsonPath: .a}]", "[]"]),
            ] {
                choices
                    .get(rng.usize(..3))
                    .into_iter()
                    .for_each(|choice| version.set(&[key], yaml(choice)));
            }
            version
        });
        crd.set(&["spec", "versions"], versions.collect());
        let hook = "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: u}}}";
        if let Some(conversion) = ["{strategy: None}", hook].get(rng.usize(..3)) {
            crd.set(&["spec", "conversion"], yaml(conversion));
        }
        crd
    }

    #[test]
    fn v1_to_v1beta1_and_back_loses_nothing() {
        for mut rng in seeds(500) {
            let original = random_v1(&mut rng);
            let mut crd = original.clone();
            to_api_version("v1beta1", &mut crd);
            assert!(
                is_v1beta1(&crd)
                    && !keeps_unknown_fields(&crd)
                    && !crd.to_string().contains("\"webhook\"")
            );
            assert_eq!(to_api_version("v1", &mut crd), [""; 0]);
            assert_eq!(crd, original);
        }
    }

    #[test]
    fn a_dropped_default_takes_what_relied_on_it() {
        let list = |keys: &str, item: &str| {
            yaml(&format!(
                "spec: {{validation: {{openAPIV3Schema: {{{keys} items: {item}}}}}}}"
            ))
        };
        let keys = "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a, b],";
        let mut crd = list(
            keys,
            "{required: [a, b], properties: {a: {default: 1}, b: {}, default: {}}}",
        );
        drop_newer_features(&mut crd);
        assert_eq!(
            crd,
            list(
                "",
                "{required: [b], properties: {a: {}, b: {}, default: {}}}"
            )
        );
    }

    #[test]
    fn v1beta1_defaults_are_spelt_out() {
        let mut crd = yaml(
            "apiVersion: apiextensions.k8s.io/v1beta1
spec: {group: a.k8s.io, version: v1, conversion: {strategy: Webhook, webhookClientConfig: {url: u}}}",
        );
        assert_eq!(to_api_version("v1", &mut crd).len(), 1);
        let expected = "
            group: a.k8s.io
            scope: Namespaced
            conversion: {strategy: Webhook, webhook: {clientConfig: {url: u}, conversionReviewVersions: [v1beta1]}}
            versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
        assert_eq!(crd["spec"], yaml(expected));
        assert!(
            crd["metadata"]["annotations"][APPROVAL]
                .text()
                .starts_with("unapproved")
        );
    }
}
