//! Validates a custom resource as the API server would, for when the server cannot yet.

use serde_json::Value;

use super::constraints::{Constraints, Violations};
use super::{formats, pruning};
use crate::cel::Rules;
use crate::model::json::Json;

/// The result of validating one object.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The paths of fields that the schema does not declare.
    pub unknown: Vec<String>,
    /// The reasons why the server would reject the object.
    pub errors: Vec<String>,
    /// A note for each rule that could not be evaluated. These never reject an object.
    pub unevaluated: Vec<String>,
}

/// Validates objects against one schema: its keywords and its CEL rules.
pub struct Validator {
    constraints: Constraints,
    rules: Option<Rules>,
}

impl Validator {
    /// Prepares a schema once, for any number of objects.
    pub fn new(schema: Value) -> Self {
        Self {
            rules: Rules::of(&schema),
            constraints: Constraints::new(schema),
        }
    }

    /// Prunes and defaults `object`, and validates it. `old` is the stored object that it would
    /// replace.
    pub fn admit(&self, object: &mut Value, old: Option<&Value>) -> Verdict {
        let unknown = pruning::decode(&self.constraints.schema, object);
        let Violations {
            errors,
            unevaluated,
        } = self.constraints.violations(object);
        let mut verdict = Verdict {
            unknown,
            errors,
            unevaluated: unevaluated.into_iter().collect(),
        };
        if !formats::is_subdomain(object["metadata"]["name"].text()) {
            verdict.errors.insert(
                0,
                "metadata.name: must be a lower-case DNS subdomain".into(),
            );
        }
        // Like the server, run no rule on values of the wrong shape.
        if let Some(rules) = &self.rules
            && verdict.errors.is_empty()
        {
            let judgement = rules.run(object, old);
            verdict.errors = judgement.errors;
            verdict.unevaluated.extend(judgement.unevaluated);
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
            (
                "{type: integer, minimum: 1, exclusiveMinimum: true}",
                "2",
                "1",
            ),
            ("{x-kubernetes-int-or-string: true}", "50%", "true"),
            (
                "{type: array, items: {type: string, nullable: true}}",
                "[null]",
                "[1]",
            ),
            ("{type: string, enum: [a, a]}", "a", "b"),
            ("{type: string, pattern: '^\\d+$'}", "'12'", "x"),
            (
                "{type: string, format: date-time}",
                "2020-01-02T03:04:05Z",
                "2020-01-02",
            ),
            (
                "{type: string, format: date-time}",
                "2020-01-02t03:04:05.6-07:00",
                "2020-01-02T03:04:05Z2",
            ),
            (
                "{type: string, format: date-time}",
                "2020-01-02T23:59:59Z",
                "2020-01-02T24:00:00Z",
            ),
            (
                "{type: object, required: [a], properties: {a: {type: string}}}",
                "{a: x}",
                "{a: null}",
            ),
            (
                r"{type: string, pattern: '^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,128}$'}",
                "Ünï 名前 ٣",
                "名前!",
            ),
            (
                "{type: string, pattern: '^(?i)k.$', maxLength: 2}",
                "\u{212a}é",
                "xé",
            ),
            (
                "{type: string, oneOf: [{format: ipv4}, {format: hostname}]}",
                "1.2.3.4",
                "a_b",
            ),
            ("{type: number, minimum: 1.5}", "1", "1.25"),
            (
                "{type: integer, minimum: 9007199254740992, exclusiveMinimum: true}",
                "9007199254740993",
                "9007199254740992",
            ),
            ("{type: integer, multipleOf: 3}", "-6", "7"),
            (
                "{type: object, oneOf: [{required: [a]}, {required: [b]}], additionalProperties: true}",
                "{a: 1}",
                "{a: 1, b: 1}",
            ),
            ("{type: string, not: {enum: [a]}}", "b", "a"),
            (keyed, "[{}, {k: b}]", "[{}, {k: a}]"),
            (
                "{type: object, x-kubernetes-embedded-resource: true}",
                "{apiVersion: v1, kind: K}",
                "{kind: K}",
            ),
            (
                "{type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}",
                "2",
                "3",
            ),
        ] {
            assert_eq!(judge(schema, good).errors, [""; 0], "{schema}");
            let errors = judge(schema, bad).errors;
            assert!(
                errors.len() == 1 && errors[0].starts_with("spec"),
                "{schema}: {errors:?}"
            );
        }
    }

    #[test]
    fn a_rule_that_cannot_be_evaluated_is_only_a_doubt() {
        for schema in [
            "{type: string, pattern: '\\Qa'}",
            "{type: string, x-kubernetes-validations: [{rule: self.novel()}]}",
        ] {
            let verdict = judge(schema, "b");
            assert_eq!(
                (verdict.errors.len(), verdict.unevaluated.len()),
                (0, 1),
                "{schema}"
            );
        }
    }
}
