//! The lists of names in a rule. One that `policy` wrote may have a name for each of many thousand
//! objects.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;
use wildmatch::WildMatchPattern;

/// A pattern whose only wildcard is `*`. The library's wildcard for one character is set to NUL,
/// which no text here holds.
type Glob = WildMatchPattern<'*', '\0'>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(from = "Vec<String>")]
#[schemars(inline, with = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    literals: HashSet<String>,
    globs: Vec<Glob>,
}

impl From<Vec<String>> for Patterns {
    fn from(written: Vec<String>) -> Self {
        let globs = written
            .iter()
            .filter(|pattern| pattern.contains('*'))
            .map(|pattern| Glob::new(pattern))
            .collect();
        Self {
            literals: written.iter().cloned().collect(),
            globs,
            written,
        }
    }
}

impl std::ops::Deref for Patterns {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.written
    }
}

impl Patterns {
    /// Whether any entry matches the text.
    pub fn matches(&self, text: &str) -> bool {
        self.literals.contains(text) || self.globs.iter().any(|glob| glob.matches(text))
    }

    /// Whether any entry holds a `*`.
    pub fn has_wildcard(&self) -> bool {
        !self.globs.is_empty()
    }

    /// Whether an entry is just `*`, and so matches every name.
    pub fn has_lone_wildcard(&self) -> bool {
        self.literals.contains("*")
    }
}
