//! The types and functions of `wit/plugin.wit`.

#![allow(unsafe_code, reason = "generated bindings")]

wit_bindgen::generate!({ world: "plugin", additional_derives: [Clone, PartialEq] });

pub use applycrd::plugin::events::{Action, Event, Outcome, Problem, Severity};
pub use applycrd::plugin::host::{Access, Verb, demand, emit, next_source, permits};
pub use applycrd::plugin::job::{Command, CrdApi, DryRun, Force, Output, Strategy, Validation};

#[cfg(target_arch = "wasm32")]
use crate::Plugin;
#[cfg(target_arch = "wasm32")]
export!(Plugin);
