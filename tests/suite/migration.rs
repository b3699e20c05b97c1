//! `migrate` and `apply --migrate`, checked against what etcd really holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::stored::*;
use crate::support::*;

#[test]
fn migrate_rewrites_every_page_right_after_the_storage_version_moves() {
    let b = with_old_objects(300);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    b.run(&format!("migrate {}", b.widgets))
        .reports("migrated")
        .says(&["300 objects rewritten at v2"]);
    assert_migrated(&b, 300, "{size: 7, color: red}");
}

#[test]
fn objects_may_change_or_vanish_but_a_failure_trims_nothing() {
    let b = with_old_objects(3);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    b.without_writes(|| b.run(&format!("migrate {} --dry-run=server", b.widgets)))
        .reports("migrated");
    let changed = AtomicBool::new(false);
    let meddling = b.through(move |b, request| {
        match request
            .path
            .split_once("?fieldManager")
            .map(|(path, _)| &path[path.len() - 2..])
        {
            Some("w0") => b.remove(&b.widget("w0", "{}")),
            Some("w1") if !changed.swap(true, Ordering::SeqCst) => b.patch(
                &b.widget("w1", "{}"),
                json!({"metadata": {"labels": {"a": "b"}}}),
            ),
            Some("w2") => {
                return Some(Response::failure(
                    400,
                    "admission webhook \"w\" denied the request",
                ));
            }
            _ => {}
        }
        b.forward(request)
    });
    meddling
        .run(&format!("migrate {}", b.widgets))
        .exits(1)
        .says(&["1 object could not", "/w2: admission"]);
    assert_eq!(
        b.get(&b.crd())["status"]["storedVersions"],
        json!(["v1", "v2"])
    );
    b.run(&format!("migrate {}", b.widgets)).ok();
    assert_migrated(&b, 2, "{size: 7, color: red}");
}

#[test]
fn an_upgrade_with_no_version_in_common_takes_one_command() {
    for strategy in ["server-side", "replace"] {
        let b = with_old_objects(2);
        let (next, flags) = (
            [
                b.crd_of(&[version("v2", FIELDS)]),
                b.widget_at("v2", "w0", "{size: 7, color: red}"),
            ],
            format!("--strategy {strategy}"),
        );
        b.without_writes(|| b.apply(&next, &flags))
            .exits(3)
            .says(&["drops v1", "--migrate"]);
        let least = b.write(
            "least.yaml",
            &b.apply(&next, &format!("policy {flags} --migrate"))
                .ok()
                .out,
        );
        b.apply(&next, &format!("{flags} --migrate --policy {least}"))
            .reports("configured unchanged");
        assert_migrated(&b, 2, "{size: 7, color: red}");
        b.given(&[b.widget_at("v2", "w1", "{size: 8}")]);
        assert_eq!(
            b.get(&b.widget_at("v2", "w1", "{}"))["spec"],
            json!({"size": 8}),
            "ownership survives"
        );
    }
}

#[test]
fn pruning_needs_consent_and_policy_must_allow_the_whole_migration() {
    let b = with_old_objects(1);
    let narrower = version("v2", &FIELDS[..1]);
    let policy = b.write(
        "p.yaml",
        "{version: 1, allow: [{}], deny: [{resourceNames: [w0], verbs: [patch]}]}",
    );
    b.without_writes(|| {
        b.apply(&[b.crd_of(from_ref(&narrower))], "--migrate")
            .exits(3)
            .says(&["spec.color"]);
        b.apply(
            &[b.crd_of(&[version("v2", FIELDS)])],
            &format!("--migrate --policy {policy}"),
        )
        .exits(3)
        .says(&["deny[0]"]);
        b.given(&[b.crd_of(&[version("v1", FIELDS), narrower.clone()])]);
        b.run(&format!("migrate {}", b.widgets))
            .exits(3)
            .says(&["spec.color"]);
    });
    b.apply(&[b.crd_of(&[narrower])], "--migrate --allow-unsafe")
        .ok();
    assert_migrated(&b, 1, "{size: 7}");
}

#[test]
fn ownership_that_names_a_dropped_version_is_repaired_even_if_it_was_never_stored() {
    let b = Bench::new();
    b.given(&[
        b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)]),
        b.widget("a", "{size: 7}"),
    ]);
    let next = [b.crd_of(&[version("v2", FIELDS)])];
    b.apply(&next, "--dry-run=server")
        .ok()
        .says(&["managedFields", "--migrate"]);
    b.apply(&next, "--migrate").ok();
    assert_migrated(&b, 1, "{size: 7}");
}

#[test]
fn an_upgrade_that_is_killed_after_any_write_is_finished_by_the_next_run() {
    // The bridge, two objects, the status and the final CRD.
    for last_write in 0..5 {
        let b = with_old_objects(2);
        let args = format!(
            "--migrate -f {}",
            b.file(&[b.crd_of(&[version("v2", FIELDS)])])
        );
        let writes = Arc::new(AtomicUsize::new(0));
        let count = writes.clone();
        let cut = b.through(move |b, request| {
            if count.load(Ordering::SeqCst) > last_write {
                return None;
            }
            let response = b.forward(request)?;
            if request.method != "GET" && count.fetch_add(1, Ordering::SeqCst) >= last_write {
                return None;
            }
            Some(response)
        });
        let mut running = cut.plugin(&args).spawn().unwrap();
        eventually(|| writes.load(Ordering::SeqCst) > last_write);
        running.kill().and(running.wait()).unwrap();
        b.run(&args).ok();
        assert_migrated(&b, 2, "{size: 7, color: red}");
        assert_eq!(
            b.get(&b.crd())["spec"]["versions"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn a_version_that_is_not_served_is_migrated_only_if_it_can_lose_nothing() {
    let b = with_old_objects(1);
    let hidden = with(version("v1", FIELDS), json!({"served": false}));
    let (narrower, migrate) = (
        version("v2", &FIELDS[..1]),
        format!("migrate {}", b.widgets),
    );
    b.given(&[b.crd_of(&[hidden.clone(), narrower.clone()])]);
    b.without_writes(|| b.run(&migrate))
        .exits(3)
        .says(&["stored at v1 may lose spec.color", "serve every version"]);
    b.without_writes(|| b.apply(&[b.crd_of(from_ref(&narrower))], "--migrate"))
        .exits(3)
        .says(&["spec.color"]);
    // The hint leads to the objects that matter.
    b.apply(&[b.crd_of(&[version("v1", FIELDS), narrower])], "")
        .ok();
    b.run(&migrate)
        .exits(3)
        .says(&["spec.color would lose its value", "/w0"]);
    b.apply(&[b.crd_of(&[hidden, version("v2", FIELDS)])], "")
        .ok();
    b.run(&migrate).ok();
    assert_migrated(&b, 1, "{size: 7, color: red}");
}

#[test]
fn a_rewrite_through_a_narrower_version_than_the_stored_one_is_refused() {
    let b = with_old_objects(1);
    b.given(&[b.crd_of(&[
        version("v2", &FIELDS[..1]),
        with(version("v1", FIELDS), json!({"served": false})),
    ])]);
    b.without_writes(|| b.run(&format!("migrate {}", b.widgets)))
        .exits(3)
        .says(&["spec.color"]);
}

#[test]
fn a_404_about_anything_else_is_not_a_vanished_object() {
    let b = with_old_objects(1);
    let next = [b.crd_of(&[version("v2", FIELDS)])];
    let elsewhere = json!({"kind": "Status", "message": "namespaces \"n\" not found", "details": {"kind": "namespaces", "name": "n"}});
    let own = json!({"kind": "Status", "message": "widgets \"w0\" not found", "details": {"kind": "widgets", "name": "w0"}});
    for answer in [elsewhere, own] {
        let refusing =
            b.through(
                move |b, request| match request.is_write() && request.path.contains("/w0") {
                    true => Some(Response::new(404, answer.to_string())),
                    false => b.forward(request),
                },
            );
        refusing
            .apply(&next, "--migrate --timeout 2s")
            .exits(1)
            .says(&["1 object could not be rewritten"]);
    }
    b.deny_with_404("UPDATE", &b.widget("w0", "{}"));
    b.apply(&next, "--migrate")
        .exits(1)
        .says(&["denied the request"]);
    assert_eq!(
        b.get(&b.crd())["status"]["storedVersions"],
        json!(["v1", "v2"])
    );
}

#[test]
fn ownership_is_repaired_however_it_came_to_name_a_removed_version() {
    let names_v1 = |b: &Bench| {
        stored(b)[0]
            .to_string()
            .contains(&format!("{}/v1", b.group))
    };
    let [old, new] = ["v1", "v2"].map(|name| version(name, FIELDS));

    // The version is first unserved, and then removed with no migration, by another tool.
    for is_removed_already in [false, true] {
        let b = Bench::new();
        b.given(&[
            b.crd_of(&[old.clone(), new.clone()]),
            b.widget("a", "{size: 7}"),
        ]);
        b.apply(
            &[b.crd_of(&[with(old.clone(), json!({"served": false})), new.clone()])],
            "--migrate",
        )
        .ok();
        if is_removed_already {
            b.given(&[b.crd_of(from_ref(&new))]);
        }
        b.apply(
            &[
                b.crd_of(from_ref(&new)),
                b.widget_at("v2", "a", "{color: red}"),
            ],
            "--migrate",
        )
        .ok();
        assert_migrated(&b, 1, "{color: red}");
    }

    // A client writes through it after the rewrite.
    let b = with_old_objects(1);
    let late = b.before_first(
        |request| request.path.contains("/status"),
        |b| b.given_by("late", &[b.widget("w0", "{size: 7}")]),
    );
    late.apply(&[b.crd_of(&[new])], "--migrate")
        .ok()
        .says(&["managedFields repaired in 1 object"]);
    assert!(!names_v1(&b));
}

#[test]
fn a_default_of_the_new_version_costs_no_manager_its_fields() {
    for keeps_v1 in [false, true] {
        let b = Bench::new();
        let v1 = version("v1", &[("size", NUMBER)]);
        let v2 = version(
            "v2",
            &[("size", NUMBER), ("color", "{type: string, default: red}")],
        );
        b.given(&[b.crd_of(from_ref(&v1))]);
        b.given_by("owner", &[b.widget("a", "{size: 1}")]);
        if keeps_v1 {
            b.apply(&[b.crd_of(&[v1, v2])], "").ok();
            b.run(&format!("migrate {}", b.widgets)).ok();
        } else {
            b.apply(&[b.crd_of(&[v2])], "--migrate").ok();
        }
        let changed = b.widget_at("v2", "a", "{size: 2, color: blue}");
        let owners = b.get(&changed)["metadata"]["managedFields"].clone();
        assert!(
            owners[0]["manager"] == "owner" && owners[1].is_null(),
            "{owners}"
        );
        b.given_by("owner", &[changed]);
    }
}
