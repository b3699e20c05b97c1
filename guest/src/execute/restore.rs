//! Ends the restore of one object, by giving its fields back to their managers.

use applycrd_core::model::api_error::Reason;
use applycrd_core::model::options::WriteOptions;
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request;
use applycrd_core::snapshot::Entry;

use super::sender::Sender;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Form};
use crate::write::RequestSink;

/// Patches the object's `managedFields` back to those of its backup. Does nothing if the object is
/// gone again.
pub async fn managed_fields(
    cluster: &Cluster,
    sender: &Sender<'_>,
    writing: &WriteOptions,
    entry: &Entry,
) -> Result<(), Problem> {
    let hint = "the object is written, but not who owned its fields: restore it again \
        before the next apply";
    patch(cluster, sender, writing, entry)
        .await
        .map_err(|problem| problem.and_hint(hint))
}

async fn patch(
    cluster: &Cluster,
    sender: &Sender<'_>,
    writing: &WriteOptions,
    entry: &Entry,
) -> Result<(), Problem> {
    let poll = Poll::new(cluster.timeout);
    while let Some(live) = cluster
        .get_or_prove_absent(&entry.target, Form::Metadata)
        .await?
    {
        let request = request::restore::restore_managed_fields(entry, &live, writing);
        match sender.send(cluster, &request).await?.result {
            Ok(_) => break,
            Err(error)
                if matches!(error.reason, Reason::Conflict | Reason::NotFound)
                    && poll.again().await => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
