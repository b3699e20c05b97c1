//! What the guard of an upgrade says about stored data.

/// Whether the stored objects keep their values. `Unknown` refuses the upgrade, as `Unsafe` does.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// No stored value is lost.
    Safe,
    /// Some stored values were seen to be lost.
    Unsafe(Vec<Finding>),
    /// Values may be lost, and the objects could not be checked.
    Unknown(Vec<Finding>),
}

/// One way in which stored values are or may be lost.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// What would be lost, or what could not be checked.
    pub cause: String,
    /// A way forward that loses nothing.
    pub remedy: String,
}

impl Verdict {
    /// The reasons against the upgrade, of which a safe one has none.
    pub fn findings(self) -> Vec<Finding> {
        match self {
            Self::Safe => Vec::new(),
            Self::Unsafe(findings) | Self::Unknown(findings) => findings,
        }
    }
}
