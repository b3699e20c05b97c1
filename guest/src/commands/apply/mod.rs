//! `apply`, its previews, and `diff`.

mod comment;
mod expected;
mod observe;
mod review;

use std::rc::Rc;

use applycrd_core::check::prune::Completeness;
use applycrd_core::check::{self, InputFaults, Review};
use applycrd_core::health::Rules;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, Part};
use applycrd_core::model::options::{ApplyOptions, ProjectSets, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::set_record::Parent;
use applycrd_core::plan;
use applycrd_core::plan::saved::SavedPlan;
use applycrd_core::plan::sequence::{Next, Sequence};
use applycrd_core::snapshot::{DeleteSnapshot, Snapshot};

use super::report_and_execute;
use crate::boundary::job::{self, ApplyJob, DiffForm, DiffJob};
use crate::cluster::Cluster;
use crate::execute::output::{Output, Shown};
use crate::execute::preview;
use crate::observe::apply::Observer;
use crate::observe::set::ObservedSet;
use crate::observe::{early, parents, privileges};
use crate::report;

/// Runs `apply`, live or as a dry run.
pub async fn apply(job: ApplyJob) -> Result<(), Problem> {
    let mut output = Output::new(job.output);
    let run = Run::new(
        Cluster::new(job.pace, job.mode.into()),
        job.selection,
        job.options,
        &output,
    )
    .await;
    let result = run.run(&mut output).await;
    output.print_objects();
    result
}

/// Runs `diff`, which is a preview that shows differences.
pub async fn diff(job: DiffJob) -> Result<(), Problem> {
    let mut output = Output::differences(job.form);
    let cluster = Cluster::new(job.pace, job.mode.into());
    let run = Run {
        saves_plan: job.saves_plan,
        ..Run::new(cluster, job.selection, job.options, &output).await
    };
    // A comment is written whatever goes wrong, and says so.
    report::problems(run.run(&mut output).await.err());
    output.print_comment();
    Ok(())
}

/// The settings of one `apply` or `diff`.
struct Run {
    cluster: Cluster,
    selection: Selection,
    options: ApplyOptions,
    shown: Shown,
    /// Whether `--save-plan` is given.
    saves_plan: bool,
    /// The sets beside a project's own, whose bundles have left its file.
    retired: Vec<(ApplySet, Parent)>,
}

/// The input, and what was read for its first plan.
struct ObservedInput<'a> {
    observer: Observer<'a>,
    snapshot: Snapshot,
    faults: InputFaults,
    rules: Rules,
    /// The bundles of a project, or else the one input.
    parts: Vec<Part>,
    /// The set of each part as it was read, if the run has sets.
    sets: Vec<ObservedSet>,
    /// With `--expect-plan`: the plan that was reviewed, once this run is known to be within it.
    reviewed: Option<SavedPlan>,
}

/// What was read for the prune.
struct Prunable {
    snapshot: DeleteSnapshot,
    /// One for each set.
    inputs: Vec<Completeness>,
}

impl Run {
    async fn new(
        cluster: Cluster,
        selection: job::Selection,
        options: job::ApplyOptions,
        output: &Output,
    ) -> Self {
        let selection = Selection::from(selection);
        let mut options = ApplyOptions::from(options);
        let retired = parents::retired(&cluster, &selection).await;
        let mut project_sets = ProjectSets::default();
        for set in ApplySet::all(&selection) {
            if let Some(bundle) = &set.bundle {
                project_sets.selected.insert(bundle.index, set.id.clone());
            }
            options.writing.set_id.get_or_insert(set.id);
        }
        // `--bundle` leaves all other sets as they are.
        if selection.unselected().next().is_none() {
            for (set, parent) in &retired {
                // A set that is kept with --applyset may share the namespace, and is someone else's.
                if parent.record.last_run.is_of_project {
                    project_sets.retired.push(set.id.clone());
                }
            }
        }
        options.writing.project_sets = Rc::new(project_sets);
        Self {
            cluster,
            selection,
            options,
            shown: output.shown(),
            saves_plan: false,
            retired,
        }
    }

    fn needs_digest(&self) -> bool {
        self.shown.is_diff() || self.options.expect_plan.is_some()
    }

    /// Observes the cluster, checks the plans and runs them. The prune is the last plan, and is
    /// checked along with the first.
    async fn run(&self, output: &mut Output) -> Result<(), Problem> {
        let mut input =
            early::with_reads(&self.cluster, async |early| self.observe(early).await).await?;
        if !input.faults.has_errors() {
            for (set, parent) in &self.retired {
                report::problem(check::project::retired(
                    set,
                    parent,
                    &input.snapshot,
                    &self.selection,
                ));
            }
        }
        self.read_release(&mut input).await;
        let prunable = self.join_sets(&mut input).await?;

        let mut prune = match &prunable {
            Some(prunable) => Some(self.review_prune(prunable).await?),
            None => None,
        };
        let faults = std::mem::take(&mut input.faults);
        let mut review = self.review(&mut input.snapshot, faults).await?;
        if let Some(prune) = &mut prune {
            // The prune's problems are reported with the first plan's, before any write.
            review =
                review.and_next_plan(std::mem::take(&mut prune.problems), prune.checked.is_some());
        }
        let (snapshot, prunable) = (&input.snapshot, prunable.as_ref());
        let mut digest = None;
        if review.checked.is_some() {
            review = review.and(self.foreseen_denials(snapshot, prunable));
            if self.shown.is_diff() {
                digest = self.publish_plan(snapshot, prunable).await;
            } else if let Some(expected) = &self.options.expect_plan {
                match self.match_plan(expected, snapshot, prunable).await {
                    Ok(reviewed) => {
                        review = self.hold_writes(review, &reviewed, snapshot).await;
                        prune = prune.map(|prune| expected::hold_deletes(prune, &reviewed));
                        input.reviewed = Some(reviewed);
                    }
                    Err(refusals) => review = review.and(refusals),
                }
            }
        }
        if review.checked.is_some()
            && let Some(note) = check::restore::not_put_back(&input.snapshot)
        {
            report::note(note);
        }
        if matches!(self.shown, Shown::Differences(form) if form != DiffForm::Unified) {
            let prune = prunable.map(|prunable| &prunable.snapshot);
            output.privileges =
                privileges::changes(&self.cluster, &input.snapshot, prune, &self.options.writing)
                    .await;
        }
        let findings = review.problems.clone();
        let entries = input.snapshot.entries.clone();
        let has_run = self.run_plans(input, review, prune, output).await?;
        if self.shown == Shown::Differences(DiffForm::Markdown) {
            self.complete_comment(&entries, prunable, output).await;
        }
        if has_run && self.shown.is_diff() {
            output.end_diff(&findings, digest);
        }
        Ok(())
    }

    /// Runs the first plan, any for kinds that are served later, and the prune. Returns false if the
    /// checks stop one.
    async fn run_plans(
        &self,
        input: ObservedInput<'_>,
        mut review: Review,
        prune: Option<Review>,
        output: &mut Output,
    ) -> Result<bool, Problem> {
        let Self {
            cluster,
            options,
            shown,
            ..
        } = self;
        let ObservedInput {
            mut observer,
            mut snapshot,
            rules,
            reviewed,
            ..
        } = input;
        let late_sets = if snapshot.unserved.is_empty() || !cluster.mode.is_live() {
            Vec::new()
        } else {
            snapshot.sets.clone()
        };
        let mut sequence = Sequence::new(cluster.mode, options.wait, shown.is_diff());
        loop {
            let ending = report_and_execute(review, cluster, &rules, output).await;
            (snapshot, review) = match sequence.record(ending, !snapshot.unserved.is_empty()) {
                Next::Stop => {
                    if cluster.mode.is_offline() {
                        preview::lint(cluster, &snapshot, &options.writing).await;
                    }
                    return Ok(false);
                }
                Next::AwaitKinds => {
                    self.plan_unserved(&mut observer, snapshot, reviewed.as_ref())
                        .await?
                }
                Next::BlockUnserved => self.fail_unserved(&snapshot, true),
                Next::Prune => {
                    if !late_sets.is_empty() {
                        let close = check::apply::apply(
                            plan::set::close(&late_sets),
                            &Snapshot::default(),
                            InputFaults::default(),
                            cluster,
                        );
                        report_and_execute(close, cluster, &rules, output).await;
                    }
                    if let Some(prune) = prune {
                        report_and_execute(prune, cluster, &rules, output).await;
                    }
                    return Ok(true);
                }
                Next::SkipPrune => {
                    if prune.is_some() {
                        report::note("nothing is pruned after a failure".into());
                    }
                    return Ok(true);
                }
            };
        }
    }

    /// Waits until the kind of any object that the last plan left out is served, and then plans
    /// those objects.
    async fn plan_unserved(
        &self,
        observer: &mut Observer<'_>,
        last: Snapshot,
        reviewed: Option<&SavedPlan>,
    ) -> Result<(Snapshot, Review), Problem> {
        if !observer.discovery.until_any_is_served(&last.unserved).await {
            return Ok(self.fail_unserved(&last, false));
        }
        let objects = last
            .unserved
            .into_iter()
            .map(|unserved| unserved.object)
            .collect();
        let rest = Bundle {
            objects,
            is_valid: true,
            ..Bundle::default()
        };
        let (mut snapshot, faults) = early::with_reads(&self.cluster, async |early| {
            observer.snapshot(rest, early).await
        })
        .await?;
        let mut review = self.review(&mut snapshot, faults).await?;
        if let Some(reviewed) = reviewed {
            review = self.hold_writes(review, reviewed, &snapshot).await;
        }
        Ok((snapshot, review))
    }

    /// Makes a plan that reports the objects which the last plan left out as failed or blocked.
    fn fail_unserved(&self, last: &Snapshot, is_blocked: bool) -> (Snapshot, Review) {
        let plan = plan::apply::fail_unserved(&last.unserved, &self.options, is_blocked);
        let snapshot = Snapshot::default();
        let review = check::apply::apply(plan, &snapshot, InputFaults::default(), &self.cluster);
        (snapshot, review)
    }
}
