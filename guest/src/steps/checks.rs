//! Everything that can be known before the first write: policy, namespaces and upgrade safety.

use std::collections::BTreeMap;

use futures::StreamExt;

use applycrd_core::access::Access;
use applycrd_core::check::upgrade::Upgrade;
use applycrd_core::crd::readiness;
use applycrd_core::options::Strategy;
use applycrd_core::plan::Step;
use applycrd_core::plan::kinds::Stage;
use applycrd_core::problem::{Severity, counted};
use applycrd_core::resource::Resource;
use applycrd_core::snapshot::Live;

use super::early::EarlyReads;
use super::{Run, write};
use crate::{cluster, observe};

/// What the cluster holds for a Namespace or a CRD of the bundle.
pub struct Found {
    pub reading: Live,
    pub upgrade: Option<Upgrade>,
    pub refusals: usize,
}

/// Reports all faults. Returns an entry for each leading step that is a Namespace or a CRD.
pub async fn check(run: &Run<'_>, steps: &[Step], early: EarlyReads) -> Vec<Found> {
    for step in steps {
        let denial = run.cluster.demand(&Access::write(&step.target(), run.writing.strategy)).err();
        run.report.problems(denial.map(|denial| denial.stopping("apply", &step.object.subject())));
    }
    let leading = steps.iter().take_while(|step| step.stage <= Stage::Crd);
    let survey = async {
        let readings = run.cluster.all(leading.map(|step| read(run, steps, step, &early))).await;
        // One at a time would be slow, and all at once would hold a page of objects for every CRD.
        let verdicts = steps.iter().zip(readings).map(async |(step, reading)| {
            let upgrade = judge(run, step, &reading).await;
            let subject = step.object.subject();
            let mut problems = upgrade.as_ref().map(|one| one.problems(&subject, &run.writing)).unwrap_or_default();
            if upgrade.as_ref().is_some_and(|one| one.migration.is_some()) && run.writing.migrate && !run.is_preview() {
                let denial = run.cluster.demand(&Access::trim_stored_versions(&step.target())).err();
                problems.extend(denial.map(|denial| denial.stopping("migrate", &subject)));
            }
            let refusals = problems.iter().filter(|problem| problem.severity == Severity::Refusal).count();
            run.report.problems(problems);
            Found { reading, upgrade, refusals }
        });
        futures::stream::iter(verdicts).buffered(4).collect::<Vec<_>>().await
    };
    futures::future::join(survey, check_namespaces(run, steps, &early)).await.0
}

async fn read(run: &Run<'_>, steps: &[Step], step: &Step, early: &EarlyReads) -> Live {
    if !run.cluster.permits(&Access::get(&step.target())) {
        return Live::Unread;
    }
    write::assess(run, steps, step, early.fetch(run, &step.target()).await).await
}

async fn judge(run: &Run<'_>, step: &Step, reading: &Live) -> Option<Upgrade> {
    let crd = step.object.defines.as_ref().filter(|_| run.writing.strategy != Strategy::Create)?;
    match reading {
        Live::Settled(_) if run.writing.migrate => Some(observe::upgrade::unchanged(&run.cluster, crd).await),
        Live::Present(json) => {
            let live = cluster::parse(json).ok().filter(|live| !readiness::is_terminating(live))?;
            Some(observe::upgrade::upgrade(&run.cluster, &run.writing, &live, &step.object.value()).await)
        }
        _ => None,
    }
}

/// A namespace that cannot be read is left for the server to judge.
async fn check_namespaces(run: &Run<'_>, steps: &[Step], early: &EarlyReads) {
    let mut users = BTreeMap::<&str, (&Step, usize)>::new();
    for step in steps.iter().filter(|step| step.namespace.is_none()) {
        step.object.id.namespace.iter().for_each(|name| users.entry(name).or_insert((step, 0)).1 += 1);
    }
    let missing = users.into_iter().map(async |(name, (first, count))| {
        let target = Resource::namespaces().named(name);
        let absent = run.cluster.permits(&Access::get(&target)) && matches!(early.fetch(run, &target).await, Ok(None));
        let cause = format!(
            "neither the cluster nor the input has the namespace \"{name}\", named by {}",
            counted(count, "object")
        );
        let hint = format!("add the Namespace to the input, or run: kubectl create namespace {name}");
        absent.then(|| first.object.cannot(Severity::BadInput, "apply").cause(cause).hint(hint))
    });
    run.report.problems(run.cluster.all(missing).await.into_iter().flatten());
}
