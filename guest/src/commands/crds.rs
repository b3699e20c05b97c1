//! `wait` and `migrate`, which work on CRDs alone.

use applycrd_core::health::Rules;
use applycrd_core::input::bundle::named::NamedCrd;
use applycrd_core::input::bundle::{ObjectFilter, named};
use applycrd_core::model::options::{Mode, Selection};
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::render::inspect::CrdSummary;
use applycrd_core::{check, plan};
use serde_json::json;

use super::load::load;
use super::report_and_execute;
use crate::boundary::host::Input;
use crate::boundary::job::{MigrateJob, WaitJob};
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::{census, kinds, upgrade};
use crate::report;

/// Runs `wait`, which ends when the chosen CRDs are established and served.
pub async fn wait(job: WaitJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let mut output = Output::new(job.output);
    let Some(crds) = crds(cluster, &job.crd_names, &job.selection.into()).await? else {
        return Ok(());
    };
    let review = check::crds::wait(plan::crds::wait(&crds), Default::default(), cluster);
    report_and_execute(review, cluster, &Rules::default(), &mut output).await;
    output.print_objects();
    Ok(())
}

/// Runs `migrate`, which rewrites the objects of the chosen CRDs at their storage versions.
pub async fn migrate(job: MigrateJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, job.mode.into());
    let mut output = Output::new(job.output);
    let selection = &job.selection.into();
    let crds = if job.all {
        Some(outdated(cluster, selection).await?)
    } else {
        crds(cluster, &job.crd_names, selection).await?
    };
    let Some(crds) = crds else { return Ok(()) };
    let reads = crds
        .iter()
        .map(async |crd| (crd.clone(), upgrade::migration(cluster, &crd.target).await));
    let observed = cluster.run_all(reads).await;
    let plan = plan::crds::migrate(&observed, job.allow_unsafe.into());
    let review = check::crds::migrate(plan, &observed, cluster);
    report_and_execute(review, cluster, &Rules::default(), &mut output).await;
    output.print_objects();
    Ok(())
}

/// The cluster's CRDs that have an old stored version.
async fn outdated(cluster: &Cluster, selection: &Selection) -> Result<Vec<NamedCrd>, Problem> {
    let choice = ObjectFilter::new(selection)?;
    let api = kinds::crd_api(cluster, "v1").await?;
    let outlines = census::outlines(cluster, &api).await?;
    let mut crds = Vec::new();
    for outline in outlines.into_iter().filter(CrdSummary::needs_migration) {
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

/// The CRDs that the arguments name, or else those of the input. `None` if either has a fault,
/// which is reported.
async fn crds(
    cluster: &Cluster,
    names: &[String],
    selection: &Selection,
) -> Result<Option<Vec<NamedCrd>>, Problem> {
    let names = if names.is_empty() {
        let bundle = load(Input::Manifests, selection).await;
        if bundle.is_valid {
            named::from_manifests(bundle.objects)
        } else {
            Err(Vec::new())
        }
    } else {
        named::from_arguments(names)
    };
    match names {
        Ok(names) => {
            let api = kinds::crd_api(cluster, "v1").await?;
            Ok(Some(named::locate(names, &api)))
        }
        Err(problems) => {
            report::problems(problems);
            Ok(None)
        }
    }
}
