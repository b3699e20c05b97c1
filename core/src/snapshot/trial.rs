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
    Passed {
        validated: Validated,
        changes: bool,
    },
    /// The change is refused as immutable, and the object may be deleted and created again.
    Replaces,
    /// The same, but the delete or the create would fail.
    Irreplaceable(ApiError),
    Rejected(ApiError),
    Stopped(Problem),
}

impl Trial {
    pub fn error(&self) -> Option<&ApiError> {
        match self {
            Self::Irreplaceable(error) | Self::Rejected(error) => Some(error),
            _ => None,
        }
    }

    pub fn irreplaceable(error: &ApiError, entry: &Entry, writing: &WriteOptions) -> Problem {
        rejection::explain(error.clone(), &entry.object, writing)
            .and_hint("it needs recreating, and was not deleted")
    }
}
