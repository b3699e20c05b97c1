//! Starts the checks' first reads. Their paths need no discovery, so they can share its round trip.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use futures::future::join_all;

use super::Run;
use crate::cluster::Form;
use applycrd_core::access::Access;
use applycrd_core::api_error::ApiError;
use applycrd_core::manifest::Object;
use applycrd_core::plan::mapping::Mapping;
use applycrd_core::plan::namespaces;
use applycrd_core::resource::{Resource, Target};

type Answer = Result<Option<Bytes>, ApiError>;

fn key(target: &Target) -> String {
    format!("{} {} {}", target.resource.api.api_version, target.resource.api.plural, target.name())
}

/// Each is a whole object, and is given out once.
pub struct EarlyReads(RefCell<HashMap<String, Answer>>);

impl EarlyReads {
    pub fn start<'a>(run: &'a Run<'a>, objects: &[Object]) -> impl Future<Output = Self> + use<'a> {
        let mut mapping = Mapping::of_bundle(objects);
        mapping.guess(objects);
        let namespaces = objects.iter().filter_map(|object| match object.id.is_namespace() {
            true => Some(&object.id.name),
            false => namespaces::chosen(&object.id, &run.selection)
                .filter(|_| mapping.find(&object.id).is_some_and(|kind| kind.namespaced)),
        });
        let namespaces = BTreeSet::from_iter(namespaces).into_iter().map(|name| Resource::namespaces().named(name));
        let crds = objects.iter().filter(|object| object.id.is_crd() && object.id.version() == "v1");
        let targets = namespaces.chain(crds.map(|crd| Resource::crds("v1").named(&crd.id.name)));
        let count = if run.is_offline() { 0 } else { run.job.concurrency as usize };
        let first = targets.take(count).filter(|target| run.cluster.permits(&Access::get(target)));
        let answers = join_all(first.map(async |target| (key(&target), run.cluster.fetch(&target, Form::Whole).await)));
        async { Self(HashMap::from_iter(answers.await).into()) }
    }

    /// The early answer, or else a new one.
    pub async fn fetch(&self, run: &Run<'_>, target: &Target) -> Answer {
        let early = self.0.borrow_mut().remove(&key(target));
        if let Some(answer) = early { answer } else { run.cluster.fetch(target, Form::Whole).await }
    }
}
