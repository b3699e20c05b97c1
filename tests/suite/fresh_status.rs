//! A wait trusts only what is newer than the change, and misses no member of a set.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

fn reporting_crd(b: &Bench) -> Value {
    let status = yaml("{type: object, x-kubernetes-preserve-unknown-fields: true}");
    let more = json!({"subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    b.crd_of(&[with(
        version("v1", &[("size", NUMBER), ("suspend", "{type: boolean}")]),
        more,
    )])
}

/// A bench whose controller writes the next of these statuses at each read that follows the update.
fn reporting_after_write(b: &Bench, object: &Value, statuses: &[String]) -> Bench {
    let (object, statuses) = (object.clone(), statuses.to_vec());
    let requests = AtomicUsize::new(0);
    b.through(move |b, request| {
        let is_counted = request.is_write() || requests.load(Ordering::Relaxed) > 0;
        if is_counted && request.path.contains(&path_of(&object)) {
            // The write is the first, and the first look still sees the old status.
            let next = requests.fetch_add(1, Ordering::Relaxed).checked_sub(2);
            if let Some(status) = next.and_then(|next| statuses.get(next)) {
                b.patch_status(&object, status);
            }
        }
        b.forward(request)
    })
}

#[test]
fn a_status_without_a_generation_gives_its_controller_time() {
    let b = Bench::new();
    let widget = |size: u8| b.widget("a", &format!("{{size: {size}}}"));
    b.apply(&[reporting_crd(&b), widget(1)], "").ok();
    b.patch_status(&widget(1), "phase: Ready");
    let labelled = with(widget(1), yaml("metadata: {labels: {a: b}}"));
    b.apply(&[labelled], "--wait").ok().omits(&["warning"]);
    b.apply(&[widget(2)], "--wait --timeout 1s")
        .ok()
        .says(&["older than its last change"]);
    reporting_after_write(&b, &widget(3), &["phase: Failed".into()])
        .apply(&[widget(3)], "--wait --timeout 2s")
        .exits(1)
        .says(&["phase is Failed"]);
    reporting_after_write(&b, &widget(4), &["phase: Ready".into()])
        .apply(&[widget(4)], "--wait")
        .ok()
        .omits(&["warning", "Failed"]);
    b.patch_status(&widget(4), "phase: Pending");
    b.apply(&[b.widget("a", "{suspend: true}")], "--wait")
        .ok()
        .says(&["is not waited for", "suspended"]);
}

#[test]
fn a_rollback_outlives_the_deadline_that_its_predecessor_missed() {
    let b = Bench::new();
    let status = |generation: u8, pods: u8, progress: &str| {
        let counts =
            format!("replicas: {pods}, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1");
        format!(
            "{{observedGeneration: {generation}, {counts}, conditions: [{{type: Progressing, {progress}}}]}}"
        )
    };
    let missed = "status: 'False', reason: ProgressDeadlineExceeded";
    b.apply(&[b.deployment("broken")], "").ok();
    b.patch_status(&b.deployment(""), &status(1, 2, missed));
    b.apply(&[b.deployment("broken")], "--wait")
        .exits(1)
        .says(&["has failed"]);
    let statuses = [
        status(2, 2, missed),
        status(2, 1, "status: 'True', reason: NewReplicaSetAvailable"),
    ];
    let done = reporting_after_write(&b, &b.deployment(""), &statuses)
        .apply(&[b.deployment("old")], "--wait");
    assert_eq!(done.ok().err, "1 configured\n");
}

#[test]
fn the_status_of_a_set_names_each_member_that_is_missing() {
    let b = Bench::new();
    let [kept, gone, left] = ["kept", "gone", "left"].map(|name| b.config_map(name, "{a: b}"));
    let status = || b.run(&format!("status --applyset app -n {}", b.ns));
    b.in_set(&[kept.clone(), left], "").ok();
    b.in_set(
        &[kept.clone(), gone.clone(), b.crd(), b.widget("a", "{}")],
        "",
    )
    .ok();
    status().ok().says(&["5 ready"]);
    b.remove(&gone);
    b.in_set(from_ref(&kept), "").ok();
    b.remove(&b.crd());
    eventually(|| status().exits(1).out.contains("/a absent"));
    status().prints(&["configmap/gone absent", "configmap/left ready"]);

    b.in_set(&[kept], "--prune").ok();
    status().ok().says(&["1 ready"]);

    // A parent of an earlier release has only a hash of the names.
    let b = Bench::new();
    let maps = ["kept", "gone"].map(|name| b.config_map(name, "{a: b}"));
    b.in_set(&maps, "").ok();
    b.patch(
        &b.object("v1", "Secret", "app", "{}"),
        yaml("metadata: {annotations: {kubectl-applycrd/members: null}}"),
    );
    let status = || b.run(&format!("status --applyset app -n {}", b.ns));
    status().ok();
    b.remove(&maps[1]);
    status()
        .exits(1)
        .says(&["has other members than its last run applied"]);
}

#[test]
fn a_paused_rollout_is_not_waited_for_and_holds_back_the_prune() {
    let b = Bench::new();
    let settings = b.config_map("old", "{a: b}");
    b.in_set(&[b.deployment("one"), settings.clone()], "").ok();
    let paused = [with(b.deployment("two"), yaml("spec: {paused: true}"))];
    b.in_set(&paused, "--wait --prune")
        .exits(1)
        .says(&["is paused", "without --prune"]);
    assert!(b.has(&settings));
    b.in_set(&paused, "--wait")
        .ok()
        .says(&["is not waited for"]);
    let marked = [annotated(b.deployment("two"), "example.com/paused", "true")];
    b.in_set(&marked, "--wait --timeout 1s").exits(1);
}
