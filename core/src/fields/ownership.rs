//! Reads and rewrites `metadata.managedFields`.

use serde_json::{Value, json};

use super::{last_applied, set};
use crate::json::Json;

const CLIENT_SIDE_MANAGER: &str = "kubectl-client-side-apply";

/// Who owns what, from one manager's side, once its earlier writes count as applies.
#[derive(Debug, Default)]
pub struct Ownership {
    pub ours: Value,
    pub theirs: Value,
    /// The managers whose updates became ours.
    pub adopted: Vec<String>,
    /// The version that our last apply used.
    pub api_version: String,
    others: Vec<Value>,
    changed: bool,
}

impl Ownership {
    /// The server keeps a manager's updates apart from its applies, and those of client-side apply apart from both.
    /// Left so, they would conflict with the next apply, and keep the fields that it drops.
    pub fn of(live: &Value, manager: &str) -> Self {
        let mut ownership = Self::default();
        for entry in live["metadata"]["managedFields"].list() {
            let (name, fields) = (entry["manager"].text(), &entry["fieldsV1"]);
            let client_side = name == CLIENT_SIDE_MANAGER || set::descend(fields, last_applied::PATH).is_object();
            match (entry["operation"].text(), entry["subresource"].text()) {
                ("Apply", "") if name == manager => ownership.api_version = entry["apiVersion"].text().into(),
                ("Update", "") if name == manager || client_side => {
                    ownership.adopted.push(name.into());
                    ownership.changed = true;
                }
                _ => {
                    set::union(&mut ownership.theirs, fields);
                    ownership.others.push(entry.clone());
                    continue;
                }
            }
            set::union(&mut ownership.ours, fields);
        }
        ownership
    }

    pub fn is_ours(&self, path: &[&str]) -> bool {
        set::descend(&self.ours, path).is_object()
    }

    pub fn is_theirs(&self, path: &[&str]) -> bool {
        set::descend(&self.theirs, path).is_object()
    }

    /// Takes everything under a field from the other managers, so that an apply without it removes it.
    pub fn take(&mut self, path: &[&str]) {
        let keys: Vec<_> = path.iter().map(|name| format!("f:{name}")).collect();
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        let Some(taken) = self.theirs.unset(&keys) else { return };
        for entry in &mut self.others {
            entry["fieldsV1"].unset(&keys);
        }
        let mut addition = Value::Null;
        addition.set(&keys, taken);
        set::union(&mut self.ours, &addition);
        self.changed = true;
    }

    /// Whether the live object's `managedFields` say something else.
    pub fn needs_rewrite(&self) -> bool {
        self.changed
    }

    pub fn managed_fields(&self, manager: &str, api_version: &str) -> Value {
        let ours = json!({
            "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": self.ours,
        });
        [ours].into_iter().chain(self.others.iter().cloned()).collect()
    }
}

/// `managedFields` with each retired version replaced by `current`, or none if no entry names one.
pub fn relabel(object: &Value, is_retired: impl Fn(&str) -> bool, current: &str) -> Option<Value> {
    let entries = object["metadata"]["managedFields"].list();
    let names_retired = |entry: &Value| is_retired(entry["apiVersion"].text().rsplit('/').next().unwrap_or_default());
    if !entries.iter().any(names_retired) {
        return None;
    }
    let mut merged: Vec<Value> = Vec::new();
    for mut entry in entries.iter().cloned() {
        if names_retired(&entry) {
            entry.set(&["apiVersion"], current.into());
        }
        // The server would keep only one of two entries that now look alike.
        let keys = ["manager", "operation", "apiVersion", "subresource"];
        match merged.iter_mut().find(|other| keys.iter().all(|key| other[key] == entry[key])) {
            Some(twin) => set::union(&mut twin["fieldsV1"], &entry["fieldsV1"]),
            None => merged.push(entry),
        }
    }
    Some(merged.into())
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
        assert_eq!(ownership.managed_fields("me", "v1")[1], entry("helm", "Update", "v1", "f:d"));
    }

    #[test]
    fn relabelling_merges_entries_that_become_alike() {
        let entries = [entry("c", "Update", "g/old", "f:a"), entry("c", "Update", "g/new", "f:b")];
        let object = json!({"metadata": {"managedFields": entries}});
        let merged = relabel(&object, |version| version == "old", "g/new").unwrap();
        assert_eq!(
            merged,
            yaml("[{manager: c, operation: Update, apiVersion: g/new, fieldsV1: {'f:a': {}, 'f:b': {}}}]")
        );
        assert_eq!(relabel(&object, |version| version == "older", "g/new"), None);
    }
}
