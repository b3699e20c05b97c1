//! What the commands `diff`, `check`, `policy` and `inspect` print, and the manifests of a backup.

pub mod backup;
pub mod check;
pub mod diff;
pub mod inspect;
pub mod policy;
