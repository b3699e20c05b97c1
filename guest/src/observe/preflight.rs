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

/// Finds the missing permissions and failed dry runs that would stop an apply. The snapshot must
/// hold its trials.
pub async fn apply(
    cluster: &Cluster,
    plan: &Plan,
    snapshot: &Snapshot,
) -> Result<Vec<Problem>, Problem> {
    let writing = &plan.options.writing;
    let missing =
        rights::missing(cluster, needed(plan), preflight::grants(snapshot, writing)).await?;
    let (mut problems, note) = preflight::findings(snapshot, &plan.options, &missing);
    for (binding, right) in preflight::rights_to_rebind(snapshot, writing) {
        let reason = cluster.authorization(&right).await?.unwrap_or_default();
        if let Some(problem) = preflight::lockout(binding, &reason)
            && !problems.contains(&problem)
        {
            problems.push(problem);
        }
    }
    if let Some(note) = note
        && problems.is_empty()
        && cluster.mode.is_live()
    {
        report::note(note);
    }
    Ok(problems)
}

/// Finds the missing permissions and failed dry runs that would stop a delete or a prune.
pub async fn delete(cluster: &Cluster, plan: &Plan) -> Result<Vec<Problem>, Problem> {
    let missing = rights::missing(cluster, preflight::delete::rights(plan), Vec::new()).await?;
    // The input's own webhook may stay down until it is deleted.
    let dry = if plan.own_webhooks.is_empty() {
        cluster.as_dry_run()
    } else {
        cluster.as_dry_run().with_short_timeout()
    };
    let expected = preflight::delete::expected(plan);
    for (subject, live) in &expected {
        dry.demand(&Access::delete(&live.target))
            .map_err(|denial| denial.while_trying_to("delete", subject))?;
    }
    let tries = expected.into_iter().map(async |(subject, live)| {
        let request = Request::delete_for_dry_run(&live.target, &live.uid, Dependents::Collected);
        let error = dry.dry_run(&request).await.result.err()?;
        Some((subject, error))
    });
    let failures = cluster.run_all(tries).await.into_iter().flatten().collect();
    Ok(preflight::delete::findings(plan, failures, &missing))
}
