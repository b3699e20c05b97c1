//! Decides from one read whether a server-side apply would change nothing. It says yes only on
//! proof.
//!
//! An apply changes nothing if it would own exactly the fields that it owns now, and each of them
//! has its value. Nothing here guesses what the server makes of a built-in kind's zeroes, defaults
//! or quantities: that costs a write.

use std::collections::HashMap;

use base64::Engine;
use serde_json::Value;

use super::field_set::Keying;
use super::ownership::Ownership;
use super::{crd_zeroes, export, field_set, last_applied};
use crate::crd::schema;
use crate::crd::schema::pruning;
use crate::model::identity::Identity;
use crate::model::json::{Json, same};

/// How the server stores the objects of a kind.
#[derive(Clone, Copy)]
pub enum Storage<'a> {
    /// They are stored in a typed struct, whose schema is not at hand.
    BuiltIn,
    /// They are stored as written, plus the defaults of this schema. The schema is null below a
    /// place that keeps unknown fields.
    Custom(&'a Value),
}

/// Whether a server-side apply of `body` is sure to change neither the values of `live` nor who
/// owns them. `has_status` says that the kind has the status subresource, so that an apply ignores
/// `status`.
pub fn is_settled(
    mut body: Value,
    live: &Value,
    ownership: &Ownership,
    has_status: bool,
    storage: Storage,
) -> bool {
    let id = Identity::of(&body);
    let other_version =
        !ownership.ours.is_null_or_empty() && ownership.api_version != id.api_version;
    if ownership.needs_rewrite() || export::has_precondition(&body) || other_version {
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
    if let Storage::Custom(schema) = storage
        && owns_part_of_atomic(&ownership.theirs, schema)
    {
        return false;
    }
    if ownership.is_theirs(&["stringData"]) && body.get("stringData").is_some() {
        return false;
    }
    let mut ours = ownership.ours.clone();
    if id.is("", "Secret") && !take_string_data(&mut body, live, &mut ours) {
        return false;
    }
    if has_status {
        body.unset(&["status"]);
        ours.unset(&["f:status"]);
    }
    for path in [
        &["apiVersion"][..],
        &["kind"],
        &["metadata", "name"],
        &["metadata", "namespace"],
    ] {
        body.unset(path);
    }
    if id.is_crd()
        && !(take_versions(&mut body, live, &mut ours) && take_zeroes(&mut body, live, &mut ours))
    {
        return false;
    }
    Node {
        key: "",
        written: &body,
        live,
        ours: &ours,
        theirs: &ownership.theirs,
        storage,
    }
    .are_fields_settled()
}

/// Whether the set has parts of what the schema now makes atomic. Any write has the server correct
/// that.
fn owns_part_of_atomic(fields: &Value, schema: &Value) -> bool {
    let is_atomic = schema["x-kubernetes-map-type"] == "atomic"
        || schema["type"] == "array" && Keying::declared(schema).is_none();
    field_set::children(fields).any(|(key, child)| {
        let below = match key.strip_prefix("f:") {
            Some(name) => schema::field(schema, name),
            None => schema.get("items"),
        };
        is_atomic || below.is_some_and(|below| owns_part_of_atomic(child, below))
    })
}

/// Removes a Secret's `stringData` from `body` and `ours`, and returns whether it is settled. It is
/// owned under its own name and stored in `data`.
fn take_string_data(body: &mut Value, live: &Value, ours: &mut Value) -> bool {
    let written = body.unset(&["stringData"]).unwrap_or_default();
    let owned = ours.unset(&["f:stringData"]).unwrap_or_default();
    if written.is_null() && owned.is_null() {
        return true;
    }
    if !written.is_object() || written.is_null_or_empty() {
        return false;
    }
    let is_stored =
        |key: &str, text: &str| live["data"][key] == base64::prelude::BASE64_STANDARD.encode(text);
    field_set::children(&owned).count() == written.entries().count()
        && written.entries().all(|(key, value)| {
            field_set::field(&owned, key).is_object()
                && value.as_str().is_some_and(|text| is_stored(key, text))
        })
}

/// Removes a CRD's unstored zero values from `body` and `ours`, and returns whether we own each of
/// them. A zero that is not stored is owned all the same.
fn take_zeroes(body: &mut Value, live: &Value, ours: &mut Value) -> bool {
    for path in crd_zeroes::unstored(body, live) {
        body.unset(path);
        let keys = field_set::keys(path);
        let owned = ours.unset(&Vec::from_iter(keys.iter().map(String::as_str)));
        if !owned.is_some_and(|owned| field_set::is_leaf(&owned)) {
            return false;
        }
    }
    true
}

/// Removes a CRD's `spec.versions` from `body` and `ours`, and returns whether they are settled and
/// `spec.validation` matches.
fn take_versions(body: &mut Value, live: &Value, ours: &mut Value) -> bool {
    let validation_matches = same(&body["spec"]["validation"], &live["spec"]["validation"]);
    let Some(mut versions) = body.unset(&["spec", "versions"]) else {
        return validation_matches;
    };
    let stored = &live["spec"]["versions"];
    if !same(&versions, stored) {
        crd_zeroes::normalise_versions(&mut versions);
        if !same(&versions, stored) {
            return false;
        }
    }
    validation_matches && ours.unset(&["f:spec", "f:versions"]).is_some()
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
    /// Whether an apply would leave the value at this place, and its owners, as they are.
    fn is_settled(self) -> bool {
        if field_set::is_leaf(self.ours) {
            return self.is_leaf_settled();
        }
        match (self.written, self.storage) {
            (Value::Object(_), Storage::Custom(_)) if self.is_atomic() => false,
            (Value::Object(_), _) => self.are_fields_settled(),
            (Value::Array(items), _) => self.are_items_settled(items),
            _ => false,
        }
    }

    /// Whether an apply is known to own the written value as one whole.
    fn is_atomic(self) -> bool {
        match (self.written, self.storage) {
            (Value::Object(_), Storage::Custom(schema)) => {
                schema["x-kubernetes-map-type"] == "atomic"
            }
            (Value::Array(_), Storage::Custom(schema)) => Keying::declared(schema).is_none(),
            // A struct is owned as a leaf also when it was written empty, and the server then
            // filled it.
            (Value::Object(_), Storage::BuiltIn) => {
                matches!(
                    self.key,
                    "selector"
                        | "podSelector"
                        | "nodeSelector"
                        | "roleRef"
                        | "secretKeyRef"
                        | "configMapKeyRef"
                )
            }
            // An empty keyed list is not owned at all.
            (Value::Array(items), Storage::BuiltIn) => !items.is_empty(),
            _ => true,
        }
    }

    fn is_leaf_settled(self) -> bool {
        let is_empty_map = self.written.is_object() && self.written.is_null_or_empty();
        if is_empty_map && !self.is_atomic() {
            // It owns the map itself, and leaves what others own in it.
            return self.live.is_object()
                && (self.live.is_null_or_empty() || !field_set::is_leaf(self.theirs));
        }
        self.has_written_value() && self.is_atomic() && field_set::is_leaf(self.theirs)
    }

    /// Whether the live value is the written one, with or without a custom resource's defaults.
    fn has_written_value(self) -> bool {
        if same(self.written, self.live) {
            return true;
        }
        let Storage::Custom(schema) = self.storage else {
            return false;
        };
        let mut defaulted = self.written.clone();
        pruning::apply_defaults(schema, &mut defaulted);
        same(&defaulted, self.live)
    }

    fn are_fields_settled(self) -> bool {
        let still_written = |key: &str| {
            key.strip_prefix("f:")
                .is_some_and(|name| self.written.get(name).is_some())
        };
        field_set::children(self.ours).all(|(key, _)| still_written(key))
            && self
                .written
                .entries()
                .all(|(key, written)| self.is_field_settled(key, written))
    }

    fn is_field_settled(self, key: &str, written: &Value) -> bool {
        let is_metadata = self.key.is_empty() && key == "metadata";
        let storage = match self.storage {
            Storage::Custom(schema) if !is_metadata => {
                Storage::Custom(schema::field(schema, key).unwrap_or(&Value::Null))
            }
            _ => Storage::BuiltIn,
        };
        let ours = field_set::field(self.ours, key);
        let theirs = field_set::field(self.theirs, key);
        let child = Node {
            key,
            written,
            live: &self.live[key],
            ours,
            theirs,
            storage,
        };
        if is_metadata {
            child.are_fields_settled()
        } else if ours.is_null() {
            let is_empty_list = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
            self.owns_only_items_of(key) && is_empty_list(written) && is_empty_list(child.live)
        } else {
            self.live.get(key).is_some() && ours.is_object() && child.is_settled()
        }
    }

    /// Whether an apply owns the items of this field, and not the field itself. That is so for a set
    /// or a keyed list in `properties`. Under `additionalProperties` it owns the key too.
    fn owns_only_items_of(self, key: &str) -> bool {
        match self.storage {
            Storage::Custom(schema) => Keying::declared(&schema["properties"][key]).is_some(),
            Storage::BuiltIn => false,
        }
    }

    fn are_items_settled(self, items: &[Value]) -> bool {
        let Some(keying) = Keying::of(self.ours) else {
            return false;
        };
        let storage = match self.storage {
            Storage::Custom(schema) if Keying::declared(schema).as_ref() != Some(&keying) => {
                return false;
            }
            Storage::Custom(schema) => Storage::Custom(&schema["items"]),
            built_in => built_in,
        };
        let default = |field: &str| match storage {
            Storage::Custom(schema) => schema["properties"][field]["default"].clone(),
            Storage::BuiltIn => field_set::key_default(field),
        };
        let live = self.live.list();
        let positions: HashMap<_, _> = live
            .iter()
            .map(|item| keying.identify(item, default))
            .zip(0..)
            .collect();
        let owned: HashMap<_, _> = field_set::children(self.ours)
            .filter_map(|(key, _)| Some((field_set::identity(key)?, key)))
            .collect();
        if positions.len() != live.len() || owned.len() != items.len() {
            return false;
        }
        let mut next_position = 0;
        for written in items {
            let identity = keying.identify(written, default);
            let (Some(&key), Some(&position)) = (owned.get(&identity), positions.get(&identity))
            else {
                return false;
            };
            // An apply also puts its items in its own order.
            if position < next_position {
                return false;
            }
            next_position = position + 1;
            let item = Node {
                written,
                live: &live[position],
                ours: &self.ours[key],
                theirs: &self.theirs[key],
                storage,
                ..self
            };
            if !item.is_settled() {
                return false;
            }
        }
        true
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
            (
                "dropped from an atomic value",
                "{a: [{x: 1}]}",
                "{a: [{x: 1, z: 2}]}",
                a,
                false,
            ),
            ("emptied atomic value", "{a: {}}", "{a: {x: 1}}", a, false),
            ("zero that may be stored", "{a: false}", "{}", a, false),
            (
                "other spelling of a quantity",
                "{a: 1000m}",
                "{a: '1'}",
                a,
                false,
            ),
            ("atomic list", "{a: [{x: 1}]}", "{a: [{x: 1}]}", a, true),
            (
                "struct that was written empty",
                "{a: {x: 1}}",
                "{a: {x: 1}}",
                a,
                false,
            ),
            (
                "keyed items",
                "{ports: [{port: 1}, {port: 2}]}",
                live_ports,
                ports,
                true,
            ),
            (
                "reordered items",
                "{ports: [{port: 2}, {port: 1}]}",
                live_ports,
                ports,
                false,
            ),
            (
                "dropped item",
                "{ports: [{port: 1}]}",
                live_ports,
                ports,
                false,
            ),
        ] {
            let entry = json!({"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:spec": yaml(owned)}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": yaml(live)});
            let body =
                json!({"apiVersion": "v1", "metadata": {"name": "n"}, "spec": yaml(written)});
            assert_eq!(
                is_settled(
                    body,
                    &live,
                    &Ownership::of(&live, "m"),
                    true,
                    Storage::BuiltIn
                ),
                settled,
                "{case}"
            );
        }
    }

    #[test]
    fn an_empty_list_needs_no_owner_if_it_is_a_keyed_property() {
        let set = "{properties: {list: {x-kubernetes-list-type: set}}}";
        let map_of_sets = "{additionalProperties: {x-kubernetes-list-type: set}}";
        let (other, both) = ("{'f:a': {}}", "{'f:a': {}, 'f:list': {}}");
        for (schema, written, stored, owned, settled) in [
            (set, "[]", "[]", other, true),
            (set, "[]", "null", other, false),
            (set, "[a]", "[]", other, false),
            (set, "[a]", "[a]", other, false),
            (set, "[]", "[]", both, false),
            (map_of_sets, "[]", "[]", other, false),
            ("{properties: {list: {}}}", "[]", "[]", other, false),
        ] {
            let spec = |list| json!({"a": 1, "list": yaml(list)});
            let entry = json!({"manager": "m", "operation": "Apply", "apiVersion": "g/v1", "fieldsV1": {"f:spec": yaml(owned)}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": spec(stored)});
            let body =
                json!({"apiVersion": "g/v1", "metadata": {"name": "n"}, "spec": spec(written)});
            let root = crate::testing::spec_schema(yaml(schema));
            let ownership = Ownership::of(&live, "m");
            assert_eq!(
                is_settled(body, &live, &ownership, true, Storage::Custom(&root)),
                settled,
                "{schema} {written} {stored} {owned}"
            );
        }
    }

    #[test]
    fn a_custom_resource_must_be_owned_as_its_schema_now_says() {
        let keyed = |key: &str| {
            format!("{{x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [{key}]}}")
        };
        let (list, items, fields) = (
            "[{k: 1}]",
            r#"{'k:{"k":1}': {.: {}, 'f:k': {}}}"#,
            "{'f:k': {}}",
        );
        for (schema, value, owned, settled) in [
            ("{}", list, "{}", true),
            (&keyed("k"), list, "{}", false),
            (&keyed("k"), list, items, true),
            (&keyed("other"), list, items, false),
            ("{}", list, items, false),
            ("{}", "{k: 1}", fields, true),
            ("{}", "{k: 1}", "{}", false),
            ("{x-kubernetes-map-type: atomic}", "{k: 1}", fields, false),
            ("{x-kubernetes-map-type: atomic}", "{k: 1}", "{}", true),
        ] {
            let entry = json!({"manager": "m", "operation": "Apply", "apiVersion": "g/v1", "fieldsV1": {"f:spec": yaml(owned)}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": yaml(value)});
            let body =
                json!({"apiVersion": "g/v1", "metadata": {"name": "n"}, "spec": yaml(value)});
            let root = crate::testing::spec_schema(yaml(schema));
            assert_eq!(
                is_settled(
                    body,
                    &live,
                    &Ownership::of(&live, "m"),
                    true,
                    Storage::Custom(&root)
                ),
                settled,
                "{schema} {owned}"
            );
        }
    }
}
