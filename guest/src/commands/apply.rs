//! `apply`, its previews, and `diff`.

use std::rc::Rc;

use applycrd_core::check::prune::Completeness;
use applycrd_core::check::{InputFaults, Review};
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{Bundle, SkipKinds};
use applycrd_core::input::helm::Release;
use applycrd_core::model::options::{Selection, Writing};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::observed::set_record::{Joining, Record};
use applycrd_core::plan::digest::mismatch;
use applycrd_core::snapshot::{DeleteSnapshot, Snapshot};
use applycrd_core::{check, plan};
use futures::FutureExt;
use futures::future::{AbortHandle, OptionFuture, join};

use super::{Ending, carry_out, load_for_writing, load_health_rules};
use crate::boundary::job::{ApplyJob, DiffJob, DryRun};
use crate::boundary::{host, job};
use crate::cluster::Cluster;
use crate::execute::output::{Output, Shown};
use crate::execute::preview;
use crate::observe::apply::Observer;
use crate::observe::live::Reader;
use crate::observe::set::Found;
use crate::observe::{digest, early, helm, preflight, set, trials};
use crate::report;

pub async fn apply(job: ApplyJob) -> Result<(), Problem> {
    let mut output = Output::new(job.output);
    let result =
        Run::new(Cluster::new(job.pace, job.dry_run), job.selection, job.writing, &output).run(&mut output).await;
    output.print_objects();
    result
}

pub async fn diff(job: DiffJob) -> Result<(), Problem> {
    let mut output = Output::differences(job.form);
    Run::new(Cluster::new(job.pace, DryRun::Server), job.selection, job.writing, &output).run(&mut output).await
}

struct Run {
    cluster: Cluster,
    selection: Selection,
    writing: Writing,
    shown: Shown,
}

/// What a prune must know of the input, beside its objects.
struct InputNotes {
    skip_kinds: SkipKinds,
    empty_sources: Vec<String>,
}

impl Run {
    fn new(cluster: Cluster, selection: job::Selection, writing: job::Writing, output: &Output) -> Self {
        let selection = selection.into();
        let writing = Writing { set_id: ApplySet::of(&selection).map(|set| set.id), ..writing.into() };
        Self { cluster, selection, writing, shown: output.shown() }
    }

    /// Objects whose kinds are served only after the rest is applied get a plan of their own. The prune is the last
    /// plan, and is checked along with the first.
    async fn run(&self, output: &mut Output) -> Result<(), Problem> {
        let Self { cluster, selection, writing, shown } = self;
        let needs_digest = shown.is_diff() || writing.expect_plan.is_some();
        let reader = Reader::new(writing, *shown == Shown::Objects || needs_digest);
        let first_look = early::beside(cluster, async |early| {
            let mut bundle =
                load_for_writing(cluster, selection, writing, async |object| early.notice(object).await).await;
            let rules = load_health_rules(&mut bundle);
            let notes =
                InputNotes { skip_kinds: bundle.skip_kinds.clone(), empty_sources: bundle.empty_sources.clone() };
            let observer = Observer::new(cluster, &bundle, selection, reader);
            let set = ApplySet::of(selection).filter(|_| !cluster.is_offline);
            let (listing, registration) = AbortHandle::new_pair();
            let found = OptionFuture::from(set.map(|set| set::for_apply(cluster, set, writing, registration)));
            // Faults of the input must not wait for a list that hangs.
            let seen = observer.snapshot(bundle, early).inspect(|seen| {
                if !seen.as_ref().is_ok_and(|(_, faults)| !faults.has_errors()) {
                    listing.abort();
                }
            });
            let (found, seen) = join(found, seen).await;
            seen.map(|seen| (seen, found, observer, rules, notes))
        });
        let ((mut snapshot, faults), found, mut observer, rules, notes) = first_look.await?;
        let found = found.transpose()?;
        // A faulty input says nothing about what has left it.
        if let Some(release) = Release::of(selection, writing).filter(|_| !cluster.is_offline && !faults.has_errors()) {
            let departed = helm::departed(cluster, &release, &snapshot).await;
            snapshot.release = Some((release, departed));
        }
        let prunable = match found {
            Some(found) => self.join_set(&mut snapshot, found, notes, &faults).await?,
            None => None,
        };
        let mut prune =
            OptionFuture::from(prunable.as_ref().map(|prunable| self.review_prune(prunable))).await.transpose()?;
        let is_prune_sound = prune.as_ref().is_none_or(|prune| prune.checked.is_some());
        let findings = prune.as_mut().map(|prune| std::mem::take(&mut prune.problems)).unwrap_or_default();
        let mut review = self.review(&mut snapshot, faults).await?.beside(findings, is_prune_sound);
        let mut digest = None;
        if needs_digest && review.checked.is_some() {
            let deletes = prunable.as_ref().map(|(prunable, _)| plan::delete::delete(prunable));
            match (digest::take(cluster, &snapshot, deletes.as_ref(), selection, writing).await, &writing.expect_plan) {
                (Ok(actual), Some(expected)) if actual != *expected => review = review.and(vec![mismatch(&actual)]),
                (Ok(actual), _) => digest = Some(actual),
                (Err(problem), Some(_)) => {
                    review = review.and(vec![Problem { severity: Severity::Refusal, ..problem }])
                }
                (Err(problem), None) => report::problem(Problem { severity: Severity::Warning, ..problem }),
            }
        }
        let findings = if shown.is_diff() { review.problems.clone() } else { Vec::new() };

        let mut has_failed = false;
        loop {
            let ending = carry_out(review, cluster, &rules, output).await;
            if ending == Ending::Stopped {
                if cluster.is_offline {
                    preview::lint(cluster, &snapshot, writing).await;
                }
                return Ok(());
            }
            has_failed |= ending == Ending::Failed;
            if snapshot.unserved.is_empty() || cluster.dry_run {
                break;
            }
            // They may be meant to follow what is not ready.
            let is_blocked = writing.wait && has_failed;
            if is_blocked || !observer.discovery.until_any_is_served(&snapshot.unserved).await {
                let plan = plan::apply::give_up(&snapshot.unserved, writing, is_blocked);
                snapshot = Snapshot::default();
                review = check::apply::apply(plan, &snapshot, InputFaults::default(), cluster);
                continue;
            }
            let objects = snapshot.unserved.into_iter().map(|unserved| unserved.object).collect();
            let faults;
            let rest = Bundle { objects, is_sound: true, ..Bundle::default() };
            (snapshot, faults) = early::beside(cluster, async |early| observer.snapshot(rest, early).await).await?;
            review = self.review(&mut snapshot, faults).await?;
        }
        match prune {
            Some(_) if has_failed && !shown.is_diff() => report::note("nothing is pruned after a failure".into()),
            Some(prune) => _ = carry_out(prune, cluster, &rules, output).await,
            None => {}
        }
        if shown.is_diff() {
            output.end_diff(&findings, digest.as_ref());
        }
        Ok(())
    }

    /// Gives the snapshot its set, and returns the snapshot for the prune, if there is to be one.
    async fn join_set(
        &self,
        snapshot: &mut Snapshot,
        found: Found,
        notes: InputNotes,
        faults: &InputFaults,
    ) -> Result<Option<(DeleteSnapshot, Completeness)>, Problem> {
        let (Self { cluster, selection, writing, .. }, Found { set, parent, members }) = (self, found);
        let input = Record::of(&set, &snapshot.ids(selection), writing);
        let mut joining = Joining { set, parent, input };
        let mut prunable = None;
        if let (Some(members), Some(consent), false) = (members, writing.prune, faults.has_errors()) {
            notes.skip_kinds.check_known(&joining.superset().kinds)?;
            let selection = notes.skip_kinds.spelt_out(selection);
            let (prune, members) = set::for_prune(cluster, snapshot, &joining, members?, &selection, consent).await?;
            joining.input.is_pruning = prune.deletes.not_kept().next().is_some();
            let passed_over = if joining.input.is_pruning { host::passed_over() } else { None };
            let (max_prune, empty_sources) = (writing.max_prune, notes.empty_sources);
            prunable = Some((prune, Completeness { members, max_prune, empty_sources, passed_over }));
        }
        snapshot.joining = Some(Rc::new(joining));
        Ok(prunable)
    }

    fn check(&self, snapshot: &Snapshot, faults: InputFaults) -> Review {
        let Self { cluster, writing, .. } = self;
        let plan = if cluster.dry_run {
            plan::apply::preview(snapshot, writing)
        } else {
            plan::apply::apply(snapshot, writing)
        };
        match self.shown {
            Shown::Differences(_) => check::apply::diff(plan, snapshot, faults, cluster),
            _ => check::apply::apply(plan, snapshot, faults, cluster),
        }
    }

    /// Only a plan that passes the checks is tried on the server. What that shows may change it, so it is checked again.
    async fn review(&self, snapshot: &mut Snapshot, faults: InputFaults) -> Result<Review, Problem> {
        let Self { cluster, selection, writing, .. } = self;
        let review = self.check(snapshot, faults.clone());
        if review.checked.is_none() || !snapshot.entries.iter().any(|entry| trials::covers(cluster, writing, entry)) {
            return Ok(review);
        }
        trials::run(cluster, snapshot, selection, writing).await?;
        let review = self.check(snapshot, faults);
        let Some(plan) = review.checked.as_ref().filter(|_| writing.preflight) else { return Ok(review) };
        let findings = preflight::apply(cluster, plan, snapshot).await?;
        Ok(review.and(findings))
    }

    async fn review_prune(&self, (prunable, input): &(DeleteSnapshot, Completeness)) -> Result<Review, Problem> {
        let Self { cluster, writing, .. } = self;
        let review = match self.shown {
            Shown::Differences(_) => check::prune::diff(plan::delete::preview(prunable), input, cluster),
            _ => check::prune::prune(plan::delete::delete(prunable), input, cluster),
        };
        let is_due = writing.preflight && prunable.deletes.not_kept().next().is_some();
        let Some(plan) = review.checked.as_ref().filter(|_| is_due) else { return Ok(review) };
        let findings = preflight::delete(cluster, plan).await?;
        Ok(review.and(findings))
    }
}
