//! When each object of a project is applied: in the turn of its bundle, unless an earlier one needs it.

use std::collections::HashMap;

use super::{Entry, Live, Snapshot};
use crate::input::applyset::ApplySet;
use crate::model::problem::{Problem, Severity};

/// Moves each Namespace that does not exist yet to the turn of the first bundle that needs it. The
/// Namespace of the sets' parents is written with the first bundle that the run is for.
pub fn advance_namespaces(leading: &mut [Entry], others: &[Entry], set: Option<&ApplySet>) {
    let mut first_use = HashMap::new();
    first_use.extend(set.map(|set| (set.namespace(), 0)));
    for entry in others {
        if let Some(namespace) = entry.target.namespace.as_deref() {
            let first = first_use.entry(namespace).or_insert(entry.turn);
            *first = entry.turn.min(*first);
        }
    }
    let first_turn = leading.iter().chain(others).map(|entry| entry.turn).min();
    for entry in leading {
        if entry.object.id.is_namespace()
            && !entry.live.exists()
            && let Some(needed) = first_use.get(entry.object.id.name.as_str())
        {
            entry.turn = entry.turn.min(*needed).max(first_turn.unwrap_or(0));
        }
    }
}

/// The error for an object whose CRD does not exist yet, and comes only with a later bundle.
pub fn before_its_crd(snapshot: &Snapshot, entry: &Entry) -> Option<Problem> {
    let crd = snapshot.crd(&entry.target.resource)?;
    if crd.turn <= entry.turn || !matches!(crd.live, Live::Absent) {
        return None;
    }
    let later = &crd.object.place.bundle.as_ref()?.name;
    let problem = entry.object.cannot(Severity::BadInput, "apply");
    Some(
        problem
            .cause(format!(
                "its CRD comes only with the later bundle {later}, at {}",
                crd.object.place
            ))
            .hint(format!("put {later} earlier in the project file")),
    )
}
