//! `diff --read-only` against the server's dry run, on seeded edits of an object of every built-in kind.

use std::collections::BTreeMap;

use crate::review::plan;
use crate::skipped_writes::{every_other_kind, is_readable, originals};
use crate::support::mutation::mutate;
use crate::support::*;

/// Each scalar by its path, as `diff` spells that. The server stores no zeroes, so they do not count.
type Leaves = BTreeMap<String, Value>;

fn leaves(path: &str, value: &Value) -> Leaves {
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| leaves(&format!("{path}{dot}{key}"), field))
            .collect(),
        Value::Array(items) => items
            .iter()
            .zip(0..)
            .flat_map(|(item, at)| leaves(&format!("{path}[{at}]"), item))
            .collect(),
        _ if value.is_null() || *value == "" || *value == 0 || *value == false => Leaves::new(),
        _ => [(path.to_owned(), value.clone())].into(),
    }
}

/// The live object after the changes that a plan shows for it.
fn after(live: &Value, plan: &Value) -> Leaves {
    let is_it = |one: &&Value| {
        one["apiVersion"] == live["apiVersion"]
            && one["kind"] == live["kind"]
            && one["name"] == live["metadata"]["name"]
    };
    let object = plan["objects"].as_array().unwrap().iter().find(is_it);
    let changes = object.map_or(&[][..], |object| object["changes"].as_array().unwrap());
    let mut result = leaves("", live);
    for change in changes {
        for path in leaves(change["path"].as_str().unwrap(), &change["from"]).keys() {
            result.remove(path);
        }
    }
    for change in changes {
        result.extend(leaves(change["path"].as_str().unwrap(), &change["to"]));
    }
    result
}

/// Whether the server has spelt a quantity in its own way, as `1500m` for 1.5.
fn is_respelt(written: &Value, stored: &Value) -> bool {
    let is_quantity = |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    written.is_number() && stored.as_str().is_some_and(is_quantity)
}

#[test]
fn a_prediction_differs_from_the_servers_dry_run_only_by_defaults() {
    let b = Bench::on(&Bench::start(Options::default()));
    let mut rng = seeded(5);
    let mut objects = [every_other_kind(&b), originals(&b)].concat();
    // Admission adds a taint to it.
    objects.retain(|object| object["kind"] != "Node");
    let all = [objects.clone(), vec![b.shop().pop().unwrap()]].concat();
    b.apply(&all, "").ok();
    b.apply(&all, "diff --read-only").ok();

    let (mut changed, mut wrong) = (0, Vec::new());
    for _ in 0..8 {
        let mut edits = objects.clone();
        edits.iter_mut().for_each(|object| mutate(object, &mut rng));
        edits.retain(|edit| {
            is_readable(edit)
                && b.server_side_apply(edit, "fieldManager=kubectl&dryRun=All")
                    .status
                    == 200
        });
        let [exact, predicted] = ["", "--read-only"].map(|flags| plan(&b, &edits, flags));
        assert_eq!(exact["digest"], predicted["digest"]);
        changed += exact["objects"].as_array().unwrap().len();
        for edit in &edits {
            let (live, written) = (b.get(edit), leaves("", edit));
            let (exact, predicted) = (after(&live, &exact), after(&live, &predicted));
            for path in exact
                .keys()
                .chain(predicted.keys())
                .filter(|path| exact.get(*path) != predicted.get(*path))
            {
                // A default is a value that the server has, where the manifest has none.
                let is_servers_own = match (written.get(path), exact.get(path)) {
                    (None, Some(_)) => true,
                    (Some(written), Some(stored)) => is_respelt(written, stored),
                    (_, None) => false,
                };
                if !is_servers_own {
                    wrong.push(format!(
                        "{path}: {:?}, predicted {:?}, for {edit}",
                        exact.get(path),
                        predicted.get(path)
                    ));
                }
            }
        }
    }
    assert!(
        changed > 0 && wrong.is_empty(),
        "of {changed} changes:\n{}",
        wrong.join("\n")
    );
}
