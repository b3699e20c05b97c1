//! Sends events to the host, and remembers whether anything has gone wrong.

use std::cell::Cell;

use applycrd_core::manifest::Identity;
use applycrd_core::plan::Action;
use applycrd_core::problem::{Problem, Severity};

use crate::boundary::events::{Event, Outcome};
use crate::boundary::host::emit;

#[derive(Default)]
pub struct Report {
    planned: Cell<u32>,
    errors: Cell<usize>,
}

impl Report {
    pub fn problem(&self, problem: Problem) {
        self.errors.set(self.errors.get() + usize::from(problem.severity != Severity::Warning));
        self::problem(problem);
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
        Outcome { index: self.first + position as u32, api_version, kind, namespace, name, action: action.into() }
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

pub fn problem(problem: Problem) {
    emit(&Event::Problem(problem.into()));
}

/// Reports the problems, but returns the last error among them for the caller to fail with.
pub fn all_but_one_error(mut problems: Vec<Problem>) -> Result<(), Problem> {
    let error = problems.iter().rposition(Problem::is_error).map(|index| problems.remove(index));
    for other in problems {
        problem(other);
    }
    error.map_or(Ok(()), Err)
}

pub fn note(text: String) {
    emit(&Event::Note(text));
}

pub fn document(text: String) {
    emit(&Event::Document(text));
}
