//! An error that knows its next step.

use std::fmt::Display;

/// It displays as its cause alone, so that callers can put context before it.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Advised {
    cause: String,
    pub hint: String,
}

pub fn advised(cause: impl Display, hint: impl Display) -> anyhow::Error {
    Advised {
        cause: cause.to_string(),
        hint: hint.to_string(),
    }
    .into()
}
