//! Reads from `metadata.managedFields` who owns which fields, and moves fields between managers
//! before an apply.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};

pub use super::managed_fields::{replace_api_versions, restored};
use super::{field_set, last_applied};
use crate::model::annotations::PART_OF;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::problem::Sample;

/// The field manager that client-side `kubectl apply` writes as.
pub const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";
/// The field manager of a migration's rewrites. It is not the user's, whose next apply would remove
/// what a rewrite has come to own.
pub const MIGRATOR: &str = "applycrd-migrate";
/// The field manager that holds what an apply must keep and no longer sends.
pub(super) const KEEPER: &str = "applycrd-keep";

const FINALIZERS: &[&str] = &["f:metadata", "f:finalizers"];

/// The fields of a live object, split into those of one manager ("ours") and those of all others.
/// The manager's earlier writes all count as applies.
#[derive(Debug, Default)]
pub struct Ownership {
    /// The `fieldsV1` set of the fields that we own.
    pub ours: Value,
    /// The union of the other managers' `fieldsV1` sets.
    pub theirs: Value,
    /// The managers whose entries are gone by the time of our apply, so that it cannot conflict with them.
    pub adopted: Vec<String>,
    /// The version that our last apply used.
    pub api_version: String,
    /// The version in which the fields of `ours` are named, if the live object was read at a
    /// version that has other fields.
    foreign_version: Option<String>,
    /// The `managedFields` entries of the other managers.
    others: Vec<Value>,
    changed: bool,
}

impl Ownership {
    /// Reads the ownership of a live object for `manager`. Its updates, and those of client-side
    /// apply, become ours. The server keeps both apart from the manager's applies, so they would
    /// otherwise conflict with the next apply, and keep the fields that it drops.
    pub fn of(live: &Value, manager: &str) -> Self {
        Self::taking(live, manager, &[])
    }

    /// Does the same as [`Self::of`], and makes ours all that the `taken` managers own too,
    /// but for their finalizers. Dropping one would skip its controller's clean-up.
    pub fn taking(live: &Value, manager: &str, taken: &[String]) -> Self {
        let mut ownership = Self::default();
        let mut first_applied_version = None;
        let mut first_version = None;
        for entry in Metadata::of(live).managed_fields() {
            let name = entry["manager"].text();
            let fields = &entry["fieldsV1"];
            let operation = entry["operation"].text();
            let version = entry["apiVersion"].text();
            // An interrupted migration leaves this entry. It holds defaults, which nobody should own.
            if name == MIGRATOR && entry["subresource"].text().is_empty() {
                ownership.adopted.push(name.into());
                ownership.changed = true;
                continue;
            }
            let is_client_side = name == CLIENT_SIDE_MANAGER
                || field_set::descend(fields, last_applied::PATH).is_object();
            let is_ours = name == manager || is_client_side && operation == "Update";
            let is_taken = !is_ours && taken.iter().any(|taken| taken == name);
            if !(is_ours || is_taken) || !entry["subresource"].text().is_empty() {
                ownership.add_other(entry.clone());
                continue;
            }
            let mut fields = Cow::Borrowed(fields);
            if is_taken && let Some(finalizers) = fields.to_mut().unset(FINALIZERS) {
                let mut only_finalizers = entry.clone();
                only_finalizers["fieldsV1"] = json!({"f:metadata": {"f:finalizers": finalizers}});
                let owns_nothing_else = only_finalizers == *entry;
                ownership.add_other(only_finalizers);
                if owns_nothing_else {
                    continue;
                }
            }
            if name == manager && operation == "Apply" {
                ownership.api_version = version.into();
            } else {
                ownership.adopted.push(name.into());
                ownership.changed = true;
            }
            field_set::union(&mut ownership.ours, &fields);
            first_version = first_version.or(Some(version));
            if operation == "Apply" {
                first_applied_version = first_applied_version.or(Some(version));
            }
        }
        // The server can convert the fields as it prunes, so they must keep their `apiVersion`.
        if let Some(version) = first_applied_version.or(first_version)
            && live["apiVersion"] != version
            && !field_set::fits(&ownership.ours, live)
        {
            ownership.foreign_version = Some(version.into());
        }
        ownership
    }

    fn add_other(&mut self, entry: Value) {
        field_set::union(&mut self.theirs, &entry["fieldsV1"]);
        self.others.push(entry);
    }

    /// Whether we own the field at this path, or any part of it.
    pub fn is_ours(&self, path: &[&str]) -> bool {
        field_set::descend(&self.ours, path).is_object()
    }

    /// Whether another manager owns the field at this path, or any part of it.
    pub fn is_theirs(&self, path: &[&str]) -> bool {
        field_set::descend(&self.theirs, path).is_object()
    }

    /// Takes everything under a field from the other managers, so that an apply without it removes
    /// it.
    pub fn take(&mut self, path: &[&str]) {
        let keys = field_set::keys(path);
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        let Some(taken) = self.theirs.unset(&keys) else {
            return;
        };
        for entry in &mut self.others {
            entry["fieldsV1"].unset(&keys);
        }
        let mut addition = Value::Null;
        addition.set(&keys, taken);
        field_set::union(&mut self.ours, &addition);
        self.changed = true;
    }

    /// Makes ours a field that nobody owns any part of. `keys` lead to it in a field set.
    pub fn claim(&mut self, keys: &[String]) {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        if self.ours.at(&keys).is_null() && self.theirs.at(&keys).is_null() {
            self.ours.set(&keys, json!({}));
            self.changed = true;
        }
    }

    /// Gives up the fields that the last client-side apply did not write, for a prediction.
    /// Client-side apply also owns the defaults that it got, which the server would give again.
    pub fn leave_client_side_defaults(&mut self, live: &Value) {
        let is_client_side = self.api_version.is_empty() && self.adopted == [CLIENT_SIDE_MANAGER];
        if is_client_side
            && let Ok(mut written) =
                serde_json::from_str::<Value>(live.at(last_applied::PATH).text())
        {
            if live["kind"] == "Secret" {
                super::content::encode_string_data(&mut written);
            }
            // The server's copy of the account's name is no default, and goes with the name.
            for pod in super::leftovers::POD_SPECS {
                if let Some(name) = written.at(pod).get("serviceAccountName").cloned() {
                    written.set(&[pod, &["serviceAccount"]].concat(), name);
                }
            }
            keep_written(&mut self.ours, &written);
        }
    }

    /// Hands a field that only we own to `keeper`, so that an apply without it keeps it.
    pub fn hand_over(&mut self, path: &[&str], live: &Value, keeper: &str) {
        let keys = field_set::keys(path);
        let keys = Vec::from_iter(keys.iter().map(String::as_str));
        if !self.is_theirs(path)
            && let Some(owned) = self.ours.unset(&keys)
        {
            let mut fields = Value::Null;
            fields.set(&keys, owned);
            self.changed = true;
            self.add_other(json!({
                "manager": keeper,
                "operation": "Update",
                "apiVersion": live["apiVersion"],
                "fieldsType": "FieldsV1",
                "fieldsV1": fields,
            }));
        }
    }

    /// Returns the fields that `body` no longer has but that stay because other managers own them
    /// too, and the names of those managers.
    pub fn staying(&self, body: &Value) -> (Sample, BTreeSet<&str>) {
        let mut dropped = Vec::new();
        find_dropped(
            &self.ours,
            &self.theirs,
            Some(body),
            &mut Vec::new(),
            &mut dropped,
        );
        // A Secret's key is written in one place and stored in another.
        for (key, _) in field_set::children(field_set::field(&self.ours, "stringData")) {
            let is_written = ["data", "stringData"].iter().any(|field| {
                key.strip_prefix("f:")
                    .is_some_and(|name| body[field].get(name).is_some())
            });
            if !is_written && self.theirs.at(&["f:data", key]).is_object() {
                dropped.push(vec!["f:data", key]);
            }
        }
        let owns_any = |entry: &&Value| {
            dropped
                .iter()
                .any(|keys| entry["fieldsV1"].at(keys).is_object())
        };
        let managers = self
            .others
            .iter()
            .filter(owns_any)
            .map(|entry| entry["manager"].text())
            .collect();
        (
            dropped.iter().map(|keys| field_set::spell(keys)).collect(),
            managers,
        )
    }

    /// Returns the fields that other managers have applied and `body` lacks, and the names of those
    /// managers. Finalizers and a set's label are never a manifest's to drop.
    pub fn applied_only_by_others(&self, body: &Value) -> (Sample, BTreeSet<&str>) {
        let mut paths = BTreeSet::new();
        let mut managers = BTreeSet::new();
        for entry in &self.others {
            if entry["operation"] != "Apply" || !entry["subresource"].text().is_empty() {
                continue;
            }
            let fields = &entry["fieldsV1"];
            let mut lacking = Vec::new();
            find_dropped(fields, fields, Some(body), &mut Vec::new(), &mut lacking);
            for keys in lacking {
                let path = field_set::spell(&keys);
                if !keys.starts_with(FINALIZERS) && !path.ends_with(PART_OF) {
                    paths.insert(path);
                    managers.insert(entry["manager"].text());
                }
            }
        }
        (paths.into_iter().collect(), managers)
    }

    /// Lists each other manager of the field that these keys lead to, with that field's path.
    pub fn owners(&self, keys: &[String]) -> Vec<(&str, String)> {
        let keys = Vec::from_iter(keys.iter().map(String::as_str));
        let owners = self
            .others
            .iter()
            .filter(|entry| entry["fieldsV1"].at(&keys).is_object());
        owners
            .map(|entry| (entry["manager"].text(), field_set::spell(&keys)))
            .collect()
    }

    /// Whether fields have moved between managers, so that the live object's `managedFields` must
    /// be rewritten before the apply.
    pub fn needs_rewrite(&self) -> bool {
        self.changed
    }

    /// Returns the `managedFields` that record this ownership: one apply by `manager`, and then the
    /// other managers' entries.
    pub fn managed_fields(&self, manager: &str, api_version: &str) -> Value {
        let api_version = self.foreign_version.as_deref().unwrap_or(api_version);
        let ours = json!({
            "manager": manager,
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": self.ours,
        });
        let entries = [ours].into_iter().chain(self.others.iter().cloned());
        super::managed_fields::merge_duplicates(entries).into()
    }
}

/// Collects in `dropped` the keys of each field that both sets own and `written` lacks.
fn find_dropped<'a>(
    ours: &'a Value,
    theirs: &Value,
    written: Option<&Value>,
    keys: &mut Vec<&'a str>,
    dropped: &mut Vec<Vec<&'a str>>,
) {
    let parts = field_set::Parts::of(written.unwrap_or(&Value::Null), ours);
    for (key, our_part) in field_set::children(ours) {
        if !theirs[key].is_object() || key == "f:status" {
            continue;
        }
        let written = parts.get(key);
        keys.push(key);
        // Owning other parts of one map is not owning the same field.
        let is_shared = field_set::is_leaf(our_part) && field_set::is_leaf(&theirs[key])
            || key.starts_with("k:");
        if written.is_none() && is_shared {
            dropped.push(keys.clone());
        } else {
            find_dropped(our_part, &theirs[key], written, keys, dropped);
        }
        keys.pop();
    }
}

/// Reduces a field set to the fields that `written` has.
fn keep_written(owned: &mut Value, written: &Value) {
    let parts = field_set::Parts::of(written, owned);
    let Some(fields) = owned.as_object_mut() else {
        return;
    };
    fields.retain(|key, child| {
        if key == "." {
            return true;
        }
        let Some(part) = parts.get(key) else {
            return false;
        };
        keep_written(child, part);
        true
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn entry(manager: &str, operation: &str, version: &str, field: &str) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": version, "fieldsV1": {field: {}}})
    }

    #[test]
    fn adopts_own_and_client_side_updates_only() {
        let live = json!({"metadata": {"managedFields": [
            entry("me", "Apply", "v1", "f:a"),
            entry("me", "Update", "v1", "f:b"),
            entry(CLIENT_SIDE_MANAGER, "Update", "v1", "f:c"),
            entry("helm", "Update", "v1", "f:d"),
        ]}});
        let ownership = Ownership::of(&live, "me");
        assert!(ownership.needs_rewrite());
        assert_eq!(ownership.ours, yaml("{'f:a': {}, 'f:b': {}, 'f:c': {}}"));
        assert_eq!(
            ownership.managed_fields("me", "v1")[1],
            entry("helm", "Update", "v1", "f:d")
        );
    }

    #[test]
    fn relabelling_merges_entries_that_become_alike() {
        let entries = [
            entry("c", "Update", "g/old", "f:a"),
            entry("c", "Update", "g/new", "f:b"),
        ];
        let object = json!({"metadata": {"managedFields": entries}});
        let merged = replace_api_versions(&object, |version| version == "old", "g/new").unwrap();
        assert_eq!(
            merged,
            yaml(
                "[{manager: c, operation: Update, apiVersion: g/new, fieldsV1: {'f:a': {}, 'f:b': {}}}]"
            )
        );
        assert_eq!(
            replace_api_versions(&object, |version| version == "older", "g/new"),
            None
        );
    }
}
