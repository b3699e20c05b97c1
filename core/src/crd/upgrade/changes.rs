//! What differs between two schemas, or two CRDs, in the terms that matter to stored objects.

use std::fmt;

use serde_json::Value;

use super::keywords::rules;
use super::loss;
use super::loss::{Harm, Risk};
use crate::crd::schema::{EMBEDDED, LIST_KEYS, LIST_TYPE, PRESERVE, declared_type};
use crate::crd::{Definition, schema, schema_of};
use crate::model::json::{Json, join};
use crate::model::problem::Sample;

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub path: String,
    pub effect: Effect,
    /// What differs, for those who must judge it.
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Added,
    Loses(Harm),
    Tightened(&'static str),
    /// The list type or its keys, which decide how lists are merged and owned.
    Relisted,
    /// Another type, which holds all that the old one did.
    Widened,
    /// A looser rule, another default, or any other change that refuses no value.
    Eased(&'static str),
}

impl Change {
    pub fn may_reject_values(&self) -> bool {
        matches!(self.effect, Effect::Tightened(_) | Effect::Relisted)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = if self.path.is_empty() {
            "the root"
        } else {
            &self.path
        };
        match &self.effect {
            Effect::Loses(harm) => Risk {
                path: self.path.clone(),
                harm: harm.clone(),
                is_hidden: false,
            }
            .fmt(f),
            Effect::Tightened(rule) | Effect::Eased(rule) => write!(f, "{path} ({rule})"),
            Effect::Added | Effect::Relisted | Effect::Widened => f.write_str(path),
        }
    }
}

pub fn between(old: &Value, new: &Value) -> Vec<Change> {
    if old == new {
        return Vec::new();
    }
    // The walk below reports `nullable` among the rules.
    let risks = loss::risks(old, new, None)
        .into_iter()
        .filter(|risk| risk.harm != Harm::NullDropped);
    let mut changes: Vec<_> = risks
        .map(|risk| Change {
            path: risk.path,
            effect: Effect::Loses(risk.harm),
            detail: String::new(),
        })
        .collect();
    compare_keywords(old, new, "", &mut changes);
    changes
}

/// Everything but what is lost.
fn compare_keywords(old: &Value, new: &Value, path: &str, changes: &mut Vec<Change>) {
    let mut effects: Vec<_> = rules(old, new).collect();
    let shape = |schema: &Value| {
        let extra = &schema["additionalProperties"];
        (
            declared_type(schema).to_owned(),
            schema[PRESERVE] == true,
            extra.is_object(),
            extra.as_bool(),
        )
    };
    let is_implicit = |key: &str| {
        (path.is_empty() || new[EMBEDDED] == true)
            && matches!(key, "apiVersion" | "kind" | "metadata")
    };
    let is_dropped = |key: &str| new["properties"].get(key).is_none() && !is_implicit(key);
    if shape(old) != shape(new) || old["properties"].entries().any(|(key, _)| is_dropped(key)) {
        effects.push((Effect::Eased("shape"), String::new()));
    }
    if let (from @ ("integer" | "string"), to @ ("number" | "int-or-string")) =
        (declared_type(old), declared_type(new))
        && (from, to) != ("string", "number")
    {
        effects.push((Effect::Widened, format!("{from} to {to}")));
    }
    let list_type = |schema: &Value| schema[LIST_TYPE].as_str().unwrap_or("atomic").to_owned();
    if !old.is_null() && (list_type(old) != list_type(new) || old[LIST_KEYS] != new[LIST_KEYS]) {
        effects.push((
            Effect::Relisted,
            format!("{} to {}", list_type(old), list_type(new)),
        ));
    }
    changes.extend(effects.into_iter().map(|(effect, detail)| Change {
        path: path.into(),
        effect,
        detail,
    }));

    // What an undeclared field of the old schema could hold.
    let undeclared = old
        .get("additionalProperties")
        .filter(|extra| extra.is_object());
    let undeclared = undeclared
        .or((old[PRESERVE] == true || old["additionalProperties"] == true).then_some(&Value::Null));
    if undeclared.is_some() && new["additionalProperties"] == false {
        changes.push(Change {
            path: path.into(),
            effect: Effect::Tightened("additionalProperties"),
            detail: "now false".into(),
        });
    }
    if is_implicit("metadata") {
        let [before, after] =
            [old, new].map(|schema| &schema["properties"]["metadata"]["properties"]["name"]);
        let change = |(effect, detail)| Change {
            path: join(path, "metadata.name"),
            effect,
            detail,
        };
        changes.extend(rules(before, after).map(change));
    }
    for (key, before) in old["properties"]
        .entries()
        .filter(|(key, _)| !is_implicit(key))
    {
        if let Some(after) = schema::field(new, key) {
            compare_keywords(before, after, &join(path, key), changes);
        }
    }
    for (key, after) in new["properties"]
        .entries()
        .filter(|(key, _)| !is_implicit(key))
    {
        if old["properties"].get(key).is_none() {
            changes.push(Change {
                path: join(path, key),
                effect: Effect::Added,
                detail: String::new(),
            });
            let counting = ["maxProperties", "oneOf", "not"]
                .into_iter()
                .find(|rule| !new[rule].is_hollow());
            if let Some(rule) = counting.filter(|_| !after["default"].is_null()) {
                let detail = format!(
                    "none to {}, and the parent's {rule} may refuse that",
                    after["default"]
                );
                changes.push(Change {
                    path: join(path, key),
                    effect: Effect::Eased("default"),
                    detail,
                });
            }
            if let Some(before) = undeclared {
                compare_keywords(before, after, &join(path, key), changes);
            }
        }
    }
    if let (Some(before), true) = (undeclared, new["additionalProperties"].is_object()) {
        compare_keywords(
            before,
            &new["additionalProperties"],
            &join(path, "*"),
            changes,
        );
    }
    if old["items"].is_object() && new["items"].is_object() {
        compare_keywords(&old["items"], &new["items"], &format!("{path}[*]"), changes);
    }
}

/// A few lines on what an upgrade changes, for the top of a diff.
pub fn summary(old_crd: &Value, new_crd: &Value) -> Vec<String> {
    let (old, new) = (Definition::of(old_crd), Definition::of(new_crd));
    let mut lines = Vec::new();
    let mut line = |title: &str, sample: Sample| {
        lines.extend((sample.count > 0).then(|| format!("{title}: {sample}")))
    };
    let only_in = |a: &Definition, b: &Definition| {
        a.versions
            .iter()
            .map(|version| &version.name)
            .filter(|name| b.version(name).is_none())
            .collect()
    };
    line("versions added", only_in(&new, &old));
    line("versions removed", only_in(&old, &new));
    line(
        "versions no longer served",
        old.served()
            .filter(|name| new.version(name).is_some_and(|v| !v.served))
            .collect(),
    );
    let moved = old.storage() != new.storage();
    line(
        "storage version",
        moved
            .then(|| format!("{} to {}", old.storage(), new.storage()))
            .into_iter()
            .collect(),
    );
    let shared = new
        .versions
        .iter()
        .filter(|version| old.version(&version.name).is_some());
    let pairs = shared.map(|version| (version.name.as_str(), version.name.as_str()));
    for (from, to) in pairs
        .chain((new.version(old.storage()).is_none()).then_some((old.storage(), new.storage())))
    {
        let changes = between(&schema_of(old_crd, from), &schema_of(new_crd, to));
        let version = if from == to {
            to.to_owned()
        } else {
            format!("{from} to {to}")
        };
        for title in [
            "fields added",
            "fields removed",
            "fields retyped",
            "rules tightened",
            "list types changed",
        ] {
            line(
                &format!("{version} {title}"),
                changes
                    .iter()
                    .filter(|change| heading(&change.effect) == title)
                    .collect(),
            );
        }
    }
    lines
}

fn heading(effect: &Effect) -> &'static str {
    match effect {
        Effect::Added => "fields added",
        Effect::Loses(Harm::Retyped(..)) => "fields retyped",
        Effect::Loses(_) => "fields removed",
        Effect::Tightened(_) => "rules tightened",
        Effect::Relisted => "list types changed",
        Effect::Eased(_) | Effect::Widened => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn classifies_each_change() {
        let open = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
        let retyped = |from: &str, to: &str| Effect::Loses(Harm::Retyped(from.into(), to.into()));
        for (old, new, expected) in [
            (
                "{type: string, description: a}",
                "{type: string, description: b, nullable: false}",
                vec![],
            ),
            (
                "{type: object, properties: {a: {type: string}}}",
                "{type: object}",
                vec![Effect::Loses(Harm::Removed)],
            ),
            (
                "{type: object}",
                "{type: object, properties: {a: {type: string}}}",
                vec![Effect::Added],
            ),
            (open, "{type: object}", vec![Effect::Loses(Harm::Closed)]),
            (
                "{type: object, additionalProperties: {type: string}}",
                "{type: object}",
                vec![Effect::Loses(Harm::Closed)],
            ),
            (
                open,
                "{type: object, additionalProperties: {type: string}}",
                vec![retyped("any", "string")],
            ),
            (
                "{type: number}",
                "{type: integer}",
                vec![retyped("number", "integer")],
            ),
            (
                "{type: integer}",
                "{x-kubernetes-int-or-string: true}",
                vec![Effect::Widened],
            ),
            (
                "{maximum: 5, minimum: 1}",
                "{maximum: 4, minimum: 0}",
                vec![Effect::Tightened("maximum"), Effect::Eased("minimum")],
            ),
            ("{enum: [a]}", "{enum: [a, b]}", vec![Effect::Eased("enum")]),
            (
                "{required: [a]}",
                "{required: [a, b]}",
                vec![Effect::Tightened("required")],
            ),
            (
                "{type: array}",
                "{type: array, x-kubernetes-list-type: atomic}",
                vec![],
            ),
            (
                "{type: array}",
                "{type: array, x-kubernetes-list-type: set}",
                vec![Effect::Relisted],
            ),
        ] {
            let mut changes = between(&spec_schema(yaml(old)), &spec_schema(yaml(new)));
            assert_eq!(
                changes.is_empty(),
                old.contains("description") || new.contains("atomic"),
                "{old} {new}"
            );
            changes.retain(|change| change.effect != Effect::Eased("shape"));
            assert_eq!(
                changes
                    .into_iter()
                    .map(|change| change.effect)
                    .collect::<Vec<_>>(),
                expected,
                "{old} {new}"
            );
        }
    }
}
