//! What a report remembers between events, and how it turns them into lines and an exit status.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::counts::Counts;
use super::folding::{self, Folding};
use super::terminal::Terminal;
use super::{escape, words};
use crate::boundary::{
    self, Action, Event, ExpectedPlan, Job, Outcome, Output, Problem, Severity, Status,
};
use crate::invocation::Invocation;

/// What a hint says in place of running the command again.
const WITH_NEW_DIGEST: &str = "review and apply the rest with a new digest";

/// The flags that hints offer and a project file replaces, each with its key there.
const PROJECT_KEYS: [(&str, &str); 3] = [
    ("--create-namespace", "createNamespace: true"),
    ("--skip-kind", "skipKinds"),
    ("--health-rules", "healthRules"),
];

/// The state behind a report's lock.
pub(super) struct State {
    /// Whether the command is `diff`.
    pub is_diff: bool,
    is_status: bool,
    output: Output,
    is_preview: bool,
    /// Whether `--preflight` could have kept a failed run from being half done.
    lacks_preflight: bool,
    /// Whether `--expect-plan` has a digest, which no longer fits once anything is written.
    has_digest: bool,
    /// Whether the run has `--backup`.
    has_backup: bool,
    /// Where the lines are printed.
    pub terminal: Terminal,
    folding: Folding,
    /// The outcomes that wait for earlier ones to be printed, by their index.
    held: BTreeMap<u32, HeldOutcome>,
    /// The index of the outcome that is printed next.
    next_index: u32,
    /// How many objects have had each outcome.
    pub counts: Counts,
    /// The same for each bundle of a project, with its name, in the file's order.
    bundle_counts: Vec<(String, Counts)>,
    /// The context that a project file names, which the commands in hints must use too.
    context: Option<String>,
    severities: Vec<Severity>,
    /// The server's warnings that have been shown.
    pub server_warnings: HashSet<String>,
    /// Whether `diff` found a difference, or `status` something that is not ready.
    differs: bool,
    /// How many real writes were sent and not refused.
    pub writes: usize,
}

struct HeldOutcome {
    outcome: Outcome,
    /// False if the object is written, but its final outcome is still to come.
    is_final: bool,
}

impl State {
    /// Makes the state of a run that has reported nothing yet.
    pub fn new(invocation: &Invocation) -> Self {
        let job = &invocation.job;
        let skips_for_helm = job
            .apply_options()
            .is_some_and(|(options, _)| options.writing.helm_release.is_some());
        Self {
            is_diff: matches!(job, Job::Diff(_)),
            is_status: matches!(job, Job::Status(_)),
            output: job.output(),
            is_preview: job.is_preview(),
            lacks_preflight: matches!(job, Job::Apply(_) | Job::Delete(_)) && !job.has_preflight(),
            has_digest: matches!(job, Job::Apply(job) if matches!(job.options.expect_plan, Some(ExpectedPlan::Digest(_)))),
            has_backup: invocation.backup.is_some(),
            terminal: Terminal::new(skips_for_helm),
            folding: Folding::default(),
            held: BTreeMap::new(),
            next_index: 0,
            counts: Counts::default(),
            bundle_counts: Vec::new(),
            context: None,
            severities: Vec::new(),
            server_warnings: HashSet::new(),
            differs: false,
            writes: 0,
        }
    }

    /// Takes the names of a project's bundles, and its context.
    pub fn set_project(&mut self, bundles: Vec<String>, context: Option<String>) {
        self.bundle_counts =
            Vec::from_iter(bundles.into_iter().map(|name| (name, Counts::default())));
        self.context = context;
    }

    /// Records one event of the guest, and prints what is due.
    pub fn event(&mut self, event: Event) {
        match event {
            Event::Planned(count) => self.terminal.advance(count, 0),
            Event::Written(outcome) => self.hold(outcome, false),
            Event::Outcome(outcome) => self.outcome(outcome),
            Event::Status(status) => self.health(&status),
            Event::Problem(problem) => self.problem(&problem),
            Event::Repeatable(mut repeatable) => {
                self.correct_hint(&mut repeatable.problem);
                self.record(&repeatable.problem);
                if self.folding.is_new(&repeatable) {
                    self.terminal.problem(&repeatable.problem);
                }
            }
            Event::Refusals(mut refusals) => {
                for refusal in &mut refusals.each {
                    self.correct_hint(refusal);
                    self.record(refusal);
                }
                self.correct_hint(&mut refusals.paragraph);
                self.print_repeats();
                self.terminal.problem(&refusals.paragraph);
            }
            Event::Waiting(what) => {
                self.stream(|| json!({"event": "waiting", "message": what}));
                self.terminal.wait(&what, true);
            }
            Event::Waited(what) => self.terminal.wait(&what, false),
            Event::Note(text) => self.note(&text),
            Event::Document(text) => self.terminal.out(&escape::document(&text)),
            Event::Difference(diff) => {
                self.differs = true;
                self.terminal.difference(&diff);
            }
        }
    }

    /// Prints what is still held and the closing summary, and returns the exit status.
    pub fn finish(&mut self, interrupted: bool) -> i32 {
        self.terminal.clear_progress();
        self.print_held();
        if let Some(error) = self.terminal.output_error.take() {
            let title = format!("cannot write to standard output: {error}");
            self.problem(&Problem::new(Severity::Failure, title));
        }
        self.terminal.end_skipped_run();
        self.print_repeats();
        self.terminal.repeat_buried_refusals();
        let status = self.exit_status(interrupted);
        self.summarise(status);
        status
    }

    /// Prints all held outcomes, and warns of the deletes that were not seen to finish.
    fn print_held(&mut self) {
        let mut terminating = Vec::new();
        for HeldOutcome { outcome, is_final } in std::mem::take(&mut self.held).into_values() {
            if !is_final {
                self.count_outcome(&outcome);
                if matches!(outcome.action, Action::Deleted | Action::Pruned) && !self.is_preview {
                    terminating.push(words::label(
                        &outcome.api_version,
                        &outcome.kind,
                        &outcome.name,
                    ));
                }
            }
            self.print_line(&outcome);
        }
        if !terminating.is_empty() {
            let names = folding::sample(&terminating, terminating.len());
            let title = format!("may still be terminating: {names}");
            self.problem(&Problem::new(Severity::Warning, title));
        }
    }

    /// Prints a line of `-o events`, if that is the output format.
    fn stream(&mut self, event: impl FnOnce() -> Value) {
        self.stream_of(&None, event);
    }

    /// The same for an event that may be about one bundle of a project.
    fn stream_of(&mut self, bundle: &Option<String>, event: impl FnOnce() -> Value) {
        if self.output == Output::Events {
            let mut event = event();
            if let Some(bundle) = bundle {
                event["bundle"] = bundle.clone().into();
            }
            let line = format!("{event}\n");
            self.terminal.out(&escape::document(&line));
        }
    }

    /// Prints a remark that does not affect the exit status.
    pub fn note(&mut self, text: &str) {
        self.stream(|| json!({"event": "note", "message": text}));
        self.terminal.note(text);
    }

    /// Prints a problem, and remembers its severity for the exit status.
    pub fn problem(&mut self, problem: &Problem) {
        let mut problem = problem.clone();
        self.correct_hint(&mut problem);
        let problem = &problem;
        self.record(problem);
        if problem.severity == Severity::Refusal {
            self.print_repeats();
        }
        self.terminal.problem(problem);
    }

    /// Keeps a hint from offering what cannot help: `--backup` where it was given, a flag that the project
    /// file replaces, or running the command again where its digest will not fit.
    fn correct_hint(&self, problem: &mut Problem) {
        if self.has_backup
            && let Some(hint) = &mut problem.hint
        {
            let others = hint
                .lines()
                .filter(|line| !line.starts_with("--backup DIR "));
            *hint = Vec::from_iter(others).join("\n");
        }
        let is_project = !self.bundle_counts.is_empty();
        if is_project && let Some(hint) = &mut problem.hint {
            for (flag, key) in PROJECT_KEYS {
                if hint.contains(flag) {
                    *hint += &format!("\nin a project file, {flag} is the bundle's {key}");
                }
            }
        }
        if let (Some(context), Some(hint)) = (&self.context, &mut problem.hint) {
            *hint = words::with_context(hint, context);
        }
        if self.has_digest
            && self.wrote()
            && let Some(hint) = &mut problem.hint
        {
            for again in ["run the command again", "run this again"] {
                *hint = hint.replace(again, WITH_NEW_DIGEST);
            }
        }
    }

    fn record(&mut self, problem: &Problem) {
        if !self.severities.contains(&problem.severity) {
            self.severities.push(problem.severity);
        }
        let event = if problem.severity == Severity::Warning {
            "warning"
        } else {
            "error"
        };
        self.stream_of(&problem.bundle, || {
            json!({
                "event": event,
                "place": problem.place,
                "message": problem.title,
                "cause": problem.cause,
                "hint": problem.hint,
            })
        });
    }

    fn print_repeats(&mut self) {
        for message in self.folding.counts() {
            self.terminal.problem(&message);
        }
    }

    fn hold(&mut self, outcome: Outcome, is_final: bool) {
        self.held
            .insert(outcome.index, HeldOutcome { outcome, is_final });
    }

    /// Takes an object's final outcome, and prints those whose turn has come.
    fn outcome(&mut self, outcome: Outcome) {
        self.count_outcome(&outcome);
        self.hold(outcome, true);
        while let Some(first) = self.held.first_entry() {
            if *first.key() > self.next_index || !first.get().is_final {
                break;
            }
            let held = first.remove();
            self.next_index = self.next_index.saturating_add(1);
            self.print_line(&held.outcome);
        }
        self.terminal.advance(0, 1);
    }

    fn health(&mut self, status: &Status) {
        let state = status.state;
        self.stream_of(&status.bundle, || {
            json!({
                "event": "status",
                "apiVersion": status.api_version,
                "kind": status.kind,
                "namespace": status.namespace.as_deref().unwrap_or_default(),
                "name": status.name,
                "state": state.word(),
                "reason": status.reason,
            })
        });
        let label = words::label(&status.api_version, &status.kind, &status.name);
        let line = format!("{label} {} {}", state.word(), status.reason);
        if self.is_status {
            self.count(&status.bundle, state as u8, state.word());
            self.differs |= state != boundary::State::Ready;
            if self.output == Output::Lines {
                self.terminal.result_line(&escape::line(&line), false);
            }
        } else if status.is_news && !self.terminal.shows_progress() {
            self.terminal.note(&line);
        }
    }

    fn count(&mut self, bundle: &Option<String>, position: u8, word: &'static str) {
        self.counts.add(position, word);
        for (name, counts) in &mut self.bundle_counts {
            if bundle.as_ref() == Some(name) {
                counts.add(position, word);
            }
        }
    }

    fn count_outcome(&mut self, outcome: &Outcome) {
        self.count(&outcome.bundle, outcome.action as u8, outcome.action.word());
        let dry_run = self.is_preview;
        self.stream_of(&outcome.bundle, || {
            json!({
                "event": "result",
                "apiVersion": outcome.api_version,
                "kind": outcome.kind,
                "namespace": outcome.namespace.as_deref().unwrap_or_default(),
                "name": outcome.name,
                "action": outcome.action.word(),
                "dryRun": dry_run,
            })
        });
    }

    fn print_line(&mut self, outcome: &Outcome) {
        let action = outcome.action;
        if self.is_diff || matches!(action, Action::Failed | Action::Blocked) {
            return;
        }
        let label = words::label(&outcome.api_version, &outcome.kind, &outcome.name);
        let line = match self.output {
            Output::Name if matches!(action, Action::Skipped | Action::Absent) => return,
            Output::Name => label,
            Output::Lines => format!("{label} {}{}", action.word(), self.dry_run_suffix()),
            _ => return,
        };
        self.terminal
            .result_line(&escape::line(&line), action == Action::Skipped);
    }

    fn dry_run_suffix(&self) -> &'static str {
        if self.is_preview { " (dry run)" } else { "" }
    }

    /// The status with which the process would exit now.
    pub fn exit_status(&self, interrupted: bool) -> i32 {
        if interrupted {
            return 130;
        }
        let has = |severity| self.severities.contains(&severity);
        let failed = has(Severity::Failure) || has(Severity::BadInput);
        // 2 promises that nothing was written.
        if (has(Severity::BadInput) && !self.wrote()) || (failed && self.is_diff) {
            return 2;
        }
        if has(Severity::Refusal) {
            return 3;
        }
        if failed || self.differs { 1 } else { 0 }
    }

    fn summarise(&mut self, status: i32) {
        self.bundle_counts
            .retain(|(_, counts)| counts.as_text().is_some());
        let mut summary = json!({"event": "summary", "counts": self.counts.as_json(), "wrote": self.wrote(), "exitStatus": status});
        for (bundle, counts) in &self.bundle_counts {
            summary["bundles"][bundle] = counts.as_json().into();
        }
        self.stream(|| summary);
        if status == 1 && self.wrote() && self.is_half_done() && self.lacks_preflight {
            self.terminal.note(
                "the run is half done; --preflight finds most such faults before the first write",
            );
        }

        if status == 1 && self.wrote() && self.has_digest {
            self.terminal
                .note("this digest cannot finish the run, but a plan from diff --save-plan could");
        }

        for (bundle, counts) in &self.bundle_counts {
            self.terminal.note(&format!(
                "bundle {bundle}: {}",
                counts.as_text().unwrap_or_default()
            ));
        }
        let mut parts = Vec::from_iter(
            self.counts
                .as_text()
                .map(|text| text + self.dry_run_suffix()),
        );
        match status {
            130 if self.has_digest && self.wrote() => {
                parts.push(format!("interrupted: {WITH_NEW_DIGEST}"))
            }
            130 => parts.push("interrupted: run the command again to finish".into()),
            3 if self.wrote() => parts.push("some objects were already written".into()),
            _ => {}
        }
        if !parts.is_empty() {
            self.terminal.note(&parts.join("; "));
        }
    }

    fn wrote(&self) -> bool {
        self.writes > 0
    }

    /// Whether some objects failed while others were changed.
    fn is_half_done(&self) -> bool {
        let has = |action: Action| self.counts.has(action as u8);
        has(Action::Failed)
            && (has(Action::Created) || has(Action::Configured) || has(Action::Deleted))
    }
}
