//! Builds errors and warnings: a place, what went wrong, the cause and a next step.

use std::fmt::Display;
use std::rc::Rc;

use super::identity::{BundleId, Identity, Place};

/// How bad a problem is. The host derives the exit status from this.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Severity {
    /// The user should know of it, but it stops nothing.
    Warning,
    /// Something was tried, and did not succeed.
    Failure,
    /// A safety check or the policy does not allow what was asked.
    Refusal,
    /// A manifest or a flag is at fault.
    BadInput,
}

/// An error or a warning, in the parts that the host prints.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// How bad it is.
    pub severity: Severity,
    /// Where in the input it is: a file, and usually a line.
    pub place: Option<String>,
    /// What went wrong, in one line.
    pub title: String,
    /// Why it went wrong.
    pub cause: Option<String>,
    /// What the user can do next.
    pub hint: Option<String>,
    /// The object that it is about, if it is about one.
    pub about: Option<Box<About>>,
}

/// The object that a problem is about, and what its title says beside that object's name.
#[derive(Debug, Clone, PartialEq)]
pub struct About {
    pub(super) id: Identity,
    bundle: Option<Rc<BundleId>>,
    /// The verb of a title such as `cannot apply X`, and otherwise what follows the name.
    pub(super) statement: String,
}

/// Lets one cause be reported once, however many objects it stops.
#[derive(Debug, PartialEq)]
pub struct Repetition {
    /// A text that is equal for problems that differ only in their object.
    pub key: String,
    /// This problem's object, as `kind.group/name`.
    pub object: String,
}

impl Problem {
    /// Starts a problem that has only a title.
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

    /// Makes a failure with a stand-in title, which [`Self::stopping`] will replace.
    pub fn failure(cause: impl Display, hint: impl Display) -> Self {
        Self::new(Severity::Failure, "the cluster failed")
            .cause(cause)
            .hint(hint)
    }

    /// Gives the problem the title "cannot VERB OBJECT" and that object's place. Its severity,
    /// cause and hint stay.
    pub fn while_trying_to(self, verb: &str, subject: &Subject) -> Self {
        Self {
            cause: self.cause,
            hint: self.hint,
            ..subject.cannot(self.severity, verb)
        }
    }

    /// Makes it a warning with this title, for a run that goes on without what has failed.
    pub fn into_warning(self, title: impl Display) -> Self {
        Self {
            severity: Severity::Warning,
            title: title.to_string(),
            ..self
        }
    }

    /// Keeps the title as the first line of the cause, before [`Self::stopping`] replaces it. A
    /// problem that is about `subject` anyway stays as it is.
    pub fn as_cause_for(self, subject: &Subject) -> Self {
        if let Some(about) = &self.about
            && about.id == subject.id
        {
            return self;
        }
        let old_cause = self.cause.as_deref().unwrap_or_default();
        let cause = format!("{}\n{old_cause}", self.title);
        self.cause(cause)
    }

    /// The name of the bundle that has the manifest which it is about.
    pub fn bundle(&self) -> Option<String> {
        BundleId::name_of(&self.about.as_ref()?.bundle)
    }

    /// Whether it is about this object.
    pub fn is_about(&self, id: &Identity) -> bool {
        self.about.as_ref().is_some_and(|about| about.id == *id)
    }

    /// Whether it is anything worse than a warning.
    pub fn is_error(&self) -> bool {
        self.severity != Severity::Warning
    }

    /// What groups this problem with the same problem of other objects. `None` if its cause must be
    /// shown, as that of each refusal must.
    pub fn repetition(&self) -> Option<Repetition> {
        if self.severity == Severity::Refusal {
            return None;
        }
        let About { id, statement, .. } = self.about.as_deref()?;
        // The server quotes the object's name in most of its messages.
        let quoted_name = format!("\"{}\"", id.name);
        let cause = self.cause.as_deref().unwrap_or_default();
        let cause = cause.replacen(&quoted_name, "", 1);
        let hint = self.hint.as_deref().unwrap_or_default();
        Some(Repetition {
            key: format!("{statement}\n{cause}\n{hint}"),
            object: format!("{}/{}", id.group_kind().to_lowercase(), id.name),
        })
    }

    /// Sets the place in the input.
    pub fn at(self, place: impl Display) -> Self {
        Self {
            place: Some(place.to_string()),
            ..self
        }
    }

    /// Sets the cause, in place of any earlier one.
    pub fn cause(self, cause: impl Display) -> Self {
        Self {
            cause: Some(cause.to_string()),
            ..self
        }
    }

    /// Sets the hint, in place of any earlier one.
    pub fn hint(self, hint: impl Display) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }

    /// Adds a line to the hint.
    pub fn and_hint(self, more: impl Display) -> Self {
        let hint = match &self.hint {
            Some(hint) => format!("{hint}\n{more}"),
            None => more.to_string(),
        };
        self.hint(hint)
    }
}

/// The object that a message or a line of output is about.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    /// Which object it is.
    pub id: Identity,
    /// Where its manifest is, or `None` if the input has none for it.
    pub place: Option<Place>,
}

impl Subject {
    /// The bundle of a project that has its manifest.
    pub fn bundle(&self) -> Option<Rc<BundleId>> {
        self.place.as_ref()?.bundle.clone()
    }

    /// Starts a problem with a title such as `cannot apply Widget "blue"`.
    pub fn cannot(&self, severity: Severity, verb: &str) -> Problem {
        self.problem(severity, format!("cannot {verb} {}", self.id), verb.into())
    }

    /// Starts a warning with a title such as `Widget "blue" is defined twice`.
    pub fn warning(&self, predicate: impl Display) -> Problem {
        self.says(Severity::Warning, predicate)
    }

    /// Starts a problem whose title is the object, followed by `predicate`.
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
            bundle: self.bundle(),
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
    /// How many names were added, including those that were not kept.
    pub count: usize,
    names: Vec<String>,
}

impl Sample {
    const KEPT: usize = 5;

    /// The names that were kept.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Counts one more name, and keeps it if there is still room.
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
        for name in names {
            sample.add(name);
        }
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

/// Writes a count with its noun: "1 object", "2 objects".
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
