//! Takes the digest of a plan.

use std::collections::HashMap;

use applycrd_core::input::resolve::namespaces;
use applycrd_core::model::identity::ObjectKey;
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::Plan;
use applycrd_core::plan::digest::{Digest, Reviewed};
use applycrd_core::snapshot::{Live, Snapshot};
use futures::StreamExt;

use super::schemas::Schemas;
use crate::boundary::host;
use crate::cluster::Cluster;
use crate::observe::dry_run;

/// Computes the digest. With `--expect-plan`, it also returns what the write of each object was
/// seen to destroy.
pub async fn take(
    cluster: &Cluster,
    snapshot: &Snapshot,
    prune: Option<&Plan>,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<(String, HashMap<ObjectKey, Reviewed>), Problem> {
    let mut digest = Digest::default();
    let mut reviewed = HashMap::new();
    let schemas = Schemas::default();
    let reads = snapshot
        .entries
        .iter()
        .map(async |entry| (entry, dry_run::read(cluster, entry).await));
    let mut reads = std::pin::pin!(cluster.run_each(reads));
    while let Some((entry, read)) = reads.next().await {
        let live = match read {
            Ok((Live::Failed(error), _)) | Err(error) => {
                return Err(Problem::from(error)
                    .while_trying_to("take a digest without reading", &entry.object.subject()));
            }
            Ok((_, live)) => live,
        };
        let schema = if entry.crd.is_some() {
            schemas.schema(cluster, entry).await
        } else {
            None
        };
        digest.add(entry, &live, schema.as_deref(), options);
        if options.expect_plan.is_some() {
            reviewed.insert(
                entry.object.id.key(),
                Reviewed::of(entry, &live, &options.writing),
            );
        }
    }
    for unserved in &snapshot.unserved {
        digest.add_new(
            &unserved.object,
            namespaces::chosen(&unserved.object.id, selection),
        );
    }
    if let Some(prune) = prune {
        digest.add_prune(prune);
    }
    Ok((digest.finish(&host::cluster_hash(), options), reviewed))
}
