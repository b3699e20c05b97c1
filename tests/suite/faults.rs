//! A bad link, a busy server, and a run that is cut short.

use std::collections::HashSet;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

type Fault = fn(&Bench, &Request) -> Option<Response>;

const PASSING: [Fault; 7] = [
    |_, _| Some(Response::failure(429, "too many requests").with("Retry-After", "0")),
    |_, _| {
        Some(Response::failure(
            503,
            "the server is currently unable to handle the request",
        ))
    },
    |_, _| Some(Response::failure(500, "etcdserver: leader changed")),
    |_, _| {
        Some(Response::failure(
            500,
            "Internal error occurred: failed calling webhook \"w\": connection refused",
        ))
    },
    |_, _| Some(Response::new(502, "<h1>Bad Gateway</h1>")),
    |_, _| None,
    |b, request| b.forward(request).and(None),
];

/// Each distinct request meets the fault once.
fn failing_once(b: &Bench, fault: Fault) -> Bench {
    let seen = Mutex::new(HashSet::new());
    b.through(move |b, request| {
        let is_first = seen.lock().unwrap().insert((
            request.method.clone(),
            request.path.clone(),
            request.body.clone(),
        ));
        if is_first {
            fault(b, request)
        } else {
            b.forward(request)
        }
    })
}

#[test]
fn what_can_pass_is_retried_and_the_words_stay_true() {
    for (fault, strategy) in PASSING
        .into_iter()
        .flat_map(|fault| ["server-side", "replace"].map(|strategy| (fault, strategy)))
    {
        let b = Bench::new();
        let (mut bundle, flags) = (b.small_bundle(), format!("--strategy {strategy}"));
        let done = failing_once(&b, fault).apply(&bundle, &flags);
        let said = &done.reports("created created created").err;
        assert!(
            said.contains("retrying writing") || said.contains("waiting for the webhook w"),
            "{said}"
        );
        bundle[1] = b.widget("a", "{size: 2}");
        failing_once(&b, fault)
            .apply(&bundle, &flags)
            .reports("unchanged unchanged configured");
        failing_once(&b, fault)
            .apply(&bundle, "delete")
            .reports("deleted deleted deleted");
    }
}

#[test]
fn a_kind_that_is_served_late_and_a_request_that_hangs_are_retried() {
    let writes = AtomicUsize::new(0);
    let b = Bench::new().through(move |b, request| {
        match request.method == "PATCH" && request.path.contains("/widgets/") {
            true => match writes.fetch_add(1, Ordering::Relaxed) {
                0 => {
                    std::thread::sleep(std::time::Duration::from_secs(20));
                    None
                }
                1..3 => Some(Response::new(404, "404 page not found")),
                _ => b.forward(request),
            },
            false => b.forward(request),
        }
    });
    b.apply(&b.small_bundle(), "--request-timeout 2s")
        .reports("created created created")
        .says(&["no answer within 2s"]);
}

#[test]
fn a_denial_is_not_retried_and_a_lasting_fault_ends_at_the_timeout() {
    let b = Bench::new();
    let answering = |status, message: &'static str| {
        b.through(move |b, request| {
            if request.method == "GET" {
                b.forward(request)
            } else {
                Some(Response::failure(status, message))
            }
        })
    };
    let map = [b.config_map("c", "{}")];
    answering(500, "admission webhook \"w\" denied the request: no\x1b[2J")
        .apply(&map, "--timeout 1h")
        .exits(1)
        .omits(&["retrying", "\x1b"]);
    answering(500, "failed calling webhook \"w\"")
        .apply(&map, "--timeout 300ms")
        .exits(1)
        .says(&["retrying", "webhook's pods"]);
}

#[test]
fn a_webhook_that_is_not_up_yet_is_waited_for() {
    let b = Bench::new();
    let calls = AtomicUsize::new(0);
    let answer = move |request: &Value| {
        (request["dryRun"] != true && calls.fetch_add(1, Ordering::Relaxed) > 3)
            .then(|| json!({"allowed": true}))
    };
    b.given(&[b.crd(), b.admission(&b.group, "CREATE", answer)]);
    eventually(|| {
        b.server_side_apply(&b.widget("a", "{}"), "fieldManager=probe&dryRun=All")
            .status
            == 500
    });
    b.apply(&[b.crd(), b.widget("a", "{}")], "")
        .reports("unchanged created")
        .says(&["waiting for the webhook"])
        .omits(&["failed"]);
}

#[test]
fn no_more_than_concurrency_requests_are_in_flight() {
    let in_flight = AtomicUsize::new(0);
    let b = Bench::new().through(move |b, request| {
        let too_many = in_flight.fetch_add(1, Ordering::SeqCst) >= 2;
        let response = if too_many {
            Some(Response::failure(400, "too many"))
        } else {
            b.forward(request)
        };
        in_flight.fetch_sub(1, Ordering::SeqCst);
        response
    });
    let maps: Vec<_> = (0..30)
        .map(|number| b.config_map(&format!("c{number}"), "{}"))
        .collect();
    b.apply(&maps, "--concurrency 2").ok();
}

#[test]
fn the_hosts_first_request_counts_towards_concurrency() {
    let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let b = Bench::new().through(move |b, request| {
        seen.fetch_max(
            in_flight.fetch_add(1, Ordering::SeqCst) + 1,
            Ordering::SeqCst,
        );
        if request.path == "/version" {
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        let response = b.forward(request);
        in_flight.fetch_sub(1, Ordering::SeqCst);
        response
    });
    b.apply(&[b.config_map("c", "{}")], "--concurrency 1")
        .reports("created");
    assert_eq!(most.load(Ordering::SeqCst), 1);
}

#[test]
fn the_first_reads_share_one_round_trip_and_are_not_repeated() {
    for flags in ["", "--dry-run=server"] {
        let b = Bench::new();
        let crd = format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{}",
            b.group
        );
        let first = [
            "/version".into(),
            "/api/v1".into(),
            format!("/api/v1/namespaces/{}", b.ns),
            crd,
        ];
        let (expected, asked) = (first.clone(), Arc::new(Mutex::new(Vec::new())));
        let seen = asked.clone();
        let link = b.through(move |b, request| {
            seen.lock().unwrap().push(request.path.clone());
            // No answer comes until all have been asked for.
            eventually(|| {
                expected
                    .iter()
                    .all(|path| seen.lock().unwrap().contains(path))
            });
            b.forward(request)
        });
        link.apply(&b.small_bundle(), flags)
            .ok()
            .omits(&["retrying"]);
        let asked = asked.lock().unwrap();
        let before_writing = || {
            asked
                .iter()
                .take_while(|path| !path.contains("fieldManager"))
        };
        assert_eq!(
            first.map(|path| before_writing().filter(|asked| **asked == path).count()),
            [1; 4],
            "{asked:?}"
        );
    }
}

#[test]
fn each_server_warning_is_shown_once() {
    let b = Bench::new();
    let deprecated = with(
        version("v1", &[]),
        json!({"deprecated": true, "deprecationWarning": "use \"v2\" soon"}),
    );
    let done = b.apply(
        &[
            b.crd_of(&[deprecated]),
            b.widget("a", "{}"),
            b.widget("b", "{}"),
        ],
        "",
    );
    assert_eq!(
        done.ok().err.matches("warning: use \"v2\" soon\n").count(),
        1,
        "{}",
        done.err
    );
}

/// Starts an apply by `command`, and sends it the signal while its widget is being retried.
fn signalled(
    b: &Bench,
    command: impl Fn(&Bench, &str) -> Command,
    signal: &str,
    is_stuck: Arc<AtomicBool>,
) -> Child {
    let stuck = b.through(move |b, request| {
        match request.path.contains("/widgets/") && is_stuck.load(Ordering::SeqCst) {
            true => Some(Response::failure(503, "wait")),
            false => b.forward(request),
        }
    });
    let running = command(
        &stuck,
        &format!("--audit-log audit.jsonl -f {}", b.file(&b.small_bundle())),
    )
    .spawn()
    .unwrap();
    eventually(|| b.path("audit.jsonl").exists() && b.read("audit.jsonl").contains(":503"));
    kill(&running, signal);
    running
}

#[test]
fn a_signal_reports_what_was_done_and_the_next_run_finishes() {
    // The tests themselves may run under nohup.
    let plugin = |b: &Bench, args: &str| {
        b.command(
            "env",
            &format!(
                "--default-signal=HUP {} {args}",
                programs::plugin().display()
            ),
        )
    };
    for signal in ["-INT", "-TERM", "-HUP"] {
        let b = Bench::new();
        let done = Done::from(
            signalled(&b, plugin, signal, Arc::new(true.into()))
                .wait_with_output()
                .unwrap(),
        );
        assert_eq!(
            done.exits(130).says(&["2 created; interrupted"]).words(),
            ["created"; 2]
        );
        b.apply(&b.small_bundle(), "")
            .reports("unchanged unchanged created");
    }
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let is_stuck = Arc::new(AtomicBool::new(true));
    let nohup = |b: &Bench, args: &str| {
        b.command("nohup", &format!("{} {args}", programs::plugin().display()))
    };
    let b = Bench::new();
    let running = signalled(&b, nohup, "-HUP", is_stuck.clone());
    is_stuck.store(false, Ordering::SeqCst);
    Done::from(running.wait_with_output().unwrap()).reports("created created created");
}

#[test]
fn a_closed_standard_output_does_not_cut_the_run_short() {
    let b = Bench::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Done::from(
        b.plugin(&format!("-f {}", b.file(&b.small_bundle())))
            .stdout(writer)
            .output()
            .unwrap(),
    )
    .ok()
    .says(&["3 created"]);
}
