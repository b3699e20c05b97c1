//! Values that the server filled in, that nobody owns, and that the manifest no longer implies.
//!
//! An apply removes only what its manager owns. So these are claimed first, and the apply then drops them.

use serde_json::{Value, json};

use super::ownership::Ownership;
use crate::model::identity::Identity;
use crate::model::json::Json;

/// Where each workload kind has its pods' spec.
const POD_SPECS: [&[&str]; 3] = [
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
    &["template", "spec"],
];

pub fn claim(body: &mut Value, live: &Value, ownership: &mut Ownership) {
    let id = Identity::of(body);
    if id.is("", "Secret") {
        claim_dropped_keys(body, live, ownership);
    } else if id.is("networking.k8s.io", "NetworkPolicy") {
        claim_policy_types(body, live, ownership);
    } else if matches!(id.group(), "" | "apps" | "batch") {
        if let Some(path) = rolling_update(body, live) {
            ownership.claim(&fields(&path));
        }
        for pod in POD_SPECS {
            claim_account_twin(pod, body, live, ownership);
            claim_default_volumes(pod, body, live, ownership);
        }
    }
}

/// The path of a workload's `rollingUpdate`, if the manifest chooses a strategy that cannot have one.
pub fn rolling_update(body: &Value, live: &Value) -> Option<[&'static str; 3]> {
    let is_left = |path: &[&str; 3]| {
        let chosen = &body.at(&path[..2])["type"];
        chosen.is_string()
            && chosen != "RollingUpdate"
            && body.at(path).is_null()
            && !live.at(path).is_null()
    };
    let paths = ["strategy", "updateStrategy"].map(|field| ["spec", field, "rollingUpdate"]);
    paths
        .into_iter()
        .find(is_left)
        .filter(|_| Identity::of(body).group() == "apps")
}

fn fields(path: &[&str]) -> Vec<String> {
    path.iter().map(|name| format!("f:{name}")).collect()
}

/// A key of `stringData` is owned under that name, and stored in `data`.
fn claim_dropped_keys(body: &mut Value, live: &Value, ownership: &mut Ownership) {
    let is_written = |key: &str| {
        ["data", "stringData"]
            .iter()
            .any(|field| !body[field][key].is_null())
    };
    let mut has_strays = false;
    for (key, _) in live["data"].entries().filter(|(key, _)| !is_written(key)) {
        if ownership.is_ours(&["stringData", key]) && !ownership.is_theirs(&["stringData", key]) {
            ownership.claim(&fields(&["data", key]));
        }
        has_strays |= !ownership.is_ours(&["data", key]) && !ownership.is_theirs(&["data", key]);
    }
    // With its last owned key the server drops the whole map, and so the keys that others wrote as `stringData`.
    if has_strays && ownership.is_ours(&["data"]) && body["data"].is_null() {
        body.set(&["data"], json!({}));
    }
}

/// The server derives them from the rules only once. Left so, new egress rules would have no effect.
fn claim_policy_types(body: &Value, live: &Value, ownership: &mut Ownership) {
    let derived = if body["spec"]["egress"].is_hollow() {
        json!(["Ingress"])
    } else {
        json!(["Ingress", "Egress"])
    };
    let has_changed = body["spec"]["egress"].is_hollow() != live["spec"]["egress"].is_hollow();
    let is_ours_to_say =
        !ownership.is_theirs(&["spec", "egress"]) && body["spec"]["policyTypes"].is_null();
    if has_changed && is_ours_to_say && live["spec"]["policyTypes"] != derived {
        ownership.claim(&fields(&["spec", "policyTypes"]));
    }
}

/// The server copies each of the two names of a pod's account to the other, and from there it would come back.
fn claim_account_twin(pod: &[&str], body: &Value, live: &Value, ownership: &mut Ownership) {
    let [name, alias] = ["serviceAccountName", "serviceAccount"];
    let (written, stored) = (body.at(pod), live.at(pod));
    if !written[name].text().is_empty() || written[alias].text() == stored[name].text() {
        return;
    }
    for (own, twin) in [(name, alias), (alias, name)] {
        let path = [pod, &[own]].concat();
        if (ownership.is_ours(&path) || written[own].is_string())
            && !ownership.is_theirs(&path)
            && written[twin].is_null()
        {
            ownership.claim(&fields(&[pod, &[twin]].concat()));
        }
    }
}

/// A volume with no source gets an `emptyDir`, and may not have a second source.
fn claim_default_volumes(pod: &[&str], body: &Value, live: &Value, ownership: &mut Ownership) {
    let stored = live.at(pod)["volumes"]
        .list()
        .iter()
        .filter(|volume| volume["emptyDir"] == json!({}));
    for name in stored.map(|volume| &volume["name"]) {
        let written = body.at(pod)["volumes"]
            .list()
            .iter()
            .find(|volume| volume["name"] == *name);
        if written
            .is_some_and(|volume| volume["emptyDir"].is_null() && volume.entries().count() > 1)
        {
            let item = format!("k:{}", json!({"name": name}));
            ownership.claim(
                &[
                    fields(pod),
                    fields(&["volumes"]),
                    vec![item],
                    fields(&["emptyDir"]),
                ]
                .concat(),
            );
        }
    }
}
