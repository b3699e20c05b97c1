//! What was read from the cluster, and what could not be read.

pub mod cascade;
pub mod departed_crds;
pub mod helm_record;
mod live_object;
pub mod members;
pub mod retention;
pub mod roster;
pub mod set_record;

pub use self::live_object::LiveObject;
use crate::model::api_error::{ApiError, Reason};
use crate::model::problem::{Problem, Severity};

/// The result of a read. It has no default, since "there is none" and "nobody looked" must not be
/// confused.
#[derive(Debug, Clone, PartialEq)]
pub enum Observed<T> {
    /// The server answered with this.
    Seen(T),
    /// The read did not succeed.
    Unknown(Obstacle),
}

impl<T> Observed<T> {
    /// What the server answered, if it did.
    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Seen(value) => Some(value),
            Self::Unknown(_) => None,
        }
    }

    /// Why the read did not succeed, if it did not.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Seen(_) => None,
            Self::Unknown(obstacle) => Some(obstacle),
        }
    }
}

impl<T> From<Result<T, Obstacle>> for Observed<T> {
    fn from(result: Result<T, Obstacle>) -> Self {
        match result {
            Ok(value) => Self::Seen(value),
            Err(obstacle) => Self::Unknown(obstacle),
        }
    }
}

/// Why objects could not be read.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    /// RBAC or policy hides them.
    NotAllowed(String),
    /// The server does not serve their kind.
    NotServed(String),
    /// The request failed.
    Failed(String),
}

impl From<ApiError> for Obstacle {
    fn from(error: ApiError) -> Self {
        match error.reason {
            Reason::Forbidden | Reason::NotSent => Self::NotAllowed(error.message),
            Reason::KindNotServed => Self::NotServed(error.message),
            _ => Self::Failed(error.message),
        }
    }
}

impl From<Problem> for Obstacle {
    fn from(problem: Problem) -> Self {
        let why = problem.cause.unwrap_or(problem.title);
        if problem.severity == Severity::Refusal {
            Self::NotAllowed(why)
        } else {
            Self::Failed(why)
        }
    }
}

impl Obstacle {
    /// The message from the server or from the policy.
    pub fn why(&self) -> &str {
        let (Self::NotAllowed(why) | Self::NotServed(why) | Self::Failed(why)) = self;
        why
    }

    /// A hint on how to remove the obstacle. `right` is what was tried in all namespaces, such as
    /// "list CRDs".
    pub(crate) fn remedy(&self, right: &str) -> String {
        match self {
            Self::NotAllowed(_) => {
                format!("allow this user and policy to {right} in all namespaces")
            }
            Self::NotServed(_) => {
                "see that a version is served, so that the objects can be checked".into()
            }
            Self::Failed(_) => "mend that and run the command again".into(),
        }
    }
}
