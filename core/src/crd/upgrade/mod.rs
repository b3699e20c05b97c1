//! What a new CRD changes, loses or breaks, and the CRDs that bridge two releases.

pub mod accounting;
mod branches;
pub mod bridge;
pub mod changes;
pub mod compatibility;
pub mod keywords;
pub mod loss;
mod risk;
mod summary;
