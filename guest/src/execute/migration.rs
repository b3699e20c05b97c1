//! Rewrites every stored object at the storage version, and only then trims `status.storedVersions`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::crd::{Definition, Revision};
use applycrd_core::guards::upgrade;
use applycrd_core::guards::upgrade::stored::Evidence;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::Reason;
use applycrd_core::model::problem::{Problem, Subject, counted};
use applycrd_core::model::resource::Resource;
use applycrd_core::plan::Migration;
use applycrd_core::plan::request::Request;
use futures::StreamExt;
use serde_json::Value;

use super::sender::Sender;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form};
use crate::observe::stored;
use crate::report::Waiting;
use crate::write::{Outlet, Unwritten};
use crate::{cluster, report};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const MAX_FAILURES_LISTED: usize = 100;
/// An injector or a second run may change the CRD once or twice. More than that will not stop by itself.
const MAX_PASSES: usize = 5;

pub struct Migrator<'a> {
    pub cluster: &'a Cluster,
    pub sender: &'a Sender<'a>,
    pub migration: &'a Migration,
    pub subject: &'a Subject,
    pub allow_unsafe: bool,
}

/// Which objects one pass patches.
#[derive(Clone, Copy)]
enum Pass<'a> {
    /// All objects of this live CRD, for as long as it has this revision.
    Rewrite(&'a Rc<Value>, &'a Revision),
    /// Those whose `managedFields` name a version that is gone.
    Repair,
}

impl Migrator<'_> {
    async fn read(&self) -> Result<Rc<Value>, Problem> {
        let live = self
            .cluster
            .get_if_served(&self.migration.crd, Form::Whole)
            .await?;
        live.map(Rc::new)
            .ok_or_else(|| Problem::failure("it no longer exists", "find out who deleted it"))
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
                self.judge(
                    stored::look(self.cluster, &crd, upgrade::migration_looks(&live)).await,
                )?;
            }
            self.cluster.until_storing(&crd).await?;
            if is_judged && self.migration.follows_bridge && !self.allow_unsafe {
                self.judge(
                    stored::look(self.cluster, &crd, upgrade::migration_looks(&live))
                        .await
                        .only_losses(),
                )?;
            }
            let count = self
                .patch_all(&resource, Pass::Rewrite(&live, &revision))
                .await?;
            let after = self.read().await?;
            if revision.has_same_spec(&Revision::of(&after)) {
                let (objects, preview) = (
                    counted(count, "object"),
                    if !self.cluster.mode.is_live() {
                        " (dry run)"
                    } else {
                        ""
                    },
                );
                report::note(format!(
                    "{}: {objects} rewritten at {}{preview}",
                    crd.name,
                    crd.storage()
                ));
                return Ok(revision);
            }
            if let Some(problem) = upgrade::changed_under_migration(&live, &after, count)
                .filter(|_| self.cluster.mode.is_live())
            {
                return Err(problem);
            }
        }
        Err(keeps_changing())
    }

    fn judge(&self, evidence: Evidence) -> Result<(), Problem> {
        let state = format!(
            "the CRD stores at {}, and storedVersions is as it was",
            self.migration.storage
        );
        report::all_but_one_error(evidence.problems(self.subject, "migrate", self.allow_unsafe))
            .map_err(|problem| problem.and_hint(state))
    }

    /// `rewritten` is the revision that the objects were rewritten under. Returns the one that results.
    pub async fn trim_stored_versions(
        &self,
        mut rewritten: Option<Revision>,
    ) -> Result<Revision, Problem> {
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
            match self
                .sender
                .send(self.cluster, &self.migration.trim_stored_versions(&live))
                .await?
                .result
            {
                Ok(trimmed) => return Ok(Revision::of(&cluster::parse(&trimmed.body)?)),
                Err(error) if error.reason == Reason::Conflict && poll.again().await => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Rewrites only the objects whose `managedFields` name a version that is gone.
    pub async fn repair_ownership(&self) -> Result<(), Problem> {
        let crd = Definition::of(&*self.read().await?);
        let Ok(resource) = crd.instances() else {
            return Ok(());
        };
        if self.cluster.permits(&Access::list(&resource.all()))
            && let count @ 1.. = self.patch_all(&resource, Pass::Repair).await?
        {
            report::note(format!(
                "{}: managedFields repaired in {}",
                crd.name,
                counted(count, "object")
            ));
        }
        Ok(())
    }

    /// Returns how many objects were patched.
    async fn patch_all(&self, resource: &Rc<Resource>, pass: Pass<'_>) -> Result<usize, Problem> {
        let (cluster, all, name) = (self.cluster, resource.all(), self.migration.crd.name());
        let mut pages = cluster.pages(&all, Form::Metadata);
        let (mut done, mut failed, mut failures, mut shown) = (0, 0, Vec::new(), Instant::now());
        loop {
            let _waiting = Waiting::on(format!("the migration of {name} ({done} rewritten)"));
            let mut page = Vec::new();
            if !pages
                .next(|object: Value| page.extend(self.request(resource, &object, pass)))
                .await?
            {
                break;
            }
            if let Pass::Rewrite(_, revision) = pass {
                let head = cluster
                    .get_if_served(&self.migration.crd, Form::Metadata)
                    .await?
                    .unwrap_or_default();
                if !revision.has_same_spec(&Revision::of(&head)) {
                    return Ok(done);
                }
            }
            let tasks = page
                .into_iter()
                .map(async |request| (request.target.id(), self.patch(request, pass).await));
            let mut results = std::pin::pin!(cluster.each(tasks));
            while let Some((id, result)) = results.next().await {
                match result {
                    Ok(exists) => done += usize::from(exists),
                    Err(Unwritten::Stopped(problem)) => return Err(problem),
                    Err(Unwritten::Rejected(error)) => {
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
            let cause = format!(
                "{} could not be rewritten:\n{}",
                counted(failed, "object"),
                failures.join("\n")
            );
            let state = if matches!(pass, Pass::Rewrite(..)) {
                "storedVersions is as it was; "
            } else {
                ""
            };
            return Err(Problem::failure(
                cause,
                format!("{state}mend these and run the command again"),
            ));
        }
        Ok(done)
    }

    /// None if the pass leaves this object alone.
    fn request(&self, resource: &Rc<Resource>, object: &Value, pass: Pass<'_>) -> Option<Request> {
        match pass {
            Pass::Rewrite(crd, _) => Some(self.migration.rewrite(resource, object, crd)),
            Pass::Repair => self.migration.repair(resource, object),
        }
    }

    /// Sends the request, and a new one for as long as others are faster. False if the object is gone.
    async fn patch(&self, mut request: Request, pass: Pass<'_>) -> Result<bool, Unwritten> {
        let (poll, target) = (Poll::new(self.cluster.timeout), request.target.clone());
        loop {
            match self.sender.send(self.cluster, &request).await?.result {
                Ok(_) => return Ok(true),
                Err(error)
                    if matches!(error.reason, Reason::Conflict | Reason::NotFound)
                        && poll.again().await => {}
                Err(error) => return Err(error.into()),
            }
            let Some(object) = self
                .cluster
                .get_or_prove_absent(&target, Form::Metadata)
                .await?
            else {
                return Ok(false);
            };
            let Some(next) = self.request(&target.resource, &object, pass) else {
                return Ok(true);
            };
            request = next;
        }
    }
}

fn keeps_changing() -> Problem {
    Problem::failure(
        "its spec keeps changing during the migration",
        "stop whatever changes it, and run the command again",
    )
}
