//! The places at which two values differ.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::json::{Json, join, same};

#[derive(Debug, PartialEq)]
pub struct Change {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

/// Of an object that comes or goes, each top-level field is one change.
pub fn between(before: &Value, after: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    fields(before, after, "", &mut changes);
    changes
}

fn fields(before: &Value, after: &Value, path: &str, changes: &mut Vec<Change>) {
    for key in BTreeSet::from_iter(before.entries().chain(after.entries()).map(|(key, _)| key)) {
        compare(&before[key], &after[key], join(path, key), changes);
    }
}

fn compare(before: &Value, after: &Value, path: String, changes: &mut Vec<Change>) {
    match (before, after) {
        _ if same(before, after) => {}
        (Value::Object(_), Value::Object(_)) => fields(before, after, &path, changes),
        (Value::Array(old), Value::Array(new)) if let Some(pairs) = pairs(old, new) => {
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

/// Items pair by name if they have names and keep their order, or else by place.
fn pairs<'a>(old: &'a [Value], new: &'a [Value]) -> Option<Vec<(usize, &'a Value, &'a Value)>> {
    let places = |items: &'a [Value]| {
        let places: HashMap<_, _> = items
            .iter()
            .zip(0..)
            .filter_map(|(item, place)| Some((item["name"].as_str()?, place)))
            .collect();
        Some(places).filter(|places: &HashMap<_, usize>| places.len() == items.len())
    };
    if let (Some(before), Some(after)) = (places(old), places(new))
        && new
            .iter()
            .filter_map(|item| before.get(item["name"].text()))
            .is_sorted()
    {
        let twin = |item: &Value| {
            before
                .get(item["name"].text())
                .map_or(&Value::Null, |place| &old[*place])
        };
        let gone = old
            .iter()
            .enumerate()
            .filter(|(_, item)| !after.contains_key(item["name"].text()));
        let kept = new
            .iter()
            .enumerate()
            .map(|(place, item)| (place, twin(item), item));
        return Some(
            kept.chain(gone.map(|(place, item)| (place, item, &Value::Null)))
                .collect(),
        );
    }
    (old.len() == new.len()).then(|| {
        old.iter()
            .zip(new)
            .enumerate()
            .map(|(place, (old, new))| (place, old, new))
            .collect()
    })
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
