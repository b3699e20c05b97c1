//! What stops an apply before its first write: policy, missing namespaces, unsafe upgrades and
//! unsafe recreations.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::{InputFaults, Review, restore};
use crate::fields::filled_in;
use crate::fields::membership::label_managers;
use crate::guards::{joining, stateful_set};
use crate::model::access::{Access, Policy};
use crate::model::options::ApplyOptions;
use crate::model::problem::{Problem, Severity, counted};
use crate::observed::departed_crds;
use crate::observed::departed_crds::Departed;
use crate::observed::set_record::Joining;
use crate::plan::Plan;
use crate::snapshot::{Live, Snapshot};

/// Checks the plan of an apply or of its dry run.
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

/// Checks the plan of a diff. A diff is how one finds out why an upgrade is refused, so that
/// refusal does not stop it.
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

/// One warning for all that policy would refuse in these plans. A reviewer's policy may well allow only
/// reads, so this stops nothing.
pub fn foreseen_denials(
    plans: &[Plan],
    denial: impl Fn(&Access) -> Option<Problem>,
) -> Option<Problem> {
    const MOST_LISTED: usize = 20;
    let mut denials = Vec::new();
    for item in plans.iter().flat_map(|plan| &plan.items) {
        // Offline, an object may not have been given its namespace.
        let is_placed = |access: &&Access| {
            !access.target.resource.namespaced || access.target.namespace.is_some()
        };
        denials.extend(item.accesses.iter().filter(is_placed).find_map(&denial));
    }
    let hint = denials.first()?.hint.clone().unwrap_or_default();
    let title = format!(
        "policy would refuse the apply, for {}",
        counted(denials.len(), "object")
    );
    let causes = Vec::from_iter(
        denials
            .into_iter()
            .take(MOST_LISTED)
            .filter_map(|denial| denial.cause),
    );
    Some(
        Problem::new(Severity::Warning, title)
            .cause(causes.join("\n"))
            .hint(hint),
    )
}

/// What stands against the set's parent, and against each object's joining the set.
fn set_faults(plan: &Plan, snapshot: &Snapshot) -> Vec<Problem> {
    let mut problems = Vec::new();
    let Some(Joining { set, .. }) = snapshot.sets.first().map(Rc::as_ref) else {
        return problems;
    };
    for Joining { set, parent, .. } in snapshot.sets.iter().map(Rc::as_ref) {
        problems.extend(
            parent
                .as_ref()
                .and_then(|parent| parent.objection(set, &plan.options.writing.take_over)),
        );
    }
    problems.extend(super::project::late_kind_before_others(snapshot));
    let parents = HashSet::<_>::from_iter(
        snapshot
            .sets
            .iter()
            .map(|joining| joining.set.parent.id().key()),
    );
    // The sets of a project are all in one namespace.
    if snapshot.missing_namespaces.contains(set.namespace()) {
        let problem = set
            .subject()
            .cannot(Severity::BadInput, "keep a set on")
            .cause("neither the cluster nor the input has that namespace");
        problems.push(problem.hint(
            "add the Namespace to the input, add --create-namespace, or change \
             --applyset-namespace",
        ));
    }
    for entry in &snapshot.entries {
        if parents.contains(&entry.object.id.key()) {
            let problem = entry
                .object
                .cannot(Severity::BadInput, "apply")
                .cause("the set's parent has the same name");
            let hint = if entry.object.is_from_backup() {
                "drop --applyset: this backup holds the parent"
            } else if set.bundle.is_some() {
                "rename the bundle that has this name"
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
            problems.push(objection.while_trying_to("apply", &entry.object.subject()));
        }
    }
    problems
}

/// Refuses the recreations that would take an object out of its set. Without `--applyset`, a
/// recreated object gets the set's label from our manager, which makes it a member again only if
/// that manager wrote the old one's.
fn memberships_lost(snapshot: &Snapshot, options: &ApplyOptions) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &snapshot.entries {
        let is_replaced = snapshot.replaced.contains_key(&entry.object.id.key());
        if !is_replaced || options.writing.set_id.is_some() || entry.object.is_from_backup() {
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

/// Refuses the recreations that would empty what others have filled in.
fn filled_values_lost(snapshot: &Snapshot, options: &ApplyOptions) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &snapshot.entries {
        if snapshot.replaced.contains_key(&entry.object.id.key())
            && let Live::Present(json) = &entry.live
        {
            let live = serde_json::from_slice(json).unwrap_or_default();
            let objection =
                filled_in::objection_to_recreation(&entry.object, &live, &options.writing);
            problems.extend(
                objection.map(|objection| {
                    objection.while_trying_to("recreate", &entry.object.subject())
                }),
            );
        }
    }
    problems
}

/// With `--helm-release`: the objects that another release owns, and the CRDs that have left this
/// one.
fn release_faults(snapshot: &Snapshot) -> Vec<Problem> {
    let Some((release, departed)) = &snapshot.release else {
        return Vec::new();
    };
    let mut problems = Vec::new();
    for entry in &snapshot.entries {
        if let Some(live) = entry.live.metadata() {
            problems.extend(release.owned_by_other_release(&entry.object.subject(), &live));
        }
    }
    match departed {
        Ok(departed) => problems.extend(departed.iter().map(Departed::problem)),
        Err(obstacle) => problems.push(departed_crds::unlisted(release, obstacle)),
    }
    problems
}

/// The error for annotations that order the objects in a cycle. A preview keeps no order, so this
/// looks at the plan of the apply.
fn cycle(plan: &Plan, snapshot: &Snapshot) -> Option<Problem> {
    if !plan.options.wait {
        return None;
    }
    let plan = crate::plan::apply::apply(snapshot, &plan.options);
    let ring: Vec<_> = plan
        .cycle()?
        .into_iter()
        .map(|item| &plan.items[item].subject)
        .collect();
    let lines = ring.iter().map(|subject| match &subject.place {
        Some(place) => format!("{place}: {}", subject.id),
        None => subject.id.to_string(),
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

/// What the apply could lose: stored values, claims and memberships. Also the faults of a restore.
fn losses(plan: &Plan, snapshot: &Snapshot) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in &snapshot.entries {
        if let Some(upgrade) = &entry.upgrade {
            problems.extend(upgrade.problems(&entry.object.subject(), &plan.options.upgrade));
            let may_revive = |namespace: Option<&str>| {
                snapshot.entries.iter().any(|entry| {
                    // A webhook at a URL has no namespace, and may be served from anywhere.
                    let is_there =
                        namespace.is_none() || entry.object.id.namespace.as_deref() == namespace;
                    is_there && entry.may_serve_webhook() && entry.may_change(&plan.options.writing)
                })
            };
            problems.extend(upgrade.dead_webhook_refusal(&entry.object.subject(), may_revive));
        }
    }
    problems.extend(scale_downs(snapshot, &plan.options));
    problems.extend(filled_values_lost(snapshot, &plan.options));
    problems.extend(memberships_lost(snapshot, &plan.options));
    problems.extend(restore::findings(snapshot, &plan.options));
    problems
}

/// An error for each namespace that does not exist, at the first object that names it.
fn missing_namespaces(snapshot: &Snapshot) -> Vec<Problem> {
    let mut users = BTreeMap::new();
    for entry in &snapshot.entries {
        if let Some(name) = &entry.target.namespace
            && snapshot.missing_namespaces.contains(name)
        {
            let (_first, count) = users.entry(name).or_insert((&entry.object, 0));
            *count += 1;
        }
    }
    let problems = users.into_iter().map(|(name, (first, count))| {
        let users = counted(count, "object");
        let cause = format!(
            "neither the cluster nor the input has the namespace \"{name}\", named by \
             {users}"
        );
        let hint = format!(
            "add the Namespace to the input, add --create-namespace, or run: kubectl \
             create namespace {name}"
        );
        first
            .cannot(Severity::BadInput, "apply")
            .cause(cause)
            .hint(hint)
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
            if let Some(objection) = stateful_set::objection_to_recreation(manifest, &live) {
                problems.push(objection.while_trying_to("recreate", &manifest.subject()));
            }
            problems.extend(stateful_set::unadopted_pods(manifest, &live));
        } else {
            let writing = entry.writing(&options.writing);
            if let Some(objection) = stateful_set::objection_to_update(manifest, &live, &writing) {
                problems.push(objection.while_trying_to("apply", &manifest.subject()));
            }
        }
    }
    problems
}
