//! The checks of a plan. Each takes the plan and what was observed, and returns what it found. Only
//! they can let a plan run.

pub mod apply;
pub mod crds;
pub mod delete;
pub mod dry_run;
pub mod lint;
pub mod preflight;
pub mod project;
pub mod prune;
pub mod restore;
pub mod rights;
#[cfg(test)]
mod tests;

use crate::model::access::Policy;
use crate::model::problem::{Problem, Severity};
use crate::plan::{Allowance, Plan};

/// A plan that nothing stands against.
pub struct Checked(Plan);

impl std::ops::Deref for Checked {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

/// The result of all checks of one plan.
pub struct Review {
    /// The errors and warnings. The refusals come last, where no other message can bury them.
    pub problems: Vec<Problem>,
    /// The plan, if it may run.
    pub checked: Option<Checked>,
}

/// What was found wrong with the input, before there was a plan.
#[derive(Default, Clone)]
pub struct InputFaults {
    /// Whether any was found and reported already.
    pub reported: bool,
    /// The faults that are still to be reported.
    pub problems: Vec<Problem>,
}

impl InputFaults {
    /// Whether any fault is an error, which stops the run.
    pub fn has_errors(&self) -> bool {
        self.reported || self.problems.iter().any(Problem::is_error)
    }
}

impl Review {
    /// Adds policy's objections to the plan's requests, and the verdict on its deletes. Any error
    /// stops the plan.
    fn of(
        plan: Plan,
        input: InputFaults,
        policy: &impl Policy,
        mut findings: Vec<Problem>,
    ) -> Self {
        findings.extend(plan.deletes.verdict.problems.iter().cloned());
        Self::with_policy(plan, input, policy, findings)
    }

    /// Like [`Self::of`], without the verdict on the plan's deletes.
    fn with_policy(
        plan: Plan,
        input: InputFaults,
        policy: &impl Policy,
        findings: Vec<Problem>,
    ) -> Self {
        let mut problems = input.problems;
        for item in &plan.items {
            let denial = item
                .accesses
                .iter()
                .find_map(|access| policy.demand(access).err());
            if let Some(denial) = denial {
                problems.push(denial.while_trying_to(plan.verb, &item.subject));
            }
        }
        problems.extend(findings);
        let is_valid = !input.reported && !problems.iter().any(Problem::is_error);
        let checked = if is_valid { Some(Checked(plan)) } else { None };
        let review = Self {
            problems: Vec::new(),
            checked,
        };
        review.with(problems)
    }

    /// Adds the findings of a later check. Any error among them stops the plan.
    pub fn and(mut self, findings: Vec<Problem>) -> Self {
        if findings.iter().any(Problem::is_error) {
            self.checked = None;
        }
        self.with(findings)
    }

    /// Adds the refusals of a later check. They stop any plan but that of a diff, which goes on to show
    /// what is refused.
    pub fn and_refusals(self, refusals: Vec<Problem>, is_diff: bool) -> Self {
        if is_diff {
            self.with(refusals)
        } else {
            self.and(refusals)
        }
    }

    /// Holds each write and delete of the plan to what was reviewed.
    pub fn expecting(mut self, reviewed: Allowance) -> Self {
        if let Some(Checked(plan)) = &mut self.checked {
            plan.reviewed = Some(reviewed);
        }
        self
    }

    /// Adds the problems of a plan that is to follow. If that one may not run, nor may this one.
    pub fn and_next_plan(mut self, problems: Vec<Problem>, may_run: bool) -> Self {
        if !may_run {
            self.checked = None;
        }
        self.with(problems)
    }

    /// Reviews a plan that only previews. Its refusals are reported, and stop nothing.
    fn despite_refusals(
        plan: Plan,
        input: InputFaults,
        policy: &impl Policy,
        findings: Vec<Problem>,
    ) -> Self {
        assert!(plan.only_previews(), "a refused plan must not be written");
        let findings = findings
            .into_iter()
            .chain(plan.deletes.verdict.problems.iter().cloned());
        let (refusals, others) =
            findings.partition(|problem| problem.severity == Severity::Refusal);
        Self::with_policy(plan, input, policy, others).with(refusals)
    }

    /// Adds problems that do not change whether the plan may run.
    fn with(mut self, problems: Vec<Problem>) -> Self {
        self.problems.extend(problems);
        self.problems
            .sort_by_key(|problem| problem.severity == Severity::Refusal);
        self
    }
}
