//! What a write would make of a live object, from the manifest and `managedFields` alone.
//!
//! The server respells some values. Where the live one is what it would make of the written one, that is no change.

use std::collections::HashMap;

use serde_json::Value;

use super::merge::Owned;
use super::update::Update;
use super::{content, crd_zeroes, field_set, simulate, update};
use crate::cel::same_quantity;
use crate::crd::schema::pruning;
use crate::input::manifest::Object;
use crate::model::api_error::{ApiError, Reason};
use crate::model::json::{Json, same};
use crate::model::options::{Strategy, WriteOptions};
use crate::model::resource::Resource;
use crate::model::{kinds, paths};

/// The defaults that the server puts inside built-in values that are owned as a whole, as JSON.
const DEFAULTS: [(&str, &str); 17] = [
    ("allocationMode", "\"ExactCount\""),
    ("count", "1"),
    ("matchPolicy", "\"Equivalent\""),
    ("conditions", "{}"),
    ("protocol", "\"TCP\""),
    ("apiVersion", "\"v1\""),
    ("kind", "\"PersistentVolumeClaim\""),
    ("volumeMode", "\"Filesystem\""),
    ("status", "{\"phase\":\"Pending\"}"),
    ("creationTimestamp", "null"),
    ("apiGroup", "\"rbac.authorization.k8s.io\""),
    ("scope", "\"*\""),
    ("divisor", "\"0\""),
    ("expirationSeconds", "3600"),
    ("name", "\"\""),
    ("resources", "{}"),
    ("securityContext", "{}"),
];
/// The maps whose values are quantities.
const QUANTITIES: [&str; 9] = [
    "limits",
    "requests",
    "hard",
    "capacity",
    "max",
    "min",
    "default",
    "defaultRequest",
    "podFixed",
];

pub struct Prediction {
    pub after: Value,
    /// What the server would answer instead.
    pub conflict: Option<ApiError>,
}

/// `live` is null for a new object. `schema` is that of a custom resource, if it is known.
pub fn predict(
    manifest: &Object,
    resource: &Resource,
    live: &Value,
    schema: Option<&Value>,
    writing: &WriteOptions,
) -> Prediction {
    let (id, mut body) = (&manifest.id, manifest.value());
    if resource.has_status {
        body.unset(&["status"]);
    }
    if writing.strategy != Strategy::Merge {
        let is_typed = kinds::is_built_in(id.group()) && !id.is_crd();
        empty_nulls(if is_typed {
            &mut body
        } else {
            &mut body["metadata"]
        });
    }
    if live.is_null() {
        if id.is("", "Secret") {
            content::encode_string_data(&mut body);
        }
        return Prediction {
            after: body,
            conflict: None,
        };
    } else if writing.strategy == Strategy::Create {
        return Prediction {
            after: live.clone(),
            conflict: None,
        };
    }
    let mut update = update::prepare(body, live, writing);
    let Update { body, ownership } = &mut update;
    if let Some(ownership) = ownership {
        ownership.leave_client_side_defaults(live);
    }
    if let Some(versions) = body.pointer_mut("/spec/versions").filter(|_| id.is_crd()) {
        crd_zeroes::normalise_versions(versions);
    }
    let owned = ownership
        .as_ref()
        .map_or(Owned(&Value::Null, &Value::Null), |ownership| {
            Owned(&ownership.ours, &ownership.theirs)
        });
    Respelling {
        is_built_in: kinds::is_built_in(id.group()),
    }
    .fit(body, live, owned, schema.unwrap_or(&Value::Null), ["", ""]);
    let (mut after, contested) = simulate::merged(writing.strategy, &update, live);
    if id.is("", "Secret") {
        content::encode_string_data(&mut after);
    }
    let owners = update
        .ownership
        .iter()
        .flat_map(|ownership| contested.iter().flat_map(|keys| ownership.owners(keys)));
    // The server gives an object with no record of its managers to this one.
    let is_unrecorded = update.ownership.is_some() && live["metadata"]["managedFields"].is_hollow();
    let changes = if is_unrecorded {
        paths::between(live, &after)
    } else {
        Vec::new()
    };
    let replaced = changes
        .into_iter()
        .filter(|change| !change.from.is_null() && !change.to.is_null());
    let owners = owners.chain(replaced.map(|change| ("before-first-apply", change.path)));
    let (managers, lines): (Vec<_>, Vec<_>) = owners
        .map(|(manager, path)| {
            (
                manager.to_owned(),
                format!("conflict with \"{manager}\": .{path}"),
            )
        })
        .unzip();
    let conflict = (!managers.is_empty() && !writing.forces(id))
        .then(|| ApiError::new(Reason::FieldsOwned(managers), lines.join("\n")));
    Prediction { after, conflict }
}

/// Go reads a null in a map of strings as an empty string.
fn empty_nulls(value: &mut Value) {
    const STRING_MAPS: [&str; 8] = [
        "data",
        "stringData",
        "binaryData",
        "labels",
        "annotations",
        "matchLabels",
        "nodeSelector",
        "parameters",
    ];
    value.list_mut().iter_mut().for_each(empty_nulls);
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        match field
            .as_object_mut()
            .filter(|_| STRING_MAPS.contains(&name.as_str()))
        {
            Some(map) => map
                .values_mut()
                .filter(|entry| entry.is_null())
                .for_each(|entry| *entry = "".into()),
            None => empty_nulls(field),
        }
    }
}

#[derive(Clone, Copy)]
struct Respelling {
    is_built_in: bool,
}

impl Respelling {
    /// Gives `written` the live spelling, which a Secret's `stringData` never has. `names` are those of its parent and its own.
    fn fit(
        self,
        written: &mut Value,
        live: &Value,
        owned: Owned,
        schema: &Value,
        names: [&str; 2],
    ) {
        if owned.is_whole() || !written.is_object() && owned.keying().is_none() {
            pruning::apply_defaults(schema, written);
            if same(written, live) {
                *written = live.clone();
            } else if self.is_built_in {
                respell_whole(written, live, names);
            }
        } else if let (Value::Array(items), Some(keying)) = (&mut *written, owned.keying()) {
            let identify = |item: &Value| keying.identify(item, field_set::key_default);
            let (keys, twins) = (
                owned.items(),
                HashMap::<_, _>::from_iter(live.list().iter().map(|item| (identify(item), item))),
            );
            for item in items {
                let identity = identify(item);
                if let (Some(twin), Some(key)) = (twins.get(&identity), keys.get(&identity)) {
                    self.fit(item, twin, owned.below(key), &schema["items"], names);
                }
            }
        } else if let (Value::Object(fields), false) = (written, names == ["", "stringData"]) {
            fields.retain(|name, field| {
                let (owned, is_typed) = (
                    owned.below(&format!("f:{name}")),
                    self.is_built_in || names[1] == "metadata",
                );
                // We wrote a zero there before, and the server did not keep it.
                let is_unstored = is_typed
                    && live.get(name).is_none()
                    && (is_empty(field) || is_zero(field) && owned.0.is_object());
                let schema = crate::crd::schema::field(schema, name).unwrap_or(&Value::Null);
                self.fit(field, &live[name], owned, schema, [names[1], name]);
                !is_unstored
            });
        }
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn is_zero(value: &Value) -> bool {
    value.is_hollow() || *value == false || *value == "" || *value == 0
}

fn is_default(key: &str, value: &Value) -> bool {
    DEFAULTS.iter().any(|(known, json)| {
        *known == key && serde_json::from_str::<Value>(json).is_ok_and(|default| default == *value)
    })
}

/// A value that is replaced whole gets its defaults again, so only the parts that were edited differ.
fn respell_whole(written: &mut Value, live: &Value, [parent, name]: [&str; 2]) {
    if becomes(written, live, [parent, name]) {
        *written = live.clone();
    } else if let (Value::Array(items), Value::Array(twins)) = (&mut *written, live) {
        items
            .iter_mut()
            .zip(twins)
            .for_each(|(item, twin)| respell_whole(item, twin, [parent, name]));
    } else if let (Value::Object(fields), Value::Object(twins)) = (written, live) {
        fields.retain(|key, field| twins.contains_key(key) || !is_empty(field));
        for (key, twin) in twins {
            match fields.get_mut(key) {
                Some(field) => respell_whole(field, twin, [name, key]),
                None if is_default(key, twin) => drop(fields.insert(key.clone(), twin.clone())),
                None => {}
            }
        }
    }
}

/// Whether the server stores a built-in kind's `written` as `live`.
fn becomes(written: &Value, live: &Value, [parent, name]: [&str; 2]) -> bool {
    match (written, live) {
        (Value::Object(_), Value::Object(_)) => {
            // A limit range takes its defaults from its bounds.
            let is_derived = |key: &str, value: &Value| {
                matches!(key, "default" | "defaultRequest")
                    && ["max", "min", "default"]
                        .iter()
                        .any(|other| *other != key && live[other] == *value)
            };
            let is_kept = |(key, value): (&String, &Value)| match live.get(key) {
                Some(stored) => {
                    becomes(value, stored, [name, key]) || value == "" && is_default(key, stored)
                }
                None => is_empty(value) || value == "" && key != "value",
            };
            written.entries().all(is_kept)
                && live.entries().all(|(key, value)| {
                    written.get(key).is_some()
                        || is_default(key, value)
                        || is_derived(key, value)
                        || name.starts_with("match") && value.is_hollow()
                })
        }
        (Value::Array(written), Value::Array(live)) => {
            written.len() == live.len()
                && written
                    .iter()
                    .zip(live)
                    .all(|(written, live)| becomes(written, live, [parent, name]))
        }
        // An empty selector and no selector mean opposite things, and so may zero replicas and none.
        (Value::Null, _) => is_empty(live) || live == "" || is_default(name, live),
        (_, Value::String(stored))
            if QUANTITIES.contains(&parent)
                || matches!(name, "sizeLimit" | "divisor" | "averageValue" | "capacity") =>
        {
            written == live
                || same_quantity(
                    &written
                        .as_str()
                        .map_or_else(|| written.to_string(), str::to_owned),
                    stored,
                )
        }
        _ => same(written, live),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{objects, yaml};

    #[test]
    fn a_prediction_merges_as_its_strategy_does_and_names_conflicts() {
        let owning = |manager: &str, keys: &[&str]| {
            let fields: Value = keys
                .iter()
                .map(|key| (format!("f:{key}"), json!({})))
                .collect();
            json!({"manager": manager, "operation": "Apply", "apiVersion": "v1", "fieldsV1": {"f:data": fields}})
        };
        let map = |data: &str| {
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {data}}}")
        };
        let mut live = yaml(&map("{ours: a, shared: b, theirs: c}"));
        live["metadata"]["managedFields"] = json!([
            owning("me", &["ours", "shared"]),
            owning("other", &["shared", "theirs"])
        ]);
        for (strategy, written, after, conflicts) in [
            (
                Strategy::ServerSide,
                "{ours: z}",
                "{ours: z, shared: b, theirs: c}",
                false,
            ),
            (
                Strategy::ServerSide,
                "{new: z}",
                "{new: z, shared: b, theirs: c}",
                false,
            ),
            (
                Strategy::ServerSide,
                "{ours: null}",
                "{ours: '', shared: b, theirs: c}",
                false,
            ),
            (
                Strategy::ServerSide,
                "{theirs: c}",
                "{shared: b, theirs: c}",
                false,
            ),
            (
                Strategy::ServerSide,
                "{shared: z}",
                "{shared: z, theirs: c}",
                true,
            ),
            (
                Strategy::Merge,
                "{ours: null, theirs: z}",
                "{shared: b, theirs: z}",
                false,
            ),
            (Strategy::Replace, "{new: z}", "{new: z}", false),
            (
                Strategy::Create,
                "{new: z}",
                "{ours: a, shared: b, theirs: c}",
                false,
            ),
        ] {
            let writing = WriteOptions {
                strategy,
                field_manager: "me".into(),
                ..WriteOptions::default()
            };
            let prediction = predict(
                &objects(&map(written))[0],
                &Resource::config_maps(),
                &live,
                None,
                &writing,
            );
            assert_eq!(
                prediction.after["data"],
                yaml(after),
                "{strategy:?} {written}"
            );
            assert_eq!(
                prediction.conflict.is_some(),
                conflicts,
                "{strategy:?} {written}"
            );
        }
    }

    #[test]
    fn a_value_that_the_server_respells_is_no_change() {
        let quota = |cpu: &str| {
            format!(
                "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: {cpu}}}}}}}"
            )
        };
        for (written, after) in [("0.5", "500m"), ("'0.5'", "500m"), ("600m", "600m")] {
            let manifest = &objects(&quota(written))[0];
            let resource = Resource::guessed(&manifest.id, true);
            let prediction = predict(
                manifest,
                &resource,
                &yaml(&quota("500m")),
                None,
                &WriteOptions::default(),
            );
            assert_eq!(prediction.after["spec"]["hard"]["cpu"], after, "{written}");
        }
    }
}
