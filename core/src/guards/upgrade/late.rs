//! Finds the values that clients write between the last check of the stored objects and the moment
//! that the new schema is in force.
//!
//! The server hides such a value from then on. But it does not prune `managedFields`, which still
//! name the field.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::input_writes::InputWrites;
use super::{StoredChecks, Upgrade};
use crate::crd::schema::pruning::Node;
use crate::crd::upgrade::loss;
use crate::crd::upgrade::loss::Risk;
use crate::fields::field_set;
use crate::model::identity::Identity;
use crate::model::json::{Json, join};
use crate::model::metadata::Metadata;
use crate::model::problem::{Problem, Sample};

/// A schema, and the narrower one that replaces it.
pub(super) struct Narrowing {
    /// The only version whose `managedFields` name these fields, where versions differ.
    pub version: Option<String>,
    pub old: Value,
    pub new: Value,
    pub risks: Vec<Risk>,
}

/// The watch over one CRD's objects, from before the last check until after the CRD's write.
pub struct LateValues {
    narrowings: Vec<Narrowing>,
    input_writes: Rc<InputWrites>,
    /// The `resourceVersion` and the generation of each object before the last check, by UID.
    before: HashMap<String, (String, Option<i64>)>,
    /// The objects that hold a hidden value, by a description of its field.
    holders: BTreeMap<String, Sample>,
}

impl LateValues {
    /// Watches for what these checks of the upgrade to the CRD `new` look for.
    pub fn new(upgrade: &Upgrade, checks: &StoredChecks, new: &Value) -> Self {
        let mut narrowings = Vec::new();
        for comparison in &checks.comparisons {
            // A migration checks the way from one version to another itself, before each rewrite.
            let is_checked_later = upgrade.migration.is_some() && comparison.changes_version(new);
            if comparison.can_lose() && !is_checked_later {
                narrowings.push(comparison.narrowing());
            }
        }
        Self {
            narrowings,
            input_writes: checks.input_writes.clone(),
            before: HashMap::new(),
            holders: BTreeMap::new(),
        }
    }

    /// Whether the CRD's write can hide anything.
    pub fn is_needed(&self) -> bool {
        !self.narrowings.is_empty()
    }

    /// Records an object's metadata before the last check.
    pub fn visit_before(&mut self, object: &Value) {
        let metadata = Metadata::of(object);
        let state = (
            metadata.resource_version().to_owned(),
            metadata.generation(),
        );
        self.before.insert(metadata.uid().into(), state);
    }

    /// Checks an object as it is under the new schema.
    pub fn visit_after(&mut self, object: &Value) {
        let metadata = Metadata::of(object);
        let before = self.before.get(metadata.uid());
        if before.is_some_and(|(version, _)| version == metadata.resource_version()) {
            return;
        }
        let has_same_spec =
            before.is_some_and(|(_, generation)| *generation == metadata.generation());
        let mut found = BTreeSet::new();
        for narrowing in &self.narrowings {
            let Narrowing {
                version, old, new, ..
            } = narrowing;
            let is_in_version = |api_version: &Value| {
                version
                    .as_ref()
                    .is_none_or(|version| api_version.text().ends_with(&format!("/{version}")))
            };
            if is_in_version(&object["apiVersion"]) {
                found.extend(loss::mistyped_fields(object, old, new));
            }
            for entry in metadata.managed_fields() {
                // A write of the status does not raise the generation.
                let may_have_written = !has_same_spec || entry["subresource"] == "status";
                let is_own = self.input_writes.writes_as(object, entry["manager"].text());
                if may_have_written && !is_own && is_in_version(&entry["apiVersion"]) {
                    let schemas = [Node::root(old), Node::root(new)];
                    narrowing.find_hidden(&entry["fieldsV1"], schemas, "", &mut found);
                }
            }
        }
        for field in found {
            self.holders
                .entry(field)
                .or_default()
                .add(Identity::of(object).namespaced_name());
        }
    }

    /// The failure to report, if any value came too late.
    pub fn finish(self) -> Result<(), Problem> {
        if self.holders.is_empty() {
            return Ok(());
        }
        let lines = self
            .holders
            .iter()
            .map(|(field, holders)| format!("{field} in {holders}"));
        let cause = format!(
            "it is written, and loses values that clients wrote at the same moment:\n{}",
            Vec::from_iter(lines).join("\n")
        );
        let hint = "apply the previous release's CRD now: that brings a value back until its object \
            is next written. Then move the values out, and upgrade again";
        Err(Problem::failure(cause, hint))
    }
}

impl Narrowing {
    /// Collects the fields of a manager's set that the old schema kept and the new one prunes.
    fn find_hidden(
        &self,
        owned: &Value,
        [old, new]: [Node; 2],
        path: &str,
        found: &mut BTreeSet<String>,
    ) {
        if field_set::is_leaf(owned) {
            // An atomic list or map is owned as a whole, so nothing tells what is in it.
            let is_inside = |risk: &&Risk| {
                risk.path
                    .strip_prefix(path)
                    .is_some_and(|rest| rest.starts_with(['.', '[']))
            };
            if old.schema["type"] == "array" || old.schema["x-kubernetes-map-type"] == "atomic" {
                found.extend(
                    self.risks
                        .iter()
                        .filter(is_inside)
                        .map(|risk| format!("perhaps {risk}")),
                );
            }
            return;
        }
        for (key, below) in field_set::children(owned) {
            let Some(name) = key.strip_prefix("f:") else {
                self.find_hidden(
                    below,
                    [old.items(), new.items()],
                    &format!("{path}[*]"),
                    found,
                );
                continue;
            };
            match (old.field(name), new.field(name)) {
                (Some(old), Some(new)) => {
                    self.find_hidden(below, [old, new], &join(path, name), found)
                }
                (Some(_), None) => {
                    found.insert(join(path, name));
                }
                (None, _) => {}
            }
        }
    }
}
