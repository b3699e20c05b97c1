//! `delete`: the input's objects, and nothing that the input does not account for.

use applycrd_core::check::InputFaults;
use applycrd_core::health::Rules;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::input::{hooks, resolve};
use applycrd_core::model::problem::Problem;
use applycrd_core::snapshot::Entry;
use applycrd_core::{check, plan};

use super::load::{KindLookup, load_addressable, load_unselected};
use super::report_and_execute;
use crate::boundary::job::DeleteJob;
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::delete::Input;
use crate::observe::discovery::Discovery;
use crate::observe::{delete, preflight};
use crate::report;

/// Runs `delete`, live or as a dry run.
pub async fn delete(job: DeleteJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, job.mode.into());
    let mut output = Output::new(job.output);
    let selection = &job.selection.into();
    let mut bundle =
        load_addressable(job.has_input, selection, KindLookup::Everywhere(cluster)).await;
    load_unselected(&mut bundle, selection).await;
    report::problems(bundle.skip(hooks::never_applied));
    let mapping = Discovery::new(cluster, &bundle.objects, Purpose::Delete)
        .mapping(&bundle.objects)
        .await?;
    let Resolved {
        objects,
        unserved,
        problems,
    } = resolve::resolve(bundle.objects, &mapping, selection, Purpose::Delete);
    let entries = Entry::all(objects);
    let faults = InputFaults {
        reported: !bundle.is_valid,
        problems,
    };
    let plan = if cluster.mode.is_offline() || faults.has_errors() {
        plan::delete::unobserved(&entries, &unserved, &bundle.skipped)
    } else {
        let input = Input {
            entries,
            skipped: bundle.skipped,
            unserved,
            selection,
            parts: bundle.parts,
            unselected: bundle.unselected,
        };
        let snapshot = delete::snapshot(cluster, input, job.consent.into()).await?;
        plan::delete::delete(&snapshot)
    };
    let mut review = check::delete::delete(plan, faults, cluster);
    if job.preflight
        && let Some(plan) = &review.checked
    {
        let findings = preflight::delete(cluster, plan).await?;
        review = review.and(findings);
    }
    report_and_execute(review, cluster, &Rules::default(), &mut output).await;
    output.print_objects();
    Ok(())
}
