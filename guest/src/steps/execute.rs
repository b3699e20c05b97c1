//! Runs an apply's plan.

use std::cell::Cell;

use applycrd_core::crd::bridge::{Converter, Phase};
use applycrd_core::plan::kinds::Stage;
use applycrd_core::plan::{Action, Body, Step};
use applycrd_core::problem::{Problem, Severity};
use applycrd_core::snapshot::Live;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::checks::Found;
use super::schedule::Schedule;
use super::{Run, write};
use crate::execute::crd::CrdRun;
use crate::execute::write::{Writer, Written};
use crate::report::Outcomes;

struct Execution<'a> {
    run: &'a Run<'a>,
    steps: &'a [Step],
    found: &'a [Found],
    schedule: Schedule,
    outcomes: Outcomes,
    crds: Vec<CrdRun<'a>>,
    /// For each CRD, whether the workloads may change. It is set once that is known.
    admits_workloads: Vec<tokio::sync::SetOnce<bool>>,
    unwritten: Cell<Option<usize>>,
}

/// A CRD that failed, if this step must not go ahead without it.
pub fn failed_crd(steps: &[Step], step: &Step, has_failed: impl Fn(usize) -> bool) -> Option<usize> {
    let mut crds = (0..steps.len()).take_while(|index| steps[*index].stage <= Stage::Crd);
    crds.find(|index| {
        matches!(step.stage, Stage::Workload | Stage::Admission)
            && steps[*index].stage == Stage::Crd
            && has_failed(*index)
    })
}

/// Returns the server's objects in the plan's order, if they will be printed.
pub async fn execute(run: &Run<'_>, steps: &[Step], found: &[Found]) -> Vec<Bytes> {
    let execution = Execution {
        run,
        steps,
        found,
        schedule: Schedule::new(steps, [].into_iter(), run.job.concurrency),
        outcomes: run.report.plan(steps.len()),
        crds: steps
            .iter()
            .zip(found)
            .map(|(step, found)| CrdRun::new(&run.writing, &step.object, step.target(), found.upgrade.as_ref()))
            .collect(),
        admits_workloads: found.iter().map(|_| Default::default()).collect(),
        unwritten: Cell::new(None),
    };
    let tasks: FuturesUnordered<_> = (0..steps.len()).map(|index| execution.step(index)).collect();
    let mut objects: Vec<_> = tasks.filter_map(std::future::ready).collect().await;
    objects.sort_by_key(|(index, _)| *index);
    objects.into_iter().map(|(_, object)| object).collect()
}

pub fn blocked(step: &Step, need: &Step) -> Problem {
    let title = format!("{} is blocked", step.object.id);
    Problem::new(Severity::Failure, title)
        .at(&step.object.place)
        .cause(format!("it needs {}, which failed", need.object.id))
        .hint(format!("mend that first. To go on without it, add --skip-kind {}", need.object.id.kind))
}

impl Execution<'_> {
    // All steps exist at once, so the large futures are boxed only when their turn comes.
    async fn step(&self, index: usize) -> Option<(usize, Bytes)> {
        let step = &self.steps[index];
        let result = match step.stage {
            Stage::Crd => Box::pin(self.crd(index))
                .await
                .map_err(|problem| (Action::Failed, problem.stopping("apply", &step.object.subject()))),
            _ => self.object(index).await,
        };
        self.admits_workloads.get(index).map(|signal| signal.set(result.is_ok()));
        self.schedule.finish(index, step, result.is_ok());
        let written = result.unwrap_or_else(|(action, problem)| {
            self.run.report.problem(problem);
            Written { action, object: None }
        });
        self.outcomes.done(index, &step.object.id, written.action);
        Some((index, written.object.filter(|_| self.run.prints_objects())?))
    }

    async fn object(&self, index: usize) -> Result<Written, (Action, Problem)> {
        let step = &self.steps[index];
        let needs = || step.needs().map(|need| &self.found[need].reading);
        let (mut reading, mut slot) = (Live::Unread, None);
        if let Some(found) = self.found.get(index) {
            reading = found.reading.clone();
        } else if needs().any(|need| matches!(need, Live::Absent)) {
            reading = Live::Absent;
        } else if needs().all(|need| matches!(need, Live::Settled(_))) {
            // Live need not wait for its turn, and on a re-apply it is all there is to do.
            slot = self.schedule.slot().await;
            reading = Box::pin(write::read(self.run, self.steps, step)).await;
        }
        if !self.schedule.may_start(step) {
            slot = None;
            if matches!(reading, Live::Present(_)) {
                reading = Live::Unread;
            }
            if let Some(need) = self.schedule.failed_need(step).await {
                return Err((Action::Blocked, blocked(step, &self.steps[need])));
            }
            self.schedule.turn_of(step.stage).await;
        }
        if matches!(step.stage, Stage::Workload | Stage::Admission) {
            slot = None;
            for crd in (0..self.found.len()).filter(|crd| self.steps[*crd].stage == Stage::Crd) {
                if !*self.admits_workloads[crd].wait().await {
                    self.unwritten.set(Some(crd));
                }
            }
            if let Some(crd) = self.unwritten.get() {
                return Err((Action::Blocked, blocked(step, &self.steps[crd])));
            }
        }
        if let Live::Settled(object) = reading {
            return Ok(Written { action: Action::Unchanged, object });
        }
        let _slot = if slot.is_some() { slot } else { self.schedule.slot().await };
        if matches!(reading, Live::Unread) {
            reading = Box::pin(write::read(self.run, self.steps, step)).await;
        }
        let (run, target) = (self.run, step.target());
        let writer = Writer::new(&run.cluster, &run.writing, &target, &step.object, run.answer());
        let writer = writer.after_schema_change(step.crd.and_then(|crd| self.crds[crd].schema_settles()));
        let written = Box::pin(writer.write(reading)).await;
        written.map_err(|why| (Action::Failed, why.explain(&step.object).stopping("apply", &step.object.subject())))
    }

    async fn crd(&self, index: usize) -> Result<Written, Problem> {
        let (run, found, crd) = (self.run, &self.found[index], &self.crds[index]);
        let (cluster, migration) = (&run.cluster, found.upgrade.as_ref().and_then(|upgrade| upgrade.migration));
        let mut live = found.reading.clone();
        let mut install = async |body: Body| {
            let slot = self.schedule.slot().await;
            let written = Box::pin(crd.write(cluster, body, std::mem::take(&mut live), run.answer())).await?;
            drop(slot);
            self.outcomes.written(index, &self.steps[index].object.id, written.action);
            if migration != Some(Converter::LiveWebhook) {
                self.admits_workloads[index].set(true).ok();
            }
            crd.until_served(cluster, &run.pacing).await.map(|()| written)
        };
        if let Some(converter) = migration {
            if converter != Converter::None {
                install(Body::Bridge(Phase::Inspect)).await?;
                if converter == Converter::NewWebhook {
                    self.schedule.turn_of(Stage::Custom).await;
                }
                crd.check_converted(cluster).await?;
            }
            install(Body::Bridge(Phase::Migrate)).await?;
            crd.rewrite_stored(cluster).await?;
            crd.trim_stored_versions(cluster).await?;
        }
        let written = install(Body::Manifest).await?;
        if found.upgrade.as_ref().is_some_and(|upgrade| upgrade.needs_repair(&run.writing)) {
            crd.repair_ownership(cluster).await?;
        }
        Ok(Written { action: if migration.is_some() { Action::Configured } else { written.action }, ..written })
    }
}
