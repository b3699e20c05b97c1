//! Previews a whole bundle, for `--dry-run` and `diff`.

use futures::StreamExt;
use futures::future::join;
use serde_json::Value;

use super::early::EarlyReads;
use super::preview::{Judge, Preview, Previewer};
use super::resolve::{self, Resolved};
use super::{Run, checks, execute, load, prepare};
use crate::boundary::job::Command;
use crate::report;
use applycrd_core::manifest::Object;
use applycrd_core::plan::Action;
use applycrd_core::plan::Step;
use applycrd_core::problem::{Problem, Severity, counted};

/// Hands each preview to `show`, in the plan's order, with its step unless its kind is not served yet.
/// False if the checks stopped the run.
pub async fn dry_run(run: &Run<'_>, mut show: impl FnMut(&Object, Option<&Step>, Preview)) -> bool {
    let bundle = load::load(run);
    let early = EarlyReads::start(run, &bundle.objects);
    let (Resolved { mut steps, unserved }, early) =
        join(resolve::resolve(run, bundle.objects, run.cluster.started), early).await;
    prepare::prepare(run, &mut steps).await;
    let found = if run.is_offline() { Vec::new() } else { checks::check(run, &steps, early).await };
    // A diff is how one finds out why an upgrade is refused.
    let tolerated = found.iter().filter(|_| run.job.command == Command::Diff).map(|found| found.refusals).sum();
    let stopped = !bundle.complete || run.report.errors() > tolerated;
    if stopped && !run.is_offline() {
        return false;
    }

    let previewer = Previewer::new(run, &steps, &found);
    let mut previews =
        std::pin::pin!(run.cluster.each((0..steps.len()).map(|index| previewer.preview(index))).enumerate());
    if stopped {
        // A linter reports every fault in one run.
        while let Some((_, result)) = previews.next().await {
            run.report.problems(result.err());
        }
        return false;
    }
    load::report_skipped(run, &bundle.skipped);
    let outcomes = run.report.plan(steps.len() + unserved.len());
    let (mut failed, mut judges) = (vec![false; steps.len()], Vec::new());
    while let Some((index, result)) = previews.next().await {
        let step = &steps[index];
        let (action, problem) = match (
            step.needs().find(|need| failed[*need]).or_else(|| execute::failed_crd(&steps, step, |crd| failed[crd])),
            result,
        ) {
            (Some(need), _) => (Action::Blocked, Some(execute::blocked(step, &steps[need]))),
            (None, Err(problem)) => (Action::Failed, Some(problem.stopping("apply", &step.object.subject()))),
            (None, Ok(preview)) => {
                let action = preview.action(run, step);
                judges.push((preview.judge, &step.object));
                show(&step.object, Some(step), preview);
                (action, None)
            }
        };
        failed[index] = problem.is_some();
        run.report.problems(problem);
        outcomes.done(index, &step.object.id, action);
    }
    for (index, object) in unserved.iter().enumerate() {
        judges.push((Judge::Nobody, object));
        show(object, None, Preview { before: Value::Null, after: object.value(), judge: Judge::Nobody });
        outcomes.done(steps.len() + index, &object.id, Action::Created);
    }
    say_who_judged(run, &judges);
    true
}

fn say_who_judged(run: &Run, judges: &[(Judge, &Object)]) {
    let judged_by = |wanted: Judge| judges.iter().filter(move |(judge, _)| *judge == wanted).map(|(_, object)| object);
    if run.is_offline() {
        let (checked, others) = (counted(judged_by(Judge::Schema).count(), "object"), judged_by(Judge::Nobody).count());
        return report::note(format!("offline: {checked} checked against the input's CRDs, {others} for form only"));
    }
    for (judge, how) in
        [(Judge::Schema, "checked only here, against their CRD's schema"), (Judge::Nobody, "checked only for form")]
    {
        let names: Vec<_> =
            judged_by(judge).map(|object| format!("{} {}", object.id.kind, object.id.short())).collect();
        if !names.is_empty() {
            let title =
                format!("the server cannot judge {} before the rest is applied; {how}", counted(names.len(), "object"));
            run.report.problem(Problem::new(Severity::Warning, title).cause(names.join("\n")));
        }
    }
}
