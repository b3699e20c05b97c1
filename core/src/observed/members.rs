//! Which labelled objects are members of a set, and which of those the input no longer holds.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::LiveObject;
use super::cascade::Remaining;
use super::set_record::Record;
use crate::fields::membership::label_managers;
use crate::input::applyset::ApplySet;
use crate::input::bundle::ObjectFilter;
use crate::model::annotations::PART_OF;
use crate::model::resource::Resource;

/// A live member of a set.
#[derive(Debug, Clone)]
pub struct Member {
    /// The member's metadata, as it was listed.
    pub live: LiveObject,
    labels: Value,
}

impl Member {
    /// Returns the object as a member, or `None` unless one of the record's managers wrote the
    /// set's label on it.
    pub fn of(
        set: &ApplySet,
        record: &Record,
        resource: &Rc<Resource>,
        metadata: ObjectMeta,
    ) -> Option<Self> {
        let labels = json!(metadata.labels);
        let is_ours = label_managers(&metadata)
            .iter()
            .any(|manager| record.managers.contains(*manager));
        if labels[PART_OF] != set.id || !is_ours {
            return None;
        }
        Some(Self {
            labels,
            live: LiveObject::new(resource, metadata),
        })
    }

    /// The release that its label names.
    pub fn version(&self) -> Option<&str> {
        self.labels["app.kubernetes.io/version"].as_str()
    }

    /// Whether the member is selected by `-l`, `--skip-kind` and `--only-crds`.
    pub fn is_selected(&self, choice: &ObjectFilter) -> bool {
        choice.takes(&self.live.target.id(), &self.labels)
    }
}

/// A set's members, by what a prune or a delete means to do with them.
#[derive(Debug, Default)]
pub struct PruneCandidates {
    /// The members to be deleted, if the deletion guard agrees.
    pub leaving: Vec<LiveObject>,
    /// The members that are marked to stay. These leave the set, and not the cluster.
    pub marked: Vec<LiveObject>,
    /// The members that are in the input, or that the flags do not select.
    pub staying: Vec<LiveObject>,
}

impl PruneCandidates {
    /// Sorts the members. `remaining` holds the input's objects, and gains the members that stay in
    /// the cluster. With no `choice`, no member is selected, so all stay.
    pub fn of(
        members: Vec<Member>,
        remaining: &mut Vec<Remaining>,
        choice: Option<&ObjectFilter>,
    ) -> Self {
        let mut positions = HashMap::new();
        for (position, object) in remaining.iter().enumerate() {
            positions.extend(object.keys().into_iter().map(|key| (key, position)));
        }
        let mut candidates = Self::default();
        let mut not_in_input = Vec::new();
        for member in members {
            let position = positions.get(&member.live.target.id().key());
            if position.is_none() && choice.is_some_and(|choice| member.is_selected(choice)) {
                not_in_input.push(member.live);
                continue;
            }
            match position.map(|position| &mut remaining[*position]) {
                // It is about to be written, so it needs what its manifest says.
                Some(written) if written.resource.is_some() => {
                    written.live = Some(member.live.clone())
                }
                _ => remaining.push(Remaining::of_live(member.live.clone())),
            }
            candidates.staying.push(member.live);
        }
        // One object may be served under two groups.
        let mut uids = HashSet::<_>::from_iter(
            remaining
                .iter()
                .flat_map(|object| &object.live)
                .map(|live| live.uid.clone()),
        );
        for live in not_in_input {
            if !uids.insert(live.uid.clone()) {
                continue;
            }
            if live.mark.is_some() {
                remaining.push(Remaining::of_live(live.clone()));
                candidates.marked.push(live);
            } else {
                candidates.leaving.push(live);
            }
        }
        candidates
    }
}
