//! The sandboxed half of `kubectl applycrd`. It reads and writes through `boundary` and
//! `wasi:http`, and leaves every decision to `applycrd_core`.

#![cfg(target_arch = "wasm32")]

mod boundary;
mod cluster;
mod commands;
mod execute;
mod observe;
mod report;
mod write;

/// The component's one export, through which the host runs a command.
pub struct Plugin;

impl boundary::Guest for Plugin {
    fn run(job: boundary::Job) {
        commands::run(job);
    }
}
