//! Seeded structural schemas, edits to them, and values that fit them.

use fastrand::Rng;

use super::{Value, json, with};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const KEYS: [&str; 3] = ["a", "b", "c"];

pub fn random(rng: &mut Rng, depth: u8) -> Value {
    let mut schema = match rng.u8(if depth == 0 { 0..6 } else { 3..16 }) {
        0 => json!({"type": "string"}),
        1 => json!({"type": "integer"}),
        2 => json!({"type": "number"}),
        3 => json!({"x-kubernetes-int-or-string": true}),
        4 => json!({PRESERVE: true}),
        5 => json!({"type": "object"}),
        6..9 => json!({"type": "array", "items": random(rng, depth - 1)}),
        9 => json!({"type": "object", "additionalProperties": random(rng, depth - 1)}),
        10 => json!({"type": "object", "additionalProperties": true}),
        _ => {
            json!({"type": "object", "properties": KEYS[..rng.usize(1..=3)].iter().map(|key| (*key, random(rng, depth - 1))).collect::<Value>()})
        }
    };
    if matches!(schema["type"].as_str(), Some("object" | "array")) && rng.u8(..3) == 0 {
        schema[PRESERVE] = true.into();
    }
    if schema["properties"].is_object() && rng.u8(..3) == 0 {
        schema[EMBEDDED] = true.into();
    }
    if schema["type"] == "string" && rng.bool() {
        schema["default"] = "default".into();
    }
    if rng.u8(..4) == 0 {
        schema["nullable"] = true.into();
    }
    schema
}

/// Changes one node. The result need not be a schema that the server takes.
pub fn edit(schema: &mut Value, rng: &mut Rng) {
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| format!("/properties/{key}"));
    let others = ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| schema[key].is_object())
        .map(|key| format!("/{key}"));
    if let Some(child) = rng
        .choice(Vec::from_iter(fields.chain(others)))
        .filter(|_| rng.u8(..5) < 2)
    {
        return edit(schema.pointer_mut(&child).unwrap(), rng);
    }
    let toggled = |key: &str| json!({key: schema[key].is_null().then_some(true)});
    let key = KEYS[rng.usize(..3)];
    let patch = match rng.u8(..11) {
        0 | 1 => toggled(PRESERVE),
        2 => toggled(EMBEDDED),
        3 => toggled("nullable"),
        4 => json!({PRESERVE: null, "additionalProperties": true}),
        5 => json!({"additionalProperties": null, PRESERVE: rng.bool().then_some(true)}),
        6 => json!({"properties": {key: null}}),
        7 => json!({"properties": {key: random(rng, 0)}}),
        8 => json!({"default": schema["default"].is_null().then_some("gained")}),
        _ => return *schema = random(rng, 1),
    };
    *schema = with(schema.take(), patch);
}

/// It holds more than the schema keeps, and never a default.
pub fn value(schema: &Value, rng: &mut Rng) -> Value {
    let anything = |rng: &mut Rng| {
        rng.choice([
            json!("x"),
            json!(1),
            json!({"a": 1, "z": {"b": 2}}),
            json!([{"c": "x"}]),
        ])
        .unwrap()
    };
    match schema["type"].as_str() {
        _ if schema["nullable"] == true && rng.u8(..4) == 0 => Value::Null,
        Some("string") => "x".into(),
        Some("integer") => 1.into(),
        Some("number") => rng.choice([json!(1), json!(1.5)]).unwrap(),
        Some("array") => (0..rng.usize(..3))
            .map(|_| value(&schema["items"], rng))
            .collect(),
        Some("object") => {
            let mut object = json!({});
            for key in KEYS.into_iter().chain(["z"]) {
                let declared = schema["properties"].get(key).or(schema
                    .get("additionalProperties")
                    .filter(|one| one.is_object()));
                if rng.u8(..4) > 0 {
                    object[key] = declared
                        .map(|declared| value(declared, rng))
                        .unwrap_or_else(|| anything(rng));
                }
            }
            if schema[EMBEDDED] == true
                || schema[PRESERVE] == true
                    && schema["additionalProperties"].is_null()
                    && rng.bool()
            {
                let metadata = json!({"name": "n", "odd": (schema[EMBEDDED] != true && rng.bool()).then_some(1)});
                object["apiVersion"] = "v1".into();
                object["kind"] = "K".into();
                object["metadata"] = with(json!({}), metadata);
            }
            object
        }
        _ if schema[PRESERVE] == true => anything(rng),
        _ => rng.choice([json!(1), json!("x")]).unwrap(),
    }
}
