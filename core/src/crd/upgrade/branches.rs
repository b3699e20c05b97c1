//! Compares `oneOf` and its kin by what they admit of the objects that the old schema could hold.

use serde_json::{Map, Value};

use crate::crd::schema::pruning::Node;
use crate::model::json::Json;

/// The keywords that hold other schemas.
pub const KEYWORDS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];

/// Whether the keyword of the `new` node says of old objects what that of the `old` one did. The order of
/// branches does not count, and nor does a field that no old object can have.
pub fn admit_the_same(keyword: &str, old: &Value, new: &Value) -> bool {
    let simplified = |node: &Value| {
        let only = Map::from_iter(
            node.get(keyword)
                .map(|value| (keyword.to_owned(), value.clone())),
        );
        simplify(&only.into(), old, new)
    };
    simplified(old) == simplified(new)
}

/// A branch in a form that can be compared, or `None` if no old object fits it.
fn simplify(branch: &Value, old: &Value, new: &Value) -> Option<Value> {
    let is_absent = |name: &str| {
        Node::of(old).field(name).is_none() && new["properties"][name]["default"].is_null()
    };
    let mut simple = Map::new();
    for (keyword, value) in branch.entries() {
        let value = match keyword.as_str() {
            "required" if value.list().iter().any(|name| is_absent(name.text())) => return None,
            "required" => sorted(value.list().to_vec()),
            "allOf" => sorted(
                value
                    .list()
                    .iter()
                    .map(|inner| simplify(inner, old, new))
                    .collect::<Option<_>>()?,
            ),
            "anyOf" | "oneOf" => {
                let possible = Vec::from_iter(
                    value
                        .list()
                        .iter()
                        .filter_map(|inner| simplify(inner, old, new)),
                );
                if possible.is_empty() {
                    return None;
                }
                sorted(possible)
            }
            "not" => match simplify(value, old, new) {
                Some(inner) => inner,
                None => continue,
            },
            "properties" => {
                let present = value.entries().filter(|(name, _)| !is_absent(name));
                present
                    .map(|(name, field)| (name.clone(), field.clone()))
                    .collect()
            }
            _ => value.clone(),
        };
        simple.insert(keyword.clone(), value);
    }
    Some(simple.into())
}

fn sorted(mut values: Vec<Value>) -> Value {
    values.sort_by_cached_key(Value::to_string);
    values.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_choice_counts_only_if_an_old_object_could_make_it() {
        let none_of = |names: &str| format!("{{not: {{anyOf: [{names}]}}}}");
        let [a, b, c] = ["a", "b", "c"].map(|name| format!("{{required: [{name}]}}"));
        for (old, new, new_field, expected) in [
            (format!("{a}, {b}"), format!("{b}, {a}"), "{}", true),
            (format!("{a}, {b}"), format!("{a}, {c}, {b}"), "{}", true),
            (
                format!("{a}, {b}"),
                format!("{a}, {c}, {b}"),
                "{default: 1}",
                false,
            ),
            (a.clone(), format!("{a}, {b}"), "{}", false),
            (format!("{a}, {b}"), format!("{a}, {c}"), "{}", false),
            (
                format!("{}, {a}", none_of(&a)),
                format!("{}, {a}, {c}", none_of(&format!("{a}, {c}"))),
                "{}",
                true,
            ),
        ] {
            let before =
                json!({"properties": {"a": {}, "b": {}}, "oneOf": yaml(&format!("[{old}]"))});
            let after = json!({"properties": {"a": {}, "b": {}, "c": yaml(new_field)}, "oneOf": yaml(&format!("[{new}]"))});
            assert_eq!(
                admit_the_same("oneOf", &before, &after),
                expected,
                "{old} to {new}"
            );
        }
    }
}
