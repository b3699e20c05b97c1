//! `diff -o markdown`: the comment on a pull request, with what matters most first.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::diff::Difference;
use super::markdown::{self, Section, code};
use super::privileges::PrivilegeChange;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::paths::Change;
use crate::model::problem::{Problem, Severity, counted};

/// GitHub takes 65,536 characters, and a workflow may add a little.
const MAX_BYTES: usize = 60_000;
/// The most characters of a name or a message, and of a value.
const TEXT: usize = 400;
const VALUE: usize = 80;
/// How many changes, findings or lines of a cause are listed for one object.
const MOST_DETAILS: usize = 25;
/// How many bundles have a line of their own.
const MOST_BUNDLES: usize = 100;
/// How many objects are named on one line.
const MOST_NAMES: usize = 8;

/// Prints the comment. `problems` are all that the run has reported. Without a `digest` it did not get as
/// far as a plan.
pub fn comment(
    differences: &[Difference],
    privileges: &[PrivilegeChange],
    problems: &[Problem],
    digest: Option<&str>,
) -> String {
    let of_severity = |severities: &[Severity]| {
        let matching = problems
            .iter()
            .filter(|problem| severities.contains(&problem.severity));
        Vec::from_iter(matching.map(problem_entry))
    };
    let refusals = of_severity(&[Severity::Refusal]);
    let failures = of_severity(&[Severity::Failure, Severity::BadInput]);
    let verdict = match (refusals.len(), failures.len()) {
        (1.., _) => "Refused: the apply would write nothing",
        (0, 1..) => "Failed: this change cannot be applied as it is",
        _ if differences.is_empty() => "No changes",
        _ => "Changes to review",
    };
    let mut head = format!("## {verdict}\n\n{}\n", counts(differences, problems));
    head += &bundle_counts(differences);
    if let Some(digest) = digest {
        head += &format!("\nPlan: {}\n", code(digest, TEXT));
    }
    let (crds, others): (Vec<_>, Vec<_>) = differences
        .iter()
        .partition(|difference| difference.id.is_crd());
    let sections = [
        ("Refusals", refusals),
        ("Failures", failures),
        ("Deleted, recreated or adopted", destroyed(differences)),
        ("Images", images(differences)),
        ("Privileges gained", privilege_entries(privileges, true)),
        ("Warnings", of_severity(&[Severity::Warning])),
        ("Other changes", other_changes(&others)),
        ("CRDs", crd_entries(crds)),
        ("Privileges lost", privilege_entries(privileges, false)),
    ];
    markdown::within(
        MAX_BYTES,
        head,
        sections
            .map(|(title, entries)| Section { title, entries })
            .into(),
    )
}

fn counts(differences: &[Difference], problems: &[Problem]) -> String {
    let warnings = problems
        .iter()
        .filter(|problem| !problem.is_error())
        .count();
    let differences = Vec::from_iter(differences);
    format!(
        "Objects: {}. {}.",
        action_counts(&differences),
        counted(warnings, "warning")
    )
}

/// For a project: a line with the counts of each bundle that changes.
fn bundle_counts(differences: &[Difference]) -> String {
    let mut bundles = BTreeMap::<_, Vec<_>>::new();
    for difference in differences {
        if let Some(bundle) = &difference.bundle {
            bundles.entry(bundle).or_default().push(difference);
        }
    }
    let mut text = String::new();
    for (bundle, differences) in bundles.iter().take(MOST_BUNDLES) {
        text += &format!(
            "\n- Bundle {}: {}",
            code(bundle, VALUE),
            action_counts(differences)
        );
    }
    if bundles.len() > MOST_BUNDLES {
        text += &format!("\n- and {} more", bundles.len() - MOST_BUNDLES);
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn action_counts(differences: &[&Difference]) -> String {
    let mut parts = Vec::new();
    for (action, words) in [
        ("pruned", "deleted"),
        ("recreated", "recreated"),
        ("configured", "changed"),
        ("created", "created"),
    ] {
        let count = differences
            .iter()
            .filter(|difference| difference.action == action)
            .count();
        parts.push(format!("{count} {words}"));
    }
    parts.join(", ")
}

fn name(id: &Identity) -> String {
    code(&format!("{} {}", id.kind, id.namespaced_name()), TEXT)
}

fn names<'a>(ids: impl ExactSizeIterator<Item = &'a Identity>) -> String {
    let more = ids.len().saturating_sub(MOST_NAMES);
    let listed = Vec::from_iter(ids.take(MOST_NAMES).map(name)).join(", ");
    if more == 0 {
        listed
    } else {
        format!("{listed} and {more} more")
    }
}

/// Lines under an entry, of which only the first few are shown.
fn details(lines: impl Iterator<Item = String>) -> String {
    let lines = Vec::from_iter(lines);
    let mut text = String::new();
    for line in lines.iter().take(MOST_DETAILS) {
        text += &format!("  - {line}\n");
    }
    if lines.len() > MOST_DETAILS {
        text += &format!(
            "  - and {} more, which `diff -o json` lists\n",
            lines.len() - MOST_DETAILS
        );
    }
    text
}

fn problem_entry(problem: &Problem) -> String {
    let place = problem
        .place
        .as_ref()
        .map(|place| format!(" at {}", code(place, TEXT)));
    let causes = problem
        .cause
        .iter()
        .flat_map(|cause| cause.lines())
        .map(|line| code(line.trim(), TEXT));
    let hints = problem
        .hint
        .iter()
        .flat_map(|hint| hint.lines())
        .map(|line| format!("Hint: {}", code(line.trim(), TEXT)));
    format!(
        "- {}{}\n{}{}",
        code(&problem.title, TEXT),
        place.unwrap_or_default(),
        details(causes),
        details(hints)
    )
}

fn destroyed(differences: &[Difference]) -> Vec<String> {
    let mut entries = Vec::new();
    for (action, words) in [("pruned", "Deleted"), ("recreated", "Recreated")] {
        for difference in differences
            .iter()
            .filter(|difference| difference.action == action)
        {
            entries.push(format!("- **{words}:** {}\n", name(&difference.id)));
        }
    }
    for difference in differences
        .iter()
        .filter(|difference| difference.is_adopted)
    {
        entries.push(format!("- **Adopted:** {}\n", name(&difference.id)));
    }
    entries
}

fn images(differences: &[Difference]) -> Vec<String> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for difference in differences
        .iter()
        .filter(|difference| difference.action != "pruned")
    {
        for pair in &difference.images {
            users.entry(pair).or_default().push(&difference.id);
        }
    }
    let mut entries = Vec::new();
    for ([from, to], ids) in users {
        let change = match (from.is_empty(), to.is_empty()) {
            (true, _) => format!("New: {}", code(to, TEXT)),
            (_, true) => format!("Removed: {}", code(from, TEXT)),
            _ => format!("{} → {}", code(from, TEXT), code(to, TEXT)),
        };
        entries.push(format!("- {change} in {}\n", names(ids.into_iter())));
    }
    entries
}

fn privilege_entries(changes: &[PrivilegeChange], are_gains: bool) -> Vec<String> {
    let mut entries = Vec::new();
    for change in changes.iter().filter(|change| change.is_gain == are_gains) {
        let route = if change.is_route_to_admin() {
            "**A route to admin:** "
        } else {
            ""
        };
        entries.push(format!("- {route}{}\n", code(&change.sentence(), 4 * TEXT)));
    }
    entries
}

fn change_line(Change { path, from, to }: &Change) -> String {
    let [old, new] = short_values(from, to);
    let path = code(path, TEXT);
    match (from, to) {
        (Value::Null, _) => format!("{path}: added {new}"),
        (_, Value::Null) => format!("{path}: removed {old}"),
        _ if differs_further_on(from, to) => {
            format!("{path}: {old} → {new}, **and more further on**")
        }
        _ => format!("{path}: {old} → {new}"),
    }
}

/// Whether the part in which two values differ is too long for [`short_values`] to show.
fn differs_further_on(from: &Value, to: &Value) -> bool {
    let [from, to] = [from, to].map(|value| Vec::from_iter(value.to_string().chars()));
    let prefix = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let ends = from[prefix..].iter().rev().zip(to[prefix..].iter().rev());
    let suffix = ends.take_while(|(a, b)| a == b).count();
    from.len().max(to.len()) - suffix > skipped(prefix) + VALUE
}

/// How many characters of a common prefix are left out.
fn skipped(prefix: usize) -> usize {
    if prefix > VALUE / 2 {
        prefix - VALUE / 4
    } else {
        0
    }
}

/// The two values, without most of a long common prefix.
fn short_values(from: &Value, to: &Value) -> [String; 2] {
    let texts = [from, to].map(Value::to_string);
    let shared = texts[0]
        .chars()
        .zip(texts[1].chars())
        .take_while(|(a, b)| a == b)
        .count();
    let skipped = skipped(shared);
    texts.map(|text| {
        let start = if skipped > 0 { "…" } else { "" };
        code(
            &format!("{start}{}", String::from_iter(text.chars().skip(skipped))),
            VALUE,
        )
    })
}

/// The changed objects and then the new ones. A change that many objects share, such as a label with the
/// release's number, is listed once.
fn other_changes(differences: &[&Difference]) -> Vec<String> {
    let lines_of = |difference: &Difference| {
        let is_image = |change: &Change| {
            let pair = [&change.from, &change.to].map(|image| image.text().to_owned());
            change.path.ends_with(".image") && difference.images.contains(&pair)
        };
        Vec::from_iter(
            difference
                .changes
                .iter()
                .filter(|change| !is_image(change))
                .map(change_line),
        )
    };
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for difference in differences {
        for line in BTreeSet::from_iter(lines_of(difference)) {
            holders.entry(line).or_default().push(&difference.id);
        }
    }
    holders.retain(|_, ids| ids.len() > 2);

    let mut entries = Vec::new();
    for difference in differences {
        let mut lines = lines_of(difference);
        lines.retain(|line| !holders.contains_key(line));
        if !lines.is_empty() {
            entries.push(format!(
                "- {}\n{}",
                name(&difference.id),
                details(lines.into_iter())
            ));
        }
    }
    for (line, ids) in holders {
        entries.push(format!("- {line} in {}\n", names(ids.into_iter())));
    }
    let created = Vec::from_iter(
        differences
            .iter()
            .filter(|difference| difference.action == "created"),
    );
    for line in created.chunks(MOST_NAMES) {
        entries.push(format!(
            "- Created: {}\n",
            names(line.iter().map(|difference| &difference.id))
        ));
    }
    entries
}

/// A line for each CRD, those with breaking changes first, with its findings folded.
fn crd_entries(mut crds: Vec<&Difference>) -> Vec<String> {
    let count = |crd: &Difference, level: &str| {
        crd.notes
            .iter()
            .filter(|note| note.starts_with(level))
            .count()
    };
    crds.retain(|crd| crd.action != "pruned");
    crds.sort_by_key(|crd| (count(crd, "breaking:") == 0, count(crd, "warning:") == 0));
    let mut entries = Vec::new();
    for crd in crds {
        let name = code(&crd.id.name, TEXT);
        if crd.action == "created" {
            entries.push(format!("- {name}: created\n"));
            continue;
        }
        let [breaking, warnings, harmless] =
            ["breaking:", "warning:", "info:"].map(|level| count(crd, level));
        let emphasis = if breaking > 0 { "**" } else { "" };
        let mut entry = format!(
            "- {name}: {emphasis}{breaking} breaking{emphasis}, {warnings} to look at, {harmless} harmless\n"
        );
        let findings = crd.notes.iter().map(|note| code(note, TEXT / 2));
        let lines = details(findings.chain(crd.changes.iter().map(change_line)));
        if !lines.is_empty() {
            entry += &format!("  <details><summary>Findings</summary>\n\n{lines}\n  </details>\n");
        }
        entries.push(entry);
    }
    entries
}
