//! The least policy file.

use super::{FIELDS, Need, Rule};
use crate::input::manifest::print;
use crate::model::access::Access;
use crate::plan::Plan;
use crate::snapshot::Snapshot;

pub fn for_apply(plan: &Plan, snapshot: &Snapshot) -> String {
    let mut accesses = super::accesses(plan, snapshot).concat();
    accesses.extend(plan.options.preflight.then(Access::review));
    policy_file(
        accesses
            .iter()
            .flat_map(needs)
            .chain(super::unserved_needs(plan, snapshot)),
    )
}

fn needs(Access { verbs, target }: &Access) -> impl Iterator<Item = Need> {
    verbs.iter().map(move |verb| {
        let (group, namespace, name) = (
            target.resource.api.group.clone(),
            target.namespace.clone(),
            target.name.clone(),
        );
        [
            Some(verb.word().into()),
            Some(group),
            Some(target.full_resource()),
            namespace,
            name,
        ]
    })
}

fn policy_file(needs: impl IntoIterator<Item = Need>) -> String {
    let rules = super::merge(needs, &[0, 4, 3, 2, 1]);
    let allow = if rules.is_empty() {
        " []\n".to_owned()
    } else {
        format!("\n{}", rules.iter().map(render).collect::<String>())
    };
    format!("version: 1\nallow:{allow}")
}

/// Short lists go on one line, which a YAML library will not do.
fn render(rule: &Rule) -> String {
    let quote = |text: &String| {
        let plain = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
        let printed = print::yaml(&text.as_str().into());
        if plain && printed.trim_end() == text {
            text.clone()
        } else {
            serde_json::Value::from(text.as_str()).to_string()
        }
    };
    let lines = FIELDS
        .iter()
        .zip(rule)
        .filter(|(_, values)| !values.is_empty())
        .map(|(field, values)| {
            let values: Vec<_> = values.iter().map(quote).collect();
            let line = format!("{field}: [{}]", values.join(", "));
            if line.len() <= 110 {
                line
            } else {
                format!("{field}:\n      - {}", values.join("\n      - "))
            }
        });
    format!("  - {}\n", lines.collect::<Vec<_>>().join("\n    "))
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
