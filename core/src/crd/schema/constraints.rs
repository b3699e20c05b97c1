//! Holds a value against the validation keywords of its schema.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{EMBEDDED, LIST_KEYS, LIST_TYPE, declared_type, formats};
use crate::cel::pattern_matches;
use crate::crd::schema;
use crate::model::json::{Json, join, same};
use crate::model::problem::Sample;

/// An enum longer than this gets an index.
const MOST_SEARCHED: usize = 32;

pub(in crate::crd) struct Constraints {
    pub schema: Value,
    /// The strings of each long enum, by the address of its list in `schema`.
    enums: RefCell<HashMap<usize, HashSet<String>>>,
}

#[derive(Default)]
pub(in crate::crd) struct Breaches {
    pub errors: Vec<String>,
    pub doubts: BTreeSet<String>,
}

impl Breaches {
    fn add(&mut self, path: &str, why: impl std::fmt::Display) {
        self.errors.push(format!(
            "{}: {:.300}",
            if path.is_empty() { "the object" } else { path },
            why.to_string()
        ));
    }

    fn count(
        &mut self,
        schema: &Value,
        [least, most]: [&str; 2],
        count: usize,
        path: &str,
        noun: &str,
    ) {
        if let Some(least) = schema[least]
            .as_u64()
            .filter(|least| (count as u64) < *least)
        {
            self.add(
                path,
                format!("must have at least {least} {noun}, and has {count}"),
            );
        }
        if let Some(most) = schema[most].as_u64().filter(|most| count as u64 > *most) {
            self.add(
                path,
                format!("must have at most {most} {noun}, and has {count}"),
            );
        }
    }
}

impl Constraints {
    pub fn new(schema: Value) -> Self {
        Self {
            schema,
            enums: RefCell::default(),
        }
    }

    pub fn breaches(&self, object: &Value) -> Breaches {
        let mut found = Breaches::default();
        self.check(&self.schema, object, "", &mut found);
        found
    }

    fn check(&self, schema: &Value, value: &Value, path: &str, found: &mut Breaches) {
        if !schema.is_object() || value.is_null() && schema["nullable"] == true {
            return;
        }
        let is_large_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0)
            && declared_type(schema).starts_with("int");
        if !schema::fits_type(schema, value) && !is_large_integer {
            return found.add(
                path,
                format!(
                    "must be of type {}, and is {}",
                    declared_type(schema),
                    schema::type_of(value)
                ),
            );
        }
        if !self.allows(schema["enum"].list(), value) {
            found.add(
                path,
                format!(
                    "must be one of {}",
                    Sample::from_iter(schema["enum"].list())
                ),
            );
        }
        match value {
            Value::String(text) => check_text(schema, text, path, found),
            Value::Number(_) => check_number(schema, value, path, found),
            Value::Array(items) => self.check_list(schema, items, path, found),
            Value::Object(_) => self.check_object(schema, value, path, found),
            // The server holds a null against nothing more.
            Value::Null => return,
            Value::Bool(_) => {}
        }
        self.check_branches(schema, value, path, found);
    }

    fn allows(&self, choices: &[Value], value: &Value) -> bool {
        let Some(text) = value.as_str().filter(|_| choices.len() > MOST_SEARCHED) else {
            return choices.is_empty() || choices.iter().any(|choice| same(choice, value));
        };
        let index = || {
            choices
                .iter()
                .filter_map(|choice| choice.as_str().map(Into::into))
                .collect()
        };
        self.enums
            .borrow_mut()
            .entry(choices.as_ptr().addr())
            .or_insert_with(index)
            .contains(text)
    }

    fn check_list(&self, schema: &Value, items: &[Value], path: &str, found: &mut Breaches) {
        found.count(schema, ["minItems", "maxItems"], items.len(), path, "items");
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let path = format!("{path}[{index}]");
            let identity = match schema[LIST_TYPE].text() {
                "set" => Some(vec![item]),
                "map" => Some(
                    schema[LIST_KEYS]
                        .list()
                        .iter()
                        .map(|key| &item[key.text()])
                        .collect(),
                ),
                _ => None,
            };
            if identity.is_some_and(|identity| !seen.insert(identity)) {
                found.add(&path, "is a duplicate entry");
            }
            self.check(&schema["items"], item, &path, found);
        }
    }

    fn check_object(&self, schema: &Value, object: &Value, path: &str, found: &mut Breaches) {
        found.count(
            schema,
            ["minProperties", "maxProperties"],
            object.entries().count(),
            path,
            "fields",
        );
        let missing = schema["required"]
            .list()
            .iter()
            .map(Json::text)
            .filter(|key| object.get(key).is_none());
        for key in BTreeSet::from_iter(missing) {
            found.add(&join(path, key), "is required");
        }
        if schema[EMBEDDED] == true {
            for key in ["apiVersion", "kind"]
                .into_iter()
                .filter(|key| object[key].text() == "")
            {
                found.add(&join(path, key), "is required in an embedded resource");
            }
            if object["kind"].text() != "" && !formats::is_kind(object["kind"].text()) {
                found.add(&join(path, "kind"), "is not a valid kind");
            }
        }
        for (key, child) in object.entries() {
            match schema::field(schema, key) {
                Some(field) => self.check(field, child, &join(path, key), found),
                None if schema["additionalProperties"] == false => {
                    found.add(&join(path, key), "is forbidden")
                }
                None => {}
            }
        }
    }

    fn check_branches(&self, schema: &Value, value: &Value, path: &str, found: &mut Breaches) {
        schema["allOf"]
            .list()
            .iter()
            .for_each(|branch| self.check(branch, value, path, found));
        let not = schema
            .get("not")
            .filter(|not| !not.is_hollow())
            .map_or(&[][..], std::slice::from_ref);
        // A format errs towards accepting, so too many may seem to fit.
        let has_format =
            |branches: &[Value]| branches.iter().any(|branch| branch["format"].is_string());
        let most = |branches, most| {
            if has_format(branches) {
                usize::MAX
            } else {
                most
            }
        };
        for (branches, wanted, why) in [
            (
                schema["anyOf"].list(),
                1..=usize::MAX,
                "must fit at least one schema of anyOf",
            ),
            (
                schema["oneOf"].list(),
                1..=most(schema["oneOf"].list(), 1),
                "must fit exactly one schema of oneOf",
            ),
            (not, 0..=most(not, 0), "must not fit the schema of `not`"),
        ] {
            let mut tried = Breaches::default();
            let fits = |branch: &&Value| {
                tried.errors.clear();
                self.check(branch, value, path, &mut tried);
                tried.errors.is_empty()
            };
            if !branches.is_empty()
                && !wanted.contains(&branches.iter().filter(fits).count())
                && tried.doubts.is_empty()
            {
                found.add(path, why);
            }
            found.doubts.append(&mut tried.doubts);
        }
    }
}

fn check_text(schema: &Value, text: &str, path: &str, found: &mut Breaches) {
    found.count(
        schema,
        ["minLength", "maxLength"],
        text.chars().count(),
        path,
        "characters",
    );
    if !formats::accepts(schema["format"].text(), text) {
        found.add(path, format!("is not a valid {}", schema["format"].text()));
    }
    let Some(pattern) = schema["pattern"].as_str() else {
        return;
    };
    match pattern_matches(pattern, text) {
        Ok(true) => {}
        Ok(false) => found.add(path, format!("must match the pattern {pattern}")),
        Err(_) => {
            _ = found.doubts.insert(format!(
                "the pattern {pattern:.200} cannot be evaluated here"
            ))
        }
    }
}

fn check_number(schema: &Value, number: &Value, path: &str, found: &mut Breaches) {
    use std::cmp::Ordering::{Equal, Greater, Less};
    for (bound, exclusive, beyond, words) in [
        ("minimum", "exclusiveMinimum", Less, ["at least", "above"]),
        ("maximum", "exclusiveMaximum", Greater, ["at most", "below"]),
    ] {
        let (bound, is_exclusive) = (&schema[bound], schema[exclusive] == true);
        // For an integer, the server cuts off the bound's fraction.
        let order = match number.as_i64() {
            Some(number) => bound
                .as_f64()
                .map(|float| number.cmp(&bound.as_i64().unwrap_or(float as i64))),
            None => number
                .as_f64()
                .zip(bound.as_f64())
                .and_then(|(number, bound)| number.partial_cmp(&bound)),
        };
        if order == Some(beyond) || is_exclusive && order == Some(Equal) {
            found.add(
                path,
                format!(
                    "must be {} {bound}, and is {number}",
                    words[usize::from(is_exclusive)]
                ),
            );
        }
    }
    // The server compares fractions with a tolerance.
    if let Some(factor) = schema["multipleOf"].as_i64().filter(|factor| *factor > 0)
        && number.as_i64().is_some_and(|number| number % factor != 0)
    {
        found.add(path, format!("must be a multiple of {factor}"));
    }
}
