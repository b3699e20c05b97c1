//! Finds the values that the server filled in, that nobody owns, and that the manifest no longer
//! implies.
//!
//! An apply removes only what its manager owns. So these are claimed first, and the apply then
//! drops them.

use serde_json::{Value, json};

use super::field_set;
use super::ownership::Ownership;
use crate::model::identity::Identity;
use crate::model::json::Json;

/// Where each workload kind has its pods' spec.
pub(super) const POD_SPECS: [&[&str]; 3] = [
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["template", "spec"],
];

/// Makes ours each such value of `live`, so that applying `body` removes it.
pub fn claim(body: &mut Value, live: &Value, ownership: &mut Ownership) {
    let id = Identity::of(body);
    if id.is("", "Secret") {
        claim_dropped_keys(body, live, ownership);
    } else if id.is("networking.k8s.io", "NetworkPolicy") {
        claim_policy_types(body, live, ownership);
    } else if matches!(id.group(), "" | "apps" | "batch") {
        if let Some(path) = rolling_update(body, live) {
            ownership.claim(&field_set::keys(&path));
        }
        for pod in POD_SPECS {
            claim_service_account_copy(pod, body, live, ownership);
            claim_default_volumes(pod, body, live, ownership);
        }
    }
}

/// Returns the path of a live workload's `rollingUpdate`, if the manifest chooses a strategy that
/// cannot have one.
pub fn rolling_update(body: &Value, live: &Value) -> Option<[&'static str; 3]> {
    for field in ["strategy", "updateStrategy"] {
        let path = ["spec", field, "rollingUpdate"];
        let chosen = &body["spec"][field]["type"];
        if chosen.is_string()
            && chosen != "RollingUpdate"
            && body.at(&path).is_null()
            && !live.at(&path).is_null()
            && Identity::of(body).group() == "apps"
        {
            return Some(path);
        }
    }
    None
}

/// Claims the keys of a Secret's `data` that we wrote as `stringData` and the manifest no longer
/// has. Such a key is owned under `stringData`, and stored in `data`.
fn claim_dropped_keys(body: &mut Value, live: &Value, ownership: &mut Ownership) {
    let is_written = |key: &str| {
        ["data", "stringData"]
            .iter()
            .any(|field| !body[field][key].is_null())
    };
    let mut has_unowned_keys = false;
    for (key, _) in live["data"].entries().filter(|(key, _)| !is_written(key)) {
        if ownership.is_ours(&["stringData", key]) && !ownership.is_theirs(&["stringData", key]) {
            ownership.claim(&field_set::keys(&["data", key]));
        }
        has_unowned_keys |=
            !ownership.is_ours(&["data", key]) && !ownership.is_theirs(&["data", key]);
    }
    // With its last owned key the server drops the whole map, and so the keys that others wrote as
    // `stringData`.
    if has_unowned_keys && ownership.is_ours(&["data"]) && body["data"].is_null() {
        body.set(&["data"], json!({}));
    }
}

/// Claims a NetworkPolicy's `policyTypes` when egress rules come or go. The server derives the
/// types from the rules only once, so new egress rules would otherwise have no effect.
fn claim_policy_types(body: &Value, live: &Value, ownership: &mut Ownership) {
    let derived = if body["spec"]["egress"].is_null_or_empty() {
        json!(["Ingress"])
    } else {
        json!(["Ingress", "Egress"])
    };
    let has_changed =
        body["spec"]["egress"].is_null_or_empty() != live["spec"]["egress"].is_null_or_empty();
    let is_ours_to_say =
        !ownership.is_theirs(&["spec", "egress"]) && body["spec"]["policyTypes"].is_null();
    if has_changed && is_ours_to_say && live["spec"]["policyTypes"] != derived {
        ownership.claim(&field_set::keys(&["spec", "policyTypes"]));
    }
}

/// Claims the server's copy of a pod's service account name. The server copies each of
/// `serviceAccountName` and `serviceAccount` to the other, and a removed name would come back from
/// there.
fn claim_service_account_copy(pod: &[&str], body: &Value, live: &Value, ownership: &mut Ownership) {
    let [name, alias] = ["serviceAccountName", "serviceAccount"];
    let (written, stored) = (body.at(pod), live.at(pod));
    if !written[name].text().is_empty() || written[alias].text() == stored[name].text() {
        return;
    }
    for (field, copy) in [(name, alias), (alias, name)] {
        let path = [pod, &[field]].concat();
        if (ownership.is_ours(&path) || written[field].is_string())
            && !ownership.is_theirs(&path)
            && written[copy].is_null()
        {
            ownership.claim(&field_set::keys(&[pod, &[copy]].concat()));
        }
    }
}

/// Claims the default `emptyDir` of each volume that now has a source. A volume with no source gets
/// an `emptyDir`, and may not have a second source.
fn claim_default_volumes(pod: &[&str], body: &Value, live: &Value, ownership: &mut Ownership) {
    for stored in live.at(pod)["volumes"].list() {
        if stored["emptyDir"] != json!({}) {
            continue;
        }
        let name = &stored["name"];
        let volumes = body.at(pod)["volumes"].list();
        let Some(written) = volumes.iter().find(|volume| volume["name"] == *name) else {
            continue;
        };
        if written["emptyDir"].is_null() && written.entries().count() > 1 {
            let mut keys = field_set::keys(pod);
            keys.push("f:volumes".into());
            keys.push(format!("k:{}", json!({"name": name})));
            keys.push("f:emptyDir".into());
            ownership.claim(&keys);
        }
    }
}
