//! How fast requests may go, and how long a fault is waited for. The caller tells the time.

mod outages;
mod window;

pub use outages::{Outages, Scope, SendDecision};
pub use window::Window;
