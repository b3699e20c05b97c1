//! What stops an apply before its first write: policy, missing namespaces, unsafe upgrades and unsafe recreations.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{InputFaults, Review, restore};
use crate::fields::membership::label_managers;
use crate::guards::{joining, stateful_set};
use crate::model::access::Policy;
use crate::model::options::ApplyOptions;
use crate::model::problem::{Problem, Severity, counted};
use crate::observed::departed_crds;
use crate::observed::departed_crds::Departed;
use crate::observed::set_record::Joining;
use crate::plan::Plan;
use crate::snapshot::{Live, Snapshot};

pub fn apply(plan: Plan, snapshot: &Snapshot, input: InputFaults, policy: &impl Policy) -> Review {
    let findings = [
        missing_namespaces(snapshot),
        Vec::from_iter(cycle(&plan, snapshot)),
        set_faults(&plan, snapshot),
        release_faults(snapshot),
        losses(&plan, snapshot),
    ]
    .concat();
    Review::of(plan, input, policy, findings)
}

/// A diff is how one finds out why an upgrade is refused, so that refusal does not stop it.
pub fn diff(plan: Plan, snapshot: &Snapshot, input: InputFaults, policy: &impl Policy) -> Review {
    let findings = [
        missing_namespaces(snapshot),
        set_faults(&plan, snapshot),
        release_faults(snapshot),
        losses(&plan, snapshot),
    ]
    .concat();
    Review::despite_refusals(plan, input, policy, findings)
}

fn set_faults(plan: &Plan, snapshot: &Snapshot) -> Vec<Problem> {
    let Some(Joining { set, parent, .. }) = snapshot.joining.as_deref() else {
        return Vec::new();
    };
    let mut problems = Vec::from_iter(
        parent
            .as_ref()
            .and_then(|parent| parent.objection(set, &plan.options.writing.take_over)),
    );
    if snapshot.missing_namespaces.contains(set.namespace()) {
        let problem = set
            .subject()
            .cannot(Severity::BadInput, "keep a set on")
            .cause("neither the cluster nor the input has that namespace");
        problems.push(
            problem.hint("add the Namespace to the input, add --create-namespace, or change --applyset-namespace"),
        );
    }
    for entry in &snapshot.entries {
        if entry.target.id() == set.parent.id() {
            let problem = entry
                .object
                .cannot(Severity::BadInput, "apply")
                .cause("the set's parent has the same name");
            let hint = if entry.object.is_copy() {
                "drop --applyset: this backup holds the parent"
            } else {
                "give --applyset another name"
            };
            problems.push(problem.hint(hint));
        }
        if let Some(live) = entry.live.metadata()
            && let Some(objection) = joining::objection(
                &entry.object,
                &entry.target,
                &live,
                &entry.writing(&plan.options.writing),
            )
        {
            problems.push(objection.stopping("apply", &entry.object.subject()));
        }
    }
    problems
}

/// Without `--applyset`, a recreated object gets the set's label from our manager, which makes it a member again only
/// if that manager wrote the old one's.
fn memberships_lost(snapshot: &Snapshot, options: &ApplyOptions) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &snapshot.entries {
        let is_replaced = snapshot.replaced.contains_key(&entry.object.id.key());
        if !is_replaced || options.writing.set_id.is_some() || entry.object.is_copy() {
            continue;
        }
        let live = entry.live.metadata().unwrap_or_default();
        let managers = label_managers(&live);
        if !managers.is_empty() && !managers.contains(&options.writing.field_manager.as_str()) {
            let cause = format!(
                "it has a set's label from {}, and the new object would leave that set",
                managers[0]
            );
            let hint = "add that set's --applyset, without --prune";
            problems.push(
                entry
                    .object
                    .cannot(Severity::Refusal, "recreate")
                    .cause(cause)
                    .hint(hint),
            );
        }
    }
    problems
}

fn release_faults(snapshot: &Snapshot) -> Vec<Problem> {
    let Some((release, departed)) = &snapshot.release else {
        return Vec::new();
    };
    let owned_by_others = snapshot.entries.iter().filter_map(|entry| {
        release.owned_by_other_release(&entry.object.subject(), &entry.live.metadata()?)
    });
    match departed {
        Ok(departed) => owned_by_others
            .chain(departed.iter().map(Departed::problem))
            .collect(),
        Err(obstacle) => owned_by_others
            .chain([departed_crds::unlisted(release, obstacle)])
            .collect(),
    }
}

/// A preview keeps no order, so this looks at the plan of the apply.
fn cycle(plan: &Plan, snapshot: &Snapshot) -> Option<Problem> {
    let plan = plan
        .options
        .wait
        .then(|| crate::plan::apply::apply(snapshot, &plan.options))?;
    let ring: Vec<_> = plan
        .cycle()?
        .into_iter()
        .map(|item| &plan.items[item].subject)
        .collect();
    let lines = ring.iter().map(|one| {
        format!(
            "{}{}",
            one.place
                .as_ref()
                .map(|place| format!("{place}: "))
                .unwrap_or_default(),
            one.id
        )
    });
    let cause = format!(
        "a cycle, in which each waits for the next:\n{}",
        lines.collect::<Vec<_>>().join("\n")
    );
    Some(
        ring.first()?
            .cannot(Severity::BadInput, "order")
            .cause(cause)
            .hint("change a depends-on or a sync-wave annotation"),
    )
}

fn losses(plan: &Plan, snapshot: &Snapshot) -> Vec<Problem> {
    let upgrades = snapshot
        .entries
        .iter()
        .filter_map(|entry| Some((entry.upgrade.as_ref()?, entry.object.subject())));
    upgrades
        .flat_map(|(upgrade, crd)| upgrade.problems(&crd, plan.options.upgrade))
        .chain(scale_downs(snapshot, &plan.options))
        .chain(memberships_lost(snapshot, &plan.options))
        .chain(restore::findings(snapshot, &plan.options))
        .collect()
}

fn missing_namespaces(snapshot: &Snapshot) -> Vec<Problem> {
    let mut users = BTreeMap::new();
    for entry in &snapshot.entries {
        if let Some(name) = entry
            .target
            .namespace
            .as_ref()
            .filter(|name| snapshot.missing_namespaces.contains(*name))
        {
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

/// The StatefulSets that would be scaled down by accident.
fn scale_downs(snapshot: &Snapshot, options: &ApplyOptions) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in snapshot
        .entries
        .iter()
        .filter(|entry| stateful_set::needs_live(&entry.object))
    {
        let (manifest, Live::Present(json)) = (&entry.object, &entry.live) else {
            continue;
        };
        let live: Value = serde_json::from_slice(json).unwrap_or_default();
        if snapshot.replaced.contains_key(&manifest.id.key()) {
            problems.extend(
                stateful_set::objection_to_recreation(manifest, &live)
                    .map(|one| one.stopping("recreate", &manifest.subject())),
            );
            problems.extend(stateful_set::unadopted_pods(manifest, &live));
        } else {
            let objection = stateful_set::objection_to_update(
                manifest,
                &live,
                &entry.writing(&options.writing),
            );
            problems.extend(
                objection.map(|objection| objection.stopping("apply", &manifest.subject())),
            );
        }
    }
    problems
}
