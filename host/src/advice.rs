//! An error that carries a hint about what to do next.

use std::fmt::Display;

/// An error with a hint. It displays as its cause alone, so that callers can put context before it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Advised {
    cause: String,
    /// What the user can do about the error.
    pub hint: String,
}

/// Makes an error whose hint is printed on a line of its own when the error is reported.
pub fn advised(cause: impl Display, hint: impl Display) -> anyhow::Error {
    Advised {
        cause: cause.to_string(),
        hint: hint.to_string(),
    }
    .into()
}
