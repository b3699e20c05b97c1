//! An object that is suspended or paused, whose controller will not act however long one waits.

use serde_json::Value;

use super::{Health, State};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;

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
pub fn judge(id: &Identity, object: &Value, health: Health) -> Health {
    let Some(why) = asked_state(id, object) else {
        return health;
    };
    if health == Health::exists() {
        return health;
    }
    let reason = format!("{why}; {}", health.reason);
    let verdict = match health.state {
        State::Failed => Health::failed(reason),
        _ => Health::ready(reason),
    };
    Health {
        suspended_in: Some(health.state),
        ..verdict
    }
}

/// Says that the object is suspended or paused, if its spec or an annotation asks for that.
fn asked_state(id: &Identity, object: &Value) -> Option<String> {
    for (key, word) in SWITCHES {
        if object["spec"][key] == true {
            return Some(format!("it is {word} by spec.{key}"));
        }
    }
    for (key, value) in object["metadata"]["annotations"].entries() {
        let Some(owner) = key.strip_suffix("/paused") else {
            continue;
        };
        // Crossplane's annotation holds for its providers' groups too. Any other tool's pauses only that tool.
        let is_its_controllers = owner == "crossplane.io" || id.group().ends_with(owner);
        // Cluster API asks only that the annotation be there.
        if is_its_controllers
            && !kinds::is_built_in(id.group())
            && matches!(value.text(), "true" | "")
        {
            return Some(format!("it is paused by the annotation {key}"));
        }
    }
    None
}
