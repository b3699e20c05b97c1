//! Reads the cluster, and changes nothing in it.

pub mod cascade;
pub mod stored;
pub mod upgrade;
