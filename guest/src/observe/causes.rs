//! Reads pods and events to say why something is not ready. Whatever cannot be read costs only that
//! detail.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::health::causes::{Pods, Warnings};
use applycrd_core::health::{Health, Watched, causes};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::resource::Target;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cluster::{Cluster, Form};

/// How long a list is reused, so that waits which end together share their reads.
const FRESH: Duration = Duration::from_secs(2);

type Cache<T> = RefCell<HashMap<Target, Rc<Mutex<Option<(Instant, Rc<T>)>>>>>;

/// The recent lists of Pods and of warning Events, by collection.
#[derive(Default)]
pub struct Causes {
    pods: Cache<Pods>,
    warnings: Cache<Warnings>,
}

impl Causes {
    /// Says why the object is not ready: by its Pods, or failing that by its warning Events.
    pub async fn of(&self, cluster: &Cluster, watched: &Watched, live: &Value) -> Vec<String> {
        let [pods, events] = causes::sources(&watched.subject.id);
        let unfinished = "status.phase!=Succeeded";
        let pods = list_cached(cluster, &self.pods, pods, unfinished, Pods::add).await;
        let found = pods.of(live);
        if !found.is_empty() {
            return found;
        }
        let warnings = list_cached(
            cluster,
            &self.warnings,
            events,
            "type=Warning",
            Warnings::add,
        )
        .await;
        Vec::from_iter(warnings.of(live))
    }
}

/// Lists a collection with a field selector and folds it by `add`, unless that was done just now.
async fn list_cached<T: Default>(
    cluster: &Cluster,
    cache: &Cache<T>,
    collection: Option<Target>,
    fields: &str,
    add: fn(&mut T, &Value),
) -> Rc<T> {
    let Some(collection) =
        collection.filter(|collection| cluster.permits(&Access::list(collection)))
    else {
        return Rc::default();
    };
    let slot = cache
        .borrow_mut()
        .entry(collection.clone())
        .or_default()
        .clone();
    let mut slot = slot.lock().await;
    if let Some((read, folded)) = slot.as_ref()
        && read.elapsed() < FRESH
    {
        return folded.clone();
    }
    let mut folded = T::default();
    cluster
        .with_short_timeout()
        .pages(&collection, Form::Whole)
        .with_fields(fields)
        .visit_all(|item| add(&mut folded, &item))
        .await
        .ok();
    let folded = Rc::new(folded);
    *slot = Some((Instant::now(), folded.clone()));
    folded
}

/// Finds the health of a Job that is deleted as soon as it ends. Only Events tell how it ended.
pub async fn of_expired_job(cluster: &Cluster, watched: &Watched, uid: Option<&str>) -> Health {
    let [_, collection] = causes::sources(&watched.subject.id);
    let mut events = Vec::new();
    let Some(collection) =
        collection.filter(|collection| cluster.permits(&Access::list(collection)))
    else {
        return unknown_end();
    };
    let fields = format!(
        "involvedObject.kind=Job,involvedObject.name={}",
        watched.target.name()
    );
    match cluster
        .pages(&collection, Form::Whole)
        .with_fields(&fields)
        .visit_all(|event| events.push(event))
        .await
    {
        Ok(()) => causes::of_expired_job(&events, uid).unwrap_or(Health::absent(
            "it does not exist, and no event says how it ended",
        )),
        Err(_) => unknown_end(),
    }
}

fn unknown_end() -> Health {
    Health::absent("it does not exist, and events, which would say how it ended, cannot be listed")
}
