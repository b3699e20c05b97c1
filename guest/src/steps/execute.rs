//! Runs an apply's plan.

use std::cell::Cell;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::checks::Found;
use super::ready::{self, Patience, SchemaChanges};
use super::schedule::Schedule;
use super::write::{self, Reading, Written};
use super::{Run, migration, upgrade};
use crate::api::{self, Form};
use crate::boundary::{Action, Strategy};
use crate::crd::Definition;
use crate::crd::bridge::{self, Phase};
use crate::manifest::Object;
use crate::plan::Step;
use crate::plan::kinds::Stage;
use crate::problem::{Problem, Severity};
use crate::report::Outcomes;

/// How long another API server behind the same address may keep a CRD's last schema.
const SCHEMA_LAG: Duration = Duration::from_secs(2);

struct Execution<'a> {
    run: &'a Run<'a>,
    steps: &'a [Step],
    found: &'a [Found],
    schedule: Schedule,
    outcomes: Outcomes,
    /// For each CRD that was updated, when every server should have its schema.
    schema_settles: Vec<Cell<Option<Instant>>>,
}

/// Returns the server's objects in the plan's order, if they will be printed.
pub async fn execute(run: &Run<'_>, steps: &[Step], found: &[Found]) -> Vec<Bytes> {
    let holds = found.iter().filter(|found| found.upgrade.needs_live_webhook).map(|_| Stage::Binding);
    let execution = Execution {
        run,
        steps,
        found,
        schedule: Schedule::new(steps, holds, run.job.concurrency),
        outcomes: run.report.plan(steps.len()),
        schema_settles: found.iter().map(|_| Cell::new(None)).collect(),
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
}

impl Execution<'_> {
    // All steps exist at once, so the large futures are boxed only when their turn comes.
    async fn step(&self, index: usize) -> Option<(usize, Bytes)> {
        let step = &self.steps[index];
        let result = match step.stage {
            Stage::Crd => Box::pin(self.crd(index))
                .await
                .map_err(|problem| (Action::Failed, problem.stopping("apply", &step.object))),
            _ => self.object(index).await,
        };
        if self.found.get(index).is_some_and(|found| found.upgrade.needs_live_webhook) {
            self.schedule.release(Stage::Binding);
        }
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
        let (mut reading, mut slot) = (Reading::Unread, None);
        if let Some(found) = self.found.get(index) {
            reading = found.reading.clone();
        } else if needs().any(|need| matches!(need, Reading::Absent)) {
            reading = Reading::Absent;
        } else if needs().all(|need| matches!(need, Reading::Settled(_))) {
            // Reading need not wait for its turn, and on a re-apply it is all there is to do.
            slot = self.schedule.slot().await;
            reading = Box::pin(write::read(self.run, self.steps, step)).await;
        }
        if !self.schedule.may_start(step) {
            slot = None;
            if matches!(reading, Reading::Present(_)) {
                reading = Reading::Unread;
            }
            if let Some(need) = self.schedule.failed_need(step).await {
                return Err((Action::Blocked, blocked(step, &self.steps[need])));
            }
            self.schedule.turn_of(step.stage).await;
        }
        if let Reading::Settled(object) = reading {
            return Ok(Written { action: Action::Unchanged, object });
        }
        let _slot = if slot.is_some() { slot } else { self.schedule.slot().await };
        if matches!(reading, Reading::Unread) {
            reading = Box::pin(write::read(self.run, self.steps, step)).await;
        }
        let settles = step.crd.and_then(|crd| self.schema_settles[crd].get());
        let written = Box::pin(write::write(self.run, step, &step.object, reading, settles)).await;
        written.map_err(|problem| (Action::Failed, problem.stopping("apply", &step.object)))
    }

    async fn crd(&self, index: usize) -> Result<Written, Problem> {
        let (step, found) = (&self.steps[index], &self.found[index]);
        match &found.reading {
            Reading::Present(live) if found.upgrade.migrates => Box::pin(self.migrate(index, live)).await,
            reading => self.install(index, &step.object, reading.clone()).await,
        }
    }

    /// Writes a CRD and waits until the server serves it as written.
    async fn install(&self, index: usize, object: &Object, reading: Reading) -> Result<Written, Problem> {
        let (run, step) = (self.run, &self.steps[index]);
        let crd = object.defines.as_deref().expect("a step of the CRD stage defines a kind");
        let settled = matches!(reading, Reading::Settled(_));
        let slot = self.schedule.slot().await;
        let changes = match &reading {
            Reading::Present(live) => Some(SchemaChanges::between(&api::parse(live)?, &object.value())),
            _ => None,
        };
        let written = Box::pin(write::write(run, step, object, reading, None)).await?;
        drop(slot);
        self.outcomes.written(index, &object.id, written.action);
        if settled && ready::is_listed(run, crd).await? {
            return Ok(written);
        }
        // Only a v1beta1 CRD can be served with a schema that deserves a warning.
        if written.action == Action::Created && object.id.version() == "v1" {
            ready::until_listed(run, &step.target(), crd).await?;
            return Ok(written);
        }
        let expected = Some(crd).filter(|_| run.job.strategy != Strategy::Create);
        ready::until_ready(run, &step.target(), expected, Patience::AfterWrite).await?;
        if let Some(changes) = changes.filter(|_| written.action == Action::Configured) {
            changes.until_live(run, crd).await;
            self.schema_settles[index].set(Some(Instant::now() + SCHEMA_LAG));
        }
        Ok(written)
    }

    /// An upgrade that drops a version which objects still use. A rerun after any step starts over, safely.
    async fn migrate(&self, index: usize, live: &Bytes) -> Result<Written, Problem> {
        let (run, step) = (self.run, &self.steps[index]);
        let (old, new) = (api::parse(live)?, step.object.value());
        let after = Definition::of(&new);
        let install = async |object: &Object| {
            let reading = run.api.fetch(&step.target(), Form::Whole).await?.map_or(Reading::Absent, Reading::Present);
            self.install(index, object, reading).await
        };
        let bridge = |phase| Object::from_value(&bridge::bridge(&old, &new, phase), step.object.place.clone());
        if after.converts_by_webhook {
            install(&bridge(if run.job.allow_unsafe { Phase::Migrate } else { Phase::Inspect })).await?;
            // The webhook that can convert is among the workloads.
            self.schedule.turn_of(Stage::Custom).await;
            if !run.job.allow_unsafe {
                upgrade::check_converted(run, &step.object, &old).await?;
            }
        }
        install(&bridge(Phase::Migrate)).await?;
        migration::migrate(run, &step.target(), |version| after.version(version).is_none()).await?;
        let written = install(&step.object).await?;
        Ok(Written { action: Action::Configured, ..written })
    }
}
