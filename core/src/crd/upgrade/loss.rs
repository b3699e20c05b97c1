//! Finds the values of an object that a new schema loses: it prunes or replaces them, or they no
//! longer fit its type.

use std::collections::BTreeSet;

use serde_json::Value;

pub use super::risk::{Harm, Risk, risks};
use crate::crd::schema;
use crate::crd::schema::{fits_type, pruning};
use crate::model::json::{join, same};

/// Returns the paths, with `[*]` for any item, of the values that the schema `new` loses. A value
/// that is only a default of `old` does not count.
pub fn lost_fields(object: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut kept = object.clone();
    pruning::decode(new, &mut kept);
    missing_fields(object, &kept, old, new)
}

/// Returns the paths of the values that `new` keeps, though they do not fit its types.
pub fn mistyped_fields(object: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut kept = object.clone();
    pruning::decode(new, &mut kept);
    // Compared with itself, a value can only be of the wrong type.
    missing_fields(&kept, &kept, old, new)
}

/// Returns the paths of the fields of `object` that `kept` does not hold with the same value and a
/// fitting type.
pub fn missing_fields(object: &Value, kept: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut lost = BTreeSet::new();
    compare(object, Some(kept), [old, new], "", &mut lost);
    lost
}

fn compare(
    value: &Value,
    kept: Option<&Value>,
    [old, new]: [&Value; 2],
    path: &str,
    lost: &mut BTreeSet<String>,
) {
    if path == "metadata" || is_default(value, old) {
        return;
    }
    // A value that did not fit before is no fault of the new schema.
    if fits_type(old, value) && !fits_type(new, value) {
        lost.insert(path.into());
        return;
    }
    match (value, kept) {
        (Value::Object(fields), Some(Value::Object(kept))) => {
            for (key, field) in fields {
                let schemas =
                    [old, new].map(|schema| schema::field(schema, key).unwrap_or(&Value::Null));
                // The keys of a map are data, and there may be no end to them.
                let is_map_key =
                    old["additionalProperties"].is_object() && new["properties"].get(key).is_none();
                compare(
                    field,
                    kept.get(key),
                    schemas,
                    &join(path, if is_map_key { "*" } else { key }),
                    lost,
                );
            }
        }
        (Value::Array(items), Some(Value::Array(kept))) => {
            let path = format!("{path}[*]");
            for (index, item) in items.iter().enumerate() {
                compare(
                    item,
                    kept.get(index),
                    [&old["items"], &new["items"]],
                    &path,
                    lost,
                );
            }
        }
        (_, Some(kept)) if same(value, kept) => {}
        _ => {
            lost.insert(path.into());
        }
    }
}

/// Whether the server would have put this value here by itself.
pub(super) fn is_default(value: &Value, schema: &Value) -> bool {
    let mut default = schema["default"].clone();
    if default.is_null() {
        return false;
    }
    pruning::apply_defaults(schema, &mut default);
    same(value, &default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn finds_values_that_would_go_and_knows_the_risk_without_them() {
        let with = |field: &str| format!("{{type: object, properties: {{a: {field}}}}}");
        let list = |item: &str| format!("{{type: array, items: {item}}}");
        let (text, bare) = (
            with("{type: string, default: x}"),
            "{type: object}".to_owned(),
        );
        let open = "{type: object, x-kubernetes-preserve-unknown-fields: true}".to_owned();
        let open_list =
            "{type: array, items: {type: object}, x-kubernetes-preserve-unknown-fields: true}"
                .to_owned();
        let any_map = "{type: object, additionalProperties: true}".to_owned();
        let embedded = open.replace('}', ", x-kubernetes-embedded-resource: true}");
        let closed_embedded = "{type: object, x-kubernetes-embedded-resource: true}".to_owned();
        let nested =
            with("{type: object, default: {}, properties: {b: {type: integer, default: 1}}}");
        let nullable = with("{type: string, nullable: true}");
        for (old, new, spec, expected) in [
            (&text, &bare, "{a: z}", &["spec.a"][..]),
            (&text, &bare, "{a: x}", &[]),
            (&nested, &bare, "{a: {b: 1}}", &[]),
            (&nested, &bare, "{a: {b: 2}}", &["spec.a"]),
            (&open, &text, "{a: z, b: 1}", &["spec.b"]),
            (&text, &with("{type: integer}"), "{a: z}", &["spec.a"]),
            (
                &with("{type: number}"),
                &with("{type: integer}"),
                "{a: 1}",
                &[],
            ),
            (
                &list(&text),
                &list(&bare),
                "[{}, {a: z}, {a: w}]",
                &["spec[*].a"],
            ),
            (&open_list, &list(&bare), "[{host: db}]", &["spec[*].host"]),
            (&open, &any_map, "{db: {host: h}, n: 1}", &["spec.db.host"]),
            (
                &closed_embedded,
                &bare,
                "{kind: K, metadata: {name: n}}",
                &["spec.kind", "spec.metadata"],
            ),
            (
                &open,
                &embedded,
                "{kind: K, metadata: {name: n, odd: 1}}",
                &["spec.metadata.odd"],
            ),
            (&nullable, &text, "{a: null}", &["spec.a"]),
            (&nullable, &with("{type: string}"), "{a: null}", &["spec.a"]),
        ] {
            let (object, [old, new]) = (
                json!({"kind": "K", "spec": yaml(spec)}),
                [old, new].map(|one| spec_schema(yaml(one))),
            );
            assert_eq!(
                Vec::from_iter(&lost_fields(&object, &old, &new)),
                expected,
                "{old} {new} {spec}"
            );
            assert_ne!(risks(&old, &new, Some(&old)), [], "{old} {new}");
        }
        for (old, new) in [
            (&text, &open),
            (&bare, &text),
            (&any_map, &open),
            (&text, &nullable),
            (&embedded, &open),
        ] {
            assert_eq!(
                risks(&spec_schema(yaml(old)), &spec_schema(yaml(new)), None),
                [],
                "{old} {new}"
            );
        }
    }

    #[test]
    fn a_risk_is_hidden_where_the_view_prunes_it() {
        let [old, new, view] = [
            "a: {type: string}, b: {type: string}",
            "",
            "a: {type: string}",
        ]
        .map(|fields| spec_schema(yaml(&format!("{{type: object, properties: {{{fields}}}}}"))));
        let hidden =
            |view| Vec::from_iter(risks(&old, &new, view).iter().map(|risk| risk.is_hidden));
        assert_eq!(
            (hidden(Some(&view)), hidden(None)),
            (vec![false, true], vec![true, true])
        );
    }
}
