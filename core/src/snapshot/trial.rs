//! What the dry run of a write showed.

use super::Entry;
use crate::fields::rejection;
use crate::model::api_error::ApiError;
use crate::model::options::WriteOptions;
use crate::model::problem::Problem;

/// Who has validated an object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Validated {
    /// The server, in a dry run.
    ByServer,
    /// The guest, by the CRD's schema.
    BySchema,
    /// Nobody has checked more than its form.
    FormOnly,
}

/// How the dry run of one write ended.
#[derive(Debug, Clone)]
pub enum Trial {
    /// The write would succeed, as far as it was validated.
    Passed {
        /// Who has validated the object.
        validated: Validated,
        /// Whether the write would create or change the object.
        changes: bool,
    },
    /// The change is refused as immutable, and the object may be deleted and created again.
    Replaces,
    /// The change is refused as immutable, and the delete or the create would fail too.
    Irreplaceable(ApiError),
    /// The server refuses the write.
    Rejected(ApiError),
    /// The dry run got no verdict from the server, because of this problem.
    Stopped(Problem),
}

impl Trial {
    /// The server's error, if it refused.
    pub fn error(&self) -> Option<&ApiError> {
        match self {
            Self::Irreplaceable(error) | Self::Rejected(error) => Some(error),
            _ => None,
        }
    }

    /// Explains the error of a [`Trial::Irreplaceable`] to the user.
    pub fn irreplaceable(error: &ApiError, entry: &Entry, writing: &WriteOptions) -> Problem {
        rejection::explain(error.clone(), &entry.object, writing)
            .and_hint("it needs recreating, and was not deleted")
    }
}
