//! kubectl's label selectors.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use kube_core::{Expression, SelectorExt};
use serde_json::Value;

use crate::model::json::Json;

#[derive(Debug, Default)]
pub struct Selector(Vec<Requirement>);

/// kube has no parser, and lacks kubectl's `>` and `<`.
#[derive(Debug)]
enum Requirement {
    Label(Expression),
    Number(String, Ordering, i64),
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let separates = |c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        };
        let parse = |part: &str| {
            requirement(part.trim()).ok_or(format!("\"{}\" is not a requirement", part.trim()))
        };
        text.split(separates)
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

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
        return Some(Requirement::Label(Expression::DoesNotExist(label_key(
            key.trim(),
        )?)));
    }
    let (key, rest) = text.split_at(
        text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c))
            .unwrap_or(text.len()),
    );
    let rest = rest.trim();
    let set = |text: &str| {
        text.trim()
            .strip_prefix('(')?
            .strip_suffix(')')?
            .split(',')
            .map(label_value)
            .collect::<Option<_>>()
    };
    let operator = ["==", "!=", "=", ">", "<", "notin", "in", ""]
        .into_iter()
        .find(|sign| rest.starts_with(sign))?;
    let (key, operand) = (label_key(key)?, &rest[operator.len()..]);
    let number = |order| {
        Some(Requirement::Number(
            key.clone(),
            order,
            label_value(operand)?.parse().ok()?,
        ))
    };
    Some(Requirement::Label(match operator {
        ">" => return number(Ordering::Greater),
        "<" => return number(Ordering::Less),
        "==" | "=" => Expression::Equal(key, label_value(operand)?),
        "!=" => Expression::NotEqual(key, label_value(operand)?),
        "in" => Expression::In(key, set(operand)?),
        "notin" => Expression::NotIn(key, set(operand)?),
        _ => operand.is_empty().then_some(Expression::Exists(key))?,
    }))
}

fn label_key(key: &str) -> Option<String> {
    let (prefix, name) = key.split_once('/').unwrap_or(("x", key));
    (crate::crd::schema::formats::is_subdomain(prefix)
        && !name.is_empty()
        && label_value(name)? == name)
        .then(|| key.into())
}

fn label_value(text: &str) -> Option<String> {
    let text = text.trim();
    let allowed = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    (allowed && text.len() <= 63 && text.trim_matches(['-', '_', '.']) == text).then(|| text.into())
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
