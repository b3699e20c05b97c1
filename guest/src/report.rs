//! Sends events to the host.

use std::cell::RefCell;
use std::rc::Rc;

use applycrd_core::health::Health;
use applycrd_core::model::identity::{BundleId, Identity};
use applycrd_core::model::problem::{Problem, Repetition};
use applycrd_core::model::refusals::{self, Message};

use crate::boundary::events::{Event, Refusals, Repeatable, Status};
use crate::boundary::host::emit;

thread_local! {
    /// Every problem so far, in a run whose output lists them again.
    static REPORTED: RefCell<Option<Vec<Problem>>> = const { RefCell::new(None) };
}

/// Keeps each problem that is reported from now on.
pub fn keep_problems() {
    REPORTED.set(Some(Vec::new()));
}

/// Returns the problems that were kept.
pub fn kept_problems() -> Vec<Problem> {
    REPORTED.take().unwrap_or_default()
}

/// An entry in the progress display, which is shown until this value is dropped.
pub struct Waiting(String);

impl Waiting {
    /// Shows that the run is waiting for `what`.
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

/// Reports a problem. One that may recur for many objects carries a key by which the host can group
/// it.
pub fn problem(problem: Problem) {
    keep(&problem);
    let event = match problem.repetition() {
        Some(Repetition { key, object }) => Event::Repeatable(Repeatable {
            problem: problem.into(),
            key,
            object,
        }),
        None => Event::Problem(problem.into()),
    };
    emit(&event);
}

fn keep(problem: &Problem) {
    REPORTED.with_borrow_mut(|reported| {
        if let Some(reported) = reported {
            reported.push(problem.clone());
        }
    });
}

/// Reports each of the problems, in order. Refusals that are alike are shown together.
pub fn problems(problems: impl IntoIterator<Item = Problem>) {
    for message in refusals::messages(problems) {
        match message {
            Message::Single(single) => problem(single),
            Message::Joined(each, paragraph) => {
                each.iter().for_each(keep);
                emit(&Event::Refusals(Refusals {
                    each: each.into_iter().map(Into::into).collect(),
                    paragraph: paragraph.into(),
                }));
            }
        }
    }
}

/// Reports the problems, but returns the last error among them for the caller to fail with.
pub fn all_but_one_error(mut problems: Vec<Problem>) -> Result<(), Problem> {
    let error = problems
        .iter()
        .rposition(Problem::is_error)
        .map(|index| problems.remove(index));
    self::problems(problems);
    match error {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Reports an object's health. `is_news` says whether a wait's log should have a line for it.
pub fn status(id: &Identity, bundle: &Option<Rc<BundleId>>, health: &Health, is_news: bool) {
    let Identity {
        api_version,
        kind,
        namespace,
        name,
    } = id.clone();
    let reason = health.reason.replace('\n', "; ");
    emit(&Event::Status(Status {
        api_version,
        kind,
        namespace,
        name,
        state: health.state.into(),
        reason,
        bundle: BundleId::name_of(bundle),
        is_news,
    }));
}

/// Sends a remark for the user that is not a problem.
pub fn note(text: String) {
    emit(&Event::Note(text));
}

/// Reports that a difference was found. The text is empty if it was printed in another form.
pub fn difference(text: String) {
    emit(&Event::Difference(text));
}

/// Sends text that is the command's own output, such as a manifest or a table.
pub fn document(text: String) {
    emit(&Event::Document(text));
}
