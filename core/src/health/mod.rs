//! Whether an object works: from its status, and from what its CRD declares.

mod built_in;
pub mod causes;
mod conditions;
mod declared;
mod general;
mod rules;
#[cfg(test)]
mod tests;
mod words;

use serde_json::Value;

pub use self::built_in::{has_status, waits_for_consumer};
pub use self::declared::Declared;
pub use self::rules::Rules;
use crate::crd::readiness;
use crate::input::manifest::Object;
use crate::model::access::Access;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::problem::Subject;
use crate::model::resource::Target;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    Progressing,
    Failed,
    Absent,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Health {
    pub state: State,
    pub reason: String,
    /// Waiting will not help.
    pub is_final: bool,
}

impl Health {
    fn new(state: State, reason: impl ToString) -> Self {
        Self {
            state,
            reason: reason.to_string(),
            is_final: false,
        }
    }

    pub fn ready(reason: impl ToString) -> Self {
        Self::new(State::Ready, reason)
    }

    pub fn progressing(reason: impl ToString) -> Self {
        Self::new(State::Progressing, reason)
    }

    /// It looks failed, and may yet recover.
    fn failing(reason: impl ToString) -> Self {
        Self::new(State::Failed, reason)
    }

    pub fn failed(reason: impl ToString) -> Self {
        Self {
            is_final: true,
            ..Self::failing(reason)
        }
    }

    pub fn absent(reason: impl ToString) -> Self {
        Self::new(State::Absent, reason)
    }

    pub fn exists() -> Self {
        Self::ready("it exists")
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }
}

/// An object whose health is asked for.
#[derive(Debug)]
pub struct Watched {
    pub subject: Subject,
    pub target: Target,
    /// Its CRD, if the input has that.
    pub crd: Option<Object>,
    /// It is a Job that the cluster deletes once it has finished.
    pub expires: bool,
    /// This run has just written it or read it.
    pub is_known_to_exist: bool,
}

impl Watched {
    /// One that no manifest holds.
    pub fn unlisted(target: &Target) -> Self {
        let subject = Subject {
            id: target.id(),
            place: None,
        };
        Self {
            subject,
            target: target.clone(),
            crd: None,
            expires: false,
            is_known_to_exist: false,
        }
    }

    /// The reads that a wait can do without, at the cost of more requests or of less detail.
    pub fn optional_accesses(&self) -> Vec<Access> {
        let (id, target) = (&self.subject.id, &self.target);
        let mut accesses = Vec::new();
        if has_status(id) || !kinds::is_built_in(id.group()) {
            accesses.push(Access::list(&target.collection()));
        }
        if !kinds::is_built_in(id.group()) && self.crd.is_none() {
            accesses.push(Access::get(
                &crate::model::resource::Resource::crds("v1").named(&target.resource.name()),
            ));
        }
        if id.is("", "PersistentVolumeClaim") {
            accesses.push(Access::get(
                &crate::model::resource::Resource::storage_classes().all(),
            ));
        }
        accesses.extend(causes::sources(id).iter().flatten().map(Access::list));
        accesses
    }
}

/// `declared` is none if the kind has no CRD, or that is not at hand.
pub fn judge(id: &Identity, object: &Value, declared: Option<&Declared>, rules: &Rules) -> Health {
    if readiness::is_terminating(object) {
        return Health::progressing("it is being deleted");
    }
    // Without the subresource, each write of the status is itself a new generation.
    let counts_generations = declared.is_none_or(|declared| declared.has_subresource);
    if counts_generations && is_behind(&object["status"], object) {
        return Health::progressing("its controller has not seen the last change");
    }
    rules
        .judge(id, object)
        .unwrap_or_else(|| match kinds::is_built_in(id.group()) {
            true => built_in::judge(id, object),
            false => general::judge(object, declared),
        })
}

/// Whether a status, or one condition, is about an earlier generation. Some controllers put a hash there.
fn is_behind(report: &Value, object: &Value) -> bool {
    let observed = &report["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.text().parse().ok());
    observed
        .zip(object["metadata"]["generation"].as_i64())
        .is_some_and(|(observed, current)| observed < current)
}

/// `Ready is False: NoDisk: the pool is full`.
fn describe(condition: &Value) -> String {
    let head = format!(
        "{} is {}",
        condition["type"].as_str().unwrap_or("a condition"),
        truth(condition)
    );
    let parts = [
        &*head,
        condition["reason"].text(),
        condition["message"].text().trim(),
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

/// Controllers also write booleans and lower case.
fn truth(condition: &Value) -> &'static str {
    let status = &condition["status"];
    let is = |word: &str| status.text().eq_ignore_ascii_case(word);
    match status.as_bool() {
        Some(true) => "True",
        Some(false) => "False",
        None => ["True", "False"]
            .into_iter()
            .find(|word| is(word))
            .unwrap_or("Unknown"),
    }
}
