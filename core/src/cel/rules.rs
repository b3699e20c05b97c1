//! Runs the rules of a schema over an object, within a budget for the object and one for all
//! objects together.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;

use super::first_chars;
use super::rule::{Rule, STEPS_PER_EVALUATION};
use super::run::Run;
use super::shape::{Shape, element_schema};
use crate::model::json::{Json, join};

/// The most that all rules may spend on one object. It takes a fraction of a second, and leaves
/// room for the other rules after a few have run out.
const STEPS_PER_OBJECT: u64 = 5 * STEPS_PER_EVALUATION;

/// All objects of a schema draw on one reserve, which starts with this much. Each object adds a
/// share in proportion to its size, so that rules which stay just within the other limits cannot
/// add up to a stall.
const INITIAL_RESERVE: u64 = 2 * STEPS_PER_OBJECT;

/// What each object adds to the reserve. Together with [`SHARE_PER_VALUE`], it is several times
/// what the heaviest real schemas spend on an object.
const SHARE_PER_OBJECT: u64 = 5_000;
/// What each JSON value in an object adds to the reserve.
const SHARE_PER_VALUE: u64 = 200;

/// How much of a path in the schema is kept. Each level copies the path of its parent, so that path
/// must be short.
const MAX_PATH_CHARS: usize = 200;

/// All rules of one schema. It remembers what they have cost, so keep it for all objects of that
/// schema.
pub struct Rules {
    root: RuleTree,
    shape: Shape,
    reserve: Cell<u64>,
}

/// What the rules say about one object.
#[derive(Debug, Default, PartialEq)]
pub struct RuleResults {
    /// The errors, one for each value that fails a rule.
    pub errors: Vec<String>,
    /// The warnings, one for each rule that could not be evaluated. They never reject an object.
    pub unevaluated: Vec<String>,
}

/// A part of the schema that has rules, on it or below it.
pub(super) struct RuleTree {
    /// The rules on this part itself.
    pub rules: Vec<Rule>,
    /// The declared fields that have rules, by name.
    pub properties: BTreeMap<String, RuleTree>,
    /// The rules for the items of a list, or for the values of a map.
    pub element: Option<Box<RuleTree>>,
    /// The fields by which a list's items are paired with the old ones. Without any, they are not
    /// paired.
    pub list_keys: Vec<String>,
}

impl Rules {
    /// Collects the rules of an OpenAPI schema. Returns `None` if it has no rule.
    pub fn of(schema: &Value) -> Option<Self> {
        let root = RuleTree::of(schema, "", &mut 0)?;
        Some(Self {
            root,
            shape: Shape::of(schema, true),
            reserve: Cell::new(INITIAL_RESERVE),
        })
    }

    /// Evaluates the rules on `object`, which must already be pruned, defaulted and of the right
    /// types. `old` is the stored object that it would replace.
    pub fn run(&self, object: &Value, old: Option<&Value>) -> RuleResults {
        let reserve =
            self.reserve.get() + SHARE_PER_OBJECT + SHARE_PER_VALUE * count_values(object);
        let granted = reserve.min(STEPS_PER_OBJECT);
        let mut run = Run::new(granted);
        if run.visit(&self.root, &self.shape, object, old).is_err() {
            run.disable_costliest_rule();
        }
        self.reserve.set(reserve - granted + run.steps_left());
        run.into_results()
    }
}

/// The number of JSON values in `value`, including itself.
fn count_values(value: &Value) -> u64 {
    let in_items: u64 = value.list().iter().map(count_values).sum();
    let in_fields: u64 = value.entries().map(|(_, field)| count_values(field)).sum();
    1 + in_items + in_fields
}

impl RuleTree {
    /// Collects the rules on and below `schema`, if there are any. `rule_count` numbers them.
    fn of(schema: &Value, schema_path: &str, rule_count: &mut usize) -> Option<Self> {
        let schema_path = first_chars(schema_path, MAX_PATH_CHARS);
        let count_before = *rule_count;
        let mut tree = Self {
            rules: Vec::new(),
            properties: BTreeMap::new(),
            element: None,
            list_keys: Vec::new(),
        };
        for entry in schema["x-kubernetes-validations"].list() {
            tree.rules.push(Rule::new(*rule_count, schema_path, entry));
            *rule_count += 1;
        }
        for (name, field) in schema["properties"].entries() {
            if let Some(inner) = Self::of(field, &join(schema_path, name), rule_count) {
                tree.properties.insert(name.clone(), inner);
            }
        }
        if let Some(element) = element_schema(schema) {
            tree.element =
                Self::of(element, &format!("{schema_path}[*]"), rule_count).map(Box::new);
        }
        if schema["x-kubernetes-list-type"] == "map" {
            tree.list_keys = schema["x-kubernetes-list-map-keys"]
                .list()
                .iter()
                .map(|key| key.text().into())
                .collect();
        }
        if *rule_count == count_before {
            return None;
        }
        Some(tree)
    }
}
