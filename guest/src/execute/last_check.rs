//! Reads a CRD's objects just before and just after a write that is safe only while none of them
//! uses a field. Minutes may have passed since the plan was checked.

use applycrd_core::crd::Definition;
use applycrd_core::guards::upgrade::Upgrade;
use applycrd_core::guards::upgrade::late::LateValues;
use applycrd_core::model::problem::Problem;
use applycrd_core::snapshot::Entry;
use serde_json::Value;

use crate::cluster::{Cluster, Form};
use crate::observe::stored;
use crate::report;

/// Checks the objects again, and refuses if one would now lose a value. Returns the watch for values
/// that come later still.
pub async fn before_write(
    cluster: &Cluster,
    entry: &Entry,
    upgrade: &Upgrade,
    live: &Value,
    new: &Value,
) -> Result<Option<LateValues>, Problem> {
    let (checks, _) = upgrade.stored_checks(live, new);
    let mut late = LateValues::new(upgrade, &checks, new);
    if late.is_needed()
        && let Ok(resource) = upgrade.before.instance_resource()
    {
        // If this list fails, so does the check that follows.
        let visit = |object: Value| late.visit_before(&object);
        cluster
            .scan(&resource.all(), Form::Metadata, visit)
            .await
            .ok();
    }
    let evidence = stored::check(cluster, &upgrade.before, checks)
        .await
        .only_refusals();
    report::all_but_one_error(evidence.problems(&entry.object.subject(), "upgrade", false))
        .map_err(|problem| problem.and_hint("the objects changed after the plan was checked"))?;
    Ok(if late.is_needed() { Some(late) } else { None })
}

/// Fails if a value came between the last check and the new schema. `crd` is as it was written, and
/// its schema must be in force.
pub async fn after_write(
    cluster: &Cluster,
    entry: &Entry,
    crd: &Definition,
    mut late: LateValues,
) -> Result<(), Problem> {
    // The version that the objects are stored at needs no webhook, which may not run yet.
    let stored_at = entry
        .upgrade
        .as_ref()
        .map(|upgrade| upgrade.before.storage());
    let Some(version) = stored_at
        .filter(|version| crd.serves(version))
        .or(crd.readable_version())
    else {
        return Ok(());
    };
    let visit = |object: Value| late.visit_after(&object);
    let brief = cluster.with_short_timeout();
    if let Err(obstacle) = brief
        .scan(&crd.resource(version).all(), Form::Whole, visit)
        .await
    {
        let warning = entry
            .object
            .warning("was not checked for values that came during its write");
        report::problem(warning.cause(obstacle.why()));
    }
    late.finish()
}
