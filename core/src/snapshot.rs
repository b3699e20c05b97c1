//! What was read from the cluster before a plan is made.

use bytes::Bytes;
use serde_json::Value;

use crate::api_error::ApiError;
use crate::crd::readiness::{self, Readiness};
use crate::fields::settled::{Storage, is_settled};
use crate::fields::update::{self, Update};
use crate::json::Json;
use crate::manifest::Object;
use crate::options::{Strategy, Writing};
use crate::plan::kinds;
use crate::resource::Resource;

/// What is known of one live object.
#[derive(Debug, Clone, Default)]
pub enum Live {
    #[default]
    Unread,
    Absent,
    /// A write would change nothing. The object is kept only if it will be printed.
    Settled(Option<Bytes>),
    Present(Bytes),
    Failed(ApiError),
}

impl From<Result<Option<Bytes>, ApiError>> for Live {
    fn from(answer: Result<Option<Bytes>, ApiError>) -> Self {
        answer.map_or_else(Self::Failed, |json| json.map_or(Self::Absent, Self::Present))
    }
}

/// Whether writing `object` would change nothing in `live`. `schema` is that of a custom resource, or null.
pub fn is_no_op(object: &Object, resource: &Resource, live: &[u8], schema: &Value, writing: &Writing) -> bool {
    let Ok(live) = serde_json::from_slice(live) else { return false };
    let is_crd = object.id.is_crd();
    if readiness::is_terminating(&live) || is_crd && readiness::readiness(&live) != Readiness::Established {
        return false;
    }
    let Update { mut body, ownership } = update::prepare(object.value(), &live, writing);
    let storage = if kinds::is_built_in(object.id.group()) { Storage::BuiltIn } else { Storage::Custom(schema) };
    match (writing.strategy, ownership) {
        (_, Some(ownership)) => is_settled(body, &live, &ownership, resource.has_status, storage),
        (Strategy::Merge, _) => {
            if resource.has_status {
                body.unset(&["status"]);
            }
            let mut merged = live.clone();
            json_patch::merge(&mut merged, &body);
            merged == live
        }
        // A CRD that `create` leaves alone may serve other versions than the manifest's.
        (strategy, _) => strategy == Strategy::Create && !is_crd,
    }
}
