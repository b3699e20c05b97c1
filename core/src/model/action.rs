//! What became of an object.

/// The word that ends an object's line of output.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Created,
    Configured,
    Recreated,
    Unchanged,
    Deleted,
    Pruned,
    Absent,
    Skipped,
    Established,
    Ready,
    Migrated,
    Blocked,
    Failed,
}

impl Action {
    /// The word for an object after one more of its operations. The first that changed something gives it.
    pub fn then(self, later: Self) -> Self {
        match self {
            Self::Unchanged => later,
            Self::Deleted => Self::Recreated,
            _ => self,
        }
    }
}
