//! All that a delete takes with it: a CRD its instances, a Namespace its contents, and an owner its dependents.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::manifest::{Identity, ObjectKey};
use crate::options::Consent;
use crate::problem::{Sample, Subject, counted};
use crate::resource::{Resource, Target};

/// A live object, as much of it as a delete needs.
#[derive(Debug, Clone)]
pub struct LiveObject {
    pub target: Target,
    pub uid: String,
    pub owners: Vec<OwnerReference>,
    /// The service account whose token it is. A controller deletes the token with the account.
    token_of: Option<String>,
    /// An annotation says that it must stay.
    pub is_marked: bool,
    is_terminating: bool,
    /// It is being deleted in the way that leaves its dependents.
    orphans: bool,
}

impl LiveObject {
    pub fn new(resource: &Rc<Resource>, metadata: ObjectMeta) -> Self {
        let is_secret = resource.api.group.is_empty() && resource.api.kind == "Secret";
        let is_marked = crate::applyset::members::mark(&metadata).is_some();
        let mut annotations = metadata.annotations.filter(|_| is_secret).unwrap_or_default();
        let is_terminating = metadata.deletion_timestamp.is_some();
        Self {
            target: Target { namespace: metadata.namespace, name: metadata.name, ..resource.all() },
            uid: metadata.uid.unwrap_or_default(),
            owners: metadata.owner_references.unwrap_or_default(),
            token_of: annotations.remove("kubernetes.io/service-account.name"),
            is_marked,
            is_terminating,
            orphans: is_terminating && metadata.finalizers.into_iter().flatten().any(|name| name == "orphan"),
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.is_terminating
    }

    pub fn has_owners(&self) -> bool {
        !self.owners.is_empty()
    }

    /// Whether it is a claim or a volume. A pod's own claim is scratch space.
    fn is_storage(&self) -> bool {
        let is_scratch = self.has_owners() && self.owners.iter().all(|owner| owner.kind == "Pod");
        ["persistentvolumeclaims", "persistentvolumes"].contains(&&*self.target.resource.name()) && !is_scratch
    }

    /// Whether Kubernetes puts it in every namespace.
    pub fn is_furniture(&self) -> bool {
        let id = self.target.id();
        id.is("", "ServiceAccount") && id.name == "default"
            || id.is("", "ConfigMap") && id.name == "kube-root-ca.crt"
            || self.token_of.as_deref() == Some("default")
    }
}

/// Whether objects of this kind are only what Kubernetes and controllers leave behind.
pub fn is_leftover(resource: &Resource) -> bool {
    matches!(
        (resource.api.group.as_str(), resource.api.kind.as_str()),
        ("" | "events.k8s.io", "Event") | ("", "Endpoints") | ("coordination.k8s.io", "Lease")
    )
}

/// What a CRD or a Namespace holds.
#[derive(Debug, Clone, Default)]
pub struct Listing {
    pub objects: Vec<LiveObject>,
    /// Each collection that could not be listed, or none if even that is unknown, and why.
    pub unlisted: Vec<(Option<Target>, String)>,
}

impl Listing {
    pub fn unknown(why: impl ToString) -> Self {
        Self { objects: Vec::new(), unlisted: vec![(None, why.to_string())] }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.unlisted.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.unlisted.extend(other.unlisted);
    }
}

/// What was observed for a delete.
#[derive(Debug, Clone, Default)]
pub struct Cascade {
    pub consent: Consent,
    /// The input's objects that are to be deleted.
    pub deleted: Vec<LiveObject>,
    /// The input's objects that are gone already. Their dependents only await the garbage collector.
    pub absent: Vec<Identity>,
    /// The input's objects that a flag leaves out.
    pub skipped: Vec<(Subject, LiveObject)>,
    /// The input's objects that will stay, and may exist: they could not be read.
    pub unread: Vec<Identity>,
    /// The cluster's CRDs and Namespaces that have owners, and for an apply such claims too.
    pub owned_containers: Listing,
    /// The owners of those and of the skipped objects, and their owners in turn.
    pub ancestors: Vec<LiveObject>,
    /// By UID, the owners that were looked for in vain: with the reason, or none if they do not exist.
    pub unfound_owners: HashMap<String, Option<String>>,
    /// The skipped CRDs whose namespaced instances cannot be seen, since they serve no version.
    pub unserved_crds: Vec<String>,
    /// By the UID of each CRD and Namespace that may go.
    pub contents: BTreeMap<String, Listing>,
}

/// The UIDs of what will be gone.
#[derive(Default)]
pub struct Going {
    uids: HashSet<String>,
    /// Those that the garbage collector takes, whether or not we delete them, each with what sets it off.
    collected: HashMap<String, Root>,
}

/// The owner at the top of a chain.
#[derive(Clone)]
pub struct Root {
    pub kind: String,
    pub name: String,
}

impl Going {
    pub fn has(&self, object: &LiveObject) -> bool {
        object.is_terminating || self.uids.contains(&object.uid)
    }

    pub fn collected_with(&self, object: &LiveObject) -> Option<&Root> {
        self.collected.get(&object.uid)
    }
}

impl Cascade {
    fn known(&self) -> impl Iterator<Item = &LiveObject> {
        let contents = self.contents.values().flat_map(|listing| &listing.objects);
        let skipped = self.skipped.iter().map(|(_, object)| object);
        self.deleted.iter().chain(skipped).chain(&self.owned_containers.objects).chain(&self.ancestors).chain(contents)
    }

    /// The UIDs that need no looking for, and the objects whose owners must not go unnoticed.
    pub fn start_of_search(&self) -> (HashSet<String>, Vec<LiveObject>) {
        let seen = self.known().map(|one| &one.uid).chain(self.unfound_owners.keys());
        let skipped = self.skipped.iter().map(|(_, object)| object);
        (
            seen.cloned().collect(),
            skipped.chain(&self.owned_containers.objects).chain(&self.ancestors).cloned().collect(),
        )
    }

    /// For each of these, why one of its owners, at any remove, could not be read.
    pub fn unread_owners<'a>(&'a self, objects: impl Iterator<Item = &'a LiveObject>) -> Vec<Option<&'a String>> {
        let mut dependents = HashMap::<&str, Vec<&str>>::new();
        for object in self.known() {
            for owner in &object.owners {
                dependents.entry(&owner.uid).or_default().push(&object.uid);
            }
        }
        let unread = self.unfound_owners.iter().filter_map(|(uid, why)| Some((uid.as_str(), why.as_ref()?)));
        let (mut queue, mut reasons) = (Vec::from_iter(unread), HashMap::new());
        while let Some((uid, why)) = queue.pop() {
            if reasons.insert(uid, why).is_none() {
                queue.extend(dependents.get(uid).into_iter().flatten().map(|dependent| (*dependent, why)));
            }
        }
        objects.map(|object| reasons.get(&*object.uid).copied()).collect()
    }

    /// What goes if all but the `spared` deletes succeed. `seen_later` are objects from a second look.
    pub fn going(&self, spared: &HashSet<String>, seen_later: &[LiveObject]) -> Going {
        let deleted = || self.deleted.iter().filter(|object| !spared.contains(&object.uid));
        let mut gone_names: HashSet<_> = self.absent.iter().map(Identity::key).collect();
        gone_names.extend(deleted().map(|object| object.target.id().key()));
        let objects: HashMap<&str, &LiveObject> = self.known().chain(seen_later).map(|one| (&*one.uid, one)).collect();

        let (mut going, mut queue) = (Going::default(), Vec::from_iter(deleted()));
        let (mut dependents, mut owners_left) = (HashMap::<&str, Vec<_>>::new(), HashMap::new());
        for &object in objects.values() {
            let is_gone = |group: &str, kind: &str, name: &str| {
                let scopes = [object.target.namespace.as_deref(), None];
                scopes.into_iter().any(|scope| gone_names.contains(&ObjectKey::new(group, kind, scope, name)))
            };
            let (mut left, mut root) = (0, None);
            for owner in &object.owners {
                if is_gone(owner.api_version.split_once('/').map_or("", |(group, _)| group), &owner.kind, &owner.name) {
                    root = Some(Root { kind: owner.kind.clone(), name: owner.name.clone() });
                } else if self.unfound_owners.get(&owner.uid) != Some(&None) {
                    dependents.entry(&owner.uid).or_default().push(object);
                    left += 1;
                }
            }
            owners_left.insert(&object.uid, left);
            if let Some(root) = root.filter(|_| left == 0) {
                going.collected.insert(object.uid.clone(), root);
                queue.push(object);
            } else if object.is_terminating
                || object.token_of.as_ref().is_some_and(|name| is_gone("", "ServiceAccount", name))
            {
                queue.push(object);
            }
        }
        while let Some(object) = queue.pop() {
            if !going.uids.insert(object.uid.clone()) || object.orphans {
                continue;
            }
            if object.target.resource.is_crds() && self.consent.delete_instances {
                let instances = self.contents.get(&object.uid).into_iter().flat_map(|listing| &listing.objects);
                queue.extend(instances.filter(|instance| !spared.contains(&instance.uid)));
            }
            for &dependent in dependents.get(&*object.uid).into_iter().flatten() {
                let left = owners_left.entry(&dependent.uid).or_default();
                *left -= 1;
                if *left == 0 {
                    let own =
                        || Root { kind: object.target.resource.api.kind.clone(), name: object.target.name().into() };
                    let root = going.collected_with(object).cloned().unwrap_or_else(own);
                    going.collected.insert(dependent.uid.clone(), root);
                    queue.push(dependent);
                }
            }
        }
        going
    }

    /// The CRDs and Namespaces that would go, each once.
    pub fn containers(&self, going: &Going) -> Vec<&LiveObject> {
        let mut seen = HashSet::new();
        let is_container = |object: &LiveObject| object.target.resource.is_crds() || object.target.id().is_namespace();
        let others = self
            .owned_containers
            .objects
            .iter()
            .filter(|other| is_container(other) && !other.is_terminating && going.has(other));
        self.deleted
            .iter()
            .filter(|object| is_container(object))
            .chain(others)
            .filter(|one| seen.insert(&one.uid))
            .collect()
    }

    /// The claims and volumes that would go, each once.
    pub fn storage(&self, going: &Going) -> Vec<&LiveObject> {
        let mut seen = HashSet::new();
        self.known()
            .filter(|one| one.is_storage() && going.has(one) && !one.is_terminating && seen.insert(&one.uid))
            .collect()
    }

    /// What only `--delete-contents` lets go: owned storage, and a Namespace's contents. Other dependents are left out,
    /// since their owners stand for them and they come and go.
    pub fn taken_along(&self) -> Vec<&LiveObject> {
        if !self.consent.delete_contents {
            return Vec::new();
        }
        let going = self.outcome();
        let namespaces = self.containers(&going).into_iter().filter(|one| one.target.id().is_namespace());
        let contents = namespaces.filter_map(|one| self.contents.get(&one.uid)).flat_map(|listing| &listing.objects);
        let counts =
            |one: &&LiveObject| !going.has(one) && !one.is_furniture() && (!one.has_owners() || one.is_storage());
        let deleted = HashSet::<_>::from_iter(self.deleted.iter().map(|one| &one.uid));
        contents
            .filter(counts)
            .chain(self.storage(&going).into_iter().filter(|one| !deleted.contains(&one.uid)))
            .collect()
    }

    /// The CRDs and Namespaces that may go, and that nobody has looked into yet.
    pub fn unopened(&self) -> Vec<LiveObject> {
        let containers = self.containers(&self.going(&HashSet::new(), &[]));
        containers.into_iter().filter(|container| !self.contents.contains_key(&container.uid)).cloned().collect()
    }

    /// Why a CRD must stay, if it must.
    pub fn crd_objection(&self, instances: &Listing, going: &Going) -> Option<String> {
        let others: Sample =
            instances.objects.iter().filter(|one| !going.has(one)).map(|one| one.target.id().short()).collect();
        match instances.unlisted.first() {
            _ if self.consent.delete_instances => None,
            Some((_, why)) => Some(format!("that would delete all its instances, and they cannot be listed: {why}")),
            None if others.count == 0 => None,
            None => Some(format!(
                "that would delete {} that this run was not asked to delete: {others}",
                counted(others.count, "instance")
            )),
        }
    }

    /// Why a Namespace must stay, if it must.
    pub fn namespace_objection(&self, namespace: &str, contents: &Listing, going: &Going) -> Option<String> {
        if self.consent.delete_contents {
            return None;
        }
        let is_inside = |id: &Identity| id.namespace.as_deref() == Some(namespace);
        let skipped = self.skipped.iter().map(|(_, object)| object).filter(|object| !going.has(object));
        let foreign = contents.objects.iter().filter(|object| !going.has(object) && !object.is_furniture());
        let staying = foreign.chain(skipped).map(|object| object.target.id()).chain(self.unread.iter().cloned());
        let mut seen = HashSet::new();
        let names = staying.filter(is_inside).map(|id| format!("{}/{}", id.kind.to_lowercase(), id.name));
        let holders: Sample = names.filter(|name| seen.insert(name.clone())).collect();

        let mut causes = Vec::new();
        if holders.count > 0 {
            causes.push(format!(
                "it holds {} that this run does not delete: {holders}",
                counted(holders.count, "object")
            ));
        }
        if let Some((_, why)) = contents.unlisted.first() {
            let kinds: Sample =
                contents.unlisted.iter().flat_map(|(all, _)| all).map(|all| all.resource.name()).collect();
            let kinds = if kinds.count == 0 { "contents".into() } else { kinds.to_string() };
            causes.push(format!("its {kinds} cannot be listed: {why}"));
        }
        if !self.unserved_crds.is_empty() {
            let kinds = Sample::from_iter(&self.unserved_crds);
            causes.push(format!("its {kinds} cannot be listed: the CRD serves no version"));
        }
        (!causes.is_empty()).then(|| causes.join("\n"))
    }

    /// What a CRD or a Namespace holds. One that nobody has looked into may hold anything.
    pub fn contents_of(&self, container: &LiveObject) -> Cow<'_, Listing> {
        self.contents
            .get(&container.uid)
            .map_or_else(|| Cow::Owned(Listing::unknown("it was not tried")), Cow::Borrowed)
    }

    /// Why a CRD or a Namespace must stay, if it must.
    pub fn objection(&self, container: &LiveObject, going: &Going) -> Option<String> {
        match container.target.resource.is_crds() {
            true => self.crd_objection(&self.contents_of(container), going),
            false => self.namespace_objection(container.target.name(), &self.contents_of(container), going),
        }
    }

    /// What goes in the end. A Namespace that stays no longer takes its dependents, and those may in turn keep another.
    pub fn outcome(&self) -> Going {
        let mut kept = HashSet::new();
        loop {
            let (going, before) = (self.going(&kept, &[]), kept.len());
            let namespaces = self.deleted.iter().filter(|object| object.target.id().is_namespace());
            kept.extend(namespaces.filter(|one| self.objection(one, &going).is_some()).map(|one| one.uid.clone()));
            if kept.len() == before {
                return going;
            }
        }
    }

    /// The instances to delete beside the input, while their controller still runs.
    pub fn other_instances(&self, going: &Going) -> Vec<LiveObject> {
        let (deleted, mut instances) = (HashSet::<_>::from_iter(self.deleted.iter().map(|one| &one.uid)), Vec::new());
        for crd in self.containers(going) {
            if crd.target.resource.is_crds() && self.objection(crd, going).is_none() {
                instances
                    .extend(self.contents_of(crd).objects.iter().filter(|one| !deleted.contains(&one.uid)).cloned());
            }
        }
        instances
    }
}
