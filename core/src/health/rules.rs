//! Health rules for single kinds, written in CEL. The user's have the shape of Flux's
//! `healthCheckExprs`, and a few are built in.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::Health;
use crate::cel::{Expression, Unevaluable};
use crate::input::manifest;
use crate::model::identity::{BundleId, Identity};
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity};

/// The fields of a rule that hold an expression, in the order in which they are tried.
const EXPRESSIONS: [&str; 3] = ["inProgress", "failed", "current"];
/// The expression that `$SILENT` stands for in `rules.json`: the object has no conditions.
const SILENT: &str = "!has(self.status) || !has(status.conditions) && !has(status.bindings)";

/// The health rules of a run. The default has only the built-in ones.
#[derive(Default)]
pub struct Rules {
    from_user: Vec<Rule>,
    /// The rules of those bundles of a project that have their own, by their positions.
    of_bundles: HashMap<usize, Rules>,
    /// The rules of `rules.json`, which are compiled when they are first needed.
    built_in: OnceCell<Vec<Rule>>,
}

struct Rule {
    /// The API group. A leading `*` matches any prefix.
    group: String,
    /// The kinds that it is for. If there are none, it is for every kind of the group.
    kinds: Vec<String>,
    checks: Vec<Check>,
}

/// One expression of a rule.
struct Check {
    /// Which of [`EXPRESSIONS`] it is.
    name: &'static str,
    /// Its source on one line, for messages.
    text: String,
    expression: Expression,
}

impl Rules {
    /// The rules that hold for the objects of this bundle, or without a project for all.
    pub fn of(&self, bundle: &Option<Rc<BundleId>>) -> &Self {
        let own = bundle
            .as_ref()
            .and_then(|bundle| self.of_bundles.get(&bundle.index));
        own.unwrap_or(self)
    }

    /// The same, to add rules to.
    pub fn of_mut(&mut self, bundle: &Option<Rc<BundleId>>) -> &mut Self {
        match bundle {
            Some(bundle) => self.of_bundles.entry(bundle.index).or_default(),
            None => self,
        }
    }

    /// Adds the rules of the file `name`, and returns a problem for each part that cannot be used.
    pub fn load(&mut self, name: &str, bytes: &[u8]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for document in manifest::values(bytes) {
            let (causes, line) = match document {
                Ok((document, line)) => (self.load_document(&document), line),
                Err((line, cause)) => (vec![cause], line),
            };
            for cause in causes {
                problems.push(unusable_rules(format!("{name}:{line}"), cause));
            }
        }
        problems
    }

    /// Adds the valid rules of one YAML document, and returns what is wrong with the rest.
    fn load_document(&mut self, document: &Value) -> Vec<String> {
        let entries = match document {
            Value::Null => return Vec::new(),
            Value::Array(entries) => entries,
            _ => return vec!["this is not a list".into()],
        };
        let mut causes = Vec::new();
        for (entry, number) in entries.iter().zip(1..) {
            match check_fields(entry).and_then(|()| Rule::of(entry)) {
                Ok(rule) => self.from_user.push(rule),
                Err(why) => causes.push(format!("rule {number}: {why}")),
            }
        }
        causes
    }

    /// Whether the user has given a rule for this object's kind.
    pub fn cover(&self, id: &Identity) -> bool {
        self.from_user.iter().any(|rule| rule.covers(id))
    }

    /// Decides the object's health by the user's rule for it, or else by a built-in rule. Returns
    /// `None` if no rule decides.
    pub(super) fn judge(&self, id: &Identity, object: &Value) -> Option<Health> {
        // A rule for the kind outranks one for its group.
        let user_rule = self
            .from_user
            .iter()
            .filter(|rule| rule.covers(id))
            .min_by_key(|rule| rule.kinds.is_empty());
        match user_rule {
            Some(rule) => judge_by_user_rule(rule, object),
            None => self.judge_by_built_in_rules(id, object),
        }
    }

    /// A built-in rule decides only if one of its expressions holds, and its failure is never
    /// final.
    fn judge_by_built_in_rules(&self, id: &Identity, object: &Value) -> Option<Health> {
        let rules = self.built_in.get_or_init(built_in_rules);
        let check = rules
            .iter()
            .filter(|rule| rule.covers(id))
            .flat_map(|rule| &rule.checks)
            .find(|check| check.expression.holds_for(object) == Ok(true))?;
        if check.text == SILENT {
            return Some(Health::ready(
                "it exists, and its kind reports nothing by default",
            ));
        }
        Some(Health {
            is_final: false,
            ..health_when_true(check)
        })
    }
}

/// The first expression that holds or fails decides. If none does, the object is progressing.
fn judge_by_user_rule(rule: &Rule, object: &Value) -> Option<Health> {
    for check in &rule.checks {
        match check.expression.holds_for(object) {
            Ok(true) => return Some(health_when_true(check)),
            Ok(false) => {}
            Err(why) => return Some(health_when_unevaluable(check, &why)),
        }
    }
    let current = &rule.checks.last()?.text;
    Some(Health::progressing(format!(
        "this does not hold: {current}"
    )))
}

fn health_when_true(check: &Check) -> Health {
    let reason = format!("this holds: {}", check.text);
    match check.name {
        "current" => Health::ready(reason),
        "failed" => Health::failed(reason),
        _ => Health::progressing(reason),
    }
}

fn health_when_unevaluable(check: &Check, why: &Unevaluable) -> Health {
    let reason = format!("its rule's {} cannot be evaluated: {why}", check.name);
    match why {
        // The controller may yet write the field.
        Unevaluable::Missing(_) | Unevaluable::Failed(_) => Health::progressing(reason),
        _ => Health::failed(reason),
    }
}

fn unusable_rules(place: String, cause: String) -> Problem {
    let hint = "give a list of rules, each with apiVersion, kind and current, \
        and perhaps inProgress and failed";
    Problem::new(Severity::BadInput, "cannot use these health rules")
        .at(place)
        .cause(cause)
        .hint(hint)
}

fn built_in_rules() -> Vec<Rule> {
    let json = include_str!("rules.json").replace("$SILENT", SILENT);
    let entries: Vec<Value> = serde_json::from_str(&json).expect("it is JSON");
    entries
        .iter()
        .map(|entry| Rule::of(entry).expect("our own rules compile"))
        .collect()
}

/// Checks that a user's rule has the required fields, no unknown ones, and only strings.
fn check_fields(entry: &Value) -> Result<(), String> {
    for (key, value) in entry.entries() {
        let key = key.as_str();
        if !EXPRESSIONS.contains(&key) && !["apiVersion", "kind"].contains(&key) {
            return Err(format!("{key:.60} is unknown"));
        }
        if !value.is_string() {
            return Err(format!("{key:.60} is not a string"));
        }
    }
    for key in ["apiVersion", "current"] {
        if entry[key].text().trim().is_empty() {
            return Err(format!("{key} is missing"));
        }
    }
    Ok(())
}

impl Rule {
    fn of(entry: &Value) -> Result<Self, String> {
        let mut checks = Vec::new();
        for name in EXPRESSIONS {
            let source = entry[name].text();
            if source.trim().is_empty() {
                continue;
            }
            let expression = Expression::compile(source).map_err(|why| format!("{name}: {why}"))?;
            let text = Vec::from_iter(source.split_whitespace()).join(" ");
            checks.push(Check {
                name,
                text,
                expression,
            });
        }
        let kinds = entry["kind"]
            .text()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        Ok(Self {
            group: Identity::of(entry).group().into(),
            kinds,
            checks,
        })
    }

    /// Whether the rule is for this object's group and kind. As in Flux, the version does not
    /// count.
    fn covers(&self, id: &Identity) -> bool {
        let is_in_group = match self.group.strip_prefix('*') {
            Some(suffix) => id.group().ends_with(suffix),
            None => self.group == id.group(),
        };
        is_in_group && (self.kinds.is_empty() || self.kinds.contains(&id.kind))
    }
}
