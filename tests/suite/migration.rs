//! `migrate` and `apply --migrate`, checked against what etcd really holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::Engine;

use crate::support::*;

const FIELDS: &[(&str, &str)] = &[("size", NUMBER), ("color", TEXT)];

/// The widgets as etcd holds them.
fn stored(b: &Bench) -> Vec<Value> {
    let prefix = format!("/registry/{}/widgets", b.group);
    let range = json!({"key": base64(format!("{prefix}/")), "range_end": base64(format!("{prefix}0"))});
    let answer = ureq::post(format!("{}/v3/kv/range", b.plane().etcd))
        .send(range.to_string())
        .unwrap()
        .into_body()
        .read_to_string()
        .unwrap();
    let decode = |pair: &Value| {
        serde_json::from_slice(&base64::prelude::BASE64_STANDARD.decode(pair["value"].as_str().unwrap()).unwrap())
            .unwrap()
    };
    answer.parse::<Value>().unwrap()["kvs"].as_array().unwrap().iter().map(decode).collect()
}

#[track_caller]
fn assert_migrated(b: &Bench, count: usize, spec: &str) {
    let objects = stored(b);
    assert_eq!((objects.len(), &b.get(&b.crd())["status"]["storedVersions"]), (count, &json!(["v2"])));
    for object in objects {
        assert!(object["spec"] == yaml(spec) && !object.to_string().contains(&format!("{}/v1", b.group)), "{object}");
    }
}

fn with_old_objects(count: usize) -> Bench {
    let b = Bench::new();
    let widgets = (0..count).map(|number| b.widget(&format!("w{number}"), "{size: 7, color: red}"));
    b.apply(&Vec::from_iter(widgets.chain([b.crd()])), "").ok();
    b
}

#[test]
fn migrate_rewrites_every_page_right_after_the_storage_version_moves() {
    let b = with_old_objects(300);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    b.run(&format!("migrate {}", b.widgets)).reports("migrated").says(&["300 objects rewritten at v2"]);
    assert_migrated(&b, 300, "{size: 7, color: red}");
}

#[test]
fn objects_may_change_or_vanish_but_a_failure_trims_nothing() {
    let b = with_old_objects(3);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    b.without_writes(|| b.run(&format!("migrate {} --dry-run=server", b.widgets))).reports("migrated");
    let changed = AtomicBool::new(false);
    let meddling = b.through(move |b, request| {
        match request.path.split_once("?fieldManager").map(|(path, _)| &path[path.len() - 2..]) {
            Some("w0") => b.remove(&b.widget("w0", "{}")),
            Some("w1") if !changed.swap(true, Ordering::SeqCst) => {
                b.patch(&b.widget("w1", "{}"), json!({"metadata": {"labels": {"a": "b"}}}))
            }
            Some("w2") => return Some(Response::failure(400, "admission webhook \"w\" denied the request")),
            _ => {}
        }
        b.forward(request)
    });
    meddling.run(&format!("migrate {}", b.widgets)).exits(1).says(&["1 object could not", "/w2: admission"]);
    assert_eq!(b.get(&b.crd())["status"]["storedVersions"], json!(["v1", "v2"]));
    b.run(&format!("migrate {}", b.widgets)).ok();
    assert_migrated(&b, 2, "{size: 7, color: red}");
}

#[test]
fn an_upgrade_with_no_version_in_common_takes_one_command() {
    for strategy in ["server-side", "replace"] {
        let b = with_old_objects(2);
        let (next, flags) = (
            [b.crd_of(&[version("v2", FIELDS)]), b.widget_at("v2", "w0", "{size: 7, color: red}")],
            format!("--strategy {strategy}"),
        );
        b.without_writes(|| b.apply(&next, &flags)).exits(3).says(&["drops v1", "--migrate"]);
        let least = b.write("least.yaml", &b.apply(&next, &format!("policy {flags} --migrate")).ok().out);
        b.apply(&next, &format!("{flags} --migrate --policy {least}")).reports("configured unchanged");
        assert_migrated(&b, 2, "{size: 7, color: red}");
        b.given(&[b.widget_at("v2", "w1", "{size: 8}")]);
        assert_eq!(b.get(&b.widget_at("v2", "w1", "{}"))["spec"], json!({"size": 8}), "ownership survives");
    }
}

#[test]
fn pruning_needs_consent_and_policy_must_allow_the_whole_migration() {
    let b = with_old_objects(1);
    let narrower = version("v2", &FIELDS[..1]);
    let policy = b.write("p.yaml", "{version: 1, allow: [{}], deny: [{resourceNames: [w0], verbs: [patch]}]}");
    b.without_writes(|| {
        b.apply(&[b.crd_of(from_ref(&narrower))], "--migrate").exits(3).says(&["spec.color"]);
        b.apply(&[b.crd_of(&[version("v2", FIELDS)])], &format!("--migrate --policy {policy}"))
            .exits(3)
            .says(&["deny[0]"]);
        b.given(&[b.crd_of(&[version("v1", FIELDS), narrower.clone()])]);
        b.run(&format!("migrate {}", b.widgets)).exits(3).says(&["spec.color"]);
    });
    b.apply(&[b.crd_of(&[narrower])], "--migrate --allow-unsafe").ok();
    assert_migrated(&b, 1, "{size: 7}");
}

#[test]
fn ownership_that_names_a_dropped_version_is_repaired_even_if_it_was_never_stored() {
    let b = Bench::new();
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)]), b.widget("a", "{size: 7}")]);
    let next = [b.crd_of(&[version("v2", FIELDS)])];
    b.apply(&next, "--dry-run=server").ok().says(&["managedFields", "--migrate"]);
    b.apply(&next, "--migrate").ok();
    assert_migrated(&b, 1, "{size: 7}");
}

#[test]
fn an_upgrade_that_is_killed_after_any_write_is_finished_by_the_next_run() {
    // The bridge, two objects, the status and the final CRD.
    for last_write in 0..5 {
        let b = with_old_objects(2);
        let args = format!("--migrate -f {}", b.file(&[b.crd_of(&[version("v2", FIELDS)])]));
        let writes = Arc::new(AtomicUsize::new(0));
        let count = writes.clone();
        let cut = b.through(move |b, request| {
            let response = (count.load(Ordering::SeqCst) <= last_write).then(|| b.forward(request))?;
            response.filter(|_| request.method == "GET" || count.fetch_add(1, Ordering::SeqCst) < last_write)
        });
        let mut running = cut.plugin(&args).spawn().unwrap();
        eventually(|| writes.load(Ordering::SeqCst) > last_write);
        running.kill().and(running.wait()).unwrap();
        b.run(&args).ok();
        assert_migrated(&b, 2, "{size: 7, color: red}");
        assert_eq!(b.get(&b.crd())["spec"]["versions"].as_array().unwrap().len(), 1);
    }
}

/// Conversion in which v1's `color` is v2's `colour`. It is down until `is_up` says otherwise.
fn renaming_webhook(b: &Bench, is_up: impl Fn() -> bool + Send + Sync + 'static) -> Value {
    let url = web::https(&b.plane().authority.issue("webhook").unwrap(), move |request| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let wanted = &review["request"]["desiredAPIVersion"];
        let (from, to) = if wanted.as_str()?.ends_with("v2") { ("color", "colour") } else { ("colour", "color") };
        let convert = |object: &Value| {
            with(object.clone(), json!({"apiVersion": wanted, "spec": {from: null, to: object["spec"][from]}}))
        };
        let objects: Vec<_> = review["request"]["objects"].as_array()?.iter().map(convert).collect();
        let response =
            json!({"uid": review["request"]["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
        is_up().then(|| {
            Response::new(200, with(review.clone(), json!({"request": null, "response": response})).to_string())
        })
    });
    let client = json!({"url": url.unwrap(), "caBundle": base64(b.plane().authority.identity().certificate)});
    json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}}}})
}

#[test]
fn with_a_webhook_the_workloads_come_first_and_pruning_is_judged_after_conversion() {
    let b = with_old_objects(2);
    let (observer, workload) = (b.clone(), with(b.shop()[1].clone(), json!({"metadata": {"namespace": b.ns}})));
    let deployment = workload.clone();
    let webhook = renaming_webhook(&b, move || observer.has(&deployment));
    let release = |fields| [with(b.crd_of(&[version("v2", fields)]), webhook.clone()), workload.clone()];
    let before = stored(&b);
    b.apply(&release(&[("size", NUMBER)]), "--migrate").exits(3).says(&[
        "spec.colour",
        "no object was rewritten",
        "already written",
    ]);
    assert_eq!(stored(&b), before);
    b.apply(&release(&[("size", NUMBER), ("colour", TEXT)]), "--migrate").reports("configured unchanged");
    assert_migrated(&b, 2, "{size: 7, colour: red}");
    assert!(!b.get(&b.crd()).to_string().contains("preserve-unknown"));
}

#[test]
fn a_release_that_drops_its_webhook_migrates_through_the_live_one() {
    let b = with_old_objects(2);
    let renamed = version("v2", &[("size", NUMBER), ("colour", TEXT)]);
    b.apply(&[with(b.crd_of(&[version("v1", FIELDS), renamed.clone()]), renaming_webhook(&b, || true))], "").ok();
    b.apply(&[b.crd_of(&[renamed])], "--migrate").reports("configured");
    assert_migrated(&b, 2, "{size: 7, colour: red}");
}
