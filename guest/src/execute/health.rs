//! Waits until an object is ready.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use applycrd_core::health::{GRACE, Health, LastChange, Rules, State, Watched};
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

/// How long an object may be unready before a log gets a line about it. Most are ready by then.
const QUIET: Duration = Duration::from_secs(30);

/// What the waits of one plan share.
pub struct HealthWaits<'a> {
    rules: &'a Rules,
    /// Whether something is pruned once the waits have passed.
    precedes_prune: bool,
    watcher: Watcher<'a>,
    /// The first object that has failed for good, after which the run cannot succeed.
    failed: OnceCell<Identity>,
    /// When each object was last seen ready, or `None` if it need never be read again.
    ready: RefCell<HashMap<Target, Option<Instant>>>,
    /// What this run's updates have changed, and when, until the object's wait takes that.
    changes: RefCell<HashMap<Target, (LastChange, Instant)>>,
}

impl<'a> HealthWaits<'a> {
    /// Prepares for waits that judge health by these rules.
    pub fn new(rules: &'a Rules, precedes_prune: bool) -> Self {
        Self {
            rules,
            precedes_prune,
            watcher: Watcher::new(rules),
            failed: OnceCell::new(),
            ready: RefCell::default(),
            changes: RefCell::default(),
        }
    }

    /// Records what an update has just changed, so that a wait can tell older reports from newer ones.
    pub fn note_update(&self, target: &Target, change: LastChange) {
        self.changes
            .borrow_mut()
            .insert(target.clone(), (change, Instant::now()));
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
        // The pods of a paused rollout may still use what the prune would take. A suspended Job has none.
        let is_stopped_midway = look.health.suspended_in == Some(State::Progressing);
        if is_stopped_midway && self.precedes_prune && !id.is("batch", "Job") {
            let problem = watched
                .subject
                .says(Severity::Failure, "is not ready, and holds back the prune");
            return Err(problem
                .cause(look.health.reason)
                .hint("resume it, or run without --prune"));
        }
        if look.health.is_ready() {
            if !self.was_ready(watched) {
                report::problems(caveat(watched, &look));
            }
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

    fn was_ready(&self, watched: &Watched) -> bool {
        self.ready.borrow().contains_key(&watched.target)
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

    /// What is known of the object's last change, and since when its controller has had time to report.
    fn last_change(&self, watched: &Watched, began: Instant) -> (LastChange, Instant) {
        if self.was_ready(watched) {
            return (LastChange::Answered, began);
        }
        let noted = self.changes.borrow_mut().remove(&watched.target);
        noted.unwrap_or((LastChange::Unknown, began))
    }

    /// Polls the object and reports each change of its health, until the wait is over.
    async fn last_look(
        &self,
        cluster: &Cluster,
        watched: &Watched,
        began: Instant,
    ) -> Result<Look, Problem> {
        let (last_change, changed_at) = self.last_change(watched, began);
        let was_ready = self.was_ready(watched);
        let mut progress = Progress::new(watched, was_ready);
        let mut since = began;
        let mut uid = None;
        loop {
            let look = self
                .watcher
                .look(cluster, watched, &last_change, since, uid)
                .await?;
            let is_late = began.elapsed() >= QUIET.min(cluster.timeout / 2);
            let must_end = self.failed.get().is_some() || began.elapsed() >= cluster.timeout;
            if look.is_ready_by_old_status && changed_at.elapsed() < GRACE && !must_end {
                let health = Health::progressing("its status is older than its last change");
                progress.show(&health, false);
            } else {
                progress.show(&look.health, is_late);
                if look.health.is_ready() || look.health.is_final || must_end {
                    return Ok(look);
                }
            }
            since = look.time;
            uid = look.uid;
        }
    }
}

/// The warning for an object that has passed without showing that it works.
fn caveat(watched: &Watched, look: &Look) -> Option<Problem> {
    let subject = &watched.subject;
    if look.health.suspended_in.is_some() {
        Some(
            subject
                .warning("is not waited for")
                .cause(&look.health.reason),
        )
    } else if look.is_ready_by_old_status {
        let warning = subject.warning("is ready by a status that is older than its last change");
        Some(
            warning.hint(
                "its controller may have nothing new to say; if in doubt, check that it runs",
            ),
        )
    } else {
        None
    }
}

/// Reports the course of one wait. Events and a terminal get each change. A log gets a line when the object
/// is late, one for each failure after that, and one when such an object is ready.
struct Progress<'a> {
    watched: &'a Watched,
    /// Whether an earlier wait has reported the object as ready.
    was_ready: bool,
    shown: Option<Health>,
    has_log_line: bool,
    waiting: Option<Waiting>,
}

impl<'a> Progress<'a> {
    fn new(watched: &'a Watched, was_ready: bool) -> Self {
        Self {
            watched,
            was_ready,
            shown: None,
            has_log_line: false,
            waiting: None,
        }
    }

    fn show(&mut self, health: &Health, is_late: bool) {
        let id = &self.watched.subject.id;
        if self.shown.is_none() && self.was_ready && health.is_ready() {
            return;
        }
        let has_changed = self.shown.as_ref() != Some(health);
        let goes_to_log = match health.state {
            State::Ready => self.has_log_line,
            State::Failed if self.has_log_line => has_changed,
            _ => is_late && !self.has_log_line,
        };
        if has_changed || goes_to_log {
            report::status(id, &self.watched.bundle, health, goes_to_log);
        }
        if has_changed && !health.is_ready() && !health.is_final {
            let what = format!("{} {}: {}", id.kind, id.namespaced_name(), health.reason);
            self.waiting = Some(Waiting::on(what));
        }
        self.has_log_line |= goes_to_log;
        self.shown = Some(health.clone());
    }
}
