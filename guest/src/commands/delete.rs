//! `delete`: custom resources first, while their controller runs, and nothing that the bundle does not account for.

use std::collections::HashMap;

use applycrd_core::access::Access;
use applycrd_core::check::cascade::{Cascade, LiveObject};
use applycrd_core::options::Consent;
use applycrd_core::plan::Action;
use applycrd_core::plan::kinds::Stage;
use applycrd_core::problem::{Problem, Severity, Subject};

use crate::cluster::{Form, Head};
use crate::execute::deletion::Deletion;
use crate::observe;
use crate::steps::resolve::{self, Resolved};
use crate::steps::{Run, load, print};

const ORDER: [Stage; 7] =
    [Stage::Custom, Stage::Admission, Stage::Workload, Stage::Binding, Stage::Foundation, Stage::Crd, Stage::Namespace];

/// One line of the output.
struct Entry {
    subject: Subject,
    json: Option<bytes::Bytes>,
    live: Result<Option<LiveObject>, Problem>,
}

pub async fn delete(run: &Run<'_>) {
    let (bundle, cluster) = (load::load(run), &run.cluster);
    let Resolved { steps, unserved } = resolve::resolve(run, bundle.objects, cluster.started).await;
    for step in steps.iter().filter(|_| !run.is_offline()) {
        let denial = cluster.demand(&Access::delete(&step.target())).err();
        run.report.problems(denial.map(|denial| denial.stopping("delete", &step.object.subject())));
    }
    if !bundle.complete || run.report.errors() > 0 {
        return;
    }
    let find = async |target: applycrd_core::resource::Target| match run.is_offline() {
        true => Ok(None),
        false => Ok(cluster
            .find::<Head>(&target, Form::Metadata)
            .await?
            .map(|head| LiveObject::new(&target.resource, head.metadata))),
    };
    let entries = steps.iter().map(async |step| Entry {
        subject: step.object.subject(),
        json: Some(step.object.json().clone()),
        live: find(step.target()).await,
    });
    let mut entries = cluster.all(entries).await;
    let consent = Consent { delete_instances: run.job.delete_instances, delete_contents: run.job.delete_contents };
    let mut cascade = Cascade { consent, ..Cascade::default() };
    for entry in &entries {
        match &entry.live {
            Ok(Some(live)) => cascade.deleted.push(live.clone()),
            Ok(None) => cascade.absent.push(entry.subject.id.clone()),
            Err(_) => cascade.unread.push(entry.subject.id.clone()),
        }
    }
    if !run.is_offline() {
        for (subject, target) in resolve::locate(run, &bundle.skipped).await {
            match if cluster.permits(&Access::get(&target)) { find(target).await.ok() } else { None } {
                Some(live) => cascade.skipped.extend(live.map(|live| (subject, live))),
                None => cascade.unread.push(subject.id),
            }
        }
        match resolve::crd_api(run, "v1").await {
            Ok(crds) => observe::cascade::complete(cluster, &mut cascade, &crds).await,
            Err(problem) => return run.report.problem(problem),
        }
    }
    let subjects: HashMap<_, _> =
        entries.iter().filter_map(|entry| Some((entry.live.clone().ok()??.uid, entry.subject.clone()))).collect();
    let subject_of =
        |live: &LiveObject| subjects.get(&live.uid).cloned().unwrap_or(Subject { id: live.target.id(), place: None });
    let judgement = cascade.judge(subject_of, |target| cluster.forbids_deleting(target));
    run.report.problems(judgement.problems);
    for instance in judgement.instances.iter().filter(|_| run.report.errors() == 0) {
        let denial = cluster.demand(&Access::delete(&instance.target)).err();
        run.report.problems(denial.map(|denial| denial.stopping("delete", &subject_of(instance))));
    }
    if run.report.errors() > 0 {
        return;
    }
    entries.extend(judgement.instances.into_iter().map(|one| Entry {
        subject: subject_of(&one),
        json: None,
        live: Ok(Some(one)),
    }));
    entries.extend(unserved.iter().map(|object| Entry { subject: object.subject(), json: None, live: Ok(None) }));
    entries.sort_by_key(|entry| ORDER.iter().position(|stage| *stage == Stage::of(&entry.subject.id)));

    load::report_skipped(run, &bundle.skipped);
    let (outcomes, deletion) = (run.report.plan(entries.len()), Deletion::new(&cascade, cluster.concurrency));
    let (mut first, mut blocker, mut deleted) = (0, None::<String>, Vec::new());
    let wave_of = |entry: &Entry| (Stage::of(&entry.subject.id), entry.json.is_some());
    // The bundle's own custom resources go before the others, so that no owner is left to make those again.
    for wave in entries.chunk_by(|a, b| wave_of(a) == wave_of(b)) {
        let is_custom = wave_of(&wave[0]).0 == Stage::Custom;
        let held_by = blocker.clone().filter(|_| !is_custom);
        let deletes = wave.iter().map(async |entry| match (&entry.live, &held_by) {
            (Ok(None), _) => Ok(if run.is_offline() { Action::Deleted } else { Action::Absent }),
            (Ok(Some(_)), Some(_)) => Ok(Action::Blocked),
            (Ok(Some(live)), None) => deletion.delete(cluster, &entry.subject, live).await,
            (Err(problem), _) => Err(problem.clone()),
        });
        let results = cluster.all(deletes).await;
        let waits = wave.iter().zip(results).zip(first..).map(async |((entry, result), index)| {
            if let (Ok(Some(live)), Ok(Action::Deleted)) = (&entry.live, &result) {
                outcomes.written(index, &entry.subject.id, Action::Deleted);
                deletion.until_gone(cluster, &entry.subject, live).await?;
            }
            result
        });
        for (entry, result) in wave.iter().zip(futures::future::join_all(waits).await) {
            let action = result.unwrap_or_else(|problem| {
                run.report.problem(problem.stopping("delete", &entry.subject));
                Action::Failed
            });
            match (action, &held_by) {
                (Action::Failed, _) if is_custom => drop(blocker.get_or_insert(entry.subject.id.to_string())),
                (Action::Blocked, Some(blocker)) => {
                    let problem = Problem::new(Severity::Failure, format!("{} is blocked", entry.subject.id));
                    run.report.problem(problem.cause(format!("{blocker} is not gone, and may need it")));
                }
                (Action::Deleted, _) if run.prints_objects() => deleted.extend(entry.json.clone()),
                _ => {}
            }
            outcomes.done(first, &entry.subject.id, action);
            first += 1;
        }
    }
    print::list(run, &deleted);
}
