//! What waits for what, while something is being retried.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

fn webhook_down(name: &str) -> Option<Response> {
    Some(Response::failure(
        500,
        &format!("Internal error occurred: failed calling webhook \"{name}\": no endpoints"),
    ))
}

/// Writes to `guarded` fail for want of this bench's webhook, until one to `cure` has gone through.
fn until_cured(b: &Bench, guarded: &'static str, cure: &'static str) -> Bench {
    let is_cured = AtomicBool::new(false);
    b.through(move |b, request| match request.is_write() {
        true if request.path.contains(guarded) && !is_cured.load(Ordering::SeqCst) => {
            webhook_down(&b.group)
        }
        true if request.path.contains(cure) => b
            .forward(request)
            .inspect(|_| is_cured.store(true, Ordering::SeqCst)),
        _ => b.forward(request),
    })
}

/// The first few writes to `resource` are answered with a 503. The log has the paths of the writes that went through.
fn flaky(b: &Bench, resource: &'static str) -> (Bench, Arc<Mutex<Vec<String>>>) {
    let (tries, log) = (AtomicUsize::new(0), Arc::new(Mutex::new(Vec::new())));
    let written = log.clone();
    let link = b.through(move |b, request| {
        if request.is_write()
            && request.path.contains(resource)
            && tries.fetch_add(1, Ordering::SeqCst) < 5
        {
            return Some(Response::failure(503, "not now"));
        }
        written
            .lock()
            .unwrap()
            .extend(request.is_write().then(|| request.path.clone()));
        b.forward(request)
    });
    (link, log)
}

#[track_caller]
fn assert_order(log: &Mutex<Vec<String>>, parts: &[&str]) {
    let log = log.lock().unwrap();
    let positions = parts
        .iter()
        .map(|part| log.iter().position(|path| path.contains(part)).expect(part));
    assert!(positions.is_sorted(), "{log:?}");
}

fn harmless_webhook(b: &Bench) -> Value {
    b.admission("nothing.example.com", "CREATE", |_| {
        Some(json!({"allowed": true}))
    })
}

#[test]
fn more_retried_writes_than_slots_do_not_hold_back_their_cure() {
    let b = Bench::new();
    let mut bundle: Vec<_> = (0..20)
        .map(|number| b.config_map(&format!("c{number}"), "{}"))
        .collect();
    bundle.push(b.deployment("mended"));
    until_cured(&b, "/configmaps/", "/deployments/")
        .apply(&bundle, "--concurrency 4")
        .ok()
        .says(&["21 created"]);
}

#[test]
fn a_crd_lets_the_workloads_go_first_only_for_the_bundles_own_webhook() {
    let b = Bench::new();
    let link = until_cured(&b, "/customresourcedefinitions/", "/deployments/");
    link.apply(&[b.crd(), b.deployment("mended")], "--timeout 2s")
        .exits(1)
        .says(&["1 blocked, 1 failed"]);
    link.apply(&[b.crd(), b.deployment("mended"), harmless_webhook(&b)], "")
        .reports("created created created");
}

#[test]
fn a_new_webhook_never_overtakes_a_retried_write_and_a_changed_one_may() {
    let b = Bench::new();
    let (link, log) = flaky(&b, "/configmaps/");
    link.apply(
        &[
            b.config_map("c", "{}"),
            b.deployment("one"),
            harmless_webhook(&b),
        ],
        "",
    )
    .ok();
    assert_order(
        &log,
        &[
            "/deployments/",
            "/configmaps/",
            "/validatingwebhookconfigurations/",
        ],
    );

    until_cured(&b, "/configmaps/", "/validatingwebhookconfigurations/")
        .apply(&[b.config_map("c", "{a: b}"), harmless_webhook(&b)], "")
        .reports("configured configured");
}

#[test]
fn the_order_survives_a_retried_namespace() {
    let b = Bench::new();
    let (link, log) = flaky(&b, "-shop?");
    link.apply(&b.shop(), "").ok();
    assert_order(
        &log,
        &[
            "-shop?",
            "/serviceaccounts/",
            "/rolebindings/",
            "/deployments/",
            "/widgets/",
        ],
    );
}

#[test]
fn in_a_delete_only_a_retried_custom_resource_keeps_the_rest() {
    let b = Bench::new();
    let bundle = [
        b.crd(),
        b.widget("a", "{}"),
        b.deployment("one"),
        b.config_map("c", "{}"),
    ];
    for (retried, order) in [
        (
            "/widgets/",
            [
                "/widgets/",
                "/deployments/",
                "/configmaps/",
                "/customresourcedefinitions/",
            ],
        ),
        (
            "/deployments/",
            [
                "/widgets/",
                "/configmaps/",
                "/deployments/",
                "/customresourcedefinitions/",
            ],
        ),
    ] {
        b.given(&bundle);
        let (link, log) = flaky(&b, retried);
        link.apply(&bundle, "delete")
            .reports("deleted deleted deleted deleted");
        assert_order(&log, &order);
    }
}

#[test]
fn a_bundle_whose_own_api_is_down_can_be_applied_and_deleted() {
    // On a cluster of its own, where no other test lists what a namespace holds.
    let b = Bench::on(&Bench::start(Options::default()));
    let spec = json!({
        "group": b.group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"name": "absent", "namespace": b.ns},
    });
    let api = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{}", b.group)}, "spec": spec});
    b.given(from_ref(&api));
    eventually(|| {
        b.kubectl(&format!("get --raw /apis/{}/v1", b.group))
            .err
            .contains("ServiceUnavailable")
    });
    let (cure, widget) = (b.config_map("cure", "{}"), b.widget("a", "{}"));
    b.apply(&[cure.clone(), widget.clone()], "--timeout 1s")
        .exits(1)
        .says(&["which kinds it has"]);

    let bundle = [b.namespace(&b.ns), api.clone(), cure.clone(), widget];
    for flags in ["--dry-run=server", ""] {
        b.apply(&bundle, &format!("{flags} --timeout 1s"))
            .exits(1)
            .says(&["does not answer", "1 created", "1 failed"]);
    }
    b.apply(&bundle, "delete --timeout 5s")
        .exits(1)
        .says(&["2 deleted, 1 skipped, 1 failed", "widget/a"]);
    assert!(!b.has(&api) && !b.has(&cure) && b.is_alive(&bundle[0]));
}

#[test]
fn a_preview_excuses_only_the_very_object_that_the_input_would_create() {
    let b = Bench::new();
    let spec = format!(
        "spec: {{priorityClassName: {}, containers: [{{name: c, image: i}}]}}",
        b.ns
    );
    let pod = b.object("v1", "Pod", "p", &spec);
    b.apply(
        &[b.config_map(&b.ns, "{}"), pod.clone()],
        "--dry-run=server",
    )
    .exits(1)
    .says(&["no PriorityClass"]);
    let class = b.global("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1}));
    b.apply(&[class, pod], "--dry-run=server")
        .reports("created created");
}
