//! `--prune` and `delete --applyset`: from a set's members to the candidates for deletion, and to
//! the set's next record.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::{DeleteSnapshot, SetEnd, Snapshot};
use crate::input::applyset::ApplySet;
use crate::input::bundle::ObjectFilter;
use crate::input::resolve::namespaces::placed;
use crate::model::options::{Selection, Strategy, WriteOptions};
use crate::model::problem::{Problem, Subject};
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};
use crate::observed::members::{Member, PruneCandidates};
use crate::observed::set_record::{Joining, Parent, Record};

/// The cascade of the prune that follows the apply of `snapshot`, with all that must outlast it and no
/// candidates yet.
pub fn cascade(snapshot: &Snapshot, sets: &[Joining], selection: &Selection) -> Cascade {
    let mut cascade = Cascade {
        override_namespace: selection.override_namespace.clone(),
        ..Cascade::new(Purpose::Prune)
    };
    for Joining { set, .. } in sets {
        cascade.remaining.push(Remaining {
            subject: set.subject(),
            resource: Some(set.parent.resource.clone()),
            relations: Default::default(),
            live: None,
        });
    }
    for entry in &snapshot.entries {
        let id = entry.object.id.clone();
        let resource = Some(entry.target.resource.clone());
        cascade.remaining.push(Remaining {
            live: entry.live_object(),
            ..Remaining::of_manifest(&entry.object, id, resource)
        });
    }
    let unserved = snapshot.unserved.iter().map(|unserved| &unserved.object);
    for object in snapshot
        .skipped
        .iter()
        .chain(&snapshot.unselected)
        .chain(unserved)
    {
        let id = placed(object, selection);
        cascade
            .remaining
            .push(Remaining::of_manifest(object, id, None));
    }
    cascade
}

/// Adds as candidates those of one set's members that no bundle holds. `part` is the selection of its input.
pub fn add_members(
    cascade: &mut Cascade,
    snapshot: &Snapshot,
    members: Vec<Member>,
    part: &Selection,
) -> Result<PruneCandidates, Problem> {
    // Flags that leave no object say nothing about what should remain.
    let choice = ObjectFilter::new(part)?;
    let has_objects = snapshot
        .entries
        .iter()
        .any(|entry| !entry.is_implied && entry.object.place.bundle == part.bundle);
    let members = PruneCandidates::of(
        members,
        &mut cascade.remaining,
        has_objects.then_some(&choice),
    );
    for live in &members.leaving {
        cascade
            .candidates
            .push(Candidate::unnamed(live.clone(), Origin::Member));
    }
    Ok(members)
}

/// What the parent lists after the prune, beside the candidates that turn out to stay.
pub fn narrowed_record(
    joining: &Joining,
    members: &PruneCandidates,
    snapshot: &Snapshot,
    writing: &WriteOptions,
) -> Record {
    let mut record = Record {
        managers: joining.superset().managers,
        ..joining.input.clone()
    };
    // What the run writes is in this record already, or has moved to another bundle's set.
    let mut written = HashSet::new();
    if writing.strategy != Strategy::Create {
        written.extend(
            snapshot
                .entries
                .iter()
                .filter(|entry| entry.joins_set())
                .map(|entry| entry.object.id.key()),
        );
    }
    for id in members.staying.iter().map(|live| live.target.id()) {
        if !written.contains(&id.key()) {
            record.add(&id);
        }
    }
    record
}

/// Points a member at a version that is still served after the apply, which may retire the one that
/// it was listed at.
pub fn follow_upgrade(member: &mut LiveObject, snapshot: &Snapshot) {
    let resource = &member.target.resource;
    let Some(crd) = snapshot
        .crd(resource)
        .and_then(|entry| entry.object.defines.as_deref())
    else {
        return;
    };
    if !crd.serves(&resource.api.version)
        && let Some(version) = crd.readable_version()
    {
        member.target.resource = crd.resource(version);
    }
}

/// For `delete --applyset`: takes the input's objects out of the candidates, since only members are
/// deleted. Returns those that are members, by UID, and a warning for each that is not.
pub fn take_named<'a>(
    snapshot: &mut DeleteSnapshot,
    cascade: &mut Cascade,
    members: impl Iterator<Item = &'a Member>,
) -> (HashMap<String, Subject>, Vec<Problem>) {
    snapshot
        .entries
        .retain(|(_, live)| !matches!(live, Ok(Some(_))));
    let uids = HashSet::<_>::from_iter(members.map(|member| &member.live.uid));
    let mut named = HashMap::new();
    let mut warnings = Vec::new();
    for Candidate { live, subject, .. } in std::mem::take(&mut cascade.candidates) {
        if uids.contains(&live.uid) {
            named.insert(live.uid, subject);
        } else {
            let hint = match live.set {
                Some(_) => "it has the label of a set, and goes with that set's prune or delete",
                None => {
                    "to delete it, give delete a file that holds nothing else, and no --applyset"
                }
            };
            warnings.push(
                subject
                    .warning("is not a member of the set, and is left alone")
                    .hint(hint),
            );
            cascade.remaining.push(Remaining {
                subject,
                ..Remaining::of_live(live)
            });
        }
    }
    (named, warnings)
}

/// For `delete --applyset`: makes one set's members candidates, and its parent too if none stays. `named`
/// is from [`take_named`].
pub fn take_members(
    snapshot: &mut DeleteSnapshot,
    cascade: &mut Cascade,
    (set, parent): (ApplySet, Option<Parent>),
    members: PruneCandidates,
    named: &mut HashMap<String, Subject>,
) {
    for live in members.leaving {
        let subject = named.remove(&live.uid).unwrap_or_else(|| live.subject());
        cascade
            .candidates
            .push(Candidate::new(live, subject, Origin::Member));
    }
    snapshot.released.extend(members.marked);
    snapshot.set_ends.push(match parent {
        None => SetEnd::Absent(set),
        Some(parent) if members.staying.is_empty() => {
            cascade
                .candidates
                .push(Candidate::unnamed(parent.live.clone(), Origin::Parent));
            SetEnd::Delete(set, Rc::new(parent.live))
        }
        Some(parent) => {
            cascade.remaining.push(Remaining::of_live(parent.live));
            SetEnd::Keep(set)
        }
    });
}
