//! Runs the rules of a schema over an object, within a budget for the object and one for all objects together.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::rule::{Rule, STEPS_PER_EVALUATION, Subject};
use super::shape::{Shape, element_schema};
use super::{Budget, Outcome, Unevaluable, cut};
use crate::model::json::{Json, join};

/// A fraction of a second, and room for the other rules after a few have run out.
const STEPS_PER_OBJECT: u64 = 5 * STEPS_PER_EVALUATION;

/// All objects of a schema draw on one reserve, which starts with this much. Each object adds a share in proportion
/// to its size, so that rules which stay just within the other limits cannot add up to a stall.
const INITIAL_RESERVE: u64 = 2 * STEPS_PER_OBJECT;

/// With the next, several times what the heaviest real schemas spend on an object.
const SHARE_PER_OBJECT: u64 = 5_000;
const SHARE_PER_VALUE: u64 = 200;

/// What it costs to turn to a rule, even to one that is then skipped.
const STEPS_PER_RULE: usize = 4;

/// What it costs to write down an error or a doubt, besides its text.
const STEPS_PER_REMARK: usize = 20;

/// Each level of a schema copies the path of its parent, so that path must be short.
const MAX_PLACE_CHARS: usize = 200;

const COSTLIEST: Unevaluable = Unevaluable::Failed(
    "the rules together take too many steps, this one the most, so some were not run",
);

/// All rules of one schema. It remembers what they have cost, so keep it for all objects of that schema.
pub struct Rules {
    root: Site,
    shape: Shape,
    reserve: Cell<u64>,
}

/// What the rules say about one object.
#[derive(Debug, Default, PartialEq)]
pub struct Judgement {
    /// One for each time that a rule does not hold.
    pub errors: Vec<String>,
    /// One for each rule that could not be evaluated. They never reject an object.
    pub doubts: Vec<String>,
}

/// A part of the schema that has rules, on it or below it.
struct Site {
    rules: Vec<Rule>,
    properties: BTreeMap<String, Site>,
    element: Option<Box<Site>>,
    /// The fields by which a list's items are paired with the old ones. Without any, they are not paired.
    list_keys: Vec<String>,
}

impl Rules {
    /// None if the schema has no rule.
    pub fn of(schema: &Value) -> Option<Self> {
        let root = Site::of(schema, "", &mut 0)?;
        Some(Self {
            root,
            shape: Shape::of(schema, true),
            reserve: Cell::new(INITIAL_RESERVE),
        })
    }

    /// `object` is already pruned, defaulted and of the right types. `old` is the stored object that it would replace.
    pub fn run(&self, object: &Value, old: Option<&Value>) -> Judgement {
        let reserve =
            self.reserve.get() + SHARE_PER_OBJECT + SHARE_PER_VALUE * count_values(object);
        let granted = reserve.min(STEPS_PER_OBJECT);
        let mut run = Run {
            budget: Budget::new(granted),
            path: String::new(),
            errors: Vec::new(),
            tallies: BTreeMap::new(),
        };
        if run.visit(&self.root, &self.shape, object, old).is_err()
            && let Some(costliest) = run.tallies.values_mut().max_by_key(|tally| tally.steps)
        {
            costliest.rule.retire();
            costliest.doubt = Some(COSTLIEST);
        }
        self.reserve.set(reserve - granted + run.budget.left());
        let doubts = run
            .tallies
            .values()
            .filter_map(|tally| Some(tally.rule.doubt(tally.doubt.as_ref()?)));
        Judgement {
            doubts: doubts.collect(),
            errors: run.errors,
        }
    }
}

fn count_values(value: &Value) -> u64 {
    1 + value
        .list()
        .iter()
        .chain(value.entries().map(|(_, field)| field))
        .map(count_values)
        .sum::<u64>()
}

impl Site {
    fn of(schema: &Value, place: &str, rule_count: &mut usize) -> Option<Self> {
        let (place, count_before) = (cut(place, MAX_PLACE_CHARS), *rule_count);
        let mut site = Self {
            rules: Vec::new(),
            properties: BTreeMap::new(),
            element: None,
            list_keys: Vec::new(),
        };
        for entry in schema["x-kubernetes-validations"].list() {
            site.rules.push(Rule::new(*rule_count, place, entry));
            *rule_count += 1;
        }
        for (name, field) in schema["properties"].entries() {
            if let Some(inner) = Self::of(field, &join(place, name), rule_count) {
                site.properties.insert(name.clone(), inner);
            }
        }
        if let Some(element) = element_schema(schema) {
            site.element = Self::of(element, &format!("{place}[*]"), rule_count).map(Box::new);
        }
        if schema["x-kubernetes-list-type"] == "map" {
            site.list_keys = schema["x-kubernetes-list-map-keys"]
                .list()
                .iter()
                .map(|key| key.text().into())
                .collect();
        }
        (*rule_count > count_before).then_some(site)
    }
}

/// The judging of one object. Its methods fail only when the object's budget runs out.
struct Run<'r> {
    budget: Budget,
    path: String,
    errors: Vec<String>,
    /// By the id of the rule.
    tallies: BTreeMap<usize, Tally<'r>>,
}

struct Tally<'r> {
    rule: &'r Rule,
    steps: u64,
    doubt: Option<Unevaluable>,
}

impl<'r> Run<'r> {
    fn visit(
        &mut self,
        site: &'r Site,
        shape: &Shape,
        value: &Value,
        old: Option<&Value>,
    ) -> Outcome<()> {
        if value.is_null() {
            return Ok(());
        }
        let old = old.filter(|old| !old.is_null());
        for rule in &site.rules {
            let before = self.budget.left();
            let outcome = self.apply(rule, shape, value, old);
            let tally = self.tallies.entry(rule.id).or_insert(Tally {
                rule,
                steps: 0,
                doubt: None,
            });
            tally.steps += before - self.budget.left();
            if let (None, Err(why)) = (&tally.doubt, outcome) {
                tally.doubt = Some(why);
                self.budget.spend(STEPS_PER_REMARK)?;
            }
            self.budget.spend(STEPS_PER_RULE)?;
        }
        let parent_end = self.path.len();
        for (name, field) in value.entries() {
            if let Some(inner) = site.properties.get(name).or(site.element.as_deref()) {
                self.path
                    .extend([if parent_end == 0 { "" } else { "." }, name]);
                self.visit(
                    inner,
                    shape.field(name),
                    field,
                    old.and_then(|old| old.get(name)),
                )?;
                self.path.truncate(parent_end);
            }
        }
        if let Some(inner) = &site.element {
            let old_items =
                self.pair(&site.list_keys, value.list(), old.map_or(&[], Json::list))?;
            for (index, (item, old_item)) in value.list().iter().zip(old_items).enumerate() {
                self.path.push_str(&format!("[{index}]"));
                self.visit(inner, shape.element(), item, old_item)?;
                self.path.truncate(parent_end);
            }
        }
        Ok(())
    }

    /// The old item that each item replaces.
    fn pair<'v>(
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

    /// Records an error if the rule does not hold. Unlike the other methods, it fails with any reason for doubt.
    fn apply(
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
        let old = old
            .filter(|_| rule.is_transition())
            .map(|old| shape.read(old, budget))
            .transpose()?;
        let subject = Subject {
            value: shape.read(value, budget)?,
            old,
        };
        if rule.holds(&subject, budget)? {
            return Ok(());
        }
        let error = rule.error(&self.path, &subject, budget);
        let bytes = error.len();
        self.errors.push(error);
        budget.spend(STEPS_PER_REMARK)?;
        budget.spend_bytes(bytes)
    }
}
