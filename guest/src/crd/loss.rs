//! Which of an object's values another schema cannot hold.

use std::collections::BTreeSet;

use serde_json::Value;

use super::schema::{self, apply_defaults, fits_type, keeps_unknown};
use crate::json::{join, same};

/// The fields, with `[*]` for any item, whose values `new` would prune or could not represent.
pub fn lost_fields(object: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut lost = BTreeSet::new();
    walk(object, old, new, "", false, &mut lost);
    lost
}

fn walk(value: &Value, old: &Value, new: &Value, path: &str, open_list: bool, lost: &mut BTreeSet<String>) {
    if !fits_type(new, value) {
        // A value that did not fit before is no fault of the upgrade.
        if fits_type(old, value) && !is_default(value, old) {
            lost.insert(path.into());
        }
        return;
    }
    let open = open_list || keeps_unknown(new);
    match value {
        Value::Object(map) => {
            for (key, child) in map.iter().filter(|(key, _)| !schema::is_implicit(new, path, key)) {
                let before = schema::field(old, key).unwrap_or(&Value::Null);
                let declared = [old, new].iter().any(|schema| schema["properties"].get(key).is_some());
                // The keys of a map are data, and there may be no end to them.
                let path = join(path, if declared || before.is_null() { key } else { "*" });
                match schema::field(new, key) {
                    Some(after) => walk(child, before, after, &path, false, lost),
                    None if open || is_default(child, before) => {}
                    None => drop(lost.insert(path)),
                }
            }
        }
        Value::Array(items) if new["items"].is_object() => {
            items.iter().for_each(|item| walk(item, &old["items"], &new["items"], &format!("{path}[*]"), open, lost));
        }
        _ => {}
    }
}

/// Whether the server would have put this value here by itself.
fn is_default(value: &Value, schema: &Value) -> bool {
    let mut default = schema["default"].clone();
    apply_defaults(schema, &mut default);
    value.is_null() || same(value, &default)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    #[test]
    fn finds_values_that_would_go() {
        let with = |field: &str| format!("{{type: object, properties: {{a: {field}}}}}");
        let list = |item: &str| format!("{{type: array, items: {item}}}");
        let (text, bare) = (with("{type: string, default: x}"), "{type: object}".to_owned());
        let open = "{type: object, x-kubernetes-preserve-unknown-fields: true}".to_owned();
        let nested = with("{type: object, default: {}, properties: {b: {type: integer, default: 1}}}");
        for (old, new, spec, expected) in [
            (&text, &bare, "{a: z}", &["spec.a"][..]),
            (&text, &bare, "{a: x}", &[]),
            (&text, &open, "{a: z}", &[]),
            (&nested, &bare, "{a: {b: 1}}", &[]),
            (&nested, &bare, "{a: {b: 2}}", &["spec.a"]),
            (&open, &text, "{a: z, b: 1}", &["spec.b"]),
            (&text, &with("{type: integer}"), "{a: z}", &["spec.a"]),
            (&with("{type: number}"), &with("{type: integer}"), "{a: 1}", &[]),
            (&list(&text), &list(&bare), "[{}, {a: z}, {a: w}]", &["spec[*].a"]),
        ] {
            let object = serde_json::json!({"kind": "K", "spec": yaml(spec)});
            let lost = lost_fields(&object, &spec_schema(yaml(old)), &spec_schema(yaml(new)));
            assert_eq!(Vec::from_iter(&lost), expected, "{old} {new} {spec}");
        }
    }
}
