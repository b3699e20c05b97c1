//! The one rule for custom resources: gathers what the status says by each convention, and lets the worst decide.

use serde_json::Value;

use super::words::{Tone, tone};
use super::{Declared, Health, State, conditions, words};
use crate::model::json::Json;

pub(super) const FLAGS: [&str; 5] = ["applied", "ready", "healthy", "readyToUse", "available"];
pub(super) const READY_COUNTS: [&str; 7] = [
    "readyReplicas",
    "availableReplicas",
    "readyInstances",
    "availableNodes",
    "numberReady",
    "currentHealthy",
    "ready",
];
const UPDATED_COUNTS: [&str; 3] = [
    "updatedReplicas",
    "updatedReadyReplicas",
    "updatedNumberScheduled",
];
const WANTED_COUNTS: [&str; 8] = [
    "replicas",
    "instances",
    "size",
    "desiredReplicas",
    "expectedNodes",
    "desiredNumberScheduled",
    "expectedMachines",
    "desiredHealthy",
];
const ERRORS: [&str; 6] = [
    "failureMessage",
    "failureReason",
    "error",
    "errors",
    "errorMessage",
    "errorDescription",
];
/// Words in the names of the parts that tell of the past, or copy a spec.
const ASIDES: &str = "history previous spec measurements events";
/// How far below `status` a part may report.
pub(super) const DEPTH: usize = 3;

pub fn judge(object: &Value, declared: Option<&Declared>) -> Health {
    let (status, own) = (&object["status"], object["status"]["conditions"].list());
    if declared.is_some_and(|declared| {
        declared.reports && !status.is_hollow() && *status == declared.default
    }) {
        return Health::progressing("no controller has reported on it");
    }
    let mut signs = conditions::read(own, object);
    let [wanted, reported] =
        [&object["spec"]["parentRefs"], &status["parents"]].map(|parents| parents.list().len());
    if (1..wanted).contains(&reported) {
        signs.push(Health::progressing(format!(
            "{reported} of its {wanted} parents have reported on it"
        )));
    }
    let is_ready = conditions::is_ready(own);
    let columns = declared
        .into_iter()
        .flat_map(|declared| &declared.phase_columns);
    signs.extend(
        columns
            .filter_map(|column| field("", column, status.at(&Vec::from_iter(column.split('.'))))),
    );
    for (key, value) in status.entries() {
        let is_main = words::names_main_phase(key) || FLAGS.contains(&key.as_str());
        if is_main || !is_ready && is_side_phase(key, value) {
            signs.extend(field("", key, value));
        }
    }
    let has_phase = status
        .entries()
        .any(|(key, value)| words::names_main_phase(key) && tone(value.text()) == Some(Tone::Good));
    if !is_ready {
        let has_good_word = signs.iter().any(Health::is_ready);
        signs.extend(counts(
            object,
            declared.map_or(!has_good_word, |declared| declared.counts_ready),
        ));
        let error = ERRORS.iter().find(|key| {
            !status[key].is_hollow()
                && status[key] != ""
                && status[key] != false
                && status[key] != 0
        });
        signs.extend(
            error
                .filter(|_| !has_phase)
                .map(|key| Health::failing(format!("{key}: {}", text_of(&status[key])))),
        );
    }
    let mut parts = Parts {
        object,
        is_summed_up: is_ready || has_phase,
        signs,
    };
    parts.visit(status, "", 0);

    let rank = |sign: &&Health| {
        (
            !sign.is_final,
            sign.state != State::Failed,
            sign.is_ready(),
            !sign.reason.starts_with("Ready "),
        )
    };
    let unknown = status
        .entries()
        .find(|(key, value)| words::names_main_phase(key) && !value.text().is_empty());
    let lacking = declared
        .into_iter()
        .flat_map(|declared| &declared.summaries)
        .find(|kind| own.iter().all(|one| one["type"] != **kind));
    match (parts.signs.iter().min_by_key(rank), unknown) {
        (Some(worst), _) if !worst.is_ready() => with_message(worst.clone(), status),
        (Some(_), _) if let Some(kind) = lacking => {
            Health::progressing(format!("its controller has not reported {kind}"))
        }
        (Some(best), _) => best.clone(),
        (None, Some((key, phase))) => with_message(
            Health::progressing(format!("{key} is {}", phase.text())),
            status,
        ),
        (None, None) => without_signs(object, declared),
    }
}

fn without_signs(object: &Value, declared: Option<&Declared>) -> Health {
    let status = &object["status"];
    let has_reported = match declared {
        Some(declared) if !declared.reports => {
            return Health::ready("it exists, and its kind reports no state");
        }
        Some(declared) if !declared.summaries.is_empty() => false,
        _ if status.get("conditions").is_some_and(Json::is_hollow) => false,
        _ => {
            let is_written = |value: &Value| {
                !value.text().is_empty() || value.as_i64() > Some(0) || *value == true
            };
            let holds =
                |condition: &Value| condition["status"] == "True" && condition["type"] != "Running";
            let has_outputs = status.entries().any(|(_, value)| {
                is_written(value) || value.entries().any(|(_, inner)| is_written(inner))
            });
            // A controller that keeps conditions has not finished while it has set none.
            status["conditions"].list().iter().any(holds)
                || has_outputs && declared.is_none_or(|declared| !declared.has_verdict)
        }
    };
    match has_reported {
        true => Health::ready("its controller has reported no fault"),
        false if status.is_hollow() => Health::progressing("no controller has reported on it"),
        false => Health::progressing("its controller has not reported a state"),
    }
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .or(value["message"].as_str())
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn with_message(health: Health, status: &Value) -> Health {
    match ["message", "reason", "phaseReason"]
        .iter()
        .map(|key| status[key].text())
        .find(|text| !text.is_empty())
    {
        Some(message) if !health.reason.contains(message) => Health {
            reason: format!("{}: {message}", health.reason),
            ..health
        },
        _ => health,
    }
}

/// The phase of a part or a feature, unless that is switched off.
fn is_side_phase(key: &str, value: &Value) -> bool {
    words::names_phase(key)
        && !words::is_among(
            &value.text().to_lowercase(),
            "unknown disabled inactive stopped paused false",
        )
}

/// One phase or flag.
fn field(path: &str, key: &str, value: &Value) -> Option<Health> {
    let tone = match value {
        Value::Bool(true) => Tone::Good,
        Value::Bool(false) => Tone::Busy,
        _ => phase_tone(value.as_str()?)?,
    };
    let said = format!("{path}{key} is {}", text_of(value));
    Some(match tone {
        Tone::Good => Health::ready(said),
        Tone::Busy => Health::progressing(said),
        Tone::Bad => Health::failing(said),
    })
}

fn phase_tone(text: &str) -> Option<Tone> {
    if let Some((Ok(ready), Ok(wanted))) = text
        .split_once('/')
        .map(|(ready, wanted)| (ready.parse::<u32>(), wanted.parse::<u32>()))
    {
        return Some(if ready < wanted {
            Tone::Busy
        } else {
            Tone::Good
        });
    }
    match text {
        "True" | "true" => Some(Tone::Good),
        "False" | "false" | "New" | "Scheduled" => Some(Tone::Busy),
        _ => tone(text),
    }
}

/// `is_expected` says whether the controller keeps `readyReplicas`, which Go leaves out when it is zero.
fn counts(object: &Value, is_expected: bool) -> Option<Health> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let in_spec = ["replicas", "instances"]
        .iter()
        .find_map(|key| spec[key].as_i64());
    let wanted = in_spec.or_else(|| WANTED_COUNTS.iter().find_map(|key| status[key].as_i64()))?;
    let mut counts: Vec<_> = READY_COUNTS
        .iter()
        .filter_map(|key| Some((*key, status[key].as_i64()?)))
        .collect();
    if counts.is_empty() && is_expected && status["replicas"].is_i64() {
        counts.push(("readyReplicas", 0));
    }
    let strategy = &spec["updateStrategy"];
    let keeps_old = [
        &strategy["partition"],
        &strategy["rollingUpdate"]["partition"],
    ]
    .iter()
    .any(|held| !held.is_null() && **held != 0);
    let updated = UPDATED_COUNTS
        .iter()
        .filter(|_| !keeps_old && strategy["type"] != "OnDelete");
    let updated: Vec<_> = updated
        .filter_map(|key| Some((*key, status[key].as_i64()?)))
        .collect();
    let has_old = updated
        .iter()
        .any(|(_, updated)| status["replicas"].as_i64() > Some(*updated));
    let (key, least) = counts
        .into_iter()
        .chain(updated)
        .min_by_key(|(_, count)| *count)?;
    let said = format!("{key} is {least} of {wanted}");
    Some(match least < wanted {
        true => Health::progressing(said),
        false if has_old => Health::progressing("its old replicas have yet to go"),
        false => Health::ready(said),
    })
}

/// Walks the maps and lists below `status`, such as a route's parents.
struct Parts<'a> {
    object: &'a Value,
    /// The status has a good word for the whole, so that only the health of a part counts against it.
    is_summed_up: bool,
    signs: Vec<Health>,
}

impl Parts<'_> {
    fn visit(&mut self, map: &Value, path: &str, depth: usize) {
        let is_part = |key: &String| {
            key != "conditions"
                && !words::split(key)
                    .iter()
                    .any(|word| words::is_among(word, ASIDES))
        };
        for (key, child) in map
            .entries()
            .filter(|(key, _)| depth < DEPTH && is_part(key))
        {
            let path = format!("{path}{key}.");
            for part in child
                .list()
                .iter()
                .chain([child])
                .filter(|part| part.is_object())
            {
                let named = part.entries().filter(|(key, value)| {
                    is_side_phase(key, value) || FLAGS.contains(&key.as_str())
                });
                let mut signs: Vec<_> = named
                    .filter_map(|(key, value)| field(&path, key, value))
                    .collect();
                if self.is_summed_up {
                    signs.retain(|sign| sign.reason.starts_with(&format!("{path}health ")));
                } else {
                    let nested =
                        conditions::read(part["conditions"].list(), self.object).into_iter();
                    signs.extend(nested.map(|sign| Health {
                        reason: format!("in {key}, {}", sign.reason),
                        is_final: false,
                        ..sign
                    }));
                }
                self.signs.extend(signs);
                self.visit(part, &path, depth + 1);
            }
        }
    }
}
