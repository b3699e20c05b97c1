//! Every decision of `kubectl applycrd`. Nothing here does I/O or knows of the sandbox, so all of it is tested natively.
//!
//! A run goes one way: [`bundle`], [`resolve`], [`snapshot`], [`plan`], [`check`], [`schedule`].

pub mod access;
pub mod annotations;
pub mod api_error;
pub mod applyset;
pub mod backup;
pub mod bundle;
pub mod cel;
pub mod check;
pub mod crd;
pub mod deletion;
pub mod fields;
pub mod health;
pub mod helm;
pub mod inspect;
pub mod json;
pub mod kinds;
pub mod least;
pub mod manifest;
pub mod observed;
pub mod options;
pub mod order;
pub mod pacing;
pub mod plan;
pub mod preflight;
pub mod preview;
pub mod problem;
pub mod prune;
pub mod recreate;
pub mod resolve;
pub mod resource;
pub mod review;
pub mod rights;
pub mod schedule;
pub mod snapshot;
#[cfg(test)]
mod testing;
