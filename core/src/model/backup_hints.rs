//! The lines that offer `--backup` beside a consent flag.

/// Ends a refusal that offers a consent flag.
pub const HINT: &str = "--backup DIR keeps a copy of what would be lost";
/// The same, where a claim or a volume may go.
pub const HINT_FOR_STORAGE: &str =
    "--backup DIR keeps a copy of the objects, but not of the data on a volume";
/// The same, where the objects could not be checked.
pub const HINT_FOR_UNSEEN: &str =
    "--backup DIR keeps a copy of the objects, and stops the run if it cannot see all of them";
