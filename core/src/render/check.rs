//! `check`: what a new release's CRDs mean for the users of the old one, and which privileges it gains.

use std::collections::{BTreeMap, HashMap, HashSet};

use applycrd_privileges::Kind;
use serde_json::{Value, json};

use super::diff::one_line;
use super::privileges::{self, Holdings, PrivilegeChange};
use crate::crd::schema::validate::Validator;
use crate::crd::upgrade::compatibility::{Finding, Level, of_crds};
use crate::crd::upgrade::loss;
use crate::crd::{Definition, schema_of};
use crate::input::manifest::{self, Object};
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity};

/// Compares the CRDs of two releases, and judges the old one's custom resources by the new schemas.
pub fn findings(old: &[Object], new: &[Object]) -> Vec<Finding> {
    let old_crds = crds_by_name(old);
    let new_crds = crds_by_name(new);
    let mut findings = Vec::new();
    for name in new_crds.keys() {
        if !old_crds.contains_key(name) {
            findings.push(about_crd(Level::Info, name, "the CRD is added"));
        }
    }
    let instances = by_kind_and_version(old);
    for (name, old_crd) in old_crds {
        let Some(new_crd) = new_crds.get(name) else {
            findings.push(about_crd(Level::Breaking, name, "the CRD is removed"));
            continue;
        };
        let old_crd = old_crd.value();
        let new_crd = new_crd.value();
        findings.extend(of_crds(&old_crd, &new_crd));

        let Definition { kind, group, .. } = Definition::of(&old_crd);
        let Some(versions) = instances.get(&format!("{kind}.{group}")) else {
            continue;
        };
        let new_definition = Definition::of(&new_crd);
        for (&version, objects) in versions {
            if !new_definition.serves(version) {
                continue;
            }
            let old_schema = schema_of(&old_crd, version);
            let new_schema = schema_of(&new_crd, version);
            for (path, message) in broken_fields(objects, old_schema, new_schema) {
                findings.push(Finding {
                    version: version.into(),
                    path,
                    ..about_crd(Level::Breaking, name, &message)
                });
            }
        }
    }
    findings.sort();
    findings
}

/// Compares the privileges of two releases.
pub fn privileges(old: &[Object], new: &[Object]) -> Vec<PrivilegeChange> {
    let [old, new] = [old, new].map(|objects| {
        let mut holdings = Holdings::default();
        for object in objects.iter().filter(|object| can_hold_privileges(object)) {
            holdings.add(&object.value());
        }
        holdings
    });
    privileges::changes(old, new)
}

/// Whether the object is a CRD, or of another kind that `check` compares.
pub fn can_hold_privileges(object: &Object) -> bool {
    Kind::of_kind(object.id.group(), &object.id.kind).is_some()
}

fn crds_by_name(objects: &[Object]) -> BTreeMap<&str, &Object> {
    objects
        .iter()
        .filter(|object| object.id.is_crd())
        .map(|crd| (crd.id.name.as_str(), crd))
        .collect()
}

/// Groups objects by `Kind.group`, and then by version.
fn by_kind_and_version(objects: &[Object]) -> HashMap<String, BTreeMap<&str, Vec<&Object>>> {
    let mut kinds = HashMap::<_, BTreeMap<_, Vec<_>>>::new();
    for object in objects {
        let versions = kinds.entry(object.id.group_kind()).or_default();
        versions
            .entry(object.id.version())
            .or_default()
            .push(object);
    }
    kinds
}

/// A finding about a CRD as a whole, without a version or a path.
fn about_crd(level: Level, crd: &str, message: &str) -> Finding {
    Finding {
        level,
        crd: crd.into(),
        version: String::new(),
        path: String::new(),
        message: message.into(),
    }
}

/// Finds the fields of `objects` that the `new` schema refuses or drops, and the `old` one did not.
/// Each is a path and a message.
fn broken_fields(objects: &[&Object], old: Value, new: Value) -> Vec<(String, String)> {
    let old_validator = Validator::new(old.clone());
    let new_validator = Validator::new(new.clone());
    let mut found = Vec::new();
    for object in objects {
        let described = format!("{} at {}", object.id, object.place);
        let mut value = object.value();
        let old_errors = HashSet::<_>::from_iter(old_validator.admit(&mut value, None).errors);
        for error in new_validator.admit(&mut object.value(), None).errors {
            if old_errors.contains(&error) {
                continue;
            }
            let (path, why) = match error.split_once(": ") {
                Some((path, why)) if !path.contains(' ') => (path, why),
                _ => ("", error.as_str()),
            };
            found.push((path.to_owned(), format!("refuses {described}: {why}")));
        }
        for path in loss::lost_fields(&value, &old, &new) {
            found.push((path, format!("loses its value in {described}")));
        }
    }
    found
}

/// The findings of earlier runs that a team has accepted.
#[derive(Default)]
pub struct Accepted(HashSet<[String; 4]>);

impl Accepted {
    /// Adds the findings in a file that `-o json` has printed.
    pub fn load(&mut self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let fault = |line: usize, cause: &str| {
            Problem::new(Severity::BadInput, "cannot read the accepted findings")
                .at(format!("{name}:{line}"))
                .cause(cause)
                .hint("give --accept the output of kubectl applycrd check -o json")
        };
        for document in manifest::values(bytes) {
            let (document, line) = document.map_err(|(line, cause)| fault(line, &cause))?;
            if !document.is_null() && !document["findings"].is_array() {
                return Err(fault(line, "it has no list of findings"));
            }
            for finding in document["findings"].list() {
                self.0.insert(key(
                    ["crd", "version", "path", "message"].map(|field| finding[field].text())
                ));
            }
        }
        Ok(())
    }

    /// Whether this is one of them.
    pub fn has(&self, finding: &Finding) -> bool {
        self.0.contains(&key([
            &finding.crd,
            &finding.version,
            &finding.path,
            &finding.message,
        ]))
    }
}

/// What tells one finding from another. The place of a custom resource in its file does not.
fn key([crd, version, path, message]: [&str; 4]) -> [String; 4] {
    let mut message = message.to_owned();
    if let Some((object, rest)) = message.split_once("\" at ") {
        let why = rest.split_once(": ").map_or("", |(_, why)| why);
        message = format!("{object} {why}");
    }
    [crd.into(), version.into(), path.into(), message]
}

/// Prints every finding, for `-o json`. The accepted ones are there too, so that the output can replace
/// the file that accepts them.
pub fn as_json(
    findings: &[Finding],
    privileges: &[PrivilegeChange],
    accepted: &Accepted,
) -> String {
    let mut entries = Vec::new();
    for finding in findings {
        entries.push(json!({
            "crd": finding.crd,
            "version": finding.version,
            "path": finding.path,
            "message": finding.message,
            "severity": finding.level.word(),
        }));
        if accepted.has(finding)
            && let Some(entry) = entries.last_mut()
        {
            entry["accepted"] = true.into();
        }
    }
    let privileges = Vec::from_iter(privileges.iter().map(PrivilegeChange::json));
    format!(
        "{:#}\n",
        json!({"findings": entries, "privileges": privileges})
    )
}

/// Prints a line for each finding that is not harmless.
pub fn as_lines(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings {
        if finding.level == Level::Info {
            continue;
        }
        let mut place = vec![finding.crd.as_str(), &finding.version, &finding.path];
        place.retain(|part| !part.is_empty());
        let level = finding.level.word();
        let line = format!("{level}: {}: {}", place.join(" "), finding.message);
        lines.push(one_line(&line) + "\n");
    }
    lines
}
