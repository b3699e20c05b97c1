//! What stands against an apply of copies from a backup, and what it will not bring back.

use std::collections::{BTreeMap, HashSet};

use crate::input::bundle::BACKUP_MARK;
use crate::model::annotations::{PARENT_ID, PART_OF};
use crate::model::json::Json;
use crate::model::options::{ApplyOptions, Strategy};
use crate::model::problem::{Problem, Sample, Severity};
use crate::snapshot::{Entry, Snapshot};

/// The errors and warnings about the input's copies from a backup, if it has any.
pub fn findings(snapshot: &Snapshot, options: &ApplyOptions) -> Vec<Problem> {
    let copies = Vec::from_iter(
        snapshot
            .entries
            .iter()
            .map(|entry| &**entry)
            .filter(|entry| entry.object.is_from_backup()),
    );
    let Some(first) = copies.first() else {
        return Vec::new();
    };
    let refusal = |flag: &str, why: &str| {
        let hint = format!(
            "restore it without {flag}; a copy that joins a release's files must lose \
             its line `{BACKUP_MARK}…`"
        );
        first
            .object
            .cannot(Severity::BadInput, "restore")
            .cause(format!("it is from a backup, and {why}"))
            .hint(hint)
    };
    let mut problems = unbound_claims(&copies);
    if options.prune.is_some() {
        problems.push(refusal("--prune", "a backup holds only what changed"));
    }
    if options.writing.strategy != Strategy::ServerSide {
        problems.push(refusal(
            "--strategy",
            "only a server-side apply can give its fields back to their owners",
        ));
    }
    if options.writing.set_id.is_none() {
        problems.extend(unrecorded_member(&copies));
    }
    problems
}

/// Says what the copies hold that a restore does not put back, if they hold any such thing.
pub fn not_put_back(snapshot: &Snapshot) -> Option<String> {
    let mut holders = BTreeMap::<_, Sample>::new();
    for entry in &snapshot.entries {
        for part in &entry.not_restored {
            holders.entry(part).or_default().add(&entry.object.id);
        }
    }
    let parts = Vec::from_iter(
        holders
            .iter()
            .map(|(part, holders)| format!("{part} ({holders})")),
    );
    if parts.is_empty() {
        return None;
    }
    Some(format!("saved and not put back: {}", parts.join("; ")))
}

/// Warns of each claim that may not bind again. A volume that outlived its claim still names the
/// old one's UID.
fn unbound_claims(copies: &[&Entry]) -> Vec<Problem> {
    let of_kind = |kind| {
        copies
            .iter()
            .filter(move |entry| entry.object.id.is("", kind))
    };
    let volumes =
        HashSet::<_>::from_iter(of_kind("PersistentVolume").map(|entry| &*entry.object.id.name));
    let mut warnings = Vec::new();
    for claim in of_kind("PersistentVolumeClaim") {
        if claim.live.exists() {
            continue;
        }
        let value = claim.object.value();
        let volume = value["spec"]["volumeName"].text();
        if volume.is_empty() || volumes.contains(volume) {
            continue;
        }
        let hint = "if that is Released, remove the uid from its spec.claimRef; if it is gone, \
            so is its data";
        let warning = claim
            .object
            .warning("binds again only if its volume is free");
        warnings.push(
            warning
                .cause(format!("it names the volume {volume}"))
                .hint(hint),
        );
    }
    warnings
}

/// Warns of the first new copy that was a member of a set whose parent is not restored. A set finds
/// its members only among the kinds and namespaces that its parent lists.
fn unrecorded_member(copies: &[&Entry]) -> Option<Problem> {
    let parents = HashSet::<_>::from_iter(
        copies
            .iter()
            .filter_map(|entry| entry.object.label(PARENT_ID)),
    );
    let mut new = copies.iter().filter(|entry| !entry.live.exists());
    let member = new.find(|entry| {
        entry
            .object
            .label(PART_OF)
            .is_some_and(|id| !parents.contains(&id))
    })?;
    let warning = member
        .object
        .warning("was a member of a set, whose record may no longer list its kind");
    Some(warning.hint(
        "restore with that set's --applyset, or its prunes and its delete may pass over the object",
    ))
}
