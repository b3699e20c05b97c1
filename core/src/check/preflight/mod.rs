//! `--preflight`: what the server's answers to dry runs and access reviews mean for a run that has
//! written nothing.

pub mod delete;
mod mending;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

pub use self::mending::Pending;
use super::rights;
use super::rights::Right;
use crate::fields::rejection;
use crate::model::access::Access;
use crate::model::api_error::{ApiError, Reason};
use crate::model::kinds::RBAC;
use crate::model::options::{ApplyOptions, Strategy, WriteOptions};
use crate::model::problem::{Problem, Severity, counted};
use crate::plan::references;
use crate::snapshot::trial::{Trial, Validated};
use crate::snapshot::{Entry, Live, Snapshot};

/// Whether the server can say anything about this write before the run has begun.
pub fn can_try(entry: &Entry) -> bool {
    let is_terminating_container = |entry: &Entry| {
        (entry.object.id.is_crd() || entry.object.id.is_namespace()) && entry.live.is_terminating()
    };
    !is_terminating_container(entry) && !entry.needs().any(|need| is_terminating_container(need))
}

/// For each role and binding that the server could not validate: the right to grant it, and the
/// rights that the role grants, which do as well.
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
        // A binding refers to its role. A role refers to nothing, and stands for itself.
        let role = match references::of(&entry.object).first() {
            Some(role) => entries.get(role).copied(),
            None => Some(entry),
        };
        let Some(role) = role else { continue };
        let trial = |entry: &Entry| snapshot.trials.get(&entry.object.id.key());
        let is_validated = match trial(entry) {
            None => true,
            // A binding is validated by its role as the cluster has it now.
            Some(
                Trial::Passed {
                    validated: Validated::ByServer,
                    ..
                }
                | Trial::Replaces,
            ) => {
                right.verb != "bind"
                    || !matches!(trial(role), Some(Trial::Passed { changes: true, .. }))
            }
            Some(_) => false,
        };
        if !is_validated {
            let granted =
                Right::granted_by(&role.object.value(), entry.object.id.namespace.as_ref());
            grants.push((right, granted));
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

/// A refusal, if deleting the binding would take away this user's right to create it again.
/// `reason` is RBAC's account of why the user has one of the [`rights_to_rebind`].
pub fn lockout(binding: &Entry, reason: &str) -> Option<Problem> {
    let id = &binding.object.id;
    let name = match &id.namespace {
        Some(namespace) => format!("{}/{namespace}", id.name),
        None => id.name.clone(),
    };
    if !reason.contains(&format!("by {} \"{name}\"", id.kind)) {
        return None;
    }
    let refusal = binding
        .object
        .cannot(Severity::Refusal, "recreate")
        .cause("this user's right to create it again comes from it")
        .hint("give the new binding another name, or have another user recreate it");
    Some(refusal)
}

/// What stands against an apply, and a note on what could not be judged.
pub fn findings(
    snapshot: &Snapshot,
    options: &ApplyOptions,
    missing: &BTreeSet<Right>,
) -> (Vec<Problem>, Option<String>) {
    let writing = &options.writing;
    let pending = Pending::of(snapshot);
    let mut problems = Vec::new();
    let mut unvalidated = snapshot.unserved.len();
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
            Trial::Irreplaceable(error) | Trial::Rejected(error)
                if is_explained_by(error, missing) =>
            {
                continue;
            }
            Trial::Irreplaceable(error) if !pending.may_fix(entry, error) => {
                Trial::irreplaceable(error, entry, writing)
            }
            // It fails in its turn, and must not keep the other copies from coming back.
            Trial::Rejected(error)
                if entry.object.is_from_backup()
                    && breaks_a_rule(error)
                    && !options.is_preflight_explicit =>
            {
                continue;
            }
            Trial::Rejected(error) if !pending.may_fix(entry, error) => {
                rejection::explain(error.clone(), &entry.object, writing)
            }
            Trial::Stopped(problem) if problem.severity == Severity::Refusal => problem.clone(),
            Trial::Stopped(problem) => Problem {
                severity: Severity::Failure,
                ..problem.clone()
            },
            _ => {
                unvalidated += 1;
                continue;
            }
        };
        problems.push(problem.while_trying_to("apply", &entry.object.subject()));
    }
    problems.extend(rights::lacking(missing));
    if unvalidated == 0 {
        return (problems, None);
    }
    let note = format!(
        "preflight passed; the server can check {} only after earlier ones are applied",
        counted(unvalidated, "object")
    );
    (problems, Some(note))
}

fn breaks_a_rule(error: &ApiError) -> bool {
    matches!(
        error.reason,
        Reason::Invalid | Reason::Denied | Reason::Constrained
    )
}

/// Whether the error only repeats what the list of missing rights says.
fn is_explained_by(error: &ApiError, missing: &BTreeSet<Right>) -> bool {
    error.is_rbac_denial() && !missing.is_empty()
}
