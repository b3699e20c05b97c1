//! Waits until an object is ready.

use std::cell::OnceCell;
use std::time::Instant;

use applycrd_core::health::{Health, Rules, Watched};
use applycrd_core::manifest::Identity;
use applycrd_core::problem::{Problem, Severity};

use crate::cluster::Cluster;
use crate::observe::health::{Look, Watcher};
use crate::report::{self, Waiting};

/// What the waits of one plan share.
pub struct Waits<'a> {
    rules: &'a Rules,
    watcher: Watcher<'a>,
    /// Once one object has failed for good, the run cannot succeed.
    failed: OnceCell<Identity>,
}

impl<'a> Waits<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, watcher: Watcher::new(rules), failed: OnceCell::new() }
    }

    pub async fn until_ready(&self, cluster: &Cluster, watched: &Watched) -> Result<(), Problem> {
        let id = &watched.subject.id;
        // The apply of a CRD has waited for it already.
        if watched.is_known_to_exist && (!self.watcher.has_status(watched) || id.is_crd() && !self.rules.cover(id)) {
            report::status(id, &Health::exists(), false);
            return Ok(());
        }
        self.watcher.watch(watched);
        let began = Instant::now();
        // Lets the waits that begin together share their first read.
        crate::cluster::time::sleep(std::time::Duration::from_millis(1)).await;
        let look = self.last_look(cluster, watched, began).await;
        self.watcher.forget(watched);
        let look = look.map_err(|problem| problem.stopping("wait for", &watched.subject))?;
        if look.health.is_ready() {
            return Ok(());
        }
        let (verdict, hint) = match self.failed.get() {
            _ if look.health.is_final => ("has failed", "mend the cause, and run the command again".into()),
            Some(failed) => ("is not ready", format!("the wait ended early, since {failed} has failed")),
            None => ("is not ready", "mend the cause, or raise --timeout".into()),
        };
        if look.health.is_final {
            self.failed.get_or_init(|| id.clone());
        }
        let health = self.watcher.explain(cluster, watched, look).await;
        report::status(id, &health, false);
        Err(watched.subject.says(Severity::Failure, verdict).cause(health.reason).hint(hint))
    }

    async fn last_look(&self, cluster: &Cluster, watched: &Watched, began: Instant) -> Result<Look, Problem> {
        let (id, mut since, mut uid) = (&watched.subject.id, began, None);
        let mut shown = None::<(Health, Waiting)>;
        loop {
            let look = self.watcher.look(cluster, watched, since, uid).await?;
            let health = &look.health;
            let has_changed = shown.as_ref().is_none_or(|(shown, _)| shown != health);
            if has_changed {
                report::status(id, health, shown.is_some() || !health.is_ready());
            }
            if health.is_ready() || health.is_final || self.failed.get().is_some() || began.elapsed() >= cluster.timeout
            {
                return Ok(look);
            }
            if has_changed {
                shown = Some((health.clone(), Waiting::on(format!("{} {}: {}", id.kind, id.short(), health.reason))));
            }
            (since, uid) = (look.time, look.uid);
        }
    }
}
