//! `--preflight`: what the server's answers to dry runs and access reviews mean for a run that has written nothing.

pub mod delete;
mod mending;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

pub use self::mending::Pending;
use super::rights;
use super::rights::Right;
use crate::fields::rejection;
use crate::model::access::Access;
use crate::model::api_error::ApiError;
use crate::model::kinds::RBAC;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Severity, counted};
use crate::plan::references;
use crate::snapshot::trial::{Trial, Validated};
use crate::snapshot::{Entry, Live, Snapshot};

/// Whether the server can say anything about this write before the run has begun.
pub fn can_try(entry: &Entry) -> bool {
    let is_waited_out = |entry: &Entry| {
        (entry.object.id.is_crd() || entry.object.id.is_namespace()) && entry.live.is_terminating()
    };
    !is_waited_out(entry) && !entry.needs().any(|need| is_waited_out(need))
}

/// For each role and binding that the server could not validated: the right to grant it, and the rights that do as well.
pub fn grants(snapshot: &Snapshot, writing: &WriteOptions) -> Vec<(Right, BTreeSet<Right>)> {
    let entries: HashMap<_, _> = snapshot
        .entries
        .iter()
        .map(|entry| (entry.object.id.key(), entry))
        .collect();
    let mut grants = Vec::new();
    for entry in &snapshot.entries {
        let posts = writing.strategy != Strategy::ServerSide && matches!(entry.live, Live::Absent);
        let Some(right) = Right::to_grant(entry, posts) else {
            continue;
        };
        let role = references::of(&entry.object)
            .first()
            .map_or(Some(entry), |role| entries.get(role).copied());
        let trial = |entry: &Entry| snapshot.trials.get(&entry.object.id.key());
        let is_judged = match trial(entry) {
            None => true,
            // A binding is judged by its role as the cluster has it now.
            Some(
                Trial::Passed {
                    validated: Validated::ByServer,
                    ..
                }
                | Trial::Replaces,
            ) => {
                right.verb != "bind"
                    || !matches!(
                        role.and_then(|role| trial(role)),
                        Some(Trial::Passed { changes: true, .. })
                    )
            }
            Some(_) => false,
        };
        if let (Some(role), false) = (role, is_judged) {
            grants.push((
                right,
                Right::granted_by(&role.object.value(), entry.object.id.namespace.as_ref()),
            ));
        }
    }
    grants
}

/// For each binding that is recreated, the rights that must outlast the old one.
pub fn rights_to_rebind<'a>(
    snapshot: &'a Snapshot,
    writing: &WriteOptions,
) -> Vec<(&'a Entry, Right)> {
    let is_due = |entry: &&Rc<Entry>| {
        entry.object.id.group() == RBAC && snapshot.replaced.contains_key(&entry.object.id.key())
    };
    let mut rights = Vec::new();
    for entry in snapshot.entries.iter().filter(is_due) {
        let write = Access::write(&entry.target, writing.strategy);
        rights.extend(
            Right::of(&write, false)
                .chain(Right::to_grant(entry, false))
                .map(|right| (&**entry, right)),
        );
    }
    rights
}

/// `reason` is RBAC's account of why the user has one of those rights.
pub fn lockout(binding: &Entry, reason: &str) -> Option<Problem> {
    let id = &binding.object.id;
    let name = id.namespace.as_ref().map_or(id.name.clone(), |namespace| {
        format!("{}/{namespace}", id.name)
    });
    let refusal = binding
        .object
        .cannot(Severity::Refusal, "recreate")
        .cause("this user's right to create it again comes from it");
    reason
        .contains(&format!("by {} \"{name}\"", id.kind))
        .then(|| {
            refusal.hint("give the new binding another name, or have another user recreate it")
        })
}

/// What stands against an apply, and a note on what could not be judged.
pub fn findings(
    snapshot: &Snapshot,
    writing: &WriteOptions,
    missing: &BTreeSet<Right>,
) -> (Vec<Problem>, Option<String>) {
    let (pending, mut problems, mut unjudged) =
        (Pending::of(snapshot), Vec::new(), snapshot.unserved.len());
    for entry in &snapshot.entries {
        let Some(trial) = snapshot.trials.get(&entry.object.id.key()) else {
            continue;
        };
        let problem = match trial {
            Trial::Passed {
                validated: Validated::ByServer,
                ..
            }
            | Trial::Replaces => continue,
            Trial::Irreplaceable(error) | Trial::Rejected(error) if is_told(error, missing) => {
                continue;
            }
            Trial::Irreplaceable(error) if !pending.may_mend(entry, error) => {
                Trial::irreplaceable(error, entry, writing)
            }
            Trial::Rejected(error) if !pending.may_mend(entry, error) => {
                rejection::explain(error.clone(), &entry.object, writing)
            }
            Trial::Stopped(problem) if problem.severity == Severity::Refusal => problem.clone(),
            Trial::Stopped(problem) => Problem {
                severity: Severity::Failure,
                ..problem.clone()
            },
            _ => {
                unjudged += 1;
                continue;
            }
        };
        problems.push(problem.stopping("apply", &entry.object.subject()));
    }
    problems.extend(rights::lacking(missing));
    let note = format!(
        "preflight: the server cannot validated {} before the rest is applied",
        counted(unjudged, "object")
    );
    (problems, (unjudged > 0).then_some(note))
}

/// Whether the list of missing rights says it already.
fn is_told(error: &ApiError, missing: &BTreeSet<Right>) -> bool {
    error.is_about_rights() && !missing.is_empty()
}
