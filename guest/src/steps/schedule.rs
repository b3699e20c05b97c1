//! Lets each step start as soon as its stage and its own needs allow.

use std::cell::Cell;

use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};

use applycrd_core::plan::Step;
use applycrd_core::plan::kinds::Stage;

pub struct Schedule {
    /// For each stage: how many steps have not ended, and a signal for when none is left.
    stages: [(Cell<usize>, SetOnce<()>); Stage::ALL.len()],
    /// Whether each Namespace and CRD succeeded. Nothing depends on the other steps.
    succeeded: Vec<SetOnce<bool>>,
    slots: Semaphore,
}

impl Schedule {
    /// `holds` are extra counts on stages, each to be given back with [`Self::release`].
    pub fn new(steps: &[Step], holds: impl Iterator<Item = Stage>, concurrency: u32) -> Self {
        let succeeded = steps.iter().take_while(|step| step.stage <= Stage::Crd).map(|_| SetOnce::new()).collect();
        let schedule = Self { stages: Default::default(), succeeded, slots: Semaphore::new(concurrency as usize) };
        for stage in steps.iter().map(|step| step.stage).chain(holds).chain(Stage::ALL) {
            schedule.stages[stage as usize].0.update(|open| open + 1);
        }
        Stage::ALL.into_iter().for_each(|stage| schedule.release(stage));
        schedule
    }

    pub fn release(&self, stage: Stage) {
        let (open, ended) = &self.stages[stage as usize];
        open.update(|open| open - 1);
        if open.get() == 0 {
            ended.set(()).ok();
        }
    }

    pub fn finish(&self, index: usize, step: &Step, succeeded: bool) {
        self.succeeded.get(index).map(|signal| signal.set(succeeded));
        self.release(step.stage);
    }

    fn before(&self, stage: Stage) -> impl Iterator<Item = &SetOnce<()>> {
        Stage::ALL
            .into_iter()
            .filter(move |earlier| stage.follows(*earlier))
            .map(|earlier| &self.stages[earlier as usize].1)
    }

    pub async fn turn_of(&self, stage: Stage) {
        for ended in self.before(stage) {
            ended.wait().await;
        }
    }

    /// Whether [`Self::turn_of`] and [`Self::failed_need`] would both return at once, with no failure.
    pub fn may_start(&self, step: &Step) -> bool {
        self.before(step.stage).all(SetOnce::initialized)
            && step.needs().all(|need| self.succeeded[need].get() == Some(&true))
    }

    /// Waits for the step's namespace and CRD, and returns one that failed.
    pub async fn failed_need(&self, step: &Step) -> Option<usize> {
        for need in step.needs() {
            if !*self.succeeded[need].wait().await {
                return Some(need);
            }
        }
        None
    }

    /// A step holds a slot while it has a body in memory, and not while it waits.
    pub async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }
}
