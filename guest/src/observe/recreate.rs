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

/// The server looks whether the name is taken only after validation and admission have passed the new object.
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
    match cluster
        .dry_run(&Request::new(
            &entry.target,
            Method::Create,
            new.to_string().into(),
            writing,
        ))
        .await
        .result
    {
        Err(error) if error.reason != Reason::Conflict => Err(error),
        _ => Ok(()),
    }
}

async fn check_free(cluster: &Cluster, entry: &Entry, wanted: &[Value]) -> Result<(), ApiError> {
    let (all, mut holder) = (entry.target.resource.all(), None);
    if wanted.is_empty() {
        return Ok(());
    }
    if !cluster.permits(&Access::list(&all)) {
        return Err(ApiError::new(
            Reason::Forbidden,
            "policy does not allow the list of Services that would show whether its new address is free",
        ));
    }
    let visit = |other: Value| {
        let id = Identity::of(&other);
        let taken = recreate::addresses(&other)
            .into_iter()
            .find(|address| wanted.contains(address));
        if let Some(address) = taken.filter(|_| id.short() != entry.object.id.short()) {
            holder = Some(format!("the Service {} has {address} already", id.short()));
        }
    };
    cluster.pages(&all, Form::Whole).visit_all(visit).await?;
    holder.map_or(Ok(()), |message| {
        Err(ApiError::new(Reason::Invalid, message))
    })
}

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
    cluster.dry_run(&request).await.result.map(drop)
}
