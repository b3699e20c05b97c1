//! Reads a list of conditions, in which `True` may be good news (`Ready`) or bad (`Degraded`).

use serde_json::Value;

use super::words::{Tone, tone};
use super::{Health, condition_status, describe, is_stale, reason_and_message, words};
use crate::model::json::Json;

/// The condition types that count against an object even when its `Ready` is true.
const VITAL: &str =
    "Ready Available Healthy Synced Reconciled Programmed Accepted ResolvedRefs Succeeded";

/// The words in a condition's type that mean work under way. When `Ready` is true, any other verb
/// is taken for the name of a feature, such as `Logging`.
const WORK_IN_PROGRESS: &str = "progress progressing reconciling pending updating upgrading \
    rolling restarting creating deleting installing deploying provisioning migrating issuing \
    scaling not";

/// The words in a condition's type for a state that someone asked for, or that does not stop the
/// object from working.
const HARMLESS: &str = "warning warnings paused suspended stopped disabled deprecated";

/// Whether the list has a `Ready` condition that is true.
pub fn is_ready(conditions: &[Value]) -> bool {
    conditions
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition_status(condition) == "True")
}

/// Returns the health that each condition suggests, leaving out those that suggest nothing.
pub fn read(conditions: &[Value], object: &Value) -> Vec<Health> {
    let is_ready = is_ready(conditions);
    let are_all_stale = conditions
        .iter()
        .all(|condition| is_stale(condition, object));
    let has_completed = conditions.iter().any(is_completion);
    let mut signals = Vec::new();
    for condition in conditions {
        let kind = condition["type"].text();
        if has_completed && kind == "Running" {
            continue;
        }
        // What is meant to have no pods cannot be available.
        if kind == "Available"
            && condition_status(condition) == "False"
            && is_scaled_to_zero(object)
        {
            continue;
        }
        if condition["status"].is_null() || condition["status"] == "" {
            signals.extend(read_without_status(condition, object));
        } else if is_stale(condition, object) {
            let is_vital = kind == "Ready" || (!is_ready && words::is_among(kind, VITAL));
            if is_vital || are_all_stale {
                signals.push(Health::progressing(
                    "its controller has not seen the last change",
                ));
            }
        } else if let Some(signal) = read_current(condition, is_ready) {
            signals.push(signal);
        }
    }
    signals
}

fn is_scaled_to_zero(object: &Value) -> bool {
    object["spec"]["replicas"] == 0 && object["status"]["replicas"] == 0
}

/// Whether the condition says that something has been done, even if its words are not known.
pub fn is_achievement(condition: &Value) -> bool {
    let kind = condition["type"].text();
    condition_status(condition) == "True" && kind != "Running" && !has_word(kind, HARMLESS)
}

/// Reads a condition that has no `status`. Some controllers list only the faults that hold.
fn read_without_status(condition: &Value, object: &Value) -> Option<Health> {
    let kind = condition["type"].text();
    if polarity(kind) != Some(Tone::Bad) || is_stale(condition, object) {
        return None;
    }
    let details = reason_and_message(condition);
    if details.is_empty() {
        return Some(Health::failing(kind));
    }
    Some(Health::failing(format!("{kind}: {details}")))
}

/// Whether the condition says that the object has run to its end.
fn is_completion(condition: &Value) -> bool {
    words::is_among(condition["type"].text(), "Succeeded Complete Completed")
        && condition_status(condition) == "True"
}

/// Reads a condition that is not stale. `is_ready` says whether the list has a true `Ready`.
fn read_current(condition: &Value, is_ready: bool) -> Option<Health> {
    let kind = condition["type"].text();
    let status = condition_status(condition);
    let description = describe(condition);
    let reason_tone = tone(condition["reason"].text());
    let is_fault = reason_tone == Some(Tone::Bad) || condition["severity"] == "Error";
    let unready = |description| {
        Some(if is_fault {
            Health::failing(description)
        } else {
            Health::progressing(description)
        })
    };
    match (polarity(kind), status) {
        (_, "True") if kind == "Stalled" => Some(Health::failed(description)),
        (Some(Tone::Bad), "True") => Some(Health::failing(description)),
        // As on a Deployment, `Progressing` may stay true once all is well.
        (Some(Tone::Busy), "True") if reason_tone == Some(Tone::Good) => None,
        (Some(Tone::Busy), "True") if is_ready && !has_word(kind, WORK_IN_PROGRESS) => None,
        (Some(Tone::Busy), "True") => unready(description),
        (Some(Tone::Busy), "False") if is_fault => unready(description),
        (Some(Tone::Busy), "Unknown") if !is_ready => unready(description),
        // Work that has ended well is a verdict. That one fault is absent is not.
        (Some(Tone::Busy), "False") if reason_tone == Some(Tone::Good) => {
            Some(Health::ready(description))
        }
        (Some(Tone::Good), "True") if is_fault && !is_ready => unready(description),
        // That a reconciliation runs says nothing of how it ends.
        (Some(Tone::Good), "True") if kind == "Running" && condition["reason"] == "Running" => None,
        (Some(Tone::Good), "True") => Some(Health::ready(description)),
        (Some(Tone::Good), _) if is_ready && !words::is_among(kind, VITAL) => None,
        (Some(Tone::Good), _) if is_optional(kind) && !is_fault => None,
        (Some(Tone::Good), _) => unready(description),
        (None, "False") if is_fault && !is_ready => unready(description),
        (None, "True") if reason_tone == Some(Tone::Good) => Some(Health::ready(description)),
        _ => None,
    }
}

/// What it means if a condition of this type is true.
fn polarity(kind: &str) -> Option<Tone> {
    if has_word(kind, HARMLESS) {
        return None;
    }
    tone(kind)
}

fn has_word(kind: &str, list: &str) -> bool {
    words::split(kind)
        .iter()
        .any(|word| words::is_among(word, list))
}

/// Whether the type names a feature, such as `BackupEnabled`, which may be off while all is well.
fn is_optional(kind: &str) -> bool {
    words::split(kind)
        .last()
        .is_some_and(|last| words::is_among(last, "active enabled"))
}
