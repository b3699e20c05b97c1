//! Gathers what the checks of an upgrade or a migration need to know about one CRD.

use applycrd_core::crd::upgrade::bridge::Converter;
use applycrd_core::crd::{Definition, Revision, readiness};
use applycrd_core::fields::ownership;
use applycrd_core::guards::upgrade;
use applycrd_core::guards::upgrade::Upgrade;
use applycrd_core::guards::upgrade::input_writes::InputWrites;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::options::ApplyOptions;
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::Target;
use applycrd_core::snapshot::LiveCrd;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::stored;
use crate::cluster::{Cluster, Form};

/// Finds out what replacing the `live` CRD by its `manifest` would do to its stored objects.
pub async fn upgrade(
    cluster: &Cluster,
    options: &ApplyOptions,
    live: &Value,
    manifest: &Object,
    input_writes: InputWrites,
) -> Upgrade {
    let options = &options.upgrade;
    let new = &manifest.value();
    let mut upgrade = Upgrade::in_run(live, manifest, new, input_writes.into());
    let Upgrade { before, after, .. } = &upgrade;
    let may_be_stale = options.migrate || upgrade.removes_versions();
    if may_be_stale && readiness::was_established(live) && !upgrade.is_rejected_by_server() {
        upgrade.stale = stale_ownership(cluster, before, after).await;
    }
    if upgrade.needs_migration(options) {
        let Upgrade { before, after, .. } = &upgrade;
        let probe = if before.converts_by_webhook {
            probe_webhook(cluster, before, after.storage()).await
        } else {
            Ok(())
        };
        upgrade.migration = Some(Converter::choose(before, after, probe.is_ok()));
        if let Err(error) = probe
            && error.reason == Reason::ConversionFailed
        {
            upgrade.webhook_error = Some(error.message);
        }
    }
    let (required, early) = upgrade.stored_checks(live, new);
    upgrade.depends_on_objects = required.depend_on_objects();
    upgrade.evidence = stored::check(cluster, &upgrade.before, required).await;
    if options.migrate {
        let evidence = stored::check(&cluster.with_short_timeout(), &upgrade.before, early).await;
        upgrade.evidence.merge(evidence.only_losses());
        if cluster.mode.is_live() && (upgrade.migration.is_some() || upgrade.stale.count > 0) {
            upgrade.denial = demand_rewrites(cluster, &upgrade.before).await.err();
        }
    }
    upgrade
}

/// Looks for stale `managedFields` under a CRD that is not written, since an earlier run may have
/// left some to repair.
pub async fn unchanged(cluster: &Cluster, crd: &Definition) -> Upgrade {
    let mut upgrade = Upgrade::between(crd.clone(), crd.clone());
    upgrade.stale = stale_ownership(cluster, crd, crd).await;
    if upgrade.stale.count > 0 {
        upgrade.denial = demand_rewrites(cluster, crd).await.err();
    }
    upgrade
}

/// Reads a CRD and the evidence about its objects, for `migrate`. An error stops only this CRD.
pub async fn migration(cluster: &Cluster, crd: &Target) -> Result<LiveCrd, Problem> {
    if !cluster.permits(&Access::get(crd)) {
        return Err(Problem::failure(
            "policy does not let it be read",
            "allow that",
        ));
    }
    let live = cluster.get_if_served(crd, Form::Whole).await?;
    let live = live.ok_or_else(|| {
        Problem::failure("it does not exist", "check its name with kubectl get crd")
    })?;
    if readiness::is_terminating(&live) {
        return Err(Problem::failure(
            super::terminating::explain(cluster, &live).await,
            "there will be nothing left to migrate",
        ));
    }
    let definition = Definition::of(&live);
    let evidence = match demand_rewrites(cluster, &definition).await {
        Ok(()) => Ok(stored::check(cluster, &definition, upgrade::migration_checks(&live)).await),
        Err(denial) if denial.severity == Severity::Refusal => Err(denial),
        Err(problem) => return Err(problem),
    };
    Ok(LiveCrd {
        definition,
        revision: Revision::of(&live),
        evidence,
    })
}

/// The objects of `live` whose `managedFields` name a version that `new` lacks. Failing to look
/// loses no data.
async fn stale_ownership(cluster: &Cluster, live: &Definition, new: &Definition) -> Sample {
    let mut stale = Sample::default();
    let collection = live
        .readable_version()
        .map(|version| live.resource(version).all());
    if let Some(collection) = collection
        && cluster.permits(&Access::list(&collection))
    {
        let visit = |object: Value| {
            if ownership::replace_api_versions(
                &object,
                |version| new.version(version).is_none(),
                "",
            )
            .is_some()
            {
                stale.add(Identity::of(&object).namespaced_name());
            }
        };
        cluster
            .with_short_timeout()
            .scan(&collection, Form::Metadata, visit)
            .await
            .ok();
    }
    stale
}

/// Tries the live conversion webhook, by a list at each version involved. Of two
/// versions, one needs the webhook for any object.
async fn probe_webhook(
    cluster: &Cluster,
    live: &Definition,
    storage: &str,
) -> Result<(), ApiError> {
    let is_involved = |version: &&str| {
        *version == storage || live.stored_versions.iter().any(|stored| stored == version)
    };
    for version in live.served().filter(is_involved) {
        let collection = live.resource(version).all();
        if !cluster.permits(&Access::list(&collection)) {
            return Err(ApiError::new(
                Reason::NotSent,
                "policy does not allow the list",
            ));
        }
        let brief = cluster.with_short_timeout();
        let mut pages = brief.pages(&collection, Form::Metadata);
        pages.next(|_: IgnoredAny| {}).await?;
    }
    Ok(())
}

/// Asks policy about rewriting every object of the live `crd`.
async fn demand_rewrites(cluster: &Cluster, crd: &Definition) -> Result<(), Problem> {
    let collection: Target = crd.instance_resource()?.all();
    cluster.demand(&Access::list(&collection))?;
    if cluster.permits(&Access::rewrite(&collection)) {
        return Ok(());
    }
    let mut pages = cluster.pages(&collection, Form::Metadata);
    let mut page = Vec::new();
    while pages
        .next(|object: Value| page.push(collection.resource.object(&Identity::of(&object))))
        .await?
    {
        for target in page.drain(..) {
            cluster.demand(&Access::rewrite(&target))?;
        }
    }
    Ok(())
}
