//! Why a document cannot be read, before that is put as a [`Problem`].

use super::{MAX_ALIAS_BYTES, MAX_NESTING, MAX_OBJECT_BYTES};
use crate::model::identity::Place;
use crate::model::problem::{Problem, Severity};

/// Why a document cannot be read.
#[derive(Debug)]
pub(super) struct Fault {
    /// The line of the source to mend, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
    /// What the user can do about it.
    pub hint: &'static str,
}

impl Fault {
    /// Makes a fault at this line of the source.
    pub fn new(line: usize, cause: impl Into<String>, hint: &'static str) -> Self {
        Self {
            line,
            cause: cause.into(),
            hint,
        }
    }

    /// The fault of a document that is nested deeper than [`MAX_NESTING`].
    pub fn too_deep(line: usize) -> Self {
        let cause = format!("nesting passes the limit of {MAX_NESTING} levels");
        Self::new(line, cause, "flatten the document")
    }

    /// The fault of an object that is larger than [`MAX_OBJECT_BYTES`].
    pub fn too_large(line: usize) -> Self {
        let cause = format!(
            "the object passes the size limit of {MAX_OBJECT_BYTES} bytes, which is the API \
            server's"
        );
        let hint = "split it, or keep the large value outside the cluster";
        Self::new(line, cause, hint)
    }

    /// The fault of YAML aliases that expand to too much.
    pub fn too_many_aliases(line: usize) -> Self {
        let mebibytes = MAX_ALIAS_BYTES >> 20;
        let cause = format!("alias expansion passes the limit of {mebibytes} MiB");
        let hint = "use fewer aliases, above all inside other anchors";
        Self::new(line, cause, hint)
    }

    /// Puts the fault as an error in the source of this name.
    pub fn into_problem(self, file: &str) -> Problem {
        let place = Place {
            file: file.into(),
            line: self.line,
            bundle: None,
        };
        Problem::new(Severity::BadInput, "cannot read this manifest")
            .at(place)
            .cause(self.cause)
            .hint(self.hint)
    }
}
