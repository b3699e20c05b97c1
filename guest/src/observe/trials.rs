//! Tries the writes of an apply as dry runs, and finds the objects that `--recreate` must replace.

use std::rc::Rc;

use applycrd_core::check::dry_run::Bundled;
use applycrd_core::check::preflight;
use applycrd_core::check::preflight::Pending;
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::action::Action;
use applycrd_core::model::options::{ApplyOptions, Consent, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Candidate, Cascade, Origin, Purpose};
use applycrd_core::plan::recreate;
use applycrd_core::plan::request::Dependents;
use applycrd_core::snapshot::trial::{Trial, Validated};
use applycrd_core::snapshot::{Entry, Live, Snapshot};
use serde_json::Value;

use super::{cascade, delete};
use crate::cluster::Cluster;
use crate::observe::dry_run::DryRunner;
use crate::write::Unwritten;

/// Whether the flags ask for a trial of this entry.
pub fn covers(cluster: &Cluster, options: &ApplyOptions, entry: &Entry) -> bool {
    cluster.mode.allows_dry_runs()
        && (options.preflight || options.writing.may_recreate(&entry.object.id))
}

/// Fills in the snapshot's `trials`, `replaced` and `deletes`.
pub async fn run(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<(), Problem> {
    let runner = DryRunner::new(&options.writing, Bundled::of(snapshot.entries.iter()), drop);
    let try_all = async |cluster: Cluster, entries: Vec<Rc<Entry>>| {
        let trier = Trier {
            cluster: cluster.as_dry_run(),
            options,
            runner: &runner,
        };
        cluster
            .all(
                entries
                    .iter()
                    .map(async |entry| (entry.object.id.key(), trier.trial(entry).await)),
            )
            .await
    };
    let is_due = |entry: &&Rc<Entry>| {
        covers(cluster, options, entry) && !matches!(entry.live, Live::Settled(_))
    };
    let mut entries: Vec<_> = snapshot.entries.iter().filter(is_due).cloned().collect();
    // Waiting is pointless for a fault that only this run can mend.
    snapshot.trials = try_all(cluster.briefly(), entries.clone())
        .await
        .into_iter()
        .collect();
    let pending = Pending::of(snapshot);
    entries.retain(|entry| {
        let error = snapshot.trials[&entry.object.id.key()].error();
        error.is_some_and(|error| error.is_transient() && !pending.may_mend(entry, error))
    });
    snapshot
        .trials
        .extend(try_all(cluster.clone(), entries).await);

    let pending = Pending::of(snapshot);
    let may_be_replaced = |entry: &&Rc<Entry>| match snapshot.trials.get(&entry.object.id.key()) {
        Some(Trial::Replaces) => true,
        // The server can tell only once the fault is mended.
        Some(Trial::Irreplaceable(error) | Trial::Rejected(error)) => {
            options.writing.may_recreate(&entry.object.id)
                && pending.may_mend(entry, error)
                && cluster.permits(&Access::delete(&entry.target))
        }
        _ => false,
    };
    let replaced = snapshot.entries.iter().filter(may_be_replaced);
    snapshot.replaced = replaced
        .filter_map(|entry| Some((entry.object.id.key(), Rc::new(entry.live_object()?))))
        .collect();
    // The flags of consent are the prune's. Nothing that holds data may go with a recreated object.
    let cascade = recreation_cascade(cluster, snapshot, selection).await?;
    snapshot.deletes = Rc::new(Judged::new(cascade, Consent::default(), cluster));
    Ok(())
}

struct Trier<'a> {
    cluster: Cluster,
    options: &'a ApplyOptions,
    runner: &'a DryRunner<'a>,
}

impl Trier<'_> {
    async fn trial(&self, entry: &Entry) -> Trial {
        let (cluster, options) = (&self.cluster, self.options);
        if !preflight::can_try(entry) {
            return Trial::Passed {
                validated: Validated::FormOnly,
                changes: true,
            };
        }
        if let Err(denial) = cluster.demand(&Access::write(
            &entry.target,
            entry.writing(&options.writing).strategy,
        )) {
            return Trial::Stopped(denial);
        }
        let unwritten = match self.runner.run(cluster, entry).await {
            Ok(preview) => {
                return Trial::Passed {
                    validated: preview.validated,
                    changes: preview.action(entry, &options.writing) != Action::Unchanged,
                };
            }
            Err(unwritten) => unwritten,
        };
        let may_replace =
            unwritten.is_immutable() && options.writing.may_recreate(&entry.object.id);
        match (
            unwritten,
            &entry.live,
            entry.live_object().filter(|_| may_replace),
        ) {
            (_, Live::Present(json), Some(old)) => {
                match self.try_replacing(entry, json, &old).await {
                    Ok(()) => Trial::Replaces,
                    Err(Unwritten::Rejected(error)) => Trial::Irreplaceable(error),
                    Err(Unwritten::Stopped(problem)) => Trial::Stopped(problem),
                }
            }
            (Unwritten::Rejected(error), ..) => Trial::Rejected(error),
            (Unwritten::Stopped(problem), ..) => Trial::Stopped(problem),
        }
    }

    async fn try_replacing(
        &self,
        entry: &Entry,
        json: &[u8],
        old: &LiveObject,
    ) -> Result<(), Unwritten> {
        let cluster = &self.cluster;
        if self.runner.has_new_schema(entry) {
            self.runner
                .locally(cluster, entry, Value::Null, entry.object.value())
                .await?;
        } else {
            super::recreate::try_create(cluster, &self.options.writing, entry, json).await?;
        }
        // The check of the plan reports policy's objection.
        if !old.is_terminating && cluster.permits(&Access::delete(&entry.target)) {
            super::recreate::try_delete(cluster, entry, old).await?;
        }
        Ok(())
    }
}

/// What the garbage collector would take with the replaced objects.
async fn recreation_cascade(
    cluster: &Cluster,
    snapshot: &Snapshot,
    selection: &Selection,
) -> Result<Cascade, Problem> {
    let (mut cascade, mut others) = (Cascade::new(Purpose::Recreate), snapshot.skipped.clone());
    for entry in &snapshot.entries {
        match snapshot.replaced.get(&entry.object.id.key()) {
            Some(_) if recreate::dependents(&entry.object.id) == Dependents::Orphaned => {}
            Some(old) => {
                let (live, subject) = (LiveObject::clone(old), entry.object.subject());
                cascade
                    .candidates
                    .push(Candidate::new(live, subject, Origin::Input));
            }
            None if matches!(entry.live, Live::Absent) => {}
            None => others.push(entry.object.clone()),
        }
    }
    if !cascade.candidates.is_empty() {
        delete::read_remaining(cluster, &others, selection, &mut cascade).await;
        cascade::observe(cluster, &mut cascade, cluster.started).await?;
    }
    Ok(cascade)
}
