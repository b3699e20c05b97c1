//! Builds errors and warnings: a place, what went wrong, the cause and a next step.

use std::fmt::Display;

pub use crate::boundary::{Problem, Severity};

impl Problem {
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self { severity, place: None, title: title.to_string(), cause: None, hint: None }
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
