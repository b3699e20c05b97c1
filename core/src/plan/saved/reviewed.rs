//! Holds each write and each delete to the live values that the plan has recorded.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::hashes::{Hashes, Salt};
use super::{PlannedWrite, SavedPlan, changed_since_review, name_of};
use crate::crd::schema::pruning;
use crate::crd::upgrade::bridge;
use crate::fields::at_stake::{self, AtStake};
use crate::fields::update::Update;
use crate::fields::{content, crd_zeroes, last_applied, update};
use crate::model::identity::Identity;
use crate::model::json::same;
use crate::model::metadata::Metadata;
use crate::model::options::{ApplyOptions, Strategy, WriteOptions};
use crate::model::problem::{Problem, Sample};
use crate::snapshot::Entry;

/// Works out which live values one write may replace.
pub(super) struct LiveView<'a> {
    entry: &'a Entry,
    schema: Option<&'a Value>,
    writing: &'a WriteOptions,
    update: Update,
    /// Whether the write may remove anything, since it is a replace or no ownership is recorded.
    may_remove_all: bool,
}

impl<'a> LiveView<'a> {
    pub fn new(
        entry: &'a Entry,
        live: &Value,
        schema: Option<&'a Value>,
        writing: &'a WriteOptions,
    ) -> Self {
        let own = entry.writing(writing);
        let mut update = update::prepare(entry.object.value(), live, &own);
        if entry.object.id.is("", "Secret") {
            content::encode_string_data(&mut update.body);
        }
        update.body = entry.content(update.body.take(), writing);
        last_applied::remove(&mut update.body);
        let is_untracked =
            own.strategy == Strategy::ServerSide && Metadata::of(live).managed_fields().is_empty();
        let may_remove_all = own.strategy == Strategy::Replace || is_untracked;
        Self {
            entry,
            schema,
            writing,
            update,
            may_remove_all,
        }
    }

    /// The values of `object` that the write may replace. A custom resource is taken as the input's CRD
    /// will show it, so that it is the same before and after that CRD's write.
    pub fn at_stake(&self, object: &Value) -> Vec<AtStake> {
        if self.entry.writing(self.writing).strategy == Strategy::Create {
            return Vec::new();
        }
        let mut object = object.clone();
        if let Some(schema) = self.schema {
            pruning::decode(schema, &mut object);
        }
        object["apiVersion"] = self.entry.object.id.api_version.clone().into();
        let mut object = self.entry.content(object, self.writing);
        // It only repeats a manifest, and `--save-config` writes it anew.
        last_applied::remove(&mut object);
        if self.may_remove_all {
            at_stake::in_replacement(&self.update.body, &object)
        } else {
            at_stake::in_merge(&self.update.body, &object, self.update.ownership.as_ref())
        }
    }
}

/// What the plan allows the write of one object to replace.
#[derive(Debug)]
pub struct Reviewed {
    /// The object.
    pub entry: Rc<Entry>,
    schema: Option<Rc<Value>>,
    planned: PlannedWrite,
    salt: Salt,
}

/// What the plan allows the delete of one object to destroy.
#[derive(Debug)]
pub struct ReviewedDelete {
    contents: Hashes,
    salt: Salt,
}

impl SavedPlan {
    /// What the plan says of this entry. `schema` is from the input's own CRD.
    pub fn reviewed(&self, entry: &Rc<Entry>, schema: Option<Rc<Value>>) -> Reviewed {
        let id = &entry.object.id;
        let planned = self.objects.get(&name_of(id)).map(|planned| PlannedWrite {
            replaces: planned.replaces.clone(),
            recreates: planned.recreates.clone(),
            generation: planned.generation,
            sent: Hashes::default(),
        });
        Reviewed {
            entry: entry.clone(),
            schema,
            planned: planned.unwrap_or_default(),
            salt: self.salt.for_object(id),
        }
    }

    /// What the plan says of the delete of this object, in a prune or a recreation, if it has one.
    pub fn reviewed_delete(&self, id: &Identity) -> Option<ReviewedDelete> {
        let name = name_of(id);
        let recreated = self
            .objects
            .get(&name)
            .and_then(|planned| planned.recreates.as_ref());
        let contents = self.deletes.get(&name).or(recreated)?.clone();
        Some(ReviewedDelete {
            contents,
            salt: self.salt.for_object(id),
        })
    }
}

impl ReviewedDelete {
    /// Why the live object may not be deleted.
    pub fn objection(&self, id: &Identity, live: &Value) -> Option<Problem> {
        let now = self.salt.contents_like(&self.contents, id, live);
        let fields = self.contents.difference(&now)?;
        Some(changed_since_review(&format!(
            "it is to be deleted, and has changed in {fields}"
        )))
    }
}

impl Reviewed {
    /// Why the object may not be created. One that was to be recreated may be gone by our own delete.
    pub fn objection_to_create(&self) -> Option<Problem> {
        if self.planned.replaces.is_none() || self.planned.recreates.is_some() {
            return None;
        }
        Some(changed_since_review("it has been deleted"))
    }

    /// Why the write may not go over `live`. `result` is the server's answer to a dry run of that write,
    /// if one was sent: a value that it keeps, such as one that we wrote in an earlier try, is not
    /// replaced.
    pub fn objection_to_update(
        &self,
        live: &Value,
        result: Option<&Value>,
        options: &ApplyOptions,
    ) -> Option<Problem> {
        let view = LiveView::new(&self.entry, live, self.schema.as_deref(), &options.writing);
        let kept = result
            .map(|result| view.at_stake(result))
            .unwrap_or_default();
        let kept = HashSet::<_>::from_iter(kept.iter().map(|value| self.salt.hash_at_stake(value)));
        let is_only_converted = self.planned.generation.is_some()
            && self.planned.generation == Metadata::of(live).generation();
        let mut unreviewed = Sample::default();
        for at_stake in view.at_stake(live) {
            let hash = self.salt.hash_at_stake(&at_stake);
            let is_planned = match &self.planned.replaces {
                Some(replaces) => replaces.contains(&hash),
                // A controller may have made it meanwhile, as it does a namespace's default account.
                None => at_stake.value.is_null(),
            };
            let is_converted = is_only_converted && !at_stake.path.starts_with("metadata");
            let is_own_bridge =
                at_stake.path == "spec.versions" && options.upgrade.migrate && self.is_bridge(live);
            if !is_planned && !is_converted && !is_own_bridge && !kept.contains(&hash) {
                unreviewed.add(&at_stake.path);
            }
        }
        if unreviewed.count == 0 {
            return None;
        }
        Some(changed_since_review(&format!(
            "it has changed in {unreviewed}"
        )))
    }

    /// Whether the live CRD has the versions that an interrupted migration to this manifest leaves.
    fn is_bridge(&self, live: &Value) -> bool {
        if !self.entry.object.id.is_crd() {
            return false;
        }
        let versions = |mut crd: Value| {
            let mut versions = crd["spec"]["versions"].take();
            crd_zeroes::normalise_versions(&mut versions);
            versions
        };
        let stored = versions(live.clone());
        bridge::every_bridge(live, &self.entry.object.value())
            .any(|bridge| same(&versions(bridge), &stored))
    }
}
