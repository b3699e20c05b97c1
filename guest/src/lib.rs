//! The sandboxed half of `kubectl applycrd`: everything that understands a manifest.
//!
//! `manifest`, `crd`, `fields` and `plan` are pure and are tested natively. `api`, `steps` and `commands` do I/O,
//! all of it through `boundary` and `wasi:http`.

#![cfg_attr(
    not(target_arch = "wasm32"),
    allow(dead_code, reason = "nothing is exported natively; the WASI build finds what is really unused")
)]

mod api;
mod boundary;
mod commands;
mod crd;
mod fields;
mod json;
mod manifest;
mod plan;
mod problem;
mod report;
mod steps;
#[cfg(test)]
mod testing;

/// The component's one export.
pub struct Plugin;

impl boundary::Guest for Plugin {
    fn run(job: boundary::Job) {
        commands::run(&job);
    }
}
