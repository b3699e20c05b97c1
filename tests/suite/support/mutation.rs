//! Seeded edits to a JSON value.

use fastrand::Rng;

use super::{Value, json};

/// The pointer of every node below `root`.
fn pointers(value: &Value, root: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        _ => Vec::new(),
    };
    let below = |(key, child): (String, &Value)| {
        [
            vec![format!("{root}/{key}")],
            pointers(child, &format!("{root}/{key}")),
        ]
        .concat()
    };
    children.into_iter().flat_map(below).collect()
}

/// Removes, empties, changes, repeats, reorders or adds something, but never touches what names the object.
pub fn mutate(object: &mut Value, rng: &mut Rng) {
    let names_it = |pointer: &String| {
        [
            "/apiVersion",
            "/kind",
            "/metadata",
            "/metadata/name",
            "/metadata/namespace",
        ]
        .contains(&pointer.as_str())
    };
    let Some(pointer) = rng.choice(Vec::from_iter(
        pointers(object, "")
            .into_iter()
            .filter(|pointer| !names_it(pointer)),
    )) else {
        return;
    };
    if rng.u8(..4) == 0 {
        let remove =
            serde_json::from_value::<json_patch::Patch>(json!([{"op": "remove", "path": pointer}]))
                .unwrap();
        return json_patch::patch(object, &remove).unwrap();
    }
    let node = object.pointer_mut(&pointer).unwrap();
    match (rng.u8(..6), &mut *node) {
        (0, _) => {
            *node = rng
                .choice([
                    json!(null),
                    json!("text"),
                    json!(7),
                    json!(1.5),
                    json!(true),
                    json!([]),
                    json!({}),
                ])
                .unwrap()
        }
        (1, Value::Array(items)) => items.clear(),
        (2, Value::Array(items)) => items.extend(items.first().cloned()),
        (_, Value::Array(items)) => items.reverse(),
        (1, Value::Object(map)) => map.clear(),
        (_, Value::Object(map)) => drop(map.insert("extra".into(), "x".into())),
        (_, Value::Bool(truth)) => *truth = !*truth,
        (_, Value::Number(number)) => {
            *node = rng
                .choice([0, -1, number.as_i64().unwrap_or(1) + 1, 1000])
                .unwrap()
                .into()
        }
        (1, Value::String(text)) => text.clear(),
        (2, Value::String(text)) => *text = text.repeat(40),
        (3, Value::String(text)) => *text = text.to_uppercase() + " é",
        (_, Value::String(text)) => text.push('2'),
        (_, Value::Null) => {}
    }
}
