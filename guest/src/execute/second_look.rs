//! Runs the observer and the judge again just before each delete. Deletes whose turn comes together share one look.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use applycrd_core::guards::deletion;
use applycrd_core::guards::deletion::{Fate, Judged, Progress};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::LiveObject;
use tokio::sync::Mutex;

use crate::cluster::Cluster;
use crate::observe::cascade;

pub struct SecondLook<'a> {
    planned: &'a Judged,
    progress: RefCell<Progress<'a>>,
    /// Locked for as long as a look takes.
    latest: Mutex<Option<Look>>,
}

struct Look {
    judged: Judged,
    time: Span,
    /// Of the last look that listed every kind.
    all_kinds: Span,
}

#[derive(Clone, Copy)]
struct Span {
    began: Instant,
    took: Duration,
}

impl Span {
    /// The time since it ended.
    fn age(self) -> Duration {
        self.began.elapsed().saturating_sub(self.took)
    }
}

impl<'a> SecondLook<'a> {
    pub fn new(planned: &'a Judged) -> Self {
        Self { planned, progress: RefCell::new(Progress::new(planned)), latest: Mutex::new(None) }
    }

    /// What the judge says now about an object that was just read as `live`.
    pub async fn fate(&self, cluster: &Cluster, live: LiveObject) -> Result<Fate, Problem> {
        let needs_own_look = self.progress.borrow_mut().begin(live.clone());
        let turn_came = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(Look { judged, time, .. }) = latest.as_ref() {
            let may_reuse = !needs_own_look && self.progress.borrow().may_reuse_look(time.age(), time.took);
            if time.began >= turn_came || may_reuse {
                return Ok(judged.verdict.fate(&live));
            }
        }
        let look = self.look(cluster, latest.as_ref()).await?;
        Ok(latest.insert(look).judged.verdict.fate(&live))
    }

    async fn look(&self, cluster: &Cluster, earlier: Option<&Look>) -> Result<Look, Problem> {
        let began = Instant::now();
        let reused = earlier.filter(|look| deletion::may_reuse_lists(look.all_kinds.age(), look.all_kinds.took));
        let mut cascade = self.progress.borrow().cascade(reused.map(|look| &look.judged.cascade.surroundings));
        cascade::observe(cluster, &mut cascade, began).await?;
        let judged = Judged::new(cascade, self.planned.consent, cluster);
        let time = Span { began, took: began.elapsed() };
        Ok(Look { judged, time, all_kinds: reused.map_or(time, |look| look.all_kinds) })
    }

    /// Notes how the delete of an object ended.
    pub fn ended(&self, object: &LiveObject, is_deleted: bool) {
        let mut progress = self.progress.borrow_mut();
        if is_deleted { progress.deleted(object) } else { progress.spare(object) }
    }

    /// The members of the set that were to be deleted, and stay.
    pub fn spared_members(&self) -> Vec<Identity> {
        self.progress.borrow().spared_members()
    }
}
