//! The hints that offer `--backup` beside a flag that consents to a loss. Each is a line of its own that
//! starts with `--backup DIR`, by which the host drops it from a run that has a backup.

/// The last hint of a refusal that offers a consent flag.
pub const HINT: &str = "--backup DIR keeps a copy of what would be lost";
/// Replaces [`HINT`] where a PersistentVolumeClaim or a PersistentVolume may be deleted.
pub const HINT_FOR_STORAGE: &str =
    "--backup DIR keeps a copy of the objects, but not of the data on a volume";
/// Replaces [`HINT`] where the objects that would be lost could not be checked.
pub const HINT_FOR_UNSEEN: &str =
    "--backup DIR keeps a copy of the objects, and stops the run if it cannot see all of them";
