//! Asks the server where it keeps the input's kinds, and waits for those that it lacks.

use std::collections::BTreeSet;
use std::time::Instant;

use applycrd_core::crd::convert;
use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve::mapping::Mapping;
use applycrd_core::input::resolve::{Purpose, Unserved, mapping};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::problem::Problem;

use super::kinds::{crd_api, served_anywhere, served_at, undiscovered};
use crate::cluster::Cluster;
use crate::cluster::time::Poll;
use crate::report::Waiting;

/// Maps the kinds of one input to the server's resources.
pub struct Discovery<'a> {
    cluster: &'a Cluster,
    purpose: Purpose,
    /// The groups of the input's own APIServices. The run goes on while one of them is down.
    aggregated_groups: BTreeSet<String>,
    /// Cached discovery documents from before this time are asked for again.
    since: Instant,
}

impl<'a> Discovery<'a> {
    /// Prepares to look up the kinds of these objects. It reads nothing yet.
    pub fn new(cluster: &'a Cluster, objects: &[Object], purpose: Purpose) -> Self {
        Self {
            cluster,
            purpose,
            aggregated_groups: mapping::aggregated_groups(objects),
            since: cluster.started,
        }
    }

    /// Finds the resource of each kind among the objects. An offline run guesses them.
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
        for (api_version, answer) in wanted.iter().zip(self.cluster.run_all(answers).await) {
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
            Purpose::Apply { .. } => Ok(served_anywhere(&self.cluster.with_short_timeout(), id)
                .await
                .unwrap_or_default()),
        });
        for (id, answer) in kinds.iter().zip(self.cluster.run_all(answers).await) {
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
            .is_some_and(|(group, _)| self.aggregated_groups.contains(group))
    }

    /// The handle to discover a group-version with. It gives up soon on the input's own
    /// APIServices.
    fn cluster_for(&self, api_version: &str) -> Cluster {
        match self.purpose {
            _ if !self.is_own(api_version) => self.cluster.clone(),
            Purpose::Delete => self.cluster.with_short_timeout(),
            // Its objects get their wait after the rest is applied.
            Purpose::Apply { .. } => self.cluster.without_retries(),
        }
    }

    /// Records a transient failure of one of the input's own APIServices, and fails on any other
    /// error.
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

    /// Waits until the kind of any of these objects is served. Returns false if none is within
    /// `--timeout`.
    pub async fn until_any_is_served(&mut self, unserved: &[Unserved]) -> bool {
        let kinds = mapping::kinds_of(unserved.iter().map(|unserved| &unserved.object));
        let _waiting: Vec<_> = kinds
            .iter()
            .map(|id| Waiting::on(format!("the kind {} in {}", id.kind, id.api_version)))
            .collect();
        let poll = Poll::new(self.cluster.timeout);
        let cluster = self.cluster.without_retries();
        loop {
            self.since = Instant::now();
            for id in &kinds {
                let answer = served_at(&cluster, &id.api_version, &id.kind, self.since).await;
                if matches!(answer, Ok(Some(_))) {
                    return true;
                }
            }
            if !poll.again().await {
                return false;
            }
        }
    }
}
