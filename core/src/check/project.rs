//! The findings that only a project can have.

use std::collections::{BTreeSet, HashSet};

use crate::input::applyset::ApplySet;
use crate::model::annotations::PART_OF;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity, counted};
use crate::observed::roster::Roster;
use crate::observed::set_record::Parent;
use crate::snapshot::Snapshot;

/// The warning for a set whose bundle has left the file. It offers the command that deletes the set only
/// where that is known to delete nothing that the project still holds, as it would after a rename.
pub fn retired(
    set: &ApplySet,
    parent: &Parent,
    snapshot: &Snapshot,
    selection: &Selection,
) -> Problem {
    let (name, namespace) = (set.name(), set.namespace());
    let title =
        format!("the set {name} in {namespace} is not in the project file, and is not deleted");
    let warning = Problem::new(Severity::Warning, title);
    if selection.unselected().next().is_some() {
        return warning.hint("a run without --bundle says how to delete it");
    }
    let mut moving = 0;
    for live in snapshot
        .entries
        .iter()
        .filter_map(|entry| entry.live.metadata())
    {
        if live.labels.unwrap_or_default().get(PART_OF) == Some(&set.id) {
            moving += 1;
        }
    }
    if moving > 0 {
        let cause = format!(
            "the project holds {} of that set",
            counted(moving, "member")
        );
        let hint = "once they have moved, run this again to see how to delete the set";
        return warning.cause(cause).hint(hint);
    }
    let mut command =
        format!("kubectl applycrd delete --applyset {name} --applyset-namespace {namespace}");
    let spared = kinds_in_use(parent, snapshot);
    for kind in parent.record.kinds.intersection(&spared) {
        command += &format!(" --skip-kind {kind}");
    }
    warning.hint(format!("to delete it, run: {command}"))
}

/// The kinds of those members that the project may still need: what a bundle skips, and so has not read, and
/// the Namespaces and CRDs that hold its objects.
fn kinds_in_use(parent: &Parent, snapshot: &Snapshot) -> BTreeSet<String> {
    let mut kinds =
        BTreeSet::from_iter(snapshot.skipped.iter().map(|object| object.id.group_kind()));
    let mut containers = HashSet::new();
    for entry in &snapshot.entries {
        containers.insert(entry.target.resource.name());
        containers.extend(entry.target.namespace.clone());
    }
    for member in parent.record.last_run.roster.iter().flat_map(Roster::ids) {
        if (member.is_namespace() || member.is_crd()) && containers.contains(&member.name) {
            kinds.insert(member.group_kind());
        }
    }
    kinds
}

/// The error for the first object whose kind is not served yet, if a later bundle would have to go before it.
/// Such objects are applied last of all.
pub(super) fn late_kind_before_others(snapshot: &Snapshot) -> Option<Problem> {
    let entries = snapshot.entries.iter().map(|entry| &entry.object);
    let unserved = snapshot.unserved.iter().map(|unserved| &unserved.object);
    let bundles = entries
        .chain(unserved.clone())
        .filter_map(|object| object.place.bundle.as_ref());
    let last = bundles.max_by_key(|bundle| bundle.index)?;
    for object in unserved {
        if let Some(bundle) = &object.place.bundle
            && bundle.index < last.index
        {
            let cause = format!(
                "its kind is not served yet, and only the last bundle ({}) can wait for a kind",
                last.name
            );
            let hint = format!(
                "put {0} last, or first run the bundles up to {0} with --bundle",
                bundle.name
            );
            return Some(
                object
                    .cannot(Severity::BadInput, "apply")
                    .cause(cause)
                    .hint(hint),
            );
        }
    }
    None
}
