//! Rewrites every stored object at the storage version, and only then trims `status.storedVersions`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::crd::{Definition, Revision};
use applycrd_core::fields::ownership;
use applycrd_core::guards::upgrade;
use applycrd_core::guards::upgrade::stored::Evidence;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::{Problem, Subject, counted};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::plan::Migration;
use futures::StreamExt;
use serde_json::{Value, json};

use crate::backup::Occasion;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form};
use crate::observe::stored;
use crate::report::Waiting;
use crate::{backup, cluster, report};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const MAX_FAILURES_LISTED: usize = 100;
/// An injector or a second run may change the CRD once or twice. More than that will not stop by itself.
const MAX_PASSES: usize = 5;

pub struct Migrator<'a> {
    pub cluster: &'a Cluster,
    pub migration: &'a Migration,
    pub subject: &'a Subject,
    pub allow_unsafe: bool,
}

impl Migrator<'_> {
    async fn read(&self) -> Result<Value, Problem> {
        let live = self.cluster.get(&self.migration.crd, Form::Whole).await?;
        live.ok_or_else(|| Problem::failure("it no longer exists", "find out who deleted it"))
    }

    /// Returns the revision of the CRD that held throughout. One other than `judged` is judged first.
    pub async fn rewrite_stored(&self, judged: Option<&Revision>) -> Result<Revision, Problem> {
        for _ in 0..MAX_PASSES {
            let live = self.read().await?;
            let (crd, revision) = (Definition::of(&live), Revision::of(&live));
            if crd.storage() != self.migration.storage {
                return Err(Problem::failure(
                    "its storage version changed during the migration",
                    "run the command again",
                ));
            }
            let resource = crd.instances()?;
            let is_judged = judged == Some(&revision);
            if !is_judged {
                self.judge(stored::look(self.cluster, &crd, upgrade::migration_looks(&live)).await)?;
            }
            if self.cluster.backs_up() {
                backup::save(&self.migration.crd.resource, [live.clone()], Occasion::Change)?;
                backup::save_instances(self.cluster, &live, Occasion::Change).await?;
            }
            self.cluster.until_storing(&crd).await?;
            if is_judged && self.migration.follows_bridge && !self.allow_unsafe {
                self.judge(stored::look(self.cluster, &crd, upgrade::migration_looks(&live)).await.only_losses())?;
            }
            let count = self.rewrite_all(&resource, Some(&revision)).await?;
            let after = self.read().await?;
            if revision.has_same_spec(&Revision::of(&after)) {
                let (objects, preview) =
                    (counted(count, "object"), if self.cluster.dry_run { " (dry run)" } else { "" });
                report::note(format!("{}: {objects} rewritten at {}{preview}", crd.name, crd.storage()));
                return Ok(revision);
            }
            if let Some(problem) =
                upgrade::changed_under_migration(&live, &after, count).filter(|_| !self.cluster.dry_run)
            {
                return Err(problem);
            }
        }
        Err(keeps_changing())
    }

    fn judge(&self, evidence: Evidence) -> Result<(), Problem> {
        let state = format!("the CRD stores at {}, and storedVersions is as it was", self.migration.storage);
        report::all_but_one_error(evidence.problems(self.subject, "migrate", self.allow_unsafe))
            .map_err(|problem| problem.and_hint(state))
    }

    /// `rewritten` is the revision that the objects were rewritten under. Returns the one that results.
    pub async fn trim_stored_versions(&self, mut rewritten: Option<Revision>) -> Result<Revision, Problem> {
        let (mut poll, mut passes) = (Poll::new(self.cluster.timeout), 0);
        loop {
            let live = self.read().await?;
            if Definition::of(&live).stored_versions == [&*self.migration.storage] {
                return Ok(Revision::of(&live));
            }
            // Objects may have been stored at another version meanwhile, even if the CRD looks as it did.
            if Some(Revision::of(&live)) != rewritten {
                passes += 1;
                if passes == MAX_PASSES {
                    return Err(keeps_changing());
                }
                rewritten = Some(self.rewrite_stored(None).await?);
                poll = Poll::new(self.cluster.timeout);
                continue;
            }
            let expected = json!({"resourceVersion": live["metadata"]["resourceVersion"]});
            let patch = json!({"metadata": expected, "status": {"storedVersions": [self.migration.storage]}});
            match self.cluster.store_anew(&self.migration.crd.status(), &patch, Form::Whole).await {
                Ok(trimmed) => return Ok(Revision::of(&cluster::parse(&trimmed)?)),
                Err(error) if error.reason == Reason::Conflict && poll.again().await => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Rewrites only the objects whose `managedFields` name a version that is gone.
    pub async fn repair_ownership(&self) -> Result<(), Problem> {
        let crd = Definition::of(&self.read().await?);
        let Ok(resource) = crd.instances() else { return Ok(()) };
        if self.cluster.permits(&Access::list(&resource.all()))
            && let count @ 1.. = self.rewrite_all(&resource, None).await?
        {
            report::note(format!("{}: managedFields repaired in {}", crd.name, counted(count, "object")));
        }
        Ok(())
    }

    /// Under a revision, every object is rewritten, unless the CRD leaves that revision. Returns how many were.
    async fn rewrite_all(&self, resource: &Rc<Resource>, under: Option<&Revision>) -> Result<usize, Problem> {
        let (cluster, all, name) = (self.cluster, resource.all(), self.migration.crd.name());
        let mut pages = cluster.pages(&all, Form::Metadata);
        let (mut done, mut failed, mut failures, mut shown) = (0, 0, Vec::new(), Instant::now());
        loop {
            let _waiting = Waiting::on(format!("the migration of {name} ({done} rewritten)"));
            let mut page = Vec::new();
            if !pages
                .next(|object: Value| page.push((Identity::of(&object), self.patch_for(resource, &object))))
                .await?
            {
                break;
            }
            if let Some(revision) = under {
                let head = cluster.get(&self.migration.crd, Form::Metadata).await?.unwrap_or_default();
                if !revision.has_same_spec(&Revision::of(&head)) {
                    return Ok(done);
                }
            } else {
                page.retain(|(_, patch)| patch.is_some());
            }
            let tasks = page.into_iter().map(async |(id, patch)| (self.rewrite(resource.object(&id), patch).await, id));
            let mut results = std::pin::pin!(cluster.each(tasks));
            while let Some((result, id)) = results.next().await {
                match result {
                    Ok(exists) => done += usize::from(exists),
                    Err(error) => {
                        failed += 1;
                        if failed <= MAX_FAILURES_LISTED {
                            failures.push(format!("{}: {error}", id.short()));
                        }
                    }
                }
            }
            if shown.elapsed() > PROGRESS_EVERY {
                shown = Instant::now();
                report::note(format!("{name}: {done} rewritten so far"));
            }
        }
        if failed > 0 {
            let cause = format!("{} could not be rewritten:\n{}", counted(failed, "object"), failures.join("\n"));
            let state = if under.is_some() { "storedVersions is as it was; " } else { "" };
            return Err(Problem::failure(cause, format!("{state}mend these and run the command again")));
        }
        Ok(done)
    }

    /// None if the object's `managedFields` may stay as they are.
    fn patch_for(&self, resource: &Resource, object: &Value) -> Option<Value> {
        let is_retired = |version: &str| !self.migration.kept_versions.iter().any(|kept| kept == version);
        let fields = ownership::relabel(object, is_retired, &resource.api.api_version)?;
        Some(json!({"metadata": {"managedFields": fields, "resourceVersion": object["metadata"]["resourceVersion"]}}))
    }

    /// False if the object is gone. An empty patch makes the server store it anew, and cannot undo anyone's change.
    async fn rewrite(&self, target: Target, mut patch: Option<Value>) -> Result<bool, ApiError> {
        let poll = Poll::new(self.cluster.timeout);
        loop {
            match self.cluster.store_anew(&target, &patch.unwrap_or(json!({})), Form::Metadata).await {
                Ok(_) => return Ok(true),
                Err(error) if matches!(error.reason, Reason::Conflict | Reason::NotFound) && poll.again().await => {}
                Err(error) => return Err(error),
            }
            let Some(object) = self.cluster.find(&target, Form::Metadata).await? else { return Ok(false) };
            patch = self.patch_for(&target.resource, &object);
        }
    }
}

fn keeps_changing() -> Problem {
    Problem::failure(
        "its spec keeps changing during the migration",
        "stop whatever changes it, and run the command again",
    )
}
