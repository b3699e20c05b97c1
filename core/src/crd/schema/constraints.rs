//! Checks a value against the validation keywords of its schema.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{EMBEDDED, LIST_KEYS, LIST_TYPE, declared_type, formats};
use crate::cel::pattern_matches;
use crate::crd::schema;
use crate::model::json::{Json, join, same};
use crate::model::problem::Sample;

/// An enum longer than this gets an index.
const MAX_UNINDEXED_ENUM: usize = 32;

/// Checks values against every keyword of one schema, except its CEL rules.
pub(in crate::crd) struct Constraints {
    /// The root of the schema.
    pub schema: Value,
    /// The strings of each long enum, by the address of its list in `schema`.
    enums: RefCell<HashMap<usize, HashSet<String>>>,
}

/// What is wrong with one value.
#[derive(Default)]
pub(in crate::crd) struct Violations {
    /// The keywords that the value breaks, each as `path: why`.
    pub errors: Vec<String>,
    /// A note for each pattern that could not be evaluated.
    pub unevaluated: BTreeSet<String>,
}

impl Violations {
    fn add(&mut self, path: &str, why: impl std::fmt::Display) {
        let place = if path.is_empty() { "the object" } else { path };
        self.errors
            .push(format!("{place}: {:.300}", why.to_string()));
    }

    /// Checks a count against a pair of keywords, such as `minItems` and `maxItems`.
    fn check_count(
        &mut self,
        schema: &Value,
        [min_keyword, max_keyword]: [&str; 2],
        count: usize,
        path: &str,
        noun: &str,
    ) {
        let count = count as u64;
        if let Some(min) = schema[min_keyword].as_u64()
            && count < min
        {
            self.add(
                path,
                format!("must have at least {min} {noun}, and has {count}"),
            );
        }
        if let Some(max) = schema[max_keyword].as_u64()
            && count > max
        {
            self.add(
                path,
                format!("must have at most {max} {noun}, and has {count}"),
            );
        }
    }
}

impl Constraints {
    /// Wraps a schema. Its long enums are indexed when they are first needed.
    pub fn new(schema: Value) -> Self {
        Self {
            schema,
            enums: RefCell::default(),
        }
    }

    /// Checks a value and everything in it.
    pub fn violations(&self, object: &Value) -> Violations {
        let mut found = Violations::default();
        self.check(&self.schema, object, "", &mut found);
        found
    }

    fn check(&self, schema: &Value, value: &Value, path: &str, found: &mut Violations) {
        if !schema.is_object() {
            return;
        }
        // Being nullable does not put null into an enum.
        if value.is_null()
            && schema["nullable"] == true
            && self.enum_allows(schema["enum"].list(), value)
        {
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
        if !self.enum_allows(schema["enum"].list(), value) {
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
            // The server checks a null no further.
            Value::Null => return,
            Value::Bool(_) => {}
        }
        self.check_branches(schema, value, path, found);
    }

    fn enum_allows(&self, choices: &[Value], value: &Value) -> bool {
        let text = match value {
            Value::String(text) if choices.len() > MAX_UNINDEXED_ENUM => text,
            _ => return choices.is_empty() || choices.iter().any(|choice| same(choice, value)),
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

    fn check_list(&self, schema: &Value, items: &[Value], path: &str, found: &mut Violations) {
        found.check_count(schema, ["minItems", "maxItems"], items.len(), path, "items");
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
            if let Some(identity) = identity
                && !seen.insert(identity)
            {
                found.add(&path, schema::DUPLICATE_ENTRY);
            }
            self.check(&schema["items"], item, &path, found);
        }
    }

    fn check_object(&self, schema: &Value, object: &Value, path: &str, found: &mut Violations) {
        found.check_count(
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
            for key in ["apiVersion", "kind"] {
                if object[key].text().is_empty() {
                    found.add(&join(path, key), "is required in an embedded resource");
                }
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

    /// Checks `allOf`, `anyOf`, `oneOf` and `not`.
    fn check_branches(&self, schema: &Value, value: &Value, path: &str, found: &mut Violations) {
        for branch in schema["allOf"].list() {
            self.check(branch, value, path, found);
        }
        let any_of = schema["anyOf"].list();
        let one_of = schema["oneOf"].list();
        let not = match schema.get("not") {
            Some(not) if !not.is_null_or_empty() => std::slice::from_ref(not),
            _ => &[],
        };
        // A format errs towards accepting, so too many branches may seem to fit.
        let at_most = |limit: usize, branches: &[Value]| {
            let may_err = branches.iter().any(has_format);
            if may_err { usize::MAX } else { limit }
        };
        for (branches, wanted, why) in [
            (
                any_of,
                1..=usize::MAX,
                "must fit at least one schema of anyOf",
            ),
            (
                one_of,
                1..=at_most(1, one_of),
                "must fit exactly one schema of oneOf",
            ),
            (not, 0..=at_most(0, not), "must not fit the schema of `not`"),
        ] {
            if branches.is_empty() {
                continue;
            }
            let mut tried = Violations::default();
            let mut fitting = 0;
            for branch in branches {
                tried.errors.clear();
                self.check(branch, value, path, &mut tried);
                if tried.errors.is_empty() {
                    fitting += 1;
                }
            }
            if !wanted.contains(&fitting) && tried.unevaluated.is_empty() {
                found.add(path, why);
            }
            found.unevaluated.append(&mut tried.unevaluated);
        }
    }
}

/// Whether a format is asked for anywhere in this part of a schema.
fn has_format(schema: &Value) -> bool {
    let inner = schema
        .entries()
        .map(|(_, inner)| inner)
        .chain(schema.list());
    schema["format"].is_string() || inner.into_iter().any(has_format)
}

fn check_text(schema: &Value, text: &str, path: &str, found: &mut Violations) {
    found.check_count(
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
            found.unevaluated.insert(format!(
                "the pattern {pattern:.200} cannot be evaluated here"
            ));
        }
    }
}

/// Compares a number with a `minimum` or `maximum`. Returns none if the bound is not a number.
fn compare_to_bound(number: &Value, bound: &Value) -> Option<Ordering> {
    let float_bound = bound.as_f64()?;
    match number.as_i64() {
        // For an integer, the server cuts off the bound's fraction.
        Some(integer) => Some(integer.cmp(&bound.as_i64().unwrap_or(float_bound as i64))),
        None => number.as_f64()?.partial_cmp(&float_bound),
    }
}

fn check_number(schema: &Value, number: &Value, path: &str, found: &mut Violations) {
    use std::cmp::Ordering::{Equal, Greater, Less};
    for (bound, exclusive, beyond, [or_equal, strictly]) in [
        ("minimum", "exclusiveMinimum", Less, ["at least", "above"]),
        ("maximum", "exclusiveMaximum", Greater, ["at most", "below"]),
    ] {
        let bound = &schema[bound];
        let is_exclusive = schema[exclusive] == true;
        let order = compare_to_bound(number, bound);
        if order == Some(beyond) || is_exclusive && order == Some(Equal) {
            let relation = if is_exclusive { strictly } else { or_equal };
            found.add(path, format!("must be {relation} {bound}, and is {number}"));
        }
    }
    // Only the server's release decides whether this is a fault.
    let format = schema["format"].text();
    if !formats::has_room_for(format, number) {
        found.unevaluated.insert(format!(
            "{path} does not fit its format {format}, which Kubernetes enforces from 1.36"
        ));
    }
    // The server compares fractions with a tolerance.
    if let Some(factor) = schema["multipleOf"].as_i64().filter(|factor| *factor > 0)
        && number.as_i64().is_some_and(|number| number % factor != 0)
    {
        found.add(path, format!("must be a multiple of {factor}"));
    }
}
