//! Sends events to the host.

use applycrd_core::health::Health;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::{Problem, Repetition};

use crate::boundary::events::{Event, Repeatable, Status};
use crate::boundary::host::emit;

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
    emit(&match problem.repetition() {
        Some(Repetition { key, object }) => Event::Repeatable(Repeatable {
            problem: problem.into(),
            key,
            object,
        }),
        None => Event::Problem(problem.into()),
    });
}

pub fn problems(problems: impl IntoIterator<Item = Problem>) {
    for one in problems {
        problem(one);
    }
}

/// Reports the problems, but returns the last error among them for the caller to fail with.
pub fn all_but_one_error(mut problems: Vec<Problem>) -> Result<(), Problem> {
    let error = problems
        .iter()
        .rposition(Problem::is_error)
        .map(|index| problems.remove(index));
    self::problems(problems);
    error.map_or(Ok(()), Err)
}

pub fn status(id: &Identity, health: &Health, is_news: bool) {
    let (
        Identity {
            api_version,
            kind,
            namespace,
            name,
        },
        reason,
    ) = (id.clone(), health.reason.replace('\n', "; "));
    emit(&Event::Status(Status {
        api_version,
        kind,
        namespace,
        name,
        state: health.state.into(),
        reason,
        is_news,
    }));
}

pub fn note(text: String) {
    emit(&Event::Note(text));
}

pub fn difference(text: String) {
    emit(&Event::Difference(text));
}

pub fn document(text: String) {
    emit(&Event::Document(text));
}
