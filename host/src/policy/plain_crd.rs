//! Recognises the writes of a CRD that cannot set a conversion webhook, which is a CRD's only privilege.
//!
//! A dry run of a large CRD costs the server as much as the write, so the gate spares these theirs. Only
//! strict JSON with known keys, each given once, counts. Any other body gets its dry run.

#![allow(dead_code, reason = "the fields are only there to be accepted")]

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Crd {
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    metadata: Option<IgnoredAny>,
    spec: Option<Spec>,
    status: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    group: Option<IgnoredAny>,
    names: Option<IgnoredAny>,
    scope: Option<IgnoredAny>,
    versions: Option<IgnoredAny>,
    preserve_unknown_fields: Option<IgnoredAny>,
    conversion: Option<Conversion>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conversion {
    strategy: Strategy,
}

#[derive(Deserialize)]
enum Strategy {
    None,
}

/// Whether this body of a CRD's write is known to set no conversion webhook.
pub fn sets_no_webhook(body: &[u8]) -> bool {
    serde_json::from_slice::<Crd>(body).is_ok()
}
