//! Decides from one read whether a server-side apply would change nothing. In doubt, the answer is no.
//!
//! An apply changes nothing if it would own exactly the fields that it owns now, and each of them has its value.

use std::collections::HashMap;

use base64::Engine;
use serde_json::Value;

use super::ownership::Ownership;
use super::set::{self, Keying};
use super::{builtin, last_applied};
use crate::crd::{pruning, schema};
use crate::json::{Json, same};
use crate::manifest::Identity;

/// How the server stores a kind.
#[derive(Clone, Copy)]
pub enum Storage<'a> {
    /// In a typed struct, which drops zero values and adds defaults.
    BuiltIn,
    /// As written, plus the defaults of this schema. It is null if unknown.
    Custom(&'a Value),
}

pub fn is_settled(mut body: Value, live: &Value, ownership: &Ownership, has_status: bool, storage: Storage) -> bool {
    let id = Identity::of(&body);
    let has_precondition = ["resourceVersion", "uid"].iter().any(|field| !body["metadata"][field].is_null());
    let other_version = !ownership.ours.is_hollow() && ownership.api_version != id.api_version;
    if ownership.needs_rewrite() || has_precondition || other_version {
        return false;
    }
    // The server rewrites an annotation that client-side apply left.
    if live.at(last_applied::PATH).is_string() {
        if !last_applied::records(live, &body) {
            return false;
        }
        if body.at(last_applied::PATH).is_string() {
            body.set(last_applied::PATH, live.at(last_applied::PATH).clone());
        }
    }
    let mut ours = ownership.ours.clone();
    if id.is("", "Secret") && !take_string_data(&mut body, live, &mut ours) {
        return false;
    }
    if has_status {
        body.unset(&["status"]);
        ours.unset(&["f:status"]);
    }
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
        body.unset(path);
    }
    if id.is_crd() && !versions_match(&mut body, live, &mut ours) {
        return false;
    }
    Node { key: "", written: &body, live, ours: &ours, theirs: &ownership.theirs, storage }.fields_hold()
}

/// `stringData` is owned under its own name and stored in `data`.
fn take_string_data(body: &mut Value, live: &Value, ours: &mut Value) -> bool {
    let (written, owned) =
        (body.unset(&["stringData"]).unwrap_or_default(), ours.unset(&["f:stringData"]).unwrap_or_default());
    let stored = |key: &str, text: &str| live["data"][key] == base64::prelude::BASE64_STANDARD.encode(text);
    (written.is_object() && !written.is_hollow() || written.is_null() && owned.is_null())
        && set::children(&owned).count() == written.entries().count()
        && written.entries().all(|(key, value)| {
            set::field(&owned, key).is_object() && value.as_str().is_some_and(|text| stored(key, text))
        })
}

/// A schema has fields of any name, so the rules for other built-in kinds must not look into it.
fn versions_match(body: &mut Value, live: &Value, ours: &mut Value) -> bool {
    let validation_matches = same(&body["spec"]["validation"], &live["spec"]["validation"]);
    let Some(mut versions) = body.unset(&["spec", "versions"]) else { return validation_matches };
    let stored = &live["spec"]["versions"];
    let matches = same(&versions, stored) || {
        builtin::normalise_versions(&mut versions);
        same(&versions, stored)
    };
    matches && validation_matches && ours.unset(&["f:spec", "f:versions"]).is_some()
}

/// One place in the manifest, in the live object, and in the two field sets.
#[derive(Clone, Copy)]
struct Node<'a> {
    key: &'a str,
    written: &'a Value,
    live: &'a Value,
    ours: &'a Value,
    theirs: &'a Value,
    storage: Storage<'a>,
}

impl Node<'_> {
    fn holds(self, parent: &str) -> bool {
        match self.written {
            _ if set::is_leaf(self.ours) => self.leaf_holds(parent),
            Value::Object(_) => self.fields_hold(),
            Value::Array(items) => self.items_hold(items),
            _ => false,
        }
    }

    fn leaf_holds(self, parent: &str) -> bool {
        if !set::is_leaf(self.theirs) {
            // Others own parts of it, so it merges part by part, and an apply of any part would begin to own that.
            return self.written.is_hollow() && !self.written.is_null();
        }
        match self.storage {
            Storage::BuiltIn => builtin::stores_as(parent, self.key, self.written, self.live),
            Storage::Custom(schema) => {
                same(self.written, self.live) || {
                    let mut defaulted = self.written.clone();
                    pruning::apply_defaults(schema, &mut defaulted);
                    same(&defaulted, self.live)
                }
            }
        }
    }

    fn fields_hold(self) -> bool {
        let still_written = |key: &str| key.strip_prefix("f:").is_some_and(|name| self.written.get(name).is_some());
        set::children(self.ours).all(|(key, _)| still_written(key))
            && self.written.entries().all(|(key, written)| self.field_holds(key, written))
    }

    fn field_holds(self, key: &str, written: &Value) -> bool {
        let is_metadata = self.key.is_empty() && key == "metadata";
        let storage = match self.storage {
            Storage::Custom(schema) if !is_metadata => {
                Storage::Custom(schema::field(schema, key).unwrap_or(&Value::Null))
            }
            _ => Storage::BuiltIn,
        };
        let (ours, theirs) = (set::field(self.ours, key), set::field(self.theirs, key));
        let child = Node { key, written, live: &self.live[key], ours, theirs, storage };
        let is_data = matches!(self.key, "data" | "binaryData" | "labels" | "annotations" | "parameters");
        match (self.live.get(key), storage) {
            _ if is_metadata => child.fields_hold(),
            (None, Storage::BuiltIn) if is_data || !set::is_leaf(ours) => false,
            // Unless we own it, a zero may be a value of the wrong type for its field.
            (None, Storage::BuiltIn) => builtin::is_omitted(key, written) && (ours.is_object() || written.is_array()),
            (None, _) => false,
            (Some(_), _) => ours.is_object() && child.holds(self.key),
        }
    }

    fn items_hold(self, items: &[Value]) -> bool {
        let Some(keying) = Keying::of(self.ours) else { return false };
        let storage = match self.storage {
            Storage::Custom(schema) => Storage::Custom(&schema["items"]),
            built_in => built_in,
        };
        let default = |field: &str| match storage {
            Storage::Custom(schema) => schema["properties"][field]["default"].clone(),
            Storage::BuiltIn => builtin::key_default(field),
        };
        let live = self.live.list();
        let positions: HashMap<_, _> = live.iter().map(|item| keying.identify(item, default)).zip(0..).collect();
        let owned: HashMap<_, _> =
            set::children(self.ours).filter_map(|(key, _)| Some((set::identity(key)?, key))).collect();
        let mut next = 0;
        let item_holds = |written: &Value| {
            let identity = keying.identify(written, default);
            let (Some(&key), Some(&position)) = (owned.get(&identity), positions.get(&identity)) else { return false };
            // An apply also puts its items in its own order.
            let in_order = position >= std::mem::replace(&mut next, position + 1);
            let item = Node {
                written,
                live: &live[position],
                ours: &self.ours[key],
                theirs: &self.theirs[key],
                storage,
                ..self
            };
            in_order && item.holds("")
        };
        positions.len() == live.len() && owned.len() == items.len() && items.iter().all(item_holds)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_write_is_skipped_only_when_fields_and_values_both_match() {
        let (a, ab) = ("{'f:a': {}}", "{'f:a': {}, 'f:b': {}}");
        let ports = r#"{'f:ports': {'k:{"port":1,"protocol":"TCP"}': {.: {}, 'f:port': {}}, 'k:{"port":2,"protocol":"TCP"}': {'f:port': {}}}}"#;
        let live_ports = "{ports: [{port: 1, protocol: TCP}, {port: 9, protocol: TCP}, {port: 2, protocol: TCP}]}";
        for (case, written, live, owned, settled) in [
            ("same", "{a: 1}", "{a: 1, other: 2}", a, true),
            ("drift", "{a: 1}", "{a: 2}", a, false),
            ("dropped field", "{a: 1}", "{a: 1, b: 2}", ab, false),
            ("not yet owned", "{a: 1, b: 2}", "{a: 1, b: 2}", a, false),
            ("dropped from an atomic value", "{a: [{x: 1}]}", "{a: [{x: 1, z: 2}]}", a, false),
            ("emptied atomic value", "{a: {}}", "{a: {x: 1}}", a, false),
            ("zero that is not stored", "{readOnly: false}", "{}", "{'f:readOnly': {}}", true),
            ("zero that would be stored", "{a: false}", "{}", a, false),
            ("keyed items", "{ports: [{port: 1}, {port: 2}]}", live_ports, ports, true),
            ("reordered items", "{ports: [{port: 2}, {port: 1}]}", live_ports, ports, false),
            ("dropped item", "{ports: [{port: 1}]}", live_ports, ports, false),
        ] {
            let entry =
                json!({"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:spec": yaml(owned)}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": yaml(live)});
            let body = json!({"apiVersion": "v1", "metadata": {"name": "n"}, "spec": yaml(written)});
            assert_eq!(is_settled(body, &live, &Ownership::of(&live, "m"), true, Storage::BuiltIn), settled, "{case}");
        }
    }
}
