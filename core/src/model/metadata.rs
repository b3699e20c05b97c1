//! An object's metadata, as typed fields.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::json::Json;

/// An object of which only the metadata is parsed.
#[derive(Deserialize)]
pub struct Head {
    /// The object's metadata, which is empty if it has none.
    #[serde(default)]
    pub metadata: ObjectMeta,
}

/// Reads the metadata of an object that is at hand as JSON, without copying it. Each key is spelt
/// here once, where an index into the JSON would take a misspelt key for a missing value.
#[derive(Clone, Copy)]
pub struct Metadata<'a>(&'a Value);

impl<'a> Metadata<'a> {
    /// The metadata of this object. What it lacks reads as empty.
    pub fn of(object: &'a Value) -> Self {
        Self(&object["metadata"])
    }

    /// `metadata.name`.
    pub fn name(self) -> &'a str {
        self.0["name"].text()
    }

    /// `metadata.uid`.
    pub fn uid(self) -> &'a str {
        self.0["uid"].text()
    }

    /// `metadata.resourceVersion`.
    pub fn resource_version(self) -> &'a str {
        self.0["resourceVersion"].text()
    }

    /// `metadata.generation`, which not every kind has.
    pub fn generation(self) -> Option<i64> {
        self.0["generation"].as_i64()
    }

    /// Whether the object is being deleted.
    pub fn is_terminating(self) -> bool {
        self.0["deletionTimestamp"].is_string()
    }

    /// The value of one annotation.
    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.0["annotations"][key].as_str()
    }

    /// The value of one label.
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.0["labels"][key].as_str()
    }

    /// The entries of `metadata.managedFields`.
    pub fn managed_fields(self) -> &'a [Value] {
        self.0["managedFields"].list()
    }

    /// The entries of `metadata.ownerReferences`.
    pub fn owner_references(self) -> &'a [Value] {
        self.0["ownerReferences"].list()
    }

    /// The names in `metadata.finalizers`.
    pub fn finalizers(self) -> &'a [Value] {
        self.0["finalizers"].list()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
    use serde_json::json;

    use super::*;

    #[test]
    fn each_key_is_spelt_as_object_meta_spells_it() {
        let typed = ObjectMeta {
            name: Some("n".into()),
            uid: Some("u".into()),
            resource_version: Some("7".into()),
            generation: Some(2),
            deletion_timestamp: serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap(),
            annotations: Some([("a".into(), "1".into())].into()),
            labels: Some([("l".into(), "2".into())].into()),
            managed_fields: Some(vec![ManagedFieldsEntry::default()]),
            owner_references: Some(vec![OwnerReference::default()]),
            finalizers: Some(vec!["f".into()]),
            ..ObjectMeta::default()
        };
        let object = json!({"metadata": typed});
        let read = Metadata::of(&object);
        assert_eq!(
            [read.name(), read.uid(), read.resource_version()],
            ["n", "u", "7"]
        );
        assert_eq!(
            [read.annotation("a"), read.label("l")],
            [Some("1"), Some("2")]
        );
        assert!(read.generation() == Some(2) && read.is_terminating());
        let lists = [
            read.managed_fields(),
            read.owner_references(),
            read.finalizers(),
        ];
        assert_eq!(lists.map(<[Value]>::len), [1; 3]);
    }
}
