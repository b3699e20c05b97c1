//! Reads what a saved plan holds, and compares the cluster with one that was reviewed.

use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::check::dry_run::Prerequisites;
use applycrd_core::input::resolve::namespaces;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::plan::saved::SavedPlan;
use applycrd_core::plan::saved::reviewed::Reviewed;
use applycrd_core::plan::{Allowance, Operation, Plan};
use applycrd_core::snapshot::trial::Validated;
use applycrd_core::snapshot::{Entry, Live, Snapshot};
use bytes::Bytes;
use futures::StreamExt;
use serde_json::Value;

use super::dry_run::{self, DryRunner};
use super::schemas::Schemas;
use crate::boundary::host;
use crate::cluster::{Cluster, Form};

fn unread(error: ApiError, subject: &Subject) -> Problem {
    Problem::from(error).while_trying_to("make a plan that includes", subject)
}

/// The schema that the input's own CRD gives the entry.
async fn own_schema(schemas: &Schemas, cluster: &Cluster, entry: &Entry) -> Option<Rc<Value>> {
    entry.crd.as_ref()?;
    schemas.schema(cluster, entry).await
}

/// Makes the plan of this run. `prune` is the plan of its prune, if it has one.
pub async fn take(
    cluster: &Cluster,
    snapshot: &Snapshot,
    prune: Option<&Plan>,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<SavedPlan, Problem> {
    let mut plan = SavedPlan::new(&host::cluster_hash(), options);
    let schemas = Schemas::default();
    let reads = snapshot
        .entries
        .iter()
        .map(async |entry| (entry, dry_run::read(cluster, entry).await));
    let mut reads = std::pin::pin!(cluster.run_each(reads));
    while let Some((entry, read)) = reads.next().await {
        let live = match read {
            Ok((Live::Failed(error), _)) | Err(error) => {
                return Err(unread(error, &entry.object.subject()));
            }
            Ok((_, live)) => live,
        };
        let schema = own_schema(&schemas, cluster, entry).await;
        plan.add(entry, &live, schema.as_deref(), options);
    }
    for unserved in &snapshot.unserved {
        plan.add_unserved(
            &unserved.object,
            namespaces::chosen(&unserved.object, selection),
        );
    }
    for joining in &snapshot.sets {
        plan.add_parent(&joining.set.parent);
    }
    if let Some(prune) = prune {
        add_prune(cluster, &mut plan, snapshot, prune).await?;
    }
    Ok(plan)
}

/// Adds all that a prune deletes, also under `--delete-instances` or `--delete-contents`, or takes out of its set.
async fn add_prune(
    cluster: &Cluster,
    plan: &mut SavedPlan,
    snapshot: &Snapshot,
    prune: &Plan,
) -> Result<(), Problem> {
    let mut deleted = Vec::from_iter(&prune.deletes.verdict.consented);
    for node in &prune.nodes {
        match &node.operation {
            Operation::Prune(live, _) | Operation::Delete(live, _) => deleted.push(live),
            Operation::LeaveSet(live) => plan.add_leaver(&live.target),
            _ => {}
        }
    }
    let mut new_schemas = HashMap::new();
    let reads = deleted
        .into_iter()
        .map(async |live| (live, cluster.get_if_served(&live.target, Form::Whole).await));
    let mut reads = std::pin::pin!(cluster.run_each(reads));
    while let Some((live, read)) = reads.next().await {
        let object = read.map_err(|error| unread(error, &live.subject()))?;
        let resource = &live.target.resource;
        let schema = new_schemas
            .entry(resource.name())
            .or_insert_with(|| snapshot.storage_schema(resource));
        if let Some(object) = object {
            plan.add_delete(&live.target, &object, schema.as_ref());
        }
    }
    Ok(())
}

/// What the reviewed plan allows the writes and recreations of this snapshot to destroy.
pub async fn allowance(cluster: &Cluster, reviewed: &SavedPlan, snapshot: &Snapshot) -> Allowance {
    let mut allowance = Allowance::default();
    let schemas = Schemas::default();
    for entry in &snapshot.entries {
        let id = &entry.object.id;
        let schema = own_schema(&schemas, cluster, entry).await;
        allowance
            .writes
            .insert(id.key(), reviewed.reviewed(entry, schema));
        if let Some(delete) = reviewed.reviewed_delete(id) {
            allowance.deletes.insert(id.key(), delete);
        }
    }
    allowance
}

/// A refusal for each object whose write or recreation would now destroy more than it is allowed to.
pub async fn objections(
    cluster: &Cluster,
    allowance: &Allowance,
    snapshot: &Snapshot,
    options: &ApplyOptions,
) -> Vec<Problem> {
    let checks = snapshot.entries.iter().map(async |entry| {
        let id = &entry.object.id;
        let reviewed = &allowance.writes[&id.key()];
        let objection = match dry_run::read(cluster, entry).await {
            Ok((Live::Unchanged(_), _)) => None,
            Ok((Live::Failed(error), _)) | Err(error) => Some(error.into()),
            Ok((_, Value::Null)) => reviewed.objection_to_create(),
            Ok((_, live)) => match allowance.deletes.get(&id.key()) {
                Some(delete) if snapshot.replaced.contains_key(&id.key()) => {
                    delete.objection(id, &live)
                }
                _ => objection_to_update(cluster, reviewed, &live, options).await,
            },
        };
        Some(objection?.while_trying_to("apply", &entry.object.subject()))
    });
    cluster
        .run_all(checks)
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// Why a write may not go over `live`. Where that has values which the plan lacks, a dry run shows
/// whether the write would replace them.
pub async fn objection_to_update(
    cluster: &Cluster,
    reviewed: &Reviewed,
    live: &Value,
    options: &ApplyOptions,
) -> Option<Problem> {
    let objection = reviewed.objection_to_update(live, None, options)?;
    let entry = &reviewed.entry;
    let now = Entry {
        live: Live::Present(Bytes::from(live.to_string())),
        is_autoscaled: entry.is_autoscaled,
        ..Entry::new(entry.object.clone(), &entry.target.resource)
    };
    let runner = DryRunner::new(&options.writing, Prerequisites::of([].iter()), drop);
    match Box::pin(runner.run(&cluster.as_dry_run(), &now)).await {
        Ok(preview) if preview.validated == Validated::ByServer => {
            reviewed.objection_to_update(live, Some(&preview.after), options)
        }
        _ => Some(objection),
    }
}
