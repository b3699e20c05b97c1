//! Converts a CRD between `apiextensions.k8s.io/v1beta1` and `v1`.

use serde_json::{Value, json};

use super::{schema, structural};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds::CRD_GROUP;

/// What v1beta1 may state once for all versions: its name there, and its name in a version.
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

/// Whether it is a CRD of either API.
pub fn is_convertible(id: &Identity) -> bool {
    id.is_crd() && matches!(id.version(), "v1" | "v1beta1")
}

pub fn is_v1beta1(crd: &Value) -> bool {
    crd["apiVersion"].text().ends_with("/v1beta1")
}

/// Whether the whole CRD has pruning off, which is v1beta1's default.
pub fn keeps_unknown_fields(crd: &Value) -> bool {
    crd["spec"]["preserveUnknownFields"]
        .as_bool()
        .unwrap_or(is_v1beta1(crd))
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
    crd.pointer_mut("/spec/versions")
        .map_or(&mut [], Json::list_mut)
}

fn rename_column_paths(holder: &mut Value, from: &str, to: &str) {
    for column in holder
        .get_mut("additionalPrinterColumns")
        .map_or(&mut [][..], Json::list_mut)
    {
        column
            .unset(&[from])
            .into_iter()
            .for_each(|path| column.set(&[to], path));
    }
}

/// Moves fields to where v1 has them and spells out v1beta1's defaults. The CRD means just what it did.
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
    if let Some(name) = crd
        .unset(&["spec", "version"])
        .filter(|_| crd["spec"]["versions"].is_hollow())
    {
        crd.set(
            &["spec", "versions"],
            json!([{"name": name, "served": true, "storage": true}]),
        );
    }
    for (shared, own) in SHARED {
        let Some(value) = crd
            .unset(&["spec", shared])
            .filter(|value| !value.is_null())
        else {
            continue;
        };
        for version in versions(crd)
            .iter_mut()
            .filter(|version| version[own].is_null())
        {
            version.set(&[own], value.clone());
        }
    }
    versions(crd)
        .iter_mut()
        .for_each(|version| rename_column_paths(version, "JSONPath", "jsonPath"));
    for (old, new) in WEBHOOK {
        let value = crd.unset(&["spec", "conversion", old]);
        if crd["spec"]["conversion"]["strategy"] == "Webhook" {
            let default = (new == "conversionReviewVersions").then(|| json!(["v1beta1"]));
            let value = value.filter(|value| !value.is_hollow()).or(default);
            value
                .into_iter()
                .for_each(|value| crd.set(&["spec", "conversion", "webhook", new], value));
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
            lost.extend(
                structural::repair(&mut root)
                    .into_iter()
                    .map(|note| format!("{name}: {note}")),
            );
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
    versions(crd)
        .iter_mut()
        .for_each(|version| rename_column_paths(version, "jsonPath", "JSONPath"));
    // v1beta1 refuses per-version values that are all the same.
    for (shared, own) in SHARED {
        let all = versions(crd);
        if all.windows(2).all(|pair| pair[0][own] == pair[1][own])
            && let Some(value) = all
                .iter_mut()
                .fold(None, |_, version| version.unset(&[own]))
        {
            crd.set(&["spec", shared], value);
        }
    }
    if let Some(mut webhook) = crd.unset(&["spec", "conversion", "webhook"]) {
        for (old, new) in WEBHOOK {
            webhook
                .unset(&[new])
                .into_iter()
                .for_each(|value| crd.set(&["spec", "conversion", old], value));
        }
    }
    let text = crd.to_string();
    let newer = [schema::RULES, "selectableFields"]
        .into_iter()
        .filter(|key| text.contains(&format!("\"{key}\":[")));
    let mut lost: Vec<_> = newer
        .map(|key| format!("no server that has v1beta1 acts on {key}"))
        .collect();
    let mut without = crd.clone();
    each_schema_node(&mut without, drop_defaults);
    lost.extend(
        (without != *crd).then(|| "no server takes a schema's defaults through v1beta1".to_owned()),
    );
    lost
}

/// Visits the nodes of a v1beta1 CRD's schemas, each before its children.
fn each_schema_node(crd: &mut Value, visit: fn(&mut Value)) {
    fn walk(node: &mut Value, visit: fn(&mut Value)) {
        visit(node);
        schema::children_mut(node).for_each(|child| walk(child, visit));
    }
    crd.pointer_mut("/spec/validation/openAPIV3Schema")
        .into_iter()
        .for_each(|root| walk(root, visit));
    let roots = versions(crd)
        .iter_mut()
        .filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema"));
    roots.for_each(|root| walk(root, visit));
}

/// A field that loses its default may be absent, so it can be neither required nor a list's key.
fn drop_defaults(node: &mut Value) {
    let has_default =
        |holder: &Value, name: &Value| holder["properties"][name.text()].get("default").is_some();
    if node["required"]
        .list()
        .iter()
        .any(|name| has_default(node, name))
    {
        let required = node["required"]
            .list()
            .iter()
            .filter(|name| !has_default(node, name))
            .cloned()
            .collect();
        node.set(&["required"], required);
    }
    if node[schema::LIST_KEYS]
        .list()
        .iter()
        .any(|name| has_default(&node["items"], name))
    {
        node.unset(&[schema::LIST_KEYS]);
        node.unset(&[schema::LIST_TYPE]);
    }
    node.unset(&["default"]);
}

/// Removes what [`to`] warned of, since a server may refuse it.
pub fn drop_newer_features(crd: &mut Value) {
    each_schema_node(crd, |node| {
        node.unset(&[schema::RULES]);
        drop_defaults(node);
    });
    versions(crd)
        .iter_mut()
        .for_each(|version| drop(version.unset(&["selectableFields"])));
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
            to("v1beta1", &mut crd);
            assert!(
                is_v1beta1(&crd)
                    && !keeps_unknown_fields(&crd)
                    && !crd.to_string().contains("\"webhook\"")
            );
            assert_eq!(to("v1", &mut crd), [""; 0]);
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
        assert!(
            crd["metadata"]["annotations"][APPROVAL]
                .text()
                .starts_with("unapproved")
        );
    }
}
