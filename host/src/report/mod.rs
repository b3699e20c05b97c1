//! Turns the guest's events into lines, a progress bar and the exit status.

mod counts;
pub mod escape;
mod folding;
mod state;
mod terminal;
mod words;

use std::sync::{Mutex, MutexGuard, PoisonError};

use self::state::State;
use crate::boundary::{Access, Event, Outcome, Problem, Repeatable, Severity};
use crate::invocation::Invocation;

/// All output of a run. The guest's thread and the gate share it.
pub struct Report(Mutex<State>);

/// How a run has ended.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    /// How many objects had each outcome.
    counts: serde_json::Map<String, serde_json::Value>,
    /// The status that the process exits with.
    pub exit_status: i32,
}

impl Outcome {
    /// The bytes that holding this outcome takes.
    fn size(&self) -> usize {
        size_of::<Self>()
            + self.api_version.len()
            + self.kind.len()
            + self.name.len()
            + self.bundle.as_ref().map_or(0, String::len)
            + self.namespace.as_ref().map_or(0, String::len)
    }
}

impl Repeatable {
    /// The most bytes that folding keeps of this problem.
    fn size(&self) -> usize {
        let Self {
            problem,
            key,
            object,
        } = self;
        size_of::<Self>()
            + key.len()
            + object.len()
            + problem.title.len()
            + problem.place.as_ref().map_or(0, String::len)
    }
}

impl Report {
    /// Starts a report in the output format that the invocation asks for.
    pub fn new(invocation: &Invocation) -> Self {
        Self(Mutex::new(State::new(invocation)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports an event of the guest. Returns how many of its bytes may be kept, which count
    /// against the guest's memory limit.
    pub fn event(&self, event: Event) -> usize {
        let kept = match &event {
            Event::Written(outcome) | Event::Outcome(outcome) => outcome.size(),
            Event::Waiting(what) => what.len(),
            Event::Repeatable(repeatable) => repeatable.size(),
            _ => 0,
        };
        self.state().event(event);
        kept
    }

    /// Takes the names of a project's bundles, and the context that its file names.
    pub fn set_project(&self, bundles: Vec<String>, context: Option<String>) {
        self.state().set_project(bundles, context);
    }

    /// Prints a problem that the host found. Its severity counts for the exit status.
    pub fn problem(&self, problem: &Problem) {
        self.state().problem(problem);
    }

    /// Prints a remark to standard error.
    pub fn note(&self, text: &str) {
        self.state().note(text);
    }

    /// Prints the host's own text to standard output, without escaping it.
    pub fn document(&self, text: &str) {
        self.state().terminal.out(text);
    }

    /// Shows a `Warning: 299 - "text"` header, once.
    pub fn server_warning(&self, header: &[u8]) {
        let header = String::from_utf8_lossy(header);
        let Some((_, quoted)) = header
            .strip_prefix("299 ")
            .and_then(|rest| rest.split_once(' '))
        else {
            return;
        };
        let text = serde_json::Deserializer::from_str(quoted)
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_else(|| quoted.to_owned());
        self.warn_once(text);
    }

    /// Says that the server has warned about a Secret. A webhook or a policy may quote a value in a
    /// warning, so only known words are shown.
    pub fn server_warning_about_secret(&self, secret: &Access, header: &[u8]) {
        let header = String::from_utf8_lossy(header);
        let gist = if header.contains("\"tls: ") {
            "tls.crt and tls.key are not a valid pair"
        } else if header.contains("\"unknown field ") {
            "it has an unknown field"
        } else {
            "the text is not shown, since it may quote a value"
        };
        let namespace = secret.namespace.as_deref().unwrap_or_default();
        let name = secret.name.as_deref().unwrap_or_default();
        self.warn_once(format!(
            "the server warns about Secret \"{namespace}/{name}\": {gist}"
        ));
    }

    fn warn_once(&self, text: String) {
        let mut state = self.state();
        if state.server_warnings.insert(text.clone()) {
            state.problem(&Problem::new(Severity::Warning, text));
        }
    }

    /// Records that a request is being sent. The exit status depends on whether any was a real
    /// write.
    pub fn sending(&self, real_write: bool) {
        self.state().writes += usize::from(real_write);
    }

    /// Records that the server has refused a real write, which therefore changed nothing.
    pub fn write_refused(&self) {
        self.state().writes -= 1;
    }

    /// Whether the command is `diff`.
    pub fn is_diff(&self) -> bool {
        self.state().is_diff
    }

    /// Whether the run would exit with 0 if it ended now.
    pub fn is_clean(&self) -> bool {
        self.state().exit_status(false) == 0
    }

    /// Prints what is still held and the closing count, and returns how the run has ended. Nothing is
    /// printed after it.
    pub fn finish(&self, interrupted: bool) -> Ending {
        let mut state = self.state();
        let exit_status = state.finish(interrupted);
        let counts = state.counts.as_json();
        // The lock is never released, so a guest that still runs can print nothing more.
        std::mem::forget(state);
        Ending {
            counts,
            exit_status,
        }
    }
}
