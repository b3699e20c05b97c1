//! Works out, with no cluster, what a new CRD means for the users of the old one.

use std::collections::HashMap;

use serde_json::Value;

use super::changes::{Change, Effect};
use super::keywords::{CEL, MAP_TYPE, REQUIRED_WITH_DEFAULT};
use super::loss::Harm;
pub use super::summary::of_findings as summary;
use super::{changes, loss};
use crate::crd::{Definition, convert, schema_of};
use crate::model::json::{Json, join};

/// How much a change matters to the users of a CRD. The most harmful level sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Manifests, clients or stored objects that worked may fail or lose data.
    Breaking,
    /// Behaviour changes in a way that someone should review.
    Warning,
    /// The change is compatible.
    Info,
}

impl Level {
    /// Returns the level's name as it is printed.
    pub fn word(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }
}

/// One difference between two releases of a CRD. Findings sort with the most harmful first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// The name of the CRD.
    pub crd: String,
    /// The version that changes, or empty if the finding is about the whole CRD.
    pub version: String,
    /// The field that changes, or empty if no path applies.
    pub path: String,
    /// What changes, in words that follow the version and the path.
    pub message: String,
}

/// The message of the finding for a new field.
pub(super) const ADDED: &str = "is added";

/// Compares two releases of a CRD, and returns the findings with the most harmful first.
pub fn of_crds(old: &Value, new: &Value) -> Vec<Finding> {
    let (old, new) = (as_v1(old), as_v1(new));
    let (old, new) = (Release::of(&old), Release::of(&new));
    let mut report = Report {
        crd: &new.definition.name,
        findings: Vec::new(),
    };
    report.compare_names_and_scope(old.crd, new.crd);
    report.compare_storage(&old.definition, &new.definition);
    for version in new.definition.served() {
        if !old.serves(version) {
            report.add(Level::Info, version, "the version is newly served");
        }
    }
    if !new.definition.converts_by_webhook {
        report.find_unconverted_fields(&old, &new);
    }
    for name in old.versions.keys() {
        report.compare_version(name, &old, &new);
    }
    report.findings.sort();
    report.findings
}

fn as_v1(crd: &Value) -> Value {
    let mut crd = crd.clone();
    if convert::is_v1beta1(&crd) {
        convert::to_api_version("v1", &mut crd);
    }
    crd
}

/// One of the two v1 CRDs that are compared.
struct Release<'a> {
    crd: &'a Value,
    definition: Definition,
    /// The entries of `spec.versions`, by name.
    versions: HashMap<&'a str, &'a Value>,
}

impl<'a> Release<'a> {
    fn of(crd: &'a Value) -> Self {
        let versions = crd["spec"]["versions"].list().iter();
        Self {
            crd,
            definition: Definition::of(crd),
            versions: versions
                .map(|version| (version["name"].text(), version))
                .collect(),
        }
    }

    fn serves(&self, name: &str) -> bool {
        self.versions
            .get(name)
            .is_some_and(|version| version["served"] == true)
    }
}

/// The findings so far for one CRD.
struct Report<'a> {
    crd: &'a str,
    findings: Vec<Finding>,
}

impl Report<'_> {
    fn add(&mut self, level: Level, version: &str, message: impl Into<String>) {
        self.add_at(level, version, "", message);
    }

    fn add_at(&mut self, level: Level, version: &str, path: &str, message: impl Into<String>) {
        self.findings.push(Finding {
            level,
            crd: self.crd.into(),
            version: version.into(),
            path: path.into(),
            message: message.into(),
        });
    }

    fn compare_names_and_scope(&mut self, old: &Value, new: &Value) {
        for (what, path) in [
            ("scope", &["spec", "scope"][..]),
            ("kind", &["spec", "names", "kind"]),
        ] {
            let (from, to) = (old.at(path), new.at(path));
            if from != to {
                let message = format!("the {what} changes from {} to {}", from.text(), to.text());
                self.add(Level::Breaking, "", message);
            }
        }
        for name in old["spec"]["names"]["shortNames"].list() {
            if !new["spec"]["names"]["shortNames"].list().contains(name) {
                let message = format!("the short name {} is removed", name.text());
                self.add(Level::Warning, "", message);
            }
        }
    }

    fn compare_storage(&mut self, old: &Definition, new: &Definition) {
        if old.storage() != new.storage() {
            let message = format!("becomes the storage version, in place of {}", old.storage());
            self.add(Level::Info, new.storage(), message);
        }
        if old.converts_by_webhook != new.converts_by_webhook {
            let state = if new.converts_by_webhook { "on" } else { "off" };
            let message = format!("conversion by webhook is switched {state}");
            self.add(Level::Warning, "", message);
        }
    }

    /// Reports the stored fields that the new storage version or a newly served version lacks. With
    /// no webhook to rename them, a write through that version drops them.
    fn find_unconverted_fields(&mut self, old: &Release, new: &Release) {
        let storage = old.definition.storage();
        let stored = schema_of(old.crd, storage);
        for version in &new.definition.versions {
            if version.name == storage {
                continue;
            }
            let level = if version.storage {
                Level::Breaking
            } else if version.served && !old.serves(&version.name) {
                Level::Warning
            } else {
                continue;
            };
            for risk in loss::risks(&stored, &schema_of(new.crd, &version.name), None) {
                let message =
                    format!("cannot hold what {storage} stored, and no webhook converts it");
                self.add_at(level, &version.name, &risk.path, message);
            }
        }
    }

    /// Reports what becomes of one version of the old CRD.
    fn compare_version(&mut self, name: &str, old: &Release, new: &Release) {
        let before = old.versions[name];
        let Some(after) = new.versions.get(name) else {
            if old.serves(name) {
                self.add(Level::Breaking, name, "the version is removed");
            } else {
                let message =
                    "the unserved version is removed; objects stored at it need --migrate";
                self.add(Level::Warning, name, message);
            }
            return;
        };
        if !old.serves(name) {
            return;
        }
        if !new.serves(name) {
            self.add(Level::Breaking, name, "the version is no longer served");
            return;
        }
        if after["deprecated"] == true && before["deprecated"] != true {
            self.add(Level::Warning, name, "the version is deprecated");
        }
        for field in before["selectableFields"].list() {
            if !after["selectableFields"].list().contains(field) {
                let message = format!("{} can no longer be selected by", field["jsonPath"].text());
                self.add(Level::Breaking, name, message);
            }
        }
        self.compare_subresources(name, &before["subresources"], &after["subresources"]);
        for change in changes::between(&schema_of(old.crd, name), &schema_of(new.crd, name)) {
            self.add_schema_change(name, change);
        }
    }

    fn compare_subresources(&mut self, version: &str, old: &Value, new: &Value) {
        if old["scale"].is_object() && new["scale"].is_object() && old["scale"] != new["scale"] {
            let message = "the scale subresource changes its paths";
            self.add(Level::Warning, version, message);
        }
        for subresource in ["status", "scale"] {
            if old[subresource].is_object() && !new[subresource].is_object() {
                let message = format!("the {subresource} subresource is removed");
                self.add(Level::Breaking, version, message);
            }
        }
        if !old["status"].is_object() && new["status"].is_object() {
            let message = "gains the status subresource, so plain writes leave the status alone";
            self.add(Level::Warning, version, message);
        }
    }

    fn add_schema_change(&mut self, version: &str, change: Change) {
        if change.effect == Effect::Tightened("required") {
            // Every object has these.
            let is_implicit = |name: &&str| {
                change.path.is_empty() && matches!(*name, "apiVersion" | "kind" | "metadata")
            };
            for name in change.detail.split(", ").filter(|name| !is_implicit(name)) {
                let message = "is now required, and has no default";
                self.add_at(Level::Breaking, version, &join(&change.path, name), message);
            }
        } else if change.effect == Effect::Loosened(REQUIRED_WITH_DEFAULT) {
            for name in change.detail.split(", ") {
                let message = "is now required, and has a default";
                self.add_at(Level::Info, version, &join(&change.path, name), message);
            }
        } else if let Some((level, message)) = classify(change.effect, &change.detail) {
            self.add_at(level, version, &change.path, message);
        }
    }
}

/// Returns the level and the message for a change to a schema, or none if it is not worth a line.
fn classify(effect: Effect, detail: &str) -> Option<(Level, String)> {
    let ends_in_number_format = || {
        let formats = ["int32\"", "int64\"", "double\"", "float\""];
        formats.iter().any(|format| detail.ends_with(format))
    };
    Some(match effect {
        Effect::Loosened("shape") => return None,
        Effect::Loosened(_) if detail.is_empty() => return None,
        Effect::Added => (Level::Info, ADDED.into()),
        Effect::Loses(Harm::Retyped(from, to)) => {
            (Level::Breaking, format!("changes type: {from} to {to}"))
        }
        Effect::Widened => (Level::Breaking, format!("changes type: {detail}")),
        Effect::Loses(Harm::UnknownFieldsPruned) => {
            (Level::Breaking, "no longer keeps undeclared fields".into())
        }
        Effect::Loses(_) => (Level::Breaking, "is removed".into()),
        Effect::ListTypeChanged => (
            Level::Warning,
            format!("changes its list type or keys: {detail}"),
        ),
        // Generators add these to numbers that were always of that size.
        Effect::Tightened("format") if ends_in_number_format() => {
            (Level::Warning, format!("format changes: {detail}"))
        }
        Effect::Tightened(rule @ CEL) | Effect::Loosened(rule @ ("default" | MAP_TYPE)) => {
            (Level::Warning, format!("{rule} changes: {detail}"))
        }
        Effect::Tightened("pattern") => (
            Level::Breaking,
            format!("pattern changes, and may be tighter: {detail}"),
        ),
        Effect::Tightened(rule) => (Level::Breaking, format!("{rule} is tighter: {detail}")),
        Effect::Loosened(rule) => (Level::Info, format!("{rule} is looser: {detail}")),
    })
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
            (&object(""), &object("required: [a]"), Some(Info)),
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
