//! Tries the writes of an apply as dry runs, and finds the objects that `--recreate` must replace.

use std::rc::Rc;

use applycrd_core::check::dry_run::Prerequisites;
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
use crate::write::WriteError;

/// Whether the flags ask for a trial of this entry.
pub fn covers(cluster: &Cluster, options: &ApplyOptions, entry: &Entry) -> bool {
    cluster.mode.allows_dry_runs()
        && (options.preflight || options.writing.may_recreate(&entry.object.id))
}

/// Sends the dry runs, and fills in the snapshot's `trials`, `replaced` and `deletes`.
pub async fn run(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<(), Problem> {
    let runner = DryRunner::new(
        &options.writing,
        Prerequisites::of(snapshot.entries.iter()),
        drop,
    );
    let try_all = async |cluster: Cluster, entries: Vec<Rc<Entry>>| {
        let trial_runner = TrialRunner {
            cluster: cluster.as_dry_run(),
            options,
            runner: &runner,
        };
        let trials = entries
            .iter()
            .map(async |entry| (entry.object.id.key(), trial_runner.trial(entry).await));
        cluster.run_all(trials).await
    };
    let is_due = |entry: &&Rc<Entry>| {
        covers(cluster, options, entry) && !matches!(entry.live, Live::Unchanged(_))
    };
    let mut entries: Vec<_> = snapshot.entries.iter().filter(is_due).cloned().collect();
    // Waiting is pointless for a fault that only this run can mend.
    snapshot.trials = try_all(cluster.with_short_timeout(), entries.clone())
        .await
        .into_iter()
        .collect();
    let pending = Pending::of(snapshot);
    entries.retain(|entry| {
        let error = snapshot.trials[&entry.object.id.key()].error();
        error.is_some_and(|error| error.is_transient() && !pending.may_fix(entry, error))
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
                && pending.may_fix(entry, error)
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

struct TrialRunner<'a> {
    cluster: Cluster,
    options: &'a ApplyOptions,
    runner: &'a DryRunner<'a>,
}

impl TrialRunner<'_> {
    async fn trial(&self, entry: &Entry) -> Trial {
        let cluster = &self.cluster;
        let options = self.options;
        if !preflight::can_try(entry) {
            return Trial::Passed {
                validated: Validated::FormOnly,
                changes: true,
            };
        }
        let strategy = entry.writing(&options.writing).strategy;
        if let Err(denial) = cluster.demand(&Access::write(&entry.target, strategy)) {
            return Trial::Stopped(denial);
        }
        let error = match self.runner.run(cluster, entry).await {
            Ok(preview) => {
                return Trial::Passed {
                    validated: preview.validated,
                    changes: preview.action(entry, &options.writing) != Action::Unchanged,
                };
            }
            Err(error) => error,
        };
        let may_replace = error.is_immutable() && options.writing.may_recreate(&entry.object.id);
        if may_replace
            && let Live::Present(json) = &entry.live
            && let Some(old) = entry.live_object()
        {
            return match self.try_replacing(entry, json, &old).await {
                Ok(()) => Trial::Replaces,
                Err(WriteError::Rejected(error)) => Trial::Irreplaceable(error),
                Err(WriteError::Stopped(problem)) => Trial::Stopped(problem),
            };
        }
        match error {
            WriteError::Rejected(error) => Trial::Rejected(error),
            WriteError::Stopped(problem) => Trial::Stopped(problem),
        }
    }

    async fn try_replacing(
        &self,
        entry: &Entry,
        json: &[u8],
        old: &LiveObject,
    ) -> Result<(), WriteError> {
        let cluster = &self.cluster;
        if self.runner.has_new_schema(entry) {
            self.runner
                .validate_locally(cluster, entry, Value::Null, entry.object.value())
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
    let mut cascade = Cascade::new(Purpose::Recreate);
    let mut others = snapshot.skipped.clone();
    for entry in &snapshot.entries {
        match snapshot.replaced.get(&entry.object.id.key()) {
            Some(_) if recreate::dependents(&entry.object.id) == Dependents::Orphaned => {}
            Some(old) => {
                let live = LiveObject::clone(old);
                let candidate = Candidate::new(live, entry.object.subject(), Origin::Input);
                cascade.candidates.push(candidate);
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
