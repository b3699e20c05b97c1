//! The places at which two values differ.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::json::{Json, join, same};

/// One place at which two values differ.
#[derive(Debug, PartialEq)]
pub struct Change {
    /// Where it is, such as `spec.ports[0].name`.
    pub path: String,
    /// The old value, or null if there was none.
    pub from: Value,
    /// The new value, or null if there is none.
    pub to: Value,
}

/// Lists the changes from `before` to `after`, each at its narrowest path. If a whole object comes
/// or goes, each of its top-level fields is one change.
pub fn between(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare_fields(before, after, "", &mut changes);
    changes
}

fn compare_fields(before: &Value, after: &Value, path: &str, changes: &mut Vec<Change>) {
    let entries = before.entries().chain(after.entries());
    let keys: BTreeSet<_> = entries.map(|(key, _)| key).collect();
    for key in keys {
        compare(&before[key], &after[key], join(path, key), changes);
    }
}

fn compare(before: &Value, after: &Value, path: String, changes: &mut Vec<Change>) {
    match (before, after) {
        _ if same(before, after) => {}
        (Value::Object(_), Value::Object(_)) => compare_fields(before, after, &path, changes),
        (Value::Array(old), Value::Array(new)) if let Some(pairs) = pair_items(old, new) => {
            for (index, old, new) in pairs {
                compare(old, new, format!("{path}[{index}]"), changes);
            }
        }
        _ => changes.push(Change {
            path,
            from: before.clone(),
            to: after.clone(),
        }),
    }
}

/// An index, and the old and the new item to compare there. An item that is lacking is null.
type Pair<'a> = (usize, &'a Value, &'a Value);

/// Pairs the items of two lists by name if it can, or else by index if the lists are equally long.
fn pair_items<'a>(old: &'a [Value], new: &'a [Value]) -> Option<Vec<Pair<'a>>> {
    if let Some(pairs) = pair_by_name(old, new) {
        return Some(pairs);
    }
    if old.len() != new.len() {
        return None;
    }
    let pairs = old.iter().zip(new).enumerate();
    Some(pairs.map(|(index, (old, new))| (index, old, new)).collect())
}

/// Pairs items by name, provided that each has its own and those in both lists keep their order.
/// The removed items come last, at their old indexes.
fn pair_by_name<'a>(old: &'a [Value], new: &'a [Value]) -> Option<Vec<Pair<'a>>> {
    let old_indexes = indexes_by_name(old)?;
    let new_indexes = indexes_by_name(new)?;
    let old_index_of = |item: &Value| old_indexes.get(item["name"].text()).copied();
    if !new.iter().filter_map(old_index_of).is_sorted() {
        return None;
    }
    let mut pairs = Vec::new();
    for (index, item) in new.iter().enumerate() {
        match old_index_of(item) {
            Some(old_index) => pairs.push((index, &old[old_index], item)),
            None => pairs.push((index, &Value::Null, item)),
        }
    }
    for (index, item) in old.iter().enumerate() {
        if !new_indexes.contains_key(item["name"].text()) {
            pairs.push((index, item, &Value::Null));
        }
    }
    Some(pairs)
}

/// The index of each item by its name, or `None` if a name is lacking or repeated.
fn indexes_by_name(items: &[Value]) -> Option<HashMap<&str, usize>> {
    let mut indexes = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        let name = item["name"].as_str()?;
        if indexes.insert(name, index).is_some() {
            return None;
        }
    }
    Some(indexes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn each_change_has_its_narrowest_path() {
        for (before, after, expected) in [
            ("{a: {b: 1, c: 2}}", "{a: {b: 1, d: {e: 1}}}", "a.c a.d"),
            ("{a: [1, 2]}", "{a: [1, 3]}", "a[1]"),
            ("{a: [1, 2]}", "{a: [1]}", "a"),
            (
                "{a: [{name: x}, {name: z, v: 1}]}",
                "{a: [{name: z, v: 2}]}",
                "a[0].v a[0]",
            ),
            (
                "{a: [{name: x}, {name: z}]}",
                "{a: [{name: z}, {name: x}]}",
                "a[0].name a[1].name",
            ),
        ] {
            let paths = Vec::from_iter(
                between(&yaml(before), &yaml(after))
                    .into_iter()
                    .map(|change| change.path),
            );
            assert_eq!(paths.join(" "), expected);
        }
    }
}
