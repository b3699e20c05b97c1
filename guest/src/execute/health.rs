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
pub struct HealthWaits<'a> {
    rules: &'a Rules,
    watcher: Watcher<'a>,
    /// The first object that has failed for good, after which the run cannot succeed.
    failed: OnceCell<Identity>,
    /// When each object was last seen ready, or `None` if it need never be read again.
    ready: RefCell<HashMap<Target, Option<Instant>>>,
}

impl<'a> HealthWaits<'a> {
    /// Prepares for waits that judge health by these rules.
    pub fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            watcher: Watcher::new(rules),
            failed: OnceCell::new(),
            ready: RefCell::default(),
        }
    }

    /// Waits until the object is ready. Fails if it or another object fails for good, or time is
    /// up.
    pub async fn until_ready(&self, cluster: &Cluster, watched: &Watched) -> Result<(), Problem> {
        let id = &watched.subject.id;
        if self.needs_no_new_look(watched) {
            return Ok(());
        }
        // The apply of a CRD has waited for it already.
        if watched.is_known_to_exist
            && (!self.watcher.has_status(watched)
                || id.is_crd() && !self.rules.of(&watched.bundle).cover(id))
        {
            report::status(id, &watched.bundle, &Health::exists(), false);
            self.ready.borrow_mut().insert(watched.target.clone(), None);
            return Ok(());
        }
        self.watcher.watch(watched);
        let began = Instant::now();
        // Lets the waits that begin together share their first read.
        crate::cluster::time::sleep(Duration::from_millis(1)).await;
        let look = self.last_look(cluster, watched, began).await;
        self.watcher.forget(watched);
        let look = look.map_err(|problem| problem.while_trying_to("wait for", &watched.subject))?;
        if look.health.is_ready() {
            // A Job that is complete stays so.
            let seen = if id.is("batch", "Job") {
                None
            } else {
                Some(look.time)
            };
            self.ready.borrow_mut().insert(watched.target.clone(), seen);
            return Ok(());
        }
        let verdict = if look.health.is_final {
            "has failed"
        } else {
            "is not ready"
        };
        let hint = self.hint(id, &look.health);
        if look.health.is_final {
            self.failed.get_or_init(|| id.clone());
        }
        let health = self.watcher.explain(cluster, watched, look).await;
        report::status(id, &watched.bundle, &health, false);
        Err(watched
            .subject
            .says(Severity::Failure, verdict)
            .cause(health.reason)
            .hint(hint))
    }

    /// Whether the object was seen ready before, and that still counts.
    fn needs_no_new_look(&self, watched: &Watched) -> bool {
        match self.ready.borrow().get(&watched.target) {
            None => false,
            Some(None) => true,
            Some(Some(seen)) => seen.elapsed() < FRESH || self.failed.get().is_some(),
        }
    }

    /// What to do about an object that did not become ready.
    fn hint(&self, id: &Identity, health: &Health) -> String {
        if health.is_final && id.is("batch", "Job") {
            "mend the cause, delete the Job, and run the command again".into()
        } else if health.is_final {
            "mend the cause, and run the command again".into()
        } else if let Some(failed) = self.failed.get() {
            format!("the wait ended early, since {failed} has failed")
        } else if id.is("apps", "StatefulSet") {
            "mend the cause, or raise --timeout; an unready pod of an old revision must be \
             deleted by hand"
                .into()
        } else if !is_built_in(id.group()) {
            "mend the cause, or raise --timeout; if it does work, say what ready means with \
             --health-rules"
                .into()
        } else {
            "mend the cause, or raise --timeout".into()
        }
    }

    /// Polls the object and reports each change of its health, until the wait is over.
    async fn last_look(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        began: Instant,
    ) -> Result<Look, Problem> {
        let id = &watched.subject.id;
        let mut since = began;
        let mut uid = None;
        let mut shown = None::<(Health, Waiting)>;
        loop {
            let look = self.watcher.look(cluster, watched, since, uid).await?;
            let health = &look.health;
            let has_changed = shown.as_ref().is_none_or(|(shown, _)| shown != health);
            let is_repeat = shown.is_none()
                && health.is_ready()
                && self.ready.borrow().contains_key(&watched.target);
            if has_changed && !is_repeat {
                report::status(
                    id,
                    &watched.bundle,
                    health,
                    shown.is_some() || !health.is_ready(),
                );
            }
            if health.is_ready()
                || health.is_final
                || self.failed.get().is_some()
                || began.elapsed() >= cluster.timeout
            {
                return Ok(look);
            }
            if has_changed {
                let waiting = Waiting::on(format!(
                    "{} {}: {}",
                    id.kind,
                    id.namespaced_name(),
                    health.reason
                ));
                shown = Some((health.clone(), waiting));
            }
            since = look.time;
            uid = look.uid;
        }
    }
}
