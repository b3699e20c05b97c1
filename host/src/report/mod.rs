//! Events to lines, progress and the exit status.

pub mod escape;
mod folding;
mod terminal;
mod words;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use self::folding::Folding;
use self::terminal::Terminal;
use crate::boundary::{
    self, Action, Event, Job, Outcome, Output, Problem, Repeatable, Severity, Status,
};

pub struct Report(Mutex<State>);

struct State {
    is_diff: bool,
    is_status: bool,
    output: Output,
    preview: bool,
    /// Whether `--preflight` could have kept a failed run from being half done.
    lacks_preflight: bool,
    terminal: Terminal,
    folding: Folding,
    /// Outcomes that came ahead of their place, each with whether it is final.
    held: BTreeMap<u32, (Outcome, bool)>,
    next: u32,
    counts: BTreeMap<u8, (&'static str, usize)>,
    severities: Vec<Severity>,
    server_warnings: HashSet<String>,
    /// `diff` found a difference, or `status` something that is not ready.
    differs: bool,
    wrote: bool,
}

impl Outcome {
    fn size(&self) -> usize {
        size_of::<Self>()
            + self.api_version.len()
            + self.kind.len()
            + self.name.len()
            + self.namespace.as_ref().map_or(0, String::len)
    }
}

impl Repeatable {
    /// What folding may keep of it.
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
    pub fn new(job: &Job) -> Self {
        Self(Mutex::new(State {
            is_diff: matches!(job, Job::Diff(_)),
            is_status: matches!(job, Job::Status(_)),
            output: job.output(),
            preview: job.is_preview(),
            lacks_preflight: matches!(job, Job::Apply(_) | Job::Delete(_)) && !job.has_preflight(),
            terminal: Terminal::default(),
            folding: Folding::default(),
            held: BTreeMap::new(),
            next: 0,
            counts: BTreeMap::new(),
            severities: Vec::new(),
            server_warnings: HashSet::new(),
            differs: false,
            wrote: false,
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many bytes of the event may be kept, to be charged to the guest.
    pub fn event(&self, event: Event) -> usize {
        let kept = match &event {
            Event::Written(outcome) | Event::Outcome(outcome) => outcome.size(),
            Event::Waiting(what) => what.len(),
            Event::Repeatable(repeatable) => repeatable.size(),
            _ => 0,
        };
        let mut state = self.state();
        match event {
            Event::Planned(count) => state.terminal.advance(count, 0),
            Event::Written(outcome) => drop(state.held.insert(outcome.index, (outcome, false))),
            Event::Outcome(outcome) => state.outcome(outcome),
            Event::Status(status) => state.health(&status),
            Event::Problem(problem) => state.problem(&problem),
            Event::Repeatable(repeatable) => {
                state.record(&repeatable.problem);
                if state.folding.is_new(&repeatable) {
                    state.terminal.problem(&repeatable.problem);
                }
            }
            Event::Waiting(what) => {
                state.stream(|| json!({"event": "waiting", "message": what}));
                state.terminal.wait(&what, true);
            }
            Event::Waited(what) => state.terminal.wait(&what, false),
            Event::Note(text) => state.note(&text),
            Event::Document(text) => state.terminal.out(&escape::document(&text)),
            Event::Difference(diff) => {
                state.differs = true;
                state.terminal.difference(&diff);
            }
        }
        kept
    }

    pub fn problem(&self, problem: &Problem) {
        self.state().problem(problem);
    }

    pub fn note(&self, text: &str) {
        self.state().note(text);
    }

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
        let mut state = self.state();
        if state.server_warnings.insert(text.clone()) {
            state.problem(&Problem::new(Severity::Warning, text));
        }
    }

    pub fn sending(&self, real_write: bool) {
        self.state().wrote |= real_write;
    }

    pub fn is_clean(&self) -> bool {
        self.state().status(false) == 0
    }

    /// Prints what is still held and the closing count, and returns the exit status. Nothing is printed after it.
    pub fn finish(&self, interrupted: bool) -> i32 {
        let mut state = self.state();
        state.terminal.clear_progress();
        let mut lingering = Vec::new();
        for (outcome, is_final) in std::mem::take(&mut state.held).into_values() {
            if !is_final {
                state.count(&outcome);
                if matches!(outcome.action, Action::Deleted | Action::Pruned) && !state.preview {
                    lingering.push(words::label(
                        &outcome.api_version,
                        &outcome.kind,
                        &outcome.name,
                    ));
                }
            }
            state.print_line(&outcome);
        }
        if !lingering.is_empty() {
            let names = folding::sample(&lingering, lingering.len());
            state.problem(&Problem::new(
                Severity::Warning,
                format!("may still be terminating: {names}"),
            ));
        }
        if let Some(error) = state.terminal.output_error.take() {
            state.problem(&Problem::new(
                Severity::Failure,
                format!("cannot write to standard output: {error}"),
            ));
        }
        state.terminal.end_skipped_run();
        state.print_counts();
        state.terminal.repeat_buried_refusals();
        let status = state.status(interrupted);
        state.summarise(status);
        std::mem::forget(state);
        status
    }
}

impl State {
    fn stream(&mut self, event: impl FnOnce() -> Value) {
        if self.output == Output::Events {
            self.terminal
                .out(&escape::document(&format!("{}\n", event())));
        }
    }

    fn note(&mut self, text: &str) {
        self.stream(|| json!({"event": "note", "message": text}));
        self.terminal.note(text);
    }

    fn problem(&mut self, problem: &Problem) {
        self.record(problem);
        if problem.severity == Severity::Refusal {
            self.print_counts();
        }
        self.terminal.problem(problem);
    }

    fn record(&mut self, problem: &Problem) {
        if !self.severities.contains(&problem.severity) {
            self.severities.push(problem.severity);
        }
        let Problem {
            severity,
            place,
            title,
            cause,
            hint,
        } = problem;
        let event = if *severity == Severity::Warning {
            "warning"
        } else {
            "error"
        };
        self.stream(|| json!({"event": event, "place": place, "message": title, "cause": cause, "hint": hint}));
    }

    fn print_counts(&mut self) {
        for message in self.folding.counts() {
            self.terminal.problem(&message);
        }
    }

    fn outcome(&mut self, outcome: Outcome) {
        self.count(&outcome);
        self.held.insert(outcome.index, (outcome, true));
        while let Some(first) = self
            .held
            .first_entry()
            .filter(|first| *first.key() <= self.next && first.get().1)
        {
            let (outcome, _) = first.remove();
            self.next = self.next.saturating_add(1);
            self.print_line(&outcome);
        }
        self.terminal.advance(0, 1);
    }

    fn health(
        &mut self,
        Status {
            api_version,
            kind,
            namespace,
            name,
            state,
            reason,
            is_news,
        }: &Status,
    ) {
        let namespace = namespace.as_deref().unwrap_or_default();
        self.stream(|| json!({"event": "status", "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "state": state.word(), "reason": reason}));
        let line = format!(
            "{} {} {reason}",
            words::label(api_version, kind, name),
            state.word()
        );
        if self.is_status {
            self.counts
                .entry(*state as u8)
                .or_insert((state.word(), 0))
                .1 += 1;
            self.differs |= *state != boundary::State::Ready;
            if self.output == Output::Lines {
                self.terminal.result_line(&escape::line(&line), false);
            }
        } else if *is_news && !self.terminal.shows_progress() {
            self.terminal.note(&line);
        }
    }

    fn count(
        &mut self,
        Outcome {
            api_version,
            kind,
            namespace,
            name,
            action,
            ..
        }: &Outcome,
    ) {
        self.counts
            .entry(*action as u8)
            .or_insert((action.word(), 0))
            .1 += 1;
        let (namespace, dry_run) = (namespace.as_deref().unwrap_or_default(), self.preview);
        self.stream(|| json!({"event": "result", "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "action": action.word(), "dryRun": dry_run}));
    }

    fn print_line(&mut self, outcome: &Outcome) {
        let label = words::label(&outcome.api_version, &outcome.kind, &outcome.name);
        let line = match (self.output, outcome.action) {
            _ if self.is_diff => return,
            (_, Action::Failed | Action::Blocked)
            | (Output::Name, Action::Skipped | Action::Absent) => return,
            (Output::Name, _) => label,
            (Output::Lines, action) => {
                format!(
                    "{label} {}{}",
                    action.word(),
                    if self.preview { " (dry run)" } else { "" }
                )
            }
            _ => return,
        };
        self.terminal
            .result_line(&escape::line(&line), outcome.action == Action::Skipped);
    }

    fn status(&self, interrupted: bool) -> i32 {
        let has = |severity| self.severities.contains(&severity);
        // 2 promises that nothing was written.
        let failed = has(Severity::Failure) || has(Severity::BadInput);
        match () {
            () if interrupted => 130,
            () if has(Severity::BadInput) && !self.wrote || failed && self.is_diff => 2,
            () if has(Severity::Refusal) => 3,
            () => i32::from(failed || self.differs),
        }
    }

    fn summarise(&mut self, status: i32) {
        let counts: serde_json::Map<_, _> = self
            .counts
            .values()
            .map(|(word, count)| ((*word).into(), (*count).into()))
            .collect();
        let wrote = self.wrote;
        self.stream(
            || json!({"event": "summary", "counts": counts, "wrote": wrote, "exitStatus": status}),
        );
        let counts: Vec<_> = self
            .counts
            .values()
            .map(|(word, count)| format!("{count} {word}"))
            .collect();
        let counts = (!counts.is_empty())
            .then(|| counts.join(", ") + if self.preview { " (dry run)" } else { "" });
        let has = |action: Action| self.counts.contains_key(&(action as u8));
        let is_half_done = has(Action::Failed)
            && [Action::Created, Action::Configured, Action::Deleted]
                .into_iter()
                .any(has);
        if status == 1 && self.wrote && is_half_done && self.lacks_preflight {
            self.terminal.note(
                "the run is half done; --preflight finds most such faults before the first write",
            );
        }
        let remark = match status {
            130 => Some("interrupted: run the command again to finish"),
            3 if self.wrote => Some("some objects were already written"),
            _ => None,
        };
        let parts: Vec<_> = counts.as_deref().into_iter().chain(remark).collect();
        if !parts.is_empty() {
            self.terminal.note(&parts.join("; "));
        }
    }
}
