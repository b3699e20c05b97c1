//! `wait`: until CRDs are served, whoever applies them.

use crate::api::Form;
use crate::boundary::Action;
use crate::steps::named::{self, Named};
use crate::steps::ready::{self, Patience};
use crate::steps::{Run, print};

pub async fn wait(run: &Run<'_>) {
    let Some(crds) = named::crds(run, "wait for").await else { return };
    let outcomes = run.report.plan(crds.len());
    let waits = crds.iter().enumerate().map(async |(index, crd): (usize, &Named)| {
        let result = ready::until_ready(run, &crd.target, crd.expected.as_deref(), Patience::ForOthers).await;
        outcomes.done(index, &crd.id, if result.is_ok() { Action::Established } else { Action::Failed });
        run.report.problems(result.clone().err().map(|problem| crd.stopped_by(problem, "wait for")));
        (result.is_ok() && run.prints_objects()).then_some(())?;
        run.api.fetch(&crd.target, Form::Whole).await.ok()?
    });
    let objects: Vec<_> = futures::future::join_all(waits).await.into_iter().flatten().collect();
    print::list(run, &objects);
}
