//! Health rules for single kinds, written in CEL. The user's have the shape of Flux's
//! `healthCheckExprs`, and a few are built in.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::Health;
use super::misspelt::KindsWithoutRule;
use crate::cel::Expression;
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
    /// The positions in `from_user` of the rules for each group and kind. Those for a whole group
    /// have no kind.
    by_kind: HashMap<(String, Option<String>), Vec<usize>>,
    /// The positions of the rules whose group begins with `*`, which cannot be looked up.
    with_wildcard: Vec<usize>,
    /// The position of the rule for each kind that has been asked about.
    chosen: RefCell<HashMap<String, Option<usize>>>,
    /// The rules of those bundles of a project that have their own, by their positions.
    of_bundles: HashMap<usize, Rules>,
    /// The rules of `rules.json`, which are compiled when they are first needed.
    built_in: OnceCell<Vec<Rule>>,
}

struct Rule {
    /// The name of the file that has it.
    file: String,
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
        let known = self.from_user.len();
        self.chosen.get_mut().clear();
        for document in manifest::values(bytes) {
            let (causes, line) = match document {
                Ok((document, line)) => (self.load_document(&document, name), line),
                Err((line, cause)) => (vec![cause], line),
            };
            for cause in causes {
                problems.push(unusable_rules(format!("{name}:{line}"), cause));
            }
        }
        if problems.is_empty() && self.from_user.len() == known {
            problems.push(unusable_rules(name.into(), "the file has no rule".into()));
        }
        problems
    }

    /// Warns of each rule that covers none of these objects, and looks as if it was meant for one. A file
    /// may well have rules for kinds that a run does not hold.
    pub fn near_misses<'a>(&self, objects: impl Iterator<Item = &'a Identity>) -> Vec<Problem> {
        if self.from_user.is_empty() {
            return Vec::new();
        }
        let kinds = BTreeMap::from_iter(objects.map(|id| (id.group_kind(), id)));
        let used = HashSet::<_>::from_iter(kinds.values().flat_map(|id| self.positions_for(id)));
        let uncovered = kinds.into_values().filter(|id| !self.cover(id));
        let without_rule = KindsWithoutRule::new(uncovered.collect());
        let mut warnings = Vec::new();
        for (position, rule) in self.from_user.iter().enumerate() {
            if used.contains(&position) {
                continue;
            }
            if let Some(nearest) = without_rule.nearest(&rule.group, &rule.kinds) {
                let title = format!("the health rule for {} fits no object", rule.name());
                let hint = format!(
                    "did you mean kind: {} in {}?",
                    nearest.kind, nearest.api_version
                );
                warnings.push(
                    Problem::new(Severity::Warning, title)
                        .at(&rule.file)
                        .hint(hint),
                );
            }
        }
        warnings
    }

    /// Adds the valid rules of one YAML document, and returns what is wrong with the rest.
    fn load_document(&mut self, document: &Value, file: &str) -> Vec<String> {
        let entries = match document {
            Value::Null => return Vec::new(),
            Value::Array(entries) => entries,
            _ => return vec!["this is not a list".into()],
        };
        let mut causes = Vec::new();
        for (entry, number) in entries.iter().zip(1..) {
            match check_fields(entry).and_then(|()| Rule::of(entry, file)) {
                Ok(rule) => self.add(rule),
                Err(why) => causes.push(format!("rule {number}: {why}")),
            }
        }
        causes
    }

    /// Adds one of the user's rules, and lists it under what it covers.
    fn add(&mut self, rule: Rule) {
        let position = self.from_user.len();
        let mut list_under = |kind: Option<String>| {
            let key = (rule.group.clone(), kind);
            self.by_kind.entry(key).or_default().push(position);
        };
        if rule.group.starts_with('*') {
            self.with_wildcard.push(position);
        } else if rule.kinds.is_empty() {
            list_under(None);
        } else {
            for kind in &rule.kinds {
                list_under(Some(kind.clone()));
            }
        }
        self.from_user.push(rule);
    }

    /// The positions of the user's rules that cover this object.
    fn positions_for(&self, id: &Identity) -> Vec<usize> {
        let mut positions = self.with_wildcard.clone();
        positions.retain(|position| self.from_user[*position].covers(id));
        for kind in [Some(id.kind.clone()), None] {
            if let Some(listed) = self.by_kind.get(&(id.group().to_owned(), kind)) {
                positions.extend(listed);
            }
        }
        positions
    }

    /// Whether the user has given a rule for this object's kind.
    pub fn cover(&self, id: &Identity) -> bool {
        self.user_rule(id).is_some()
    }

    /// The user's rule for this object. One for the kind outranks one for its group, and otherwise
    /// the first one counts.
    fn user_rule(&self, id: &Identity) -> Option<&Rule> {
        let rank = |position: &usize| (self.from_user[*position].kinds.is_empty(), *position);
        let mut chosen = self.chosen.borrow_mut();
        let position = chosen
            .entry(id.group_kind())
            .or_insert_with(|| self.positions_for(id).into_iter().min_by_key(rank));
        Some(&self.from_user[(*position)?])
    }

    /// Decides the object's health by the user's rule for it, or else by a built-in rule. Returns
    /// `None` if no rule decides.
    pub(super) fn judge(&self, id: &Identity, object: &Value) -> Option<Health> {
        match self.user_rule(id) {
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
        if check.text.starts_with(SILENT) {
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
            // The controller may yet write the field that is missing or null.
            Err(why) => {
                let reason = format!("its rule's {} cannot be evaluated: {why}", check.name);
                return Some(Health::progressing(reason));
            }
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
        .map(|entry| Rule::of(entry, "rules.json").expect("our own rules compile"))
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
    fn of(entry: &Value, file: &str) -> Result<Self, String> {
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
        let api_version = entry["apiVersion"].text();
        let group = match api_version.split_once('/') {
            Some((group, _version)) => group,
            // The version does not count, so it may be left out after a group.
            None if api_version.contains('.') => api_version,
            None => "",
        };
        Ok(Self {
            file: file.into(),
            group: group.into(),
            kinds,
            checks,
        })
    }

    /// What the rule is for, as in `Widget.example.com`.
    fn name(&self) -> String {
        let name = format!("{}.{}", self.kinds.join(","), self.group);
        name.trim_matches('.').into()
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
