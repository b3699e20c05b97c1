//! Keeps an empty or placeholder `caBundle` from blocking a CRD or replacing an injected
//! certificate.

use base64::Engine;
use serde_json::{Value, json};

use super::field_set;
use super::ownership::Ownership;
use crate::model::json::Json;

/// Where one `caBundle` may be.
struct Slot {
    /// A JSON pointer to the object that holds it.
    parent: String,
    /// The name of the admission webhook that it belongs to.
    webhook: Option<String>,
}

/// Lists the places where an object of this kind may have a `caBundle`.
fn slots(object: &Value) -> Vec<Slot> {
    let at = |parent: &str| Slot {
        parent: parent.into(),
        webhook: None,
    };
    let group = object["apiVersion"].text().split('/').next();
    match group {
        Some("apiextensions.k8s.io") => vec![
            at("/spec/conversion/webhook/clientConfig"),
            at("/spec/conversion/webhookClientConfig"),
        ],
        Some("apiregistration.k8s.io") if object["spec"]["insecureSkipTLSVerify"] != true => {
            vec![at("/spec")]
        }
        Some("admissionregistration.k8s.io") => {
            let webhooks = object["webhooks"].list().iter().enumerate();
            webhooks
                .map(|(index, webhook)| Slot {
                    parent: format!("/webhooks/{index}/clientConfig"),
                    webhook: Some(webhook["name"].text().into()),
                })
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_certificate(bundle: &Value) -> bool {
    let decoded = base64::prelude::BASE64_STANDARD.decode(bundle.text().replace(['\r', '\n'], ""));
    decoded.is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----"))
}

/// Removes from a manifest each `caBundle` that does not hold a PEM certificate.
pub fn drop_placeholders(manifest: &mut Value) {
    for slot in slots(manifest) {
        if let Some(parent) = manifest.pointer_mut(&slot.parent)
            && !is_certificate(&parent["caBundle"])
        {
            parent.unset(&["caBundle"]);
        }
    }
}

/// Copies live certificates into a manifest that has none, wherever the write would otherwise
/// remove them. An apply removes only what it owns alone; `ownership` is none for the other writes.
pub fn keep_live(manifest: &mut Value, live: &Value, ownership: Option<&Ownership>) {
    let live_slots = slots(live);
    for slot in slots(manifest) {
        let live_bundle = live_slots
            .iter()
            .filter(|live_slot| live_slot.webhook == slot.webhook)
            .find_map(|live_slot| live.pointer(&live_slot.parent)?.get("caBundle"));
        let would_be_removed =
            ownership.is_none_or(|owners| slot.is_in(&owners.ours) && !slot.is_in(&owners.theirs));
        if would_be_removed
            && let Some(bundle) = live_bundle
            && is_certificate(bundle)
            && let Some(parent) = manifest.pointer_mut(&slot.parent)
            && parent.is_object()
            && parent["caBundle"].is_null()
        {
            parent.set(&["caBundle"], bundle.clone());
        }
    }
}

impl Slot {
    /// Whether this field set includes the slot's `caBundle`.
    fn is_in(&self, fields: &Value) -> bool {
        let parent = match &self.webhook {
            Some(name) => field_set::field(
                &field_set::field(fields, "webhooks")[format!("k:{}", json!({"name": name}))],
                "clientConfig",
            ),
            None => self
                .parent
                .split('/')
                .skip(1)
                .fold(fields, field_set::field),
        };
        field_set::field(parent, "caBundle").is_object()
    }
}
