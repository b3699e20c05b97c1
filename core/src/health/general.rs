//! Decides the health of a custom resource that has no rule of its own. Each convention that its
//! status follows (conditions, phases, flags, counts) gives a signal, and the worst signal decides.

use serde_json::Value;

use super::words::{Tone, tone};
use super::{Declared, Health, State, conditions, replicas, routes, words};
use crate::model::json::Json;

/// The fields of a status that are true when all is well.
pub(super) const FLAGS: [&str; 5] = ["applied", "ready", "healthy", "readyToUse", "available"];

/// The fields of a status that hold an error.
const ERRORS: [&str; 6] = [
    "failureMessage",
    "failureReason",
    "error",
    "errors",
    "errorMessage",
    "errorDescription",
];

/// The words in the names of fields that tell of the past, or copy a spec, and so are not read.
const IGNORED_PARTS: &str = "history previous spec measurements events";

/// How many levels below `status` are searched for parts that report their own state.
pub(super) const MAX_PART_DEPTH: usize = 3;

/// Decides the health of a custom resource. `declared` is what its CRD says, if that is known.
pub fn judge(object: &Value, declared: Option<&Declared>) -> Health {
    let status = &object["status"];
    if let Some(declared) = declared
        && declared.reports_status
        && !status.is_null_or_empty()
        && *status == declared.default
    {
        return Health::progressing("no controller has reported on it");
    }
    let signals = collect_signals(object, declared);
    let Some(worst) = signals.iter().min_by_key(|signal| rank(signal)) else {
        return without_signals(status, declared);
    };
    if !worst.is_ready() {
        return with_message(worst.clone(), status);
    }
    if let Some(kind) = missing_summary_condition(status, declared) {
        return Health::progressing(format!("its controller has not reported {kind}"));
    }
    worst.clone()
}

/// Sorts the worst signal first: a final failure, any failure, progress, and then readiness. Among
/// equals, one from the `Ready` condition comes first.
fn rank(signal: &Health) -> (bool, bool, bool, bool) {
    (
        !signal.is_final,
        signal.state != State::Failed,
        signal.is_ready(),
        !signal.reason.starts_with("Ready "),
    )
}

/// Gathers what the status says by each convention. Of two signals that rank alike, the earlier one
/// is reported.
fn collect_signals(object: &Value, declared: Option<&Declared>) -> Vec<Health> {
    let status = &object["status"];
    let top_conditions = status["conditions"].list();
    let has_ready_condition = conditions::is_ready(top_conditions);
    let has_good_phase = status
        .entries()
        .any(|(key, value)| words::names_main_phase(key) && tone(value.text()) == Some(Tone::Good));

    let mut signals = conditions::read(top_conditions, object);
    signals.extend(routes::missing_parents(object));
    if let Some(declared) = declared {
        for column in &declared.phase_columns {
            let path: Vec<&str> = column.split('.').collect();
            signals.extend(read_field("", column, status.at(&path)));
        }
    }
    for (key, value) in status.entries() {
        let is_main = words::names_main_phase(key) || FLAGS.contains(&key.as_str());
        if is_main || (!has_ready_condition && is_side_phase(key, value)) {
            signals.extend(read_field("", key, value));
        }
    }
    if !has_ready_condition {
        let keeps_ready_replicas = match declared {
            Some(declared) => declared.has_ready_replicas,
            None => !signals.iter().any(Health::is_ready),
        };
        signals.extend(replicas::judge(object, keeps_ready_replicas));
        if !has_good_phase {
            signals.extend(reported_error(status));
        }
    }
    let mut parts = Parts {
        object,
        is_whole_ready: has_ready_condition || has_good_phase,
        signals: Vec::new(),
    };
    parts.visit(status, "", 0);
    // A controller that keeps conditions gives its verdict there, so a sound part cannot stand in for it.
    if !top_conditions.is_empty() {
        parts.signals.retain(|signal| !signal.is_ready());
    }
    signals.extend(parts.signals);
    signals
}

/// The signal for the first of [`ERRORS`] that is set.
fn reported_error(status: &Value) -> Option<Health> {
    for key in ERRORS {
        let error = &status[key];
        let is_unset = error.is_null_or_empty() || *error == "" || *error == false || *error == 0;
        if !is_unset {
            return Some(Health::failing(format!("{key}: {}", text_of(error))));
        }
    }
    None
}

/// The type of a condition that the CRD's printer columns show, and that the status lacks.
fn missing_summary_condition(status: &Value, declared: Option<&Declared>) -> Option<&'static str> {
    let conditions = status["conditions"].list();
    let is_missing = |kind: &&str| {
        conditions
            .iter()
            .all(|condition| condition["type"] != *kind)
    };
    declared?
        .summary_conditions
        .iter()
        .copied()
        .find(is_missing)
}

/// Decides the health of an object whose status gives no signal.
fn without_signals(status: &Value, declared: Option<&Declared>) -> Health {
    let unknown_phase = status
        .entries()
        .find(|(key, value)| words::names_main_phase(key) && !value.text().is_empty());
    if let Some((key, phase)) = unknown_phase {
        let health = Health::progressing(format!("{key} is {}", phase.text()));
        return with_message(health, status);
    }
    if declared.is_some_and(|declared| !declared.reports_status) {
        Health::ready("it exists, and its kind reports no state")
    } else if has_controller_finished(status, declared) {
        Health::ready("its controller has reported no fault")
    } else if status.is_null_or_empty() {
        Health::progressing("no controller has reported on it")
    } else {
        Health::progressing("its controller has not reported a state")
    }
}

/// Whether a status that gives no signal still shows that the controller has done its work. An output,
/// such as an address or an id, does not: it may be written long before the object works.
fn has_controller_finished(status: &Value, declared: Option<&Declared>) -> bool {
    if declared.is_some_and(|declared| !declared.summary_conditions.is_empty()) {
        return false;
    }
    let keeps_only_generation = declared.is_some_and(|declared| declared.keeps_only_generation);
    if keeps_only_generation {
        return !status["observedGeneration"].is_null();
    }
    status["conditions"]
        .list()
        .iter()
        .any(conditions::is_achievement)
}

/// Words a value for the user: a string as it is, an object by its `message`, and the rest as JSON.
fn text_of(value: &Value) -> String {
    match value.as_str().or(value["message"].as_str()) {
        Some(text) => text.to_owned(),
        None => value.to_string(),
    }
}

/// Appends the status's own message to the reason, unless the reason already has it.
fn with_message(health: Health, status: &Value) -> Health {
    let message = ["message", "reason", "phaseReason"]
        .iter()
        .map(|key| status[key].text())
        .find(|text| !text.is_empty());
    match message {
        Some(message) if !health.reason.contains(message) => Health {
            reason: format!("{}: {message}", health.reason),
            ..health
        },
        _ => health,
    }
}

/// Whether a field holds the phase of a part or a feature that is not switched off.
fn is_side_phase(key: &str, value: &Value) -> bool {
    words::names_phase(key)
        && !words::is_among(
            &value.text().to_lowercase(),
            "unknown disabled inactive stopped paused false",
        )
}

/// The signal of one phase or flag. `path` is where it lies, and is empty or ends in a dot.
fn read_field(path: &str, key: &str, value: &Value) -> Option<Health> {
    let tone = match value {
        Value::Bool(true) => Tone::Good,
        Value::Bool(false) => Tone::Busy,
        _ => phase_tone(value.as_str()?)?,
    };
    let reason = format!("{path}{key} is {}", text_of(value));
    Some(match tone {
        Tone::Good => Health::ready(reason),
        Tone::Busy => Health::progressing(reason),
        Tone::Bad => Health::failing(reason),
    })
}

/// The tone of a phase, which may also be a ratio such as `2/3`, or a boolean in a string.
fn phase_tone(text: &str) -> Option<Tone> {
    if let Some((ready, wanted)) = text.split_once('/')
        && let Ok(ready) = ready.parse::<u32>()
        && let Ok(wanted) = wanted.parse::<u32>()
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

/// Walks the maps and lists below `status`, such as a route's parents.
struct Parts<'a> {
    object: &'a Value,
    /// Whether the whole object has a true `Ready` or a good phase. If so, only a part's `health`
    /// field counts against it.
    is_whole_ready: bool,
    signals: Vec<Health>,
}

impl Parts<'_> {
    /// Collects the signals of the parts in `map`, which lies at `path`, `depth` levels down.
    fn visit(&mut self, map: &Value, path: &str, depth: usize) {
        if depth >= MAX_PART_DEPTH {
            return;
        }
        for (key, child) in map.entries() {
            if !may_hold_parts(key) {
                continue;
            }
            let path = format!("{path}{key}.");
            // The child is either a list of parts or a part itself.
            for part in child.list().iter().chain([child]) {
                if part.is_object() {
                    self.read_part(part, key, &path);
                    self.visit(part, &path, depth + 1);
                }
            }
        }
    }

    /// Collects the signals of one part's own phases, flags and conditions.
    fn read_part(&mut self, part: &Value, name: &str, path: &str) {
        for (key, value) in part.entries() {
            let tells_state = is_side_phase(key, value) || FLAGS.contains(&key.as_str());
            if !tells_state {
                continue;
            }
            let Some(signal) = read_field(path, key, value) else {
                continue;
            };
            if !self.is_whole_ready || signal.reason.starts_with(&format!("{path}health ")) {
                self.signals.push(signal);
            }
        }
        if self.is_whole_ready {
            return;
        }
        for signal in conditions::read(part["conditions"].list(), self.object) {
            self.signals.push(Health {
                reason: format!("in {name}, {}", signal.reason),
                is_final: false,
                ..signal
            });
        }
    }
}

fn may_hold_parts(key: &str) -> bool {
    let is_ignored = |word: &String| words::is_among(word, IGNORED_PARTS);
    key != "conditions" && !words::split(key).iter().any(is_ignored)
}
