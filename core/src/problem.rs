//! Builds errors and warnings: a place, what went wrong, the cause and a next step.

use std::fmt::Display;

use crate::manifest::{Identity, Place};

/// The host derives the exit status from these.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Failure,
    Refusal,
    BadInput,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub severity: Severity,
    /// A file, and usually a line.
    pub place: Option<String>,
    pub title: String,
    pub cause: Option<String>,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self { severity, place: None, title: title.to_string(), cause: None, hint: None }
    }

    /// A failure whose title [`Self::stopping`] will supply.
    pub fn failure(cause: impl Display, hint: impl Display) -> Self {
        Self::new(Severity::Failure, "the cluster failed").cause(cause).hint(hint)
    }

    /// Puts a problem in terms of the object that it stops.
    pub fn stopping(self, verb: &str, subject: &Subject) -> Self {
        Self { cause: self.cause, hint: self.hint, ..subject.cannot(self.severity, verb) }
    }

    pub fn is_error(&self) -> bool {
        self.severity != Severity::Warning
    }

    pub fn at(self, place: impl Display) -> Self {
        Self { place: Some(place.to_string()), ..self }
    }

    pub fn cause(self, cause: impl Display) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Adds a line to the hint.
    pub fn and_hint(self, more: impl Display) -> Self {
        Self { hint: Some(self.hint.map_or(more.to_string(), |hint| format!("{hint}\n{more}"))), ..self }
    }
}

/// The object that a message or a line of output is about.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    pub id: Identity,
    /// None if no manifest holds it.
    pub place: Option<Place>,
}

impl Subject {
    /// "cannot apply Widget "blue"".
    pub fn cannot(&self, severity: Severity, verb: &str) -> Problem {
        self.problem(severity, format!("cannot {verb} {}", self.id))
    }

    /// "Widget "blue" is …".
    pub fn warning(&self, predicate: impl Display) -> Problem {
        self.problem(Severity::Warning, format!("{} {predicate}", self.id))
    }

    fn problem(&self, severity: Severity, title: String) -> Problem {
        Problem { place: self.place.as_ref().map(Place::to_string), ..Problem::new(severity, title) }
    }
}

/// Counts names and keeps only the first few, so that memory does not grow with a cluster's size.
#[derive(Debug, Default, Clone)]
pub struct Sample {
    pub count: usize,
    names: Vec<String>,
}

impl Sample {
    const KEPT: usize = 5;

    pub fn add(&mut self, name: impl Display) {
        self.count += 1;
        if self.names.len() < Self::KEPT {
            self.names.push(name.to_string());
        }
    }
}

impl<T: Display> FromIterator<T> for Sample {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        let mut sample = Self::default();
        names.into_iter().for_each(|name| sample.add(name));
        sample
    }
}

impl Display for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.names.join(", "))?;
        match self.count - self.names.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// "1 object", "2 objects".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
