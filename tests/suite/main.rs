//! The real binary against a real control plane. Each test has its own user, namespace and API group.

mod apply;
mod audit_log;
mod chaos;
mod choosing;
mod command_line;
mod connection;
mod credentials;
mod delete;
mod faults;
mod hostile_guest;
mod input;
mod kubectl_parity;
mod legacy_crds;
mod migration;
mod needs_controllers;
mod needs_kubernetes_1_21;
mod policy;
mod previews;
mod skipped_writes;
mod strategies;
mod support;
mod system_limits;
mod upgrades;
mod verdicts;
mod wait;
