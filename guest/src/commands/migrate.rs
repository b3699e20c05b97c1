//! `migrate`: rewrites stored objects at the storage version of the live CRD.

use applycrd_core::access::Access;
use applycrd_core::check::upgrade;
use applycrd_core::crd::{Definition, Revision, readiness};
use applycrd_core::plan::Action;
use applycrd_core::problem::{Problem, Severity};

use crate::cluster::Form;
use crate::execute::migration::Migration;
use crate::observe::{self, stored};
use crate::steps::named::{self, Named};
use crate::steps::{Run, print};

pub async fn migrate(run: &Run<'_>) {
    let Some(crds) = named::crds(run, "migrate").await else { return };
    let checked = run.cluster.all(crds.iter().map(|crd| check(run, crd))).await;
    if run.report.errors() > 0 {
        return;
    }
    let (outcomes, mut objects) = (run.report.plan(crds.len()), Vec::new());
    for (index, (crd, live)) in crds.iter().zip(checked).enumerate() {
        let result = async {
            let (live, judged) = live?;
            let migration = Migration {
                cluster: &run.cluster,
                crd: crd.target.clone(),
                subject: crd.subject.clone(),
                storage: live.storage().into(),
                kept_versions: live.versions_in_use(),
                allow_unsafe: run.writing.allow_unsafe,
            };
            let rewritten = migration.rewrite_stored(Some(&judged)).await?;
            migration.trim_stored_versions(Some(rewritten)).await?;
            if run.prints_objects() {
                objects.extend(run.cluster.fetch(&crd.target, Form::Whole).await?);
            }
            Ok::<_, Problem>(())
        };
        let result = result.await;
        outcomes.done(index, &crd.subject.id, if result.is_ok() { Action::Migrated } else { Action::Failed });
        run.report.problems(result.err().map(|problem| problem.stopping("migrate", &crd.subject)));
    }
    print::list(run, &objects);
}

/// Reports what must stop the whole run, and returns what stops only this CRD.
async fn check(run: &Run<'_>, crd: &Named) -> Result<(Definition, Revision), Problem> {
    let cluster = &run.cluster;
    let live = cluster.get(&crd.target, Form::Whole).await?;
    let live = live.ok_or_else(|| Problem::failure("it does not exist", "check its name with kubectl get crd"))?;
    if readiness::is_terminating(&live) {
        return Err(Problem::failure("it is terminating", "there will be nothing left to migrate"));
    }
    let definition = Definition::of(&live);
    let allowed = cluster.demand(&Access::trim_stored_versions(&crd.target));
    match allowed.and(observe::upgrade::demand_rewrites(cluster, &definition).await) {
        Err(denial) if denial.severity == Severity::Refusal => {
            run.report.problem(denial.stopping("migrate", &crd.subject))
        }
        Err(problem) => return Err(problem),
        Ok(()) => {
            let evidence = stored::look(cluster, &definition, upgrade::migration_looks(&live)).await;
            run.report.problems(evidence.problems(&crd.subject, "migrate", run.writing.allow_unsafe));
        }
    }
    Ok((definition, Revision::of(&live)))
}
