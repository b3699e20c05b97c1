//! Folds requests into the fewest policy rules that allow them and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifest::print;

const FIELDS: [&str; 5] = ["verbs", "apiGroups", "resources", "namespaces", "resourceNames"];

/// A value for each of [`FIELDS`]. None matches anything.
pub type Need = [Option<String>; 5];
/// Allows every combination of its sets. An empty set is left out of the file.
type Rule = [BTreeSet<String>; 5];

pub fn policy_file(needs: impl IntoIterator<Item = Need>) -> String {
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
