//! Looks at the health of many objects, with one list for each kind and namespace where that is
//! cheaper.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use applycrd_core::health;
use applycrd_core::health::{Declared, Health, LastChange, Rules, State, Watched};
use applycrd_core::input::manifest::Object;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::kinds::is_built_in;
use applycrd_core::model::resource::{Resource, Target};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::causes::Causes;
use super::kinds::live_crd;
use super::{causes, terminating};
use crate::cluster;
use crate::cluster::time::sleep;
use crate::cluster::{Cluster, Form};

type LazyDeclared = OnceCell<Option<Declared>>;

/// Polls the health of objects. Those of one kind and namespace are read together.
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
    /// The verdict on the object.
    pub health: Health,
    /// Whether the object is ready only by a status that may be older than its last change.
    pub is_ready_by_old_status: bool,
    /// When the read began.
    pub time: Instant,
    /// The object's UID, which the next look needs if the object has gone by then.
    pub uid: Option<String>,
    live: Option<Bytes>,
}

impl<'a> Watcher<'a> {
    /// Makes a watcher that judges health by these rules, and watches nothing yet.
    pub fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            collections: RefCell::default(),
            declared: RefCell::default(),
            causes: Causes::default(),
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
        health::has_status(id)
            || !is_built_in(id.group())
            || self.rules.of(&watched.bundle).cover(id)
    }

    /// Has the object read along with the others of its collection from now on.
    pub fn watch(&self, watched: &Watched) {
        self.collection(watched)
            .names
            .borrow_mut()
            .insert(watched.target.name().into());
    }

    /// Stops reading the object along with the others.
    pub fn forget(&self, watched: &Watched) {
        self.collection(watched)
            .names
            .borrow_mut()
            .remove(watched.target.name());
    }

    /// Judges the object's health by a read that began after `since`. The object must be watched.
    pub async fn look(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        last_change: &LastChange,
        since: Instant,
        uid: Option<String>,
    ) -> Result<Look, ApiError> {
        let (time, answer) = self.read(cluster, watched, since).await;
        let Some(json) = answer? else {
            let health = if watched.expires {
                causes::of_expired_job(cluster, watched, uid.as_deref()).await
            } else {
                Health::absent("it does not exist")
            };
            return Ok(Look {
                health,
                is_ready_by_old_status: false,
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
        let mut health = health::judge(
            &watched.subject.id,
            &live,
            declared.as_ref(),
            self.rules.of(&watched.bundle),
        );
        if health.state == State::Progressing
            && !self.rules.of(&watched.bundle).cover(&watched.subject.id)
            && waits_for_consumer(cluster, watched, &live).await
        {
            health = Health::ready("it waits for its first consumer");
        }
        let id = &watched.subject.id;
        let is_ready_by_old_status = health.is_ready()
            && health.suspended_in.is_none()
            && last_change.is_ready_by_old_status(id, &live, declared.as_ref(), SystemTime::now());
        Ok(Look {
            health: last_change.keep_waiting_if_failure_is_old(id, &live, health),
            is_ready_by_old_status,
            time,
            uid: live["metadata"]["uid"].as_str().map(Into::into),
            live: Some(json),
        })
    }

    /// Returns the look's health, with a line for each cause that other objects give.
    pub async fn explain(&self, cluster: &Cluster, watched: &Watched, look: Look) -> Health {
        if look.health.is_ready() {
            return look.health;
        }
        let Some(json) = look.live else {
            return look.health;
        };
        let live: Value = cluster::parse(&json).unwrap_or_default();
        let mut causes = self.causes.of(cluster, watched, &live).await;
        causes.extend(terminating::contents(cluster, &live).await);
        Health {
            reason: [vec![look.health.reason], causes].concat().join("\n"),
            ..look.health
        }
    }

    /// Returns the object from a round of reads that began after `since`, and when that round
    /// began.
    async fn read(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        since: Instant,
    ) -> (Instant, Result<Option<Bytes>, ApiError>) {
        let collection = self.collection(watched);
        let name = watched.target.name();
        let mut last = collection.last.lock().await;
        if let Some(round) = &*last {
            if let Some(answer) = round.answers.get(name)
                && round.began > since
            {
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
        let names = collection.names.borrow().clone();
        let round = self.read_round(cluster, watched, names, last.take()).await;
        let round = last.insert(round);
        (round.began, round.answers[name].clone())
    }

    /// Reads the objects of these names in the collection of `watched`, by a list or else by gets.
    async fn read_round(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        names: HashSet<String>,
        previous: Option<Round>,
    ) -> Round {
        let began = Instant::now();
        let collection = watched.target.collection();
        let first_began = previous.as_ref().map_or(began, |round| round.first_began);
        let mut unlisted_with = previous.map_or(0, |round| round.unlisted_with);
        // The status of a terminating Namespace says what holds it.
        let form = if self.has_status(watched) || watched.subject.id.is_namespace() {
            Form::Whole
        } else {
            Form::Metadata
        };
        let mut found = HashMap::new();
        let keep = async |name, json| {
            found.insert(name, json);
        };
        let listed = if names.len() > 2 * unlisted_with {
            cluster
                .get_by_listing(&collection, &names, form, keep)
                .await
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
                let gets = names.into_iter().map(async |name: String| {
                    let target = Target {
                        name: Some(name.clone()),
                        ..collection.clone()
                    };
                    (name, cluster.get_json_if_served(&target, form).await)
                });
                cluster.run_all(gets).await.into_iter().collect()
            }
        };
        Round {
            began,
            first_began,
            unlisted_with,
            answers,
        }
    }
}

/// How long to sleep between two rounds: under a second for the first minute, and then up to five.
fn pause(waited: Duration) -> Duration {
    let longest = (waited / 60).clamp(Duration::from_secs(1), Duration::from_secs(5));
    (waited / 4).clamp(Duration::from_millis(100), longest)
}

/// What a custom resource's CRD declares about its status. The CRD is the input's if that serves
/// the version, and otherwise the cluster's.
async fn declared(cluster: &Cluster, watched: &Watched) -> Option<Declared> {
    let resource = &watched.target.resource;
    if is_built_in(&resource.api.group) {
        return None;
    }
    let version = &resource.api.version;
    let has_version = |crd: &Object| crd.defines.as_ref().is_some_and(|crd| crd.serves(version));
    let crd = match &watched.crd {
        Some(crd) if has_version(crd) => Some(crd.value()),
        _ => live_crd(cluster, resource).await,
    };
    match crd {
        Some(crd) => Some(Declared::of(&crd, version)),
        None if resource.has_status => None,
        None => Some(Declared::nothing()),
    }
}

/// Whether this is a PersistentVolumeClaim that its StorageClass binds only once a Pod uses it.
async fn waits_for_consumer(cluster: &Cluster, watched: &Watched, live: &Value) -> bool {
    if !watched.subject.id.is("", "PersistentVolumeClaim") {
        return false;
    }
    let Some(name) = health::storage_class(live) else {
        return false;
    };
    let class = Resource::storage_classes().named(name);
    if !class.id().is_addressable() || !cluster.permits(&Access::get(&class)) {
        return false;
    }
    match cluster.get_if_served(&class, Form::Whole).await {
        Ok(class) => health::waits_for_consumer(live, &class.unwrap_or_default()),
        Err(_) => false,
    }
}
