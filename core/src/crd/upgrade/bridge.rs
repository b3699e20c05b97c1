//! Builds the temporary CRDs that are applied between two releases while stored objects are
//! migrated.

use serde_json::Value;

use crate::crd::{Definition, convert, schema};
use crate::model::json::Json;

/// The step of a migration that a temporary CRD is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    /// Storage stays where it is and the new storage version prunes nothing, which shows what a
    /// webhook converts to.
    Inspect,
    /// Storage moves to the new version.
    Migrate,
}

/// What converts the stored objects while they are rewritten.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Converter {
    /// No webhook converts them, and the server only changes their `apiVersion`.
    None,
    /// The webhook that runs now, so the workloads must not change until the end.
    LiveWebhook,
    /// The new release's webhook, so the workloads come first.
    NewWebhook,
}

impl Converter {
    /// Picks the converter for an upgrade. A release that drops a version often drops its
    /// conversion too, so the live webhook is the first choice. If that is down, the new release
    /// may be what mends it.
    pub fn choose(live: &Definition, new: &Definition, live_webhook_answers: bool) -> Self {
        if Self::live_webhook_knows(live, new) && (live_webhook_answers || !new.converts_by_webhook)
        {
            Self::LiveWebhook
        } else if new.converts_by_webhook {
            Self::NewWebhook
        } else {
            Self::None
        }
    }

    /// Whether the live CRD has a conversion webhook and already lists the new storage version.
    pub fn live_webhook_knows(live: &Definition, new: &Definition) -> bool {
        live.converts_by_webhook && live.version(new.storage()).is_some()
    }
}

/// Each temporary CRD that a migration from `live` to `new` could write.
pub fn every_bridge<'a>(live: &'a Value, new: &'a Value) -> impl Iterator<Item = Value> + 'a {
    let steps = [
        (Phase::Migrate, Converter::None),
        (Phase::Inspect, Converter::NewWebhook),
        (Phase::Migrate, Converter::NewWebhook),
    ];
    steps
        .into_iter()
        .map(|(phase, converter)| bridge(live, new, phase, converter))
}

/// Builds the temporary CRD for one phase: the new CRD plus the live versions that it drops, in the
/// new CRD's API.
pub fn bridge(live: &Value, new: &Value, phase: Phase, converter: Converter) -> Value {
    let before = Definition::of(live);
    let after = Definition::of(new);
    let mut live = live.clone();
    let mut bridge = new.clone();
    convert::reshape_to_v1(&mut bridge);
    convert::reshape_to_v1(&mut live);
    let mut versions = bridge["spec"]["versions"].list().to_vec();
    if convert::keeps_unknown_fields(&live) && !convert::keeps_unknown_fields(&bridge) {
        // The old versions must go on keeping what they kept.
        convert::to_api_version("v1beta1", &mut live);
        convert::to_api_version("v1", &mut live);
    }
    for version in live["spec"]["versions"].list() {
        if after.version(version["name"].text()).is_none() {
            versions.push(version.clone());
        }
    }
    let storage = if phase == Phase::Inspect {
        before.storage()
    } else {
        after.storage()
    };
    for version in &mut versions {
        let name = version["name"].text().to_owned();
        version.set(&["storage"], (name == storage).into());
        // What a webhook loses shows only at the version that it converts from.
        let is_stored = before.stored_versions.contains(&name);
        if name == after.storage()
            || is_stored && (converter != Converter::None || before.serves(&name))
        {
            version.set(&["served"], true.into());
        }
        if name == after.storage()
            && name != storage
            && let Some(root) = version.pointer_mut("/schema/openAPIV3Schema")
        {
            schema::open(root);
        }
    }
    bridge.set(&["spec", "versions"], versions.into());
    if converter == Converter::LiveWebhook && before.converts_by_webhook {
        bridge.set(&["spec", "conversion"], live["spec"]["conversion"].clone());
    }
    if convert::is_v1beta1(new) {
        convert::to_api_version("v1beta1", &mut bridge);
    }
    bridge
}
