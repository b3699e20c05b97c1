//! What stops an apply before its first write: policy, missing namespaces, unsafe upgrades and unsafe recreations.

use std::collections::BTreeMap;

use super::{InputFaults, Review, recreate};
use crate::access::Policy;
use crate::plan::Plan;
use crate::problem::{Problem, Severity, counted};
use crate::snapshot::Snapshot;

pub fn apply(plan: Plan, snapshot: &Snapshot, input: InputFaults, policy: &impl Policy) -> Review {
    let findings =
        [missing_namespaces(snapshot), Vec::from_iter(cycle(&plan, snapshot)), losses(&plan, snapshot)].concat();
    Review::of(plan, input, policy, findings)
}

/// A diff is how one finds out why an upgrade is refused, so that refusal does not stop it.
pub fn diff(plan: Plan, snapshot: &Snapshot, input: InputFaults, policy: &impl Policy) -> Review {
    assert!(plan.only_previews(), "a refused upgrade must not be written");
    let is_refusal = |problem: &Problem| problem.severity == Severity::Refusal;
    let (refusals, others): (Vec<_>, _) = losses(&plan, snapshot).into_iter().partition(is_refusal);
    Review::of(plan, input, policy, [missing_namespaces(snapshot), others].concat()).with(refusals)
}

/// A preview keeps no order, so this looks at the plan of the apply.
fn cycle(plan: &Plan, snapshot: &Snapshot) -> Option<Problem> {
    let plan = plan.writing.wait.then(|| crate::plan::apply::apply(snapshot, &plan.writing))?;
    let ring: Vec<_> = plan.cycle()?.into_iter().map(|item| &plan.items[item].subject).collect();
    let lines = ring
        .iter()
        .map(|one| format!("{}{}", one.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default(), one.id));
    let cause = format!("a cycle, in which each waits for the next:\n{}", lines.collect::<Vec<_>>().join("\n"));
    Some(
        ring.first()?
            .cannot(Severity::BadInput, "order")
            .cause(cause)
            .hint("change a depends-on or a sync-wave annotation"),
    )
}

fn losses(plan: &Plan, snapshot: &Snapshot) -> Vec<Problem> {
    let upgrades = snapshot.entries.iter().filter_map(|entry| Some((entry.upgrade.as_ref()?, entry.object.subject())));
    upgrades
        .flat_map(|(upgrade, crd)| upgrade.problems(&crd, &plan.writing))
        .chain(recreate::findings(snapshot))
        .collect()
}

fn missing_namespaces(snapshot: &Snapshot) -> Vec<Problem> {
    let mut users = BTreeMap::new();
    for entry in &snapshot.entries {
        if let Some(name) = entry.target.namespace.as_ref().filter(|name| snapshot.missing_namespaces.contains(*name)) {
            users.entry(name).or_insert((&entry.object, 0)).1 += 1;
        }
    }
    let problems = users.into_iter().map(|(name, (first, count))| {
        let users = counted(count, "object");
        let cause = format!("neither the cluster nor the input has the namespace \"{name}\", named by {users}");
        let hint =
            format!("add the Namespace to the input, add --create-namespace, or run: kubectl create namespace {name}");
        first.cannot(Severity::BadInput, "apply").cause(cause).hint(hint)
    });
    problems.collect()
}
