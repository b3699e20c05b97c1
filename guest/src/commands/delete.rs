//! `delete`: custom resources first, while their controller runs, and nothing that the bundle does not account for.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::Value;

use crate::api::Form;
use crate::boundary::{Action, Verb};
use crate::manifest::Object;
use crate::plan::Step;
use crate::plan::kinds::Stage;
use crate::problem::{Problem, Sample, Severity, counted};
use crate::report::Outcomes;
use crate::steps::instances::{self, Doomed};
use crate::steps::resolve::{self, Resolved};
use crate::steps::{Run, load, print, removal};

const ORDER: [Stage; 7] =
    [Stage::Custom, Stage::Admission, Stage::Workload, Stage::Binding, Stage::Foundation, Stage::Crd, Stage::Namespace];

/// One line of the output.
struct Entry<'a> {
    stage: Stage,
    /// None for an instance that the bundle does not hold.
    object: Option<&'a Object>,
    fate: Fate,
}

enum Fate {
    Delete(Doomed),
    Ends(Action),
    Fails(Problem),
}

pub async fn delete(run: &Run<'_>) {
    let bundle = load::load(run);
    let Resolved { steps, unserved } = resolve::resolve(run, bundle.objects, run.started).await;
    for step in steps.iter().filter(|_| !run.is_offline()) {
        let denial = run.demand(&step.target(), &[Verb::Get, Verb::Delete]).err();
        run.report.problems(denial.map(|denial| denial.stopping("delete", &step.object)));
    }
    if !bundle.complete || run.report.errors() > 0 {
        return;
    }
    let mut entries = run.all(steps.iter().map(|step| find(run, step))).await;
    let mut doomed: HashSet<_> = entries.iter().filter_map(|entry| Some(entry.doomed()?.uid.clone())).collect();
    let instances = guard_crds(run, &entries, &mut doomed).await;
    if run.report.errors() > 0 {
        return;
    }
    entries.extend(instances.into_iter().map(|instance| Entry {
        stage: Stage::Custom,
        object: None,
        fate: Fate::Delete(instance),
    }));
    entries.extend(unserved.iter().map(|object| Entry {
        stage: Stage::Custom,
        object: Some(object),
        fate: Fate::Ends(Action::Absent),
    }));
    entries.sort_by_key(|entry| ORDER.iter().position(|stage| *stage == entry.stage));

    load::report_skipped(run, &bundle.skipped);
    let mut deletion = Deletion { run, outcomes: run.report.plan(entries.len()), deleted: Vec::new(), blocker: None };
    let mut first = 0;
    // The bundle's own custom resources go before the others, so that no owner is left to make those again.
    for wave in entries.chunk_by_mut(|a, b| a.stage == b.stage && a.object.is_some() == b.object.is_some()) {
        if deletion.blocker.is_none() {
            guard_wave(run, wave, &mut doomed).await;
        }
        deletion.wave(first, wave).await;
        first += wave.len();
    }
    print::list(run, &deletion.deleted);
}

impl Entry<'_> {
    fn doomed(&self) -> Option<&Doomed> {
        if let Fate::Delete(doomed) = &self.fate { Some(doomed) } else { None }
    }

    fn id(&self) -> &crate::manifest::Identity {
        self.object
            .map(|object| &object.id)
            .or(self.doomed().map(|doomed| &doomed.id))
            .expect("an entry has a manifest or a live object")
    }

    fn stopped_by(&self, problem: Problem) -> Problem {
        Problem {
            title: format!("cannot delete {}", self.id()),
            place: self.object.map(|object| object.place.to_string()),
            ..problem
        }
    }
}

async fn find<'a>(run: &Run<'_>, step: &'a Step) -> Entry<'a> {
    let fate = match run.is_offline() {
        true => Fate::Ends(Action::Deleted),
        false => match run.api.get(&step.target(), Form::Metadata).await {
            Ok(Some(live)) => Fate::Delete(Doomed::new(step.object.id.clone(), step.target(), &live)),
            Ok(None) => Fate::Ends(Action::Absent),
            Err(error) => Fate::Fails(error.into()),
        },
    };
    Entry { stage: step.stage, object: Some(&step.object), fate }
}

/// Refuses to delete a CRD with instances that would not go anyway. Returns the instances to delete beside the bundle.
async fn guard_crds(run: &Run<'_>, entries: &[Entry<'_>], doomed: &mut HashSet<String>) -> Vec<Doomed> {
    let crds: Vec<_> = entries
        .iter()
        .filter(|entry| entry.stage == Stage::Crd)
        .filter_map(|entry| Some((entry, entry.doomed()?)))
        .collect();
    let lists = run.all(crds.iter().map(|(_, crd)| instances_of(run, crd, doomed))).await;
    instances::add_dependents(doomed, lists.iter().flatten().flatten());
    let mut all = Vec::new();
    for ((entry, _), list) in crds.iter().zip(lists) {
        run.report.problems(objection(run, &list, doomed).map(|problem| entry.stopped_by(problem)));
        all.extend(list.unwrap_or_default());
    }
    for instance in all.iter().filter(|_| run.report.errors() == 0) {
        let denial = run.demand(&instance.target, &[Verb::Get, Verb::Delete]).err();
        run.report.problems(denial.map(|denial| Problem { title: format!("cannot delete {}", instance.id), ..denial }));
    }
    all
}

async fn instances_of(run: &Run<'_>, crd: &Doomed, known: &HashSet<String>) -> Result<Vec<Doomed>, String> {
    let live: Option<Value> = run.api.get(&crd.target, Form::Whole).await.map_err(|error| error.to_string())?;
    instances::beyond(run, &live.unwrap_or_default(), known).await
}

fn objection(run: &Run, instances: &Result<Vec<Doomed>, String>, doomed: &HashSet<String>) -> Option<Problem> {
    let cause = match instances {
        _ if run.job.delete_instances => return None,
        Err(why) => format!("that would delete all its instances, and they cannot be listed: {why}"),
        Ok(instances) => {
            let others: Sample = instances
                .iter()
                .filter(|instance| !doomed.contains(&instance.uid))
                .map(|instance| instance.id.short())
                .collect();
            (others.count > 0).then(|| {
                format!("that would delete {} from outside the input: {others}", counted(others.count, "instance"))
            })?
        }
    };
    let hint = "add --delete-instances to delete them too, or keep the CRDs with --skip-kind CustomResourceDefinition";
    Some(Problem::new(Severity::Refusal, "").cause(cause).hint(hint))
}

/// The last look before a CRD or a Namespace goes, since the waits before it may have been long.
async fn guard_wave(run: &Run<'_>, wave: &mut [Entry<'_>], doomed: &mut HashSet<String>) {
    let known = &*doomed;
    let looks = wave.iter_mut().map(async |entry| {
        let (Some(live), Some(object)) = (entry.doomed(), entry.object) else { return };
        if entry.stage == Stage::Crd && !run.job.delete_instances && !run.is_preview() {
            let (list, mut known) = (instances_of(run, live, known).await, known.clone());
            instances::add_dependents(&mut known, list.iter().flatten());
            objection(run, &list, &known).into_iter().for_each(|problem| entry.fate = Fate::Fails(problem));
        } else if entry.stage == Stage::Namespace && !run.job.delete_contents {
            let cause = match instances::foreign_data(run, &object.id.name, known).await {
                Ok(data) if data.count == 0 => return,
                Ok(data) => format!("it holds data from outside the input: {data}"),
                Err(why) => format!("its claims and Secrets cannot be listed: {why}"),
            };
            run.report.problem(
                object
                    .warning("is kept")
                    .cause(cause)
                    .hint("add --delete-contents to delete it with all that it holds"),
            );
            entry.fate = Fate::Ends(Action::Skipped);
        }
    });
    run.all(looks).await;
}

struct Deletion<'a> {
    run: &'a Run<'a>,
    outcomes: Outcomes,
    /// The manifests of what was deleted, if they will be printed.
    deleted: Vec<Bytes>,
    /// A custom resource that is still there, and may need everything else.
    blocker: Option<String>,
}

impl Deletion<'_> {
    async fn wave(&mut self, first: usize, wave: &[Entry<'_>]) {
        let blocker = self.blocker.clone().filter(|_| wave[0].stage != Stage::Custom);
        let (mut positions, mut doomed) = (Vec::new(), Vec::new());
        let mut results = Vec::new();
        for (position, entry) in wave.iter().enumerate() {
            match (&entry.fate, &blocker) {
                (Fate::Ends(action), _) => results.push((position, Ok(*action))),
                (Fate::Fails(problem), _) => results.push((position, Err(problem.clone()))),
                (Fate::Delete(_), Some(blocker)) => {
                    let problem = Problem::new(Severity::Failure, format!("{} is blocked", entry.id()));
                    self.run.report.problem(problem.cause(format!("{blocker} is not gone, and may need it")));
                    self.outcomes.done(first + position, entry.id(), Action::Blocked);
                }
                (Fate::Delete(live), None) => {
                    positions.push(position);
                    doomed.push(live);
                }
            }
        }
        let Self { run, outcomes, deleted, blocker } = self;
        let mut end = |position: usize, result: Result<Action, Problem>| {
            let entry = &wave[position];
            if result.is_err() && entry.stage == Stage::Custom {
                blocker.get_or_insert(entry.id().to_string());
            }
            let printed = entry.object.filter(|_| run.prints_objects() && result == Ok(Action::Deleted));
            deleted.extend(printed.map(|object| object.json().clone()));
            let action = result.unwrap_or_else(|problem| {
                run.report.problem(entry.stopped_by(problem));
                Action::Failed
            });
            outcomes.done(first + position, entry.id(), action);
        };
        results.into_iter().for_each(|(position, result)| end(position, result));
        let sent = |index: usize| outcomes.written(first + positions[index], &doomed[index].id, Action::Deleted);
        removal::remove(run, &doomed, sent, |index, result| end(positions[index], result)).await;
    }
}
