//! Judges a custom resource as the API server would, for when the server cannot yet.

use boon::{Compiler, Draft, ErrorKind, InstanceToken, SchemaIndex, Schemas, ValidationError};
use serde_json::{Map, Value, json};

use super::schema::{self, EMBEDDED, LIST_KEYS, LIST_TYPE};
use super::{formats, pruning};
use crate::cel::Rules;
use crate::json::{Json, join};

#[derive(Debug, Default)]
pub struct Verdict {
    /// The paths of fields that the schema does not declare.
    pub unknown: Vec<String>,
    pub errors: Vec<String>,
    /// Rules that could not be evaluated. They never reject an object.
    pub doubts: Vec<String>,
}

pub struct Validator {
    schema: Value,
    compiled: Option<(Schemas, SchemaIndex)>,
    rules: Option<Rules>,
    doubts: Vec<String>,
}

impl Validator {
    pub fn new(schema: Value) -> Self {
        let mut doubts = Vec::new();
        // Trying each pattern alone is slow, so it is done only once some pattern has failed.
        let compiled = compile(translate(&schema, &mut |_| true)).or_else(|| {
            compile(translate(&schema, &mut |pattern| {
                let usable = compile(json!({"pattern": pattern})).is_some();
                doubts.extend((!usable).then(|| format!("the pattern {pattern} cannot be evaluated here")));
                usable
            }))
        });
        doubts.extend(compiled.is_none().then(|| "the schema cannot be evaluated here".to_owned()));
        let rules = Rules::of(&schema);
        Self { schema, compiled, rules, doubts }
    }

    /// Prunes and defaults `object`, and judges it. `old` is the stored object that it would replace.
    pub fn admit(&self, object: &mut Value, old: Option<&Value>) -> Verdict {
        let unknown = pruning::decode(&self.schema, object);
        let mut verdict = Verdict { unknown, errors: Vec::new(), doubts: self.doubts.clone() };
        if !formats::is_subdomain(object["metadata"]["name"].text()) {
            verdict.errors.push("metadata.name: must be a lower-case DNS subdomain".into());
        }
        if let Some(error) = self.compiled.as_ref().and_then(|(schemas, root)| schemas.validate(object, *root).err()) {
            describe(&error, &mut verdict.errors);
        }
        extensions(&self.schema, object, "", &mut verdict.errors);
        // Like the server, run no rule on values of the wrong shape.
        if let Some(rules) = self.rules.as_ref().filter(|_| verdict.errors.is_empty()) {
            let judgement = rules.run(object, old);
            verdict.errors = judgement.errors;
            verdict.doubts.extend(judgement.doubts);
        }
        verdict
    }
}

fn compile(schema: Value) -> Option<(Schemas, SchemaIndex)> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V7);
    compiler.add_resource("urn:crd", schema).ok()?;
    let root = compiler.compile("urn:crd", &mut schemas).ok()?;
    Some((schemas, root))
}

/// OpenAPI's dialect to JSON Schema. Only known keywords pass, so a schema cannot refer to anything outside itself.
fn translate(schema: &Value, usable: &mut dyn FnMut(&str) -> bool) -> Value {
    let mut out = Map::new();
    for (keyword, value) in schema.entries().filter(|(_, value)| !value.is_hollow() && *value != "") {
        let (keyword, value) = match keyword.as_str() {
            "properties" => {
                ("properties", value.entries().map(|(key, field)| (key.clone(), translate(field, usable))).collect())
            }
            key @ ("items" | "additionalProperties" | "not") if value.is_object() => (key, translate(value, usable)),
            key @ ("allOf" | "anyOf" | "oneOf") => {
                (key, value.list().iter().map(|one| translate(one, usable)).collect())
            }
            "minimum" if schema["exclusiveMinimum"] == true => ("exclusiveMinimum", value.clone()),
            "maximum" if schema["exclusiveMaximum"] == true => ("exclusiveMaximum", value.clone()),
            "pattern" if usable(value.text()) => ("pattern", value.clone()),
            // The server compares fractions with a tolerance.
            "multipleOf" if value.is_i64() => ("multipleOf", value.clone()),
            // JSON Schema forbids the repeats that generators leave in these.
            key @ ("enum" | "required") => {
                let all = value.list();
                (
                    key,
                    all.iter()
                        .enumerate()
                        .filter(|(at, one)| !all[..*at].contains(one))
                        .map(|(_, one)| one.clone())
                        .collect(),
                )
            }
            key @ ("type" | "minimum" | "maximum" | "minLength" | "maxLength" | "minItems" | "maxItems"
            | "minProperties" | "maxProperties") => (key, value.clone()),
            _ => continue,
        };
        out.insert(keyword.into(), value);
    }
    if schema[schema::INT_OR_STRING] == true {
        out.insert("type".into(), json!(["integer", "string"]));
    }
    if schema["nullable"] == true { json!({"if": {"type": "null"}, "else": out}) } else { out.into() }
}

fn describe(error: &ValidationError, errors: &mut Vec<String>) {
    if !error.causes.is_empty() && !matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_)) {
        return error.causes.iter().for_each(|cause| describe(cause, errors));
    }
    let path = error.instance_location.tokens.iter().fold(String::new(), |path, token| match token {
        InstanceToken::Prop(key) => join(&path, key),
        InstanceToken::Item(index) => format!("{path}[{index}]"),
    });
    match &error.kind {
        ErrorKind::Required { want } => {
            errors.extend(want.iter().map(|key| format!("{}: is required", join(&path, key))))
        }
        kind => {
            errors.push(format!("{}: {:.300}", if path.is_empty() { "the object" } else { &path }, kind.to_string()))
        }
    }
}

/// What Kubernetes adds to JSON Schema: its own formats, list types and embedded resources.
fn extensions(schema: &Value, value: &Value, path: &str, errors: &mut Vec<String>) {
    match value {
        Value::String(text) if !formats::accepts(schema["format"].text(), text) => {
            errors.push(format!("{path}: is not a valid {}", schema["format"].text()));
        }
        Value::Object(map) => {
            let untyped =
                ["apiVersion", "kind"].into_iter().filter(|key| schema[EMBEDDED] == true && value[key].text() == "");
            errors.extend(untyped.map(|key| format!("{}: is required in an embedded resource", join(path, key))));
            if schema[EMBEDDED] == true && value["kind"].text() != "" && !formats::is_kind(value["kind"].text()) {
                errors.push(format!("{}: is not a valid kind", join(path, "kind")));
            }
            for (key, child) in map {
                schema::field(schema, key)
                    .into_iter()
                    .for_each(|field| extensions(field, child, &join(path, key), errors));
            }
        }
        Value::Array(items) => {
            let mut seen = std::collections::HashSet::new();
            for (index, item) in items.iter().enumerate() {
                let identity = match schema[LIST_TYPE].text() {
                    "set" => Some(item.clone()),
                    "map" => Some(schema[LIST_KEYS].list().iter().map(|key| item[key.text()].clone()).collect()),
                    _ => None,
                };
                if identity.is_some_and(|identity| !seen.insert(identity)) {
                    errors.push(format!("{path}[{index}]: is a duplicate entry"));
                }
                extensions(&schema["items"], item, &format!("{path}[{index}]"), errors);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{spec_schema, yaml};

    fn judge(schema: &str, spec: &str) -> Verdict {
        let mut object = json!({"metadata": {"name": "a"}, "spec": yaml(spec)});
        Validator::new(spec_schema(yaml(schema))).admit(&mut object, None)
    }

    #[test]
    fn each_rule_accepts_and_rejects() {
        let keyed = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k],
                      items: {type: object, properties: {k: {type: string, default: a}}}}";
        for (schema, good, bad) in [
            ("{type: integer}", "1", "1.5"),
            ("{type: integer, minimum: 1, exclusiveMinimum: true}", "2", "1"),
            ("{x-kubernetes-int-or-string: true}", "50%", "true"),
            ("{type: array, items: {type: string, nullable: true}}", "[null]", "[1]"),
            ("{type: string, enum: [a, a]}", "a", "b"),
            ("{type: string, pattern: '^\\d+$'}", "'12'", "x"),
            ("{type: string, format: date-time}", "2020-01-02T03:04:05Z", "2020-01-02"),
            ("{type: string, format: date-time}", "2020-01-02t03:04:05.6-07:00", "2020-01-02T03:04:05Z2"),
            ("{type: string, format: date-time}", "2020-01-02T23:59:59Z", "2020-01-02T24:00:00Z"),
            ("{type: object, required: [a], properties: {a: {type: string}}}", "{a: x}", "{a: null}"),
            (keyed, "[{}, {k: b}]", "[{}, {k: a}]"),
            ("{type: object, x-kubernetes-embedded-resource: true}", "{apiVersion: v1, kind: K}", "{kind: K}"),
            ("{type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}", "2", "3"),
        ] {
            assert_eq!(judge(schema, good).errors, [""; 0], "{schema}");
            let errors = judge(schema, bad).errors;
            assert!(errors.len() == 1 && errors[0].starts_with("spec"), "{schema}: {errors:?}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_evaluated_is_only_a_doubt() {
        for schema in
            ["{type: string, pattern: '\\Qa'}", "{type: string, x-kubernetes-validations: [{rule: self.novel()}]}"]
        {
            let verdict = judge(schema, "b");
            assert_eq!((verdict.errors.len(), verdict.doubts.len()), (0, 1), "{schema}");
        }
    }
}
