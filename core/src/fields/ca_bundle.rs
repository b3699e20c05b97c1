//! Keeps an empty or placeholder `caBundle` from blocking a CRD or replacing an injected certificate.

use base64::Engine;
use serde_json::{Value, json};

use super::field_set;
use super::ownership::Ownership;
use crate::model::json::Json;

/// Where one `caBundle` may be.
struct Slot {
    /// A JSON pointer to the object that holds it.
    holder: String,
    /// The name of the admission webhook that it belongs to.
    webhook: Option<String>,
}

fn slots(object: &Value) -> Vec<Slot> {
    let holders: &[&str] = match (
        object["apiVersion"].text().split('/').next(),
        object["kind"].text(),
    ) {
        (Some("apiextensions.k8s.io"), _) => &[
            "/spec/conversion/webhook/clientConfig",
            "/spec/conversion/webhookClientConfig",
        ],
        (Some("apiregistration.k8s.io"), _) if object["spec"]["insecureSkipTLSVerify"] != true => {
            &["/spec"]
        }
        (Some("admissionregistration.k8s.io"), _) => {
            let slot = |(index, hook): (usize, &Value)| Slot {
                holder: format!("/webhooks/{index}/clientConfig"),
                webhook: Some(hook["name"].text().into()),
            };
            return object["webhooks"]
                .list()
                .iter()
                .enumerate()
                .map(slot)
                .collect();
        }
        _ => &[],
    };
    holders
        .iter()
        .map(|holder| Slot {
            holder: (*holder).into(),
            webhook: None,
        })
        .collect()
}

fn is_certificate(bundle: &Value) -> bool {
    let decoded = base64::prelude::BASE64_STANDARD.decode(bundle.text().replace(['\r', '\n'], ""));
    decoded.is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----"))
}

pub fn drop_placeholders(manifest: &mut Value) {
    for slot in slots(manifest) {
        let holder = manifest
            .pointer_mut(&slot.holder)
            .filter(|holder| !is_certificate(&holder["caBundle"]));
        holder.and_then(|holder| holder.unset(&["caBundle"]));
    }
}

/// Copies live certificates into a manifest that has none, wherever the write would otherwise remove them.
/// An apply removes only what it owns alone; `ownership` is none for the other writes.
pub fn keep_live(manifest: &mut Value, live: &Value, ownership: Option<&Ownership>) {
    let live_slots = slots(live);
    for slot in slots(manifest) {
        let mut same = live_slots
            .iter()
            .filter(|other| other.webhook == slot.webhook);
        let found = same
            .find_map(|other| live.pointer(&other.holder)?.get("caBundle"))
            .filter(|found| is_certificate(found));
        let at_risk =
            ownership.is_none_or(|owners| slot.is_in(&owners.ours) && !slot.is_in(&owners.theirs));
        if let (Some(bundle), Some(holder), true) =
            (found, manifest.pointer_mut(&slot.holder), at_risk)
            && holder.is_object()
            && holder["caBundle"].is_null()
        {
            holder.set(&["caBundle"], bundle.clone());
        }
    }
}

impl Slot {
    fn is_in(&self, fields: &Value) -> bool {
        let holder = match &self.webhook {
            Some(name) => field_set::field(
                &field_set::field(fields, "webhooks")[format!("k:{}", json!({"name": name}))],
                "clientConfig",
            ),
            None => self
                .holder
                .split('/')
                .skip(1)
                .fold(fields, field_set::field),
        };
        field_set::field(holder, "caBundle").is_object()
    }
}
