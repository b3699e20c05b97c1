//! `wait`: until CRDs are served, whoever applies them.

use crate::cluster::Form;
use crate::execute::ready::{self, WrittenBy};
use crate::steps::named::{self, Named};
use crate::steps::{Run, print};
use applycrd_core::plan::Action;

pub async fn wait(run: &Run<'_>) {
    let Some(crds) = named::crds(run, "wait for").await else { return };
    let outcomes = run.report.plan(crds.len());
    let waits = crds.iter().enumerate().map(async |(index, crd): (usize, &Named)| {
        let result =
            ready::until_ready(&run.cluster, &run.pacing, &crd.target, crd.expected.as_deref(), WrittenBy::Others)
                .await;
        outcomes.done(index, &crd.subject.id, if result.is_ok() { Action::Established } else { Action::Failed });
        run.report.problems(result.clone().err().map(|problem| problem.stopping("wait for", &crd.subject)));
        (result.is_ok() && run.prints_objects()).then_some(())?;
        run.cluster.fetch(&crd.target, Form::Whole).await.ok()?
    });
    let objects: Vec<_> = futures::future::join_all(waits).await.into_iter().flatten().collect();
    print::list(run, &objects);
}
