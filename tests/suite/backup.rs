//! `--backup`, and the way back from it.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn files(b: &Bench) -> Vec<String> {
    let names = std::fs::read_dir(b.path("saved"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("backup.")));
    names.sort();
    names
}

#[test]
fn it_undoes_an_unsafe_upgrade() {
    let b = stored::with_old_objects(150);
    let narrow = [b.crd_of(&[version("v1", &[("size", NUMBER)])])];
    b.apply(&narrow, "--backup saved")
        .exits(3)
        .omits(&["--backup DIR"]);
    b.apply(&narrow, "--allow-unsafe --backup saved").ok();
    assert_eq!(files(&b).len(), 3);
    b.patch(
        &b.widget("w7", "{}"),
        yaml("metadata: {labels: {touched: a}}"),
    );
    b.run("-R -f saved").ok();
    assert_eq!(
        b.get(&b.widget("w7", "{}"))["spec"],
        yaml("{size: 7, color: red}")
    );
}

#[test]
fn what_no_served_version_shows_stops_it() {
    let b = stored::with_old_objects(1);
    let hidden = with(version("v1", stored::FIELDS), json!({"served": false}));
    b.given(&[b.crd_of(&[hidden, version("v2", &[("size", NUMBER)])])]);
    eventually(|| b.kubectl(&format!("get --raw /apis/{}/v2", b.group)).status == Some(0));
    b.without_writes(|| {
        b.run(&format!("migrate {}", b.widgets))
            .exits(3)
            .says(&["stops the run if it cannot see all"]);
        b.run(&format!("migrate {} --allow-unsafe --backup a", b.widgets))
            .exits(3)
            .says(&["cannot be saved", "spec.color"]);
        b.apply(&[b.crd()], "delete --delete-instances --backup b")
            .exits(3)
            .says(&["cannot be saved"]);
    });
}

#[test]
fn it_holds_what_only_an_old_version_shows() {
    let b = stored::with_old_objects(1);
    let narrow = b.crd_of(&[
        version("v1", stored::FIELDS),
        version("v2", &[("size", NUMBER)]),
    ]);
    b.given(&[narrow]);
    b.run(&format!(
        "migrate {} --allow-unsafe --backup saved",
        b.widgets
    ))
    .ok();
    assert!(
        files(&b)
            .iter()
            .any(|name| b.read(&format!("saved/{name}")).contains("color: red"))
    );
}

#[test]
fn it_undoes_a_delete_with_all_that_went_along() {
    let b = Bench::with_controllers();
    let (home, owner) = (
        b.namespace(&format!("{}-b", b.ns)),
        b.widget("owner", "{size: 3}"),
    );
    let inside = with(
        b.object("v1", "Secret", "s", "stringData: {a: b}"),
        json!({"metadata": {"namespace": home["metadata"]["name"]}}),
    );
    b.given(&[b.crd(), owner.clone(), home.clone(), inside.clone()]);
    let dependent = b.owned_by(&owner, b.config_map("dependent", "{a: b}"));
    b.given(from_ref(&dependent));
    b.apply(
        &[b.crd(), home],
        "delete --delete-instances --delete-contents --backup saved",
    )
    .ok();
    // The garbage collector is slow to learn of a new kind.
    b.send("DELETE", "application/json", &dependent, "", &Value::Null);
    let paths = files(&b)
        .into_iter()
        .map(|name| b.path(&format!("saved/{name}")))
        .chain([b.path("saved")]);
    assert!(
        paths
            .into_iter()
            .all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
    b.run("-R -f saved").ok().omits(&["twice"]);
    assert_eq!(
        (&b.get(&owner)["spec"]["size"], &b.get(&inside)["data"]["a"]),
        (&json!(3), &json!("Yg=="))
    );
    assert!(b.has(&dependent) && b.get(&dependent)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn it_undoes_a_prune_and_a_recreation() {
    let b = Bench::with_controllers();
    b.in_set(&[b.job("one"), b.config_map("gone", "{a: b}")], "")
        .ok();
    b.in_set(&[b.job("two")], "--prune --recreate job --backup saved")
        .reports("recreated pruned");
    b.in_set(&[b.job("two")], "--prune --recreate job --backup saved")
        .reports("unchanged");
    b.run("-R -f saved --recreate job")
        .reports("created recreated");
    assert_eq!(
        b.get(&b.job(""))["spec"]["template"]["spec"]["containers"][0]["image"],
        "one"
    );
}

#[test]
fn a_second_run_keeps_the_first_copies_and_adds_the_changes_of_others() {
    let b = Bench::new();
    let maps =
        |value: &str| ["done", "late"].map(|name| b.config_map(name, &format!("{{a: {value}}}")));
    b.given(&maps("first"));
    let failing = b.through(|b, request| {
        if request.is_write() && request.path.contains("/late") && !b.path("mended").exists() {
            Some(Response::failure(400, "no"))
        } else {
            b.forward(request)
        }
    });
    failing.apply(&maps("new"), "--backup saved").exits(1);
    b.given(&maps("theirs"));
    b.write("mended", "");
    failing.apply(&maps("new"), "--backup saved").ok();
    assert!(
        files(&b)
            .iter()
            .any(|name| name.ends_with("done.yaml.later")
                && b.read(&format!("saved/{name}")).contains("theirs"))
    );
    b.run("-R -f saved").ok();
    assert_eq!(
        maps("").map(|map| b.get(&map)["data"]["a"].clone()),
        ["first", "theirs"]
    );
}

#[test]
fn without_its_copy_no_write_is_sent() {
    let b = Bench::new();
    let map = |value: &str| [b.config_map("c", &format!("{{a: {value}}}"))];
    b.given(&map("one"));
    b.apply(&map("two"), "--backup saved").ok();
    b.write(
        "p.yaml",
        "{version: 1, allow: [{}], limits: {backupSize: '10'}}",
    );
    let blind = b.limited_to(yaml(
        "[{verbs: [patch, create], apiGroups: [''], resources: [configmaps]}]",
    ));
    b.without_writes(|| {
        b.apply(&map("three"), "--backup saved")
            .exits(2)
            .says(&["saved", "another input"]);
        b.apply(&map("two"), "delete --backup saved")
            .exits(2)
            .says(&["another command"]);
        b.apply(&map("three"), "--backup .")
            .exits(2)
            .says(&["other files"]);
        b.apply(&map("three"), "--backup p.yaml/below").exits(2);
        b.apply(&map("three"), "--backup small --policy p.yaml")
            .exits(3)
            .says(&["limits.backupSize"]);
    });
    blind
        .without_writes(|| blind.apply(&map("three"), "--backup unseen"))
        .exits(1);
}

#[test]
fn a_backup_of_this_release_stays_usable() {
    let b = Bench::new();
    b.write(
        "saved/backup.record",
        r#"{"version": 1, "cluster": "https://a.example", "command": {"verb": "apply"}, "inputSha256": "0"}"#,
    );
    b.write("saved/backup.journal", "\nsaved 1 2 3 .\nsent 1 0 0 .\n");
    let owners = base64(
        r#"{"lastApplied": null, "managedFields": [{"manager": "ci", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:a": {}}}}]}"#,
    );
    let first = b.config_map("c", "{a: first}");
    b.write(
        "saved/0000001-configmaps.yaml",
        format!("---\n# kubectl-applycrd/ownership: {owners}\n{first}\n"),
    );
    b.write(
        "saved/0000002-configmaps.yaml.later",
        format!("---\n{}\n", b.config_map("c", "{a: later}")),
    );
    b.run("-R -f saved").reports("created");
    assert_eq!(b.get(&first)["data"]["a"], "first");
    assert_eq!(
        b.get(&first)["metadata"]["managedFields"][0]["manager"],
        "ci"
    );
}

#[test]
fn of_an_object_that_is_harmed_and_then_pruned_the_first_copy_counts() {
    let b = Bench::new();
    let gone = b.widget("gone", "{size: 1, color: red}");
    b.in_set(&[b.crd(), gone.clone()], "").ok();
    b.in_set(
        &[b.crd_of(&[version("v2", &[("size", NUMBER)])])],
        "--prune --migrate --allow-unsafe --backup saved",
    )
    .ok();
    b.run("-R -f saved --migrate").ok();
    assert_eq!(b.get(&gone)["spec"], gone["spec"]);
    b.run("-R -f . --backup inside")
        .exits(2)
        .says(&["inside the input"]);
}
