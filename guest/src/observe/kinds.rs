//! Looks up kinds and resources in the server's discovery.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::input::bundle::KindNames;
use applycrd_core::input::resolve::mapping;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::kinds;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Resource;
use applycrd_core::observed::Obstacle;
use applycrd_core::observed::cascade::StoredKinds;
use serde_json::Value;

use crate::cluster::{Cluster, Form};

/// Finds the resource for CRDs themselves, at the version `preferred` if the server has it.
pub async fn crd_api(cluster: &Cluster, preferred: &str) -> Result<Rc<Resource>, Problem> {
    for version in [preferred, "v1", "v1beta1"] {
        let listed = cluster
            .resources(&format!("{}/{version}", kinds::CRD_GROUP), cluster.started)
            .await;
        if listed
            .map_err(undiscovered)?
            .iter()
            .any(|resource| resource.name == kinds::CRD_PLURAL)
        {
            return Ok(Resource::crds(version));
        }
    }
    let cause = format!("it serves neither {0}/v1 nor {0}/v1beta1", kinds::CRD_GROUP);
    Err(
        Problem::new(Severity::Failure, "the cluster cannot take CRDs")
            .cause(cause)
            .hint("check --context and the server's address"),
    )
}

/// Reads the CRD of a custom resource. Returns `None` if that is not allowed, or fails.
pub async fn live_crd(cluster: &Cluster, resource: &Resource) -> Option<Value> {
    let crd = crd_api(cluster, "v1").await.ok()?.named(&resource.name());
    if !cluster.permits(&Access::get(&crd)) {
        return None;
    }
    cluster.get_if_served(&crd, Form::Whole).await.ok()?
}

/// The problem for a discovery request that failed.
pub(super) fn undiscovered(error: ApiError) -> Problem {
    Problem {
        title: "cannot ask the server which kinds it has".into(),
        ..error.into()
    }
}

/// Finds the resource of a kind at exactly this `apiVersion`.
pub(super) async fn served_at(
    cluster: &Cluster,
    api_version: &str,
    kind: &str,
    since: Instant,
) -> Result<Option<Rc<Resource>>, ApiError> {
    let listed = cluster.resources(api_version, since).await?;
    Ok(mapping::resources(api_version, &listed)
        .find(|(listed, _)| listed == kind)
        .map(|(_, resource)| resource))
}

/// Finds the resource of a kind that is written as in `Deployment.apps`.
pub async fn by_group_kind(
    cluster: &Cluster,
    group_kind: &str,
) -> Result<Option<Rc<Resource>>, ApiError> {
    let id = Identity::of_group_kind(group_kind);
    if id.is_addressable() {
        served_anywhere(cluster, &id).await
    } else {
        Ok(None)
    }
}

/// The kind's resource at its own version, or else at any other.
pub async fn served_anywhere(
    cluster: &Cluster,
    id: &Identity,
) -> Result<Option<Rc<Resource>>, ApiError> {
    if let Some(resource) = served_at(cluster, &id.api_version, &id.kind, cluster.started).await? {
        return Ok(Some(resource));
    }
    for group in kinds::successor_groups(id.group()) {
        for api_version in cluster.versions(group, cluster.started).await? {
            if let Some(resource) =
                served_at(cluster, &api_version, &id.kind, cluster.started).await?
            {
                return Ok(Some(resource));
            }
        }
    }
    Ok(None)
}

/// Turns a resource such as `deployments.apps` into its kind, `Deployment.apps`, if the server has
/// it.
pub async fn group_kind_of(cluster: &Cluster, resource: &str) -> Result<Option<String>, ApiError> {
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    if !Identity::of_kind(group, "any").is_addressable() {
        return Ok(None);
    }
    for api_version in cluster.versions(group, cluster.started).await? {
        let listed = cluster.resources(&api_version, cluster.started).await?;
        if let Some(entry) = listed.iter().find(|entry| entry.name == plural) {
            return Ok(Some(Identity::of_kind(group, &entry.kind).group_kind()));
        }
    }
    Ok(None)
}

/// The names of the kinds in these group-versions. One that does not answer adds none.
pub async fn names(cluster: &Cluster, api_versions: &[String]) -> Vec<KindNames> {
    let brief = cluster.with_short_timeout();
    let reads = api_versions
        .iter()
        .map(|version| brief.resources(version, cluster.started));
    let answers = cluster.run_all(reads).await;
    let mut names = Vec::new();
    for (api_version, answer) in api_versions.iter().zip(answers) {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        for entry in answer
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| !entry.name.contains('/'))
        {
            let aliases = entry
                .short_names
                .into_iter()
                .flatten()
                .chain([entry.name, entry.singular_name])
                .collect();
            names.push(KindNames {
                id: Identity::of_kind(group, &entry.kind),
                aliases,
            });
        }
    }
    names
}

/// Finds each kind whose objects can be deleted and are more than leftovers, at one version.
/// Discovery is no older than `since`.
pub async fn stored(cluster: &Cluster, since: Instant) -> StoredKinds {
    let mut kinds = StoredKinds {
        resources: Vec::new(),
        undiscovered: Vec::new(),
    };
    let api_versions = cluster.all_versions(since).await.unwrap_or_else(|error| {
        kinds.undiscovered.push(error.into());
        Vec::new()
    });
    let brief = cluster.with_short_timeout();
    let reads = api_versions
        .iter()
        .map(|api_version| brief.resources(api_version, since));
    let answers = cluster.run_all(reads).await;
    let mut seen = HashSet::new();
    for (api_version, answer) in api_versions.iter().zip(answers) {
        let listed = answer.unwrap_or_else(|error| {
            kinds.undiscovered.push(Obstacle::Failed(format!(
                "{api_version} does not answer: {error}"
            )));
            Vec::new()
        });
        for entry in listed.iter().filter(|entry| !entry.name.contains('/')) {
            let resource = Resource::discovered(api_version, entry, &listed);
            let is_stored = entry.verbs.iter().any(|verb| verb == "delete");
            if is_stored && !resource.is_leftover() && seen.insert(resource.name()) {
                kinds.resources.push(resource);
            }
        }
    }
    kinds
}
