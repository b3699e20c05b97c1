//! Reads the cluster into a snapshot, and changes nothing in it.

pub mod apply;
pub mod cascade;
mod causes;
pub mod census;
pub mod delete;
pub mod digest;
pub mod early;
pub mod health;
pub mod helm;
pub mod kinds;
pub mod live;
pub mod order;
pub mod preflight;
mod rights;
pub mod schemas;
pub mod set;
pub mod stored;
pub mod trials;
pub mod upgrade;
