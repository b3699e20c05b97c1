//! Handles the fields that `kubectl get -o yaml` adds to an object, which a new object may not
//! have.

use serde_json::Value;

use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;

/// Whether the manifest names a `uid` or a `resourceVersion`, which the live object must then
/// match.
pub fn has_precondition(manifest: &Value) -> bool {
    ["resourceVersion", "uid"]
        .iter()
        .any(|field| !manifest["metadata"][field].text().is_empty())
}

/// The same for an object of the input. Most need no parsing to tell that they name neither.
pub fn is_exported(object: &Object) -> bool {
    let may_be = object.mentions("\"uid\":") || object.mentions("\"resourceVersion\":");
    may_be && has_precondition(&object.value())
}

/// Removes the fields that tie an exported manifest to an object that is gone, so that it can be
/// created again.
pub fn strip_server_identity(manifest: &mut Value) {
    for field in [
        "resourceVersion",
        "uid",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        manifest.unset(&["metadata", field]);
    }
    // A Job's selector is made from its UID.
    if Identity::of(manifest).is("batch", "Job") && manifest["spec"]["manualSelector"] != true {
        manifest.unset(&["spec", "selector"]);
        for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
            manifest.unset(&["metadata", "labels", label]);
            manifest.unset(&["spec", "template", "metadata", "labels", label]);
        }
    }
}
