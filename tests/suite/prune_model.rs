//! After any history of releases, filters, failures and kills, one complete run leaves just its release and the foreign objects.

use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

fn candidates(b: &Bench) -> Vec<Value> {
    let elsewhere = json!({"metadata": {"namespace": format!("{}-b", b.ns)}});
    let kinds =
        [b.config_map("c", "{}"), b.object("v1", "ServiceAccount", "s", "{}"), b.deployment("i"), b.widget("w", "{}")];
    let both = kinds.into_iter().flat_map(|object| [with(object.clone(), elsewhere.clone()), object]);
    let all = both.chain([b.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({}))]);
    all.zip(0..)
        .map(|(object, number)| with(object, json!({"metadata": {"labels": {"odd": (number % 2).to_string()}}})))
        .collect()
}

/// The run is killed at this write, which the server may yet get.
fn kill_at(b: &Bench, release: &[Value], flags: &str, write: isize, is_delivered: bool) {
    let (left, child) = (AtomicIsize::new(write), Arc::new(Mutex::new(None::<std::process::Child>)));
    let (victim, busy) = (child.clone(), Arc::new(Mutex::new(())));
    let serving = busy.clone();
    let deadly = b.through(move |b, request| {
        let _one_at_a_time = serving.lock().unwrap();
        let is_real = request.is_write() && !request.path.contains("dryRun") && !request.path.contains("reviews");
        match left.fetch_sub(is_real.into(), Ordering::Relaxed) {
            ..0 => None,
            0 if is_real => {
                victim.lock().unwrap().as_mut().unwrap().kill().unwrap();
                is_delivered.then(|| b.forward(request))?
            }
            _ => b.forward(request),
        }
    });
    let mut command =
        deadly.plugin(&format!("{flags} --applyset app --applyset-namespace {} -f {}", b.ns, b.file(release)));
    child.lock().map(|mut child| *child = Some(command.spawn().unwrap())).unwrap();
    eventually(|| child.lock().unwrap().as_mut().unwrap().try_wait().unwrap().is_some());
    drop(busy.lock());
}

#[test]
fn the_last_complete_release_is_all_that_remains() {
    let (b, mut rng) =
        (Bench::new(), fastrand::Rng::with_seed(std::env::var("SEED").map_or(3, |seed| seed.parse().unwrap())));
    b.given(&[b.namespace(&format!("{}-b", b.ns)), b.crd()]);
    let all = candidates(&b);
    let foreign = Vec::from_iter(all.iter().map(|object| named(object.clone(), &format!("foreign-{}", b.ns))));
    b.given(&foreign);
    let mut completed = 0;
    for step in 0..45 {
        let mut release = Vec::from_iter(all.iter().filter(|_| rng.u8(..3) == 0).cloned());
        release.push(all[rng.usize(..all.len())].clone());
        let before = Vec::from_iter(all.iter().map(|object| b.has(object)));
        let kept_all = |is_safe: &dyn Fn(&Value) -> bool| {
            all.iter().zip(&before).all(|(object, had)| !had || !is_safe(object) || b.has(object))
        };
        match rng.u8(..7) {
            0 => assert!(b.in_set(&release, "").status == Some(0) && kept_all(&|_| true), "step {step}"),
            1 => {
                _ = b.in_set(&release, "--prune -l odd=1 --skip-kind widget");
                assert!(
                    kept_all(&|object| object["kind"] == "Widget" || object["metadata"]["labels"]["odd"] == "0"),
                    "step {step}"
                );
            }
            2 => {
                release.push(b.config_map("refused", "{}"));
                let is_refused = |request: &Request| {
                    request.is_write() && request.path.contains("/refused") && !request.path.contains("dryRun")
                };
                b.through(
                    move |b, request| {
                        if is_refused(request) { Some(Response::failure(400, "no")) } else { b.forward(request) }
                    },
                )
                .in_set(&release, "--prune")
                .exits(1);
                assert!(kept_all(&|_| true), "step {step}");
            }
            3 | 4 => kill_at(&b, &release, "--prune", rng.isize(0..7), rng.bool()),
            _ => {
                b.in_set(&release, "--prune").ok();
                assert!(all.iter().all(|object| b.has(object) == release.contains(object)), "step {step}");
                completed += 1;
            }
        }
    }
    assert!(completed > 5 && foreign.iter().all(|object| b.has(object)));
}
