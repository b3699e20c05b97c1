//! Checks that a document is an object with a type, a usable name, and sound labels and
//! annotations.

use serde_json::Value;

use super::Fault;
use crate::crd::schema::type_of;
use crate::model::identity::{is_api_version, is_path_segment};
use crate::model::json::Json;

const QUOTE_HINT: &str = "put the value in quotes";

/// The fields that say which object a manifest is for.
const IDENTITY_FIELDS: [&[&str]; 4] = [
    &["apiVersion"],
    &["kind"],
    &["metadata", "name"],
    &["metadata", "namespace"],
];

/// Lists all that keeps the document at `line` from being a manifest.
pub fn faults(document: &Value, line: usize) -> Vec<Fault> {
    if !document.is_object() {
        let cause = format!("the document is {}, not an object", type_of(document));
        let hint =
            "give each object apiVersion, kind and metadata, and separate objects with `---`";
        return vec![Fault::new(line, cause, hint)];
    }
    let mut faults: Vec<_> = IDENTITY_FIELDS
        .iter()
        .filter_map(|path| identity_fault(document, path, line))
        .collect();
    for field in ["labels", "annotations"] {
        let map = &document["metadata"][field];
        if !map.is_object() && !map.is_null() {
            let cause = format!("metadata.{field} is not a mapping");
            faults.push(Fault::new(line, cause, "write it as key: value lines"));
        }
        for (key, value) in map.entries() {
            if !value.is_string() && !value.is_null() {
                let actual = type_of(value);
                let cause = format!("metadata.{field}.{key:.80} is {actual}, not a string");
                faults.push(Fault::new(line, cause, QUOTE_HINT));
            }
        }
    }
    faults
}

/// What is wrong with one of the [`IDENTITY_FIELDS`], if anything.
fn identity_fault(document: &Value, path: &[&str], line: usize) -> Option<Fault> {
    let field = path.join(".");
    let value = document.at(path);
    let is_missing = value.is_null() || value == "";
    let has_generate_name = || !document["metadata"]["generateName"].text().is_empty();
    let (cause, hint) = match field.as_str() {
        "metadata.namespace" if is_missing => return None,
        "metadata.name" if is_missing && has_generate_name() => (
            "the object has generateName and no name".into(),
            "set metadata.name, or use kubectl create",
        ),
        _ if is_missing => (
            format!("{field} is missing"),
            "add it, and check the spelling and the indentation",
        ),
        _ if !value.is_string() => (
            format!("{field} is {}, not a string", type_of(value)),
            QUOTE_HINT,
        ),
        "apiVersion" if !is_api_version(value.text()) => (
            format!("apiVersion \"{:.80}\" is malformed", value.text()),
            "write it as VERSION or GROUP/VERSION",
        ),
        "metadata.name" | "metadata.namespace" if !is_path_segment(value.text()) => (
            format!("{field} \"{:.80}\" is not valid", value.text()),
            "use a short name without / or %, and not . or ..",
        ),
        _ => return None,
    };
    Some(Fault::new(line, cause, hint))
}
