//! What stands against an apply of copies from a backup, and what it will not bring back.

use std::collections::HashSet;

use crate::applyset::{PARENT_ID, PART_OF};
use crate::backup::MARK;
use crate::json::Json;
use crate::options::{Strategy, Writing};
use crate::problem::{Problem, Severity};
use crate::snapshot::{Entry, Live, Snapshot};

pub fn findings(snapshot: &Snapshot, writing: &Writing) -> Vec<Problem> {
    let copies = Vec::from_iter(snapshot.entries.iter().map(|entry| &**entry).filter(|entry| entry.object.is_copy()));
    let mut problems = unbound_claims(&copies);
    let conflicts = [
        (writing.prune.is_some(), "--prune", "a backup holds only what changed"),
        (
            writing.strategy != Strategy::ServerSide,
            "--strategy",
            "only a server-side apply can give its fields back to their owners",
        ),
    ];
    for (_, flag, why) in conflicts.into_iter().filter(|(is_given, ..)| *is_given) {
        let hint = format!("restore it without {flag}; to make a copy part of a release, remove its line `{MARK}…`");
        let refusal = |copy: &&Entry| {
            copy.object.cannot(Severity::BadInput, "restore").cause(format!("it is from a backup, and {why}"))
        };
        problems.extend(copies.first().map(|copy| refusal(copy).hint(hint)));
    }
    if writing.set_id.is_none() {
        problems.extend(unrecorded_member(&copies));
    }
    problems
}

/// A volume that outlived its claim still names the old one's UID.
fn unbound_claims(copies: &[&Entry]) -> Vec<Problem> {
    let of_kind = |kind| copies.iter().filter(move |entry| entry.object.id.is("", kind));
    let volumes = HashSet::<_>::from_iter(of_kind("PersistentVolume").map(|entry| &*entry.object.id.name));
    let warning = |Entry { object, .. }: &&Entry| {
        let value = object.value();
        let volume =
            Some(value["spec"]["volumeName"].text()).filter(|name| !name.is_empty() && !volumes.contains(name))?;
        let hint = "if that is Released, remove the uid from its spec.claimRef; if it is gone, so is its data";
        Some(
            object
                .warning("binds again only if its volume is free")
                .cause(format!("it names the volume {volume}"))
                .hint(hint),
        )
    };
    let is_new = |entry: &&&Entry| !matches!(entry.live, Live::Present(_) | Live::Settled(_));
    of_kind("PersistentVolumeClaim").filter(is_new).filter_map(warning).collect()
}

/// A set finds its members only among the kinds and namespaces that its parent lists.
fn unrecorded_member(copies: &[&Entry]) -> Option<Problem> {
    let label = |entry: &Entry, key: &str| {
        entry
            .object
            .mentions(key)
            .then(|| entry.object.value()["metadata"]["labels"][key].as_str().map(str::to_owned))?
    };
    let parents = HashSet::<_>::from_iter(copies.iter().filter_map(|entry| label(entry, PARENT_ID)));
    let is_new = |entry: &&&Entry| !matches!(entry.live, Live::Present(_) | Live::Settled(_));
    let member =
        copies.iter().filter(is_new).find(|entry| label(entry, PART_OF).is_some_and(|id| !parents.contains(&id)))?;
    let warning = member.object.warning("was a member of a set, whose record may no longer list its kind");
    Some(warning.hint("restore with that set's --applyset, or its prunes and its delete may pass over the object"))
}
