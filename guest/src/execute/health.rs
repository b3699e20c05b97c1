//! Waits until an object is ready.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use applycrd_core::health::{Health, Rules, Watched};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::kinds::is_built_in;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;

use crate::cluster::Cluster;
use crate::observe::health::{Look, Watcher};
use crate::report;
use crate::report::Waiting;

/// A second look so soon after the first is left out.
const FRESH: Duration = Duration::from_secs(1);

/// What the waits of one plan share.
pub struct Waits<'a> {
    rules: &'a Rules,
    watcher: Watcher<'a>,
    /// Once one object has failed for good, the run cannot succeed.
    failed: OnceCell<Identity>,
    /// When each object was last seen ready, or none if that is for good.
    ready: RefCell<HashMap<Target, Option<Instant>>>,
}

impl<'a> Waits<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            watcher: Watcher::new(rules),
            failed: OnceCell::new(),
            ready: RefCell::default(),
        }
    }

    pub async fn until_ready(&self, cluster: &Cluster, watched: &Watched) -> Result<(), Problem> {
        let id = &watched.subject.id;
        let earlier = self.ready.borrow().get(&watched.target).copied();
        if earlier.is_some_and(|seen| {
            seen.is_none_or(|seen| seen.elapsed() < FRESH) || self.failed.get().is_some()
        }) {
            return Ok(());
        }
        // The apply of a CRD has waited for it already.
        if watched.is_known_to_exist
            && (!self.watcher.has_status(watched) || id.is_crd() && !self.rules.cover(id))
        {
            report::status(id, &Health::exists(), false);
            self.ready.borrow_mut().insert(watched.target.clone(), None);
            return Ok(());
        }
        self.watcher.watch(watched);
        let began = Instant::now();
        // Lets the waits that begin together share their first read.
        crate::cluster::time::sleep(Duration::from_millis(1)).await;
        let look = self.last_look(cluster, watched, began).await;
        self.watcher.forget(watched);
        let look = look.map_err(|problem| problem.stopping("wait for", &watched.subject))?;
        if look.health.is_ready() {
            self.ready.borrow_mut().insert(
                watched.target.clone(),
                Some(look.time).filter(|_| !id.is("batch", "Job")),
            );
            return Ok(());
        }
        let (verdict, hint) = match self.failed.get() {
            _ if look.health.is_final && id.is("batch", "Job") => {
                ("has failed", "mend the cause, delete the Job, and run the command again".into())
            }
            _ if look.health.is_final => ("has failed", "mend the cause, and run the command again".into()),
            Some(failed) => ("is not ready", format!("the wait ended early, since {failed} has failed")),
            None if id.is("apps", "StatefulSet") => (
                "is not ready",
                "mend the cause, or raise --timeout; an unready pod of an old revision must be deleted by hand".into(),
            ),
            None if !is_built_in(id.group()) => (
                "is not ready",
                "mend the cause, or raise --timeout; if it does work, say what ready means with --health-rules".into(),
            ),
            None => ("is not ready", "mend the cause, or raise --timeout".into()),
        };
        if look.health.is_final {
            self.failed.get_or_init(|| id.clone());
        }
        let health = self.watcher.explain(cluster, watched, look).await;
        report::status(id, &health, false);
        Err(watched
            .subject
            .says(Severity::Failure, verdict)
            .cause(health.reason)
            .hint(hint))
    }

    async fn last_look(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        began: Instant,
    ) -> Result<Look, Problem> {
        let (id, mut since, mut uid) = (&watched.subject.id, began, None);
        let mut shown = None::<(Health, Waiting)>;
        loop {
            let look = self.watcher.look(cluster, watched, since, uid).await?;
            let health = &look.health;
            let has_changed = shown.as_ref().is_none_or(|(shown, _)| shown != health);
            let is_repeat = shown.is_none()
                && health.is_ready()
                && self.ready.borrow().contains_key(&watched.target);
            if has_changed && !is_repeat {
                report::status(id, health, shown.is_some() || !health.is_ready());
            }
            if health.is_ready()
                || health.is_final
                || self.failed.get().is_some()
                || began.elapsed() >= cluster.timeout
            {
                return Ok(look);
            }
            if has_changed {
                shown = Some((
                    health.clone(),
                    Waiting::on(format!("{} {}: {}", id.kind, id.short(), health.reason)),
                ));
            }
            (since, uid) = (look.time, look.uid);
        }
    }
}
