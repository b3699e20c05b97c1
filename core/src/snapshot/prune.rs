//! `--prune` and `delete --applyset`: from a set's members to the candidates for deletion, and to the set's next record.

use super::Snapshot;
use crate::input::bundle::Choice;
use crate::input::resolve::namespaces::placed;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Subject};
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};
use crate::observed::members::{Member, PruneCandidates};
use crate::observed::set_record::{Joining, Record};

/// The cascade of the prune that follows the apply of `snapshot`, before anything is read for it.
pub fn cascade(
    snapshot: &Snapshot,
    joining: &Joining,
    members: Vec<Member>,
    selection: &Selection,
) -> Result<(Cascade, PruneCandidates), Problem> {
    let mut cascade =
        Cascade { override_namespace: selection.override_namespace.clone(), ..Cascade::new(Purpose::Prune) };
    let parent = &joining.set.parent;
    cascade.remaining.push(Remaining {
        subject: Subject { id: parent.id(), place: None },
        resource: Some(parent.resource.clone()),
        relations: Default::default(),
        live: None,
    });
    for entry in &snapshot.entries {
        let (id, resource) = (entry.object.id.clone(), Some(entry.target.resource.clone()));
        cascade
            .remaining
            .push(Remaining { live: entry.live_object(), ..Remaining::of_manifest(&entry.object, id, resource) });
    }
    for object in snapshot.skipped.iter().chain(snapshot.unserved.iter().map(|one| &one.object)) {
        cascade.remaining.push(Remaining::of_manifest(object, placed(&object.id, selection), None));
    }
    // Flags that leave no object say nothing about what should remain.
    let choice = Choice::new(selection)?;
    let has_objects = snapshot.entries.iter().any(|entry| !entry.is_implied);
    let members = PruneCandidates::of(members, &mut cascade.remaining, if has_objects { Some(&choice) } else { None });
    cascade.candidates.extend(members.leaving.iter().map(|live| Candidate::unnamed(live.clone(), Origin::Member)));
    Ok((cascade, members))
}

/// What the parent lists after the prune, beside the candidates that turn out to stay.
pub fn narrowed_record(joining: &Joining, members: &PruneCandidates) -> Record {
    let mut record = Record { managers: joining.superset().managers, ..joining.input.clone() };
    for live in &members.staying {
        record.add(&live.target.id());
    }
    record
}

/// Points a member at a version that is still served after the apply, which may retire the one that it was listed at.
pub fn follow_upgrade(member: &mut LiveObject, snapshot: &Snapshot) {
    let resource = &member.target.resource;
    let Some(crd) = snapshot.crd(resource).and_then(|entry| entry.object.defines.as_deref()) else { return };
    if !crd.serves(&resource.api.version)
        && let Some(version) = crd.readable()
    {
        member.target.resource = crd.resource(version);
    }
}
