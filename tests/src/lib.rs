//! A throwaway, real control plane on loopback, for the tests, the demo and the benchmark.

mod audit;
mod control_plane;
mod daemon;
pub mod kubelet;
pub mod pki;
pub mod programs;
mod relay;
pub mod web;

pub use control_plane::{ControlPlane, Options, USERS};
