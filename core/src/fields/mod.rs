//! Works out what a write would do to a live object's fields, and who owns them.

pub mod ca_bundle;
pub mod content;
mod crd_zeroes;
pub mod export;
pub(crate) mod field_set;
mod filled_in;
pub mod last_applied;
mod leftovers;
pub mod malformed_values;
mod managed_fields;
pub mod membership;
mod merge;
pub mod ownership;
pub mod predict;
pub mod rejection;
mod respelling;
pub mod restore;
pub mod service;
pub mod settled;
pub mod simulate;
pub mod undeclared;
pub mod update;
