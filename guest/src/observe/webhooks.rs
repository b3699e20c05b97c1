//! Finds the admission webhooks that nothing serves.

use std::collections::{BTreeSet, HashSet};

use applycrd_core::crd::Definition;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::render::inspect::admission::{self, Webhook};
use serde_json::Value;

use super::kinds;
use crate::cluster::{Cluster, Form};
use crate::report;

/// The webhooks that guard any of these CRDs, and whose Services have no endpoints. What cannot be read is
/// reported as one warning.
pub async fn without_endpoints(cluster: &Cluster, crds: &[Definition]) -> Vec<Webhook> {
    let warn = |problem: Problem| {
        let title = "cannot see whether the admission webhooks are served";
        let hint = "that takes the right to read their configurations, Services and endpoints";
        report::problem(problem.into_warning(title).hint(hint))
    };
    let mut webhooks = match all(cluster).await {
        Ok(webhooks) => webhooks,
        Err(problem) => {
            warn(problem);
            return Vec::new();
        }
    };
    webhooks.retain(|webhook| crds.iter().any(|crd| webhook.guards(crd)));

    let services = BTreeSet::from_iter(webhooks.iter().map(|webhook| webhook.service.clone()));
    let looks = services
        .iter()
        .map(|(namespace, name)| is_served(cluster, namespace, name));
    let mut dead = HashSet::new();
    let mut unseen = None;
    for (service, answer) in services.iter().zip(cluster.run_all(looks).await) {
        match answer {
            Ok(true) => {}
            Ok(false) => {
                dead.insert(service);
            }
            Err(problem) => unseen = Some(problem),
        }
    }
    if let Some(problem) = unseen {
        warn(problem);
    }
    webhooks.retain(|webhook| dead.contains(&webhook.service));
    webhooks
}

async fn all(cluster: &Cluster) -> Result<Vec<Webhook>, Problem> {
    let mut webhooks = Vec::new();
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        let kind = format!("{kind}.admissionregistration.k8s.io");
        let Some(resource) = kinds::by_group_kind(cluster, &kind).await? else {
            continue;
        };
        let collection = resource.all();
        cluster.demand(&Access::list(&collection))?;
        let add = |configuration: Value| webhooks.extend(Webhook::all_of(&configuration));
        cluster
            .pages(&collection, Form::Whole)
            .visit_all(add)
            .await?;
    }
    Ok(webhooks)
}

/// Whether the Service leads anywhere. Servers before 1.34 go by its Endpoints, and later ones by its
/// EndpointSlices.
async fn is_served(cluster: &Cluster, namespace: &str, name: &str) -> Result<bool, Problem> {
    let get = async |collection: Target| -> Result<Option<Value>, Problem> {
        let target = Target {
            name: Some(name.into()),
            ..collection
        };
        cluster.demand(&Access::get(&target))?;
        Ok(cluster.get_if_served(&target, Form::Whole).await?)
    };
    let Some(service) = get(Resource::services().collection_in(namespace)).await? else {
        return Ok(false);
    };
    if service["spec"]["type"] == "ExternalName" {
        return Ok(true);
    }
    let endpoints = get(Resource::endpoints().collection_in(namespace)).await?;
    if endpoints.as_ref().is_some_and(admission::has_ready_address) {
        return Ok(true);
    }
    let slices = Resource::endpoint_slices().collection_in(namespace);
    cluster.demand(&Access::list(&slices))?;
    let mut is_served = false;
    cluster
        .pages(&slices, Form::Whole)
        .with_labels(&format!("kubernetes.io/service-name={name}"))
        .visit_all(|slice| is_served |= admission::has_ready_endpoint(&slice))
        .await?;
    Ok(is_served)
}
