//! Builds errors and warnings: a place, what went wrong, the cause and a next step.

use std::fmt::Display;

use super::identity::{Identity, Place};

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
    pub about: Option<Box<About>>,
}

/// The object that a problem is about, and what its title says beside that object's name.
#[derive(Debug, Clone, PartialEq)]
pub struct About {
    id: Identity,
    statement: String,
}

/// Lets one cause be reported once, however many objects it stops.
#[derive(Debug, PartialEq)]
pub struct Repetition {
    /// Equal for problems that differ only in their object.
    pub key: String,
    pub object: String,
}

impl Problem {
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self {
            severity,
            place: None,
            title: title.to_string(),
            cause: None,
            hint: None,
            about: None,
        }
    }

    /// A failure whose title [`Self::stopping`] will supply.
    pub fn failure(cause: impl Display, hint: impl Display) -> Self {
        Self::new(Severity::Failure, "the cluster failed")
            .cause(cause)
            .hint(hint)
    }

    /// Puts a problem in terms of the object that it stops.
    pub fn stopping(self, verb: &str, subject: &Subject) -> Self {
        Self {
            cause: self.cause,
            hint: self.hint,
            ..subject.cannot(self.severity, verb)
        }
    }

    /// For a problem that [`Self::stopping`] will give a title: keeps the present one as the first line of the cause,
    /// unless it is about `subject` anyway.
    pub fn as_cause_for(self, subject: &Subject) -> Self {
        if self
            .about
            .as_ref()
            .is_some_and(|about| about.id == subject.id)
        {
            return self;
        }
        let cause = format!(
            "{}\n{}",
            self.title,
            self.cause.as_deref().unwrap_or_default()
        );
        self.cause(cause)
    }

    pub fn is_error(&self) -> bool {
        self.severity != Severity::Warning
    }

    /// None if it must stay a message of its own, as each refusal does.
    pub fn repetition(&self) -> Option<Repetition> {
        let About { id, statement } = self
            .about
            .as_deref()
            .filter(|_| self.severity != Severity::Refusal)?;
        // The server quotes the object's name in most of its messages.
        let cause =
            self.cause
                .as_deref()
                .unwrap_or_default()
                .replacen(&format!("\"{}\"", id.name), "", 1);
        let key = format!(
            "{statement}\n{cause}\n{}",
            self.hint.as_deref().unwrap_or_default()
        );
        Some(Repetition {
            key,
            object: format!("{}/{}", id.kind.to_lowercase(), id.name),
        })
    }

    pub fn at(self, place: impl Display) -> Self {
        Self {
            place: Some(place.to_string()),
            ..self
        }
    }

    pub fn cause(self, cause: impl Display) -> Self {
        Self {
            cause: Some(cause.to_string()),
            ..self
        }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }

    /// Adds a line to the hint.
    pub fn and_hint(self, more: impl Display) -> Self {
        Self {
            hint: Some(
                self.hint
                    .map_or(more.to_string(), |hint| format!("{hint}\n{more}")),
            ),
            ..self
        }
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
        self.problem(severity, format!("cannot {verb} {}", self.id), verb.into())
    }

    /// "Widget "blue" is …".
    pub fn warning(&self, predicate: impl Display) -> Problem {
        self.says(Severity::Warning, predicate)
    }

    pub fn says(&self, severity: Severity, predicate: impl Display) -> Problem {
        self.problem(
            severity,
            format!("{} {predicate}", self.id),
            predicate.to_string(),
        )
    }

    fn problem(&self, severity: Severity, title: String, statement: String) -> Problem {
        let about = Some(Box::new(About {
            id: self.id.clone(),
            statement,
        }));
        Problem {
            place: self.place.as_ref().map(Place::to_string),
            about,
            ..Problem::new(severity, title)
        }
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

/// The text as one word of a POSIX shell, for a command in a hint.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
