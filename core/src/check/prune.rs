//! What stops a prune, beside the verdict that its plan carries: signs that the input is short by
//! accident.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::model::problem::{Problem, Sample, Severity, counted};
use crate::observed::cascade::Candidate;
use crate::plan::Plan;

/// A prune may take this many members, or half of the set if that is more.
const ALWAYS_ALLOWED: usize = 10;

/// What tells whether the input is the whole release.
#[derive(Debug, Clone, Default)]
pub struct Completeness {
    /// The id of the set that this is about.
    pub set_id: Option<String>,
    /// How many members the set has before the run.
    pub members: usize,
    /// The most members that may be pruned, from `--max-prune`.
    pub max_prune: Option<u32>,
    /// The sources that hold no object.
    pub empty_sources: Vec<String>,
    /// A path in one of the input's folders that may hold a manifest, and was not read.
    pub passed_over: Option<String>,
}

/// Checks the prune of an apply or of its dry run.
pub fn prune(plan: Plan, inputs: &[Completeness], policy: &impl Policy) -> Review {
    let findings = inputs
        .iter()
        .flat_map(|input| findings(&plan, input))
        .collect();
    Review::of(plan, InputFaults::default(), policy, findings)
}

/// Checks the prune of a `diff`, which also shows one that would be refused.
pub fn diff(plan: Plan, inputs: &[Completeness], policy: &impl Policy) -> Review {
    let findings = inputs
        .iter()
        .flat_map(|input| findings(&plan, input))
        .collect();
    Review::despite_refusals(plan, InputFaults::default(), policy, findings)
}

fn findings(plan: &Plan, input: &Completeness) -> Vec<Problem> {
    let name = |Candidate { subject, .. }: &Candidate| {
        format!("{}/{}", subject.id.kind.to_lowercase(), subject.id.name)
    };
    let members = plan
        .deletes
        .not_kept()
        .filter(|member| member.planned_set == input.set_id);
    let pruned: Sample = members.map(name).collect();
    if pruned.count == 0 {
        return Vec::new();
    }
    let stake = format!(
        "{} would be pruned: {pruned}",
        counted(pruned.count, "member")
    );
    let incomplete = |cause: String| {
        Problem::new(
            Severity::BadInput,
            "cannot prune by an input that seems incomplete",
        )
        .cause(format!("{cause}\n{stake}"))
    };
    let mut problems = Vec::new();
    if let Some(path) = &input.passed_over {
        let hint = "add -R to read subfolders, and give a link to a folder with its own -f\n\
            if that is no part of the release, move it out of the folder";
        problems.push(incomplete(format!("{path} was not read")).hint(hint));
    }
    if !input.empty_sources.is_empty() {
        let cause = format!(
            "there is no object in {}",
            Sample::from_iter(&input.empty_sources)
        );
        problems.push(
            incomplete(cause)
                .hint("check what should have filled it; if it is meant to be empty, remove it"),
        );
    }
    let limit = match input.max_prune {
        Some(given) => given as usize,
        None => ALWAYS_ALLOWED.max(input.members / 2),
    };
    if pruned.count > limit {
        let title = format!(
            "cannot prune more than {limit} of the set's {} members",
            input.members
        );
        let hint = format!(
            "check that the input is the whole release; if it is, give --max-prune {}",
            pruned.count
        );
        problems.push(
            Problem::new(Severity::Refusal, title)
                .cause(stake)
                .hint(hint),
        );
    }
    problems
}
