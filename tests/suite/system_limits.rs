//! What the sandbox needs from the system to start, and what is said when the system refuses it.

use crate::support::*;

fn preview_under(limit: &str) -> Done {
    let b = Bench::offline();
    let script = format!(
        "ulimit {limit}; exec $0 --dry-run=client -f {}",
        b.file(&[b.config_map("c", "{}")])
    );
    b.command("sh", "-ec")
        .arg(script)
        .arg(programs::plugin())
        .output()
        .unwrap()
        .into()
}

/// The limit on a file's size also covers a memfd, whose sealing fails too rarely to be provoked here.
#[test]
fn a_run_writes_no_file_even_in_memory() {
    preview_under("-f 0").reports("created");
}

#[test]
fn the_documented_address_space_is_enough() {
    preview_under(&format!("-v {}", 5 << 20)).reports("created");
}

#[test]
fn a_refusal_by_the_system_is_not_called_a_bug() {
    for (limit, cause) in [
        ("-v 2000000", "Cannot allocate memory"),
        ("-n 6", "Too many open files"),
    ] {
        preview_under(limit)
            .exits(1)
            .says(&["cannot start the sandbox", cause, "ulimit"])
            .omits(&["bug", "panicked"]);
    }
}
