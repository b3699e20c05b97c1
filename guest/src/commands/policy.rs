//! `policy`: the least policy under which an apply of the input succeeds, now and on later runs.

use applycrd_core::check::InputFaults;
use applycrd_core::options::Writing;
use applycrd_core::problem::Problem;
use applycrd_core::resolve::{self, Purpose, Resolved};
use applycrd_core::snapshot::Snapshot;
use applycrd_core::{least_policy, plan};

use super::load_addressable;
use crate::boundary::job::{DryRun, PolicyJob};
use crate::cluster::Cluster;
use crate::observe::kinds::Discovery;
use crate::report;

pub async fn policy(job: PolicyJob) -> Result<(), Problem> {
    let (cluster, selection, writing) =
        (Cluster::new(job.pace, DryRun::Off), job.selection.into(), Writing::from(job.writing));
    let (bundle, purpose) = (load_addressable(&selection), Purpose::Apply { wait_for_kinds: writing.wait_for_kinds });
    let mapping = Discovery::new(&cluster, &bundle.objects, purpose).mapping(&bundle.objects).await?;
    let Resolved { entries, unserved, problems } = resolve::resolve(bundle.objects, &mapping, &selection, purpose);
    let faults = InputFaults { reported: !bundle.is_sound, problems };
    if !faults.has_errors() {
        let snapshot = Snapshot::unread(entries, unserved);
        report::document(least_policy::for_apply(&plan::apply::apply(&snapshot, &writing), &snapshot));
    }
    report::problems(faults.problems);
    Ok(())
}
