//! Prints the narrowest policy file that allows an apply.

use applycrd_privileges::{Privileges, name_of, policy_text, roles};

use super::{API_GROUPS, FIELDS, Holder, NAMESPACES, Need, RESOURCE_NAMES, RESOURCES, Rule, VERBS};
use crate::input::manifest::print;
use crate::model::access::Access;
use crate::model::problem::{Problem, Severity};
use crate::plan::Plan;
use crate::snapshot::Snapshot;

/// The text of a policy file that allows this apply, now and on later runs, and nothing else.
pub fn for_apply(plan: &Plan, snapshot: &Snapshot, holder: Holder) -> Result<String, Problem> {
    let mut accesses = super::accesses(plan, snapshot).concat();
    if plan.options.preflight {
        accesses.push(Access::review());
    }
    let unserved_needs = super::unserved_needs(plan, snapshot);
    let needs = accesses.iter().flat_map(needs).chain(unserved_needs);
    let rules = policy_file(needs.filter(|need| holder.needs(need)));
    Ok(rules + &contents(snapshot)?)
}

/// The least `contents` that admits the input.
fn contents(snapshot: &Snapshot) -> Result<String, Problem> {
    let mut manifests = Vec::new();
    for entry in snapshot
        .entries
        .iter()
        .filter(|entry| entry.may_hold_privileges())
    {
        let manifest = entry.object.value();
        let privileges = Privileges::of(&manifest).map_err(|too_many| {
            let problem = entry
                .object
                .cannot(Severity::BadInput, "write a policy for");
            problem
                .cause(too_many)
                .hint("split the role, or use * in its rules")
        })?;
        manifests.push((manifest, privileges));
    }
    let selected = roles::selected_keys(
        manifests
            .iter()
            .flat_map(|(_, privileges)| privileges.phrases()),
    );
    let mut objects = Vec::new();
    for (manifest, mut privileges) in manifests {
        privileges.add_selected_labels(&manifest, &selected);
        objects.push((name_of(&manifest), privileges));
    }
    // The same input gives the same file, in whichever order it is read.
    objects.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(policy_text::section(&objects))
}

fn needs(Access { verbs, target }: &Access) -> impl Iterator<Item = Need> {
    verbs.iter().map(move |verb| {
        [
            Some(verb.word().into()),
            Some(target.resource.api.group.clone()),
            Some(target.full_resource()),
            target.namespace.clone(),
            target.name.clone(),
        ]
    })
}

fn policy_file(needs: impl IntoIterator<Item = Need>) -> String {
    let rules = super::merge(
        needs,
        &[VERBS, RESOURCE_NAMES, NAMESPACES, RESOURCES, API_GROUPS],
    );
    let allow = if rules.is_empty() {
        " []\n".to_owned()
    } else {
        format!("\n{}", rules.iter().map(render).collect::<String>())
    };
    format!("version: 1\nallow:{allow}")
}

/// Prints one rule as an item of `allow`. Short lists go on one line, which a YAML library will not
/// do.
fn render(rule: &Rule) -> String {
    let mut lines = Vec::new();
    for (field, values) in FIELDS.iter().zip(rule) {
        if values.is_empty() {
            continue;
        }
        let values: Vec<_> = values.iter().map(|value| quote_if_needed(value)).collect();
        let line = format!("{field}: [{}]", values.join(", "));
        if line.len() <= 110 {
            lines.push(line);
        } else {
            lines.push(format!("{field}:\n      - {}", values.join("\n      - ")));
        }
    }
    format!("  - {}\n", lines.join("\n    "))
}

/// The text as a YAML string that is safe inside `[...]`.
fn quote_if_needed(text: &str) -> String {
    let has_plain_characters = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
    let value = serde_json::Value::from(text);
    if has_plain_characters && print::yaml(&value).trim_end() == text {
        text.to_owned()
    } else {
        value.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::json::Json;
    use crate::testing::{seeds, yaml};

    #[test]
    fn allows_exactly_what_was_asked() {
        const VALUES: [&str; 3] = ["", "on", "a: b"];
        for mut rng in seeds(100) {
            let mut need = || [(); 5].map(|()| Some(VALUES[rng.usize(..3)].to_owned()));
            let asked: BTreeSet<Need> = (0..60).map(|_| need()).collect();
            let policy = yaml(&policy_file(asked.clone()));
            for request in (0..100).map(|_| need()).chain(asked.clone()) {
                let allows = |rule: &serde_json::Value| {
                    FIELDS
                        .iter()
                        .zip(&request)
                        .all(|(field, value)| rule[field].list().contains(&value.clone().into()))
                };
                assert_eq!(
                    policy["allow"].list().iter().any(allows),
                    asked.contains(&request)
                );
            }
        }
    }
}
