//! The fewest policy rules that allow an apply, now and on later runs, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use crate::access::{self, Access, Verb};
use crate::manifest::print;
use crate::plan::Plan;
use crate::resource::Resource;
use crate::snapshot::Snapshot;

const FIELDS: [&str; 5] = ["verbs", "apiGroups", "resources", "namespaces", "resourceNames"];

/// A value for each of [`FIELDS`]. None matches anything.
type Need = [Option<String>; 5];
/// Allows every combination of its sets. An empty set is left out of the file.
type Rule = [BTreeSet<String>; 5];

/// `snapshot` need not have read the cluster: what a later run may find there is allowed for.
pub fn for_apply(plan: &Plan, snapshot: &Snapshot) -> String {
    let mut accesses: Vec<_> = plan.items.iter().flat_map(|item| item.accesses.clone()).collect();
    for entry in &snapshot.entries {
        if let (Some(namespace), None) = (&entry.target.namespace, &entry.namespace) {
            accesses.push(Access::get(&Resource::namespaces().named(namespace)));
        }
        if let Some(crd) = &entry.object.defines {
            let instances = Resource::defined_by(crd, crd.storage()).all();
            // For the upgrade check.
            accesses.push(Access::list(&instances));
            if plan.writing.migrate {
                accesses.extend([Access::rewrite(&instances), Access::trim_stored_versions(&entry.target)]);
            }
        }
    }
    let mut all: Vec<_> = accesses.iter().flat_map(needs).collect();
    // Until a kind is served, its plural and its scope are unknown.
    for id in snapshot.unserved.iter().map(|unserved| &unserved.object.id) {
        let need = |verb: &Verb| [Some(verb.word().into()), Some(id.group().into()), None, None, Some(id.name.clone())];
        all.extend(access::write_verbs(plan.writing.strategy).iter().map(need));
    }
    policy_file(all)
}

fn needs(Access { verbs, target }: &Access) -> impl Iterator<Item = Need> {
    let api = &target.resource.api;
    let plural = target.subresource.map_or(api.plural.clone(), |part| format!("{}/{part}", api.plural));
    verbs.iter().map(move |verb| {
        let (namespace, name) = (target.namespace.clone(), target.name.clone());
        [Some(verb.word().into()), Some(api.group.clone()), Some(plural.clone()), namespace, name]
    })
}

fn policy_file(needs: impl IntoIterator<Item = Need>) -> String {
    let mut rules: BTreeSet<Rule> = needs.into_iter().map(|need| need.map(BTreeSet::from_iter)).collect();
    // Rules that differ in one field alone can share it without allowing more.
    for field in [0, 4, 3, 2, 1] {
        let mut merged = BTreeMap::<_, BTreeSet<String>>::new();
        for mut rule in rules {
            let values = std::mem::take(&mut rule[field]);
            merged.entry((rule, values.is_empty())).or_default().extend(values);
        }
        let restore = |((mut rule, _), values): ((Rule, bool), _)| {
            rule[field] = values;
            rule
        };
        rules = merged.into_iter().map(restore).collect();
    }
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
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
        let printed = print::yaml(&text.as_str().into());
        if plain && printed.trim_end() == text {
            text.clone()
        } else {
            serde_json::Value::from(text.as_str()).to_string()
        }
    };
    let lines = FIELDS.iter().zip(rule).filter(|(_, values)| !values.is_empty()).map(|(field, values)| {
        let values: Vec<_> = values.iter().map(quote).collect();
        let line = format!("{field}: [{}]", values.join(", "));
        if line.len() <= 110 { line } else { format!("{field}:\n      - {}", values.join("\n      - ")) }
    });
    format!("  - {}\n", lines.collect::<Vec<_>>().join("\n    "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Json;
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
                    FIELDS.iter().zip(&request).all(|(field, value)| rule[field].list().contains(&value.clone().into()))
                };
                assert_eq!(policy["allow"].list().iter().any(allows), asked.contains(&request));
            }
        }
    }
}
