//! `delete`: the input's objects, and nothing that the input does not account for.

use applycrd_core::check::InputFaults;
use applycrd_core::health::Rules;
use applycrd_core::input::resolve;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::model::problem::Problem;
use applycrd_core::snapshot::Entry;
use applycrd_core::{check, plan};

use super::{KindLookup, carry_out, load_addressable};
use crate::boundary::job::DeleteJob;
use crate::cluster::Cluster;
use crate::execute::output::Output;
use crate::observe::delete::Input;
use crate::observe::kinds::Discovery;
use crate::observe::{delete, preflight};

pub async fn delete(job: DeleteJob) -> Result<(), Problem> {
    let (cluster, mut output) = (
        &Cluster::new(job.pace, job.mode.into()),
        Output::new(job.output),
    );
    let selection = &job.selection.into();
    let bundle = load_addressable(job.has_input, selection, KindLookup::Everywhere(cluster)).await;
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
        reported: !bundle.is_sound,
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
            skip_kinds: &bundle.skip_kinds,
        };
        plan::delete::delete(&delete::snapshot(cluster, input, job.consent.into()).await?)
    };
    let mut review = check::delete::delete(plan, faults, cluster);
    if let Some(plan) = review.checked.as_ref().filter(|_| job.preflight) {
        let findings = preflight::delete(cluster, plan).await?;
        review = review.and(findings);
    }
    carry_out(review, cluster, &Rules::default(), &mut output).await;
    output.print_objects();
    Ok(())
}
