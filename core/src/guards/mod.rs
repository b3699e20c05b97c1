//! The guards against losing data. Each works from what was observed, before the run and again just
//! before its write.

pub mod deletion;
pub mod joining;
pub mod stateful_set;
pub mod upgrade;
