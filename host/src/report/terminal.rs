//! Standard output and standard error, and on a terminal the line of progress below them.

use std::collections::{BTreeMap, VecDeque};
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use super::escape;
use crate::boundary::{Problem, Severity};

/// The length at which a line of a message is cut, since it may quote a megabyte of input.
const MAX_LINE_CHARS: usize = 1500;

/// How many `skipped` lines in a row a terminal shows.
const MAX_SKIPPED_LINES: usize = 5;
/// A refusal with more lines than this after it may have scrolled away.
const SCREEN_LINES: usize = 20;
const MAX_REPEATED_REFUSALS: usize = 3;

/// Prints to both streams without disturbing the progress bar.
#[derive(Default)]
pub struct Terminal {
    /// How many `skipped` lines in a row a terminal shows before it only counts them.
    skipped_shown: usize,
    /// How many `skipped` lines in a row have gone to a terminal.
    skipped_run: usize,
    /// The text of the last few refusals.
    refusals: VecDeque<String>,
    lines_since_refusal: usize,
    bar: Option<ProgressBar>,
    /// How many waits have each description.
    waits: BTreeMap<String, usize>,
    /// The first error in writing to standard output. A closed pipe does not count, and the run
    /// goes on.
    pub output_error: Option<std::io::Error>,
}

impl Terminal {
    /// Starts with nothing printed. Where a run `skips_most` objects by design, a terminal only counts them.
    pub fn new(skips_most: bool) -> Self {
        Self {
            skipped_shown: if skips_most { 0 } else { MAX_SKIPPED_LINES },
            ..Self::default()
        }
    }

    fn above_bar<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Prints one object's result. A terminal shows only the first few `skipped` lines in a row,
    /// and a script gets every line.
    pub fn result_line(&mut self, line: &str, is_skipped: bool) {
        if !is_skipped {
            self.end_skipped_run();
        } else if std::io::stdout().is_terminal() {
            self.skipped_run += 1;
        }
        if self.skipped_run <= self.skipped_shown {
            self.out(&format!("{line}\n"));
        }
    }

    /// Ends a row of `skipped` lines, and says how many of them were hidden.
    pub fn end_skipped_run(&mut self) {
        let hidden = self.skipped_run.saturating_sub(self.skipped_shown);
        self.skipped_run = 0;
        if hidden > 0 && self.skipped_shown == 0 {
            self.out(&format!("{hidden} skipped\n"));
        } else if hidden > 0 {
            self.out(&format!("… and {hidden} more skipped\n"));
        }
    }

    /// Prints the last few refusals again, if they may have scrolled off the terminal.
    pub fn repeat_buried_refusals(&mut self) {
        if self.lines_since_refusal > SCREEN_LINES
            && !self.refusals.is_empty()
            && std::io::stderr().is_terminal()
        {
            let refusals: String = self.refusals.drain(..).collect();
            self.err(&format!("as said above:\n{refusals}"));
        }
    }

    /// Writes text to standard output as it is. The caller escapes it.
    pub fn out(&mut self, text: &str) {
        self.lines_since_refusal += text.lines().count();
        let written = self.above_bar(|| {
            std::io::stdout()
                .write_all(text.as_bytes())
                .and_then(|()| std::io::stdout().flush())
        });
        if let Err(error) = written
            && error.kind() != ErrorKind::BrokenPipe
        {
            self.output_error.get_or_insert(error);
        }
    }

    fn err(&mut self, text: &str) {
        self.lines_since_refusal += text.lines().count();
        self.above_bar(|| anstream::stderr().write_all(text.as_bytes()))
            .ok();
    }

    /// Prints one line to standard error, escaped and cut to length.
    pub fn note(&mut self, text: &str) {
        self.err(&format!("{}\n", printable(text)));
    }

    /// Prints an error or a warning to standard error, with its cause and hint below it.
    pub fn problem(&mut self, problem: &Problem) {
        let (word, color) = if problem.severity == Severity::Warning {
            ("warning", AnsiColor::Yellow)
        } else {
            ("error", AnsiColor::Red)
        };
        let style = color.on_default().bold();
        let place = match &problem.place {
            Some(place) => format!("{}: ", printable(place)),
            None => String::new(),
        };
        let title = printable(&problem.title);
        let mut text = format!("{style}{word}:{style:#} {place}{title}\n");
        for (label, detail) in [("cause", &problem.cause), ("hint", &problem.hint)] {
            let Some(detail) = detail else { continue };
            let lines: Vec<_> = detail.lines().map(printable).collect();
            if !lines.is_empty() {
                text += &format!("  {label}: {}\n", lines.join("\n    "));
            }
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

    /// Prints a diff to standard output, in colour where that is wanted.
    pub fn difference(&mut self, diff: &str) {
        let coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let paint = |line: &str| {
            let style = match line.chars().next() {
                _ if !coloured => Style::new(),
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                Some('@') => AnsiColor::Cyan.on_default(),
                Some('#') => Style::new().bold(),
                _ => Style::new(),
            };
            format!("{style}{line}{style:#}\n")
        };
        let text: String = escape::document(diff).lines().map(paint).collect();
        self.out(&text);
    }

    /// The progress bar, if standard error is a terminal. It is made on first use, so that it
    /// cannot draw over a credential plugin's prompt.
    fn bar(&mut self) -> Option<&ProgressBar> {
        if self.bar.is_none() && std::io::stderr().is_terminal() {
            let bar = ProgressBar::new(0)
                .with_style(ProgressStyle::with_template("{spinner} {pos}/{len} {wide_msg}").ok()?);
            bar.enable_steady_tick(Duration::from_millis(100));
            self.bar = Some(bar);
        }
        self.bar.as_ref()
    }

    /// Whether a progress bar is on the screen.
    pub fn shows_progress(&self) -> bool {
        self.bar.is_some()
    }

    /// Adds to the progress bar's total and to its position.
    pub fn advance(&mut self, planned: u32, done: u64) {
        if let Some(bar) = self.bar() {
            bar.inc_length(planned.into());
            bar.inc(done);
        }
    }

    /// Records that a wait begins or ends, and shows beside the bar what is still awaited.
    pub fn wait(&mut self, what: &str, begins: bool) {
        if self.bar().is_none() {
            return;
        }
        let what = printable(what);
        let count = self
            .waits
            .remove(&what)
            .unwrap_or(0)
            .saturating_add_signed(if begins { 1 } else { -1 });
        if count > 0 {
            self.waits.insert(what, count);
        }
        let more = if self.waits.len() > 1 {
            format!(" and {} more", self.waits.len() - 1)
        } else {
            String::new()
        };
        let message = match self.waits.keys().next() {
            Some(first) => format!("waiting for {first}{more}"),
            None => String::new(),
        };
        if let Some(bar) = &self.bar {
            bar.set_message(message);
        }
    }

    /// Takes the progress bar off the screen.
    pub fn clear_progress(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

/// Escapes a line, and cuts it at `MAX_LINE_CHARS`.
fn printable(text: &str) -> String {
    match text.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", escape::line(&text[..end])),
        None => escape::line(text).into_owned(),
    }
}
