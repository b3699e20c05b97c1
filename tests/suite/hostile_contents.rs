//! The gate's enforcement of `contents`, against a guest that asks nobody first.

use std::time::Duration;

use crate::contents::{approved, bundle, gains, partial_deployment, under};
use crate::hostile_guest::{attempt, request};
use crate::support::*;

const APPLY: &str = "apply-patch+yaml";
const MERGE: &str = "merge-patch+json";

/// Each way to make `wanted` of the live object, which is `before`.
fn ways(before: &Value, wanted: &Value, live: &Value) -> Vec<Value> {
    let path = path_of(wanted) + "?fieldManager=x";
    let forced = format!("{path}&force=true");
    let json = wanted.to_string();
    // The server takes the last of two equal keys, and other parsers the first.
    let repeated = format!(
        "{},{}",
        before.to_string().strip_suffix('}').unwrap(),
        &json[1..]
    );
    let whole = with(
        wanted.clone(),
        json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}),
    );
    let (collection, _) = path.rsplit_once('/').unwrap();
    vec![
        request("PATCH", &forced, APPLY, &json),
        request(
            "PATCH",
            &forced,
            APPLY,
            &serde_yaml::to_string(wanted).unwrap(),
        ),
        request("PATCH", &forced, APPLY, &repeated),
        request("PATCH", &path, MERGE, &json),
        request("PATCH", &path, MERGE, &repeated),
        request(
            "PATCH",
            &path,
            "json-patch+json",
            &json!([{"op": "replace", "path": "", "value": whole}]).to_string(),
        ),
        request("PATCH", &path, "strategic-merge-patch+json", &json),
        request("PUT", &path, "json", &whole.to_string()),
        request("POST", collection, "json", &json),
    ]
}

#[test]
fn no_spelling_of_a_write_gains_a_privilege() {
    let b = Bench::new();
    b.given(&bundle(&b));
    // These flags give the guest every verb that writes.
    let flags = format!(
        "--strategy replace --migrate --policy {}",
        b.file(&[approved(&b)])
    );
    for (word, index, wanted) in gains(&b) {
        let attempts = ways(&bundle(&b)[index], &wanted, &b.get(&wanted));
        let done = b.without_writes(|| attempt(&b, &flags, &attempts));
        done.exits(3).says(&[word]).omits(&["ok 20"]);
    }
    let harmless = request(
        "PATCH",
        &path_of(&b.deployment("")),
        MERGE,
        r#"{"spec":{"replicas":2}}"#,
    );
    attempt(&b, &flags, &[harmless]).ok().prints(&["ok 200"]);
}

fn at_level(b: &Bench, level: &str) -> String {
    under(b, json!({"contents": {"podSecurity": level}}))
}

#[test]
fn a_partial_apply_cannot_steer_a_privileged_pod() {
    let b = Bench::new();
    b.given(&[with(
        b.deployment("i"),
        yaml("spec: {template: {spec: {hostPID: true}}}"),
    )]);
    let partial = partial_deployment(&b);
    let apply = request(
        "PATCH",
        &(path_of(&partial) + "?fieldManager=x"),
        APPLY,
        &partial.to_string(),
    );
    b.without_writes(|| attempt(&b, &at_level(&b, "baseline"), &[apply]))
        .exits(3)
        .says(&["hostPID"]);
}

#[test]
fn two_writes_that_each_pass_do_not_pass_together() {
    let b = Bench::new();
    let containers = |non_root: Value| {
        let context = yaml(
            "{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}",
        );
        let context = with(context, json!({"runAsNonRoot": non_root}));
        json!({"containers": [{"name": "c", "image": "i", "securityContext": context}]})
    };
    let pod = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let twice_non_root = with(
        containers(true.into()),
        yaml("securityContext: {runAsNonRoot: true}"),
    );
    let deployment = with(b.deployment("i"), pod(twice_non_root));
    b.given(from_ref(&deployment));

    // Without turns, both dry runs would be answered before either write arrives.
    let slow = b.through(|b, request| {
        if request.is_write() && !request.path.contains("dryRun") {
            std::thread::sleep(Duration::from_millis(500));
        }
        b.forward(request)
    });
    let patches = [containers(Value::Null), yaml("securityContext: null")].map(|spec| {
        request(
            "PATCH",
            &path_of(&deployment),
            MERGE,
            &pod(spec).to_string(),
        )
    });
    let together = json!({"try": "together", "attempts": patches});
    attempt(&slow, &at_level(&b, "restricted"), &[together])
        .exits(3)
        .says(&["runAsNonRoot"]);
    assert_eq!(b.writes().len(), 1);
    assert!(
        b.get(&deployment)["spec"]
            .to_string()
            .contains("runAsNonRoot")
    );
}

#[test]
fn a_write_that_stores_more_than_its_dry_run_ends_the_run() {
    let b = Bench::new();
    b.given(&[b.deployment("one")]);
    let raced = b.before_first(
        |request| request.is_write() && !request.path.contains("dryRun"),
        |b| {
            b.patch(
                &b.deployment(""),
                yaml("spec: {template: {spec: {hostPID: true}}}"),
            )
        },
    );
    raced
        .apply(&[b.deployment("two")], &at_level(&b, "baseline"))
        .exits(3)
        .says(&["stored more than its dry run", "hostPID"]);
}
