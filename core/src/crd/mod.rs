//! What a CRD defines, whether it is ready, its two APIs, its schemas, and what an upgrade does to them.

pub mod convert;
pub mod readiness;
pub mod schema;
mod structural;
pub mod upgrade;

use std::rc::Rc;

use serde_json::{Value, json};

use self::schema::formats;
use crate::model::json::Json;
use crate::model::problem::Problem;
use crate::model::resource::Resource;

/// A CRD of either API, without its schemas.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    /// Its singular and its short names, by which users may also call it.
    pub aliases: Vec<String>,
    pub namespaced: bool,
    pub versions: Vec<Version>,
    pub converts_by_webhook: bool,
    /// From the status, so only on a live CRD.
    pub stored_versions: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    pub has_status: bool,
}

impl Definition {
    pub fn of(crd: &Value) -> Self {
        let spec = &crd["spec"];
        let only = [json!({"name": spec["version"], "served": true, "storage": true})];
        let listed = spec["versions"].list();
        let versions = if listed.is_empty() && spec["version"].is_string() {
            &only
        } else {
            listed
        };
        let version = |version: &Value| Version {
            name: version["name"].text().into(),
            served: version["served"] == true,
            storage: version["storage"] == true,
            has_status: [version, spec]
                .iter()
                .any(|holder| holder["subresources"]["status"].is_object()),
        };
        let aliases = spec["names"]["shortNames"]
            .list()
            .iter()
            .chain([&spec["names"]["singular"]]);
        Self {
            name: crd["metadata"]["name"].text().into(),
            group: spec["group"].text().into(),
            kind: spec["names"]["kind"].text().into(),
            plural: spec["names"]["plural"].text().into(),
            aliases: aliases
                .filter_map(|name| name.as_str().map(Into::into))
                .collect(),
            namespaced: spec["scope"] != "Cluster",
            versions: versions.iter().map(version).collect(),
            converts_by_webhook: spec["conversion"]["strategy"] == "Webhook",
            stored_versions: crd["status"]["storedVersions"]
                .list()
                .iter()
                .map(|name| name.text().into())
                .collect(),
        }
    }

    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn served(&self) -> impl Iterator<Item = &str> {
        self.versions
            .iter()
            .filter(|version| version.served)
            .map(|version| version.name.as_str())
    }

    pub fn serves(&self, name: &str) -> bool {
        self.served().any(|served| served == name)
    }

    pub fn storage(&self) -> &str {
        self.versions
            .iter()
            .find(|version| version.storage)
            .map_or("", |version| &version.name)
    }

    /// The version to read objects at. The storage version comes first, since it needs the least conversion.
    pub fn readable(&self) -> Option<&str> {
        Some(self.storage())
            .filter(|storage| self.serves(storage))
            .or_else(|| self.served().next())
    }

    /// Its objects, at this version.
    pub fn resource(&self, version: &str) -> Rc<Resource> {
        let has_status = self
            .version(version)
            .is_some_and(|version| version.has_status);
        Resource::new(
            [&self.group, version, &self.kind, &self.plural],
            self.namespaced,
            has_status,
        )
    }

    /// Where its objects are read and rewritten.
    pub fn instances(&self) -> Result<Rc<Resource>, Problem> {
        let unreachable = || {
            Problem::failure(
                "it serves no version",
                "serve one, so that its objects can be reached",
            )
        };
        Ok(self.resource(self.readable().ok_or_else(unreachable)?))
    }

    /// The versions that `managedFields` may name after a migration. Under a webhook the versions have different
    /// fields, so an entry for one that clients still use must keep its label.
    pub fn versions_in_use(&self) -> Vec<String> {
        let is_in_use = |version: &&str| {
            self.converts_by_webhook && !self.stored_versions.iter().any(|stored| stored == version)
        };
        self.served()
            .filter(is_in_use)
            .chain(self.readable())
            .map(str::to_owned)
            .collect()
    }

    /// The stored versions that `new` no longer lists.
    pub fn dropped_by(&self, new: &Self) -> Vec<String> {
        self.stored_versions
            .iter()
            .filter(|stored| new.version(stored).is_none())
            .cloned()
            .collect()
    }

    /// Whether URLs can be made from it. The server judges everything else.
    pub fn is_addressable(&self) -> bool {
        let names = [&self.group, &self.plural]
            .into_iter()
            .chain(self.versions.iter().map(|version| &version.name));
        names.into_iter().all(|name| formats::is_subdomain(name))
    }
}

/// The state of a live CRD that a check saw. Conditions and metadata may change without changing it.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    uid: String,
    generation: Option<i64>,
    stored_versions: Value,
}

impl Revision {
    pub fn of(crd: &Value) -> Self {
        let (metadata, stored_versions) =
            (&crd["metadata"], crd["status"]["storedVersions"].clone());
        Self {
            uid: metadata["uid"].text().into(),
            generation: metadata["generation"].as_i64(),
            stored_versions,
        }
    }

    /// This holds for a revision that was taken from the CRD's metadata alone, too.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        (&self.uid, self.generation) == (&other.uid, other.generation)
    }
}

/// The schema that the server prunes and validates one version by, from a CRD of either API.
pub fn schema_of(crd: &Value, version: &str) -> Value {
    let spec = &crd["spec"];
    let own = spec["versions"]
        .list()
        .iter()
        .find(|listed| listed["name"] == version)
        .map(|listed| &listed["schema"]);
    let holder = own
        .filter(|schema| !schema.is_null())
        .unwrap_or(&spec["validation"]);
    let mut schema = holder["openAPIV3Schema"].clone();
    if convert::keeps_unknown_fields(crd) || schema.is_null() {
        schema::open(&mut schema);
    }
    schema
}
