//! `apply`, its previews, and `diff`.

use std::rc::Rc;

use applycrd_core::check::prune::Completeness;
use applycrd_core::check::{self, InputFaults, Review};
use applycrd_core::health::Rules;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, SkipKinds};
use applycrd_core::input::helm::Release;
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::observed::set_record::{Joining, Record};
use applycrd_core::plan;
use applycrd_core::plan::digest::mismatch;
use applycrd_core::plan::sequence::{Next, Sequence};
use applycrd_core::snapshot::{DeleteSnapshot, Snapshot};
use futures::future::{AbortHandle, join};

use super::{carry_out, load_for_writing, load_health_rules};
use crate::boundary::host;
use crate::boundary::job::{self, ApplyJob, DiffJob};
use crate::cluster::Cluster;
use crate::execute::output::{Output, Shown};
use crate::execute::preview;
use crate::observe::apply::Observer;
use crate::observe::early::{self, EarlyReads};
use crate::observe::live::Reader;
use crate::observe::set::Found;
use crate::observe::{digest, helm, preflight, set, trials};
use crate::report;

/// `apply`, also as a dry run.
pub async fn apply(job: ApplyJob) -> Result<(), Problem> {
    let mut output = Output::new(job.output);
    let run = Run::new(
        Cluster::new(job.pace, job.mode.into()),
        job.selection,
        job.options,
        &output,
    );
    let result = run.run(&mut output).await;
    output.print_objects();
    result
}

/// `diff`, which is a preview that shows differences.
pub async fn diff(job: DiffJob) -> Result<(), Problem> {
    let mut output = Output::differences(job.form);
    let run = Run::new(
        Cluster::new(job.pace, job.mode.into()),
        job.selection,
        job.options,
        &output,
    );
    run.run(&mut output).await
}

/// What holds throughout one run.
struct Run {
    cluster: Cluster,
    selection: Selection,
    options: ApplyOptions,
    shown: Shown,
}

/// The input, and what was read for its first plan.
struct Observed<'a> {
    observer: Observer<'a>,
    snapshot: Snapshot,
    faults: InputFaults,
    rules: Rules,
    /// With `--applyset`.
    set: Option<Found>,
    skip_kinds: SkipKinds,
    empty_sources: Vec<String>,
}

/// What was read for the prune.
struct Prunable {
    snapshot: DeleteSnapshot,
    input: Completeness,
}

impl Run {
    fn new(
        cluster: Cluster,
        selection: job::Selection,
        options: job::ApplyOptions,
        output: &Output,
    ) -> Self {
        let (selection, mut options) = (Selection::from(selection), ApplyOptions::from(options));
        options.writing.set_id = ApplySet::of(&selection).map(|set| set.id);
        Self {
            cluster,
            selection,
            options,
            shown: output.shown(),
        }
    }

    fn needs_digest(&self) -> bool {
        self.shown.is_diff() || self.options.expect_plan.is_some()
    }

    /// The prune is the last plan, and is checked along with the first.
    async fn run(&self, output: &mut Output) -> Result<(), Problem> {
        let Self {
            cluster,
            options,
            shown,
            ..
        } = self;
        let mut observed = early::beside(cluster, async |early| self.observe(early).await).await?;
        self.read_release(&mut observed).await;
        let prunable = self.join_set(&mut observed).await?;
        let Observed {
            mut observer,
            mut snapshot,
            faults,
            rules,
            ..
        } = observed;

        let mut prune = match &prunable {
            Some(prunable) => Some(self.review_prune(prunable).await?),
            None => None,
        };
        let mut review = self.review(&mut snapshot, faults).await?;
        if let Some(prune) = &mut prune {
            review = review.beside(std::mem::take(&mut prune.problems), prune.checked.is_some());
        }
        let (mut review, digest) = self.take_digest(review, &snapshot, prunable.as_ref()).await;
        let findings = if shown.is_diff() {
            review.problems.clone()
        } else {
            Vec::new()
        };

        let mut sequence = Sequence::new(cluster.mode, options.wait, shown.is_diff());
        loop {
            let ending = carry_out(review, cluster, &rules, output).await;
            (snapshot, review) = match sequence.after(ending, !snapshot.unserved.is_empty()) {
                Next::Stop => {
                    if cluster.mode.is_offline() {
                        preview::lint(cluster, &snapshot, &options.writing).await;
                    }
                    return Ok(());
                }
                Next::AwaitKinds => self.plan_unserved(&mut observer, snapshot).await?,
                Next::BlockUnserved => self.give_up(&snapshot, true),
                Next::Prune => {
                    if let Some(prune) = prune {
                        carry_out(prune, cluster, &rules, output).await;
                    }
                    break;
                }
                Next::SkipPrune => {
                    if prune.is_some() {
                        report::note("nothing is pruned after a failure".into());
                    }
                    break;
                }
            };
        }
        if shown.is_diff() {
            output.end_diff(&findings, digest.as_ref());
        }
        Ok(())
    }

    /// Loads the input, and reads its objects and its set side by side.
    async fn observe(&self, early: &EarlyReads<'_>) -> Result<Observed<'_>, Problem> {
        let Self {
            cluster,
            selection,
            options,
            shown,
        } = self;
        let mut bundle = load_for_writing(cluster, selection, options, async |object| {
            early.notice(object).await
        })
        .await;
        let rules = load_health_rules(&mut bundle);
        let (skip_kinds, empty_sources) = (bundle.skip_kinds.clone(), bundle.empty_sources.clone());
        let reader = Reader::new(options, *shown == Shown::Objects || self.needs_digest());
        let observer = Observer::new(cluster, &bundle, selection, reader);

        let (listing, registration) = AbortHandle::new_pair();
        let read_set = async {
            match ApplySet::of(selection) {
                Some(set) if !cluster.mode.is_offline() => {
                    set::for_apply(cluster, set, options, registration)
                        .await
                        .map(Some)
                }
                _ => Ok(None),
            }
        };
        let read_objects = async {
            let seen = observer.snapshot(bundle, early).await;
            // Faults of the input must not wait for a list of members that hangs.
            if !seen.as_ref().is_ok_and(|(_, faults)| !faults.has_errors()) {
                listing.abort();
            }
            seen
        };
        let (set, seen) = join(read_set, read_objects).await;
        let (snapshot, faults) = seen?;
        Ok(Observed {
            observer,
            snapshot,
            faults,
            rules,
            set: set?,
            skip_kinds,
            empty_sources,
        })
    }

    /// With `--helm-release`, finds the CRDs that have left it. A faulty input says nothing about those.
    async fn read_release(
        &self,
        Observed {
            snapshot, faults, ..
        }: &mut Observed<'_>,
    ) {
        let Some(release) = Release::of(&self.selection, &self.options.writing) else {
            return;
        };
        if !self.cluster.mode.is_offline() && !faults.has_errors() {
            let departed = helm::departed(&self.cluster, &release, snapshot).await;
            snapshot.release = Some((release, departed));
        }
    }

    /// Gives the snapshot its set, and reads what the prune needs, if there is to be one.
    async fn join_set(&self, observed: &mut Observed<'_>) -> Result<Option<Prunable>, Problem> {
        let Self {
            cluster,
            selection,
            options,
            ..
        } = self;
        let Observed {
            snapshot,
            faults,
            skip_kinds,
            empty_sources,
            ..
        } = observed;
        let Some(Found {
            set,
            parent,
            members,
        }) = observed.set.take()
        else {
            return Ok(None);
        };
        let input = Record::of(&set, &snapshot.ids(selection), &options.writing);
        let mut joining = Joining { set, parent, input };
        let mut prunable = None;
        if let (Some(members), Some(prune), false) = (members, options.prune, faults.has_errors()) {
            skip_kinds.check_known(&joining.superset().kinds)?;
            let selection = skip_kinds.spelt_out(selection);
            let (snapshot, members) = set::for_prune(
                cluster,
                snapshot,
                &joining,
                members?,
                &selection,
                prune.consent,
            )
            .await?;
            joining.input.is_pruning = snapshot.deletes.not_kept().next().is_some();
            let passed_over = if joining.input.is_pruning {
                host::passed_over()
            } else {
                None
            };
            let (max_prune, empty_sources) = (prune.max_members, empty_sources.clone());
            prunable = Some(Prunable {
                snapshot,
                input: Completeness {
                    members,
                    max_prune,
                    empty_sources,
                    passed_over,
                },
            });
        }
        snapshot.joining = Some(Rc::new(joining));
        Ok(prunable)
    }

    /// Takes the digest if the run shows one or expects one, and holds the plan to that.
    async fn take_digest(
        &self,
        review: Review,
        snapshot: &Snapshot,
        prunable: Option<&Prunable>,
    ) -> (Review, Option<String>) {
        let Self {
            cluster,
            selection,
            options,
            ..
        } = self;
        if !self.needs_digest() || review.checked.is_none() {
            return (review, None);
        }
        let prune = prunable.map(|prunable| plan::delete::delete(&prunable.snapshot));
        match (
            digest::take(cluster, snapshot, prune.as_ref(), selection, options).await,
            &options.expect_plan,
        ) {
            (Ok((actual, _)), Some(expected)) if actual != *expected => {
                (review.and(vec![mismatch(&actual)]), None)
            }
            (Ok((actual, reviewed)), _) => (review.expecting(reviewed), Some(actual)),
            (Err(problem), Some(_)) => (
                review.and(vec![Problem {
                    severity: Severity::Refusal,
                    ..problem
                }]),
                None,
            ),
            (Err(problem), None) => {
                report::problem(Problem {
                    severity: Severity::Warning,
                    ..problem
                });
                (review, None)
            }
        }
    }

    /// The plan for the objects that the last one left out, once the kind of any of them is served.
    async fn plan_unserved(
        &self,
        observer: &mut Observer<'_>,
        last: Snapshot,
    ) -> Result<(Snapshot, Review), Problem> {
        if !observer.discovery.until_any_is_served(&last.unserved).await {
            return Ok(self.give_up(&last, false));
        }
        let objects = last
            .unserved
            .into_iter()
            .map(|unserved| unserved.object)
            .collect();
        let rest = Bundle {
            objects,
            is_sound: true,
            ..Bundle::default()
        };
        let (mut snapshot, faults) = early::beside(&self.cluster, async |early| {
            observer.snapshot(rest, early).await
        })
        .await?;
        let review = self.review(&mut snapshot, faults).await?;
        Ok((snapshot, review))
    }

    /// The plan that fails the objects which the last one left out.
    fn give_up(&self, last: &Snapshot, is_blocked: bool) -> (Snapshot, Review) {
        let (plan, snapshot) = (
            plan::apply::give_up(&last.unserved, &self.options, is_blocked),
            Snapshot::default(),
        );
        let review = check::apply::apply(plan, &snapshot, InputFaults::default(), &self.cluster);
        (snapshot, review)
    }

    /// Plans, and runs the checks that need no server.
    fn check(&self, snapshot: &Snapshot, faults: InputFaults) -> Review {
        let Self {
            cluster, options, ..
        } = self;
        let plan = if !cluster.mode.is_live() {
            plan::apply::preview(snapshot, options, cluster.mode)
        } else {
            plan::apply::apply(snapshot, options)
        };
        match self.shown {
            Shown::Differences(_) => check::apply::diff(plan, snapshot, faults, cluster),
            _ => check::apply::apply(plan, snapshot, faults, cluster),
        }
    }

    /// Only a plan that passes the checks is tried on the server. What that shows may change it, so it is checked again.
    async fn review(
        &self,
        snapshot: &mut Snapshot,
        faults: InputFaults,
    ) -> Result<Review, Problem> {
        let Self {
            cluster,
            selection,
            options,
            ..
        } = self;
        let review = self.check(snapshot, faults.clone());
        if review.checked.is_none()
            || !snapshot
                .entries
                .iter()
                .any(|entry| trials::covers(cluster, options, entry))
        {
            return Ok(review);
        }
        trials::run(cluster, snapshot, selection, options).await?;
        let review = self.check(snapshot, faults);
        let Some(plan) = review.checked.as_ref().filter(|_| options.preflight) else {
            return Ok(review);
        };
        let findings = preflight::apply(cluster, plan, snapshot).await?;
        Ok(review.and(findings))
    }

    async fn review_prune(
        &self,
        Prunable {
            snapshot: prunable,
            input,
        }: &Prunable,
    ) -> Result<Review, Problem> {
        let Self {
            cluster, options, ..
        } = self;
        let review = match self.shown {
            Shown::Differences(_) => {
                check::prune::diff(plan::delete::preview(prunable), input, cluster)
            }
            _ => check::prune::prune(plan::delete::delete(prunable), input, cluster),
        };
        let is_due = options.preflight && prunable.deletes.not_kept().next().is_some();
        let Some(plan) = review.checked.as_ref().filter(|_| is_due) else {
            return Ok(review);
        };
        let findings = preflight::delete(cluster, plan).await?;
        Ok(review.and(findings))
    }
}
