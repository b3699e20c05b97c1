//! Starts the checks' first reads. Their paths need no discovery, so they can share its round trip.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use futures::future::join_all;

use super::Run;
use crate::api::{ApiError, Form};
use crate::boundary::Verb;
use crate::manifest::Object;
use crate::plan::mapping::Mapping;
use crate::plan::namespaces;
use crate::plan::resource::{Resource, Target};

type Answer = Result<Option<Bytes>, ApiError>;

/// By path. Each is a whole object, and is given out once.
pub struct EarlyReads(RefCell<HashMap<String, Answer>>);

impl EarlyReads {
    pub fn start<'a>(run: &'a Run<'a>, objects: &[Object]) -> impl Future<Output = Self> + use<'a> {
        let mut mapping = Mapping::of_bundle(objects);
        mapping.guess(objects);
        let namespaces = objects.iter().filter_map(|object| match object.id.is_namespace() {
            true => Some(&object.id.name),
            false => namespaces::chosen(&object.id, run.job)
                .filter(|_| mapping.find(&object.id).is_some_and(|kind| kind.namespaced)),
        });
        let namespaces =
            BTreeSet::from_iter(namespaces).into_iter().map(|name| Resource::core("namespaces").named(name));
        let crds = objects.iter().filter(|object| object.id.is_crd() && object.id.version() == "v1");
        let targets = namespaces.chain(crds.map(|crd| Resource::crds("v1").named(&crd.id.name)));
        let count = if run.is_offline() { 0 } else { run.job.concurrency as usize };
        let first = targets.take(count).filter(|target| run.permits(target, Verb::Get));
        let answers = join_all(first.map(async |target| (target.path(), run.api.fetch(&target, Form::Whole).await)));
        async { Self(HashMap::from_iter(answers.await).into()) }
    }

    /// The early answer, or else a new one.
    pub async fn fetch(&self, run: &Run<'_>, target: &Target) -> Answer {
        let early = self.0.borrow_mut().remove(&target.path());
        if let Some(answer) = early { answer } else { run.api.fetch(target, Form::Whole).await }
    }
}
