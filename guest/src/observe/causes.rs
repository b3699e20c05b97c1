//! Reads pods and events to say why something is not ready. Whatever cannot be read costs only that detail.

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

/// Waits that end together share their reads.
const FRESH: Duration = Duration::from_secs(2);

type Cache<T> = RefCell<HashMap<Target, Rc<Mutex<Option<(Instant, Rc<T>)>>>>>;

#[derive(Default)]
pub struct Causes {
    pods: Cache<Pods>,
    warnings: Cache<Warnings>,
}

impl Causes {
    pub async fn of(&self, cluster: &Cluster, watched: &Watched, live: &Value) -> Vec<String> {
        let [pods, events] = causes::sources(&watched.subject.id);
        let found = folded(
            cluster,
            &self.pods,
            pods,
            "status.phase!=Succeeded",
            Pods::add,
        )
        .await
        .of(live);
        if !found.is_empty() {
            return found;
        }
        Vec::from_iter(
            folded(
                cluster,
                &self.warnings,
                events,
                "type=Warning",
                Warnings::add,
            )
            .await
            .of(live),
        )
    }
}

async fn folded<T: Default>(
    cluster: &Cluster,
    cache: &Cache<T>,
    all: Option<Target>,
    fields: &str,
    add: fn(&mut T, &Value),
) -> Rc<T> {
    let Some(all) = all.filter(|all| cluster.permits(&Access::list(all))) else {
        return Rc::default();
    };
    let slot = cache.borrow_mut().entry(all.clone()).or_default().clone();
    let mut slot = slot.lock().await;
    if let Some((_, folded)) = slot.as_ref().filter(|(read, _)| read.elapsed() < FRESH) {
        return folded.clone();
    }
    let mut folded = T::default();
    cluster
        .briefly()
        .pages(&all, Form::Whole)
        .with_fields(fields)
        .visit_all(|item| add(&mut folded, &item))
        .await
        .ok();
    slot.insert((Instant::now(), Rc::new(folded))).1.clone()
}

/// Only events tell how a Job ended that is deleted as soon as it does.
pub async fn of_expired_job(cluster: &Cluster, watched: &Watched, uid: Option<&str>) -> Health {
    let ([_, all], mut events) = (causes::sources(&watched.subject.id), Vec::new());
    let Some(all) = all.filter(|all| cluster.permits(&Access::list(all))) else {
        return unknown_end();
    };
    let fields = format!(
        "involvedObject.kind=Job,involvedObject.name={}",
        watched.target.name()
    );
    match cluster
        .pages(&all, Form::Whole)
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
