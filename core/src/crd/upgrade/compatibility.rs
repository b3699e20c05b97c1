//! What a new CRD means for the users of the old one, with no cluster.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::changes::{Change, Effect};
use super::keywords::{CEL, MAP_TYPE};
use super::loss::Harm;
use super::{changes, loss};
use crate::crd::{Definition, convert, schema_of};
use crate::model::json::{Json, join};
use crate::model::problem::counted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Breaking,
    Warning,
    Info,
}

impl Level {
    pub fn word(self) -> &'static str {
        ["breaking", "warning", "info"][self as usize]
    }
}

/// They sort with the most harmful first. A version or a path that does not apply is empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub level: Level,
    pub crd: String,
    pub version: String,
    pub path: String,
    pub message: String,
}

const ADDED: &str = "is added";

pub fn of_crds(old: &Value, new: &Value) -> Vec<Finding> {
    let [old, new] = &[old, new].map(|crd| {
        let mut crd = crd.clone();
        if convert::is_v1beta1(&crd) {
            convert::to("v1", &mut crd);
        }
        crd
    });
    let (before, after, mut findings) = (Definition::of(old), Definition::of(new), Vec::new());
    let mut note = |level, version: &str, path: &str, message: String| {
        findings.push(Finding {
            level,
            crd: after.name.clone(),
            version: version.into(),
            path: path.into(),
            message,
        });
    };
    for (what, path) in [
        ("scope", &["spec", "scope"][..]),
        ("kind", &["spec", "names", "kind"]),
    ] {
        if old.at(path) != new.at(path) {
            note(
                Level::Breaking,
                "",
                "",
                format!(
                    "the {what} changes from {} to {}",
                    old.at(path).text(),
                    new.at(path).text()
                ),
            );
        }
    }
    let short_names = |crd: &Value| crd["spec"]["names"]["shortNames"].list().to_vec();
    for name in short_names(old)
        .iter()
        .filter(|name| !short_names(new).contains(name))
    {
        note(
            Level::Warning,
            "",
            "",
            format!("the short name {} is removed", name.text()),
        );
    }
    if before.storage() != after.storage() {
        note(
            Level::Info,
            after.storage(),
            "",
            format!(
                "becomes the storage version, in place of {}",
                before.storage()
            ),
        );
    }
    if before.converts_by_webhook != after.converts_by_webhook {
        note(
            Level::Warning,
            "",
            "",
            format!(
                "conversion by webhook is switched {}",
                if after.converts_by_webhook {
                    "on"
                } else {
                    "off"
                }
            ),
        );
    }
    let [olds, news] = [old, new].map(|crd| {
        HashMap::<_, _>::from_iter(
            crd["spec"]["versions"]
                .list()
                .iter()
                .map(|one| (one["name"].text(), one)),
        )
    });
    for version in after
        .served()
        .filter(|name| olds.get(name).is_none_or(|old| old["served"] != true))
    {
        note(
            Level::Info,
            version,
            "",
            "the version is newly served".into(),
        );
    }
    // With no webhook to rename them, a write through a version drops the fields that it lacks.
    let stored = schema_of(old, before.storage());
    for version in after
        .versions
        .iter()
        .filter(|one| !after.converts_by_webhook && one.name != before.storage())
    {
        let is_new = version.served
            && olds
                .get(version.name.as_str())
                .is_none_or(|old| old["served"] != true);
        let level = if version.storage {
            Level::Breaking
        } else {
            Level::Warning
        };
        if version.storage || is_new {
            for risk in loss::risks(&stored, &schema_of(new, &version.name), None) {
                note(
                    level,
                    &version.name,
                    &risk.path,
                    format!(
                        "cannot hold what {} stored, and no webhook converts it",
                        before.storage()
                    ),
                );
            }
        }
    }
    for (&name, &was) in &olds {
        match news.get(name) {
            None if was["served"] == true => {
                note(Level::Breaking, name, "", "the version is removed".into())
            }
            None => note(
                Level::Warning,
                name,
                "",
                "the unserved version is removed; objects stored at it need --migrate".into(),
            ),
            Some(_) if was["served"] != true => {}
            Some(now) if now["served"] != true => note(
                Level::Breaking,
                name,
                "",
                "the version is no longer served".into(),
            ),
            Some(now) => {
                if now["deprecated"] == true && was["deprecated"] != true {
                    note(Level::Warning, name, "", "the version is deprecated".into());
                }
                for field in was["selectableFields"]
                    .list()
                    .iter()
                    .filter(|one| !now["selectableFields"].list().contains(one))
                {
                    note(
                        Level::Breaking,
                        name,
                        "",
                        format!("{} can no longer be selected by", field["jsonPath"].text()),
                    );
                }
                let [scaled, scales] = [was, now].map(|version| &version["subresources"]["scale"]);
                if scaled.is_object() && scales.is_object() && scaled != scales {
                    note(
                        Level::Warning,
                        name,
                        "",
                        "the scale subresource changes its paths".into(),
                    );
                }
                for part in ["status", "scale"] {
                    match [was, now].map(|version| version["subresources"][part].is_object()) {
                        [true, false] => note(
                            Level::Breaking,
                            name,
                            "",
                            format!("the {part} subresource is removed"),
                        ),
                        [false, true] if part == "status" => note(
                            Level::Warning,
                            name,
                            "",
                            "gains the status subresource, so plain writes leave the status alone"
                                .into(),
                        ),
                        _ => {}
                    }
                }
                for (level, path, message) in
                    changes::between(&schema_of(old, name), &schema_of(new, name))
                        .into_iter()
                        .flat_map(judge)
                {
                    note(level, name, &path, message);
                }
            }
        }
    }
    findings.sort();
    findings
}

fn judge(
    Change {
        path,
        effect,
        detail,
    }: Change,
) -> Vec<(Level, String, String)> {
    let (level, message) = match effect {
        Effect::Tightened("required") => {
            return detail
                .split(", ")
                .map(|name| {
                    (
                        Level::Breaking,
                        join(&path, name),
                        "is now required, and has no default".into(),
                    )
                })
                .collect();
        }
        Effect::Eased("shape") => return Vec::new(),
        Effect::Eased(_) if detail.is_empty() => return Vec::new(),
        Effect::Added => (Level::Info, ADDED.into()),
        Effect::Loses(Harm::Retyped(from, to)) => {
            (Level::Breaking, format!("changes type: {from} to {to}"))
        }
        Effect::Widened => (Level::Breaking, format!("changes type: {detail}")),
        Effect::Loses(Harm::Closed) => {
            (Level::Breaking, "no longer keeps undeclared fields".into())
        }
        Effect::Loses(_) => (Level::Breaking, "is removed".into()),
        Effect::Relisted => (
            Level::Warning,
            format!("changes its list type or keys: {detail}"),
        ),
        // Generators add these to numbers that were always of that size.
        Effect::Tightened("format")
            if ["int32\"", "int64\"", "double\"", "float\""]
                .iter()
                .any(|end| detail.ends_with(end)) =>
        {
            (Level::Warning, format!("format changes: {detail}"))
        }
        Effect::Tightened(rule @ CEL) | Effect::Eased(rule @ ("default" | MAP_TYPE)) => {
            (Level::Warning, format!("{rule} changes: {detail}"))
        }
        Effect::Tightened("pattern") => (
            Level::Breaking,
            format!("pattern changes, and may be tighter: {detail}"),
        ),
        Effect::Tightened(rule) => (Level::Breaking, format!("{rule} is tighter: {detail}")),
        Effect::Eased(rule) => (Level::Info, format!("{rule} is looser: {detail}")),
    };
    vec![(level, path, message)]
}

/// For `diff --summary`: the versions that share a change share its line, and so do the fields that are added beside each other.
pub fn summary(old: &Value, new: &Value) -> Vec<String> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for Finding {
        level,
        version,
        path,
        message,
        ..
    } in of_crds(old, new)
    {
        versions
            .entry((level, path, message))
            .or_default()
            .push(version);
    }
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for ((level, path, message), versions) in versions {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", &path));
        let (place, name) = if message == ADDED {
            (parent, Some(name.to_owned()))
        } else {
            (&*path, None)
        };
        lines
            .entry((
                level,
                message == ADDED,
                versions.join(", "),
                place.to_owned(),
                message,
            ))
            .or_default()
            .extend(name);
    }
    let line = |((level, _, versions, place, message), names): (
        (Level, bool, String, String, String),
        Vec<String>,
    )| {
        let message = if names.is_empty() {
            message
        } else {
            format!("gains {}", names.join(", "))
        };
        let parts = [format!("{}:", level.word()), versions, place, message];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
    };
    let reworded = descriptions(&old["spec"], &new["spec"]);
    lines
        .into_iter()
        .map(line)
        .chain(
            (reworded > 0).then(|| format!("info: {} changed", counted(reworded, "description"))),
        )
        .collect()
}

/// How many descriptions differ in the parts that both have.
fn descriptions(old: &Value, new: &Value) -> usize {
    let is_own = old["description"] != new["description"]
        && (old["description"].is_string() || new["description"].is_string());
    let fields = old
        .entries()
        .filter_map(|(key, field)| Some(descriptions(field, new.get(key)?)));
    let twins: HashMap<_, _> = new
        .list()
        .iter()
        .filter_map(|one| Some((one["name"].as_str()?, one)))
        .collect();
    let items = old
        .list()
        .iter()
        .filter_map(|one| Some(descriptions(one, twins.get(one["name"].text())?)));
    usize::from(is_own) + fields.chain(items).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::crd::upgrade::compatibility::Level::{Breaking, Info, Warning};
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn each_change_has_its_level() {
        let crd = |field: &str| json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": spec_schema(yaml(field))}}]}});
        let object = |rest: &str| {
            format!(
                "{{type: object, properties: {{a: {{type: string, default: x}}, b: {{type: string}}}}, {rest}}}"
            )
        };
        for (old, new, expected) in [
            (
                "{type: string}",
                "{type: string, description: d, minLength: 0}",
                None,
            ),
            ("{type: integer}", "{type: number}", Some(Breaking)),
            (
                "{type: integer}",
                "{type: integer, format: int32}",
                Some(Warning),
            ),
            ("{enum: [a, b]}", "{enum: [b, a]}", None),
            ("{enum: [a, b]}", "{enum: [a, b, c]}", Some(Info)),
            ("{enum: [a, b]}", "{enum: [a, c]}", Some(Breaking)),
            (
                "{enum: [a, bc]}",
                "{enum: [a, bc], minLength: 1, maxLength: 2, pattern: '^[a-c]+$'}",
                None,
            ),
            (
                "{enum: [a, bc]}",
                "{enum: [a, bc], maxLength: 1}",
                Some(Breaking),
            ),
            (
                "{enum: [a, bc]}",
                "{enum: [a, bc], pattern: ^a}",
                Some(Breaking),
            ),
            (
                "{enum: [a, bc]}",
                "{enum: [a, bc], pattern: '('}",
                Some(Breaking),
            ),
            (
                "{enum: [301, 302]}",
                "{enum: [301, 302], minimum: 301, maximum: 399}",
                None,
            ),
            (
                "{enum: [301, 302]}",
                "{enum: [301, 302], minimum: 301, exclusiveMinimum: true}",
                Some(Breaking),
            ),
            (
                "{type: string}",
                "{type: string, enum: [a], maxLength: 1}",
                Some(Breaking),
            ),
            ("{pattern: a}", "{pattern: b}", Some(Breaking)),
            ("{pattern: a}", "{}", Some(Info)),
            (
                "{maximum: 5}",
                "{maximum: 6, exclusiveMaximum: true}",
                Some(Info),
            ),
            (
                "{maximum: 5}",
                "{maximum: 5, exclusiveMaximum: true}",
                Some(Breaking),
            ),
            ("{multipleOf: 4}", "{multipleOf: 2}", Some(Info)),
            (
                "{type: string, nullable: true}",
                "{type: string}",
                Some(Breaking),
            ),
            (
                "{type: boolean}",
                "{type: boolean, default: false}",
                Some(Warning),
            ),
            (
                "{}",
                "{x-kubernetes-validations: [{rule: 'true'}]}",
                Some(Warning),
            ),
            (
                "{type: array}",
                "{type: array, x-kubernetes-list-type: atomic}",
                None,
            ),
            (&object(""), &object("required: [a]"), None),
            (&object(""), &object("required: [b]"), Some(Breaking)),
            (
                &object("required: [a]"),
                &object("required: [a]").replace(", default: x", ""),
                Some(Breaking),
            ),
            (
                "{type: object, additionalProperties: true}",
                "{type: object, additionalProperties: false}",
                Some(Breaking),
            ),
            ("{type: object}", &object(""), Some(Info)),
            (
                "{type: object, maxProperties: 1}",
                &object("maxProperties: 1"),
                Some(Warning),
            ),
            (
                "{type: integer, minimum: 0, exclusiveMinimum: true}",
                "{type: integer, minimum: 1}",
                Some(Info),
            ),
            (
                "{type: integer, maximum: 5}",
                "{type: integer, maximum: 5, exclusiveMaximum: true}",
                Some(Breaking),
            ),
            (
                "{type: string}",
                "{type: string, format: password}",
                Some(Info),
            ),
            (
                "{type: object}",
                &format!(
                    "{{type: object, properties: {{new: {}}}}}",
                    object("required: [b]")
                ),
                Some(Info),
            ),
        ] {
            assert_eq!(
                of_crds(&crd(old), &crd(new))
                    .first()
                    .map(|finding| finding.level),
                expected,
                "{old} {new}"
            );
        }
    }
}
