//! Tells a status that is about an object's last change from one that is left over from before it.

use std::time::{Duration, SystemTime};

use chrono::DateTime;
use serde_json::Value;

use super::{Declared, Health, condition_status, is_stale};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::metadata::Metadata;

/// How long a controller is given to report on a change. One that has nothing new to say writes nothing,
/// so there is no sign to wait for beyond that.
pub const GRACE: Duration = Duration::from_secs(5);

/// What is known of the last change to an object's spec.
#[derive(Debug, Default)]
pub enum LastChange {
    /// This run made it, and the object had this status at that moment.
    Ours(Value),
    /// Its controller has had time to report on it, so the status is taken as it is.
    Answered,
    /// Only the times in the object's `managedFields` can tell.
    #[default]
    Unknown,
}

impl LastChange {
    /// What this run's update has done. `old` is the object before it, or null if that was not read.
    pub fn of_update(old: &Value, new: &Value, now: SystemTime) -> Self {
        let keeps_spec = Metadata::of(old).generation() == Metadata::of(new).generation();
        if keeps_spec && !awaits_report(old, now) {
            Self::Answered
        } else {
            Self::Ours(new["status"].clone())
        }
    }

    /// Takes the finality from a failure that was reported before the change, which may well mend it. A
    /// controller may note the new generation first, and replace its verdict only later.
    pub fn keep_waiting_if_failure_is_old(
        &self,
        id: &Identity,
        object: &Value,
        health: Health,
    ) -> Health {
        let cannot_recover =
            id.is("batch", "Job") || id.is("", "Pod") || health.suspended_in.is_some();
        if !health.is_final || cannot_recover || !self.failure_predates_change(object) {
            return health;
        }
        Health::progressing(format!("{} (from before its last change)", health.reason))
    }

    /// Whether a custom resource is ready only by a status that may be about its former spec.
    pub fn is_ready_by_old_status(
        &self,
        id: &Identity,
        object: &Value,
        declared: Option<&Declared>,
        now: SystemTime,
    ) -> bool {
        let status = &object["status"];
        let reports = declared.is_none_or(|declared| declared.reports_status);
        if kinds::is_built_in(id.group()) || !reports || status.is_null_or_empty() {
            return false;
        }
        if names_generation(status, object) {
            return false;
        }
        match self {
            Self::Ours(old_status) => status == old_status,
            Self::Answered => false,
            Self::Unknown => awaits_report(object, now),
        }
    }

    fn failure_predates_change(&self, object: &Value) -> bool {
        let status = &object["status"];
        match self {
            Self::Ours(old_status) => failure_evidence(status) == failure_evidence(old_status),
            Self::Answered => false,
            Self::Unknown => {
                let verdict = failure_evidence(status);
                let given = time_in(&verdict["lastUpdateTime"])
                    .or(time_in(&verdict["lastTransitionTime"]))
                    .or(last_write(object, "f:status"));
                let is_earlier = given.is_some() && given < last_spec_change(object);
                is_earlier && !names_generation(&verdict, object)
            }
        }
    }
}

/// The part of a status that makes a failure final: a condition that says so, or else all of it but its
/// `observedGeneration`.
fn failure_evidence(status: &Value) -> Value {
    for condition in status["conditions"].list() {
        let is_stalled = condition["type"] == "Stalled" && condition_status(condition) == "True";
        if is_stalled || condition["reason"] == "ProgressDeadlineExceeded" {
            return condition.clone();
        }
    }
    let mut rest = status.clone();
    rest.unset(&["observedGeneration"]);
    rest
}

/// Whether the report, or any part of it, says that it is about the object's current generation.
fn names_generation(report: &Value, object: &Value) -> bool {
    let observed = &report["observedGeneration"];
    let is_number = observed.is_i64() || observed.text().parse::<i64>().is_ok();
    if is_number && !is_stale(report, object) {
        return true;
    }
    let fields = report.entries().map(|(_, value)| value);
    let mut parts = fields.chain(report.list());
    parts.any(|part| names_generation(part, object))
}

/// Whether the spec has changed just now, and after the last write of the status.
fn awaits_report(object: &Value, now: SystemTime) -> bool {
    match (last_write(object, "f:status"), last_spec_change(object)) {
        (Some(reported), Some(changed)) => reported < changed && now < changed + GRACE,
        _ => false,
    }
}

/// When the spec may last have changed, or `None` if it is still as it was created.
fn last_spec_change(object: &Value) -> Option<SystemTime> {
    if Metadata::of(object).generation() <= Some(1) {
        return None;
    }
    last_write(object, "f:spec")
}

/// The last write of any manager that owns something in this top-level field.
fn last_write(object: &Value, field: &str) -> Option<SystemTime> {
    let entries = Metadata::of(object).managed_fields().iter();
    entries
        .filter(|entry| !entry["fieldsV1"][field].is_null())
        .filter_map(|entry| time_in(&entry["time"]))
        .max()
}

fn time_in(value: &Value) -> Option<SystemTime> {
    let time = DateTime::parse_from_rfc3339(value.as_str()?).ok()?;
    let seconds = u64::try_from(time.timestamp()).ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}
