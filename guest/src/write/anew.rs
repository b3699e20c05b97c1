//! Finds out, without changing anything, whether an object could be deleted and created again.

use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::cascade::LiveObject;
use applycrd_core::options::Writing;
use applycrd_core::recreate;
use applycrd_core::snapshot::Entry;

use crate::cluster::{self, Cluster, Dependents, Form, Write, WriteOptions};

pub fn dependents(entry: &Entry) -> Dependents {
    if recreate::leaves_dependents(&entry.object.id) { Dependents::Stay } else { Dependents::Go }
}

/// The server looks whether the name is taken only after validation and admission have passed the new object.
pub async fn try_create(cluster: &Cluster, writing: &Writing, entry: &Entry, live: &[u8]) -> Result<(), ApiError> {
    let body = recreate::beside(entry.object.value(), &cluster::parse(live)?).to_string().into();
    let options =
        WriteOptions { manager: &writing.field_manager, validation: writing.validation, answer: Form::Metadata };
    match cluster.as_dry_run().write(Write::Create, &entry.target, body, options).await.result {
        Err(error) if error.reason != Reason::Conflict => Err(error),
        _ => Ok(()),
    }
}

pub async fn try_delete(cluster: &Cluster, entry: &Entry, live: &LiveObject) -> Result<(), ApiError> {
    cluster.as_dry_run().delete(&live.target, &live.uid, dependents(entry)).await.result.map(drop)
}
