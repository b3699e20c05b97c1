//! Decides whether an object is ready, from its status and from what its CRD declares.

mod built_in;
pub mod causes;
mod change;
mod conditions;
mod declared;
mod dictionary;
mod general;
mod misspelt;
mod replicas;
mod routes;
mod rules;
mod suspended;
pub mod terminating;
#[cfg(test)]
mod tests;
mod watched;
mod words;

use serde_json::Value;

pub use self::built_in::{has_status, storage_class, waits_for_consumer};
pub use self::change::{GRACE, LastChange};
pub use self::declared::Declared;
pub use self::rules::Rules;
pub use self::watched::Watched;
use crate::crd::readiness;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::metadata::Metadata;

/// The outcome of a health check.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// The object works, or has nothing to report.
    Ready,
    /// The object is not ready yet, and shows no failure.
    Progressing,
    /// The object reports a failure. It may still recover, unless [`Health::is_final`] is set.
    Failed,
    /// The object does not exist.
    Absent,
}

/// The state of one object, with the reason for it.
#[derive(Debug, Clone, PartialEq)]
pub struct Health {
    /// Whether the object is ready, progressing, failed or absent.
    pub state: State,
    /// Why it is in that state, as a phrase for the user.
    pub reason: String,
    /// Whether the object has failed for good, so that waiting will not help.
    pub is_final: bool,
    /// For an object that is suspended or paused, the state that its status shows.
    pub suspended_in: Option<State>,
}

impl Health {
    fn new(state: State, reason: impl ToString) -> Self {
        Self {
            state,
            reason: reason.to_string(),
            is_final: false,
            suspended_in: None,
        }
    }

    /// The health of an object that works.
    pub fn ready(reason: impl ToString) -> Self {
        Self::new(State::Ready, reason)
    }

    /// The health of an object that is not ready yet.
    pub fn progressing(reason: impl ToString) -> Self {
        Self::new(State::Progressing, reason)
    }

    /// The health of an object that reports a failure, but may yet recover.
    fn failing(reason: impl ToString) -> Self {
        Self::new(State::Failed, reason)
    }

    /// The health of an object that has failed for good.
    pub fn failed(reason: impl ToString) -> Self {
        Self {
            is_final: true,
            ..Self::failing(reason)
        }
    }

    /// The health of an object that does not exist.
    pub fn absent(reason: impl ToString) -> Self {
        Self::new(State::Absent, reason)
    }

    /// The health of an object that is ready merely because it exists.
    pub fn exists() -> Self {
        Self::ready("it exists")
    }

    /// Whether the state is [`State::Ready`].
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }
}

/// Decides the health of `object`, by the first of these that applies: a CEL rule for its kind, the
/// logic for a built-in kind, and the conventions of custom resources. `declared` is `None` if the
/// kind has no CRD, or the CRD is not available.
pub fn judge(id: &Identity, object: &Value, declared: Option<&Declared>, rules: &Rules) -> Health {
    if readiness::is_terminating(object) {
        return Health::progressing(terminating::describe(object));
    }
    // Without the subresource, each write of the status is itself a new generation.
    let counts_generations = declared.is_none_or(|declared| declared.has_status_subresource);
    // A CRD's status may have an `observedGeneration` from Kubernetes 1.35, but the controllers that
    // establish a CRD do not update it. Whether a CRD has taken effect shows in its accepted names.
    let health = if counts_generations && !id.is_crd() && is_stale(&object["status"], object) {
        Health::progressing("its controller has not seen the last change")
    } else if let Some(health) = rules.judge(id, object) {
        health
    } else if kinds::is_built_in(id.group()) {
        built_in::judge(id, object)
    } else {
        general::judge(&routes::without_former_parents(object), declared)
    };
    suspended::judge(id, object, health)
}

/// Whether the `observedGeneration` of a status, or of one condition, is older than the object's
/// generation. Some controllers put a hash there, which never counts as older.
fn is_stale(report: &Value, object: &Value) -> bool {
    let observed = &report["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.text().parse().ok());
    match (observed, Metadata::of(object).generation()) {
        (Some(observed), Some(current)) => observed < current,
        _ => false,
    }
}

/// Words a condition for the user, such as `Ready is False: NoDisk: the pool is full`.
fn describe(condition: &Value) -> String {
    let kind = condition["type"].as_str().unwrap_or("a condition");
    let status = condition_status(condition);
    let details = reason_and_message(condition);
    if details.is_empty() {
        format!("{kind} is {status}")
    } else {
        format!("{kind} is {status}: {details}")
    }
}

/// Joins the `reason` and the `message` of a condition, a status or an event. Either may be
/// missing.
fn reason_and_message(holder: &Value) -> String {
    let mut parts = vec![holder["reason"].text(), holder["message"].text().trim()];
    parts.retain(|part| !part.is_empty());
    parts.join(": ")
}

/// The `status` of a condition, as `True`, `False` or `Unknown`. Controllers also write booleans
/// and lower case.
fn condition_status(condition: &Value) -> &'static str {
    match &condition["status"] {
        Value::Bool(true) => "True",
        Value::Bool(false) => "False",
        Value::String(text) if text.eq_ignore_ascii_case("True") => "True",
        Value::String(text) if text.eq_ignore_ascii_case("False") => "False",
        _ => "Unknown",
    }
}
