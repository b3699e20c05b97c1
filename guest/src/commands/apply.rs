//! `apply`, its previews, and `diff`.

use applycrd_core::bundle::Bundle;
use applycrd_core::check::{self, InputFaults, Review};
use applycrd_core::options::{Selection, Writing};
use applycrd_core::plan;
use applycrd_core::problem::Problem;
use applycrd_core::snapshot::Snapshot;

use super::{Ending, carry_out, load_for_writing, load_health_rules};
use crate::boundary::job::{ApplyJob, DiffJob, DryRun};
use crate::cluster::Cluster;
use crate::execute::output::{Output, Shown};
use crate::execute::preview;
use crate::observe::apply::Observer;
use crate::observe::live::Reader;
use crate::observe::{preflight, trials};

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
    let mut bundle = load_for_writing(selection, writing);
    let rules = load_health_rules(&mut bundle);
    let mut observer =
        Observer::new(cluster, &bundle, selection, Reader::new(writing, output.shown() == Shown::Objects));
    loop {
        let (mut snapshot, faults) = observer.snapshot(bundle).await?;
        let check = |snapshot: &Snapshot| {
            check::apply::apply(plan::apply::apply(snapshot, writing), snapshot, faults.clone(), cluster)
        };
        let review = review(cluster, &mut snapshot, selection, writing, check).await?;
        let ending = carry_out(review, cluster, &rules, output).await;
        if ending == Ending::Stopped || snapshot.unserved.is_empty() {
            return Ok(());
        }
        // They may be meant to follow what is not ready.
        let is_blocked = writing.wait && ending == Ending::Failed;
        if is_blocked || !observer.discovery.until_any_is_served(&snapshot.unserved).await {
            let plan = plan::apply::give_up(&snapshot.unserved, writing, is_blocked);
            let review = check::apply::apply(plan, &Snapshot::default(), InputFaults::default(), cluster);
            carry_out(review, cluster, &rules, output).await;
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
    let mut bundle = load_for_writing(selection, writing);
    let rules = load_health_rules(&mut bundle);
    let observer = Observer::new(cluster, &bundle, selection, Reader::new(writing, false));
    let (mut snapshot, faults) = observer.snapshot(bundle).await?;
    let judge = if output.shown() == Shown::Differences { check::apply::diff } else { check::apply::apply };
    let check = |snapshot: &Snapshot| judge(plan::apply::preview(snapshot, writing), snapshot, faults.clone(), cluster);
    let review = review(cluster, &mut snapshot, selection, writing, check).await?;
    if carry_out(review, cluster, &rules, output).await == Ending::Stopped && cluster.is_offline {
        preview::lint(cluster, &snapshot, writing).await;
    }
    Ok(())
}

/// Only a plan that passes the checks is tried on the server. What that shows may change the plan, so it is checked again.
async fn review(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    selection: &Selection,
    writing: &Writing,
    check: impl Fn(&Snapshot) -> Review,
) -> Result<Review, Problem> {
    let review = check(snapshot);
    if review.checked.is_none() || !snapshot.entries.iter().any(|entry| trials::covers(cluster, writing, entry)) {
        return Ok(review);
    }
    trials::run(cluster, snapshot, selection, writing).await?;
    let review = check(snapshot);
    let Some(plan) = review.checked.as_ref().filter(|_| writing.preflight) else { return Ok(review) };
    let findings = preflight::apply(cluster, plan, snapshot).await?;
    Ok(review.and(findings))
}
