//! `--prune` and `delete --applyset`: from a set's members to the candidates for deletion, and to
//! the set's next record.

use std::collections::{HashMap, HashSet};

use super::{DeleteSnapshot, SetEnd, Snapshot};
use crate::input::applyset::ApplySet;
use crate::input::bundle::ObjectFilter;
use crate::input::resolve::namespaces::placed;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Subject};
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};
use crate::observed::members::{Member, PruneCandidates};
use crate::observed::set_record::{Joining, Parent, Record};

/// The cascade of the prune that follows the apply of `snapshot`, before anything is read for it.
pub fn cascade(
    snapshot: &Snapshot,
    joining: &Joining,
    members: Vec<Member>,
    selection: &Selection,
) -> Result<(Cascade, PruneCandidates), Problem> {
    let mut cascade = Cascade {
        override_namespace: selection.override_namespace.clone(),
        ..Cascade::new(Purpose::Prune)
    };
    let parent = &joining.set.parent;
    cascade.remaining.push(Remaining {
        subject: Subject {
            id: parent.id(),
            place: None,
        },
        resource: Some(parent.resource.clone()),
        relations: Default::default(),
        live: None,
    });
    for entry in &snapshot.entries {
        let id = entry.object.id.clone();
        let resource = Some(entry.target.resource.clone());
        cascade.remaining.push(Remaining {
            live: entry.live_object(),
            ..Remaining::of_manifest(&entry.object, id, resource)
        });
    }
    let unserved = snapshot.unserved.iter().map(|unserved| &unserved.object);
    for object in snapshot.skipped.iter().chain(unserved) {
        let id = placed(&object.id, selection);
        cascade
            .remaining
            .push(Remaining::of_manifest(object, id, None));
    }
    // Flags that leave no object say nothing about what should remain.
    let choice = ObjectFilter::new(selection)?;
    let has_objects = snapshot.entries.iter().any(|entry| !entry.is_implied);
    let members = PruneCandidates::of(
        members,
        &mut cascade.remaining,
        if has_objects { Some(&choice) } else { None },
    );
    cascade.candidates.extend(
        members
            .leaving
            .iter()
            .map(|live| Candidate::unnamed(live.clone(), Origin::Member)),
    );
    Ok((cascade, members))
}

/// What the parent lists after the prune, beside the candidates that turn out to stay.
pub fn narrowed_record(joining: &Joining, members: &PruneCandidates) -> Record {
    let mut record = Record {
        managers: joining.superset().managers,
        ..joining.input.clone()
    };
    for live in &members.staying {
        record.add(&live.target.id());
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

/// For `delete --applyset`: makes the set's members the candidates, in place of the input's
/// objects, which must be among them. Returns a warning for each that is not. `choice` says which
/// members the flags select.
pub fn take_members(
    snapshot: &mut DeleteSnapshot,
    cascade: &mut Cascade,
    (set, parent): (ApplySet, Option<Parent>),
    members: Vec<Member>,
    choice: &ObjectFilter,
) -> Vec<Problem> {
    snapshot
        .entries
        .retain(|(_, live)| !matches!(live, Ok(Some(_))));
    let uids = HashSet::<_>::from_iter(members.iter().map(|member| &member.live.uid));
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
    let members = PruneCandidates::of(members, &mut cascade.remaining, Some(choice));
    for live in members.leaving {
        let subject = named.remove(&live.uid).unwrap_or_else(|| live.subject());
        cascade
            .candidates
            .push(Candidate::new(live, subject, Origin::Member));
    }
    snapshot.released = members.marked;
    snapshot.set_end = Some(match parent {
        None => SetEnd::Absent(set),
        Some(parent) if members.staying.is_empty() => {
            cascade
                .candidates
                .push(Candidate::unnamed(parent.live.clone(), Origin::Parent));
            SetEnd::Delete(parent.live)
        }
        Some(parent) => {
            cascade.remaining.push(Remaining::of_live(parent.live));
            SetEnd::Keep(set)
        }
    });
    warnings
}
