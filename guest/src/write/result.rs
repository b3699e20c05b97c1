//! How the write of one object ends.

use applycrd_core::fields::rejection;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::WriteOptions;
use applycrd_core::model::problem::Problem;
use bytes::Bytes;

/// The result of a write that succeeded, or was not needed.
pub struct Written {
    /// What happened to the object.
    pub action: Action,
    /// The object as the server has it. After a create, it is there only if it was asked for.
    pub object: Option<Bytes>,
}

/// Why a write did not happen.
pub enum WriteError {
    /// A request failed.
    Rejected(ApiError),
    /// One of our own checks stopped the write.
    Stopped(Problem),
}

impl WriteError {
    /// Turns this into a problem for the user, with a cause and a hint.
    pub fn explain(self, object: &Object, writing: &WriteOptions) -> Problem {
        match self {
            Self::Stopped(problem) => problem,
            Self::Rejected(error) => rejection::explain(error, object, writing),
        }
    }

    /// Whether the server refused to change an immutable field.
    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Rejected(error) if error.reason == Reason::Immutable)
    }
}

impl From<Problem> for WriteError {
    fn from(problem: Problem) -> Self {
        Self::Stopped(problem)
    }
}

impl From<ApiError> for WriteError {
    fn from(error: ApiError) -> Self {
        Self::Rejected(error)
    }
}
