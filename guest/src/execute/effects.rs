//! What each operation does.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::crd::Revision;
use applycrd_core::health::Rules;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::action::Action;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::set_record::Record;
use applycrd_core::plan::recreate::successor;
use applycrd_core::plan::{Migration, NodeId, Operation, Plan};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;

use super::crd::CrdRun;
use super::deletion::{Delete, Deletion};
use super::health::Waits;
use super::migration::Migrator;
use super::output::Shown;
use super::pacing::Pacing;
use super::preview::Previewer;
use super::ready::WrittenBy;
use super::sender::Sender;
use super::{ready, recreate, restore, set};
use crate::cluster::{Cluster, Form};
use crate::observe::live::Reader;
use crate::write::{Writer, Written};

/// How long what the snapshot saw of an object may stand in for a read before its write.
const FRESH: Duration = Duration::from_secs(5);

/// What an operation adds to its object's output.
#[derive(Default)]
pub struct Effect {
    pub action: Option<Action>,
    pub object: Option<Bytes>,
    pub difference: Option<String>,
}

impl Effect {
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

pub struct Effects<'a> {
    plan: &'a Plan,
    sender: &'a Sender<'a>,
    shown: Shown,
    began: Instant,
    reader: Reader<'a>,
    previewer: Previewer<'a>,
    deletion: Deletion<'a>,
    pacing: Pacing,
    waits: Waits<'a>,
    /// By the CRD's name.
    crds: RefCell<HashMap<String, Rc<CrdRun<'a>>>>,
}

impl<'a> Effects<'a> {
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
            waits: Waits::new(rules),
            crds: RefCell::default(),
        }
    }

    // Thousands of these may exist at once, so the large futures are boxed only by those that need them.
    pub async fn perform(&self, cluster: &Cluster, node: NodeId) -> Result<Effect, Problem> {
        let node = &self.plan.nodes[node];
        let subject = &self.plan.items[node.item.expect("a barrier is never started")].subject;
        let nothing = |()| Effect::default();
        match &node.operation {
            Operation::Barrier => Ok(Effect::default()),
            Operation::Report(action, object) => Ok(Effect::of(*action, object.clone())),
            Operation::ReportCrd(action, _) if self.shown != Shown::Objects => {
                Ok(Effect::of(*action, None))
            }
            Operation::ReportCrd(action, crd) => Ok(Effect::of(
                *action,
                Box::pin(cluster.get_json_if_served(crd, Form::Whole)).await?,
            )),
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
                    &self.plan.options.writing,
                    &self.deletion,
                    entry,
                    old,
                ))
                .await?;
                Ok(Effect {
                    action: is_going.then_some(Action::Deleted),
                    ..Effect::default()
                })
            }
            Operation::Recreate(entry) => {
                let new = Box::new(successor(entry, &self.plan.options.writing));
                Box::pin(self.apply(cluster, &new, &Live::Unread)).await
            }
            Operation::RestoreManagedFields(entry) => Box::pin(restore::managed_fields(
                cluster,
                self.sender,
                &self.plan.options.writing,
                entry,
            ))
            .await
            .map(nothing),
            Operation::ApplyCrd(entry, body) => {
                Ok(Box::pin(
                    self.crd_of(entry)
                        .write(cluster, entry, *body, self.answer()),
                )
                .await?
                .into())
            }
            Operation::AwaitServed(entry) => Box::pin(self.crd_of(entry).until_served(
                cluster,
                entry,
                &self.pacing,
            ))
            .await
            .map(nothing),
            Operation::AwaitEstablished(crd) => {
                let expected = crd.expected.as_deref();
                Box::pin(ready::until_ready(
                    cluster,
                    &self.pacing,
                    &crd.target,
                    expected,
                    WrittenBy::Others,
                ))
                .await
                .map(nothing)
            }
            Operation::AwaitReady(watched) => Box::pin(self.waits.until_ready(cluster, watched))
                .await
                .map(nothing),
            Operation::CheckConverted(entry) => {
                Box::pin(self.crd_of(entry).check_converted(cluster, entry))
                    .await
                    .map(nothing)
            }
            Operation::RewriteStored(migration) => {
                let (crd, migrator) = self.migration(cluster, subject, migration);
                Box::pin(crd.rewrite_stored(&migrator)).await.map(nothing)
            }
            Operation::TrimStoredVersions(migration) => {
                let (crd, migrator) = self.migration(cluster, subject, migration);
                Box::pin(crd.trim_stored_versions(&migrator))
                    .await
                    .map(nothing)
            }
            Operation::RepairOwnership(migration) => Box::pin(
                self.migration(cluster, subject, migration)
                    .1
                    .repair_ownership(),
            )
            .await
            .map(nothing),
            Operation::Delete(live, manifest) => {
                let action =
                    Box::pin(self.deletion.delete(cluster, Delete::of(subject, live))).await?;
                Ok(Effect::of(
                    action,
                    manifest.clone().filter(|_| action == Action::Deleted),
                ))
            }
            Operation::OpenSet(joining) => Box::pin(set::open(
                cluster,
                self.sender,
                joining,
                &self.plan.options.writing.take_over,
            ))
            .await
            .map(|()| Effect::of(Action::Unchanged, None)),
            Operation::ConfirmSet(joining) => Box::pin(set::confirm(cluster, self.sender, joining))
                .await
                .map(nothing),
            Operation::ConfirmMembers {
                seen,
                may_be_pruning,
            } => Box::pin(set::confirm_members(cluster, seen, *may_be_pruning))
                .await
                .map(nothing),
            Operation::NarrowSet(rest) => Box::pin(set::narrow(
                cluster,
                self.sender,
                rest,
                &self.deletion.spared_members(),
            ))
            .await
            .map(|()| Effect::of(Action::Unchanged, None)),
            Operation::Prune(live, rest) => {
                Box::pin(self.prune(cluster, rest, subject, live)).await
            }
            Operation::PreviewPrune(live) => {
                Box::pin(self.previewer.show_pruned(cluster, live)).await
            }
            Operation::LeaveSet(live) => Box::pin(set::leave(cluster, self.sender, subject, live))
                .await
                .map(|()| Effect::of(Action::Skipped, None)),
            Operation::DeleteSet(_) if !self.deletion.spared_members().is_empty() => {
                Ok(Effect::of(Action::Skipped, None))
            }
            // It may have gone with its Namespace.
            Operation::DeleteSet(parent) => {
                Box::pin(self.deletion.delete(cluster, Delete::of(subject, parent)))
                    .await
                    .map(|action| {
                        Effect::of(
                            if action == Action::Absent {
                                Action::Deleted
                            } else {
                                action
                            },
                            None,
                        )
                    })
            }
            Operation::AwaitGone(live) => {
                Box::pin(self.deletion.until_gone(cluster, subject, live))
                    .await
                    .map(nothing)
            }
        }
    }

    /// Says what holds for the plan as a whole.
    pub fn finish(self, cluster: &Cluster) {
        self.previewer.say_who_judged(cluster);
    }

    async fn apply(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        seen: &Live,
    ) -> Result<Effect, Problem> {
        // An injector may have put a certificate into an admission object by now.
        let is_fresh = self.began.elapsed() < FRESH && entry.stage != Stage::Admission;
        let live = match seen {
            Live::Unread => self.reader.read(cluster, entry).await,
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
        let written = writer.after_schema_change(settles).write(live).await;
        Ok(written
            .map_err(|unwritten| unwritten.explain(&entry.object, &self.plan.options.writing))?
            .into())
    }

    async fn prune(
        &self,
        cluster: &Cluster,
        rest: &(ApplySet, Record),
        subject: &Subject,
        live: &LiveObject,
    ) -> Result<Effect, Problem> {
        let action = self
            .deletion
            .delete(
                cluster,
                Delete {
                    pruned_from: Some(rest),
                    ..Delete::of(subject, live)
                },
            )
            .await?;
        Ok(Effect::of(
            if action == Action::Deleted {
                Action::Pruned
            } else {
                action
            },
            None,
        ))
    }

    fn answer(&self) -> Form {
        if self.shown == Shown::Objects {
            Form::Whole
        } else {
            Form::Metadata
        }
    }

    fn crd(&self, name: &str, judged: Option<&Revision>) -> Rc<CrdRun<'a>> {
        let new = || {
            Rc::new(CrdRun::new(
                self.sender,
                &self.plan.options,
                judged.cloned(),
            ))
        };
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
            allow_unsafe: self.plan.options.upgrade.allow_unsafe,
        };
        (
            self.crd(migration.crd.name(), migration.judged.as_ref()),
            migrator,
        )
    }
}
