//! What a busy server or a lasting fault costs, as the user sees it. The bounds on requests and time are tested in `core`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use crate::support::*;

const DOWN: &str = "Internal error occurred: failed calling webhook \"w\": no endpoints";

fn maps(b: &Bench, count: usize) -> Vec<Value> {
    (0..count)
        .map(|number| b.config_map(&format!("c{number}"), "{}"))
        .collect()
}

#[test]
fn every_write_gets_through_a_server_that_is_busy_at_first() {
    let writes = AtomicUsize::new(0);
    let b = Bench::new().through(move |b, request| {
        if request.is_write() && writes.fetch_add(1, SeqCst) < 40 {
            return Some(Response::failure(429, "too many requests"));
        }
        b.forward(request)
    });
    b.apply(&maps(&b, 100), "").ok().says(&["100 created"]);
}

#[test]
fn a_webhook_that_stays_down_is_named_once_and_spares_the_others() {
    let b = Bench::new().through(move |b, request| {
        if request.is_write() && request.path.contains("/configmaps/") {
            return Some(Response::failure(500, DOWN));
        }
        b.forward(request)
    });
    let bundle = [maps(&b, 100), vec![b.deployment("one")]].concat();
    let done = b.apply(&bundle, "--timeout 2s");
    done.exits(1)
        .says(&["1 created, 100 failed", "the same for"]);
    assert!(done.err.lines().count() < 15, "{}", done.err);
}

#[test]
fn one_cause_is_shown_once_and_has_an_event_for_each_object() {
    let b = Bench::new();
    let reader = b.limited_to(yaml(
        "[{verbs: [get], apiGroups: [''], resources: [configmaps]}]",
    ));
    let done = reader.apply(&maps(&b, 50), "-o events");
    done.exits(1)
        .says(&["the same for 49 more: configmap/c", "and 44 others"]);
    assert_eq!(done.err.matches("is forbidden").count(), 1, "{}", done.err);
    let count = |event: &str| {
        done.values()
            .iter()
            .filter(|line| line["event"] == event)
            .count()
    };
    assert_eq!([count("error"), count("result")], [50; 2]);

    let policy = b.write("p.yaml", "{version: 1, allow: [{verbs: [get]}]}");
    let refused = b.apply(&maps(&b, 10), &format!("--policy {policy}"));
    assert_eq!(refused.exits(3).err.matches("error: ").count(), 10);
}

#[test]
fn an_endless_410_ends_at_the_timeout() {
    let b = Bench::new();
    b.given(&[b.crd(), b.widget("a", "{size: 1}")]);
    let expired = json!({"kind": "Status", "code": 410, "message": "too old", "metadata": {"continue": "again"}});
    let link = b.through(move |b, request| match request.path.contains("/widgets?") {
        true => Some(Response::new(410, expired.to_string())),
        false => b.forward(request),
    });
    link.apply(
        &[b.crd_of(&[version("v1", &[("size", NUMBER)])])],
        "--timeout 1s",
    )
    .exits(3)
    .says(&["too old"]);
}

#[test]
fn a_wait_goes_on_while_other_crds_become_ready() {
    let b = Bench::new();
    let kinds = [
        "Kinda", "Kindb", "Kindc", "Kindd", "Kinde", "Kindf", "Kindg", "Kindh",
    ];
    let crds = kinds.map(|kind| {
        let plural = kind.to_lowercase();
        let names = json!({"kind": kind, "plural": plural});
        with(b.crd(), json!({"metadata": {"name": format!("{plural}.{}", b.group)}, "spec": {"names": names}}))
    });
    for (command, word) in [("apply", "8 created"), ("wait", "8 established")] {
        let start = Instant::now();
        let slow = b.through(move |b, request| {
            let mut response = b.forward(request)?;
            if request.path == format!("/apis/{}/v1", b.group) {
                for kind in kinds.iter().skip(start.elapsed().as_secs() as usize) {
                    response.body = String::from_utf8_lossy(&response.body)
                        .replace(&kind.to_lowercase(), "hidden")
                        .into();
                }
            }
            Some(response)
        });
        slow.apply(&crds, &format!("{command} --timeout 5s"))
            .ok()
            .says(&[word]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_abridges_skipped_lines_and_repeats_a_buried_refusal() {
    let b = Bench::new().env("TERM", "xterm").env("NO_COLOR", "1");
    let on_terminal = |b: &Bench, args: String| {
        let line = format!("stty cols 100; {} {args}", programs::plugin().display());
        Done::from(
            b.command("script", "-qe /dev/null -c")
                .arg(line)
                .output()
                .unwrap(),
        )
    };
    let args = format!(
        "--only-crds -f {}",
        b.file(&[maps(&b, 40), vec![b.crd()]].concat())
    );
    on_terminal(&b, args.clone())
        .ok()
        .prints(&["c4 skipped", "and 35 more skipped"])
        .omits(&["c5 skipped"]);
    b.run(&args).ok().prints(&["c39 skipped"]);
    let for_helm = args.replace(
        "--only-crds",
        &format!("--helm-release app -n {} --dry-run=server", b.ns),
    );
    on_terminal(&b, for_helm)
        .ok()
        .prints(&["40 skipped"])
        .omits(&["c0 skipped"]);

    b.given(&[b.widget("a", "{color: red}")]);
    let narrower = b.crd_of(&[version("v1", &[("size", NUMBER)])]);
    let done = on_terminal(
        &b,
        format!(
            "diff -f {}",
            b.file(&[maps(&b, 10), vec![narrower]].concat())
        ),
    );
    assert!(
        done.exits(3)
            .out
            .rsplit_once("+++")
            .unwrap()
            .1
            .contains("would lose its value"),
        "{}",
        done.out
    );
}
