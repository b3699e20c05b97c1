//! Works out what a write would do to a live object's fields, and who owns them.

pub mod at_stake;
pub mod ca_bundle;
pub mod content;
pub(crate) mod crd_pair;
pub(crate) mod crd_zeroes;
mod defaults;
pub mod export;
pub(crate) mod field_set;
pub mod filled_in;
pub mod immutable;
pub mod last_applied;
mod leftovers;
pub mod malformed_values;
mod managed_fields;
pub mod membership;
mod merge;
pub mod ownership;
pub mod predict;
pub mod published;
pub mod rejection;
pub mod restore;
pub mod service;
pub mod settled;
pub mod simulate;
mod stored_form;
pub mod undeclared;
pub mod update;
