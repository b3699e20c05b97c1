//! Asks the server where it keeps the input's kinds.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::crd::convert;
use applycrd_core::input::bundle::KindNames;
use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve::mapping::Mapping;
use applycrd_core::input::resolve::{Purpose, Unserved, mapping};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::kinds;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Resource;
use applycrd_core::observed::Obstacle;
use applycrd_core::observed::cascade::StoredKinds;

use crate::cluster::Cluster;
use crate::cluster::time::Poll;
use crate::report::Waiting;

pub struct Discovery<'a> {
    cluster: &'a Cluster,
    purpose: Purpose,
    /// The groups of the input's own APIServices. The run goes on while one of them is down.
    own_groups: BTreeSet<String>,
    /// How old its answers may be.
    since: Instant,
}

impl<'a> Discovery<'a> {
    pub fn new(cluster: &'a Cluster, objects: &[Object], purpose: Purpose) -> Self {
        Self {
            cluster,
            purpose,
            own_groups: mapping::own_groups(objects),
            since: cluster.started,
        }
    }

    pub async fn mapping(&self, objects: &[Object]) -> Result<Mapping, Problem> {
        let mut mapping = Mapping::of_bundle(objects);
        if self.cluster.mode.is_offline() {
            mapping.guess(objects);
            return Ok(mapping);
        }
        let wanted = mapping.wanted(objects);
        let answers = wanted.iter().map(async |version| {
            self.cluster_for(version)
                .resources(version, self.since)
                .await
        });
        for (api_version, answer) in wanted.iter().zip(self.cluster.all(answers).await) {
            match answer {
                Ok(listed) => mapping.learn(api_version, &listed),
                Err(error) => self.tolerate(&mut mapping, api_version, error)?,
            }
        }
        let mut kinds = mapping::kinds_of(objects);
        kinds.retain(|id| {
            mapping.outage(id).is_none()
                && (self.purpose == Purpose::Delete || mapping.find(id).is_none())
        });
        let answers = kinds.iter().map(async |id| match self.purpose {
            Purpose::Delete => served_anywhere(&self.cluster_for(&id.api_version), id).await,
            // For an apply this only improves a hint.
            Purpose::Apply { .. } => Ok(served_anywhere(&self.cluster.briefly(), id)
                .await
                .unwrap_or_default()),
        });
        for (id, answer) in kinds.iter().zip(self.cluster.all(answers).await) {
            match answer {
                _ if convert::is_convertible(id) => {
                    mapping.learn_anywhere(id, crd_api(self.cluster, id.version()).await?)
                }
                Ok(Some(resource)) => mapping.learn_anywhere(id, resource),
                Ok(None) => {}
                Err(error) => self.tolerate(&mut mapping, &id.api_version, error)?,
            }
        }
        Ok(mapping)
    }

    fn is_own(&self, api_version: &str) -> bool {
        api_version
            .split_once('/')
            .is_some_and(|(group, _)| self.own_groups.contains(group))
    }

    fn cluster_for(&self, api_version: &str) -> Cluster {
        match self.purpose {
            _ if !self.is_own(api_version) => self.cluster.clone(),
            Purpose::Delete => self.cluster.briefly(),
            // Its objects get their wait after the rest is applied.
            Purpose::Apply { .. } => self.cluster.once(),
        }
    }

    fn tolerate(
        &self,
        mapping: &mut Mapping,
        api_version: &str,
        error: ApiError,
    ) -> Result<(), Problem> {
        if !(self.is_own(api_version) && error.is_transient()) {
            return Err(undiscovered(error));
        }
        mapping.learn_outage(api_version, error);
        Ok(())
    }

    /// False if none of their kinds comes to be served within `--timeout`.
    pub async fn until_any_is_served(&mut self, unserved: &[Unserved]) -> bool {
        let kinds = mapping::kinds_of(unserved.iter().map(|one| &one.object));
        let _waiting: Vec<_> = kinds
            .iter()
            .map(|id| Waiting::on(format!("the kind {} in {}", id.kind, id.api_version)))
            .collect();
        let (poll, cluster) = (Poll::new(self.cluster.timeout), self.cluster.once());
        loop {
            self.since = Instant::now();
            for id in &kinds {
                if matches!(
                    served_at(&cluster, &id.api_version, &id.kind, self.since).await,
                    Ok(Some(_))
                ) {
                    return true;
                }
            }
            if !poll.again().await {
                return false;
            }
        }
    }
}

/// The CRD API that the server has: `preferred` if it can.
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

fn undiscovered(error: ApiError) -> Problem {
    Problem {
        title: "cannot ask the server which kinds it has".into(),
        ..error.into()
    }
}

async fn served_at(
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

/// For `Deployment.apps`.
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
    for group in kinds::homes(id.group()) {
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

/// For `deployments.apps`: its kind as `Deployment.apps`, if the server has it.
pub async fn group_kind_of(cluster: &Cluster, resource: &str) -> Result<Option<String>, ApiError> {
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    if !Identity::of_kind(group, "any").is_addressable() {
        return Ok(None);
    }
    for api_version in cluster.versions(group, cluster.started).await? {
        if let Some(entry) = cluster
            .resources(&api_version, cluster.started)
            .await?
            .iter()
            .find(|one| one.name == plural)
        {
            return Ok(Some(Identity::of_kind(group, &entry.kind).group_kind()));
        }
    }
    Ok(None)
}

/// The names of the kinds in these group-versions. One that does not answer adds none.
pub async fn names(cluster: &Cluster, api_versions: &[String]) -> Vec<KindNames> {
    let (brief, mut names) = (cluster.briefly(), Vec::new());
    let answers = cluster
        .all(
            api_versions
                .iter()
                .map(|version| brief.resources(version, cluster.started)),
        )
        .await;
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

/// Each kind that holds more than leftovers, at one version. Discovery is no older than `since`.
pub async fn stored(cluster: &Cluster, since: Instant) -> StoredKinds {
    let mut kinds = StoredKinds {
        resources: Vec::new(),
        undiscovered: Vec::new(),
    };
    let api_versions = cluster.all_versions(since).await.unwrap_or_else(|error| {
        kinds.undiscovered.push(error.into());
        Vec::new()
    });
    let (brief, mut seen) = (cluster.briefly(), HashSet::new());
    let answers = cluster
        .all(
            api_versions
                .iter()
                .map(|api_version| brief.resources(api_version, since)),
        )
        .await;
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
