//! The CRDs that stand between two releases while stored objects are migrated.

use serde_json::Value;

use super::{Definition, convert, schema};
use crate::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Storage stays where it is and the new storage version prunes nothing, which shows what a webhook converts to.
    Inspect,
    /// Storage moves to the new version.
    Migrate,
}

/// The new CRD plus the live versions that it drops, in the new CRD's API.
pub fn bridge(live: &Value, new: &Value, phase: Phase) -> Value {
    let (before, after) = (Definition::of(live), Definition::of(new));
    let (mut live, mut bridge) = (live.clone(), new.clone());
    convert::reshape_to_v1(&mut bridge);
    convert::reshape_to_v1(&mut live);
    let mut versions = bridge["spec"]["versions"].list().to_vec();
    if convert::keeps_unknown_fields(&live) && !convert::keeps_unknown_fields(&bridge) {
        // The old versions must go on keeping what they kept.
        convert::to("v1beta1", &mut live);
        convert::to("v1", &mut live);
    }
    versions.extend(
        live["spec"]["versions"].list().iter().filter(|old| after.version(old["name"].text()).is_none()).cloned(),
    );
    let storage = if phase == Phase::Inspect { before.storage() } else { after.storage() };
    for version in &mut versions {
        version.set(&["storage"], (version["name"] == storage).into());
        if version["name"] == after.storage() {
            version.set(&["served"], true.into());
            let root = version.pointer_mut("/schema/openAPIV3Schema");
            root.filter(|_| phase == Phase::Inspect).into_iter().for_each(schema::open);
        }
    }
    bridge.set(&["spec", "versions"], versions.into());
    if keeps_live_webhook(&before, &after) {
        bridge.set(&["spec", "conversion"], live["spec"]["conversion"].clone());
    }
    if convert::is_v1beta1(new) {
        convert::to("v1beta1", &mut bridge);
    }
    bridge
}

/// A release that drops its old version often drops its webhook too, yet only that webhook can convert what is stored.
pub fn keeps_live_webhook(live: &Definition, new: &Definition) -> bool {
    live.converts_by_webhook && !new.converts_by_webhook && live.version(new.storage()).is_some()
}
