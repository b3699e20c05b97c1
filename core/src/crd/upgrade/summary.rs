//! Sums up a CRD upgrade in a few lines, for `diff`.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::changes::{self, Effect};
use super::compatibility::{self, ADDED, Level};
use super::loss::Harm;
use crate::crd::{Definition, schema_of};
use crate::model::json::Json;
use crate::model::problem::{Sample, counted};

/// The results of [`heading`] that are printed, in their order.
const HEADINGS: [&str; 5] = [
    "fields added",
    "fields removed",
    "fields retyped",
    "rules tightened",
    "list types changed",
];

/// Returns a few lines on the versions and fields that an upgrade changes, for the top of a diff.
pub fn of_changes(old_crd: &Value, new_crd: &Value) -> Vec<String> {
    let old = Definition::of(old_crd);
    let new = Definition::of(new_crd);
    let mut lines = Vec::new();
    let mut add_line = |title: &str, sample: Sample| {
        if sample.count > 0 {
            lines.push(format!("{title}: {sample}"));
        }
    };
    add_line("versions added", versions_only_in(&new, &old));
    add_line("versions removed", versions_only_in(&old, &new));
    let unserved = old
        .served()
        .filter(|name| new.version(name).is_some_and(|version| !version.served));
    add_line("versions no longer served", unserved.collect());
    if old.storage() != new.storage() {
        let moved = format!("{} to {}", old.storage(), new.storage());
        add_line("storage version", Sample::from_iter([moved]));
    }
    for (from, to) in versions_to_compare(&old, &new) {
        let changes = changes::between(&schema_of(old_crd, from), &schema_of(new_crd, to));
        let version = if from == to {
            to.to_owned()
        } else {
            format!("{from} to {to}")
        };
        for title in HEADINGS {
            let listed = changes
                .iter()
                .filter(|change| heading(&change.effect) == title);
            add_line(&format!("{version} {title}"), listed.collect());
        }
    }
    lines
}

fn versions_only_in(crd: &Definition, other: &Definition) -> Sample {
    crd.versions
        .iter()
        .map(|version| &version.name)
        .filter(|name| other.version(name).is_none())
        .collect()
}

/// Pairs each version that stays with itself, and a removed storage version with the new one.
fn versions_to_compare<'a>(old: &'a Definition, new: &'a Definition) -> Vec<(&'a str, &'a str)> {
    let mut pairs = Vec::new();
    for version in &new.versions {
        let name = version.name.as_str();
        if old.version(name).is_some() {
            pairs.push((name, name));
        }
    }
    if new.version(old.storage()).is_none() {
        pairs.push((old.storage(), new.storage()));
    }
    pairs
}

fn heading(effect: &Effect) -> &'static str {
    match effect {
        Effect::Added => "fields added",
        Effect::Loses(Harm::Retyped(..)) => "fields retyped",
        Effect::Loses(_) => "fields removed",
        Effect::Tightened(_) => "rules tightened",
        Effect::ListTypeChanged => "list types changed",
        Effect::Loosened(_) | Effect::Widened => "",
    }
}

/// What the findings on one line have in common. Lines sort by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    level: Level,
    is_addition: bool,
    versions: String,
    path: String,
    message: String,
}

/// Returns an upgrade's compatibility findings as lines for `diff --summary`. The versions that
/// share a change share its line, and so do the fields that are added beside each other.
pub fn of_findings(old: &Value, new: &Value) -> Vec<String> {
    let mut versions_by_change = BTreeMap::<_, Vec<_>>::new();
    for finding in compatibility::of_crds(old, new) {
        let change = (finding.level, finding.path, finding.message);
        versions_by_change
            .entry(change)
            .or_default()
            .push(finding.version);
    }
    let mut added_fields_by_line = BTreeMap::<_, Vec<_>>::new();
    for ((level, path, message), versions) in versions_by_change {
        let is_addition = message == ADDED;
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", &path));
        let line = Line {
            level,
            is_addition,
            versions: versions.join(", "),
            path: if is_addition { parent } else { &path }.to_owned(),
            message,
        };
        let added_fields = added_fields_by_line.entry(line).or_default();
        if is_addition {
            added_fields.push(name.to_owned());
        }
    }
    let mut lines = Vec::new();
    for (line, added_fields) in added_fields_by_line {
        let level = format!("{}:", line.level.word());
        let message = if line.is_addition {
            format!("gains {}", added_fields.join(", "))
        } else {
            line.message
        };
        let mut parts = vec![level, line.versions, line.path, message];
        parts.retain(|part| !part.is_empty());
        lines.push(parts.join(" "));
    }
    let reworded = count_changed_descriptions(&old["spec"], &new["spec"]);
    if reworded > 0 {
        lines.push(format!(
            "info: {} changed",
            counted(reworded, "description")
        ));
    }
    lines
}

/// Counts the descriptions that differ in the parts that both have. List items are matched by name.
fn count_changed_descriptions(old: &Value, new: &Value) -> usize {
    let mut count = 0;
    let (before, after) = (&old["description"], &new["description"]);
    if before != after && (before.is_string() || after.is_string()) {
        count += 1;
    }
    for (key, old_field) in old.entries() {
        if let Some(new_field) = new.get(key) {
            count += count_changed_descriptions(old_field, new_field);
        }
    }
    let new_items: HashMap<_, _> = new
        .list()
        .iter()
        .filter_map(|item| Some((item["name"].as_str()?, item)))
        .collect();
    for old_item in old.list() {
        if let Some(new_item) = new_items.get(old_item["name"].text()) {
            count += count_changed_descriptions(old_item, new_item);
        }
    }
    count
}
