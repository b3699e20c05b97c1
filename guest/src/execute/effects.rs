//! What each operation does.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use applycrd_core::crd::Revision;
use applycrd_core::health::{LastChange, Rules};
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::set_record::Record;
use applycrd_core::plan::recreate::successor;
use applycrd_core::plan::{Migration, NodeId, Operation, Plan};
use applycrd_core::snapshot::{Entry, Live, crd_admission};
use bytes::Bytes;
use serde_json::Value;

use super::crd::CrdRun;
use super::deletion::{Delete, Deletion};
use super::health::HealthWaits;
use super::migration::Migrator;
use super::output::{DiffPart, Shown};
use super::pacing::Pacing;
use super::preview::Previewer;
use super::ready::WrittenBy;
use super::sender::Sender;
use super::{ready, recreate, restore, set};
use crate::cluster::{self, Cluster, Form};
use crate::observe::live::Reader;
use crate::write::{Lag, Writer, Written};

/// How long what the snapshot saw of an object may stand in for a read before its write.
const FRESH: Duration = Duration::from_secs(5);

/// What an operation adds to its object's output.
#[derive(Default)]
pub struct Effect {
    /// What happened to the object, if this operation has a say in that.
    pub action: Option<Action>,
    /// The object's JSON, for `-o json` and `-o yaml`.
    pub object: Option<Bytes>,
    /// The object's part of a diff.
    pub difference: Option<DiffPart>,
}

impl Effect {
    /// An effect with no difference to show.
    pub fn of(action: Action, object: Option<Bytes>) -> Self {
        Self {
            action: Some(action),
            object,
            difference: None,
        }
    }
}

impl From<Written> for Effect {
    fn from(Written { action, object }: Written) -> Self {
        Self::of(action, object)
    }
}

/// Performs the operations of one plan, and holds the state that they share.
pub struct Effects<'a> {
    plan: &'a Plan,
    sender: &'a Sender<'a>,
    shown: Shown,
    began: Instant,
    reader: Reader<'a>,
    previewer: Previewer<'a>,
    deletion: Deletion<'a>,
    pacing: Pacing,
    waits: HealthWaits<'a>,
    /// The state of each CRD's operations, by the CRD's name.
    crds: RefCell<HashMap<String, Rc<CrdRun<'a>>>>,
}

impl<'a> Effects<'a> {
    /// Prepares to perform the plan's operations, all of whose writes go through `sender`.
    pub fn new(
        plan: &'a Plan,
        sender: &'a Sender<'a>,
        cluster: &Cluster,
        rules: &'a Rules,
        shown: Shown,
    ) -> Self {
        Self {
            plan,
            sender,
            shown,
            began: Instant::now(),
            reader: Reader::new(&plan.options, shown == Shown::Objects),
            previewer: Previewer::new(plan, shown),
            deletion: Deletion::new(plan, sender, cluster.concurrency),
            pacing: Pacing::default(),
            waits: HealthWaits::new(rules, plan.precedes_prune()),
            crds: RefCell::default(),
        }
    }

    /// Performs the operation of one node of the plan.
    ///
    /// Thousands of these futures may exist at once, so each large one is boxed, and only by the
    /// operation that needs it.
    pub async fn perform(&self, cluster: &Cluster, node: NodeId) -> Result<Effect, Problem> {
        let node = &self.plan.nodes[node];
        let subject = &self.plan.items[node.item.expect("a barrier is never started")].subject;
        let writing = &self.plan.options.writing;
        match &node.operation {
            Operation::Barrier => Ok(Effect::default()),
            Operation::Report(action, object) => Ok(Effect::of(*action, object.clone())),
            Operation::ReportCrd(action, _) if self.shown != Shown::Objects => {
                Ok(Effect::of(*action, None))
            }
            Operation::ReportCrd(action, crd) => {
                let object = Box::pin(cluster.get_json_if_served(crd, Form::Whole)).await?;
                Ok(Effect::of(*action, object))
            }
            Operation::Fail(problem) => Err(*problem.clone()),
            Operation::Preview(entry) => Box::pin(self.previewer.show(cluster, entry)).await,
            Operation::PreviewUnserved(object) => Ok(self.previewer.show_unserved(object)),
            Operation::PreviewRecreate(entry) => {
                Box::pin(self.previewer.show_recreated(cluster, entry)).await
            }
            Operation::Apply(entry) => Box::pin(self.apply(cluster, entry, &entry.live)).await,
            Operation::DeleteForRecreate(entry, old) => {
                let is_going = Box::pin(recreate::delete_old(
                    cluster,
                    writing,
                    &self.deletion,
                    entry,
                    old,
                ))
                .await?;
                if is_going {
                    Ok(Effect::of(Action::Deleted, None))
                } else {
                    Ok(Effect::default())
                }
            }
            Operation::Recreate(entry) => {
                let new = Box::new(successor(entry, writing));
                Box::pin(self.apply(cluster, &new, &Live::Unread)).await
            }
            Operation::RestoreManagedFields(entry) => {
                Box::pin(restore::managed_fields(
                    cluster,
                    self.sender,
                    writing,
                    entry,
                ))
                .await?;
                Ok(Effect::default())
            }
            Operation::ApplyCrd(entry, body) => {
                let crd = self.crd_of(entry);
                let written = Box::pin(crd.write(cluster, entry, *body, self.answer())).await?;
                Ok(written.into())
            }
            Operation::AwaitServed(entry) => {
                let crd = self.crd_of(entry);
                Box::pin(crd.until_served(cluster, entry, &self.pacing)).await?;
                Ok(Effect::default())
            }
            Operation::AwaitEstablished(crd) => {
                let expected = crd.expected.as_deref();
                Box::pin(ready::until_ready(
                    cluster,
                    &self.pacing,
                    &crd.target,
                    expected,
                    WrittenBy::Others,
                ))
                .await?;
                Ok(Effect::default())
            }
            Operation::AwaitReady(watched) => {
                Box::pin(self.waits.until_ready(cluster, watched)).await?;
                Ok(Effect::default())
            }
            Operation::CheckConverted(entry) => {
                Box::pin(self.crd_of(entry).check_converted(cluster, entry)).await?;
                Ok(Effect::default())
            }
            Operation::RewriteStored(migration) => {
                let (crd, migrator) = self.migration(cluster, subject, migration);
                Box::pin(crd.rewrite_stored(&migrator)).await?;
                Ok(Effect::default())
            }
            Operation::TrimStoredVersions(migration) => {
                let (crd, migrator) = self.migration(cluster, subject, migration);
                Box::pin(crd.trim_stored_versions(&migrator)).await?;
                Ok(Effect::default())
            }
            Operation::RepairOwnership(migration) => {
                let (_, migrator) = self.migration(cluster, subject, migration);
                Box::pin(migrator.repair_ownership()).await?;
                Ok(Effect::default())
            }
            Operation::Delete(live, manifest) => {
                let action =
                    Box::pin(self.deletion.delete(cluster, Delete::of(subject, live))).await?;
                let object = if action == Action::Deleted {
                    manifest.clone()
                } else {
                    None
                };
                Ok(Effect::of(action, object))
            }
            Operation::CloseSet(joining) => {
                Box::pin(set::close(cluster, self.sender, joining)).await?;
                Ok(Effect::of(Action::Unchanged, None))
            }
            Operation::OpenSet(joining, is_change) => {
                Box::pin(set::open(
                    cluster,
                    self.sender,
                    joining,
                    &writing.take_over,
                    *is_change,
                ))
                .await?;
                Ok(Effect::of(Action::Unchanged, None))
            }
            Operation::ConfirmSet(joining) => {
                Box::pin(set::confirm(cluster, self.sender, joining)).await?;
                Ok(Effect::default())
            }
            Operation::ConfirmMembers {
                seen,
                may_be_pruning,
            } => {
                Box::pin(set::confirm_members(cluster, seen, *may_be_pruning)).await?;
                Ok(Effect::default())
            }
            Operation::NarrowSet(rest) => {
                let spared = self.deletion.spared_members(&rest.0.id);
                Box::pin(set::narrow(cluster, self.sender, rest, &spared)).await?;
                Ok(Effect::of(Action::Unchanged, None))
            }
            Operation::Prune(live, rest) => {
                Box::pin(self.prune(cluster, rest, subject, live)).await
            }
            Operation::PreviewPrune(live) => {
                Box::pin(self.previewer.show_pruned(cluster, live)).await
            }
            Operation::LeaveSet(live) => {
                Box::pin(set::leave(cluster, self.sender, subject, live)).await?;
                Ok(Effect::of(Action::Skipped, None))
            }
            Operation::DeleteSet(_, set_id) if !self.deletion.spared_members(set_id).is_empty() => {
                Ok(Effect::of(Action::Skipped, None))
            }
            Operation::DeleteSet(parent, _) => {
                let delete = Delete::of(subject, parent);
                match Box::pin(self.deletion.delete(cluster, delete)).await? {
                    // It may have gone with its Namespace.
                    Action::Absent => Ok(Effect::of(Action::Deleted, None)),
                    action => Ok(Effect::of(action, None)),
                }
            }
            Operation::AwaitGone(live) => {
                Box::pin(self.deletion.until_gone(cluster, subject, live)).await?;
                Ok(Effect::default())
            }
        }
    }

    /// Reports what a preview could not validate, once for the whole plan.
    pub fn finish(self, cluster: &Cluster) {
        self.previewer.report_unvalidated(cluster);
    }

    async fn apply(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        seen: &Live,
    ) -> Result<Effect, Problem> {
        // An injector may have put a certificate into a webhook configuration or an APIService by now.
        let may_have_certificate =
            entry.stage == Stage::Admission && !crd_admission::is_policy_or_binding(entry);
        let is_fresh = self.began.elapsed() < FRESH && !may_have_certificate;
        let live = match seen {
            Live::Unread => self.reader.read(cluster, entry).await,
            // The snapshot could not see an object at a version that only this run brings.
            Live::Absent if entry.has_new_version() => self.reader.read(cluster, entry).await,
            Live::Present(_) if !is_fresh => self.reader.read(cluster, entry).await,
            live => live.clone(),
        };
        let writer = Writer::new(
            cluster,
            self.sender,
            &self.plan.options.writing,
            entry,
            self.answer(),
        );
        let settles = entry
            .crd
            .as_ref()
            .and_then(|crd| self.crd_of(crd).schema_settles());
        let old_schema = settles.map(|until| Lag {
            until,
            explains: &ApiError::is_invalid,
        });
        let written = writer
            .allowing_for(old_schema)
            .write(live.clone())
            .await
            .map_err(|error| error.explain(&entry.object, &self.plan.options.writing))?;
        if self.plan.options.wait
            && written.action == Action::Configured
            && let Some(new) = &written.object
        {
            let old = match &live {
                Live::Present(json) => cluster::parse(json)?,
                _ => Value::Null,
            };
            let change = LastChange::of_update(&old, &cluster::parse(new)?, SystemTime::now());
            self.waits.note_update(&entry.target, change);
        }
        Ok(written.into())
    }

    async fn prune(
        &self,
        cluster: &Cluster,
        rest: &(ApplySet, Record),
        subject: &Subject,
        live: &LiveObject,
    ) -> Result<Effect, Problem> {
        let delete = Delete {
            pruned_from: Some(rest),
            ..Delete::of(subject, live)
        };
        match self.deletion.delete(cluster, delete).await? {
            Action::Deleted => Ok(Effect::of(Action::Pruned, None)),
            action => Ok(Effect::of(action, None)),
        }
    }

    /// How much of a written object to ask the server for.
    fn answer(&self) -> Form {
        if self.shown == Shown::Objects {
            Form::Whole
        } else {
            Form::Metadata
        }
    }

    /// The state of one CRD's operations, which the first of them creates.
    fn crd(&self, name: &str, judged: Option<&Revision>) -> Rc<CrdRun<'a>> {
        let new = || Rc::new(CrdRun::new(self.sender, self.plan, judged.cloned()));
        self.crds
            .borrow_mut()
            .entry(name.into())
            .or_insert_with(new)
            .clone()
    }

    fn crd_of(&self, entry: &Entry) -> Rc<CrdRun<'a>> {
        self.crd(
            entry.target.name(),
            entry
                .upgrade
                .as_ref()
                .and_then(|upgrade| upgrade.revision.as_ref()),
        )
    }

    fn migration<'m>(
        &'m self,
        cluster: &'m Cluster,
        subject: &'m Subject,
        migration: &'m Migration,
    ) -> (Rc<CrdRun<'a>>, Migrator<'m>) {
        let migrator = Migrator {
            cluster,
            sender: self.sender,
            migration,
            subject,
            allow_unsafe: self
                .plan
                .options
                .upgrade
                .allow_unsafe
                .covers(migration.crd.name()),
        };
        (
            self.crd(migration.crd.name(), migration.judged.as_ref()),
            migrator,
        )
    }
}
