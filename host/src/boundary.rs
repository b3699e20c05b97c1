//! The types of the WIT world that the guest is built against.

#![allow(unsafe_code, reason = "generated bindings")]

use std::fmt::Display;

wasmtime::component::bindgen!({ path: "../guest/wit", world: "plugin", imports: { default: trappable }, additional_derives: [Clone, PartialEq] });

pub use applycrd::plugin::events::{Action, Event, Outcome, Problem, Severity};
pub use applycrd::plugin::host::{Access, Host, Source, Verb};
pub use applycrd::plugin::job::{Command, CrdApi, DryRun, Force, Output, Strategy, Validation};

impl Problem {
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self { severity, place: None, title: title.to_string(), cause: None, hint: None }
    }

    /// What follows `; ` at the end of the error's message is its next step.
    pub fn from_error(severity: Severity, title: impl Display, error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        let (cause, hint) =
            message.rsplit_once("; ").map_or((&*message, None), |(cause, hint)| (cause, Some(hint.into())));
        Self { cause: Some(cause.into()), hint, ..Self::new(severity, title) }
    }

    pub fn limit(name: &str, value: impl Display) -> Self {
        Self::new(
            Severity::Refusal,
            format!("the run passed its limit on {name}, which is {value} (limits.{name} in policy)"),
        )
    }
}
