//! `check`: what a new release's CRDs mean for the users of the old one.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::diff::one_line;
use crate::crd::schema::validate::Validator;
use crate::crd::upgrade::compatibility::{Finding, Level, of_crds};
use crate::crd::upgrade::loss;
use crate::crd::{Definition, schema_of};
use crate::input::manifest::Object;

/// Compares the CRDs of two releases, and judges the old one's custom resources by the new schemas.
pub fn findings(old: &[Object], new: &[Object]) -> Vec<Finding> {
    let [before, after] = [old, new].map(|objects| {
        BTreeMap::from_iter(
            objects
                .iter()
                .filter(|one| one.id.is_crd())
                .map(|crd| (&crd.id.name, crd)),
        )
    });
    let whole = |level, crd: &String, message: &str| Finding {
        level,
        crd: crd.clone(),
        version: String::new(),
        path: String::new(),
        message: message.into(),
    };
    let mut findings = Vec::from_iter(
        after
            .keys()
            .filter(|name| !before.contains_key(*name))
            .map(|name| whole(Level::Info, name, "the CRD is added")),
    );
    let mut instances = HashMap::<_, BTreeMap<_, Vec<_>>>::new();
    for object in old {
        instances
            .entry(object.id.group_kind())
            .or_default()
            .entry(object.id.version())
            .or_default()
            .push(object);
    }
    for (name, old) in before {
        let Some(new) = after.get(name) else {
            findings.push(whole(Level::Breaking, name, "the CRD is removed"));
            continue;
        };
        let (old, new) = (old.value(), new.value());
        findings.extend(of_crds(&old, &new));
        let (crd, next) = (Definition::of(&old), Definition::of(&new));
        for (version, objects) in instances
            .get(&format!("{}.{}", crd.kind, crd.group))
            .into_iter()
            .flatten()
            .filter(|(one, _)| next.serves(one))
        {
            let found = breaches(objects, schema_of(&old, version), schema_of(&new, version));
            findings.extend(found.into_iter().map(|(path, message)| Finding {
                version: (*version).into(),
                path,
                ..whole(Level::Breaking, name, &message)
            }));
        }
    }
    findings.sort();
    findings
}

/// Each as a path and a message.
fn breaches(objects: &[&Object], old: Value, new: Value) -> Vec<(String, String)> {
    let (mut found, [before, after]) = (
        Vec::new(),
        [&old, &new].map(|schema| Validator::new(schema.clone())),
    );
    for object in objects {
        let (mut value, whose) = (object.value(), format!("{} at {}", object.id, object.place));
        let tolerated = before.admit(&mut value, None).errors;
        let errors = after
            .admit(&mut object.value(), None)
            .errors
            .into_iter()
            .filter(|error| !tolerated.contains(error));
        for error in errors {
            let (path, why) = error
                .split_once(": ")
                .filter(|(path, _)| !path.contains(' '))
                .unwrap_or(("", &error));
            found.push((path.to_owned(), format!("refuses {whose}: {why}")));
        }
        found.extend(
            loss::lost_fields(&value, &old, &new)
                .into_iter()
                .map(|path| (path, format!("loses its value in {whose}"))),
        );
    }
    found
}

/// Every finding, for `-o json`.
pub fn as_json(findings: &[Finding]) -> String {
    let mut entries = Vec::new();
    for Finding {
        level,
        crd,
        version,
        path,
        message,
    } in findings
    {
        entries
            .push(json!({"crd": crd, "version": version, "path": path, "message": message, "severity": level.word()}));
    }
    format!("{:#}\n", json!({"findings": entries}))
}

/// A line for each finding that is not harmless.
pub fn as_lines(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for Finding {
        level,
        crd,
        version,
        path,
        message,
    } in findings
    {
        if *level != Level::Info {
            let place = Vec::from_iter(
                [crd, version, path]
                    .into_iter()
                    .map(String::as_str)
                    .filter(|part| !part.is_empty()),
            );
            lines.push(
                one_line(&format!("{}: {}: {message}", level.word(), place.join(" "))) + "\n",
            );
        }
    }
    lines
}
