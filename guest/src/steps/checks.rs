//! Everything that can be known before the first write: policy, namespaces and upgrade safety.

use std::collections::BTreeMap;

use futures::StreamExt;

use super::early::EarlyReads;
use super::write::{self, Reading};
use super::{Run, upgrade};
use crate::api;
use crate::boundary::{Strategy, Verb};
use crate::crd::readiness;
use crate::plan::Step;
use crate::plan::kinds::Stage;
use crate::plan::resource::Resource;
use crate::problem::{Problem, Severity, counted};

/// What the cluster holds for a Namespace or a CRD of the bundle.
pub struct Found {
    pub reading: Reading,
    pub upgrade: upgrade::Verdict,
}

/// The verbs that writing an object may take.
pub fn verbs(strategy: Strategy) -> &'static [Verb] {
    match strategy {
        Strategy::ServerSide | Strategy::Merge => &[Verb::Get, Verb::Create, Verb::Patch],
        Strategy::Create => &[Verb::Get, Verb::Create],
        Strategy::Replace => &[Verb::Get, Verb::Create, Verb::Update],
    }
}

/// Reports all faults. Returns an entry for each leading step that is a Namespace or a CRD.
pub async fn check(run: &Run<'_>, steps: &[Step], early: EarlyReads) -> Vec<Found> {
    for step in steps {
        let denial = run.demand(&step.target(), verbs(run.job.strategy)).err();
        run.report.problems(denial.map(|denial| denial.stopping("apply", &step.object)));
    }
    let leading = steps.iter().take_while(|step| step.stage <= Stage::Crd);
    let survey = async {
        let readings = run.all(leading.map(|step| read(run, steps, step, &early))).await;
        // One at a time would be slow, and all at once would hold a page of objects for every CRD.
        let verdicts = steps.iter().zip(readings).map(async |(step, reading)| {
            let upgrade = judge(run, step, &reading).await;
            Found { reading, upgrade }
        });
        futures::stream::iter(verdicts).buffered(4).collect::<Vec<_>>().await
    };
    futures::future::join(survey, check_namespaces(run, steps, &early)).await.0
}

async fn read(run: &Run<'_>, steps: &[Step], step: &Step, early: &EarlyReads) -> Reading {
    if !run.permits(&step.target(), Verb::Get) {
        return Reading::Unread;
    }
    write::assess(run, steps, step, early.fetch(run, &step.target()).await).await
}

async fn judge(run: &Run<'_>, step: &Step, reading: &Reading) -> upgrade::Verdict {
    let (Reading::Present(json), Stage::Crd) = (reading, step.stage) else { return upgrade::Verdict::default() };
    match api::parse(json) {
        Ok(live) if readiness::is_terminating(&live) || run.job.strategy == Strategy::Create => {}
        Ok(live) => return upgrade::check(run, &step.object, &live).await,
        Err(error) => run.report.problem(Problem::from(error).stopping("check", &step.object)),
    }
    upgrade::Verdict::default()
}

/// A namespace that cannot be read is left for the server to judge.
async fn check_namespaces(run: &Run<'_>, steps: &[Step], early: &EarlyReads) {
    let mut users = BTreeMap::<&str, (&Step, usize)>::new();
    for step in steps.iter().filter(|step| step.namespace.is_none()) {
        step.object.id.namespace.iter().for_each(|name| users.entry(name).or_insert((step, 0)).1 += 1);
    }
    let missing = users.into_iter().map(async |(name, (first, count))| {
        let target = Resource::core("namespaces").named(name);
        let absent = run.permits(&target, Verb::Get) && matches!(early.fetch(run, &target).await, Ok(None));
        let cause = format!(
            "neither the cluster nor the input has the namespace \"{name}\", named by {}",
            counted(count, "object")
        );
        let hint = format!("add the Namespace to the input, or run: kubectl create namespace {name}");
        absent.then(|| first.object.cannot(Severity::BadInput, "apply").cause(cause).hint(hint))
    });
    run.report.problems(run.all(missing).await.into_iter().flatten());
}
