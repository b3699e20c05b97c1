//! What a write would do to a live object's fields, and who owns them.

mod builtin;
pub mod ca_bundle;
pub mod content;
pub mod last_applied;
pub mod ownership;
mod set;
pub mod settled;
pub mod simulate;
pub mod undeclared;
pub mod update;
