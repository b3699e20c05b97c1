//! The request that ends the restore of one object.

use serde_json::{Value, json};

use super::{Method, Request, to_bytes};
use crate::fields::{last_applied, ownership};
use crate::model::json::Json;
use crate::model::options::WriteOptions;
use crate::snapshot::Entry;

/// Gives each field of a copy from a backup to the manager that owned it. If the restore's manager
/// kept them all, its next apply would remove what others had added. `live` is the object after the
/// copy was written.
pub fn restore_managed_fields(entry: &Entry, live: &Value, writing: &WriteOptions) -> Request {
    let former = entry.object.former_owners.as_deref().unwrap_or_default();
    let former: Value = serde_json::from_slice(former).unwrap_or_default();
    let mut fields = ownership::restored(live, &former["managedFields"], &writing.field_manager);
    // An entry that names a version which the restored CRD lacks would break every later apply.
    if let Some(crd) = entry
        .crd
        .as_ref()
        .and_then(|crd| crd.object.defines.as_ref())
    {
        let object = json!({"metadata": {"managedFields": fields}});
        let is_gone = |version: &str| !version.is_empty() && crd.version(version).is_none();
        fields = ownership::replace_api_versions(&object, is_gone, &entry.object.id.api_version)
            .unwrap_or(fields);
    }
    let mut body = json!({"metadata": {
        "managedFields": fields,
        "resourceVersion": live["metadata"]["resourceVersion"],
    }});
    if former["lastApplied"].is_string() {
        body.set(last_applied::PATH, former["lastApplied"].clone());
    }
    // The annotation is all that this patch can come to own.
    let request = Request::by(
        ownership::CLIENT_SIDE_MANAGER,
        &entry.target,
        Method::MergePatch,
        to_bytes(&body),
    );
    Request {
        validation: writing.validation,
        ..request
    }
}
