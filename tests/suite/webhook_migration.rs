//! Migrations in which a webhook converts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::stored::*;
use crate::support::*;

const RENAMED: &[(&str, &str)] = &[("size", NUMBER), ("colour", TEXT)];

/// A CRD's conversion by `convert(object, is_to_v2)`. The webhook is down while that gives none.
fn webhook(
    b: &Bench,
    convert: impl Fn(&Value, bool) -> Option<Value> + Send + Sync + 'static,
) -> Value {
    let client = b.webhook(move |request| {
        let wanted = &request["desiredAPIVersion"];
        let relabel = |object| {
            Some(with(
                convert(object, wanted.as_str()?.ends_with("v2"))?,
                json!({"apiVersion": wanted}),
            ))
        };
        let objects = request["objects"]
            .as_array()?
            .iter()
            .map(relabel)
            .collect::<Option<Vec<_>>>()?;
        Some(json!({"result": {"status": "Success"}, "convertedObjects": objects}))
    });
    json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}}}})
}

/// v1's `color` is v2's `colour`.
fn renaming_webhook(b: &Bench, is_up: impl Fn() -> bool + Send + Sync + 'static) -> Value {
    webhook(b, move |object, is_to_v2| {
        let (from, to) = if is_to_v2 {
            ("color", "colour")
        } else {
            ("colour", "color")
        };
        is_up().then(|| {
            with(
                object.clone(),
                json!({"spec": {from: null, to: object["spec"][from]}}),
            )
        })
    })
}

#[test]
fn with_a_webhook_the_workloads_come_first_and_pruning_is_judged_after_conversion() {
    let b = with_old_objects(2);
    let (observer, workload) = (
        b.clone(),
        with(
            b.shop()[1].clone(),
            json!({"metadata": {"namespace": b.ns}}),
        ),
    );
    let deployment = workload.clone();
    let webhook = renaming_webhook(&b, move || observer.has(&deployment));
    let release = |fields| {
        [
            with(b.crd_of(&[version("v2", fields)]), webhook.clone()),
            workload.clone(),
        ]
    };
    let before = stored(&b);
    b.apply(&release(&[("size", NUMBER)]), "--migrate")
        .exits(3)
        .says(&["spec.colour", "no object was rewritten", "already written"]);
    assert_eq!(stored(&b), before);
    b.apply(&release(&[("size", NUMBER), ("colour", TEXT)]), "--migrate")
        .reports("configured unchanged");
    assert_migrated(&b, 2, "{size: 7, colour: red}");
    assert!(!b.get(&b.crd()).to_string().contains("preserve-unknown"));
}

#[test]
fn a_release_that_drops_its_webhook_migrates_through_the_live_one() {
    let b = with_old_objects(2);
    let renamed = version("v2", &[("size", NUMBER), ("colour", TEXT)]);
    b.apply(
        &[with(
            b.crd_of(&[version("v1", FIELDS), renamed.clone()]),
            renaming_webhook(&b, || true),
        )],
        "",
    )
    .ok();
    b.apply(&[b.crd_of(&[renamed])], "--migrate")
        .reports("configured");
    assert_migrated(&b, 2, "{size: 7, colour: red}");
}

#[test]
fn migrate_tries_the_webhook_since_schemas_cannot_tell_a_rename_from_a_loss() {
    let b = with_old_objects(2);
    let migrate = format!("migrate {}", b.widgets);
    let unchanged = webhook(&b, |object, _| Some(object.clone()));
    let forgetful = webhook(&b, |object, _| {
        Some(with(object.clone(), json!({"spec": {"color": null}})))
    });
    for (fields, conversion) in [(RENAMED, unchanged), (FIELDS, forgetful)] {
        b.given(&[with(
            b.crd_of(&[version("v1", FIELDS), version("v2", fields)]),
            conversion,
        )]);
        b.without_writes(|| b.run(&migrate))
            .exits(3)
            .says(&["spec.color would lose its value in 2 stored objects"]);
        b.without_writes(|| b.apply(&[b.crd_of(&[version("v2", fields)])], "--migrate"))
            .exits(3)
            .says(&["spec.color"]);
    }
    let renaming = renaming_webhook(&b, || true);
    let hidden = with(version("v1", FIELDS), json!({"served": false}));
    b.given(&[with(
        b.crd_of(&[hidden, version("v2", RENAMED)]),
        renaming.clone(),
    )]);
    b.without_writes(|| b.run(&migrate))
        .exits(3)
        .says(&["stored at v1 may lose spec.color"]);

    b.apply(
        &[with(
            b.crd_of(&[version("v1", FIELDS), version("v2", RENAMED)]),
            renaming,
        )],
        "",
    )
    .ok();
    let no_dry_runs = b.write("p.yaml", "{version: 1, allow: [{dryRun: false}]}");
    b.without_writes(|| b.run(&format!("{migrate} --policy {no_dry_runs}")))
        .exits(3)
        .says(&["cannot be tried"]);
    b.run(&migrate).reports("migrated");
    assert_migrated(&b, 2, "{size: 7, colour: red}");
}

#[test]
fn what_a_new_webhook_forgets_is_found_before_any_rewrite() {
    let b = with_old_objects(1);
    let forgetful = webhook(&b, |object, _| {
        Some(with(object.clone(), json!({"spec": {"color": null}})))
    });
    let (next, before) = (
        [with(b.crd_of(&[version("v2", FIELDS)]), forgetful)],
        stored(&b),
    );
    b.apply(&next, "--migrate")
        .exits(3)
        .says(&["spec.color would lose its value"]);
    assert_eq!(stored(&b), before);
    b.apply(&next, "--migrate --allow-unsafe")
        .ok()
        .says(&["warning", "spec.color"]);
    assert_migrated(&b, 1, "{size: 7}");
}

#[test]
fn the_workload_that_converts_stays_until_the_migration_has_succeeded() {
    for next_release_has_a_webhook in [false, true] {
        let b = with_old_objects(1);
        let (observer, is_refused) = (b.clone(), Arc::new(AtomicBool::new(true)));
        let runs_old = move || {
            observer
                .get(&observer.deployment("old"))
                .to_string()
                .contains("\"old\"")
        };
        let conversion = renaming_webhook(&b, runs_old.clone());
        b.given(&[b.deployment("old")]);
        b.apply(
            &[with(
                b.crd_of(&[version("v1", FIELDS), version("v2", RENAMED)]),
                conversion.clone(),
            )],
            "",
        )
        .ok();

        let crd = with(
            b.crd_of(&[version("v2", RENAMED)]),
            if next_release_has_a_webhook {
                conversion
            } else {
                json!({})
            },
        );
        let (next, refuses) = (
            [crd, b.deployment("new"), b.config_map("c", "{}")],
            is_refused.clone(),
        );
        let link = b.through(move |b, request| {
            match request.is_write()
                && request.path.contains("/w0")
                && refuses.load(Ordering::SeqCst)
            {
                true => Some(Response::failure(403, "forbidden")),
                false => b.forward(request),
            }
        });
        link.apply(&next, "--migrate")
            .exits(1)
            .says(&["1 created, 1 blocked, 1 failed"]);
        assert!(runs_old());
        is_refused.store(false, Ordering::SeqCst);
        link.apply(&next, "--migrate")
            .reports("configured unchanged configured");
        assert_migrated(&b, 1, "{size: 7, colour: red}");
    }
}

#[test]
fn storage_does_not_move_to_a_version_where_the_live_webhook_leaves_no_trace_of_a_value() {
    let b = with_old_objects(2);
    let (old, new) = (version("v1", FIELDS), version("v2", RENAMED));
    let relabelling = webhook(&b, |object, _| Some(object.clone()));
    let hidden = with(new.clone(), json!({"served": false}));
    b.given(&[with(b.crd_of(&[hidden, old.clone()]), relabelling.clone())]);
    let served = with(b.crd_of(&[new.clone(), old.clone()]), relabelling.clone());
    b.apply(&[served], "").ok().says(&[
        "which was not checked",
        "v2 has no place for spec.color of v1",
    ]);

    let moved = |conversion: &Value| {
        [with(
            b.crd_of(&[old.clone(), new.clone()]),
            conversion.clone(),
        )]
    };
    b.without_writes(|| b.apply(&moved(&relabelling), ""))
        .exits(3)
        .says(&["spec.color would lose its value in 2"]);
    let dropped = [with(b.crd_of(from_ref(&new)), relabelling)];
    b.apply(&dropped, "--migrate --dry-run=server")
        .exits(3)
        .says(&["spec.color"]);

    let renaming = renaming_webhook(&b, || true);
    b.apply(
        &[with(
            b.crd_of(&[new.clone(), old.clone()]),
            renaming.clone(),
        )],
        "",
    )
    .ok();
    eventually(|| b.get(&b.widget_at("v2", "w0", "{}"))["spec"]["colour"] == "red");
    b.apply(&moved(&renaming), "")
        .reports("configured")
        .omits(&["warning"]);
}

#[test]
fn migrate_says_when_it_could_not_try_the_webhook() {
    let b = with_old_objects(1);
    let versions = [
        with(version("v1", FIELDS), json!({"served": false})),
        version("v2", FIELDS),
    ];
    b.given(&[with(
        b.crd_of(&versions),
        webhook(&b, |object, _| Some(object.clone())),
    )]);
    b.run(&format!("migrate {}", b.widgets))
        .reports("migrated")
        .says(&["v1 is not served, so its conversion"]);
}

#[test]
fn a_rename_does_not_excuse_the_loss_of_another_value() {
    let b = Bench::new();
    let conversion = webhook(&b, |object, is_to_v2| {
        let spec = if is_to_v2 {
            json!({"size": null, "color": null, "count": object["spec"]["size"]})
        } else {
            json!({"count": null, "size": object["spec"]["count"]})
        };
        Some(with(object.clone(), json!({"spec": spec})))
    });
    let (v1, v2) = (version("v1", FIELDS), version("v2", &[("count", NUMBER)]));
    let stores_v1 = with(b.crd_of(&[v2.clone(), v1.clone()]), conversion.clone());
    let stores_v2 = [with(b.crd_of(&[v1, v2]), conversion)];
    b.apply(&[stores_v1, b.widget("a", "{size: 1, color: red}")], "")
        .ok();
    b.without_writes(|| b.apply(&stores_v2, ""))
        .exits(3)
        .says(&["spec.color"])
        .omits(&["spec.size"]);
    b.apply(&[b.widget("a", "{size: 1}")], "").ok();
    let blind = b.limited_to(yaml("[{verbs: [get, '*'], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]"));
    blind
        .apply(&stores_v2, "")
        .exits(3)
        .says(&["cannot be compared"]);
    b.apply(&stores_v2, "").reports("configured");
}

#[test]
fn a_migration_whose_webhook_the_run_cannot_bring_back_is_refused_at_once() {
    let b = Bench::new();
    let is_up = Arc::new(AtomicBool::new(true));
    let switch = is_up.clone();
    let conversion = renaming_webhook(&b, move || switch.load(Ordering::SeqCst));
    let live = with(
        b.crd_of(&[version("v2", RENAMED), version("v1", FIELDS)]),
        conversion.clone(),
    );
    b.apply(
        &[
            live,
            b.widget("a", "{size: 7, color: red}"),
            b.deployment("old"),
        ],
        "",
    )
    .ok();
    is_up.store(false, Ordering::SeqCst);
    let only_v2 = b.crd_of(&[version("v2", RENAMED)]);
    let without_webhook = [
        only_v2.clone(),
        b.deployment("new"),
        b.config_map("c", "{}"),
    ];
    b.without_writes(|| {
        b.apply(&without_webhook, "--migrate")
            .exits(3)
            .says(&["which is down"]);
        b.apply(&without_webhook, "--migrate --dry-run=server")
            .exits(3);
        b.apply(
            &[with(only_v2, conversion), b.deployment("old")],
            "--migrate",
        )
        .exits(3)
        .says(&["nothing in the input"]);
    });
    is_up.store(true, Ordering::SeqCst);
    b.apply(&without_webhook, "--migrate").ok();
    assert_migrated(&b, 1, "{size: 7, colour: red}");
}
