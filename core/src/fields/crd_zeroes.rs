//! The zero values of a CRD that the server does not store. A CRD is dear to write, so only its zeroes are known here.

use serde_json::Value;

use crate::crd::schema;
use crate::crd::schema::{EMBEDDED, INT_OR_STRING};
use crate::model::json::Json;

/// Outside `spec.versions`: the paths of the zeroes in this manifest that the live CRD rightly lacks.
pub fn unstored(body: &Value, live: &Value) -> Vec<&'static [&'static str]> {
    let collections: [&[&str]; 4] = [
        &["metadata", "annotations"],
        &["metadata", "labels"],
        &["spec", "names", "shortNames"],
        &["spec", "names", "categories"],
    ];
    let is_written = |path: &&[&str]| {
        path.split_last()
            .is_some_and(|(key, parent)| body.at(parent).get(key).is_some())
    };
    let empty = collections
        .into_iter()
        .filter(is_written)
        .filter(|path| body.at(path).is_hollow());
    let flag = [&["spec", "preserveUnknownFields"][..]]
        .into_iter()
        .filter(|path| body.at(path) == false);
    empty
        .chain(flag)
        .filter(|path| live.at(path).is_null())
        .collect()
}

/// Removes from a CRD's `spec.versions` the zero values that the server does not store.
pub fn normalise_versions(versions: &mut Value) {
    fn tidy(node: &mut Value, omitted: &[&str]) {
        let zero =
            |value: &Value| value.is_hollow() || *value == false || *value == "" || *value == 0;
        if let Some(map) = node.as_object_mut() {
            map.retain(|key, value| {
                !(value.is_null() || omitted.contains(&key.as_str()) && zero(value))
            });
        }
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
        tidy(
            version,
            &["deprecated", "additionalPrinterColumns", "selectableFields"],
        );
        for column in version
            .get_mut("additionalPrinterColumns")
            .map_or(&mut [][..], Json::list_mut)
        {
            tidy(column, &["priority", "description", "format"]);
        }
        version
            .pointer_mut("/schema/openAPIV3Schema")
            .into_iter()
            .for_each(walk);
    }
}
