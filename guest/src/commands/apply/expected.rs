//! The steps of an apply that save its plan, or hold it to one that was reviewed.

use applycrd_core::check::Review;
use applycrd_core::model::options::ExpectedPlan;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::plan::saved::{self, SavedPlan};
use applycrd_core::plan::{self, Allowance, Operation};
use applycrd_core::snapshot::Snapshot;

use super::{Prunable, Run};
use crate::boundary::host;
use crate::observe::saved_plan;
use crate::report;

impl Run {
    async fn take_plan(
        &self,
        snapshot: &Snapshot,
        prunable: Option<&Prunable>,
    ) -> Result<SavedPlan, Problem> {
        let prune = prunable.map(|prunable| plan::delete::delete(&prunable.snapshot));
        saved_plan::take(
            &self.cluster,
            snapshot,
            prune.as_ref(),
            &self.selection,
            &self.options,
        )
        .await
    }

    /// For `diff`: saves the plan if it is asked to, and returns its digest.
    pub(super) async fn publish_plan(
        &self,
        snapshot: &Snapshot,
        prunable: Option<&Prunable>,
    ) -> Option<String> {
        let text = match self.take_plan(snapshot, prunable).await {
            Ok(plan) => plan.text(),
            Err(problem) => {
                let severity = if self.saves_plan {
                    Severity::Failure
                } else {
                    Severity::Warning
                };
                report::problem(Problem {
                    severity,
                    ..problem
                });
                return None;
            }
        };
        if self.saves_plan {
            report::problems(host::save_plan(&text).map(Problem::from));
        }
        let digest = SavedPlan::digest(&text);
        host::note_digest(&digest);
        Some(digest)
    }

    /// Returns the plan that was reviewed, or the refusals if this run would do anything beyond it.
    pub(super) async fn match_plan(
        &self,
        expected: &ExpectedPlan,
        snapshot: &Snapshot,
        prunable: Option<&Prunable>,
    ) -> Result<SavedPlan, Vec<Problem>> {
        let actual = self.take_plan(snapshot, prunable).await;
        let actual = actual.map_err(|problem| {
            vec![Problem {
                severity: Severity::Refusal,
                ..problem
            }]
        })?;
        match expected {
            ExpectedPlan::Digest(digest) => {
                let actual_digest = SavedPlan::digest(&actual.text());
                if actual_digest != *digest {
                    return Err(vec![saved::mismatch(&actual_digest)]);
                }
                Ok(actual)
            }
            ExpectedPlan::Saved(text) => {
                let reviewed = SavedPlan::parse(text, &host::cluster_hash())
                    .map_err(|problem| vec![problem])?;
                let objections = reviewed.objections(&actual);
                if objections.is_empty() {
                    Ok(reviewed)
                } else {
                    Err(objections)
                }
            }
        }
    }

    /// Holds the snapshot's writes to the live values that were reviewed, now and just before each.
    pub(super) async fn hold_writes(
        &self,
        review: Review,
        reviewed: &SavedPlan,
        snapshot: &Snapshot,
    ) -> Review {
        let allowance = saved_plan::allowance(&self.cluster, reviewed, snapshot).await;
        let objections =
            saved_plan::objections(&self.cluster, &allowance, snapshot, &self.options).await;
        review.and(objections).expecting(allowance)
    }
}

/// Holds each delete of a prune to the contents that were reviewed.
pub(super) fn hold_deletes(prune: Review, reviewed: &SavedPlan) -> Review {
    let mut allowance = Allowance::default();
    for node in prune.checked.iter().flat_map(|plan| &plan.nodes) {
        if let Operation::Prune(live, _) | Operation::Delete(live, _) = &node.operation {
            let id = live.target.id();
            allowance.deletes.extend(
                reviewed
                    .reviewed_delete(&id)
                    .map(|delete| (id.key(), delete)),
            );
        }
    }
    prune.expecting(allowance)
}
