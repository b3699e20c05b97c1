//! Reads and rewrites `metadata.managedFields`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{field_set, last_applied};
use crate::model::json::Json;
use crate::model::problem::Sample;

pub const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";

/// Who owns what, from one manager's side, once its earlier writes count as applies.
#[derive(Debug, Default)]
pub struct Ownership {
    pub ours: Value,
    pub theirs: Value,
    /// The managers whose updates became ours.
    pub adopted: Vec<String>,
    /// The version that our last apply used.
    pub api_version: String,
    /// The version that names the fields of `ours`, if the live object as it was read has other ones.
    foreign_version: Option<String>,
    others: Vec<Value>,
    changed: bool,
}

impl Ownership {
    /// The server keeps a manager's updates apart from its applies, and those of client-side apply apart from both.
    /// Left so, they would conflict with the next apply, and keep the fields that it drops.
    pub fn of(live: &Value, manager: &str) -> Self {
        Self::taking(live, manager, &[])
    }

    /// The same, where all that the `taken` managers own becomes ours too.
    pub fn taking(live: &Value, manager: &str, taken: &[String]) -> Self {
        let (mut ownership, mut versions) = (Self::default(), Vec::new());
        for entry in live["metadata"]["managedFields"].list() {
            let (name, fields) = (entry["manager"].text(), &entry["fieldsV1"]);
            let client_side = name == CLIENT_SIDE_MANAGER
                || field_set::descend(fields, last_applied::PATH).is_object();
            match (entry["operation"].text(), entry["subresource"].text()) {
                ("Apply", "") if name == manager => {
                    ownership.api_version = entry["apiVersion"].text().into()
                }
                (operation, "")
                    if name == manager
                        || client_side && operation == "Update"
                        || taken.iter().any(|one| one == name) =>
                {
                    ownership.adopted.push(name.into());
                    ownership.changed = true;
                }
                _ => {
                    field_set::union(&mut ownership.theirs, fields);
                    ownership.others.push(entry.clone());
                    continue;
                }
            }
            field_set::union(&mut ownership.ours, fields);
            versions.push((entry["operation"] != "Apply", entry["apiVersion"].text()));
        }
        // The server can translate them as it prunes, so they must keep their label.
        let recorded = versions
            .into_iter()
            .min_by_key(|(is_update, _)| *is_update)
            .map(|(_, version)| version);
        let is_foreign = |version: &&str| {
            live["apiVersion"] != *version && !field_set::fits(&ownership.ours, live)
        };
        ownership.foreign_version = recorded.filter(is_foreign).map(Into::into);
        ownership
    }

    pub fn is_ours(&self, path: &[&str]) -> bool {
        field_set::descend(&self.ours, path).is_object()
    }

    pub fn is_theirs(&self, path: &[&str]) -> bool {
        field_set::descend(&self.theirs, path).is_object()
    }

    /// Takes everything under a field from the other managers, so that an apply without it removes it.
    pub fn take(&mut self, path: &[&str]) {
        let keys: Vec<_> = path.iter().map(|name| format!("f:{name}")).collect();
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

    /// For a prediction. Client-side apply also owns the defaults that it got, which the server would give again.
    pub fn leave_client_side_defaults(&mut self, live: &Value) {
        fn keep_written(owned: &mut Value, written: &Value) {
            let parts = field_set::Parts::of(written, owned);
            owned.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|key, own| {
                    key == "."
                        || parts
                            .get(key)
                            .inspect(|part| keep_written(own, part))
                            .is_some()
                });
            });
        }
        let is_client_side = self.api_version.is_empty() && self.adopted == [CLIENT_SIDE_MANAGER];
        if is_client_side
            && let Ok(mut written) = serde_json::from_str(live.at(last_applied::PATH).text())
        {
            if live["kind"] == "Secret" {
                super::content::encode_string_data(&mut written);
            }
            keep_written(&mut self.ours, &written);
        }
    }

    /// Hands a field that only we own to `keeper`, so that an apply without it keeps it.
    pub fn spare(&mut self, path: &[&str], live: &Value, keeper: &str) {
        let keys = Vec::from_iter(path.iter().map(|name| format!("f:{name}")));
        let keys = Vec::from_iter(keys.iter().map(String::as_str));
        if !self.is_theirs(path)
            && let Some(owned) = self.ours.unset(&keys)
        {
            let mut fields = Value::Null;
            fields.set(&keys, owned);
            self.changed = true;
            field_set::union(&mut self.theirs, &fields);
            self.others.push(json!({
                "manager": keeper, "operation": "Update", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields,
            }));
        }
    }

    /// The fields that `body` no longer has and that stay since others own them too, and who those are.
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

    /// Each other manager of the field that these keys lead to, with that field's path.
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

    /// Whether the live object's `managedFields` say something else.
    pub fn needs_rewrite(&self) -> bool {
        self.changed
    }

    pub fn managed_fields(&self, manager: &str, api_version: &str) -> Value {
        let api_version = self.foreign_version.as_deref().unwrap_or(api_version);
        let ours = json!({
            "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": self.ours,
        });
        [ours]
            .into_iter()
            .chain(self.others.iter().cloned())
            .collect()
    }
}

fn find_dropped<'a>(
    ours: &'a Value,
    theirs: &Value,
    written: Option<&Value>,
    keys: &mut Vec<&'a str>,
    dropped: &mut Vec<Vec<&'a str>>,
) {
    let parts = field_set::Parts::of(written.unwrap_or(&Value::Null), ours);
    for (key, own) in
        field_set::children(ours).filter(|(key, _)| theirs[key].is_object() && *key != "f:status")
    {
        let written = parts.get(key);
        keys.push(key);
        // Owning other parts of one map is not owning the same field.
        let is_shared =
            field_set::is_leaf(own) && field_set::is_leaf(&theirs[key]) || key.starts_with("k:");
        if written.is_none() && is_shared {
            dropped.push(keys.clone());
        } else {
            find_dropped(own, &theirs[key], written, keys, dropped);
        }
        keys.pop();
    }
}

/// `managedFields` with each retired version replaced by `current`, or none if no entry names one.
pub fn relabel(object: &Value, is_retired: impl Fn(&str) -> bool, current: &str) -> Option<Value> {
    let entries = object["metadata"]["managedFields"].list();
    let names_retired = |entry: &Value| {
        is_retired(
            entry["apiVersion"]
                .text()
                .rsplit('/')
                .next()
                .unwrap_or_default(),
        )
    };
    if !entries.iter().any(names_retired) {
        return None;
    }
    let relabelled = entries.iter().cloned().map(|mut entry| {
        if names_retired(&entry) {
            entry.set(&["apiVersion"], current.into());
        }
        entry
    });
    Some(merged(relabelled).into())
}

/// `managedFields` once `manager` has written a copy from a backup: it owns only what it did then, and so do the others.
pub fn restored(live: &Value, former: &Value, manager: &str) -> Value {
    let is_ours =
        |entry: &&Value| entry["manager"] == manager && entry["subresource"].text().is_empty();
    let others = live["metadata"]["managedFields"]
        .list()
        .iter()
        .filter(|entry| !is_ours(entry));
    let entries = merged(others.chain(former.list()).cloned());
    // The server ignores an empty list.
    if entries.is_empty() {
        json!([{}])
    } else {
        entries.into()
    }
}

/// The server would keep only one of two entries that look alike. It tells only updates apart by their version.
fn merged(entries: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut merged: Vec<Value> = Vec::new();
    for entry in entries {
        let is_twin = |other: &&mut Value| {
            ["manager", "operation", "subresource"]
                .iter()
                .all(|key| other[key] == entry[key])
                && (entry["operation"] == "Apply" || other["apiVersion"] == entry["apiVersion"])
        };
        match merged.iter_mut().find(is_twin) {
            Some(twin) => field_set::union(&mut twin["fieldsV1"], &entry["fieldsV1"]),
            None => merged.push(entry),
        }
    }
    merged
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
        let merged = relabel(&object, |version| version == "old", "g/new").unwrap();
        assert_eq!(
            merged,
            yaml(
                "[{manager: c, operation: Update, apiVersion: g/new, fieldsV1: {'f:a': {}, 'f:b': {}}}]"
            )
        );
        assert_eq!(
            relabel(&object, |version| version == "older", "g/new"),
            None
        );
    }
}
