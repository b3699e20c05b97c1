//! One object of the input. It is kept as compact JSON, a tenth the size of its parsed form.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Fault, MAX_OBJECT_BYTES};
use crate::crd;
use crate::crd::Definition;
use crate::model::identity::{Identity, Place, is_api_version, is_path_segment};
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity, Subject};

#[derive(Debug, Clone)]
pub struct Object {
    pub id: Identity,
    pub place: Place,
    /// What the object defines, if it is a CRD.
    pub defines: Option<Rc<Definition>>,
    /// By a comment of Helm's. An edit forgets it.
    pub is_from_crds_folder: bool,
    /// For a copy from a backup: who owned its fields, as JSON.
    pub former_owners: Option<Bytes>,
    /// What an export had in its metadata, which is never sent.
    generation: Option<i64>,
    json: Bytes,
}

impl Object {
    pub(super) fn new(value: &mut Value, place: Place) -> Result<Self, Vec<Fault>> {
        let faults: Vec<_> = faults(value)
            .into_iter()
            .map(|(cause, hint)| Fault::new(place.line, cause, hint))
            .collect();
        if !faults.is_empty() {
            return Err(faults);
        }
        let generation = value["metadata"]["generation"].as_i64();
        // Exported objects carry these, and the server refuses or ignores them.
        for field in [
            "managedFields",
            "creationTimestamp",
            "generation",
            "selfLink",
        ] {
            value.unset(&["metadata", field]);
        }
        let object = Self {
            generation,
            ..Self::from_value(value, place)
        };
        if object.json.len() > MAX_OBJECT_BYTES {
            Err(vec![Fault::too_large(object.place.line)])
        } else {
            Ok(object)
        }
    }

    pub fn from_value(value: &Value, place: Place) -> Self {
        let id = Identity::of(value);
        let defines = id.is_crd().then(|| Rc::new(Definition::of(value)));
        Self {
            id,
            place,
            defines,
            is_from_crds_folder: false,
            former_owners: None,
            generation: None,
            json: to_json(value),
        }
    }

    pub fn is_copy(&self) -> bool {
        self.former_owners.is_some()
    }

    pub fn json(&self) -> &Bytes {
        &self.json
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json)
            .expect("an object's JSON was written here, within the nesting limit")
    }

    /// The value, as far as it stands for a live object.
    pub fn as_exported(&self) -> Value {
        let mut value = self.value();
        value.set(&["metadata", "generation"], self.generation.into());
        value
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        self.entry_of("annotations", key)
    }

    pub fn label(&self, key: &str) -> Option<String> {
        self.entry_of("labels", key)
    }

    /// Most objects need no parsing to tell that they lack it.
    fn entry_of(&self, map: &str, key: &str) -> Option<String> {
        self.mentions(&format!("\"{key}\":"))
            .then(|| self.value()["metadata"][map][key].as_str().map(Into::into))?
    }

    /// The JSON with this `resourceVersion`, unless it names one.
    pub fn json_expecting(&self, resource_version: &str) -> Bytes {
        self.json_with_metadata(|metadata| {
            if metadata["resourceVersion"].text().is_empty() {
                metadata.set(&["resourceVersion"], resource_version.into());
            }
        })
    }

    /// `map` is `labels` or `annotations`.
    pub fn mark(&mut self, map: &str, entries: &[(&str, &str)]) {
        self.json = self.json_with_metadata(|metadata| {
            entries
                .iter()
                .for_each(|(key, value)| metadata.set(&[map, key], (*value).into()))
        });
    }

    /// Only the metadata is parsed, since a CRD may be a megabyte.
    fn json_with_metadata(&self, change: impl FnOnce(&mut Value)) -> Bytes {
        let rewrite = || {
            let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&self.json)?;
            let mut metadata: Value =
                serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
            change(&mut metadata);
            let metadata = serde_json::value::to_raw_value(&metadata)?;
            fields.insert("metadata".into(), &metadata);
            serde_json::to_vec(&fields)
        };
        rewrite()
            .expect("an object's JSON was written here")
            .into_boxed_slice()
            .into()
    }

    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Value) -> T) -> T {
        let mut value = self.value();
        let result = change(&mut value);
        *self = Self {
            former_owners: self.former_owners.take(),
            ..Self::from_value(&value, self.place.clone())
        };
        result
    }

    /// Whether the JSON holds this text anywhere: a cheap way to avoid parsing.
    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.json, text.as_bytes()).is_some()
    }

    pub fn subject(&self) -> Subject {
        Subject {
            id: self.id.clone(),
            place: Some(self.place.clone()),
        }
    }

    pub fn cannot(&self, severity: Severity, verb: &str) -> Problem {
        self.subject().cannot(severity, verb)
    }

    pub fn warning(&self, predicate: impl fmt::Display) -> Problem {
        self.subject().warning(predicate)
    }
}

fn to_json(value: &Value) -> Bytes {
    serde_json::to_vec(value)
        .expect("a JSON value can be written")
        .into_boxed_slice()
        .into()
}

fn faults(value: &Value) -> Vec<(String, &'static str)> {
    if !value.is_object() {
        let hint =
            "give each object apiVersion, kind and metadata, and separate objects with `---`";
        return vec![(
            format!(
                "the document is {}, not an object",
                crd::schema::type_of(value)
            ),
            hint,
        )];
    }
    let mut faults = Vec::new();
    let metadata = &value["metadata"];
    let generated = !metadata["generateName"].text().is_empty();
    for path in [
        &["apiVersion"][..],
        &["kind"],
        &["metadata", "name"],
        &["metadata", "namespace"],
    ] {
        let (field, found) = (path.join("."), value.at(path));
        let missing = found.is_null() || found == "";
        faults.push(match field.as_str() {
            "metadata.namespace" if missing => continue,
            "metadata.name" if missing && generated => (
                "the object has generateName and no name".into(),
                "set metadata.name, or use kubectl create",
            ),
            _ if missing => (
                format!("{field} is missing"),
                "add it, and check the spelling and the indentation",
            ),
            _ if !found.is_string() => (
                format!("{field} is {}, not a string", crd::schema::type_of(found)),
                QUOTE,
            ),
            "apiVersion" if !is_api_version(found.text()) => (
                format!("apiVersion \"{:.80}\" is malformed", found.text()),
                "write it as VERSION or GROUP/VERSION",
            ),
            "metadata.name" | "metadata.namespace" if !is_path_segment(found.text()) => (
                format!("{field} \"{:.80}\" is not valid", found.text()),
                "use a short name without / or %, and not . or ..",
            ),
            _ => continue,
        });
    }
    for field in ["labels", "annotations"] {
        if !(metadata[field].is_object() || metadata[field].is_null()) {
            faults.push((
                format!("metadata.{field} is not a mapping"),
                "write it as key: value lines",
            ));
        }
        for (key, entry) in metadata[field]
            .entries()
            .filter(|(_, entry)| !(entry.is_string() || entry.is_null()))
        {
            faults.push((
                format!(
                    "metadata.{field}.{key:.80} is {}, not a string",
                    crd::schema::type_of(entry)
                ),
                QUOTE,
            ));
        }
    }
    faults
}

const QUOTE: &str = "put the value in quotes";
