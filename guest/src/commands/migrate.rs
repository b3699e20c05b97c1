//! `migrate`: rewrites stored objects at the storage version of the live CRD.

use crate::api::Form;
use crate::boundary::Action;
use crate::crd::{Definition, readiness};
use crate::manifest::{Object, Place};
use crate::problem::Problem;
use crate::steps::named::{self, Named};
use crate::steps::{Run, failure, migration, print, upgrade};

pub async fn migrate(run: &Run<'_>) {
    let Some(crds) = named::crds(run, "migrate").await else { return };
    let checked = run.all(crds.iter().map(|crd| check(run, crd))).await;
    if run.report.errors() > 0 {
        return;
    }
    let (outcomes, mut objects) = (run.report.plan(crds.len()), Vec::new());
    for (index, (crd, live)) in crds.iter().zip(checked).enumerate() {
        let result = async {
            let live = live?;
            // Under a webhook the versions have different fields, so an entry for one still in use must keep its label.
            let in_use = |version: &str| {
                live.converts_by_webhook
                    && live.serves(version)
                    && !live.stored_versions.iter().any(|stored| stored == version)
            };
            migration::migrate(run, &crd.target, |version| Some(version) != live.readable() && !in_use(version))
                .await?;
            if run.prints_objects() {
                objects.extend(run.api.fetch(&crd.target, Form::Whole).await?);
            }
            Ok(())
        };
        let result = result.await;
        outcomes.done(index, &crd.id, if result.is_ok() { Action::Migrated } else { Action::Failed });
        run.report.problems(result.err().map(|problem| crd.stopped_by(problem, "migrate")));
    }
    print::list(run, &objects);
}

/// Reports what must stop the whole run, and returns what stops only this CRD.
async fn check(run: &Run<'_>, crd: &Named) -> Result<Definition, Problem> {
    let live = run
        .api
        .get(&crd.target, Form::Whole)
        .await?
        .ok_or_else(|| failure("it does not exist", "check its name with kubectl get crd"))?;
    if readiness::is_terminating(&live) {
        return Err(failure("it is terminating", "there will be nothing left to migrate"));
    }
    let definition = Definition::of(&live);
    match migration::demand(run, &crd.target, &definition).await {
        Err(denial) if denial.severity == crate::problem::Severity::Refusal => {
            run.report.problem(crd.stopped_by(denial, "migrate"))
        }
        Err(problem) => return Err(problem),
        Ok(()) => {
            let object = Object::from_value(&live, Place { file: "".into(), line: 0 });
            let problems = upgrade::check_migration(run, &object, &live).await;
            run.report.problems(problems.into_iter().map(|problem| Problem { place: crd.place.clone(), ..problem }));
        }
    }
    Ok(definition)
}
