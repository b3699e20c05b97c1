//! What rules mean, and how their results are reported.

mod fuzz;
mod grammar;
mod limits;

use serde_json::{Value, json};

use super::{RuleResults, Rules};
use crate::testing::{spec_schema, yaml};

const RULES: &str = "x-kubernetes-validations";

/// Half of the guest's stack. Unoptimised frames are also larger than the guest's.
const STACK_BYTES: usize = 1024 * 1024;

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(test)
        .unwrap()
        .join()
        .unwrap();
}

fn rules_of(spec: Value) -> Rules {
    Rules::of(&spec_schema(spec)).unwrap()
}

fn sample() -> Value {
    yaml(include_str!("sample.yaml"))
}

/// Runs one entry of `x-kubernetes-validations` on the sample.
fn judge(sample: &Value, entry: Value) -> RuleResults {
    let mut schema = sample["schema"].clone();
    schema[RULES] = json!([entry]);
    rules_of(schema).run(&json!({"spec": sample["spec"]}), None)
}

fn rules_that_hold() -> impl Iterator<Item = &'static str> {
    include_str!("holds.cel")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
}

#[test]
fn rules_mean_what_they_do_on_the_server() {
    let sample = sample();
    for rule in rules_that_hold() {
        assert_eq!(
            judge(&sample, json!({"rule": rule})),
            RuleResults::default(),
            "{rule}"
        );
        let negated = judge(
            &sample,
            json!({"rule": format!("!({rule}) // negated"), "message": "no"}),
        );
        assert_eq!(
            negated,
            RuleResults {
                errors: vec!["spec: no".into()],
                unevaluated: vec![]
            },
            "{rule}"
        );
    }
}

#[test]
fn what_the_server_might_answer_differently_is_a_doubt() {
    let sample = sample();
    for rule in [
        "self.novel()",
        "self.absent == 'a'",
        "self.count",
        "has(dyn(self.template).hidden)",
        "size(self.tags + ['a']) == 3",
        "string(1e21) == ''",
        "quantity('1000m').isInteger()",
        "isQuantity('1e99')",
        "sign(quantity('1').sub(-9223372036854775808)) == 1",
        "isURL('mailto:a@example.com')",
        "self.at.getHours('Europe/Paris') == 0",
        "'a'.matches(r'\\Qa')",
        "format.uuid().validate('a').hasValue()",
    ] {
        let judgement = judge(&sample, json!({"rule": rule}));
        assert_eq!(
            (judgement.errors.len(), judgement.unevaluated.len()),
            (0, 1),
            "{rule}"
        );
    }
}

#[test]
fn an_error_has_its_path_and_the_best_message() {
    let sample = sample();
    for (entry, error) in [
        ("{rule: ' false '}", "spec: failed rule: false"),
        (
            "{rule: 'false', message: bad, fieldPath: .count}",
            "spec.count: bad",
        ),
        (
            "{rule: 'false', message: bad, fieldPath: \"['a.b']\"}",
            "spec['a.b']: bad",
        ),
        (
            "{rule: 'false', message: bad, messageExpression: 'self.name + \"!\"'}",
            "spec: héllo!",
        ),
        (
            "{rule: 'false', message: bad, messageExpression: self.absent}",
            "spec: bad",
        ),
        (
            "{rule: 'false', message: bad, messageExpression: '\" \"'}",
            "spec: bad",
        ),
        (
            "{rule: 'false', message: bad, messageExpression: 'string(size(lists.range(300000000)))'}",
            "spec: bad",
        ),
    ] {
        assert_eq!(judge(&sample, yaml(entry)).errors, [error]);
    }
}

#[test]
fn the_root_has_no_path_and_sees_its_name() {
    let entries = yaml("[{rule: self.metadata.name == 'a', message: bad}, {rule: self.x}]");
    let rules = Rules::of(&json!({"type": "object", RULES: entries})).unwrap();
    let judgement = rules.run(&json!({"metadata": {"name": "b"}}), None);
    assert_eq!(judgement.errors, ["bad"]);
    assert_eq!(
        judgement.unevaluated,
        ["the rule `self.x` at the root cannot be evaluated here: there is no `x`"]
    );
    assert!(Rules::of(&sample()["schema"]).is_none());
}

#[test]
fn each_item_has_its_error_but_a_rule_has_one_doubt() {
    let item = json!({"type": "integer", RULES: [{"rule": "6 / self == 6", "message": "bad"}]});
    let rules = rules_of(
        json!({"type": "object", "additionalProperties": {"type": "array", "items": item}}),
    );
    let judgement = rules.run(
        &json!({"spec": {"a": [0, 1, 2, null], "b": [3, 0], "c": null}}),
        None,
    );
    assert_eq!(judgement.errors, ["spec.a[2]: bad", "spec.b[0]: bad"]);
    assert!(
        matches!(&judgement.unevaluated[..], [doubt] if doubt.starts_with("the rule `6 / self == 6` at spec[*][*] "))
    );
}

#[test]
fn old_items_are_paired_by_key_only() {
    let (old, new) = (
        yaml("spec: [{k: a, v: 1}, {k: b, v: 2}]"),
        yaml("spec: [{k: b, v: 2}, {k: c, v: 3}, {k: a, v: 4}]"),
    );
    let immutable = json!({"rule": "self == oldSelf", "message": "bad"});
    let not_new = json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true, "message": "bad"});
    let only_in_name = json!({"rule": "self < 4 || 'oldSelf' == ''", "message": "bad"});
    for (list_type, entry, old, errors) in [
        ("map", &immutable, Some(&old), &["spec[2].v: bad"][..]),
        ("map", &immutable, None, &[]),
        ("atomic", &immutable, Some(&old), &[]),
        ("map", &not_new, Some(&old), &["spec[1].v: bad"]),
        (
            "map",
            &not_new,
            None,
            &["spec[0].v: bad", "spec[1].v: bad", "spec[2].v: bad"],
        ),
        ("map", &only_in_name, None, &["spec[2].v: bad"]),
    ] {
        let fields = json!({"k": {"type": "string"}, "v": {"type": "integer", RULES: [entry]}});
        let rules = rules_of(json!({
            "type": "array", "x-kubernetes-list-type": list_type, "x-kubernetes-list-map-keys": ["k"],
            "items": {"type": "object", "properties": fields},
        }));
        let judgement = rules.run(&new, old);
        assert_eq!(judgement.errors, errors, "{list_type} {entry}");
        assert_eq!(judgement.unevaluated, [""; 0]);
    }
}
