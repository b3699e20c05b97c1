//! Knows the zero values of a CRD that the server does not store. Only CRDs get this treatment,
//! because writing one is expensive.

use serde_json::Value;

use crate::crd::schema;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING};
use crate::model::json::Json;

/// Lists the zero values outside `spec.versions` that this manifest has and the live CRD rightly
/// lacks.
pub fn unstored(body: &Value, live: &Value) -> Vec<&'static [&'static str]> {
    const COLLECTIONS: [&[&str]; 4] = [
        &["metadata", "annotations"],
        &["metadata", "labels"],
        &["spec", "names", "shortNames"],
        &["spec", "names", "categories"],
    ];
    const FLAG: &[&str] = &["spec", "preserveUnknownFields"];
    let mut paths = Vec::new();
    for path in COLLECTIONS {
        if let Some((key, parent)) = path.split_last()
            && body.at(parent).get(key).is_some_and(Json::is_null_or_empty)
        {
            paths.push(path);
        }
    }
    if body.at(FLAG) == false {
        paths.push(FLAG);
    }
    paths.retain(|path| live.at(path).is_null());
    paths
}

/// Removes from a CRD's `spec.versions` the zero values that the server does not store.
pub fn normalise_versions(versions: &mut Value) {
    for version in versions.list_mut() {
        drop_zeroes(
            version,
            &["deprecated", "additionalPrinterColumns", "selectableFields"],
        );
        if let Some(columns) = version.get_mut("additionalPrinterColumns") {
            for column in columns.list_mut() {
                drop_zeroes(column, &["priority", "description", "format"]);
            }
        }
        if let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
            normalise_schema(root);
        }
    }
}

fn normalise_schema(node: &mut Value) {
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
    drop_zeroes(node, &OMITTED);
    for child in schema::children_mut(node) {
        normalise_schema(child);
    }
}

/// Removes every null field, and each of the `omitted` fields that has a zero value.
fn drop_zeroes(node: &mut Value, omitted: &[&str]) {
    let Some(fields) = node.as_object_mut() else {
        return;
    };
    fields.retain(|key, value| {
        if omitted.contains(&key.as_str()) {
            !is_zero(value)
        } else {
            !value.is_null()
        }
    });
}

/// Whether this is one of Go's zero values: null, empty, false, "" or 0.
pub fn is_zero(value: &Value) -> bool {
    value.is_null_or_empty() || *value == false || *value == "" || *value == 0
}
