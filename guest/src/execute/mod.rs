//! The effect of each operation.

pub mod crd;
pub mod deletion;
pub mod migration;
pub mod pacing;
pub mod ready;
pub mod write;
