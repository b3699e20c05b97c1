//! Finds out, without changing anything, whether an object could be deleted and created again.

use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::options::WriteOptions;
use applycrd_core::observed::LiveObject;
use applycrd_core::plan::recreate;
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::snapshot::Entry;
use serde_json::Value;

use crate::cluster::{self, Cluster, Form};

/// Tries the create of the new object as a dry run. A conflict counts as success, since the server
/// looks whether the name is taken only after validation and admission have passed.
pub async fn try_create(
    cluster: &Cluster,
    writing: &WriteOptions,
    entry: &Entry,
    live: &[u8],
) -> Result<(), ApiError> {
    let new = recreate::beside(entry.object.value(), &cluster::parse(live)?);
    if entry.object.id.is("", "Service") {
        check_free(cluster, entry, &recreate::addresses(&new)).await?;
    }
    let request = Request::new(
        &entry.target,
        Method::Create,
        new.to_string().into(),
        writing,
    );
    match cluster.dry_run(&request).await.result {
        Err(error) if error.reason != Reason::Conflict => Err(error),
        _ => Ok(()),
    }
}

/// Fails if another Service has one of the wanted addresses.
async fn check_free(cluster: &Cluster, entry: &Entry, wanted: &[Value]) -> Result<(), ApiError> {
    let collection = entry.target.resource.all();
    let mut holder = None;
    if wanted.is_empty() {
        return Ok(());
    }
    if !cluster.permits(&Access::list(&collection)) {
        return Err(ApiError::new(
            Reason::Forbidden,
            "policy does not allow the list of Services that would show whether its new \
             address is free",
        ));
    }
    let visit = |other: Value| {
        let id = Identity::of(&other);
        let taken = recreate::addresses(&other)
            .into_iter()
            .find(|address| wanted.contains(address));
        if let Some(address) = taken
            && id.namespaced_name() != entry.object.id.namespaced_name()
        {
            holder = Some(format!(
                "the Service {} has {address} already",
                id.namespaced_name()
            ));
        }
    };
    cluster
        .pages(&collection, Form::Whole)
        .visit_all(visit)
        .await?;
    match holder {
        Some(message) => Err(ApiError::new(Reason::Invalid, message)),
        None => Ok(()),
    }
}

/// Tries the delete of the old object as a dry run.
pub async fn try_delete(
    cluster: &Cluster,
    entry: &Entry,
    live: &LiveObject,
) -> Result<(), ApiError> {
    let request = Request::delete(
        &live.target,
        &live.uid,
        recreate::dependents(&entry.object.id),
    );
    cluster.dry_run(&request).await.result?;
    Ok(())
}
