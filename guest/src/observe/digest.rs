//! Takes the digest of a plan.

use applycrd_core::input::resolve::namespaces;
use applycrd_core::model::options::{Selection, Writing};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::digest::Digest;
use applycrd_core::plan::{Operation, Plan};
use applycrd_core::snapshot::{Live, Snapshot};
use futures::StreamExt;

use super::schemas::Schemas;
use crate::boundary::host;
use crate::cluster::Cluster;
use crate::write::dry_run;

/// Leaves in each entry what its write was seen to replace.
pub async fn take(
    cluster: &Cluster,
    snapshot: &Snapshot,
    prune: Option<&Plan>,
    selection: &Selection,
    writing: &Writing,
) -> Result<String, Problem> {
    let (mut digest, schemas) = (Digest::default(), Schemas::default());
    let mut reads = std::pin::pin!(
        cluster.each(snapshot.entries.iter().map(async |entry| (entry, dry_run::read(cluster, entry).await)))
    );
    while let Some((entry, read)) = reads.next().await {
        let live = match read {
            Ok((Live::Failed(error), _)) | Err(error) => {
                return Err(Problem::from(error).stopping("take a digest without reading", &entry.object.subject()));
            }
            Ok((_, live)) => live,
        };
        let schema = if entry.crd.is_some() { schemas.schema(cluster, entry).await } else { None };
        let reviewed = digest.add(entry, &live, schema.as_deref(), writing);
        // The run's own writes of a CRD change what the server shows of it, and of its objects.
        let crds = entry.crd.iter().filter(|crd| !matches!(crd.live, Live::Settled(_)));
        if writing.expect_plan.is_some()
            && crds.count() == 0
            && entry.upgrade.as_ref().is_none_or(|upgrade| upgrade.migration.is_none())
        {
            entry.reviewed.get_or_init(|| reviewed);
        }
    }
    for unserved in &snapshot.unserved {
        digest.add_new(&unserved.object, namespaces::chosen(&unserved.object.id, selection));
    }
    for node in prune.iter().flat_map(|plan| &plan.nodes) {
        match &node.operation {
            Operation::Prune(live, _) | Operation::Delete(live, _) => digest.add_leaving(&live.target.id(), "deleted"),
            Operation::Release(live) => digest.add_leaving(&live.target.id(), "released"),
            _ => {}
        }
    }
    for live in prune.iter().flat_map(|plan| &plan.deletes.verdict.consented) {
        digest.add_leaving(&live.target.id(), "deleted");
    }
    Ok(digest.finish(&host::cluster_hash(), writing))
}
