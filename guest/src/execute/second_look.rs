//! Reads the cluster and runs the deletion guard again just before each delete. Deletes whose turn
//! comes together share one such look.

use std::cell::RefCell;
use std::time::Instant;

use applycrd_core::guards::deletion::{Age, Fate, Judged, Progress, Reuse};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::LiveObject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::sync::Mutex;

use crate::cluster::{Cluster, Form, Head};
use crate::observe::cascade;

/// How often one object is checked at most. An object that changes after each of so many looks will
/// not stop by itself.
const MOST_LOOKS: usize = 5;

/// The repeated check of one plan's deletes.
pub struct SecondLook<'a> {
    planned: &'a Judged,
    progress: RefCell<Progress<'a>>,
    /// Locked for as long as a look takes.
    latest: Mutex<Option<Look>>,
}

/// One reading of the cluster, with the guard's verdict on it.
struct Look {
    judged: Judged,
    began: Instant,
    /// When the kinds that hold data were last listed.
    data_kinds: Span,
    /// When every kind was last listed.
    all_kinds: Span,
}

#[derive(Clone, Copy)]
struct Span {
    began: Instant,
    ended: Instant,
}

impl Span {
    fn age(self) -> Age {
        Age {
            since: self.ended.elapsed(),
            took: self.ended - self.began,
        }
    }
}

impl<'a> SecondLook<'a> {
    /// Starts from the deletes as they were planned.
    pub fn new(planned: &'a Judged) -> Self {
        Self {
            planned,
            progress: RefCell::new(Progress::new(planned)),
            latest: Mutex::new(None),
        }
    }

    /// Returns the guard's verdict on an object now, and its metadata as it is after the look.
    /// Returns `None` if it is gone or replaced.
    pub async fn fate(
        &self,
        cluster: &Cluster,
        object: &LiveObject,
    ) -> Result<Option<(Fate, ObjectMeta)>, Problem> {
        self.progress.borrow_mut().start_turn(object);
        let mut needs_own_look = object.is_container();
        for _ in 0..MOST_LOOKS {
            let fate = self.judge(cluster, object, needs_own_look).await?;
            let Some(metadata) = current_metadata(cluster, object).await? else {
                return Ok(None);
            };
            let has_changed = self
                .progress
                .borrow_mut()
                .update(LiveObject::new(&object.target.resource, metadata.clone()));
            if !has_changed {
                return Ok(Some((fate, metadata)));
            }
            needs_own_look = true;
        }
        Err(Problem::failure(
            "its metadata keeps changing",
            "stop whatever changes it, and run the command again",
        ))
    }

    /// Returns the verdict of a look that begins now or later. When many objects are deleted, a
    /// recent look may do.
    async fn judge(
        &self,
        cluster: &Cluster,
        object: &LiveObject,
        needs_own_look: bool,
    ) -> Result<Fate, Problem> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        let mut reuse = Reuse::Nothing;
        if let Some(look) = latest.as_ref() {
            reuse = self
                .progress
                .borrow()
                .reuse(look.data_kinds.age(), look.all_kinds.age());
            if look.began >= asked || (reuse == Reuse::AllLists && !needs_own_look) {
                return Ok(look.judged.verdict.fate(object));
            }
        }
        let look = self.look(cluster, latest.as_ref(), reuse).await?;
        Ok(latest.insert(look).judged.verdict.fate(object))
    }

    async fn look(
        &self,
        cluster: &Cluster,
        earlier: Option<&Look>,
        reuse: Reuse,
    ) -> Result<Look, Problem> {
        let began = Instant::now();
        let surroundings = &earlier
            .map_or(self.planned, |look| &look.judged)
            .cascade
            .surroundings;
        let mut cascade = self.progress.borrow().cascade(surroundings, reuse);
        cascade::observe(cluster, &mut cascade, began).await?;
        let judged = Judged::new(cascade, self.planned.consent, cluster);
        let now = Span {
            began,
            ended: Instant::now(),
        };
        let (data_kinds, all_kinds) = match (earlier, reuse) {
            (Some(earlier), Reuse::AllLists) => (earlier.data_kinds, earlier.all_kinds),
            (Some(earlier), Reuse::AllButDataKinds) => (now, earlier.all_kinds),
            _ => (now, now),
        };
        Ok(Look {
            judged,
            began,
            data_kinds,
            all_kinds,
        })
    }

    /// Notes how the delete of an object ended.
    pub fn ended(&self, object: &LiveObject, is_deleted: bool) {
        let mut progress = self.progress.borrow_mut();
        if is_deleted {
            progress.deleted(object)
        } else {
            progress.spare(object)
        }
    }

    /// The members of the set that were to be deleted, and stay.
    pub fn spared_members(&self, set_id: &str) -> Vec<Identity> {
        self.progress.borrow().spared_members(set_id)
    }
}

/// The object's metadata now. None if it is gone, or replaced by another of its name.
pub async fn current_metadata(
    cluster: &Cluster,
    object: &LiveObject,
) -> Result<Option<ObjectMeta>, ApiError> {
    let head: Option<Head> = cluster
        .get_or_prove_absent(&object.target, Form::Metadata)
        .await?;
    Ok(head
        .map(|head| head.metadata)
        .filter(|live| live.uid.as_deref().unwrap_or_default() == object.uid))
}
