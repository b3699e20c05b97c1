//! `diff --save-plan`, and an apply that does that plan or a part of it.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::stored::*;
use crate::support::*;

fn save(b: &Bench, release: &[Value], flags: &str) -> String {
    let diff = b.in_set(
        release,
        &format!("diff --read-only --save-plan plan {flags}"),
    );
    diff.exits(1)
        .says(&[&format!("digest: sha256:{}", b.sha256("plan"))]);
    format!("--expect-plan plan {flags}")
}

#[test]
fn a_run_that_is_cut_off_after_any_write_is_finished_under_the_same_plan() {
    // Each seed takes another third of the writes.
    for allowed in (seeded(1).usize(1..=3)..).step_by(3) {
        let b = Bench::with_controllers();
        let limits = |cpu: &str| {
            yaml(&format!(
                "spec: {{template: {{spec: {{containers: [{{name: c, image: i, resources: {{limits: {{cpu: {cpu}}}}}}}]}}}}}}"
            ))
        };
        let old = [
            b.crd(),
            b.widget("a", "{size: 1}"),
            b.widget("gone", "{}"),
            with(b.deployment(""), limits("1")),
            b.job("one"),
        ];
        b.in_set(&old, "").ok();
        let crd = b.crd_of(&[version(
            "v2",
            &[("size", NUMBER), ("color", "{type: string, default: red}")],
        )]);
        let release = [
            crd,
            b.widget_at("v2", "a", "{size: 2, color: blue}"),
            with(b.deployment(""), limits("0.5")),
            b.job("two"),
        ];

        let left = Arc::new(AtomicUsize::new(allowed));
        let count = left.clone();
        let cut = b.through(move |b, request| {
            let is_probe = request.body == b"{}";
            let is_real = request.is_write()
                && !is_probe
                && !request.path.contains("dryRun")
                && !request.path.contains("reviews")
                && !String::from_utf8_lossy(&request.body).contains("dryRun");
            if is_real
                && count
                    .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| {
                        left.checked_sub(1)
                    })
                    .is_err()
            {
                return Some(Response::new(
                    403,
                    r#"{"kind": "Status", "message": "cut off"}"#,
                ));
            }
            b.forward(request)
        });
        let flags = save(&cut, &release, "--prune --migrate --recreate job");
        let first = cut.in_set(&release, &flags);
        left.store(usize::MAX, Ordering::SeqCst);
        cut.in_set(&release, &flags).ok();
        assert_migrated(&b, 1, "{size: 2, color: blue}");
        cut.in_set(&release, &flags)
            .reports("unchanged unchanged unchanged unchanged");
        if first.status == Some(0) {
            break;
        }
        first.exits(1);
    }
}

#[test]
fn anything_more_is_refused_by_its_object_and_its_field() {
    let b = Bench::new();
    let [steady, gone] = ["steady", "gone"].map(|name| b.config_map(name, "{level: one}"));
    b.in_set(&[steady.clone(), gone.clone()], "").ok();
    let release = [steady.clone(), b.secret("stringData: {key: hunter22}")];
    let flags = save(&b, &release, "--prune");
    let text = b.read("plan");
    assert!(!text.contains("hunter22") && !text.contains(&base64("hunter22")));
    assert_eq!(
        b.path("plan").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    let refused = |release: &[Value], flags: &str, named: &[&str]| {
        b.without_writes(|| b.in_set(release, flags))
            .exits(3)
            .says(named);
    };
    refused(
        &[&release[..], &[b.config_map("smuggled", "{}")]].concat(),
        &flags,
        &["smuggled"],
    );
    refused(
        &[
            b.config_map("steady", "{level: one, empty: ''}"),
            release[1].clone(),
        ],
        &flags,
        &["steady", "data.empty"],
    );
    refused(
        &[steady.clone(), b.secret("stringData: {key: other}")],
        &flags,
        &["stringData.key"],
    );
    refused(&release[1..], &flags, &["steady"]);
    refused(
        &release,
        &format!("{flags} --force-conflicts"),
        &["--force-conflicts"],
    );
    for (object, name) in [(&steady, "steady"), (&gone, "gone")] {
        b.in_set(&[with(object.clone(), yaml("data: {level: hotfix}"))], "")
            .ok();
        refused(&release, &flags, &[name, "data.level"]);
        b.in_set(from_ref(object), "").ok();
    }
    b.write(
        "other",
        text.replace(env!("CARGO_PKG_VERSION"), "0.0.0-other"),
    );
    refused(
        &release,
        "--prune --expect-plan other",
        &["release 0.0.0-other"],
    );
    b.in_set(&release, &flags)
        .reports("unchanged created pruned");
    b.remove(&steady);
    refused(&release, &flags, &["steady", "has been deleted"]);
}

#[test]
fn the_gate_holds_the_guest_to_the_objects_that_the_plan_names() {
    let b = Bench::new();
    let release = [b.config_map("c", "{}")];
    let flags = save(&b, &release, "");
    let mut plan: Value = b.read("plan").parse().unwrap();
    plan["gate"]
        .as_array_mut()
        .unwrap()
        .retain(|allowed| allowed["name"] != "c");
    b.write("plan", plan.to_string());
    b.without_writes(|| b.in_set(&release, &flags))
        .exits(3)
        .says(&["the saved plan does not let it"]);
}

#[test]
fn what_is_to_be_pruned_stays_if_it_changes_during_the_run() {
    let b = Bench::new();
    b.in_set(&[b.config_map("gone", "{a: old}")], "").ok();
    let is_real_write = |request: &Request| {
        request.path.contains("/configmaps/new")
            && request.is_write()
            && !request.path.contains("dryRun")
    };
    let raced = b.before_first(is_real_write, |b| {
        b.patch(&b.config_map("gone", "{}"), yaml("data: {a: precious}"))
    });
    let release = [b.config_map("new", "{}")];
    raced
        .in_set(&release, &save(&raced, &release, "--prune"))
        .exits(3)
        .says(&["data.a"]);
    assert!(b.has(&b.config_map("gone", "{}")));
}

#[test]
fn a_digest_is_not_said_to_fit_a_second_run() {
    let b = Bench::new();
    let down = b.through(|b, request| {
        let is_down = request.path.contains("/deployments/")
            && request.is_write()
            && !request.path.contains("dryRun");
        if is_down {
            Some(Response::new(503, "{}"))
        } else {
            b.forward(request)
        }
    });
    let release = [b.config_map("c", "{}"), b.deployment("i")];
    let digest = down.apply(&release, "diff -o json").values()[0]["digest"]
        .as_str()
        .unwrap()
        .to_owned();
    down.apply(&release, &format!("--timeout 1s --expect-plan {digest}"))
        .exits(1)
        .says(&["new digest"])
        .omits(&["again"]);
}

#[test]
fn a_plan_with_save_config_is_harmless_after_a_success() {
    let b = Bench::new();
    let release = [b.config_map("c", "{a: x}")];
    let flags = save(&b, &release, "--save-config");
    b.in_set(&release, &flags).reports("created");
    b.in_set(&release, &flags).reports("unchanged");
    assert!(
        !b.get(&release[0])["metadata"]["annotations"]
            .to_string()
            .contains("resourceVersion")
    );
}

#[test]
fn a_plan_is_not_saved_over_another_file() {
    let b = Bench::new();
    let file = b.file(&[b.config_map("c", "{}")]);
    b.run(&format!("diff -f {file} --save-plan {file}"))
        .exits(2)
        .says(&["not a plan"]);
    assert!(b.read(&file).contains("ConfigMap"));
}

#[test]
fn a_reviewed_loss_does_not_cover_another_object() {
    let b = Bench::new();
    let reviewed = b.widget("reviewed", "{color: red}");
    b.given(&[b.crd(), reviewed.clone()]);
    let release = [b.crd_of(&[version("v1", &[("size", NUMBER)])])];
    let flags = save(&b, &release, "--allow-unsafe");
    b.remove(&reviewed);
    b.given(&[b.widget("other", "{color: precious}")]);
    b.without_writes(|| b.in_set(&release, &flags))
        .exits(3)
        .says(&["other objects of"]);
}
