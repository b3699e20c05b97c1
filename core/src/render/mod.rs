//! What the commands `diff`, `check`, `policy` and `inspect` print, and the manifests of a backup.

pub mod backup;
pub mod check;
pub mod comment;
pub mod diff;
mod images;
pub mod inspect;
pub mod list;
mod markdown;
pub mod policy;
pub mod privileges;
mod table;
