//! What became of an object.

/// The word that ends an object's line of output.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    /// The object did not exist, and was created.
    Created,
    /// The object existed, and was changed.
    Configured,
    /// The object was deleted and created again.
    Recreated,
    /// The object was already as its manifest says.
    Unchanged,
    /// The object was deleted.
    Deleted,
    /// The object was deleted because it is a member of the set and has left the input.
    Pruned,
    /// The object was to be deleted, but did not exist.
    Absent,
    /// The object was left alone on purpose.
    Skipped,
    /// The CRD that was waited for is established.
    Established,
    /// The object that was waited for is ready.
    Ready,
    /// The CRD's objects were stored again at its storage version.
    Migrated,
    /// The object was not tried, because something that had to come first did not succeed.
    Blocked,
    /// An operation on the object failed.
    Failed,
}

impl Action {
    /// Combines this result with that of a later operation on the same object. The first that
    /// changed something wins, but a delete that anything follows is a recreation.
    pub fn then(self, later: Self) -> Self {
        match self {
            Self::Unchanged => later,
            Self::Deleted => Self::Recreated,
            _ => self,
        }
    }
}
