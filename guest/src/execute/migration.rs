//! Rewrites every stored object at the storage version, and only then trims
//! `status.storedVersions`.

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
use applycrd_core::plan::request::{Request, migration};
use futures::StreamExt;
use serde_json::Value;

use super::agreement;
use super::sender::Sender;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form};
use crate::observe::stored;
use crate::report::Waiting;
use crate::write::{RequestSink, WriteError};
use crate::{cluster, report};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
const MAX_FAILURES_LISTED: usize = 100;
/// How often a migration starts over at most. An injector or a second run may change the CRD once
/// or twice. More than that will not stop by itself.
const MAX_PASSES: usize = 5;

/// Performs the steps of one CRD's storage migration.
pub struct Migrator<'a> {
    /// The handle for reads.
    pub cluster: &'a Cluster,
    /// Sends the patches.
    pub sender: &'a Sender<'a>,
    /// The migration as it was planned.
    pub migration: &'a Migration,
    /// How messages name the CRD.
    pub subject: &'a Subject,
    /// Whether the user accepts that a rewrite may lose data.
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

    /// Rewrites every object at the storage version, and returns the revision of the CRD that held
    /// throughout. A revision other than `judged` is checked for data loss first.
    pub async fn rewrite_stored(&self, judged: Option<&Revision>) -> Result<Revision, Problem> {
        for _ in 0..MAX_PASSES {
            let live = self.read().await?;
            let crd = Definition::of(&live);
            let revision = Revision::of(&live);
            if crd.storage() != self.migration.storage {
                return Err(Problem::failure(
                    "its storage version changed during the migration",
                    "run the command again",
                ));
            }
            let resource = crd.instance_resource()?;
            let is_judged = judged == Some(&revision);
            if !is_judged {
                self.judge(self.evidence(&crd, &live).await)?;
            }
            self.cluster.until_storage_version(&crd).await?;
            if is_judged && self.migration.follows_bridge && !self.allow_unsafe {
                self.judge(self.evidence(&crd, &live).await.only_losses())?;
            }
            let probed = agreement::until_servers_agree(self, &resource, &live).await?;
            let rewritten = self
                .patch_all(&resource, Pass::Rewrite(&live, &revision))
                .await?;
            let after = self.read().await?;
            if revision.has_same_spec(&Revision::of(&after)) {
                let objects = counted(rewritten, "object");
                let preview = if self.cluster.mode.is_live() {
                    ""
                } else {
                    " (dry run)"
                };
                report::note(format!(
                    "{}: {objects} rewritten at {}{preview}",
                    crd.name,
                    crd.storage()
                ));
                return Ok(revision);
            }
            if self.cluster.mode.is_live()
                && let Some(problem) =
                    upgrade::changed_under_migration(&live, &after, rewritten.max(probed))
            {
                return Err(problem);
            }
        }
        Err(keeps_changing())
    }

    /// Reads the stored objects, to learn what a rewrite would do to them.
    async fn evidence(&self, crd: &Definition, live: &Value) -> Evidence {
        let checks =
            upgrade::migration_checks(live).with_input_writes(&self.migration.input_writes);
        stored::check(self.cluster, crd, checks).await
    }

    /// Reports what the evidence shows, and fails if that forbids the migration.
    fn judge(&self, evidence: Evidence) -> Result<(), Problem> {
        let state = format!(
            "the CRD stores at {}, and storedVersions is as it was",
            self.migration.storage
        );
        report::all_but_one_error(evidence.problems(self.subject, "migrate", self.allow_unsafe))
            .map_err(|problem| problem.and_hint(state))
    }

    /// Leaves only the storage version in `status.storedVersions`, and returns the CRD's new
    /// revision. `rewritten` is the revision that the objects were rewritten under.
    pub async fn trim_stored_versions(
        &self,
        mut rewritten: Option<Revision>,
    ) -> Result<Revision, Problem> {
        let mut poll = Poll::new(self.cluster.timeout);
        let mut passes = 0;
        loop {
            let live = self.read().await?;
            if Definition::of(&live).stored_versions == [&*self.migration.storage] {
                return Ok(Revision::of(&live));
            }
            // Objects may have been stored at another version meanwhile, even if the CRD looks as
            // it did.
            if Some(Revision::of(&live)) != rewritten {
                passes += 1;
                if passes == MAX_PASSES {
                    return Err(keeps_changing());
                }
                rewritten = Some(self.rewrite_stored(None).await?);
                poll = Poll::new(self.cluster.timeout);
                continue;
            }
            let request = self.migration.trim_stored_versions(&live);
            match self.sender.send(self.cluster, &request).await?.result {
                Ok(trimmed) => return Ok(Revision::of(&cluster::parse(&trimmed.body)?)),
                Err(error) if error.reason == Reason::Conflict && poll.again().await => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Rewrites only the objects whose `managedFields` name a version that is gone.
    pub async fn repair_ownership(&self) -> Result<(), Problem> {
        let crd = Definition::of(&*self.read().await?);
        let Ok(resource) = crd.instance_resource() else {
            return Ok(());
        };
        if !self.cluster.permits(&Access::list(&resource.all())) {
            return Ok(());
        }
        let count = self.patch_all(&resource, Pass::Repair).await?;
        if count > 0 {
            report::note(format!(
                "{}: managedFields repaired in {}",
                crd.name,
                counted(count, "object")
            ));
        }
        Ok(())
    }

    /// Patches the objects a page at a time, and returns how many. A rewrite ends early if the
    /// CRD's spec changes.
    async fn patch_all(&self, resource: &Rc<Resource>, pass: Pass<'_>) -> Result<usize, Problem> {
        let cluster = self.cluster;
        let collection = resource.all();
        let name = self.migration.crd.name();
        let mut pages = cluster.pages(&collection, Form::Metadata);
        let mut done = 0;
        let mut failed = 0;
        let mut failures = Vec::new();
        let mut shown = Instant::now();
        loop {
            let _waiting = Waiting::on(format!("the migration of {name} ({done} rewritten)"));
            let mut page = Vec::new();
            let add_request = |object: Value| page.extend(self.request(resource, &object, pass));
            if !pages.next(add_request).await? {
                break;
            }
            if let Pass::Rewrite(_, revision) = pass
                && !self.has_spec_of(revision).await?
            {
                return Ok(done);
            }
            let tasks = page
                .into_iter()
                .map(async |request| (request.target.id(), self.patch(request, pass).await));
            let mut results = std::pin::pin!(cluster.run_each(tasks));
            while let Some((id, result)) = results.next().await {
                match result {
                    Ok(exists) => done += usize::from(exists),
                    Err(WriteError::Stopped(problem)) => return Err(problem),
                    Err(WriteError::Rejected(error)) => {
                        failed += 1;
                        if failed <= MAX_FAILURES_LISTED {
                            failures.push(format!("{}: {error}", id.namespaced_name()));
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
            return Err(not_rewritten(failed, &failures, pass));
        }
        Ok(done)
    }

    /// Whether the CRD's spec is still that of this revision.
    pub(super) async fn has_spec_of(&self, revision: &Revision) -> Result<bool, Problem> {
        let head = self
            .cluster
            .get_if_served(&self.migration.crd, Form::Metadata)
            .await?;
        Ok(revision.has_same_spec(&Revision::of(&head.unwrap_or_default())))
    }

    /// The patch for one object, or `None` if the pass leaves it alone.
    fn request(&self, resource: &Rc<Resource>, object: &Value, pass: Pass<'_>) -> Option<Request> {
        match pass {
            Pass::Rewrite(crd, _) => Some(self.migration.rewrite(resource, object, crd)),
            Pass::Repair => self.migration.repair(resource, object),
        }
    }

    /// Sends the patch, and a new one after each conflict. Returns false if the object is gone.
    async fn patch(&self, mut request: Request, pass: Pass<'_>) -> Result<bool, WriteError> {
        let poll = Poll::new(self.cluster.timeout);
        let target = request.target.clone();
        let mut is_disowning = false;
        loop {
            match self.sender.send(self.cluster, &request).await?.result {
                Ok(_) if is_disowning || !self.cluster.mode.is_live() => return Ok(true),
                Ok(answer) => match migration::disown(&target, &cluster::parse(&answer.body)?) {
                    Some(disown) => {
                        request = disown;
                        is_disowning = true;
                        continue;
                    }
                    None => return Ok(true),
                },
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
            is_disowning = false;
        }
    }
}

/// The problem for `count` objects whose patch failed, of which `failures` describes the first.
fn not_rewritten(count: usize, failures: &[String], pass: Pass<'_>) -> Problem {
    let cause = format!(
        "{} could not be rewritten:\n{}",
        counted(count, "object"),
        failures.join("\n")
    );
    let state = match pass {
        Pass::Rewrite(..) => "storedVersions is as it was; ",
        Pass::Repair => "",
    };
    Problem::failure(
        cause,
        format!("{state}mend these and run the command again"),
    )
}

fn keeps_changing() -> Problem {
    Problem::failure(
        "its spec keeps changing during the migration",
        "stop whatever changes it, and run the command again",
    )
}
