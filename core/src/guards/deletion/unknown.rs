//! Which deletes stop the run, because of something that could not be seen.
//!
//! Operators make their custom resources own claims, Secrets and much else. Kubernetes' own
//! controllers do that for a StatefulSet's claims only. So a list that fails stops the delete of
//! those two, and other kinds go on with a warning.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::{Scene, Verdict};
use crate::model::access::Policy;
use crate::model::kinds;
use crate::model::problem::{Problem, Sample, Severity, counted};
use crate::model::resource::{Resource, Target};
use crate::observed::cascade::{Candidate, Purpose};
use crate::observed::{LiveObject, Observed, Obstacle};

/// The collections without which the delete of `object`, or of any object of a collection, cannot
/// be judged in full. They are those that hold data, and the StatefulSets that hold claims.
pub fn must_be_listed(object: &Target) -> Vec<Target> {
    let mut namespaced = vec![Resource::claims(), Resource::stateful_sets()];
    if !kinds::is_built_in(&object.resource.api.group) {
        namespaced.extend([Resource::secrets(), Resource::config_maps()]);
    }
    let near = |resource: &Rc<Resource>| Target {
        namespace: object.namespace.clone(),
        ..resource.all()
    };
    let mut collections = Vec::from_iter(namespaced.iter().map(near));
    // Only a cluster-scoped object can own another.
    if object.namespace.is_none() {
        collections.extend(
            [
                Resource::volumes(),
                Resource::crds("v1"),
                Resource::namespaces(),
            ]
            .map(|one| one.all()),
        );
    }
    collections
}

/// Refuses the candidates that may take along data which is hidden from this user or this policy.
pub fn blind_spots(scene: &Scene, policy: &impl Policy, verdict: &mut Verdict) {
    let mut refused = Gaps::default();
    let mut warned = Gaps::default();
    for candidate in scene.going.candidates() {
        let taken = scene.graph.taken_by(&candidate.live, &scene.going);
        for object in taken.into_iter().chain([&candidate.live]) {
            if object.is_custom_resource() {
                refused.add(scene, candidate, must_be_listed(&object.target));
            } else if may_delete_claims(scene, object) {
                let claims = Target {
                    namespace: object.target.namespace.clone(),
                    ..Resource::claims().all()
                };
                // Its claims are known to go, so a rule that protects them needs no list of them.
                if scene
                    .graph
                    .cascade
                    .surroundings
                    .obstacle_to(&claims)
                    .is_some()
                    && let Some(denial) = policy.forbids_deleting(&claims)
                {
                    let verb = scene.graph.cascade.purpose.verb();
                    verdict.refuse(
                        [&candidate.live],
                        denial.while_trying_to(verb, &candidate.subject),
                    );
                }
                refused.add(scene, candidate, vec![claims]);
            }
        }
        warned.add(scene, candidate, must_be_listed(&candidate.live.target));
    }
    if !refused.collections.is_empty() {
        let refusal = refused.problem(scene, Severity::Refusal);
        verdict.refuse(
            refused.candidates.iter().map(|candidate| &candidate.live),
            refusal,
        );
    } else if !warned.collections.is_empty() {
        verdict
            .problems
            .push(warned.problem(scene, Severity::Warning));
    }
    unread_owners(scene, verdict);
    unread_remaining(scene, verdict);
    verdict.note = unlisted_kinds(scene);
}

/// Says in how many kinds nobody could look for marked objects, or for those that policy protects.
fn unlisted_kinds(scene: &Scene) -> Option<String> {
    let surroundings = &scene.graph.cascade.surroundings;
    let mut kinds = BTreeSet::new();
    for listing in surroundings.listings.values() {
        if let Some(collection) = &listing.collection
            && listing.objects.obstacle().is_some()
        {
            kinds.insert(collection.resource.name());
        }
    }
    if kinds.is_empty() || scene.going.candidates().next().is_none() {
        return None;
    }
    let count = counted(kinds.len(), "kind");
    Some(format!(
        "the search for dependents left out {count}, in some or all namespaces: {}",
        Sample::from_iter(kinds)
    ))
}

fn may_delete_claims(scene: &Scene, object: &LiveObject) -> bool {
    match scene
        .graph
        .cascade
        .surroundings
        .deleted_templates
        .get(&object.uid)
    {
        Some(Observed::Seen(templates)) => !templates.is_empty(),
        Some(Observed::Unknown(_)) | None => object.is_stateful_set(),
    }
}

/// The collections that could not be listed, and the candidates that may have dependents in them.
#[derive(Default)]
struct Gaps<'a> {
    /// By the right that is missing, such as `secrets in namespace "shop"`.
    collections: BTreeMap<String, Obstacle>,
    candidates: Vec<&'a Candidate>,
}

impl<'a> Gaps<'a> {
    fn add(&mut self, scene: &Scene, candidate: &'a Candidate, collections: Vec<Target>) {
        for collection in collections {
            let is_consented = if collection.resource.is_crds() {
                scene.consent.delete_instances
            } else {
                scene.consent.delete_contents
            };
            let Some(obstacle) = scene.graph.cascade.surroundings.obstacle_to(&collection) else {
                continue;
            };
            if is_consented {
                continue;
            }
            let scope = match &collection.namespace {
                Some(namespace) => format!(" in namespace \"{namespace}\""),
                None if collection.resource.namespaced => " in all namespaces".into(),
                None => String::new(),
            };
            self.collections
                .insert(format!("{}{scope}", collection.resource.name()), obstacle);
            if self
                .candidates
                .last()
                .is_none_or(|last| last.live.uid != candidate.live.uid)
            {
                self.candidates.push(candidate);
            }
        }
    }

    fn problem(&self, scene: &Scene, severity: Severity) -> Problem {
        /// Enough to name every right that one object needs.
        const SHOWN: usize = 8;
        let purpose = scene.graph.cascade.purpose;
        let names: Sample = self
            .candidates
            .iter()
            .map(|candidate| &candidate.subject.id)
            .collect();
        let mut lines = Vec::new();
        for (collection, obstacle) in self.collections.iter().take(SHOWN) {
            lines.push(format!("cannot list {collection}: {}", obstacle.why()));
        }
        if self.collections.len() > SHOWN {
            lines.push(format!("and {} more", self.collections.len() - SHOWN));
        }
        if severity == Severity::Warning {
            let title = format!("data that is owned by {names} would go too, and was not checked");
            return Problem::new(severity, title).cause(lines.join("\n"));
        }
        let mut hint = String::from("allow this user and policy to list those");
        if purpose != Purpose::Recreate {
            hint += ", or consent to the loss of whatever is owned there with --delete-contents";
            if self.collections.contains_key(&Resource::crds("v1").name()) {
                hint += " --delete-instances";
            }
        }
        let title = format!("cannot {} {names}: data may go too", purpose.verb());
        Problem::new(severity, title)
            .cause(lines.join("\n"))
            .hint(hint)
    }
}

/// Whether an object's loss would be refused, so that its owners must be known.
pub fn is_guarded(scene: &Scene, object: &LiveObject) -> bool {
    let is_precious = object.is_storage() || object.is_container() || object.own_mark().is_some();
    !object.owners.is_empty()
        && !object.is_terminating
        && (is_precious || scene.graph.as_remaining(object).is_some())
}

/// An owner that cannot be read may itself be owned by a candidate.
fn unread_owners(scene: &Scene, verdict: &mut Verdict) {
    let Scene {
        graph,
        going,
        consent,
    } = scene;
    let purpose = graph.cascade.purpose;
    let near = Nearby::new(scene);
    for UnreadOwner {
        dependent: object,
        cause,
        is_custom_resource,
    } in below_unread_owners(scene)
    {
        if going.has(&object.uid) || !is_guarded(scene, object) {
            continue;
        }
        let mut hint = String::from("allow this user and policy to get that owner");
        let mut suspects = near.possible_owners_of(object);
        let remaining = graph.as_remaining(object);
        if remaining.is_none() && object.own_mark().is_none() {
            let (is_consented, flag) = if object.is_crd() {
                (consent.delete_instances, "--delete-instances")
            } else {
                (consent.delete_contents, "--delete-contents")
            };
            if is_consented {
                continue;
            }
            if purpose != Purpose::Recreate {
                hint += &format!(", or consent with {flag}");
            }
        }
        // A cluster has many such objects, whose owners most users cannot read. A built-in kind is
        // refused for one only where it may well own that owner: in its own namespace, and if that
        // is no operator's resource.
        let is_at_stake = object.is_storage() || purpose == Purpose::Recreate;
        let may_well_own = |suspect: &LiveObject| {
            is_at_stake
                && !is_custom_resource
                && suspect.target.namespace == object.target.namespace
        };
        if remaining.is_none() {
            suspects.retain(|suspect| suspect.is_custom_resource() || may_well_own(suspect));
        }
        if !suspects.is_empty() {
            let subject = remaining.map_or(object.subject(), |remaining| remaining.subject.clone());
            let refusal = subject.says(
                Severity::Refusal,
                "may go with an owner that this run deletes",
            );
            let deleted: Sample = suspects.iter().map(|suspect| suspect.target.id()).collect();
            let cause = format!("{cause}\nthat owner may in turn belong to {deleted}");
            verdict.refuse(suspects, refusal.cause(cause).hint(hint));
        }
    }
}

/// An owner that could not be read, beside one of its dependents at any remove.
#[derive(Clone, Copy)]
struct UnreadOwner<'a> {
    dependent: &'a LiveObject,
    cause: &'a str,
    is_custom_resource: bool,
}

fn below_unread_owners<'a>(scene: &Scene<'a>) -> Vec<UnreadOwner<'a>> {
    let graph = scene.graph;
    let mut queue = Vec::new();
    for dependent in graph.objects() {
        for owner in dependent
            .owners
            .iter()
            .filter(|owner| graph.object(&owner.uid).is_none())
        {
            if let Some(Observed::Unknown(obstacle)) =
                graph.cascade.surroundings.owners.get(&owner.uid)
            {
                let group = owner
                    .api_version
                    .split_once('/')
                    .map_or("", |(group, _)| group);
                queue.push(UnreadOwner {
                    dependent,
                    cause: obstacle.why(),
                    is_custom_resource: !kinds::is_built_in(group),
                });
            }
        }
    }
    let mut below = Vec::new();
    let mut seen = HashSet::new();
    while let Some(unread) = queue.pop() {
        if seen.insert((&unread.dependent.uid, unread.is_custom_resource)) {
            below.push(unread);
            let next = graph.dependents_of(&unread.dependent.uid);
            queue.extend(next.iter().map(|&dependent| UnreadOwner {
                dependent,
                ..unread
            }));
        }
    }
    below
}

/// An object that must stay and that cannot be read may be owned by a custom resource that goes.
fn unread_remaining(scene: &Scene, verdict: &mut Verdict) {
    let cascade = scene.graph.cascade;
    let remaining = HashSet::<_>::from_iter(
        cascade
            .remaining
            .iter()
            .map(|remaining| remaining.subject.id.key()),
    );
    let unread: Sample = cascade
        .unread
        .iter()
        .filter(|id| remaining.contains(&id.key()))
        .collect();
    let mut suspects = Vec::from_iter(scene.going.candidates().map(|candidate| &candidate.live));
    suspects.retain(|live| live.is_custom_resource());
    if unread.count > 0 && !suspects.is_empty() {
        let names: Sample = suspects.iter().map(|live| live.target.id()).collect();
        let title = format!(
            "cannot {} {names}: objects that must stay may go too",
            cascade.purpose.verb()
        );
        let refusal =
            Problem::new(Severity::Refusal, title).cause(format!("these cannot be read: {unread}"));
        verdict.refuse(
            suspects,
            refusal.hint("allow this user and policy to get them"),
        );
    }
}

/// The candidates that go, by their namespace.
struct Nearby<'a>(HashMap<Option<&'a str>, Vec<&'a LiveObject>>);

impl<'a> Nearby<'a> {
    fn new(scene: &Scene<'a>) -> Self {
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for Candidate { live, .. } in scene.going.candidates() {
            by_namespace
                .entry(live.target.namespace.as_deref())
                .or_default()
                .push(live);
        }
        Self(by_namespace)
    }

    /// An owner is in its dependent's namespace, or in none.
    fn possible_owners_of(&self, object: &LiveObject) -> Vec<&'a LiveObject> {
        let mut owners = self.0.get(&None).cloned().unwrap_or_default();
        if let Some(namespace) = &object.target.namespace {
            owners.extend(self.0.get(&Some(namespace.as_str())).into_iter().flatten());
        }
        owners
    }
}
