//! `wait` and `migrate`, which work on CRDs alone.

use applycrd_core::health::Rules;
use applycrd_core::input::bundle::named::NamedCrd;
use applycrd_core::input::bundle::{Choice, named};
use applycrd_core::model::options::{Mode, Selection};
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::render::inspect::Outline;
use applycrd_core::{check, plan};
use serde_json::json;

use super::{carry_out, load};
use crate::boundary::host::Input;
use crate::boundary::job::{MigrateJob, WaitJob};
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::{census, kinds, upgrade};
use crate::report;

pub async fn wait(job: WaitJob) -> Result<(), Problem> {
    let (cluster, mut output) = (&Cluster::new(job.pace, Mode::Live), Output::new(job.output));
    let Some(crds) = crds(cluster, &job.crd_names, &job.selection.into()).await? else {
        return Ok(());
    };
    carry_out(
        check::crds::wait(plan::crds::wait(&crds), Default::default(), cluster),
        cluster,
        &Rules::default(),
        &mut output,
    )
    .await;
    output.print_objects();
    Ok(())
}

pub async fn migrate(job: MigrateJob) -> Result<(), Problem> {
    let (cluster, mut output) = (
        &Cluster::new(job.pace, job.mode.into()),
        Output::new(job.output),
    );
    let selection = &job.selection.into();
    let crds = if job.all {
        Some(outdated(cluster, selection).await?)
    } else {
        crds(cluster, &job.crd_names, selection).await?
    };
    let Some(crds) = crds else { return Ok(()) };
    let observed = cluster
        .all(
            crds.iter()
                .map(async |crd| (crd.clone(), upgrade::migration(cluster, &crd.target).await)),
        )
        .await;
    let plan = plan::crds::migrate(&observed, job.allow_unsafe);
    carry_out(
        check::crds::migrate(plan, &observed, cluster),
        cluster,
        &Rules::default(),
        &mut output,
    )
    .await;
    output.print_objects();
    Ok(())
}

/// The cluster's CRDs that have an old stored version.
async fn outdated(cluster: &Cluster, selection: &Selection) -> Result<Vec<NamedCrd>, Problem> {
    let (choice, api) = (
        Choice::new(selection)?,
        kinds::crd_api(cluster, "v1").await?,
    );
    let mut crds = Vec::new();
    for outline in census::outlines(cluster, &api)
        .await?
        .into_iter()
        .filter(Outline::needs_migration)
    {
        let target = api.named(&outline.metadata.name.unwrap_or_default());
        if choice.takes(&target.id(), &json!(outline.metadata.labels)) {
            crds.push(NamedCrd {
                subject: Subject {
                    id: target.id(),
                    place: None,
                },
                target,
                expected: None,
            });
        }
    }
    if crds.is_empty() {
        report::note("no CRD needs a migration".into());
    }
    Ok(crds)
}

/// None if the input has a fault, which is reported.
async fn crds(
    cluster: &Cluster,
    names: &[String],
    selection: &Selection,
) -> Result<Option<Vec<NamedCrd>>, Problem> {
    let names = if names.is_empty() {
        let bundle = load(Input::Manifests, selection).await;
        if bundle.is_sound {
            named::from_manifests(bundle.objects)
        } else {
            Err(Vec::new())
        }
    } else {
        named::from_arguments(names)
    };
    match names {
        Ok(names) => Ok(Some(named::locate(
            names,
            &kinds::crd_api(cluster, "v1").await?,
        ))),
        Err(problems) => {
            report::problems(problems);
            Ok(None)
        }
    }
}
