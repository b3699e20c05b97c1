//! What else a delete would destroy: the instances of a CRD, and the data in a namespace.

use std::collections::HashSet;

use serde_json::Value;

use super::Run;
use crate::api::Form;
use crate::boundary::Verb;
use crate::crd::{Definition, readiness};
use crate::json::Json;
use crate::manifest::Identity;
use crate::plan::resource::{Resource, Target};
use crate::problem::Sample;

/// A live object, as much of it as a delete needs.
#[derive(Clone)]
pub struct Doomed {
    pub id: Identity,
    pub target: Target,
    pub uid: String,
    owners: Vec<String>,
    terminating: bool,
}

impl Doomed {
    pub fn new(id: Identity, target: Target, live: &Value) -> Self {
        let metadata = &live["metadata"];
        let owners = metadata["ownerReferences"].list().iter().map(|owner| owner["uid"].text().into()).collect();
        Self { id, target, uid: metadata["uid"].text().into(), owners, terminating: readiness::is_terminating(live) }
    }
}

async fn list(run: &Run<'_>, target: &Target, visit: impl FnMut(Value)) -> Result<(), String> {
    run.demand(target, &[Verb::List]).map_err(|denial| denial.cause.unwrap_or_default())?;
    run.api.each(target, Form::Metadata, visit).await.map_err(|error| error.to_string())
}

/// The instances of a live CRD that are not among `known`, or why they cannot be listed.
pub async fn beyond(run: &Run<'_>, live: &Value, known: &HashSet<String>) -> Result<Vec<Doomed>, String> {
    let crd = Definition::of(live);
    let mut instances = Vec::new();
    if !readiness::was_established(live) {
        return Ok(instances);
    }
    let resource = Resource::defined_by(&crd, crd.readable().ok_or("it serves no version")?);
    let visit = |object: Value| {
        let id = Identity { api_version: resource.api_version(), kind: crd.kind.clone(), ..Identity::of(&object) };
        let instance = Doomed::new(id.clone(), resource.object(&id), &object);
        instances.extend(Some(instance).filter(|instance| !known.contains(&instance.uid)));
    };
    list(run, &resource.all(), visit).await?;
    Ok(instances)
}

/// Adds to `doomed` the instances that would go anyway: those being deleted, and those whose owners all are.
pub fn add_dependents<'a>(doomed: &mut HashSet<String>, instances: impl Iterator<Item = &'a Doomed> + Clone) {
    loop {
        let before = doomed.len();
        for instance in instances.clone() {
            if instance.terminating
                || !instance.owners.is_empty() && instance.owners.iter().all(|owner| doomed.contains(owner))
            {
                doomed.insert(instance.uid.clone());
            }
        }
        if doomed.len() == before {
            return;
        }
    }
}

/// The claims and Secrets in a namespace that nobody owns and the bundle does not hold.
pub async fn foreign_data(run: &Run<'_>, namespace: &str, known: &HashSet<String>) -> Result<Sample, String> {
    let mut found = Sample::default();
    for (plural, kind) in [("persistentvolumeclaims", "persistentvolumeclaim"), ("secrets", "secret")] {
        let visit = |object: Value| {
            let metadata = &object["metadata"];
            // Older servers make a token for each service account, with no owner.
            let is_token = metadata["annotations"]["kubernetes.io/service-account.name"].is_string();
            if metadata["ownerReferences"].is_hollow() && !is_token && !known.contains(metadata["uid"].text()) {
                found.add(format!("{kind}/{}", metadata["name"].text()));
            }
        };
        list(run, &Target { namespace: Some(namespace.into()), ..Resource::core(plural).all() }, visit).await?;
    }
    Ok(found)
}
