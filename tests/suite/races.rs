//! A write goes only over the state that was judged.

use crate::support::stored::*;
use crate::support::*;

fn with_fields(b: &Bench, names: &[&str]) -> Value {
    b.crd_of(&[version(
        "v1",
        &Vec::from_iter(names.iter().map(|name| (*name, TEXT))),
    )])
}

#[test]
fn a_crd_that_another_release_creates_or_changes_meanwhile_is_judged_again() {
    for (strategy, exists) in ["server-side", "replace", "merge"]
        .into_iter()
        .flat_map(|one| [(one, false), (one, true)])
    {
        let b = Bench::new();
        if exists {
            b.given(&[with_fields(&b, &["a"])]);
        }
        let other = |b: &Bench| {
            b.given(&[
                with_fields(b, &["a", "theirs"]),
                b.widget("w", "{theirs: x}"),
            ])
        };
        let done = b.before_first(Request::is_write, other).apply(
            &[with_fields(&b, &["a", "ours"]), b.deployment("i")],
            &format!("--strategy {strategy}"),
        );
        done.exits(3)
            .says(&["spec.theirs", "after it was checked", "1 blocked"]);
        assert_eq!(b.get(&b.widget("w", "{}"))["spec"], json!({"theirs": "x"}));
    }
}

#[test]
fn a_harmless_change_meanwhile_does_not_fail_the_run() {
    let label = |b: &Bench| b.patch(&b.crd(), json!({"metadata": {"labels": {"a": "b"}}}));
    let unused_field = |b: &Bench| b.given(&[with_fields(b, &["a", "unused"])]);
    for change in [label as fn(&Bench), unused_field] {
        let b = Bench::new();
        b.given(&[with_fields(&b, &["a"])]);
        b.before_first(Request::is_write, change)
            .apply(&[with_fields(&b, &["a", "ours"])], "")
            .reports("configured");
    }
}

#[test]
fn taking_a_crd_over_from_client_side_apply_is_no_race() {
    let b = Bench::new();
    b.kubectl(&format!("apply -f {}", b.file(&[with_fields(&b, &["a"])])))
        .ok();
    b.run(&format!("wait {}", b.widgets)).ok();
    let before = b.writes().len();
    b.apply(&[with_fields(&b, &["a", "ours"])], "")
        .reports("configured");
    assert_eq!(b.writes().len(), before + 2);
}

#[test]
fn a_storage_version_that_flips_and_flips_back_during_a_migration_is_noticed() {
    let b = with_old_objects(1);
    let storing = |b: &Bench, order: [&str; 2]| b.crd_of(&order.map(|name| version(name, FIELDS)));
    b.given(&[storing(&b, ["v1", "v2"])]);
    let flip = move |b: &Bench| {
        b.apply(&[storing(b, ["v2", "v1"])], "").ok();
        eventually(|| {
            b.patch(
                &b.widget("w0", "{}"),
                json!({"metadata": {"labels": {"a": fastrand::u32(..).to_string()}}}),
            );
            stored(b)[0]["apiVersion"] == format!("{}/v1", b.group)
        });
        b.apply(&[storing(b, ["v1", "v2"])], "").ok();
    };
    b.before_first(|request| request.path.contains("/status"), flip)
        .run(&format!("migrate {}", b.widgets))
        .ok();
    assert_migrated(&b, 1, "{size: 7, color: red}");
}

#[test]
fn a_schema_that_narrows_after_migrate_checked_it_is_judged_again() {
    let b = with_old_objects(1);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    let narrow =
        |b: &Bench| b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", &FIELDS[..1])])]);
    let racing = b.before_first(|request| request.path.ends_with(".example.com/v2"), narrow);
    b.without_writes(|| racing.run(&format!("migrate {}", b.widgets)))
        .exits(3)
        .says(&["spec.color"]);
}

#[test]
fn simultaneous_runs_of_one_migration_all_succeed() {
    let b = with_old_objects(20);
    let args = format!(
        "--migrate -f {}",
        b.file(&[b.crd_of(&[version("v2", FIELDS)])])
    );
    for copy in [(); 3].map(|()| b.plugin(&args).spawn().unwrap()) {
        Done::from(copy.wait_with_output().unwrap()).ok();
    }
    assert_migrated(&b, 20, "{size: 7, color: red}");
    assert_eq!(
        b.get(&b.crd())["spec"]["versions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn an_object_that_is_created_after_the_check_is_not_pruned_by_the_migration() {
    let b = Bench::new();
    b.given(&[b.crd(), b.widget("a", "{size: 1}")]);
    let late = b.before_first(Request::is_write, |b| {
        b.given(&[b.widget("late", "{color: red}")])
    });
    late.apply(
        &[b.crd_of(&[version("v2", &[("size", NUMBER)])])],
        "--migrate",
    )
    .exits(3)
    .says(&["spec.color", "late"]);
    assert_eq!(b.get(&b.widget("late", "{}"))["spec"]["color"], "red");
}

#[test]
fn a_schema_that_narrows_under_the_rewrites_stops_them_and_is_reported() {
    let b = with_old_objects(1);
    b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)])]);
    let narrow = |b: &Bench| {
        b.given(&[b.crd_of(&[version("v1", FIELDS), version("v2", &[("size", NUMBER)])])])
    };
    let done = b
        .before_first(Request::is_write, narrow)
        .run(&format!("migrate {}", b.widgets));
    done.exits(3)
        .says(&["up to 1 object may have lost spec.color"]);
    assert_eq!(
        b.get(&b.crd())["status"]["storedVersions"],
        json!(["v1", "v2"])
    );
}
