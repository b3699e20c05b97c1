//! Converts a CRD between `apiextensions.k8s.io/v1beta1` and `v1`.

use serde_json::{Value, json};

use super::{GROUP, schema, structural};
use crate::json::Json;

/// What v1beta1 may state once for all versions: its name there, and its name in a version.
const SHARED: [(&str, &str); 3] = [
    ("validation", "schema"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
];
/// Each field of `spec.conversion` in v1beta1, and its name under `spec.conversion.webhook` in v1.
const WEBHOOK: [(&str, &str); 2] =
    [("webhookClientConfig", "clientConfig"), ("conversionReviewVersions", "conversionReviewVersions")];
const APPROVAL: &str = "api-approved.kubernetes.io";

pub fn is_v1beta1(crd: &Value) -> bool {
    crd["apiVersion"].text().ends_with("/v1beta1")
}

/// Whether the whole CRD has pruning off, which is v1beta1's default.
pub fn keeps_unknown_fields(crd: &Value) -> bool {
    crd["spec"]["preserveUnknownFields"].as_bool().unwrap_or(is_v1beta1(crd))
}

/// Converts to `version`, and returns what could not be carried over.
pub fn to(version: &str, crd: &mut Value) -> Vec<String> {
    match (is_v1beta1(crd), version) {
        (true, "v1") => to_v1(crd),
        (false, "v1beta1") => to_v1beta1(crd),
        _ => Vec::new(),
    }
}

fn versions(crd: &mut Value) -> &mut [Value] {
    crd.pointer_mut("/spec/versions").map_or(&mut [], Json::list_mut)
}

fn rename_column_paths(holder: &mut Value, from: &str, to: &str) {
    for column in holder.get_mut("additionalPrinterColumns").map_or(&mut [][..], Json::list_mut) {
        column.unset(&[from]).into_iter().for_each(|path| column.set(&[to], path));
    }
}

/// Moves fields to where v1 has them and spells out v1beta1's defaults. The CRD means just what it did.
pub fn reshape_to_v1(crd: &mut Value) {
    if !is_v1beta1(crd) {
        return;
    }
    crd.set(&["spec", "preserveUnknownFields"], keeps_unknown_fields(crd).into());
    crd.set(&["apiVersion"], format!("{GROUP}/v1").into());
    if crd["spec"]["scope"].text().is_empty() {
        crd.set(&["spec", "scope"], "Namespaced".into());
    }
    if let Some(name) = crd.unset(&["spec", "version"]).filter(|_| crd["spec"]["versions"].is_hollow()) {
        crd.set(&["spec", "versions"], json!([{"name": name, "served": true, "storage": true}]));
    }
    for (shared, own) in SHARED {
        let Some(value) = crd.unset(&["spec", shared]).filter(|value| !value.is_null()) else { continue };
        for version in versions(crd).iter_mut().filter(|version| version[own].is_null()) {
            version.set(&[own], value.clone());
        }
    }
    versions(crd).iter_mut().for_each(|version| rename_column_paths(version, "JSONPath", "jsonPath"));
    for (old, new) in WEBHOOK {
        let value = crd.unset(&["spec", "conversion", old]);
        if crd["spec"]["conversion"]["strategy"] == "Webhook" {
            let default = (new == "conversionReviewVersions").then(|| json!(["v1beta1"]));
            let value = value.filter(|value| !value.is_hollow()).or(default);
            value.into_iter().for_each(|value| crd.set(&["spec", "conversion", "webhook", new], value));
        }
    }
}

fn to_v1(crd: &mut Value) -> Vec<String> {
    reshape_to_v1(crd);
    let keeps_unknown = crd.unset(&["spec", "preserveUnknownFields"]) == Some(true.into());
    let mut lost = Vec::new();
    for version in versions(crd) {
        let mut root = version.unset(&["schema", "openAPIV3Schema"]).unwrap_or_default();
        if keeps_unknown || root.is_null() {
            let name = version["name"].text();
            lost.extend(structural::repair(&mut root).into_iter().map(|note| format!("{name}: {note}")));
            schema::open(&mut root);
        }
        version.set(&["schema", "openAPIV3Schema"], root);
    }
    let group = format!(".{}", crd["spec"]["group"].text());
    let protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    if protected && crd["metadata"]["annotations"][APPROVAL].is_null() {
        crd.set(&["metadata", "annotations", APPROVAL], "unapproved, converted from v1beta1".into());
        lost.push(format!("v1 demands the annotation {APPROVAL} in this group, so it is set to \"unapproved\""));
    }
    lost
}

fn to_v1beta1(crd: &mut Value) -> Vec<String> {
    crd.set(&["spec", "preserveUnknownFields"], keeps_unknown_fields(crd).into());
    crd.set(&["apiVersion"], format!("{GROUP}/v1beta1").into());
    if let Some(first) = versions(crd).first().map(|version| version["name"].clone()) {
        crd.set(&["spec", "version"], first);
    }
    versions(crd).iter_mut().for_each(|version| rename_column_paths(version, "jsonPath", "JSONPath"));
    // v1beta1 refuses per-version values that are all the same.
    for (shared, own) in SHARED {
        let all = versions(crd);
        if all.windows(2).all(|pair| pair[0][own] == pair[1][own])
            && let Some(value) = all.iter_mut().fold(None, |_, version| version.unset(&[own]))
        {
            crd.set(&["spec", shared], value);
        }
    }
    if let Some(mut webhook) = crd.unset(&["spec", "conversion", "webhook"]) {
        for (old, new) in WEBHOOK {
            webhook.unset(&[new]).into_iter().for_each(|value| crd.set(&["spec", "conversion", old], value));
        }
    }
    let text = crd.to_string();
    let newer = [schema::RULES, "selectableFields"].into_iter().filter(|key| text.contains(&format!("\"{key}\":[")));
    newer.map(|key| format!("no server that has v1beta1 acts on {key}")).collect()
}

/// Removes what [`to`] warned that no server with v1beta1 knows, since such a server may refuse it.
pub fn drop_newer_features(crd: &mut Value) {
    fn walk(node: &mut Value) {
        node.unset(&[schema::RULES]);
        schema::children_mut(node).for_each(walk);
    }
    crd.pointer_mut("/spec/validation/openAPIV3Schema").into_iter().for_each(walk);
    for version in versions(crd) {
        version.unset(&["selectableFields"]);
        version.pointer_mut("/schema/openAPIV3Schema").into_iter().for_each(walk);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{seeds, yaml};

    fn random_v1(rng: &mut fastrand::Rng) -> Value {
        let mut crd = yaml("{apiVersion: apiextensions.k8s.io/v1, spec: {group: example.com, scope: Cluster}}");
        let versions = (0..rng.usize(1..4)).map(|index| {
            let mut version = json!({"name": format!("v{index}"), "served": rng.bool(), "storage": index == 0});
            let size = json!({"type": "integer", "default": rng.u8(..2)});
            version.set(&["schema", "openAPIV3Schema"], json!({"type": "object", "properties": {"size": size}}));
            for (key, choices) in [
                ("subresources", ["{status: {}}", "{scale: {specReplicasPath: .spec.n}}"]),
                ("additionalPrinterColumns", ["[{name: A, jsonPath: .a}]", "[{name: B, jsonPath: .b, priority: 1}]"]),
                ("deprecated", ["true", "false"]),
                ("selectableFields", ["[{jsonPath: .a}]", "[]"]),
            ] {
                choices.get(rng.usize(..3)).into_iter().for_each(|choice| version.set(&[key], yaml(choice)));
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
            to("v1beta1", &mut crd);
            assert!(is_v1beta1(&crd) && !keeps_unknown_fields(&crd) && !crd.to_string().contains("\"webhook\""));
            assert_eq!(to("v1", &mut crd), [""; 0]);
            assert_eq!(crd, original);
        }
    }

    #[test]
    fn v1beta1_defaults_are_spelt_out() {
        let mut crd = yaml(
            "apiVersion: apiextensions.k8s.io/v1beta1
spec: {group: a.k8s.io, version: v1, conversion: {strategy: Webhook, webhookClientConfig: {url: u}}}",
        );
        assert_eq!(to("v1", &mut crd).len(), 1);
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
        assert!(crd["metadata"]["annotations"][APPROVAL].text().starts_with("unapproved"));
    }
}
