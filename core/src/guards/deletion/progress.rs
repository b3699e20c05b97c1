//! Follows a run's deletes, and makes the cascade for the look that comes just before each of them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::{Judged, is_always_listed};
use crate::input::applyset::ApplySet;
use crate::model::identity::Identity;
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Cascade, Origin, Remaining, Surroundings};

/// With more deletes than this to come, a look for each few would take time that grows with the
/// square of their number.
const BULK: usize = 200;
/// In bulk, lists are reused for this many times as long as they took. Looking then takes a fifth
/// of the run at most.
const BULK_REUSE: u32 = 4;
/// The kinds that hold no data are listed again after this long, or after ten times as long as that
/// took.
const ALL_KINDS_REUSE: Duration = Duration::from_secs(5);

/// When some lists were taken.
#[derive(Debug, Clone, Copy)]
pub struct Age {
    /// The time since they ended.
    pub since: Duration,
    /// How long they took.
    pub took: Duration,
}

/// Which lists a look takes over from the one before it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reuse {
    /// It lists every kind.
    Nothing,
    /// Those of the kinds that hold no data, which are many.
    AllButDataKinds,
    /// All, but for the contents of CRDs and Namespaces.
    AllLists,
}

/// Which of a plan's candidates are deleted, spared, or still to come.
pub struct Progress<'a> {
    planned: &'a Judged,
    /// By UID.
    pending: BTreeMap<String, Candidate>,
    /// The UIDs of the CRDs and Namespaces whose turn has come.
    due_containers: HashSet<String>,
    deleted: Vec<LiveObject>,
    spared: Vec<Candidate>,
}

impl<'a> Progress<'a> {
    /// Before the first delete.
    pub fn new(planned: &'a Judged) -> Self {
        let Judged {
            cascade, verdict, ..
        } = planned;
        let instances = verdict
            .other_instances
            .iter()
            .map(|live| Candidate::unnamed(live.clone(), Origin::Instance));
        let all = cascade.candidates.iter().cloned().chain(instances);
        let (spared, pending): (Vec<_>, Vec<_>) =
            all.partition(|candidate| verdict.stays(&candidate.live));
        Self {
            planned,
            pending: pending
                .into_iter()
                .map(|candidate| (candidate.live.uid.clone(), candidate))
                .collect(),
            due_containers: HashSet::new(),
            deleted: Vec::new(),
            spared,
        }
    }

    /// Notes that the turn of an object has come. A CRD or a Namespace is looked into only from
    /// then on.
    pub fn start_turn(&mut self, object: &LiveObject) {
        if object.is_container() {
            self.due_containers.insert(object.uid.clone());
            // Containers go last. Whatever else is still pending by then was blocked by a failure.
            let is_blocked = |_: &String, one: &mut Candidate| {
                !one.live.is_container() && one.origin != Origin::Parent
            };
            self.spared.extend(
                self.pending
                    .extract_if(.., is_blocked)
                    .map(|(_, candidate)| candidate),
            );
        }
    }

    /// Takes in a new read of a candidate. Returns whether that differs from what the looks so far
    /// have judged.
    pub fn update(&mut self, live: LiveObject) -> bool {
        let Some(candidate) = self.pending.get_mut(&live.uid) else {
            return false;
        };
        let has_changed = candidate.live != live;
        candidate.live = live;
        has_changed
    }

    /// Notes that the object is deleted, or was found to be gone.
    pub fn deleted(&mut self, object: &LiveObject) {
        self.deleted.extend(
            self.pending
                .remove(&object.uid)
                .map(|candidate| candidate.live),
        );
    }

    /// Notes that the object stays after all.
    pub fn spare(&mut self, object: &LiveObject) {
        self.spared.extend(self.pending.remove(&object.uid));
    }

    /// The members of this set that the judge has kept, or whose delete has failed.
    pub fn spared_members(&self, set_id: &str) -> Vec<Identity> {
        let members = self.spared.iter().filter(|candidate| {
            candidate.origin == Origin::Member && candidate.planned_set.as_deref() == Some(set_id)
        });
        members
            .map(|candidate| candidate.live.target.id())
            .collect()
    }

    /// What the next look may take over, given the ages of the last lists of the kinds that hold
    /// data and of all kinds.
    pub fn reuse(&self, data_kinds: Age, all_kinds: Age) -> Reuse {
        if self.pending.len() > BULK && data_kinds.since < data_kinds.took * BULK_REUSE {
            Reuse::AllLists
        } else if all_kinds.since <= ALL_KINDS_REUSE.max(all_kinds.took * 10) {
            Reuse::AllButDataKinds
        } else {
            Reuse::Nothing
        }
    }

    /// The cascade for the next look, with nothing read yet but the lists that it takes over from
    /// `earlier`.
    pub fn cascade(&self, earlier: &Surroundings, reuse: Reuse) -> Cascade {
        let planned = &self.planned.cascade;
        let mut cascade = Cascade {
            remaining: planned.remaining.clone(),
            absent: planned.absent.clone(),
            unread: planned.unread.clone(),
            is_second_look: true,
            deleted: self.deleted.clone(),
            override_namespace: planned.override_namespace.clone(),
            ..Cascade::new(planned.purpose)
        };
        cascade.remaining.extend(
            self.spared
                .iter()
                .map(|candidate| Remaining::of_live(candidate.live.clone())),
        );
        let has_spared = |parent: &LiveObject| {
            !self
                .spared_members(&ApplySet::id_of(&parent.target.id()))
                .is_empty()
        };
        for candidate in self.pending.values() {
            let live = &candidate.live;
            if candidate.origin == Origin::Parent && has_spared(live) {
                cascade.remaining.push(Remaining::of_live(live.clone()));
            } else if !live.is_container() || self.due_containers.contains(&live.uid) {
                cascade.candidates.push(candidate.clone());
            } else if self.planned.verdict.goes(live) {
                cascade.later.push(live.clone());
            }
        }
        if reuse != Reuse::Nothing {
            cascade.surroundings.kinds = earlier.kinds.clone();
            cascade.surroundings.listings = earlier.listings.clone();
        }
        if reuse == Reuse::AllButDataKinds {
            cascade
                .surroundings
                .listings
                .retain(|(resource, _), _| !is_always_listed(resource));
        }
        cascade
    }
}
