//! The steps of an apply that make its plans and check them.

use std::rc::Rc;

use applycrd_core::check::{self, InputFaults, Review};
use applycrd_core::model::access::Access;
use applycrd_core::model::options::Strategy;
use applycrd_core::model::problem::Problem;
use applycrd_core::plan;
use applycrd_core::snapshot::{Entry, Snapshot};
use serde_json::Value;

use super::{Prunable, Run};
use crate::boundary::{self, host};
use crate::execute::output::Shown;
use crate::observe::{preflight, privileges, trials};

impl Run {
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

    /// Plans the apply, and runs every check of it.
    pub(super) async fn review(
        &self,
        snapshot: &mut Snapshot,
        faults: InputFaults,
    ) -> Result<Review, Problem> {
        let is_valid = !faults.has_errors();
        let review = self.check_and_try(snapshot, faults).await?;
        // The dry runs have shown which objects are made anew.
        let denials = if is_valid {
            self.denied_contents(snapshot).await
        } else {
            Vec::new()
        };
        Ok(review.and_refusals(denials, self.shown.is_diff()))
    }

    /// Plans and checks the apply, with dry runs if the flags ask for them. Only a plan that passes
    /// the checks is tried on the server. What that shows may change it, so it is checked again.
    async fn check_and_try(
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
        let needs_trial = |entry: &Rc<Entry>| trials::covers(cluster, options, entry);
        if review.checked.is_none() || !snapshot.entries.iter().any(needs_trial) {
            return Ok(review);
        }
        trials::run(cluster, snapshot, selection, options).await?;
        let review = self.check(snapshot, faults);
        if options.preflight
            && let Some(plan) = &review.checked
        {
            let findings = preflight::apply(cluster, plan, snapshot).await?;
            return Ok(review.and(findings));
        }
        Ok(review)
    }

    /// Asks the host what a policy's `contents` says to each object, so that a refusal comes before the
    /// first write. A run that tries no write only warns, as in [`Self::foreseen_denials`].
    async fn denied_contents(&self, snapshot: &Snapshot) -> Vec<Problem> {
        let mut problems = Vec::new();
        if !host::restricts_contents() {
            return problems;
        }
        let mode = self.cluster.mode;
        let judge = |entry: &Entry, live: &Value, written: &Value| {
            // Offline, an object may not have been given its namespace, which is part of its name.
            if entry.target.resource.namespaced && entry.target.namespace.is_none() {
                return;
            }
            let is_left_alone =
                !live.is_null() && self.options.writing.strategy == Strategy::Create;
            if is_left_alone {
                return;
            }
            let access = boundary::access(&Access::rewrite(&entry.target), !mode.is_live());
            let Some(denial) =
                host::judge_contents(&access, &written.to_string(), &live.to_string())
            else {
                return;
            };
            let denial = Problem::from(denial);
            problems.push(if mode.allows_dry_runs() {
                denial.while_trying_to("apply", &entry.object.subject())
            } else {
                Problem {
                    cause: denial.cause,
                    hint: denial.hint,
                    ..entry.object.warning("would be refused by policy")
                }
            });
        };
        privileges::predict_each(&self.cluster, snapshot, &self.options.writing, judge).await;
        problems
    }

    /// Plans and checks the prune, and with `--preflight` tries it as dry runs.
    pub(super) async fn review_prune(&self, prunable: &Prunable) -> Result<Review, Problem> {
        let Prunable { snapshot, inputs } = prunable;
        let Self {
            cluster, options, ..
        } = self;
        let review = match self.shown {
            Shown::Differences(_) => {
                check::prune::diff(plan::delete::preview(snapshot), inputs, cluster)
            }
            _ => check::prune::prune(plan::delete::delete(snapshot), inputs, cluster),
        };
        let needs_preflight = options.preflight && snapshot.deletes.not_kept().next().is_some();
        if needs_preflight && let Some(plan) = &review.checked {
            let findings = preflight::delete(cluster, plan).await?;
            return Ok(review.and(findings));
        }
        Ok(review)
    }

    /// Warns of the writes that policy would refuse in the apply, where this run does not try them.
    pub(super) fn foreseen_denials(
        &self,
        snapshot: &Snapshot,
        prunable: Option<&Prunable>,
    ) -> Vec<Problem> {
        if self.cluster.mode.allows_dry_runs() || !host::has_policy_files() {
            return Vec::new();
        }
        let mut plans = vec![plan::apply::apply(snapshot, &self.options)];
        plans.extend(prunable.map(|prunable| plan::delete::delete(&prunable.snapshot)));
        let denial =
            |access: &Access| host::would_deny(&boundary::access(access, false)).map(Problem::from);
        Vec::from_iter(check::apply::foreseen_denials(&plans, denial))
    }
}
