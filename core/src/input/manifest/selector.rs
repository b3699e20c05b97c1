//! kubectl's label selectors.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use kube_core::{Expression, SelectorExt};
use serde_json::Value;

use crate::crd::schema::formats::is_subdomain;
use crate::model::json::Json;

/// A label selector, whose requirements must all hold. The default one matches everything.
#[derive(Debug, Default)]
pub struct Selector(Vec<Requirement>);

/// One comma-separated part of a selector. kube has no parser for these, and lacks kubectl's `>`
/// and `<`.
#[derive(Debug)]
enum Requirement {
    Label(Expression),
    /// The label of this key is a number that compares in this way with the bound.
    Number(String, Ordering, i64),
}

impl Selector {
    /// Parses the text of `-l`, or says which part of it is not a requirement.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        // A comma between parentheses separates values, and not requirements.
        let mut in_parentheses = false;
        let is_separator = |c| {
            match c {
                '(' => in_parentheses = true,
                ')' => in_parentheses = false,
                _ => {}
            }
            c == ',' && !in_parentheses
        };
        let mut requirements = Vec::new();
        for part in text.split(is_separator).map(str::trim) {
            let Some(requirement) = requirement(part) else {
                return Err(format!("\"{part}\" is not a requirement"));
            };
            requirements.push(requirement);
        }
        Ok(Self(requirements))
    }

    /// Whether an object with these `metadata.labels` is selected.
    pub fn matches(&self, labels: &Value) -> bool {
        let labels: BTreeMap<_, _> = labels
            .entries()
            .map(|(key, value)| (key.clone(), value.text().into()))
            .collect();
        self.0.iter().all(|requirement| match requirement {
            Requirement::Label(expression) => expression.matches(&labels),
            Requirement::Number(key, order, bound) => labels
                .get(key)
                .and_then(|label| label.parse::<i64>().ok())
                .is_some_and(|n| n.cmp(bound) == *order),
        })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    if let Some(key) = text.strip_prefix('!') {
        let key = label_key(key.trim())?;
        return Some(Requirement::Label(Expression::DoesNotExist(key)));
    }
    let key_end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
    let (key, rest) = text.split_at(key_end.unwrap_or(text.len()));
    let key = label_key(key)?;
    let rest = rest.trim();
    if rest.is_empty() {
        return Some(Requirement::Label(Expression::Exists(key)));
    }
    let operator = ["==", "!=", "=", ">", "<", "notin", "in"]
        .into_iter()
        .find(|operator| rest.starts_with(operator))?;
    let operand = &rest[operator.len()..];
    let requirement = match operator {
        ">" => Requirement::Number(key, Ordering::Greater, label_number(operand)?),
        "<" => Requirement::Number(key, Ordering::Less, label_number(operand)?),
        "==" | "=" => Requirement::Label(Expression::Equal(key, label_value(operand)?)),
        "!=" => Requirement::Label(Expression::NotEqual(key, label_value(operand)?)),
        "in" => Requirement::Label(Expression::In(key, label_values(operand)?)),
        "notin" => Requirement::Label(Expression::NotIn(key, label_values(operand)?)),
        _ => return None,
    };
    Some(requirement)
}

/// The key, if it is a valid label key: a name, which may follow a DNS subdomain and a slash.
fn label_key(key: &str) -> Option<String> {
    let name = match key.split_once('/') {
        Some((prefix, name)) if is_subdomain(prefix) => name,
        Some(_) => return None,
        None => key,
    };
    if name.is_empty() || label_value(name)? != name {
        return None;
    }
    Some(key.into())
}

/// The trimmed text, if it is a valid label value.
fn label_value(text: &str) -> Option<String> {
    let text = text.trim();
    if is_label_value(text) {
        Some(text.into())
    } else {
        None
    }
}

/// Whether the server takes this as the value of a label.
pub fn is_label_value(text: &str) -> bool {
    let has_valid_characters = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let has_valid_ends = text.trim_matches(['-', '_', '.']) == text;
    has_valid_characters && has_valid_ends && text.len() <= 63
}

/// Parses a set of values such as `(dev, test)`.
fn label_values(text: &str) -> Option<BTreeSet<String>> {
    let values = text.trim().strip_prefix('(')?.strip_suffix(')')?;
    values.split(',').map(label_value).collect()
}

/// Parses the bound of `>` or `<`, which must be a valid label value too.
fn label_number(text: &str) -> Option<i64> {
    label_value(text)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_kubectl_does() {
        let labels = serde_json::json!({"app": "web", "example.com/tier": "2", "blank": ""});
        let matching = [
            "",
            "app",
            "app=web",
            "app == web",
            "app!=db",
            "none!=x",
            "!none",
            "blank=",
            "blank in ()",
        ];
        let sets = [
            "app in (db, web)",
            "app notin(db),example.com/tier>1",
            "none notin (a)",
            "example.com/tier<3",
        ];
        for text in matching.into_iter().chain(sets) {
            assert!(Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
        for text in [
            "none",
            "!app",
            "app=db",
            "app=web,none",
            "app notin (web,db)",
            "app>1",
            "none=",
        ] {
            assert!(!Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubectl_refuses() {
        for text in [
            "app=web,",
            "=web",
            "app in web",
            "app in (a",
            "app web",
            "a=b=c",
            "app>x",
            "!a=b",
            "a/b/c",
            "a=-",
        ] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
