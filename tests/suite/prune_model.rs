//! A model of a set under any history of releases, filters, failures, kills, owners, claims and marks. It says what each
//! run's exit status is, and what may be gone after it.

use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

fn candidates(b: &Bench) -> Vec<Value> {
    let elsewhere = json!({"metadata": {"namespace": format!("{}-b", b.ns)}});
    let kinds = [
        b.config_map("c", "{}"),
        b.object("v1", "ServiceAccount", "s", "{}"),
        b.deployment("i"),
        b.widget("w", "{}"),
    ];
    let both = kinds
        .into_iter()
        .flat_map(|object| [with(object.clone(), elsewhere.clone()), object]);
    let all = both.chain([b.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({}))]);
    all.zip(0..)
        .map(|(object, number)| {
            with(
                object,
                json!({"metadata": {"labels": {"odd": (number % 2).to_string()}}}),
            )
        })
        .collect()
}

/// What someone else has tied to a member.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    OwnsClaim,
    OwnsMarked,
    HasController,
}

struct Model<'a> {
    b: &'a Bench,
    all: Vec<Value>,
    /// By the member's index. There is one at a time, which lasts for one run.
    tie: Option<(usize, Tie)>,
}

impl Model<'_> {
    /// The object on the other end of the tie, in the member's namespace.
    fn outsider(&self, member: usize, tie: Tie) -> Value {
        let object = match tie {
            Tie::OwnsClaim => self.b.claim("outsider"),
            _ => annotated(
                self.b.object("v1", "Secret", "outsider", "{}"),
                "helm.sh/resource-policy",
                "keep",
            ),
        };
        let namespace = self.all[member]["metadata"]["namespace"]
            .as_str()
            .unwrap_or(&self.b.ns);
        with(object, json!({"metadata": {"namespace": namespace}}))
    }

    fn tie(&mut self, member: usize, tie: Tie) {
        let (b, object, outsider) = (self.b, &self.all[member], self.outsider(member, tie));
        // A namespaced object cannot control a cluster-scoped one.
        if !b.has(object) || tie == Tie::HasController && object["metadata"]["namespace"].is_null()
        {
            return;
        }
        if tie == Tie::HasController {
            b.given(from_ref(&outsider));
            let mut patch = b.owned_by(&outsider, json!({}));
            patch["metadata"]["ownerReferences"][0]["controller"] = true.into();
            b.patch(object, patch);
        } else {
            b.given(&[b.owned_by(object, outsider)]);
        }
        self.tie = Some((member, tie));
    }

    fn untie(&mut self) {
        let Some((member, tie)) = self.tie.take() else {
            return;
        };
        let outsider = self.outsider(member, tie);
        self.b
            .patch(&outsider, yaml("metadata: {finalizers: null}"));
        self.b.remove(&outsider);
        if self.b.has(&self.all[member]) {
            self.b
                .patch(&self.all[member], yaml("metadata: {ownerReferences: null}"));
        }
    }

    /// The exit status of a prune that would take the `leaving` members, if its apply succeeds, and those that it takes.
    fn prune(&self, mut leaving: Vec<usize>, has_consent: bool) -> (i32, Vec<usize>) {
        match self.tie {
            Some((member, Tie::OwnsClaim)) if leaving.contains(&member) && !has_consent => {
                return (3, Vec::new());
            }
            Some((member, Tie::OwnsMarked | Tie::HasController)) => {
                leaving.retain(|other| *other != member)
            }
            _ => {}
        }
        (0, leaving)
    }
}

/// The run is killed at this write, which the server may yet get.
fn kill_at(b: &Bench, release: &[Value], flags: &str, write: isize, is_delivered: bool) {
    let (left, child) = (
        AtomicIsize::new(write),
        Arc::new(Mutex::new(None::<std::process::Child>)),
    );
    let (victim, busy) = (child.clone(), Arc::new(Mutex::new(())));
    let serving = busy.clone();
    let deadly = b.through(move |b, request| {
        let _one_at_a_time = serving.lock().unwrap();
        let is_real = request.is_write()
            && !request.path.contains("dryRun")
            && !request.path.contains("reviews");
        match left.fetch_sub(is_real.into(), Ordering::Relaxed) {
            ..0 => None,
            0 if is_real => {
                victim.lock().unwrap().as_mut().unwrap().kill().unwrap();
                is_delivered.then(|| b.forward(request))?
            }
            _ => b.forward(request),
        }
    });
    let mut command = deadly.plugin(&format!(
        "{flags} --applyset app --applyset-namespace {} -f {}",
        b.ns,
        b.file(release)
    ));
    child
        .lock()
        .map(|mut child| *child = Some(command.spawn().unwrap()))
        .unwrap();
    eventually(|| {
        child
            .lock()
            .unwrap()
            .as_mut()
            .unwrap()
            .try_wait()
            .unwrap()
            .is_some()
    });
    drop(busy.lock());
}

#[test]
fn each_run_prunes_what_the_model_says_and_nothing_else() {
    let (b, mut rng) = (Bench::new(), seeded(3));
    b.given(&[b.namespace(&format!("{}-b", b.ns)), b.crd()]);
    let all = candidates(&b);
    let foreign = Vec::from_iter(
        all.iter()
            .map(|object| named(object.clone(), &format!("foreign-{}", b.ns))),
    );
    b.given(&foreign);
    let mut model = Model {
        b: &b,
        all: all.clone(),
        tie: None,
    };
    let existing = || Vec::from_iter((0..all.len()).filter(|index| b.has(&all[*index])));
    for step in 0..24 {
        let mut release = Vec::from_iter(all.iter().filter(|_| rng.u8(..3) == 0).cloned());
        release.push(all[rng.usize(..all.len())].clone());
        let before = existing();
        let mut leaving = Vec::from_iter(
            before
                .iter()
                .copied()
                .filter(|index| !release.contains(&all[*index])),
        );
        if let Some(&member) = rng.choice(&leaving) {
            model.tie(
                member,
                [Tie::OwnsClaim, Tie::OwnsMarked, Tie::HasController][rng.usize(..3)],
            );
        }
        // Each kind of run comes in turn, so that any seed has them all.
        let (done, (status, pruned)) = match step % 6 {
            0 => (b.in_set(&release, ""), (0, Vec::new())),
            1 => {
                let is_odd = |object: &Value| object["metadata"]["labels"]["odd"] == "1";
                let is_in_view = |object: &Value| is_odd(object) && object["kind"] != "Widget";
                leaving.retain(|index| is_in_view(&all[*index]));
                let expected = if release.iter().any(is_in_view) {
                    model.prune(leaving, false)
                } else {
                    (2, Vec::new())
                };
                (
                    b.in_set(&release, "--prune -l odd=1 --skip-kind widget"),
                    expected,
                )
            }
            2 => {
                release.push(b.config_map("refused", "{}"));
                let refusing = b.through(|b, request| {
                    let is_refused = request.is_write()
                        && request.path.contains("/refused")
                        && !request.path.contains("dryRun");
                    if is_refused {
                        Some(Response::failure(400, "no"))
                    } else {
                        b.forward(request)
                    }
                });
                (
                    refusing.in_set(&release, "--prune"),
                    (model.prune(leaving, false).0.max(1), Vec::new()),
                )
            }
            3 => {
                kill_at(&b, &release, "--prune", rng.isize(0..7), rng.bool());
                let may_be_gone = model.prune(leaving, false).1;
                assert!(
                    before
                        .iter()
                        .all(|index| b.has(&all[*index]) || may_be_gone.contains(index)),
                    "step {step}"
                );
                model.untie();
                continue;
            }
            4 => (b.in_set(&release, "--prune"), model.prune(leaving, false)),
            _ => (
                b.in_set(&release, "--prune --delete-contents"),
                model.prune(leaving, true),
            ),
        };
        assert_eq!(done.status, Some(status), "step {step}: {done:?}");
        let after = existing();
        assert_eq!(
            Vec::from_iter(before.into_iter().filter(|index| !after.contains(index))),
            pruned,
            "step {step}"
        );
        model.untie();
    }
    b.in_set(&all[..1], "--prune").ok();
    assert!(existing() == [0] && foreign.iter().all(|object| b.has(object)));
}
