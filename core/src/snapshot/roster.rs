//! Which objects a set should have after an apply.

use std::collections::HashSet;

use super::{DeleteSnapshot, Snapshot};
use crate::model::options::{Selection, Strategy, WriteOptions};
use crate::observed::roster::Roster;
use crate::observed::set_record::Joining;

/// The roster after the apply of the input that `part` selects. Only a prune that sees the whole set starts it
/// anew. Any other run adds to it, since its input may be one file or a backup.
pub fn after_apply(
    joining: &Joining,
    part: &Selection,
    snapshot: &Snapshot,
    prune: Option<&DeleteSnapshot>,
    writing: &WriteOptions,
) -> Option<Roster> {
    let mut ids = snapshot.ids(part);
    // These are members only if they were before.
    let mut not_joining = HashSet::new();
    let mut leaving = HashSet::new();
    for entry in &snapshot.entries {
        let key = entry.object.id.key();
        let stays_outside = writing.strategy == Strategy::Create && entry.live.exists();
        let is_other_bundles = entry.object.place.bundle != part.bundle && !entry.is_implied;
        // A Job with a time to live is deleted once it has finished.
        if is_other_bundles || entry.watched().expires {
            leaving.insert(key);
        } else if stays_outside || !entry.joins_set() {
            not_joining.insert(key);
        }
    }
    ids.retain(|id| !not_joining.contains(&id.key()));

    let has_filter = part.selector.is_some() || part.only_crds || !part.skip_kinds.is_empty();
    let former = joining
        .parent
        .as_ref()
        .and_then(|parent| parent.record.last_run.roster.as_ref());
    for id in former.map(Roster::ids).unwrap_or_default() {
        if prune.is_none() || has_filter || not_joining.contains(&id.key()) {
            ids.push(id);
        }
    }
    if let Some(prune) = prune {
        let pruned = prune.deletes.not_kept().map(|candidate| &candidate.live);
        leaving.extend(
            pruned
                .chain(&prune.released)
                .map(|live| live.target.id().key()),
        );
    }
    Roster::of(ids.iter().filter(|id| !leaving.contains(&id.key())))
}
