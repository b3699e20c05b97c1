//! An object that is suspended or paused, whose controller will not act however long one waits.

use serde_json::Value;

use super::{Health, State};
use crate::model::json::Json;

/// The fields of a spec that stop a controller, each with the word for that state.
const SWITCHES: [(&str, &str); 4] = [
    ("suspend", "suspended"),
    ("suspended", "suspended"),
    ("pause", "paused"),
    ("paused", "paused"),
];

/// Corrects the health of an object that asks its controller to stop. It is not waited for: it passes,
/// unless it reports a failure, which is then final.
///
/// A pause that only the status tells of is the controller's own, as between the steps of a canary
/// release, and may end at any time.
pub fn allow_for(object: &Value, health: Health) -> Health {
    let Some(state) = asked_state(object) else {
        return health;
    };
    if health.state == State::Failed {
        return Health::failed(format!("{state}; {}", health.reason));
    }
    if health == Health::exists() {
        return health;
    }
    Health {
        is_suspended: true,
        ..Health::ready(format!("{state}; {}", health.reason))
    }
}

/// Says that the object is suspended or paused, if its spec or an annotation asks for that.
fn asked_state(object: &Value) -> Option<String> {
    for (key, word) in SWITCHES {
        if object["spec"][key] == true {
            return Some(format!("it is {word} by spec.{key}"));
        }
    }
    for (key, value) in object["metadata"]["annotations"].entries() {
        // Cluster API asks only that the annotation be there.
        if key.ends_with("/paused") && matches!(value.text(), "true" | "") {
            return Some(format!("it is paused by the annotation {key}"));
        }
    }
    None
}
