//! `inspect`: what each of a cluster's CRDs needs.

pub mod admission;
mod findings;
pub mod print;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::admission::Webhook;
use self::findings::Finding;
use crate::crd::{Definition, readiness};
use crate::input::helm::Release;
use crate::model::kinds::{CRD_GROUP, CRD_KIND};
use crate::model::problem::Sample;

/// A live CRD without its schemas, which are nearly all of it.
#[derive(Deserialize, Serialize)]
pub struct CrdSummary {
    /// The CRD's own metadata.
    pub metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    group: String,
    names: Value,
    scope: String,
    conversion: Value,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
    deprecated: bool,
}

impl CrdSummary {
    /// The kind and the versions that the CRD defines.
    pub fn definition(&self) -> Definition {
        Definition::of(&json!(self))
    }

    /// The API group of its kind.
    pub fn group(&self) -> &str {
        &self.spec.group
    }

    /// The CRD as an object, without its schemas.
    pub fn as_object(&self) -> Value {
        let mut object = json!(self);
        object["apiVersion"] = format!("{CRD_GROUP}/v1").into();
        object["kind"] = CRD_KIND.into();
        object
    }

    /// Whether the CRD's status says that it has been established.
    pub fn was_established(&self) -> bool {
        readiness::was_established(&json!(self))
    }

    /// Whether objects may be stored at another version than the storage version. A terminating CRD
    /// needs no migration, since its objects will soon be gone.
    pub fn needs_migration(&self) -> bool {
        let crd = self.definition();
        self.metadata.deletion_timestamp.is_none()
            && crd
                .stored_versions
                .iter()
                .any(|stored| stored != crd.storage())
    }

    /// The deprecated versions that are still served, so that a client can use them.
    pub fn deprecated_versions(&self) -> Vec<&str> {
        self.spec
            .versions
            .iter()
            .filter(|version| version.served && version.deprecated)
            .map(|version| version.name.as_str())
            .collect()
    }

    /// A key for the CRD's conversion webhook, if it has one. It is equal for the CRDs that one
    /// webhook converts.
    pub fn webhook(&self) -> Option<String> {
        let client = self.webhook_client();
        if !client.is_object() {
            return None;
        }
        Some(json!([client["url"], client["service"]]).to_string())
    }

    /// The conversion webhook's client configuration, where v1beta1 or v1 keeps it, or null.
    fn webhook_client(&self) -> &Value {
        let conversion = &self.spec.conversion;
        conversion
            .get("webhookClientConfig")
            .unwrap_or(&conversion["webhook"]["clientConfig"])
    }

    /// The field managers that wrote the CRD's spec, sorted.
    fn managers(&self) -> Vec<String> {
        let mut managers = BTreeSet::new();
        for entry in self.metadata.managed_fields.iter().flatten() {
            if let Some(fields) = &entry.fields_v1
                && fields.0["f:spec"].is_object()
                && let Some(manager) = &entry.manager
            {
                managers.insert(manager.clone());
            }
        }
        managers.into_iter().collect()
    }
}

/// What the objects of one CRD showed.
#[derive(Default)]
pub struct Census {
    /// How many objects there are, or `None` if they could not be counted.
    pub objects: Option<usize>,
    /// A served version that cannot be read, and why.
    pub unconverted: Option<(String, String)>,
    /// The objects that a client last wrote through a deprecated version.
    pub outdated: Sample,
    /// What a terminating CRD still holds, in words.
    pub remains: Vec<String>,
}

/// Whether the object's `managedFields` show a write through any of these versions.
pub fn uses_any(object: &ObjectMeta, versions: &[&str]) -> bool {
    let entries = object.managed_fields.iter().flatten();
    entries
        .filter_map(|entry| entry.api_version.as_ref()?.rsplit('/').next())
        .any(|version| versions.contains(&version))
}

/// All that `inspect` prints about one CRD.
pub struct Row {
    crd: Definition,
    objects: Option<usize>,
    managers: Vec<String>,
    release: Option<Release>,
    findings: Vec<Finding>,
}

impl Row {
    /// Judges a CRD by itself, by what its objects showed, and by the admission webhooks that are down.
    pub fn new(outline: &CrdSummary, census: Census, dead_webhooks: &[Webhook]) -> Self {
        let crd = outline.definition();
        Self {
            objects: census.objects,
            managers: outline.managers(),
            release: Release::owning(&outline.metadata),
            findings: findings::of(outline, &crd, &census, dead_webhooks),
            crd,
        }
    }

    /// Whether the CRD needs anything.
    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    /// The words of the NEEDS column.
    fn needs(&self) -> Vec<&'static str> {
        let mut needs = Vec::from_iter(self.findings.iter().map(|finding| finding.need));
        needs.dedup();
        needs
    }
}
