//! Reads the cluster into a snapshot, and changes nothing in it: a write needs a `Checked` plan,
//! and none gets here.

pub mod apply;
pub mod cascade;
mod causes;
pub mod census;
pub mod delete;
pub mod discovery;
pub mod dry_run;
pub mod early;
pub mod health;
pub mod helm;
pub mod kinds;
pub mod live;
pub mod order;
pub mod parents;
pub mod preflight;
pub mod privileges;
pub mod prune;
pub mod recreate;
mod rights;
pub mod saved_plan;
pub mod schemas;
pub mod set;
pub mod stored;
pub mod terminating;
pub mod trials;
pub mod upgrade;
pub mod webhooks;
