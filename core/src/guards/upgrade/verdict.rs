//! What the guard of an upgrade says about stored data.

/// Whether the stored objects keep their values. Unknown refuses, as unsafe does.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Safe,
    Unsafe(Vec<Finding>),
    Unknown(Vec<Finding>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub cause: String,
    /// A way forward that loses nothing.
    pub remedy: String,
}

impl Verdict {
    pub fn findings(self) -> Vec<Finding> {
        match self {
            Self::Safe => Vec::new(),
            Self::Unsafe(findings) | Self::Unknown(findings) => findings,
        }
    }
}
