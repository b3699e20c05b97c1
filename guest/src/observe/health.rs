//! Looks at the health of many objects, with one list for each kind and namespace where that is cheaper.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::health;
use applycrd_core::health::{Declared, Health, Rules, State, Watched};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::kinds::is_built_in;
use applycrd_core::model::resource::{Resource, Target};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::causes;
use super::causes::Causes;
use super::kinds::crd_api;
use crate::cluster;
use crate::cluster::time::sleep;
use crate::cluster::{Cluster, Form};

type LazyDeclared = OnceCell<Option<Declared>>;

pub struct Watcher<'a> {
    rules: &'a Rules,
    collections: RefCell<HashMap<Target, Rc<Collection>>>,
    declared: RefCell<HashMap<Rc<Resource>, Rc<LazyDeclared>>>,
    causes: Causes,
}

/// The watched objects of one kind in one namespace.
#[derive(Default)]
struct Collection {
    names: RefCell<HashSet<String>>,
    last: Mutex<Option<Round>>,
}

/// One reading of all of them.
struct Round {
    began: Instant,
    first_began: Instant,
    /// With how many names a list was last found too long, or not allowed.
    unlisted_with: usize,
    answers: HashMap<String, Result<Option<Bytes>, ApiError>>,
}

/// One object's health at one time.
pub struct Look {
    pub health: Health,
    /// When the read began.
    pub time: Instant,
    /// The next look needs it if the object has gone by then.
    pub uid: Option<String>,
    live: Option<Bytes>,
}

impl<'a> Watcher<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let (collections, declared, causes) = Default::default();
        Self {
            rules,
            collections,
            declared,
            causes,
        }
    }

    fn collection(&self, watched: &Watched) -> Rc<Collection> {
        self.collections
            .borrow_mut()
            .entry(watched.target.collection())
            .or_default()
            .clone()
    }

    /// Whether there is more to know than that it exists.
    pub fn has_status(&self, watched: &Watched) -> bool {
        let id = &watched.subject.id;
        health::has_status(id) || !is_built_in(id.group()) || self.rules.cover(id)
    }

    /// From now on it is read along with the others of its collection.
    pub fn watch(&self, watched: &Watched) {
        self.collection(watched)
            .names
            .borrow_mut()
            .insert(watched.target.name().into());
    }

    pub fn forget(&self, watched: &Watched) {
        self.collection(watched)
            .names
            .borrow_mut()
            .remove(watched.target.name());
    }

    /// By a read that began after `since`. The object must be watched.
    pub async fn look(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        since: Instant,
        uid: Option<String>,
    ) -> Result<Look, ApiError> {
        let (time, answer) = self.read(cluster, watched, since).await;
        let Some(json) = answer? else {
            let health = match watched.expires {
                true => causes::of_expired_job(cluster, watched, uid.as_deref()).await,
                false => Health::absent("it does not exist"),
            };
            return Ok(Look {
                health,
                time,
                uid,
                live: None,
            });
        };
        let cell = self
            .declared
            .borrow_mut()
            .entry(watched.target.resource.clone())
            .or_default()
            .clone();
        let declared = cell.get_or_init(|| declared(cluster, watched)).await;
        let live: Value = cluster::parse(&json)?;
        let mut health = health::judge(&watched.subject.id, &live, declared.as_ref(), self.rules);
        if health.state == State::Progressing
            && !self.rules.cover(&watched.subject.id)
            && waits_for_consumer(cluster, watched, &live).await
        {
            health = Health::ready("it waits for its first consumer");
        }
        Ok(Look {
            health,
            time,
            uid: live["metadata"]["uid"].as_str().map(Into::into),
            live: Some(json),
        })
    }

    /// The same health, with a line for each cause that pods and events give.
    pub async fn explain(&self, cluster: &Cluster, watched: &Watched, look: Look) -> Health {
        let Some(json) = look.live.filter(|_| !look.health.is_ready()) else {
            return look.health;
        };
        let causes = self
            .causes
            .of(cluster, watched, &cluster::parse(&json).unwrap_or_default())
            .await;
        Health {
            reason: [vec![look.health.reason], causes].concat().join("\n"),
            ..look.health
        }
    }

    async fn read(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        since: Instant,
    ) -> (Instant, Result<Option<Bytes>, ApiError>) {
        let (collection, name) = (self.collection(watched), watched.target.name());
        let mut last = collection.last.lock().await;
        if let Some(round) = &*last {
            if let Some(answer) = round.answers.get(name).filter(|_| round.began > since) {
                return (round.began, answer.clone());
            }
            // An object's first look may be its last, so it need not wait as long.
            let waited = round.first_began.elapsed();
            let pause = if round.answers.contains_key(name) {
                pause(waited)
            } else {
                pause(waited).min(waited / 4)
            };
            sleep(pause.saturating_sub(round.began.elapsed())).await;
        }
        let (began, names, all) = (
            Instant::now(),
            collection.names.borrow().clone(),
            watched.target.collection(),
        );
        let (first_began, mut unlisted_with) = last
            .take()
            .map_or((began, 0), |round| (round.first_began, round.unlisted_with));
        let form = if self.has_status(watched) {
            Form::Whole
        } else {
            Form::Metadata
        };
        let mut found = HashMap::new();
        let keep = async |name, json| _ = found.insert(name, json);
        let listed = if names.len() > 2 * unlisted_with {
            cluster.gather(&all, &names, form, keep).await
        } else {
            Ok(false)
        };
        let answers = match listed {
            Ok(true) => names
                .into_iter()
                .map(|name| (name.clone(), Ok(found.remove(&name))))
                .collect(),
            Err(error) => names
                .into_iter()
                .map(|name| (name, Err(error.clone())))
                .collect(),
            Ok(false) => {
                unlisted_with = unlisted_with.max(names.len());
                let get = async |name: String| {
                    (
                        name.clone(),
                        cluster
                            .get_json_if_served(
                                &Target {
                                    name: Some(name),
                                    ..all.clone()
                                },
                                form,
                            )
                            .await,
                    )
                };
                cluster
                    .all(names.into_iter().map(get))
                    .await
                    .into_iter()
                    .collect()
            }
        };
        (
            began,
            last.insert(Round {
                began,
                first_began,
                unlisted_with,
                answers,
            })
            .answers[name]
                .clone(),
        )
    }
}

/// Between two rounds: under a second for the first minute, and then up to five.
fn pause(waited: Duration) -> Duration {
    let longest = (waited / 60).clamp(Duration::from_secs(1), Duration::from_secs(5));
    (waited / 4).clamp(Duration::from_millis(100), longest)
}

async fn declared(cluster: &Cluster, watched: &Watched) -> Option<Declared> {
    let resource =
        Some(&watched.target.resource).filter(|resource| !is_built_in(&resource.api.group))?;
    let has_version = |crd: &&applycrd_core::input::manifest::Object| {
        crd.defines
            .as_ref()
            .is_some_and(|crd| crd.serves(&resource.api.version))
    };
    let live = async {
        let crd = crd_api(cluster, "v1").await.ok()?.named(&resource.name());
        if cluster.permits(&Access::get(&crd)) {
            cluster.get_if_served(&crd, Form::Whole).await.ok()?
        } else {
            None
        }
    };
    let crd = match watched.crd.as_ref().filter(has_version) {
        Some(crd) => Some(crd.value()),
        None => live.await,
    };
    crd.map(|crd| Declared::of(&crd, &resource.api.version))
        .or((!resource.has_status).then(Declared::nothing))
}

async fn waits_for_consumer(cluster: &Cluster, watched: &Watched, live: &Value) -> bool {
    let name = live["spec"]["storageClassName"]
        .as_str()
        .filter(|_| watched.subject.id.is("", "PersistentVolumeClaim"));
    let Some(class) = name.map(|name| Resource::storage_classes().named(name)) else {
        return false;
    };
    let may_read = class.id().is_addressable() && cluster.permits(&Access::get(&class));
    may_read
        && cluster
            .get_if_served(&class, Form::Whole)
            .await
            .is_ok_and(|class| health::waits_for_consumer(live, &class.unwrap_or_default()))
}
