//! Ends the restore of one object. If its writer kept all its fields, the next apply would remove what others had added.

use applycrd_core::fields::{last_applied, ownership};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::json::Json;
use applycrd_core::model::options::Writing;
use applycrd_core::model::problem::Problem;
use applycrd_core::snapshot::Entry;
use serde_json::{Value, json};

use crate::cluster;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form, Write, WriteOptions};

pub async fn hand_back(cluster: &Cluster, writing: &Writing, entry: &Entry) -> Result<(), Problem> {
    let hint = "the object is written, but not who owned its fields: restore it again before the next apply";
    patch(cluster, writing, entry).await.map_err(|error| Problem::from(error).and_hint(hint))
}

async fn patch(cluster: &Cluster, writing: &Writing, entry: &Entry) -> Result<(), ApiError> {
    let former: Value = cluster::parse(entry.object.former_owners.as_deref().unwrap_or_default())?;
    let poll = Poll::new(cluster.timeout);
    while let Some(live) = cluster.find::<Value>(&entry.target, Form::Metadata).await? {
        let fields = ownership::hand_back(&live, &former["managedFields"], &writing.field_manager);
        let mut body =
            json!({"metadata": {"managedFields": fields, "resourceVersion": live["metadata"]["resourceVersion"]}});
        if former["lastApplied"].is_string() {
            body.set(last_applied::PATH, former["lastApplied"].clone());
        }
        // The annotation is all that this patch can come to own.
        let manager = ownership::CLIENT_SIDE_MANAGER;
        let options = WriteOptions { manager, validation: writing.validation, answer: Form::Metadata };
        match cluster.write(Write::Merge, &entry.target, body.to_string().into(), options).await.result {
            Err(error) if matches!(error.reason, Reason::Conflict | Reason::NotFound) && poll.again().await => {}
            result => return result.map(drop),
        }
    }
    Ok(())
}
