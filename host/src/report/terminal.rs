//! Standard output and standard error, and on a terminal the line of progress below them.

use std::collections::{BTreeMap, VecDeque};
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use super::escape;
use crate::boundary::{Problem, Severity};

/// A message may quote a megabyte of input.
const MAX_LINE_CHARS: usize = 1500;

/// What a terminal shows of one run of `skipped` lines.
const MAX_SKIPPED_LINES: usize = 5;
/// A refusal with more lines than this after it may have scrolled away.
const SCREEN_LINES: usize = 20;
const MAX_REPEATED_REFUSALS: usize = 3;

#[derive(Default)]
pub struct Terminal {
    skipped_run: usize,
    /// The text of the last few refusals.
    refusals: VecDeque<String>,
    lines_since_refusal: usize,
    bar: Option<ProgressBar>,
    /// How many waits have each description.
    waits: BTreeMap<String, usize>,
    /// A reader that has left is no fault, and the run goes on. Any other error is one.
    pub output_error: Option<std::io::Error>,
}

impl Terminal {
    fn above_bar<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Only a person's screen is abridged. A script gets every line.
    pub fn result_line(&mut self, line: &str, is_skipped: bool) {
        if !is_skipped {
            self.end_skipped_run();
        } else if std::io::stdout().is_terminal() {
            self.skipped_run += 1;
        }
        if self.skipped_run <= MAX_SKIPPED_LINES {
            self.out(&format!("{line}\n"));
        }
    }

    pub fn end_skipped_run(&mut self) {
        if let hidden @ 1.. =
            std::mem::take(&mut self.skipped_run).saturating_sub(MAX_SKIPPED_LINES)
        {
            self.out(&format!("… and {hidden} more skipped\n"));
        }
    }

    pub fn repeat_buried_refusals(&mut self) {
        if self.lines_since_refusal > SCREEN_LINES
            && !self.refusals.is_empty()
            && std::io::stderr().is_terminal()
        {
            let refusals: String = self.refusals.drain(..).collect();
            self.err(&format!("as said above:\n{refusals}"));
        }
    }

    pub fn out(&mut self, text: &str) {
        self.lines_since_refusal += text.lines().count();
        let written = self.above_bar(|| {
            std::io::stdout()
                .write_all(text.as_bytes())
                .and_then(|()| std::io::stdout().flush())
        });
        self.output_error = self.output_error.take().or(written
            .err()
            .filter(|error| error.kind() != ErrorKind::BrokenPipe));
    }

    fn err(&mut self, text: &str) {
        self.lines_since_refusal += text.lines().count();
        self.above_bar(|| anstream::stderr().write_all(text.as_bytes()))
            .ok();
    }

    pub fn note(&mut self, text: &str) {
        self.err(&format!("{}\n", short(text)));
    }

    pub fn problem(&mut self, problem: &Problem) {
        let (word, color) = if problem.severity == Severity::Warning {
            ("warning", AnsiColor::Yellow)
        } else {
            ("error", AnsiColor::Red)
        };
        let (style, place) = (
            color.on_default().bold(),
            problem
                .place
                .as_ref()
                .map(|place| format!("{}: ", short(place))),
        );
        let mut text = format!(
            "{style}{word}:{style:#} {}{}\n",
            place.unwrap_or_default(),
            short(&problem.title)
        );
        for (label, detail) in [("cause", &problem.cause), ("hint", &problem.hint)] {
            let lines = detail
                .iter()
                .flat_map(|detail| detail.lines())
                .map(short)
                .collect::<Vec<_>>();
            text.extend(
                (!lines.is_empty()).then(|| format!("  {label}: {}\n", lines.join("\n    "))),
            );
        }
        self.err(&text);
        if problem.severity == Severity::Refusal {
            self.lines_since_refusal = 0;
            self.refusals.push_back(text);
            if self.refusals.len() > MAX_REPEATED_REFUSALS {
                self.refusals.pop_front();
            }
        }
    }

    pub fn difference(&mut self, diff: &str) {
        let coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let paint = |line: &str| {
            let style = match line.chars().next().filter(|_| coloured) {
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                Some('@') => AnsiColor::Cyan.on_default(),
                Some('#') => Style::new().bold(),
                _ => Style::new(),
            };
            format!("{style}{line}{style:#}\n")
        };
        self.out(
            &escape::document(diff)
                .lines()
                .map(paint)
                .collect::<String>(),
        );
    }

    /// It appears only now, so that it cannot draw over a credential plugin's prompt.
    fn bar(&mut self) -> Option<&ProgressBar> {
        if self.bar.is_none() && std::io::stderr().is_terminal() {
            let bar = ProgressBar::new(0)
                .with_style(ProgressStyle::with_template("{spinner} {pos}/{len} {wide_msg}").ok()?);
            bar.enable_steady_tick(Duration::from_millis(100));
            self.bar = Some(bar);
        }
        self.bar.as_ref()
    }

    pub fn shows_progress(&self) -> bool {
        self.bar.is_some()
    }

    pub fn advance(&mut self, planned: u32, done: u64) {
        if let Some(bar) = self.bar() {
            bar.inc_length(planned.into());
            bar.inc(done);
        }
    }

    pub fn wait(&mut self, what: &str, begins: bool) {
        if self.bar().is_none() {
            return;
        }
        let what = short(what);
        let count = self
            .waits
            .remove(&what)
            .unwrap_or(0)
            .saturating_add_signed(if begins { 1 } else { -1 });
        self.waits.extend((count > 0).then_some((what, count)));
        let more = if self.waits.len() > 1 {
            format!(" and {} more", self.waits.len() - 1)
        } else {
            String::new()
        };
        let message = self
            .waits
            .keys()
            .next()
            .map(|first| format!("waiting for {first}{more}"));
        self.bar
            .iter()
            .for_each(|bar| bar.set_message(message.clone().unwrap_or_default()));
    }

    pub fn clear_progress(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

fn short(text: &str) -> String {
    match text.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", escape::line(&text[..end])),
        None => escape::line(text).into_owned(),
    }
}
