//! Works out what Kubernetes deletes along with an object, as its garbage collector and its
//! controllers would.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::model::identity::{Identity, ObjectKey};
use crate::model::options::Consent;
use crate::observed::cascade::{Candidate, Cascade, Listing, Remaining};
use crate::observed::{LiveObject, Observed, retention};

/// Every object of a cascade, linked to those that go with it.
pub struct Graph<'a> {
    pub cascade: &'a Cascade,
    /// The latest copy of each object, by UID.
    objects: BTreeMap<&'a str, &'a LiveObject>,
    /// By an owner's UID. A dependent goes when all its owners have.
    dependents: HashMap<&'a str, Vec<&'a LiveObject>>,
    /// By UID, what goes with an object whatever its `ownerReferences` say: an account's token
    /// Secrets, a StatefulSet's claims under `whenDeleted: Delete`, and with consent a CRD's
    /// instances.
    taken_by_controller: HashMap<&'a str, Vec<&'a LiveObject>>,
    /// The UIDs of what the run deletes, or has deleted, by requests of its own.
    deleted_directly: HashSet<&'a str>,
    absent: HashSet<ObjectKey>,
    remaining: HashMap<ObjectKey, &'a Remaining>,
    /// By the key of what they need: the objects that the run neither applies nor deletes.
    outsiders: HashMap<ObjectKey, Vec<&'a LiveObject>>,
}

/// What will be gone after the run.
pub struct Going<'a> {
    candidates: Vec<&'a Candidate>,
    uids: HashSet<&'a str>,
    /// Those whose owners all go.
    collected: HashSet<&'a str>,
}

impl<'a> Going<'a> {
    /// The candidates that are not kept, and not terminating already.
    pub fn candidates(&self) -> impl Iterator<Item = &'a Candidate> {
        self.candidates
            .iter()
            .copied()
            .filter(|candidate| !candidate.live.is_terminating)
    }

    pub fn has(&self, uid: &str) -> bool {
        self.uids.contains(uid)
    }
}

impl<'a> Graph<'a> {
    pub fn new(cascade: &'a Cascade, consent: Consent) -> Self {
        let surroundings = &cascade.surroundings;
        let candidates = cascade.candidates.iter().map(|candidate| &candidate.live);
        let deleted_directly: Vec<_> = candidates
            .chain(&cascade.deleted)
            .chain(&cascade.later)
            .collect();
        let remaining = cascade
            .remaining
            .iter()
            .filter_map(|remaining| remaining.live.as_ref());
        let owners = surroundings
            .owners
            .values()
            .filter_map(|owner| owner.seen()?.as_ref());
        let listed = surroundings
            .listings
            .values()
            .chain(surroundings.contents.values().flatten());
        // From the oldest read to the newest, since the last copy wins.
        let all = remaining
            .chain(deleted_directly.iter().copied())
            .chain(owners)
            .chain(listed.flat_map(Listing::seen));

        let mut graph = Self {
            cascade,
            objects: all.map(|object| (object.uid.as_str(), object)).collect(),
            dependents: HashMap::new(),
            taken_by_controller: HashMap::new(),
            deleted_directly: deleted_directly
                .iter()
                .map(|object| object.uid.as_str())
                .collect(),
            absent: cascade.absent.iter().map(Identity::key).collect(),
            remaining: HashMap::new(),
            outsiders: HashMap::new(),
        };
        for remaining in &cascade.remaining {
            for key in remaining.keys() {
                graph.remaining.entry(key).or_insert(remaining);
            }
        }
        for object in graph.objects.values() {
            for owner in &object.owners {
                graph.dependents.entry(&owner.uid).or_default().push(object);
            }
            if object.has_own_needs()
                && !graph.is_deleted_directly(object)
                && graph.as_remaining(object).is_none()
            {
                for key in cascade.needed_by(&object.target.id(), &object.relations) {
                    graph.outsiders.entry(key).or_default().push(object);
                }
            }
        }
        graph.link_by_controllers(consent);
        graph
    }

    /// Fills in `taken_by_controller`.
    fn link_by_controllers(&mut self, consent: Consent) {
        let surroundings = &self.cascade.surroundings;
        let mut by_name = HashMap::new();
        for &object in self.objects.values() {
            let (resource, namespace) =
                (&object.target.resource, object.target.namespace.as_deref());
            if object.is_stateful_set() || resource.is("", "ServiceAccount") {
                by_name.insert(
                    (resource.api.kind.as_str(), namespace, object.target.name()),
                    object,
                );
            }
        }
        for &object in self.objects.values() {
            let namespace = object.target.namespace.as_deref();
            if let Some(name) = &object.relations.service_account
                && let Some(account) = by_name.get(&("ServiceAccount", namespace, name.as_str()))
            {
                self.taken_by_controller
                    .entry(&account.uid)
                    .or_default()
                    .push(object);
            }
            if object.is_crd() && consent.delete_instances {
                self.taken_by_controller
                    .entry(&object.uid)
                    .or_default()
                    .extend(surroundings.seen_in(object));
            }
            if !object.is_claim() {
                continue;
            }
            for (template, name) in retention::possible_origins(object.target.name()) {
                let Some(stateful_set) = by_name.get(&("StatefulSet", namespace, name)) else {
                    continue;
                };
                let is_deleted = match surroundings.deleted_templates.get(&stateful_set.uid) {
                    Some(Observed::Seen(templates)) => templates.iter().any(|one| one == template),
                    Some(Observed::Unknown(_)) | None => true,
                };
                if is_deleted {
                    self.taken_by_controller
                        .entry(&stateful_set.uid)
                        .or_default()
                        .push(object);
                }
            }
        }
    }

    /// Every object that was seen.
    pub fn objects(&self) -> impl Iterator<Item = &'a LiveObject> {
        self.objects.values().copied()
    }

    /// The object with this UID, if it was seen.
    pub fn object(&self, uid: &str) -> Option<&'a LiveObject> {
        self.objects.get(uid).copied()
    }

    /// The objects that name this UID as an owner.
    pub fn dependents_of(&self, uid: &str) -> &[&'a LiveObject] {
        self.dependents.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Whether the run deletes it by a request of its own.
    pub fn is_deleted_directly(&self, object: &LiveObject) -> bool {
        self.deleted_directly.contains(object.uid.as_str())
    }

    /// What the run knows of the object, if it is one that must outlast the deletes.
    pub fn as_remaining(&self, object: &LiveObject) -> Option<&'a Remaining> {
        self.remaining.get(&object.target.id().key()).copied()
    }

    /// An object that needs this one, and that is neither the run's nor collected with one of the
    /// run's.
    pub fn outsider_that_needs(
        &self,
        object: &LiveObject,
        going: &Going,
    ) -> Option<&'a LiveObject> {
        let stays = |outsider: &&LiveObject| match outsider.relations.service_account {
            // A token goes with its account, which is the very question.
            Some(_) => !outsider.is_terminating && !going.collected.contains(outsider.uid.as_str()),
            None => !going.has(&outsider.uid),
        };
        self.outsiders
            .get(&object.target.id().key())?
            .iter()
            .copied()
            .find(stays)
    }

    /// Whether the owner is an object of the input that was gone before the run.
    fn was_owner_gone_before(&self, dependent: &LiveObject, owner: &OwnerReference) -> bool {
        if self.absent.is_empty() || self.object(&owner.uid).is_some() {
            return false;
        }
        let group = owner
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        let scopes = [dependent.target.namespace.as_deref(), None];
        scopes.into_iter().any(|scope| {
            self.absent
                .contains(&ObjectKey::new(group, &owner.kind, scope, &owner.name))
        })
    }

    /// Whether the owner is known not to exist.
    pub fn is_owner_gone(&self, dependent: &LiveObject, owner: &OwnerReference) -> bool {
        let was_not_found =
            self.cascade.surroundings.owners.get(&owner.uid) == Some(&Observed::Seen(None));
        was_not_found && self.object(&owner.uid).is_none()
            || self.was_owner_gone_before(dependent, owner)
    }

    /// Whether it is a token Secret whose account was gone before the run.
    fn has_absent_account(&self, secret: &LiveObject) -> bool {
        let key = |name: &String| {
            ObjectKey::new(
                "",
                "ServiceAccount",
                secret.target.namespace.as_deref(),
                name,
            )
        };
        secret
            .relations
            .service_account
            .as_ref()
            .is_some_and(|name| self.absent.contains(&key(name)))
    }

    /// What goes if every candidate is deleted, but for those that `is_kept` picks by their UID.
    pub fn going(&self, is_kept: impl Fn(&str) -> bool) -> Going<'a> {
        let cascade = self.cascade;
        let candidates = Vec::from_iter(
            cascade
                .candidates
                .iter()
                .filter(|one| !is_kept(&one.live.uid)),
        );
        let mut queue = Vec::from_iter(candidates.iter().map(|candidate| &candidate.live));
        queue.extend(cascade.deleted.iter().chain(&cascade.later));
        let mut going = Going {
            candidates,
            uids: HashSet::new(),
            collected: HashSet::new(),
        };

        let mut owners_left = HashMap::new();
        for object in self.objects() {
            let left = object
                .owners
                .iter()
                .filter(|owner| !self.is_owner_gone(object, owner))
                .count();
            let awaits_collection = left == 0
                && object
                    .owners
                    .iter()
                    .any(|owner| self.was_owner_gone_before(object, owner));
            if object.is_terminating || awaits_collection || self.has_absent_account(object) {
                queue.push(object);
            }
            owners_left.insert(object.uid.as_str(), left);
        }
        while let Some(object) = queue.pop() {
            if !going.uids.insert(&object.uid) || object.is_orphaning {
                continue;
            }
            queue.extend(
                self.taken_by_controller
                    .get(object.uid.as_str())
                    .into_iter()
                    .flatten(),
            );
            for &dependent in self.dependents_of(&object.uid) {
                let left = owners_left.entry(&dependent.uid).or_default();
                *left -= 1;
                if *left == 0 {
                    going.collected.insert(&dependent.uid);
                    queue.push(dependent);
                }
            }
        }
        going
    }

    /// What goes because `root` does, at any remove. What is terminating already is no longer the
    /// run's doing.
    pub fn taken_by(&self, root: &'a LiveObject, going: &Going) -> Vec<&'a LiveObject> {
        let (mut taken, mut seen, mut queue) =
            (Vec::new(), HashSet::from([root.uid.as_str()]), vec![root]);
        while let Some(object) = queue.pop() {
            let dependents = self.dependents_of(&object.uid).iter();
            let collected =
                dependents.filter(|dependent| going.collected.contains(dependent.uid.as_str()));
            for &next in collected.chain(
                self.taken_by_controller
                    .get(object.uid.as_str())
                    .into_iter()
                    .flatten(),
            ) {
                if !next.is_terminating && seen.insert(&next.uid) {
                    taken.push(next);
                    queue.push(next);
                }
            }
        }
        taken.sort_by_key(|object| (&object.target.namespace, &object.target.name));
        taken
    }
}
