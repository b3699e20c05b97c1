//! Rules for single kinds, in CEL: the user's, in the shape of Flux's `healthCheckExprs`, and a few of our own.

use std::cell::OnceCell;

use serde_json::Value;

use super::Health;
use crate::cel::{Expression, Unevaluable};
use crate::input::manifest;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity};

/// In the order in which they are tried.
const EXPRESSIONS: [&str; 3] = ["inProgress", "failed", "current"];
/// The object has no conditions.
const SILENT: &str = "!has(self.status) || !has(status.conditions) && !has(status.bindings)";

#[derive(Default)]
pub struct Rules {
    given: Vec<Rule>,
    own: OnceCell<Vec<Rule>>,
}

struct Rule {
    group: String,
    /// All of the group's, if there are none.
    kinds: Vec<String>,
    expressions: Vec<(&'static str, String, Expression)>,
}

impl Rules {
    /// Adds the rules of one file, and returns its faults.
    pub fn load(&mut self, name: &str, bytes: &[u8]) -> Vec<Problem> {
        let fault = |place: String, cause: String| {
            let hint = "give a list of rules, each with apiVersion, kind and current, and perhaps inProgress and failed";
            Problem::new(Severity::BadInput, "cannot use these health rules")
                .at(place)
                .cause(cause)
                .hint(hint)
        };
        let mut problems = Vec::new();
        for document in manifest::values(bytes) {
            match document {
                Err((line, cause)) => problems.push(fault(format!("{name}:{line}"), cause)),
                Ok((Value::Null, _)) => {}
                Ok((Value::Array(entries), line)) => {
                    for (entry, number) in entries.iter().zip(1..) {
                        match check_fields(entry).and_then(|()| Rule::of(entry)) {
                            Ok(rule) => self.given.push(rule),
                            Err(why) => problems.push(fault(
                                format!("{name}:{line}"),
                                format!("rule {number}: {why}"),
                            )),
                        }
                    }
                }
                Ok((_, line)) => {
                    problems.push(fault(format!("{name}:{line}"), "this is not a list".into()))
                }
            }
        }
        problems
    }

    /// Whether the user has a rule for it.
    pub fn cover(&self, id: &Identity) -> bool {
        self.given.iter().any(|rule| rule.covers(id))
    }

    /// None where the general rule is to decide.
    pub(super) fn judge(&self, id: &Identity, object: &Value) -> Option<Health> {
        // A rule for the kind outranks one for its group.
        let Some(rule) = self
            .given
            .iter()
            .filter(|rule| rule.covers(id))
            .min_by_key(|rule| rule.kinds.is_empty())
        else {
            let own = self
                .own
                .get_or_init(own_rules)
                .iter()
                .filter(|rule| rule.covers(id));
            let mut expressions = own.flat_map(|rule| &rule.expressions);
            let (name, text, _) =
                expressions.find(|(_, _, expression)| expression.holds_for(object) == Ok(true))?;
            return Some(match *name {
                _ if text == SILENT => {
                    Health::ready("it exists, and its kind reports nothing by default")
                }
                name => Health {
                    is_final: false,
                    ..verdict(name, text)
                },
            });
        };
        for (name, text, expression) in &rule.expressions {
            match expression.holds_for(object) {
                Ok(true) => return Some(verdict(name, text)),
                Ok(false) => {}
                // The controller may yet write the field.
                Err(why @ (Unevaluable::Missing(_) | Unevaluable::Failed(_))) => {
                    return Some(Health::progressing(format!(
                        "its rule's {name} cannot be evaluated: {why}"
                    )));
                }
                Err(why) => {
                    return Some(Health::failed(format!(
                        "its rule's {name} cannot be evaluated: {why}"
                    )));
                }
            }
        }
        let (_, current, _) = rule.expressions.last()?;
        Some(Health::progressing(format!(
            "this does not hold: {current}"
        )))
    }
}

fn verdict(name: &str, text: &str) -> Health {
    let reason = format!("this holds: {text}");
    match name {
        "current" => Health::ready(reason),
        "failed" => Health::failed(reason),
        _ => Health::progressing(reason),
    }
}

fn own_rules() -> Vec<Rule> {
    let entries: Vec<Value> =
        serde_json::from_str(&include_str!("rules.json").replace("$SILENT", SILENT))
            .expect("it is JSON");
    entries
        .iter()
        .map(|entry| Rule::of(entry).expect("our own rules compile"))
        .collect()
}

fn check_fields(entry: &Value) -> Result<(), String> {
    let is_known = |key: &str| EXPRESSIONS.contains(&key) || ["apiVersion", "kind"].contains(&key);
    if let Some((key, _)) = entry
        .entries()
        .find(|(key, value)| !is_known(key) || !value.is_string())
    {
        return Err(format!(
            "{key:.60} {}",
            if is_known(key) {
                "is not a string"
            } else {
                "is unknown"
            }
        ));
    }
    let missing = ["apiVersion", "current"]
        .into_iter()
        .find(|key| entry[key].text().trim().is_empty());
    missing.map_or(Ok(()), |key| Err(format!("{key} is missing")))
}

impl Rule {
    fn of(entry: &Value) -> Result<Self, String> {
        let mut expressions = Vec::new();
        for name in EXPRESSIONS
            .into_iter()
            .filter(|name| !entry[name].text().trim().is_empty())
        {
            let expression =
                Expression::compile(entry[name].text()).map_err(|why| format!("{name}: {why}"))?;
            expressions.push((
                name,
                Vec::from_iter(entry[name].text().split_whitespace()).join(" "),
                expression,
            ));
        }
        let kinds = entry["kind"]
            .text()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        Ok(Self {
            group: Identity::of(entry).group().into(),
            kinds,
            expressions,
        })
    }

    /// As in Flux, the version does not count.
    fn covers(&self, id: &Identity) -> bool {
        self.group
            .strip_prefix('*')
            .map_or(self.group == id.group(), |end| id.group().ends_with(end))
            && (self.kinds.is_empty() || self.kinds.contains(&id.kind))
    }
}
