//! Walks one object, and evaluates each rule of its schema on the values that it applies to.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::rule::{Bindings, Rule};
use super::rules::{RuleResults, RuleTree};
use super::shape::Shape;
use super::{Budget, Outcome, Unevaluable};
use crate::model::json::Json;

/// What it costs to turn to a rule, even to one that is then skipped.
const STEPS_PER_RULE: usize = 4;

/// What it costs to record an error or a doubt, besides its text.
const STEPS_PER_MESSAGE: usize = 20;

const COSTLIEST: Unevaluable = Unevaluable::Failed(
    "the rules together take too many steps, this one the most, so some were not run",
);

/// The validation of one object. Its methods fail only when the object's budget runs out.
pub struct Run<'r> {
    budget: Budget,
    /// The path in the object of the value that is being visited.
    path: String,
    errors: Vec<String>,
    /// The tally of each rule that has been reached, by the rule's id.
    tallies: BTreeMap<usize, Tally<'r>>,
}

/// What one rule has cost on this object, and why it first could not be evaluated.
struct Tally<'r> {
    rule: &'r Rule,
    steps: u64,
    doubt: Option<Unevaluable>,
}

impl<'r> Run<'r> {
    /// Starts at the root of an object, with a budget of this many steps.
    pub fn new(steps: u64) -> Self {
        Self {
            budget: Budget::new(steps),
            path: String::new(),
            errors: Vec::new(),
            tallies: BTreeMap::new(),
        }
    }

    /// The part of the budget that has not been spent.
    pub fn steps_left(&self) -> u64 {
        self.budget.left()
    }

    /// Disables the rule that has spent the most, and reports it as the reason for running out.
    pub fn disable_costliest_rule(&mut self) {
        if let Some(costliest) = self.tallies.values_mut().max_by_key(|tally| tally.steps) {
            costliest.rule.disable();
            costliest.doubt = Some(COSTLIEST);
        }
    }

    /// Ends the run, and returns its errors and the rules that it could not evaluate.
    pub fn into_results(self) -> RuleResults {
        let mut unevaluated = Vec::new();
        for tally in self.tallies.values() {
            if let Some(why) = &tally.doubt {
                unevaluated.push(tally.rule.doubt_message(why));
            }
        }
        RuleResults {
            errors: self.errors,
            unevaluated,
        }
    }

    /// Evaluates the rules of `tree` on `value` and on everything in it. Null counts as absent.
    pub fn visit(
        &mut self,
        tree: &'r RuleTree,
        shape: &Shape,
        value: &Value,
        old: Option<&Value>,
    ) -> Outcome<()> {
        if value.is_null() {
            return Ok(());
        }
        let old = old.filter(|old| !old.is_null());
        for rule in &tree.rules {
            let steps_before = self.budget.left();
            let outcome = self.check(rule, shape, value, old);
            self.tally(rule, steps_before - self.budget.left(), outcome)?;
        }
        self.visit_fields(tree, shape, value, old)?;
        self.visit_items(tree, shape, value, old)
    }

    fn visit_fields(
        &mut self,
        tree: &'r RuleTree,
        shape: &Shape,
        value: &Value,
        old: Option<&Value>,
    ) -> Outcome<()> {
        let parent_end = self.path.len();
        for (name, field) in value.entries() {
            let Some(subtree) = tree.properties.get(name).or(tree.element.as_deref()) else {
                continue;
            };
            if parent_end > 0 {
                self.path.push('.');
            }
            self.path.push_str(name);
            let old_field = old.and_then(|old| old.get(name));
            self.visit(subtree, shape.field(name), field, old_field)?;
            self.path.truncate(parent_end);
        }
        Ok(())
    }

    fn visit_items(
        &mut self,
        tree: &'r RuleTree,
        shape: &Shape,
        value: &Value,
        old: Option<&Value>,
    ) -> Outcome<()> {
        let Some(subtree) = &tree.element else {
            return Ok(());
        };
        let parent_end = self.path.len();
        let items = value.list();
        let old_items =
            self.match_old_items(&tree.list_keys, items, old.map_or(&[], Json::list))?;
        for (index, (item, old_item)) in items.iter().zip(old_items).enumerate() {
            self.path.push_str(&format!("[{index}]"));
            self.visit(subtree, shape.element(), item, old_item)?;
            self.path.truncate(parent_end);
        }
        Ok(())
    }

    /// Finds, for each item, the old item that has the same values in the fields `keys`.
    fn match_old_items<'v>(
        &mut self,
        keys: &[String],
        items: &'v [Value],
        old: &'v [Value],
    ) -> Outcome<Vec<Option<&'v Value>>> {
        if keys.is_empty() || old.is_empty() {
            return Ok(vec![None; items.len()]);
        }
        let key_bytes: usize = keys.iter().map(|key| size_of::<String>() + key.len()).sum();
        self.budget
            .spend_bytes(key_bytes.saturating_mul(items.len() + old.len()))?;
        let identity = |item: &'v Value| keys.iter().map(|key| &item[key]).collect::<Vec<_>>();
        let by_identity: HashMap<_, _> = old.iter().map(|item| (identity(item), item)).collect();
        Ok(items
            .iter()
            .map(|item| by_identity.get(&identity(item)).copied())
            .collect())
    }

    /// Evaluates one rule, and records an error if it does not hold. Unlike the other methods, this
    /// fails whenever the rule cannot be evaluated.
    fn check(
        &mut self,
        rule: &Rule,
        shape: &Shape,
        value: &Value,
        old: Option<&Value>,
    ) -> Outcome<()> {
        if old.is_none() && rule.needs_old() {
            return Ok(());
        }
        let budget = &mut self.budget;
        let old = match old {
            Some(old) if rule.is_transition() => Some(shape.read(old, budget)?),
            _ => None,
        };
        let value = shape.read(value, budget)?;
        let bindings = Bindings { value, old };
        if rule.holds(&bindings, budget)? {
            return Ok(());
        }
        let error = rule.error_message(&self.path, &bindings, budget);
        let bytes = error.len();
        self.errors.push(error);
        budget.spend(STEPS_PER_MESSAGE)?;
        budget.spend_bytes(bytes)
    }

    /// Adds the cost and the outcome of one check to the rule's tally.
    fn tally(&mut self, rule: &'r Rule, steps: u64, outcome: Outcome<()>) -> Outcome<()> {
        let tally = self.tallies.entry(rule.id).or_insert(Tally {
            rule,
            steps: 0,
            doubt: None,
        });
        tally.steps += steps;
        if let Err(why) = outcome
            && tally.doubt.is_none()
        {
            tally.doubt = Some(why);
            self.budget.spend(STEPS_PER_MESSAGE)?;
        }
        self.budget.spend(STEPS_PER_RULE)
    }
}
