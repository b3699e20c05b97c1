//! What each of a cluster's CRDs needs.

pub mod print;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::crd::readiness::Readiness;
use crate::crd::{Definition, readiness};
use crate::input::helm::Release;
use crate::model::json::Json;
use crate::model::problem::{Sample, counted};

/// A live CRD without its schemas, which are nearly all of it.
#[derive(Deserialize, Serialize)]
pub struct Outline {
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

impl Outline {
    pub fn definition(&self) -> Definition {
        Definition::of(&json!(self))
    }

    pub fn was_established(&self) -> bool {
        readiness::was_established(&json!(self))
    }

    /// The objects of a terminating CRD will soon be gone.
    pub fn needs_migration(&self) -> bool {
        let crd = self.definition();
        self.metadata.deletion_timestamp.is_none()
            && crd
                .stored_versions
                .iter()
                .any(|stored| stored != crd.storage())
    }

    /// Those that a client can still use.
    pub fn deprecated_versions(&self) -> Vec<&str> {
        self.spec
            .versions
            .iter()
            .filter(|one| one.served && one.deprecated)
            .map(|one| one.name.as_str())
            .collect()
    }

    /// Equal for the CRDs that one webhook converts.
    pub fn webhook(&self) -> Option<String> {
        let client = self.webhook_client();
        client
            .is_object()
            .then(|| json!([client["url"], client["service"]]).to_string())
    }

    fn webhook_client(&self) -> &Value {
        let conversion = &self.spec.conversion;
        conversion
            .get("webhookClientConfig")
            .unwrap_or(&conversion["webhook"]["clientConfig"])
    }

    /// Those who wrote its spec.
    fn managers(&self) -> Vec<String> {
        let entries = self.metadata.managed_fields.iter().flatten();
        let writers = entries.filter(|entry| {
            entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0["f:spec"].is_object())
        });
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            writers.filter_map(|entry| entry.manager.clone()),
        ))
    }
}

/// What the objects of one CRD showed.
#[derive(Default)]
pub struct Census {
    pub objects: Option<usize>,
    /// A served version that cannot be read, and why.
    pub unconverted: Option<(String, String)>,
    /// The objects that a client last wrote through a deprecated version.
    pub outdated: Sample,
}

pub fn uses_any(object: &ObjectMeta, versions: &[&str]) -> bool {
    let used = object
        .managed_fields
        .iter()
        .flatten()
        .filter_map(|entry| entry.api_version.as_ref()?.rsplit('/').next());
    used.into_iter().any(|version| versions.contains(&version))
}

pub struct Row {
    crd: Definition,
    objects: Option<usize>,
    managers: Vec<String>,
    release: Option<Release>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    need: &'static str,
    message: String,
    command: String,
}

impl Row {
    pub fn new(outline: &Outline, census: Census) -> Self {
        let (crd, live, mut findings) = (outline.definition(), json!(outline), Vec::new());
        let mut note = |need, message: String, command: String| {
            findings.push(Finding {
                need,
                message,
                command,
            })
        };
        let (name, describe) = (&crd.name, format!("kubectl describe crd {}", crd.name));
        if outline.needs_migration() {
            let old = Sample::from_iter(
                crd.stored_versions
                    .iter()
                    .filter(|stored| *stored != crd.storage()),
            );
            note(
                "migration",
                format!("objects may still be stored at {old}"),
                format!("kubectl applycrd migrate {name}"),
            );
        }
        if let Some((version, why)) = &census.unconverted {
            let service = &outline.webhook_client()["service"];
            let command = match (service["namespace"].text(), service["name"].text()) {
                (namespace, name)
                    if [namespace, name]
                        .into_iter()
                        .all(crate::crd::schema::formats::is_subdomain) =>
                {
                    format!("kubectl describe service {name} -n {namespace}")
                }
                _ => describe.clone(),
            };
            note(
                "webhook",
                format!("{version} cannot be read until its webhook answers: {why}"),
                command,
            );
        }
        match readiness::readiness(&live) {
            _ if readiness::is_terminating(&live) => {
                let command = format!(
                    "kubectl get {name} -A -o custom-columns=NAME:metadata.name,FINALIZERS:metadata.finalizers"
                );
                note(
                    "attention",
                    "it is terminating, and goes when its objects' finalizers are done".into(),
                    command,
                );
            }
            Readiness::Established => {}
            Readiness::Pending(why) | Readiness::BadCertificate(why) | Readiness::Stuck(why) => {
                note("attention", why, describe)
            }
        }
        if let Some(why) = readiness::non_structural(&live) {
            let command =
                format!("kubectl get crd {name} -o yaml | kubectl applycrd convert --to v1 -f -");
            note(
                "attention",
                format!("its schema is not structural: {why}"),
                command,
            );
        }
        let deprecated = outline.deprecated_versions();
        let writers = format!(
            "kubectl get {name} -A --show-managed-fields -o custom-columns='NAME:metadata.name,BY:metadata.managedFields[*].manager,AS:metadata.managedFields[*].apiVersion'"
        );
        if census.outdated.count > 0 {
            let (objects, versions) = (
                counted(census.outdated.count, "object"),
                deprecated.join(" or "),
            );
            let message = format!(
                "the deprecated {versions} wrote {objects} ({}); move their writers on",
                census.outdated
            );
            note("attention", message, writers);
        } else if deprecated.contains(&crd.storage())
            && census.objects.is_some_and(|count| count > 0)
        {
            let message = format!(
                "objects are stored at the deprecated {}; apply a CRD that stores at another",
                crd.storage()
            );
            note(
                "attention",
                message,
                format!("kubectl applycrd -f NEW_CRDS && kubectl applycrd migrate {name}"),
            );
        }
        let release = Release::owning(&outline.metadata);
        Self {
            objects: census.objects,
            managers: outline.managers(),
            release,
            findings,
            crd,
        }
    }

    fn needs(&self) -> Vec<&'static str> {
        let mut needs = Vec::from_iter(self.findings.iter().map(|finding| finding.need));
        needs.dedup();
        needs
    }
}
