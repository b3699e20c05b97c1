//! An input that is short by accident prunes nothing, and a misspelt `--skip-kind` deletes nothing.

use crate::support::*;

fn two_folders() -> (Bench, String) {
    let b = Bench::new();
    b.write("bundle/top.json", b.config_map("top", "{}").to_string());
    b.write(
        "bundle/db/inner.json",
        b.config_map("inner", "{}").to_string(),
    );
    let prune = format!("--applyset app -n {} --prune", b.ns);
    b.run(&format!("{prune} -R -f bundle"))
        .reports("created created");
    (b, prune)
}

#[test]
fn a_subfolder_that_was_not_read_stops_a_prune() {
    let (b, prune) = two_folders();
    b.without_writes(|| {
        for command in ["apply", "diff"] {
            b.run(&format!("{command} {prune} -f bundle"))
                .exits(2)
                .says(&["bundle/db/inner.json", "add -R"]);
        }
    });
    b.run(&format!("{prune} -f bundle -f bundle/db"))
        .reports("unchanged unchanged");
    std::fs::rename(b.path("bundle/db"), b.path("db")).unwrap();
    b.run(&format!("{prune} -f bundle"))
        .reports("unchanged pruned");
    std::fs::rename(b.path("db"), b.path("bundle/db")).unwrap();
    // With nothing left to prune, nothing is at stake.
    b.run(&format!("{prune} -f bundle")).reports("unchanged");
}

#[test]
#[cfg(unix)]
fn a_link_that_was_not_followed_stops_a_prune() {
    let (b, prune) = two_folders();
    std::fs::rename(b.path("bundle/db"), b.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", b.path("bundle/db")).unwrap();
    std::os::unix::fs::symlink(".", b.path("bundle/loop")).unwrap();
    b.without_writes(|| b.run(&format!("{prune} -R -f bundle")))
        .exits(2)
        .says(&["bundle/db/inner.json", "its own -f"]);
    std::fs::remove_file(b.path("bundle/top.json")).unwrap();
    b.write("bundle/new.json", b.config_map("new", "{}").to_string());
    b.run(&format!("{prune} -R -f bundle -f bundle/db"))
        .reports("created unchanged pruned");
    std::fs::remove_dir_all(b.path("elsewhere")).unwrap();
    b.without_writes(|| b.run(&format!("{prune} -R -f bundle")))
        .exits(2)
        .says(&["bundle/db was not read"]);
}

#[test]
fn an_empty_source_stops_a_prune() {
    let (b, prune) = two_folders();
    for content in [
        "",
        "# nothing was rendered\n---\n",
        "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": []}",
    ] {
        b.write("bundle/db/inner.json", content);
        b.without_writes(|| b.run(&format!("{prune} -R -f bundle")))
            .exits(2)
            .says(&["no object in bundle/db/inner.json"]);
    }
    std::fs::remove_file(b.path("bundle/db/inner.json")).unwrap();
    b.run(&format!("{prune} -f bundle -f -"))
        .exits(2)
        .says(&["no object in <stdin>"]);
    b.run(&format!("{prune} -f bundle"))
        .reports("unchanged pruned");
}

#[test]
fn a_prune_of_most_of_a_set_needs_a_number() {
    let b = Bench::new();
    let maps = Vec::from_iter((0..13).map(|number| b.config_map(&format!("c{number}"), "{}")));
    b.in_set(&maps, "").ok();
    b.without_writes(|| {
        b.in_set(&maps[..2], "--prune")
            .exits(3)
            .says(&["--max-prune 11"]);
        b.in_set(&maps[..2], "diff --prune --summary")
            .exits(3)
            .prints(&["c12"]);
        b.in_set(&maps[..12], "--prune --max-prune 0").exits(3);
        b.in_set(&maps, "--max-prune 1").exits(2);
    });
    b.in_set(&maps[..2], "--prune --max-prune 11")
        .ok()
        .says(&["11 pruned"]);
}

#[test]
fn skip_kind_must_name_a_kind_and_may_use_a_crds_short_name() {
    let b = Bench::new();
    let short = format!("w{}", b.ns);
    b.apply(
        &[with(
            b.crd(),
            json!({"spec": {"names": {"shortNames": [short]}}}),
        )],
        "",
    )
    .ok();
    let (widget, set) = (b.widget("a", "{}"), format!("--applyset app -n {}", b.ns));
    let bundle = [b.config_map("c", "{}"), widget.clone()];
    b.in_set(&bundle, "").ok();
    b.without_writes(|| {
        b.apply(&bundle, "delete --skip-kind wigdet")
            .exits(2)
            .says(&["wigdet"]);
        b.in_set(&bundle[..1], "--prune --skip-kind wigdet")
            .exits(2);
        b.run(&format!("delete {set} --skip-kind wigdet")).exits(2);
    });
    b.in_set(
        &bundle[..1],
        &format!("--prune --skip-kind {short},cronjobs"),
    )
    .reports("unchanged");
    b.apply(&bundle, &format!("delete --skip-kind {short}"))
        .reports("skipped deleted")
        .omits(&["warning"]);
    b.run(&format!("delete {set} --skip-kind {short}"))
        .reports("skipped");
    assert!(b.has(&widget));
}
