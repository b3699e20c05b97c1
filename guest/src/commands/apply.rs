//! `apply`, its previews, and `diff`.

use applycrd_core::bundle::Bundle;
use applycrd_core::check::{self, InputFaults};
use applycrd_core::options::{Selection, Writing};
use applycrd_core::plan;
use applycrd_core::problem::Problem;
use applycrd_core::snapshot::Snapshot;

use super::{carry_out, load_addressable};
use crate::boundary::job::{ApplyJob, DiffJob, DryRun};
use crate::cluster::Cluster;
use crate::execute::output::{Output, Shown};
use crate::execute::preview;
use crate::observe::apply::Observer;
use crate::observe::live::Reader;

pub async fn apply(job: ApplyJob) -> Result<(), Problem> {
    let (cluster, mut output) = (Cluster::new(job.pace, job.dry_run), Output::new(job.output));
    let (selection, writing) = (job.selection.into(), job.writing.into());
    let result = match job.dry_run {
        DryRun::Off => write(&cluster, &selection, &writing, &mut output).await,
        _ => preview(&cluster, &selection, &writing, &mut output).await,
    };
    output.print_objects();
    result
}

pub async fn diff(job: DiffJob) -> Result<(), Problem> {
    let cluster = Cluster::new(job.pace, DryRun::Server);
    preview(&cluster, &job.selection.into(), &job.writing.into(), &mut Output::differences()).await
}

/// Objects whose kinds are served only after the rest is applied get a plan of their own.
async fn write(
    cluster: &Cluster,
    selection: &Selection,
    writing: &Writing,
    output: &mut Output,
) -> Result<(), Problem> {
    let mut bundle = load_addressable(selection);
    let mut observer =
        Observer::new(cluster, &bundle, selection, Reader::new(writing, output.shown() == Shown::Objects));
    loop {
        let (snapshot, faults) = observer.snapshot(bundle).await?;
        let review = check::apply::apply(plan::apply::apply(&snapshot, writing), &snapshot, faults, cluster);
        if !carry_out(review, cluster, output).await || snapshot.unserved.is_empty() {
            return Ok(());
        }
        if !observer.discovery.until_any_is_served(&snapshot.unserved).await {
            let plan = plan::apply::give_up(&snapshot.unserved, writing);
            carry_out(
                check::apply::apply(plan, &Snapshot::default(), InputFaults::default(), cluster),
                cluster,
                output,
            )
            .await;
            return Ok(());
        }
        let objects = snapshot.unserved.into_iter().map(|unserved| unserved.object).collect();
        bundle = Bundle { objects, skipped: Vec::new(), is_sound: true };
    }
}

async fn preview(
    cluster: &Cluster,
    selection: &Selection,
    writing: &Writing,
    output: &mut Output,
) -> Result<(), Problem> {
    let bundle = load_addressable(selection);
    let observer = Observer::new(cluster, &bundle, selection, Reader::new(writing, false));
    let (snapshot, faults) = observer.snapshot(bundle).await?;
    let plan = plan::apply::preview(&snapshot, writing);
    let review = match output.shown() {
        Shown::Differences => check::apply::diff(plan, &snapshot, faults, cluster),
        _ => check::apply::apply(plan, &snapshot, faults, cluster),
    };
    if !carry_out(review, cluster, output).await && cluster.is_offline {
        preview::lint(cluster, &snapshot, writing).await;
    }
    Ok(())
}
