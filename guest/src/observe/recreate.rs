//! Finds out, without changing anything, whether an object could be deleted and created again.

use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::WriteOptions;
use applycrd_core::observed::LiveObject;
use applycrd_core::plan::recreate;
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::snapshot::Entry;

use crate::cluster::{self, Cluster};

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
        // The name is taken, so the server does not get as far as allocating anything.
        if let Some(holder) = cluster.address_holder(entry, &new).await? {
            return Err(ApiError::new(Reason::Invalid, holder));
        }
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

/// Tries the delete of the old object as a dry run.
pub async fn try_delete(
    cluster: &Cluster,
    entry: &Entry,
    live: &LiveObject,
) -> Result<(), ApiError> {
    let request = Request::delete_for_dry_run(
        &live.target,
        &live.uid,
        recreate::dependents(&entry.object.id),
    );
    cluster.dry_run(&request).await.result?;
    Ok(())
}
