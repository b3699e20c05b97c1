//! `--preflight`: what the server says against a plan that the checks have passed.

use applycrd_core::check::preflight;
use applycrd_core::check::rights::needed;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::Plan;
use applycrd_core::plan::request::{Dependents, Request};
use applycrd_core::snapshot::Snapshot;

use super::rights;
use crate::cluster::Cluster;
use crate::report;

/// The snapshot must hold its trials.
pub async fn apply(
    cluster: &Cluster,
    plan: &Plan,
    snapshot: &Snapshot,
) -> Result<Vec<Problem>, Problem> {
    let missing = rights::missing(
        cluster,
        needed(plan),
        preflight::grants(snapshot, &plan.options.writing),
    )
    .await?;
    let (mut problems, note) = preflight::findings(snapshot, &plan.options.writing, &missing);
    for (binding, right) in preflight::rights_to_rebind(snapshot, &plan.options.writing) {
        let reason = cluster.authorization(&right).await?.unwrap_or_default();
        problems.extend(
            preflight::lockout(binding, &reason).filter(|problem| !problems.contains(problem)),
        );
    }
    if let Some(note) = note.filter(|_| problems.is_empty() && cluster.mode.is_live()) {
        report::note(note);
    }
    Ok(problems)
}

pub async fn delete(cluster: &Cluster, plan: &Plan) -> Result<Vec<Problem>, Problem> {
    let missing = rights::missing(cluster, preflight::delete::rights(plan), Vec::new()).await?;
    // The input's own webhook may stay down until it is deleted.
    let dry = if plan.own_webhooks.is_empty() {
        cluster.as_dry_run()
    } else {
        cluster.as_dry_run().briefly()
    };
    let expected = preflight::delete::expected(plan);
    for (subject, live) in &expected {
        dry.demand(&Access::delete(&live.target))
            .map_err(|denial| denial.stopping("delete", subject))?;
    }
    let tries = expected.into_iter().map(async |(subject, live)| {
        dry.dry_run(&Request::delete(
            &live.target,
            &live.uid,
            Dependents::Collected,
        ))
        .await
        .result
        .err()
        .map(|error| (subject, error))
    });
    Ok(preflight::delete::findings(
        plan,
        cluster.all(tries).await.into_iter().flatten().collect(),
        &missing,
    ))
}
