//! The upgrade check against what the real server loses, on seeded edits of seeded schemas.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::*;

/// Each case is a field of its own in one CRD, so that a round costs two changes of it. A refusal names 50 fields.
const CASES: usize = 12;

fn crd_with(b: &Bench, cases: &[Value], marker: &str) -> Value {
    let mut fields: Value = cases
        .iter()
        .enumerate()
        .map(|(index, case)| (format!("f{index}"), case.clone()))
        .collect();
    fields["marker"] = json!({"type": "string", "default": marker});
    let mut only = version("v1", &[]);
    only["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] = fields;
    b.crd_of(&[only])
}

fn is_structural(b: &Bench, case: &Value) -> bool {
    b.server_side_apply(
        &crd_with(b, from_ref(case), ""),
        "fieldManager=kubectl&dryRun=All",
    )
    .status
        < 300
}

/// Whether `after` lacks any value of `before`. Only defaults are spelt "default".
fn lacks(before: &Value, after: Option<&Value>) -> bool {
    match (before, after) {
        _ if before == "default" => false,
        (Value::Object(fields), Some(after @ Value::Object(_))) => fields
            .iter()
            .any(|(key, field)| lacks(field, after.get(key))),
        (Value::Array(items), Some(after @ Value::Array(_))) => items
            .iter()
            .zip(0..)
            .any(|(item, at)| lacks(item, after.get(at))),
        _ => Some(before) != after,
    }
}

/// A create has no earlier object to excuse a fault.
fn create(b: &Bench, name: &str, spec: &Value, query: &str) -> Response {
    let mut widget = b.widget(name, "{}");
    widget["spec"] = spec.clone();
    let path = format!("/apis/{}/v1/namespaces/{}/widgets?{query}", b.group, b.ns);
    b.plane()
        .call(
            "admin-0",
            "POST",
            &path,
            &[("Content-Type", "application/json")],
            widget.to_string().as_bytes(),
        )
        .unwrap()
}

/// Returns how many cases lose a value.
fn round(seed: u64) -> usize {
    let (b, mut rng) = (Bench::new(), Rng::with_seed(seed));
    let (mut old, mut new) = (Vec::new(), Vec::new());
    while old.len() < CASES {
        let before = schemas::random(&mut rng, 2);
        let mut after = before.clone();
        schemas::edit(&mut after, &mut rng);
        if after != before && is_structural(&b, &after) && is_structural(&b, &before) {
            old.push(before);
            new.push(after);
        }
    }
    b.apply(&[crd_with(&b, &old, "old")], "").ok();
    let names = ["w0", "w1"];
    let stored = names.map(|name| {
        let spec = old
            .iter()
            .enumerate()
            .map(|(index, case)| (format!("f{index}"), schemas::value(case, &mut rng)))
            .collect();
        let created = create(&b, name, &spec, "");
        assert_eq!(created.status, 201, "{}", created.json());
        created.json()["spec"].take()
    });

    let done = b.apply(&[crd_with(&b, &new, "new")], "--allow-unsafe -o events");
    let events = done.ok().values();
    let causes = events
        .iter()
        .filter_map(|event| event["cause"].as_str()?.split_once(" would lose its value"));
    let reported: BTreeSet<_> = causes
        .map(|(path, _)| path.split(['.', '[']).nth(1).unwrap().to_owned())
        .collect();
    eventually(|| create(&b, "probe", &json!({}), "dryRun=All").json()["spec"]["marker"] == "new");

    let mut lossy = 0;
    for (index, (old, new)) in old.iter().zip(&new).enumerate() {
        let field = format!("f{index}");
        let is_lost = |(name, spec): (&&str, &Value)| {
            let now = b.get(&b.widget(name, "{}"))["spec"].take();
            let Some(kept) = now
                .get(&field)
                .filter(|kept| !lacks(&spec[&field], Some(kept)))
            else {
                return lacks(&spec[&field], now.get(&field));
            };
            let refusal = create(&b, "probe", &json!({&field: kept}), "dryRun=All").json();
            let causes = refusal["details"]["causes"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            let misfits = |cause: &Value| {
                cause["reason"] == "FieldValueTypeInvalid" && is_about_own_value(spec, cause)
            };
            causes.iter().any(misfits)
        };
        let server_loses = names.iter().zip(&stored).any(is_lost);
        let values = stored.each_ref().map(|spec| spec[&field].to_string());
        assert_eq!(
            reported.contains(&field),
            server_loses,
            "seed {seed}, {field}\nold: {old}\nnew: {new}\n{values:?}\n{}",
            done.err
        );
        lossy += usize::from(server_loses);
    }
    lossy
}

/// Whether the value that a cause is about is the user's own.
fn is_about_own_value(spec: &Value, cause: &Value) -> bool {
    let pointer = cause["field"]
        .as_str()
        .unwrap()
        .trim_start_matches("spec")
        .replace(['.', '['], "/")
        .replace(']', "");
    spec.pointer(&pointer)
        .is_some_and(|value| value != "default")
}

#[test]
fn no_loss_is_missed_and_no_harmless_change_is_refused() {
    let number =
        |name: &str, default| std::env::var(name).map_or(default, |given| given.parse().unwrap());
    let (first, rounds) = (number("SEED", 0), number("ROUNDS", 6));
    let (cases, lossy) = (
        rounds as usize * CASES,
        (first..first + rounds).map(round).sum::<usize>(),
    );
    println!("{cases} edits, of which {lossy} lose a value");
    assert!(lossy > cases / 5 && lossy < cases * 4 / 5);
}
