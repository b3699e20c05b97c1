//! What stops a prune, beside the verdict that its plan carries: signs that the input is short by
//! accident.

use std::rc::Rc;

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::model::identity::BundleId;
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
    /// The bundle of a project that the set is for.
    pub bundle: Option<Rc<BundleId>>,
    /// How many members the set has before the run.
    pub members: usize,
    /// The most members that the whole run may prune, from `--max-prune`.
    pub max_prune: Option<u32>,
    /// The sources that hold no object.
    pub empty_sources: Vec<String>,
    /// A path in one of the input's folders that may hold a manifest, and was not read.
    pub passed_over: Option<String>,
}

/// Checks the prune of an apply or of its dry run.
pub fn prune(plan: Plan, inputs: &[Completeness], policy: &impl Policy) -> Review {
    let findings = findings(&plan, inputs);
    Review::of(plan, InputFaults::default(), policy, findings)
}

/// Checks the prune of a `diff`, which also shows one that would be refused.
pub fn diff(plan: Plan, inputs: &[Completeness], policy: &impl Policy) -> Review {
    let findings = findings(&plan, inputs);
    Review::despite_refusals(plan, InputFaults::default(), policy, findings)
}

fn findings(plan: &Plan, inputs: &[Completeness]) -> Vec<Problem> {
    let mut losing = Vec::from_iter(inputs.iter().map(|input| (input, pruned_from(plan, input))));
    losing.retain(|(_, pruned)| pruned.count > 0);
    let total: usize = losing.iter().map(|(_, pruned)| pruned.count).sum();
    let mut problems = Vec::new();
    for (input, pruned) in &losing {
        problems.extend(findings_of_set(input, pruned, total, inputs.len() > 1));
    }
    if let [first, _, ..] = inputs
        && let Some(limit) = first.max_prune
        && total > limit as usize
    {
        let title = format!("cannot prune more than {limit} members of all the bundles");
        let stakes = losing.iter().map(|(input, pruned)| stake(input, pruned));
        problems.push(too_many(title, Vec::from_iter(stakes).join("\n"), total));
    }
    problems
}

fn pruned_from(plan: &Plan, input: &Completeness) -> Sample {
    let name = |Candidate { subject, .. }: &Candidate| {
        format!("{}/{}", subject.id.kind.to_lowercase(), subject.id.name)
    };
    let members = plan.deletes.not_kept();
    members
        .filter(|member| member.planned_set == input.set_id)
        .map(name)
        .collect()
}

/// `total` is how many members the run would prune from all of its sets.
fn findings_of_set(
    input: &Completeness,
    pruned: &Sample,
    total: usize,
    is_one_of_several: bool,
) -> Vec<Problem> {
    let stake = stake(input, pruned);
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
        // The limit for several sets together is checked once, by the caller.
        Some(_) if is_one_of_several => return problems,
        Some(given) => given as usize,
        None => ALWAYS_ALLOWED.max(input.members / 2),
    };
    if pruned.count > limit {
        let title = format!(
            "cannot prune more than {limit} of the set's {} members",
            input.members
        );
        problems.push(too_many(title, stake, total));
    }
    problems
}

/// Says what would be pruned from one set.
fn stake(input: &Completeness, pruned: &Sample) -> String {
    let count = counted(pruned.count, "member");
    match &input.bundle {
        Some(bundle) => format!(
            "{count} of the bundle {} would be pruned: {pruned}",
            bundle.name
        ),
        None => format!("{count} would be pruned: {pruned}"),
    }
}

fn too_many(title: String, stake: String, total: usize) -> Problem {
    let hint =
        format!("check that the input is the whole release; if it is, give --max-prune {total}");
    Problem::new(Severity::Refusal, title)
        .cause(stake)
        .hint(hint)
}
