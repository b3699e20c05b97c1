//! Follows each value of an object through a conversion webhook, which may rename, move, split or
//! join fields. A value is accounted for if it turns up somewhere new.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::loss::is_default;
use crate::crd::schema;
use crate::model::json::{Json, join, same};

/// A string, number or boolean that one side has and the other lacks.
struct Leaf {
    /// Its field as a message names it: the outermost one that the other side lacks.
    field: String,
    /// Its value, in lower case.
    text: String,
}

/// The fields of `before` whose values are nowhere in `converted`. Each new value stands for only one
/// old one, and a default of the schemas `from` and `to` stands for none.
pub fn unaccounted_fields(
    before: &Value,
    converted: &Value,
    from: &Value,
    to: &Value,
) -> BTreeSet<String> {
    let gone = differences(before, converted, from).leaves;
    let Differences { leaves, map_keys } = differences(converted, before, to);
    let mut new = count(leaves.into_iter().map(|leaf| leaf.text).chain(map_keys));

    let mut unmatched = Vec::new();
    for leaf in gone {
        if !leaf.text.is_empty() && !take(&mut new, &leaf.text) {
            unmatched.push(leaf);
        }
    }
    let new = Vec::from_iter(
        new.iter()
            .flat_map(|(text, times)| std::iter::repeat_n(words_of(text), *times)),
    );
    let (unmatched, new) = match_splits(unmatched, new);
    match_joins(unmatched, new)
        .into_iter()
        .map(|leaf| leaf.field)
        .collect()
}

/// A value as its words.
type Words = Vec<String>;

/// Matches each old value that has been cut into new ones, and returns what is left of both.
fn match_splits(mut gone: Vec<Leaf>, new: Vec<Words>) -> (Vec<Leaf>, Vec<Words>) {
    let mut parts = count(new.into_iter());
    gone.retain(|leaf| !assemble(&words_of(&leaf.text), &mut parts));
    let left = parts
        .into_iter()
        .flat_map(|(words, times)| std::iter::repeat_n(words, times));
    (gone, left.collect())
}

/// Matches each new value that is made of old ones, and returns the old ones that are left.
fn match_joins(mut gone: Vec<Leaf>, mut new: Vec<Words>) -> Vec<Leaf> {
    let mut parts = count(gone.iter().map(|leaf| words_of(&leaf.text)));
    new.sort();
    for whole in new {
        assemble(&whole, &mut parts);
    }
    gone.retain(|leaf| take(&mut parts, &words_of(&leaf.text)));
    gone
}

/// Uses up the parts that make all of `whole`, and returns whether there were such. A number's unit, as
/// in `30s`, needs no part.
fn assemble(whole: &[String], parts: &mut HashMap<Words, usize>) -> bool {
    const LONGEST_PART: usize = 16;
    const UNITS: [&str; 9] = ["ms", "s", "m", "h", "d", "ki", "mi", "gi", "ti"];
    let mut used = Vec::new();
    let mut rest = whole;
    while !rest.is_empty() {
        // One part that is the whole differs from it by signs, such as a minus, which are not to be lost.
        let longest = rest.len().min(LONGEST_PART).min(whole.len() - 1);
        if let Some(length) = (1..=longest)
            .rev()
            .find(|length| take(parts, &rest[..*length].to_vec()))
        {
            used.push(rest[..length].to_vec());
            rest = &rest[length..];
        } else if !used.is_empty() && UNITS.contains(&rest[0].as_str()) {
            rest = &rest[1..];
        } else {
            for part in used {
                *parts.entry(part).or_default() += 1;
            }
            return false;
        }
    }
    !used.is_empty()
}

fn count<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// Uses up one of `item`, and returns whether there was one left.
fn take<T: Eq + std::hash::Hash>(counts: &mut HashMap<T, usize>, item: &T) -> bool {
    let Some(left @ 1..) = counts.get_mut(item) else {
        return false;
    };
    *left -= 1;
    true
}

/// Splits text into words. A number and its unit, as in `30s`, are two.
fn words_of(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()) {
        let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &word[..word.len() - unit.len()];
        words.extend(
            [number, unit]
                .into_iter()
                .filter(|part| !part.is_empty())
                .map(str::to_owned),
        );
    }
    words
}

/// What one object has and another lacks.
#[derive(Default)]
struct Differences {
    leaves: Vec<Leaf>,
    /// The keys that are data, as where a list of named items has become a map.
    map_keys: Vec<String>,
}

fn differences(object: &Value, other: &Value, schema: &Value) -> Differences {
    let mut found = Differences::default();
    for (key, value) in object.entries() {
        if key == "metadata" {
            // A webhook can change nothing else there.
            for map in ["annotations", "labels"] {
                let path = join(key, map);
                found.walk(&value[map], other[key].get(map), &Value::Null, &path, None);
            }
        } else if key != "apiVersion" {
            found.walk(
                value,
                other.get(key),
                schema::field(schema, key).unwrap_or(&Value::Null),
                key,
                None,
            );
        }
    }
    found
}

impl Differences {
    /// `lacking` is the outermost field around this one that the other side lacks.
    fn walk(
        &mut self,
        value: &Value,
        other: Option<&Value>,
        schema: &Value,
        path: &str,
        lacking: Option<&str>,
    ) {
        if is_default(value, schema) || other.is_some_and(|other| same(value, other)) {
            return;
        }
        let lacking = if other.is_none() {
            lacking.or(Some(path))
        } else {
            lacking
        };
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                for (key, field) in fields {
                    let counterpart = other.and_then(|other| other.get(key));
                    let is_map_key = schema["additionalProperties"].is_object();
                    if is_map_key && counterpart.is_none() {
                        self.map_keys.push(key.to_lowercase());
                    }
                    let path = join(path, if is_map_key { "*" } else { key });
                    self.walk(
                        field,
                        counterpart,
                        schema::field(schema, key).unwrap_or(&Value::Null),
                        &path,
                        lacking,
                    );
                }
            }
            Value::Array(items) => {
                let path = format!("{path}[*]");
                for (index, item) in items.iter().enumerate() {
                    self.walk(
                        item,
                        other.and_then(|other| other.get(index)),
                        &schema["items"],
                        &path,
                        lacking,
                    );
                }
            }
            // A webhook may keep what a version lacks as JSON in an annotation.
            Value::String(text)
                if path.starts_with("metadata.")
                    && let Ok(kept @ Value::Object(_)) = serde_json::from_str(text) =>
            {
                self.walk(&kept, None, &Value::Null, path, lacking);
            }
            scalar => {
                let text = scalar
                    .as_str()
                    .map_or_else(|| scalar.to_string(), str::to_owned);
                self.leaves.push(Leaf {
                    field: lacking.unwrap_or(path).into(),
                    text: text.to_lowercase(),
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn each_value_that_goes_must_turn_up_again() {
        let to = spec_schema(yaml(
            "properties: {mode: {default: red}, byName: {additionalProperties: {}}}",
        ));
        for (before, converted, expected) in [
            ("{size: 1}", "spec: {count: 1}", ""),
            ("{size: 1}", "spec: {size: '1'}", ""),
            ("{size: 1, color: red}", "spec: {count: 1}", "spec.color"),
            ("{size: 1, limit: 1}", "spec: {count: 1}", "spec.size"),
            ("{color: red}", "spec: {other: blue}", "spec.color"),
            ("{color: red}", "spec: {mode: red}", "spec.color"),
            ("{host: db, port: 80}", "spec: {address: 'db:80'}", ""),
            ("{address: 'db:80'}", "spec: {host: db, port: 80}", ""),
            ("{address: 'db:80'}", "spec: {host: db}", "spec.address"),
            ("{size: 3}", "spec: {image: 'app:1.2.3'}", "spec.size"),
            ("{size: -5}", "spec: {count: 5}", "spec.size"),
            ("{seconds: 30}", "spec: {timeout: 30s}", ""),
            ("{items: [{name: a, v: 1}]}", "spec: {byName: {a: 1}}", ""),
            ("{tags: [a, b]}", "spec: {tag: a}", "spec.tags"),
            ("{hosts: '*'}", "spec: {}", "spec.hosts"),
            (
                "{color: red}",
                "{spec: {}, metadata: {annotations: {old: '{\"color\":\"red\"}'}}}",
                "",
            ),
            (
                "{color: red}",
                "{spec: {}, metadata: {annotations: {converted: 'yes'}}}",
                "spec.color",
            ),
        ] {
            let before = yaml(&format!("spec: {before}"));
            let fields = unaccounted_fields(&before, &yaml(converted), &Value::Null, &to);
            assert_eq!(
                Vec::from_iter(fields).join(" "),
                expected,
                "{before} {converted}"
            );
        }
    }
}
