//! The hashes that stand for values in a plan. Each is salted with the server's address, which the
//! plan does not hold, and with the object's name, so that no table of hashes can reveal a value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::name_of;
use crate::crd::schema::pruning;
use crate::fields::at_stake::AtStake;
use crate::fields::last_applied;
use crate::model::identity::Identity;
use crate::model::json::{Json, join};
use crate::model::metadata::Metadata;
use crate::model::problem::Sample;
use crate::model::secret::shown_key;

/// How deep into an object its fields have hashes of their own.
const DEPTH: usize = 10;
/// The depth for CRDs, which are large, and for Secrets, whose deeper keys may be secret.
const SHALLOW: usize = 2;

/// The SHA-256 sum of the text, in hexadecimal.
pub fn sha256(text: &str) -> String {
    Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Which part of a live object must stay as it was for it to be deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    /// All but its metadata and its status.
    #[default]
    SpecAndData,
    /// That, and its labels and annotations.
    WithMetadata,
}

/// The hash of an object, and one of each field, to name the fields that differ.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hashes {
    whole: String,
    /// For a live object, which part of it `whole` covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<Scope>,
    /// A hash of the UID and the generation of a custom resource whose CRD the run writes. That write
    /// changes what the server shows of the object, but not these.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<String>,
    fields: BTreeMap<String, String>,
}

impl Hashes {
    /// The fields in which the other object differs, or `None` if it is the same.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let is_same_generation = self.generation.is_some() && self.generation == other.generation;
        if self.whole == other.whole || is_same_generation {
            return None;
        }
        let paths = BTreeSet::from_iter(self.fields.keys().chain(other.fields.keys()));
        let differing: Sample = paths
            .into_iter()
            .filter(|path| self.fields.get(*path) != other.fields.get(*path))
            .collect();
        Some(if differing.count == 0 {
            "its shape".into()
        } else {
            differing.to_string()
        })
    }
}

/// What each hash of a plan, or of one object in it, starts from.
#[derive(Debug, Clone, Default)]
pub struct Salt(String);

impl Salt {
    pub fn of(cluster: &str) -> Self {
        Self(cluster.into())
    }

    pub fn for_object(&self, id: &Identity) -> Self {
        Self(format!("{} {}", self.0, name_of(id)))
    }

    /// It is cut to 128 bits, which is enough against second preimages.
    fn hash(&self, path: &str, value: &Value) -> String {
        sha256(&format!("{}\0{path}\0{value}", self.0))[..32].into()
    }

    pub fn hash_at_stake(&self, AtStake { path, value }: &AtStake) -> String {
        self.hash(path, value)
    }

    pub fn hashes(&self, id: &Identity, object: &Value) -> Hashes {
        let is_secret = id.is("", "Secret");
        let mut hashes = Hashes {
            whole: self.hash("", object),
            ..Hashes::default()
        };
        let mut pending = vec![(
            String::new(),
            object,
            if is_secret || id.is_crd() {
                SHALLOW
            } else {
                DEPTH
            },
        )];
        while let Some((path, value, depth)) = pending.pop() {
            let has_parts = value.is_object() || value.is_array();
            if depth == 0 || !has_parts || value.is_null_or_empty() {
                hashes.fields.insert(path.clone(), self.hash(&path, value));
                continue;
            }
            for (key, field) in value.entries() {
                let key = if is_secret { shown_key(key) } else { key };
                pending.push((join(&path, key), field, depth - 1));
            }
            for (index, item) in value.list().iter().enumerate() {
                pending.push((format!("{path}[{index}]"), item, depth - 1));
            }
        }
        hashes
    }

    /// The hashes of what a delete of the live object destroys.
    pub fn contents(&self, id: &Identity, live: &Value, scope: Scope) -> Hashes {
        let mut contents = live.clone();
        last_applied::remove(&mut contents);
        let metadata = contents.unset(&["metadata"]).unwrap_or_default();
        contents.unset(&["status"]);
        contents.unset(&["apiVersion"]);
        if scope == Scope::WithMetadata {
            contents["metadata"] =
                json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        }
        Hashes {
            scope: Some(scope),
            ..self.hashes(id, &contents)
        }
    }

    /// The same for a custom resource whose CRD the run writes. It is taken with the defaults of
    /// `new_schema`, which a migration stores in it.
    pub fn contents_under_new_crd(
        &self,
        id: &Identity,
        live: &Value,
        new_schema: &Value,
    ) -> Hashes {
        let mut defaulted = live.clone();
        pruning::apply_defaults(new_schema, &mut defaulted);
        let metadata = Metadata::of(live);
        Hashes {
            generation: Some(self.hash("", &json!([metadata.uid(), metadata.generation()]))),
            ..self.contents(id, &defaulted, Scope::SpecAndData)
        }
    }

    /// Hashes the live object in the same way as `planned`.
    pub fn contents_like(&self, planned: &Hashes, id: &Identity, live: &Value) -> Hashes {
        if planned.generation.is_some() {
            // The server itself fills in the new defaults by now.
            return self.contents_under_new_crd(id, live, &Value::Null);
        }
        self.contents(id, live, planned.scope.unwrap_or_default())
    }
}
