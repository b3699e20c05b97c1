//! Predicts what a write would make of a live object, from the manifest, `managedFields` and the
//! kind's schema.

use serde_json::Value;

use super::defaults::Field;
use super::ownership::Ownership;
use super::published::METADATA;
use super::{content, crd_zeroes, simulate, stored_form, update};
use crate::crd::schema::{self, pruning};
use crate::input::manifest::Object;
use crate::model::api_error::{ApiError, Reason};
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::resource::Resource;
use crate::model::{kinds, paths};

/// The expected outcome of one write.
pub struct Prediction {
    /// The object as it would be after the write.
    pub after: Value,
    /// The conflict that the server would answer with instead of writing, if there is one.
    pub conflict: Option<ApiError>,
}

/// Predicts the outcome of writing `manifest`. `live` is null for a new object. `schema` is that of
/// its kind, if it is known.
pub fn predict(
    manifest: &Object,
    resource: &Resource,
    live: &Value,
    schema: Option<&Value>,
    writing: &WriteOptions,
) -> Prediction {
    let id = &manifest.id;
    let mut body = manifest.value();
    if resource.has_status {
        body.unset(&["status"]);
    }
    let schema = schema.unwrap_or(&Value::Null);
    if live.is_null() {
        return Prediction {
            after: as_stored(body, id, live, schema),
            conflict: None,
        };
    }
    if writing.strategy == Strategy::Create {
        return Prediction {
            after: live.clone(),
            conflict: None,
        };
    }
    fill_list_keys(&mut body, schema);
    let mut update = update::prepare(body, live, writing);
    if let Some(ownership) = &mut update.ownership {
        ownership.leave_client_side_defaults(live);
    }
    let (merged, conflicts) =
        simulate::result_and_conflicts(writing.strategy, &update, live, schema);
    let after = as_stored(merged, id, live, schema);
    let conflict = match &update.ownership {
        Some(ownership) if !writing.forces(id) => {
            conflict_error(ownership, &conflicts, live, &after)
        }
        _ => None,
    };
    Prediction { after, conflict }
}

/// What the server stores for an object that it has merged.
fn as_stored(mut object: Value, id: &Identity, live: &Value, schema: &Value) -> Value {
    let root = Field {
        kind: &id.kind,
        parent: "",
        name: "",
    };
    if !kinds::is_built_in(id.group()) {
        let mut metadata = object["metadata"].take();
        stored_form::settle(
            &mut metadata,
            &live["metadata"],
            &METADATA,
            Field {
                name: "metadata",
                ..root
            },
        );
        pruning::drop_nulls(Some(schema), &mut object);
        pruning::apply_defaults(schema, &mut object);
        object["metadata"] = metadata;
        return object;
    }
    if id.is("", "Secret") {
        content::encode_string_data(&mut object);
    }
    if id.is_crd()
        && let Some(versions) = object.pointer_mut("/spec/versions")
        && *versions != live["spec"]["versions"]
    {
        crd_zeroes::normalise_versions(versions);
    }
    stored_form::settle(&mut object, live, schema, root);
    if id.is("", "Service") && object["spec"]["ports"].is_array() {
        drop_node_ports(&mut object["spec"], &live["spec"]);
    }
    object
}

/// Removes what the server takes from a Service that is no longer reached through the nodes.
fn drop_node_ports(spec: &mut Value, live: &Value) {
    let has_node_ports = |spec: &Value| matches!(spec["type"].text(), "NodePort" | "LoadBalancer");
    if !has_node_ports(live) || has_node_ports(spec) {
        return;
    }
    if spec["externalIPs"].is_null_or_empty() {
        spec.unset(&["externalTrafficPolicy"]);
    }
    for port in spec["ports"].list_mut() {
        port.unset(&["nodePort"]);
    }
}

/// Gives each item of a keyed list the key fields that it leaves to their defaults.
fn fill_list_keys(value: &mut Value, schema: &Value) {
    let items = &schema["items"];
    for item in value.list_mut() {
        for key in schema[schema::LIST_KEYS].list().iter().map(Json::text) {
            let default = &items["properties"][key]["default"];
            if item.is_object() && item.get(key).is_none() && !default.is_null() {
                item[key] = default.clone();
            }
        }
        fill_list_keys(item, items);
    }
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        if let Some(field_schema) = schema::field(schema, name) {
            fill_list_keys(field, field_schema);
        }
    }
}

/// Builds the error of an apply that is not forced, if it changes other managers' values.
/// `conflicts` holds the field set keys of those values.
fn conflict_error(
    ownership: &Ownership,
    conflicts: &[Vec<String>],
    live: &Value,
    after: &Value,
) -> Option<ApiError> {
    let mut owners = Vec::new();
    for keys in conflicts {
        owners.extend(ownership.owners(keys));
    }
    // The server gives an object with no record of its managers to this one.
    if Metadata::of(live).managed_fields().is_empty() {
        for change in paths::between(live, after) {
            if !change.from.is_null() && !change.to.is_null() {
                owners.push(("before-first-apply", change.path));
            }
        }
    }
    if owners.is_empty() {
        return None;
    }
    let mut managers = Vec::new();
    let mut lines = Vec::new();
    for (manager, path) in owners {
        managers.push(manager.to_owned());
        lines.push(format!("conflict with \"{manager}\": .{path}"));
    }
    Some(ApiError::new(
        Reason::FieldsOwned(managers),
        lines.join("\n"),
    ))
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
