//! Reads CRDs: what one defines, whether it is ready, how it converts between `v1beta1` and `v1`,
//! what its schemas accept, and what an upgrade changes.

pub mod convert;
pub mod readiness;
pub mod schema;
mod structural;
pub mod upgrade;

use std::rc::Rc;

use serde_json::{Value, json};

use self::schema::formats;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::problem::Problem;
use crate::model::resource::Resource;

/// The names and versions of a `v1` or `v1beta1` CRD, without its schemas.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    /// The CRD's `metadata.name`, such as `widgets.example.com`.
    pub name: String,
    /// The API group of its objects.
    pub group: String,
    /// The kind of its objects.
    pub kind: String,
    /// The resource name that URLs use.
    pub plural: String,
    /// Its short names and its singular name, by which users may also call it.
    pub aliases: Vec<String>,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Every version that it lists, served or not.
    pub versions: Vec<Version>,
    /// Whether `spec.conversion.strategy` is `Webhook`.
    pub converts_by_webhook: bool,
    /// The versions in `status.storedVersions`, which only a live CRD has.
    pub stored_versions: Vec<String>,
}

/// One entry of a CRD's `spec.versions`.
#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    /// The version's name, such as `v1alpha1`.
    pub name: String,
    /// Whether clients can read and write objects at this version.
    pub served: bool,
    /// Whether the server stores objects at this version.
    pub storage: bool,
    /// Whether this version has the status subresource.
    pub has_status: bool,
}

impl Definition {
    /// Reads a CRD manifest or a live CRD. A missing field reads as empty.
    pub fn of(crd: &Value) -> Self {
        let spec = &crd["spec"];
        // A v1beta1 CRD may name one version in `spec.version` instead of listing any.
        let single = [json!({"name": spec["version"], "served": true, "storage": true})];
        let listed = spec["versions"].list();
        let versions = if listed.is_empty() && spec["version"].is_string() {
            &single
        } else {
            listed
        };
        let has_status = |parent: &Value| parent["subresources"]["status"].is_object();
        let version = |version: &Value| Version {
            name: version["name"].text().into(),
            served: version["served"] == true,
            storage: version["storage"] == true,
            has_status: has_status(version) || has_status(spec),
        };
        let aliases = spec["names"]["shortNames"]
            .list()
            .iter()
            .chain([&spec["names"]["singular"]]);
        Self {
            name: Metadata::of(crd).name().into(),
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

    /// Finds the version with this name, served or not.
    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    /// Lists the names of the served versions, in the CRD's order.
    pub fn served(&self) -> impl Iterator<Item = &str> {
        self.versions
            .iter()
            .filter(|version| version.served)
            .map(|version| version.name.as_str())
    }

    /// Whether a version with this name is listed and served.
    pub fn serves(&self, name: &str) -> bool {
        self.served().any(|served| served == name)
    }

    /// Returns the name of the storage version, or "" if there is none.
    pub fn storage(&self) -> &str {
        self.versions
            .iter()
            .find(|version| version.storage)
            .map_or("", |version| &version.name)
    }

    /// Returns the served version to read objects at. The storage version is preferred, since it
    /// needs the least conversion.
    pub fn readable_version(&self) -> Option<&str> {
        let storage = self.storage();
        if self.serves(storage) {
            Some(storage)
        } else {
            self.served().next()
        }
    }

    /// Returns the API resource of this CRD's objects at one version.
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

    /// Returns the API resource through which this CRD's objects are read and rewritten. Fails if
    /// no version is served.
    pub fn instance_resource(&self) -> Result<Rc<Resource>, Problem> {
        let Some(version) = self.readable_version() else {
            return Err(Problem::failure(
                "it serves no version",
                "serve one, so that its objects can be reached",
            ));
        };
        Ok(self.resource(version))
    }

    /// Lists the versions that `managedFields` may name after a migration. With a conversion
    /// webhook the versions have different fields, so an entry for a version that clients still use
    /// must keep its `apiVersion`.
    pub fn versions_in_use(&self) -> Vec<String> {
        let is_in_use = |version: &&str| {
            self.converts_by_webhook && !self.stored_versions.iter().any(|stored| stored == version)
        };
        self.served()
            .filter(is_in_use)
            .chain(self.readable_version())
            .map(str::to_owned)
            .collect()
    }

    /// Lists the stored versions that `new` no longer has.
    pub fn stored_versions_dropped_by(&self, new: &Self) -> Vec<String> {
        self.stored_versions
            .iter()
            .filter(|stored| new.version(stored).is_none())
            .cloned()
            .collect()
    }

    /// Whether objects may be stored at a version that `new` lists, and neither serves nor stores at.
    pub fn has_stored_unserved_by(&self, new: &Self) -> bool {
        let mut kept = self
            .stored_versions
            .iter()
            .filter_map(|stored| new.version(stored));
        kept.any(|version| !version.served && !version.storage)
    }

    /// Whether the group, the plural and the version names are fit to go in a URL. The server
    /// validates everything else.
    pub fn is_addressable(&self) -> bool {
        formats::is_subdomain(&self.group)
            && formats::is_subdomain(&self.plural)
            && self
                .versions
                .iter()
                .all(|version| formats::is_subdomain(&version.name))
    }
}

/// Identifies the state of a live CRD that a check saw: its UID, generation and stored versions. A
/// change to its conditions or its other metadata leaves the revision the same.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    uid: String,
    generation: Option<i64>,
    stored_versions: Value,
}

impl Revision {
    /// Takes the current revision of a live CRD.
    pub fn of(crd: &Value) -> Self {
        let metadata = Metadata::of(crd);
        Self {
            uid: metadata.uid().into(),
            generation: metadata.generation(),
            stored_versions: crd["status"]["storedVersions"].clone(),
        }
    }

    /// Whether both are of the same CRD at the same generation. This also works for a revision that
    /// was taken from the CRD's metadata alone.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation == other.generation
    }
}

/// Returns the schema by which the server prunes and validates one version of a `v1` or `v1beta1`
/// CRD.
pub fn schema_of(crd: &Value, version: &str) -> Value {
    let spec = &crd["spec"];
    let listed = spec["versions"]
        .list()
        .iter()
        .find(|listed| listed["name"] == version);
    let validation = match listed {
        Some(listed) if !listed["schema"].is_null() => &listed["schema"],
        _ => &spec["validation"],
    };
    let mut schema = validation["openAPIV3Schema"].clone();
    if convert::keeps_unknown_fields(crd) || schema.is_null() {
        schema::open(&mut schema);
    }
    schema
}
