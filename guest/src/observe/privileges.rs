//! Reads the objects that can hold a privilege, as they are and as the run would leave them.

use applycrd_core::fields::immutable;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::WriteOptions;
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::render::privileges::{self, Holdings, PrivilegeChange};
use applycrd_core::snapshot::{DeleteSnapshot, Entry, Live, Snapshot};
use serde_json::Value;

use super::dry_run;
use super::schemas::Schemas;
use crate::cluster::{Cluster, Form};

/// Calls `visit` with each entry that can hold a privilege, its live object, and what its write is
/// predicted to leave. The live object is null if there is none, or if it cannot be read.
pub async fn predict_each(
    cluster: &Cluster,
    snapshot: &Snapshot,
    writing: &WriteOptions,
    mut visit: impl FnMut(&Entry, &Value, &Value),
) {
    let schemas = Schemas::default();
    for entry in snapshot
        .entries
        .iter()
        .filter(|entry| entry.may_hold_privileges())
    {
        let read = if cluster.mode.is_offline() {
            None
        } else {
            dry_run::read(cluster, entry).await.ok()
        };
        let (live, before) = read.unwrap_or_default();
        if before.is_null() {
            visit(entry, &before, &entry.object.value());
        } else if matches!(live, Live::Unchanged(_)) {
            visit(entry, &before, &before);
        } else {
            let schema = schemas.for_merging(cluster, entry).await;
            let after = entry.predict(&before, schema.as_deref(), writing).after;
            let id = &entry.object.id;
            let is_recreated = snapshot.replaced.contains_key(&id.key())
                || writing.may_recreate(id)
                    && !immutable::changed(id, &before, &after, None).is_empty();
            visit(
                entry,
                &before,
                &if is_recreated {
                    entry.object.value()
                } else {
                    after
                },
            );
        }
    }
}

/// What an apply and its prune would gain and lose against the cluster.
pub async fn changes(
    cluster: &Cluster,
    snapshot: &Snapshot,
    prune: Option<&DeleteSnapshot>,
    writing: &WriteOptions,
) -> Vec<PrivilegeChange> {
    let mut before = Holdings::default();
    let mut after = Holdings::default();
    predict_each(cluster, snapshot, writing, |_, live, written| {
        before.add(live);
        after.add(written);
    })
    .await;

    let pruned = prune.iter().flat_map(|prune| prune.deletes.not_kept());
    let mut pruned = Vec::from_iter(pruned.map(|candidate| candidate.live.target.clone()));
    pruned.retain(|target| target.resource.can_hold_privileges());
    for object in read_all(cluster, pruned).await {
        before.add(&object);
    }

    let roles = privileges::outside_roles(&before, &after).into_iter();
    let roles = roles.map(|role| Resource::guessed(&role, role.namespace.is_some()).object(&role));
    for role in read_all(cluster, roles.collect()).await {
        before.add(&role);
        after.add(&role);
    }
    privileges::changes(before, after)
}

/// Those of the objects that exist and may be read.
async fn read_all(cluster: &Cluster, mut targets: Vec<Target>) -> Vec<Value> {
    targets.retain(|target| cluster.permits(&Access::get(target)));
    let brief = cluster.with_short_timeout();
    let reads = targets
        .iter()
        .map(|target| brief.get_if_served(target, Form::Whole));
    let answers = cluster.run_all(reads).await;
    answers.into_iter().flatten().flatten().collect()
}
