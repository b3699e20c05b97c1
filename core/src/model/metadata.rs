//! An object's metadata, as typed fields.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

/// An object of which only the metadata is parsed.
#[derive(Deserialize)]
pub struct Head {
    #[serde(default)]
    pub metadata: ObjectMeta,
}
