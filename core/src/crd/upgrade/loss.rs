//! Which values a new schema loses: it prunes or replaces them, or they no longer fit its type.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::crd::schema;
use crate::crd::schema::pruning::Node;
use crate::crd::schema::{declared_type, fits_type, pruning};
use crate::model::json::{join, same};

/// The fields, with `[*]` for any item, whose values `new` loses. `old` says which values are only defaults.
pub fn lost_fields(object: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut kept = object.clone();
    pruning::decode(new, &mut kept);
    missing_fields(object, &kept, old, new)
}

/// The fields of `object` that `kept` does not hold with the same value and a fitting type.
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
    let misfits = fits_type(old, value) && !fits_type(new, value);
    match (value, kept.filter(|_| !misfits)) {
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
fn is_default(value: &Value, schema: &Value) -> bool {
    let Some(mut default) = schema
        .get("default")
        .filter(|default| !default.is_null())
        .cloned()
    else {
        return false;
    };
    pruning::apply_defaults(schema, &mut default);
    same(value, &default)
}

/// A place where the old schema can hold a value that the new one loses.
#[derive(Debug, Clone, PartialEq)]
pub struct Risk {
    pub path: String,
    pub harm: Harm,
    /// Objects as they are read do not show whether there is such a value.
    pub is_hidden: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Harm {
    Removed,
    /// Fields that are not declared were kept, and now are pruned.
    Closed,
    Retyped(String, String),
    NullDropped,
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.path.is_empty() {
            "the root"
        } else {
            &self.path
        })?;
        match &self.harm {
            Harm::Removed => Ok(()),
            Harm::Closed => f.write_str(" (its undeclared fields)"),
            Harm::Retyped(from, to) => write!(f, " ({from} to {to})"),
            Harm::NullDropped => f.write_str(" (its nulls)"),
        }
    }
}

/// Every such place. If there is none, no object needs to be read.
///
/// `view` is the schema that objects are read through, or none if they say nothing about `old`.
pub fn risks(old: &Value, new: &Value, view: Option<&Value>) -> Vec<Risk> {
    let mut risks = Vec::new();
    find_risks(
        Node::root(old),
        Node::root(new),
        view.map(Node::root),
        "",
        &mut risks,
    );
    risks.dedup();
    risks
}

fn find_risks(old: Node, new: Node, view: Option<Node>, path: &str, risks: &mut Vec<Risk>) {
    let risk = |path: &str, harm, is_shown: bool| Risk {
        path: path.into(),
        harm,
        is_hidden: !is_shown,
    };
    if new.keeps_everything()
        || old.is_metadata()
            && new.is_metadata()
            && (path == "metadata" || old.schema == new.schema)
    {
        return;
    }
    let (from, to) = (declared_type(old.schema), declared_type(new.schema));
    let widens = matches!(
        (from, to),
        (_, "any") | ("integer", "number") | ("integer" | "string", "int-or-string")
    );
    if from != to && !widens {
        risks.push(risk(
            path,
            Harm::Retyped(from.into(), to.into()),
            view.is_some(),
        ));
    } else if new.is_metadata() && !old.is_metadata() {
        risks.push(risk(
            path,
            Harm::Closed,
            view.is_some_and(Node::keeps_everything),
        ));
    }
    // A null item is never dropped, so it stays wherever no type forbids it.
    let holds_null = old.keeps_null()
        || path.ends_with("[*]") && from == "any" && old.schema["default"] != new.schema["default"];
    if holds_null && !new.keeps_null() {
        risks.push(risk(
            path,
            Harm::NullDropped,
            view.is_some_and(Node::keeps_null),
        ));
    }
    let both_hold = |kind: &str| {
        [from, to]
            .iter()
            .all(|declared| *declared == kind || *declared == "any")
    };
    // Where neither schema says more, items fare as the list's own place does.
    let declares_more = !(old.schema.is_null() && new.schema.is_null());
    if both_hold("object") {
        for key in old
            .named_fields()
            .chain(new.named_fields())
            .collect::<BTreeSet<_>>()
        {
            let view = view.and_then(|view| view.field(key));
            match (old.field(key), new.field(key)) {
                (Some(old), Some(new)) => find_risks(old, new, view, &join(path, key), risks),
                (Some(_), None) => {
                    risks.push(risk(&join(path, key), Harm::Removed, view.is_some()))
                }
                (None, _) => {}
            }
        }
        let view = view.and_then(Node::other_field);
        match (old.other_field(), new.other_field()) {
            (Some(old), Some(new)) => find_risks(old, new, view, &join(path, "*"), risks),
            (Some(_), None) => risks.push(risk(path, Harm::Closed, view.is_some())),
            (None, _) => {}
        }
    }
    if both_hold("array") && declares_more {
        find_risks(
            old.items(),
            new.items(),
            view.map(Node::items),
            &format!("{path}[*]"),
            risks,
        );
    }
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
