//! One object of the input. It is kept as compact JSON, a tenth the size of its parsed form.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Fault, MAX_OBJECT_BYTES, validate};
use crate::crd::Definition;
use crate::model::identity::{Identity, Place};
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity, Subject};

/// Where in a Helm chart a manifest is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChartFolder {
    /// `templates/`.
    Templates,
    /// `crds/`, whose files Helm installs once and then leaves alone.
    Crds,
}

/// One manifest of the input.
#[derive(Debug, Clone)]
pub struct Object {
    /// The object that it names.
    pub id: Identity,
    /// Where it starts in the input.
    pub place: Place,
    /// What the object defines, if it is a CRD.
    pub defines: Option<Rc<Definition>>,
    /// The folder of a chart that it is from, if Helm's `# Source:` comment says so.
    pub chart_folder: Option<ChartFolder>,
    /// Who owned the object's fields, as JSON, if it is a copy from a backup.
    pub former_owners: Option<Bytes>,
    /// The `metadata.generation` that an exported manifest had. It is never sent.
    generation: Option<i64>,
    json: Bytes,
}

impl Object {
    /// Checks a parsed document, and removes the metadata that only the server sets.
    pub(super) fn new(value: &mut Value, place: Place) -> Result<Self, Vec<Fault>> {
        let faults = validate::faults(value, place.line);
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

    /// Makes an object of a value, without checking it.
    pub fn from_value(value: &Value, place: Place) -> Self {
        let id = Identity::of(value);
        let defines = if id.is_crd() {
            Some(Rc::new(Definition::of(value)))
        } else {
            None
        };
        Self {
            id,
            place,
            defines,
            chart_folder: None,
            former_owners: None,
            generation: None,
            json: to_json(value),
        }
    }

    /// Whether the manifest is a copy from a backup.
    pub fn is_from_backup(&self) -> bool {
        self.former_owners.is_some()
    }

    /// The manifest as compact JSON, ready to send.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    /// Parses the manifest. Each call parses all of it again.
    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json)
            .expect("an object's JSON was written here, within the nesting limit")
    }

    /// Parses the manifest with its `metadata.generation` put back, to stand for the live object
    /// that it was exported from.
    pub fn as_exported(&self) -> Value {
        let mut value = self.value();
        value.set(&["metadata", "generation"], self.generation.into());
        value
    }

    /// The value of one annotation.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.entry_of("annotations", key)
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<String> {
        self.entry_of("labels", key)
    }

    /// The value of `key` in `map`, which is `labels` or `annotations`.
    fn entry_of(&self, map: &str, key: &str) -> Option<String> {
        // Most objects need no parsing to tell that they lack it.
        if !self.mentions(&format!("\"{key}\":")) {
            return None;
        }
        self.value()["metadata"][map][key].as_str().map(Into::into)
    }

    /// The JSON with this `resourceVersion` as a precondition, unless the manifest names its own.
    pub fn json_expecting(&self, resource_version: &str) -> Bytes {
        self.json_with_metadata(|metadata| {
            if metadata["resourceVersion"].text().is_empty() {
                metadata.set(&["resourceVersion"], resource_version.into());
            }
        })
    }

    /// Sets these keys and values in `map`, which is `labels` or `annotations`.
    pub fn mark(&mut self, map: &str, entries: &[(&str, &str)]) {
        self.json = self.json_with_metadata(|metadata| {
            for (key, value) in entries {
                metadata.set(&[map, key], (*value).into());
            }
        });
    }

    /// The JSON after a change to its metadata. Only that is parsed, since a CRD may be a megabyte.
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

    /// Changes the parsed manifest, and reads its identity and its definition again.
    pub fn edit<T>(&mut self, change: impl FnOnce(&mut Value) -> T) -> T {
        let mut value = self.value();
        let result = change(&mut value);
        *self = Self {
            chart_folder: self.chart_folder,
            former_owners: self.former_owners.take(),
            ..Self::from_value(&value, self.place.clone())
        };
        result
    }

    /// Whether the JSON holds this text anywhere: a cheap way to avoid parsing.
    pub fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.json, text.as_bytes()).is_some()
    }

    /// The object's identity and place, to name it in a message.
    pub fn subject(&self) -> Subject {
        Subject {
            id: self.id.clone(),
            place: Some(self.place.clone()),
        }
    }

    /// Starts a problem with a title such as `cannot apply Widget "blue"`.
    pub fn cannot(&self, severity: Severity, verb: &str) -> Problem {
        self.subject().cannot(severity, verb)
    }

    /// Starts a warning whose title is the object, followed by `predicate`.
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
