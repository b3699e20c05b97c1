//! Rules that would crash or stall an evaluator without limits, and large jobs that must fit within them.

use serde_json::{Value, json};

use super::{RULES, judge, on_small_stack, rules_of, sample};
use crate::cel::RuleResults;
use crate::cel::syntax::MAX_DEPTH;

fn nest(open: &str, core: &str, close: &str, levels: usize) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

/// Applies `step` to `x` again and again, starting from `seed`, and then tests `x`.
fn iterate(seed: &str, step: &str, times: usize, test: &str) -> String {
    format!(
        "[{seed}]{}.all(x, {test})",
        format!(".map(x, {step})").repeat(times)
    )
}

fn names(count: usize) -> Value {
    json!({"spec": (0..count).map(|index| format!("name-{index}")).collect::<Vec<_>>()})
}

fn list_schema(list_rules: Value, item_rules: Value) -> Value {
    let items = json!({"type": "string", RULES: item_rules});
    json!({"type": "array", "x-kubernetes-list-type": "set", RULES: list_rules, "items": items})
}

#[test]
fn a_hostile_rule_is_a_doubt() {
    const COSTLY: &str = "too many steps";
    const DEEP: &str = "nested too deeply";
    const RANGE: &str = "out of range";
    let cases = [
        (
            "duration('1s') == google.protobuf.Duration{seconds: 1}".into(),
            "syntax",
        ),
        ("'%.70000f'.format([1.0]) != ''".into(), "format clause"),
        ("lists.range(300000000).size() > 0".into(), COSTLY),
        ("lists.range(300000000).size() > 0 || true".into(), COSTLY),
        (
            nest("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x, ", "true", ")", 9),
            COSTLY,
        ),
        (nest("1 + ", "1 > 0", "", 2000), DEEP),
        (nest("(", "true", ")", 20_000), DEEP),
        (nest("[", "", "]", 20_000), DEEP),
        (nest("!", "true", "", 20_000), DEEP),
        (nest("", "self", ".a", 20_000), DEEP),
        (nest("false ? true : ", "true", "", 5000), DEEP),
        (nest("true && ", "true", "", 20_000), "too long"),
        (iterate("1", "[[[x]]]", 40, "true"), DEEP),
        (iterate("1", "optional.of(x)", 40, "true"), DEEP),
        (iterate("'ab'", "x + x", 60, "true"), COSTLY),
        (iterate("[1]", "x + x", 60, "true"), COSTLY),
        (iterate("1", "[x, x, x, x]", 30, "x == x"), COSTLY),
        (
            iterate("1", "[x, x, x, x]", 30, "x.flatten(30) == []"),
            COSTLY,
        ),
        (
            iterate("1", "[x, x, x, x]", 30, "x.distinct() == []"),
            COSTLY,
        ),
        (iterate("'ab'", "x.replace('', x)", 9, "true"), COSTLY),
        (iterate("'ab'", "x.split('').join(x)", 9, "true"), COSTLY),
        (
            iterate("'ab'", "'%s%s%s'.format([x, x, x])", 40, "true"),
            COSTLY,
        ),
        (
            iterate("'a'", "x + x", 16, "x.matches('(a|b){500}c')"),
            COSTLY,
        ),
        (
            "lists.range(9999).all(n, !'a'.matches('b' + string(n)))".into(),
            COSTLY,
        ),
        (
            format!("'a'.matches(r'(?i){}')", r"[\x00-\x{10ffff}]".repeat(100)),
            COSTLY,
        ),
        (
            "'a'.matches('((a{1000}){1000}){1000}')".into(),
            "regular expression",
        ),
        (
            format!("'a'.matches('{}')", nest("(", "a", ")", 2000)),
            "regular expression",
        ),
        ("9223372036854775807 + 1 > 0".into(), RANGE),
        ("-9223372036854775808 / -1 > 0".into(), RANGE),
        (
            "duration('2562047h') + duration('2562047h') > duration('0')".into(),
            RANGE,
        ),
        (
            "timestamp('9999-12-31T23:59:59Z') + duration('1s') > self.at".into(),
            RANGE,
        ),
        (
            "quantity('1e2147483647').isLessThan(quantity('1n'))".into(),
            RANGE,
        ),
        ("'é'.substring(2, 1) == ''".into(), "outside"),
        ("{[1]: 1}.size() == 1".into(), "key"),
        ("[1.0, 0.0 / 0.0].sort() == []".into(), "no order"),
    ];
    on_small_stack(move || {
        let sample = sample();
        for (rule, why) in cases {
            let judgement = judge(&sample, json!({"rule": rule}));
            let [doubt] = &judgement.unevaluated[..] else {
                panic!("{rule:.99}: {judgement:?}")
            };
            assert!(
                judgement.errors.is_empty() && doubt.contains(why) && doubt.len() < 400,
                "{doubt}"
            );
        }
    });
}

#[test]
fn the_deepest_rule_on_the_deepest_value_fits_the_stack() {
    on_small_stack(|| {
        let (mut schema, mut spec) = (json!({"type": "integer"}), json!(1));
        for _ in 0..120 {
            (schema, spec) = (
                json!({"type": "array", "x-kubernetes-list-type": "set", "items": schema}),
                json!([spec]),
            );
        }
        let regex = format!("'a'.matches('{}')", nest("(", "a", ")*", 15));
        for (open, close) in [
            ("[1].all(x, ", ")"),
            ("[1].exists_one(x, ", ")"),
            ("dyn(", ")"),
            ("{1: ", "}"),
        ] {
            for core in ["self == self", &regex] {
                schema[RULES] = json!([{"rule": nest(open, core, close, MAX_DEPTH - 3)}]);
                let judgement = rules_of(schema.clone()).run(&json!({"spec": spec}), None);
                assert!(
                    !format!("{judgement:?}").contains("it is nested"),
                    "{judgement:?}"
                );
            }
        }
    });
}

/// Anything quadratic in 4,000 items would exceed the budget.
#[test]
fn linear_jobs_fit_the_budget() {
    let list_rules = [
        "self.map(x, x + '!').filter(x, x.endsWith('!')).size() == 4000",
        "self.all(i, x, self[i] == x && size(self) == 4000)",
        "self == oldSelf && sets.equivalent(self, self.sort()) && self.distinct().size() == 4000",
        "self.all(x, x.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$'))",
    ];
    let list_rules = list_rules
        .iter()
        .map(|rule| json!({"rule": rule}))
        .collect();
    let rules = rules_of(list_schema(list_rules, json!([{"rule": "size(self) < 3"}])));
    let judgement = rules.run(&names(4000), Some(&names(4000)));
    assert_eq!(
        (judgement.errors.len(), judgement.unevaluated),
        (4000, vec![])
    );
}

#[test]
fn a_rule_that_ran_out_is_not_run_again() {
    let entries =
        json!([{"rule": "lists.range(300000000) == []"}, {"rule": "false", "message": "bad"}]);
    let rules = rules_of(list_schema(entries, json!([])));
    for _ in 0..10_000 {
        let judgement = rules.run(&names(1), None);
        assert_eq!(judgement.errors, ["spec: bad"]);
        assert!(
            matches!(&judgement.unevaluated[..], [doubt] if doubt.ends_with("too much memory"))
        );
    }
}

#[test]
fn affordable_rules_cannot_add_up_over_items_or_objects() {
    let entries = json!([{"rule": "self != ''"}, {"rule": "lists.range(100000) != []"}]);
    for (items, objects) in [(4000, 1), (1, 10_000)] {
        let rules = rules_of(list_schema(json!([]), entries.clone()));
        let judgements: Vec<_> = (0..objects)
            .map(|_| rules.run(&names(items), None))
            .collect();
        assert!(
            judgements
                .iter()
                .filter(|judgement| **judgement == RuleResults::default())
                .count()
                < 200
        );
        for RuleResults {
            errors,
            unevaluated,
        } in judgements
        {
            assert!(
                errors.is_empty()
                    && unevaluated
                        .iter()
                        .all(|doubt| doubt.contains("`lists.range")),
                "{unevaluated:?}"
            );
        }
    }
}
