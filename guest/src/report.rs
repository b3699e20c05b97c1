//! Sends events to the host, and remembers whether anything has gone wrong.

use std::cell::Cell;

use crate::boundary::{Action, Event, Outcome, Problem, Severity, emit};
use crate::manifest::Identity;

#[derive(Default)]
pub struct Report {
    planned: Cell<u32>,
    errors: Cell<usize>,
}

impl Report {
    pub fn problem(&self, problem: Problem) {
        self.errors.set(self.errors.get() + usize::from(problem.severity != Severity::Warning));
        emit(&Event::Problem(problem));
    }

    pub fn problems(&self, problems: impl IntoIterator<Item = Problem>) {
        problems.into_iter().for_each(|problem| self.problem(problem));
    }

    /// How many problems worse than a warning have been reported.
    pub fn errors(&self) -> usize {
        self.errors.get()
    }

    /// Announces `count` more outcomes.
    pub fn plan(&self, count: usize) -> Outcomes {
        let first = self.planned.replace(self.planned.get() + count as u32);
        emit(&Event::Planned(count as u32));
        Outcomes { first }
    }
}

/// A run of places in the output.
pub struct Outcomes {
    first: u32,
}

impl Outcomes {
    pub fn done(&self, position: usize, id: &Identity, action: Action) {
        emit(&Event::Outcome(self.outcome(position, id, action)));
    }

    /// Lets an interrupted run report a write whose wait it did not finish.
    pub fn written(&self, position: usize, id: &Identity, action: Action) {
        emit(&Event::Written(self.outcome(position, id, action)));
    }

    fn outcome(&self, position: usize, id: &Identity, action: Action) -> Outcome {
        let Identity { api_version, kind, namespace, name } = id.clone();
        Outcome { index: self.first + position as u32, api_version, kind, namespace, name, action }
    }
}

/// Shows in the progress display for as long as it lives.
pub struct Waiting(String);

impl Waiting {
    pub fn on(what: String) -> Self {
        emit(&Event::Waiting(what.clone()));
        Self(what)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        emit(&Event::Waited(std::mem::take(&mut self.0)));
    }
}

pub fn note(text: String) {
    emit(&Event::Note(text));
}

pub fn document(text: String) {
    emit(&Event::Document(text));
}
