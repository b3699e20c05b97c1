//! Starts the first reads of an apply. Their paths need no discovery, so they can share its round trip.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use applycrd_core::access::{Access, Policy};
use applycrd_core::api_error::ApiError;
use applycrd_core::kinds::Stage;
use applycrd_core::manifest::Object;
use applycrd_core::options::Selection;
use applycrd_core::resolve::mapping::Mapping;
use applycrd_core::resolve::namespaces;
use applycrd_core::resource::{Resource, Target};
use bytes::Bytes;
use futures::future::join_all;

use crate::cluster::{Cluster, Form};

type Answer = Result<Option<Bytes>, ApiError>;

fn key(target: &Target) -> String {
    format!("{} {} {}", target.resource.api.api_version, target.resource.api.plural, target.name())
}

/// Each is a whole object, and is given out once.
pub struct EarlyReads(RefCell<HashMap<String, Answer>>);

impl EarlyReads {
    pub async fn read(cluster: &Cluster, objects: &[Object], selection: &Selection) -> Self {
        let mut mapping = Mapping::of_bundle(objects);
        mapping.guess(objects);
        let namespaces = objects.iter().filter_map(|object| match object.id.is_namespace() {
            true => Some(&object.id.name),
            false => namespaces::chosen(&object.id, selection)
                .filter(|_| mapping.find(&object.id).is_some_and(|kind| kind.namespaced)),
        });
        let namespaces = BTreeSet::from_iter(namespaces).into_iter().map(|name| Resource::namespaces().named(name));
        let of_stage = |stage: Stage| {
            let ids = objects.iter().map(|object| &object.id);
            ids.filter(move |id| Stage::of(id) == stage && id.version() == "v1")
                .map(|id| Resource::guessed(id, false).named(&id.name))
        };
        let admission = of_stage(Stage::Admission).filter(|_| !cluster.dry_run);
        let targets = namespaces.chain(of_stage(Stage::Crd)).chain(admission);
        let first = targets.take(cluster.concurrency).filter(|target| cluster.permits(&Access::get(target)));
        let once = cluster.once();
        let answers = join_all(first.map(async |target| (key(&target), once.fetch(&target, Form::Whole).await))).await;
        // What may pass is asked again by whoever needs it, with the patience that suits.
        let lasting = answers.into_iter().filter(|(_, answer)| !answer.as_ref().is_err_and(ApiError::can_pass));
        Self(RefCell::new(lasting.collect()))
    }

    /// The early answer, or else a new one.
    pub async fn fetch(&self, cluster: &Cluster, target: &Target) -> Answer {
        let early = self.0.borrow_mut().remove(&key(target));
        if let Some(answer) = early { answer } else { cluster.fetch(target, Form::Whole).await }
    }
}
