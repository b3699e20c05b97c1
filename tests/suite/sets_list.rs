//! `list`, and what a set's parent records for it.

use crate::support::*;

fn listed(b: &Bench) -> Value {
    b.run(&format!("list -n {} -o json", b.ns)).ok().values()[0]["sets"][0].clone()
}

#[test]
fn a_set_shows_its_members_versions_and_last_change() {
    let b = Bench::new();
    let versioned = with(
        b.config_map("c", "{a: b}"),
        yaml("metadata: {labels: {app.kubernetes.io/version: 1.4.2}}"),
    );
    let release = [versioned, b.secret("stringData: {a: b}")];
    let file = b.file(&release);
    let flags = format!("--applyset app -n {} -f {file}", b.ns);
    b.run(&flags).ok();
    let first = listed(&b);
    assert_eq!(first["inputSha256"], b.sha256(&file));
    assert_eq!(
        [&first["members"], &first["versions"], &first["complete"]],
        [&json!(2), &json!(["1.4.2"]), &json!(true)]
    );
    b.run("list -A").ok().prints(&[
        "NAMESPACE",
        &b.ns,
        "1.4.2",
        first["changedAt"].as_str().unwrap(),
    ]);

    b.write(&file, b.read(&file) + "# Only a comment.\n");
    b.without_writes(|| b.run(&flags)).ok();
    assert_eq!(listed(&b), first);

    let only_metadata = b.through(|b, request| {
        let is_whole = !request
            .header("accept")
            .unwrap_or_default()
            .contains("PartialObjectMetadata");
        if request.path.contains("/secrets") && is_whole {
            None
        } else {
            b.forward(request)
        }
    });
    assert_eq!(listed(&only_metadata), first);
}

#[test]
fn a_parent_of_an_earlier_release_lists_and_is_left_alone() {
    let b = Bench::new();
    let release = [b.config_map("c", "{a: b}")];
    b.in_set(&release, "").ok();
    let newer = "{kubectl-applycrd/input-sha256: null, kubectl-applycrd/changed-at: null, kubectl-applycrd/complete: null}";
    b.patch(
        &b.object("v1", "Secret", "app", "{}"),
        json!({"metadata": {"annotations": yaml(newer)}}),
    );
    b.without_writes(|| b.in_set(&release, "--prune")).ok();
    let set = listed(&b);
    assert!(
        set["members"] == 1 && set["complete"].is_null() && set["changedAt"].is_null(),
        "{set}"
    );
}

#[test]
fn a_set_in_another_namespace_is_pointed_to() {
    let b = Bench::new();
    b.apply(
        &[b.config_map("c", "{a: b}")],
        &format!("--applyset {0} -n {0}", b.ns),
    )
    .ok();
    for command in ["status", "delete"] {
        b.run(&format!("{command} --applyset {} -n kube-public", b.ns))
            .says(&[&format!("--applyset-namespace {}", b.ns)]);
    }
    b.run("list -n kube-public")
        .ok()
        .says(&["no set in the namespace kube-public; there are some in"]);
}
