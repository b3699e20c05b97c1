//! Reads one list of conditions, of either polarity.

use serde_json::Value;

use super::words::{Tone, tone};
use super::{Health, describe, is_behind, truth, words};
use crate::model::json::Json;

/// These count even beside a true `Ready`.
const VITAL: &str =
    "Ready Available Healthy Synced Reconciled Programmed Accepted ResolvedRefs Succeeded";

/// Beside a true `Ready`, any other verb is taken for a feature, such as `Logging`.
const WORK: &str = "progress progressing reconciling pending updating upgrading rolling restarting creating deleting installing \
    deploying provisioning migrating issuing scaling not";

pub fn is_ready(conditions: &[Value]) -> bool {
    conditions
        .iter()
        .any(|condition| condition["type"] == "Ready" && truth(condition) == "True")
}

/// What each condition says, if it says anything.
pub fn read(conditions: &[Value], object: &Value) -> Vec<Health> {
    let is_ready = is_ready(conditions);
    let is_all_behind = conditions
        .iter()
        .all(|condition| is_behind(condition, object));
    let read = |condition: &Value| {
        if !is_behind(condition, object) {
            return read_current(condition, is_ready);
        }
        let is_vital = condition["type"] == "Ready"
            || !is_ready && words::is_among(condition["type"].text(), VITAL);
        (is_vital || is_all_behind)
            .then(|| Health::progressing("its controller has not seen the last change"))
    };
    let has_ended = conditions.iter().any(|one| {
        words::is_among(one["type"].text(), "Succeeded Complete Completed") && truth(one) == "True"
    });
    conditions
        .iter()
        .filter(|condition| {
            !(condition["status"].is_null() || has_ended && condition["type"] == "Running")
        })
        .filter_map(read)
        .collect()
}

fn read_current(condition: &Value, is_ready: bool) -> Option<Health> {
    let (kind, truth, said) = (
        condition["type"].text(),
        truth(condition),
        describe(condition),
    );
    let reason = tone(condition["reason"].text());
    let is_fault = reason == Some(Tone::Bad) || condition["severity"] == "Error";
    let unready = |said| {
        Some(if is_fault {
            Health::failing(said)
        } else {
            Health::progressing(said)
        })
    };
    match (polarity(kind), truth) {
        (_, "True") if kind == "Stalled" => Some(Health::failed(said)),
        (Some(Tone::Bad), "True") => Some(Health::failing(said)),
        // As on a Deployment, `Progressing` may stay true once all is well.
        (Some(Tone::Busy), "True") if reason == Some(Tone::Good) => None,
        (Some(Tone::Busy), "True") if is_ready && !has_word(kind, WORK) => None,
        (Some(Tone::Busy), "True") => unready(said),
        (Some(Tone::Busy), "False") if is_fault => unready(said),
        (Some(Tone::Busy), "Unknown") if !is_ready => unready(said),
        (Some(Tone::Bad), "False") => Some(Health::ready(said)),
        (Some(Tone::Good), "True") if is_fault && !is_ready => unready(said),
        // That a reconciliation runs says nothing of how it ends.
        (Some(Tone::Good), "True") if kind == "Running" && condition["reason"] == "Running" => None,
        (Some(Tone::Good), "True") => Some(Health::ready(said)),
        (Some(Tone::Good), _) if is_ready && !words::is_among(kind, VITAL) => None,
        (Some(Tone::Good), _) if is_optional(kind) && !is_fault => None,
        (Some(Tone::Good), _) => unready(said),
        (None, "False") if is_fault && !is_ready => unready(said),
        (None, "True") if reason == Some(Tone::Good) => Some(Health::ready(said)),
        _ => None,
    }
}

/// What it means if a condition of this type is true.
fn polarity(kind: &str) -> Option<Tone> {
    // Someone asked for these, or they do not stop the object from working.
    if has_word(
        kind,
        "warning warnings paused suspended stopped disabled deprecated",
    ) {
        return None;
    }
    tone(kind)
}

fn has_word(kind: &str, list: &str) -> bool {
    words::split(kind)
        .iter()
        .any(|word| words::is_among(word, list))
}

/// A feature may be off while all is well.
fn is_optional(kind: &str) -> bool {
    words::split(kind)
        .last()
        .is_some_and(|last| words::is_among(last, "active enabled"))
}
