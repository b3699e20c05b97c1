//! What a run means to delete, what must outlast it, and all that was read to learn what would go
//! along.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{LiveObject, Observed, Obstacle};
use crate::input::manifest::Object;
use crate::model::annotations::Relations;
use crate::model::identity::{Identity, ObjectKey};
use crate::model::problem::Subject;
use crate::model::resource::{Resource, Target};

/// The command that deletes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// `delete`, with or without `--applyset`.
    Delete,
    /// `--prune`.
    Prune,
    /// `--recreate`.
    Recreate,
}

impl Purpose {
    /// As in "cannot prune".
    pub fn verb(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Prune => "prune",
            Self::Recreate => "recreate",
        }
    }
}

/// Why an object is among those to delete.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// The input names it.
    Input,
    /// It is a member of the set.
    Member,
    /// It is an instance of a CRD that goes.
    Instance,
    /// It is the parent of the set.
    Parent,
}

/// An object that the run would delete, if the judge agrees.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// The object.
    pub live: LiveObject,
    /// It has a place if the input names the object.
    pub subject: Subject,
    /// Why it is a candidate.
    pub origin: Origin,
    /// The set whose label it had when the run was planned.
    pub planned_set: Option<String>,
}

impl Candidate {
    /// `subject` has the place of the manifest that names it, if any does.
    pub fn new(live: LiveObject, subject: Subject, origin: Origin) -> Self {
        Self {
            planned_set: live.set.clone(),
            live,
            subject,
            origin,
        }
    }

    /// One that no manifest names.
    pub fn unnamed(live: LiveObject, origin: Origin) -> Self {
        let subject = live.subject();
        Self::new(live, subject, origin)
    }
}

/// An object that must outlast the deletes: it is in the input of an apply, left out by a flag, or
/// kept.
#[derive(Debug, Clone)]
pub struct Remaining {
    /// Its name, in the namespace that it would have.
    pub subject: Subject,
    /// None if its kind was not looked up. Its scope is not known then.
    pub resource: Option<Rc<Resource>>,
    /// What it needs.
    pub relations: Relations,
    /// None if it does not exist, or was not read.
    pub live: Option<LiveObject>,
}

impl Remaining {
    /// An object of the input, under the name `id`. What it needs is what its manifest says.
    pub fn of_manifest(object: &Object, id: Identity, resource: Option<Rc<Resource>>) -> Self {
        let relations = Relations::of(&id, |key| object.annotation(key));
        Self {
            subject: Subject {
                id,
                ..object.subject()
            },
            resource,
            relations,
            live: None,
        }
    }

    /// An object that stays as it is.
    pub fn of_live(live: LiveObject) -> Self {
        let resource = Some(live.target.resource.clone());
        let relations = live.relations.clone();
        Self {
            subject: live.subject(),
            resource,
            relations,
            live: Some(live),
        }
    }

    /// Each key that the live object may have.
    pub fn keys(&self) -> Vec<ObjectKey> {
        let id = &self.subject.id;
        match self.resource {
            Some(_) => vec![id.key()],
            None => vec![
                id.key(),
                Identity {
                    namespace: None,
                    ..id.clone()
                }
                .key(),
            ],
        }
    }
}

/// One list request, and its answer.
#[derive(Debug, Clone)]
pub struct Listing {
    /// None stands for kinds that are not even known by name, as when an aggregated API is down.
    pub collection: Option<Target>,
    /// Shared, so that a cascade is cheap to copy.
    pub objects: Observed<Rc<[LiveObject]>>,
}

impl Listing {
    /// For kinds that are not known by name.
    pub fn of_unknown_kinds(obstacle: Obstacle) -> Self {
        Self {
            collection: None,
            objects: Observed::Unknown(obstacle),
        }
    }

    /// The objects that were seen.
    pub fn seen(&self) -> &[LiveObject] {
        self.objects.seen().map_or(&[], |objects| objects)
    }
}

/// The kinds whose objects the server stores.
#[derive(Debug, Clone)]
pub struct StoredKinds {
    /// Each at one version.
    pub resources: Vec<Rc<Resource>>,
    /// Why some APIs did not say which kinds they have.
    pub undiscovered: Vec<Obstacle>,
}

/// Names a list: a resource as `plural.group`, in one namespace or in all.
pub type CollectionKey = (String, Option<String>);

/// What was read about the dependents. An entry that is missing was never read, and counts as
/// unknown.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// Where dependents may be.
    pub kinds: Option<StoredKinds>,
    /// The objects of those kinds that are near the candidates.
    pub listings: BTreeMap<CollectionKey, Listing>,
    /// By UID, the owners that no list showed. None means that the owner does not exist.
    pub owners: BTreeMap<String, Observed<Option<LiveObject>>>,
    /// By the UID of each CRD and Namespace that may go: all that it holds.
    pub contents: BTreeMap<String, Vec<Listing>>,
    /// By the UID of each StatefulSet that may go: the claim templates whose claims go with it.
    pub deleted_templates: HashMap<String, Observed<Vec<String>>>,
    /// By the name of each remaining CRD: whether it may have namespaced instances, and serves no
    /// version.
    pub hides_instances: BTreeMap<String, bool>,
}

/// All that the judge of a deletion knows.
#[derive(Debug, Clone)]
pub struct Cascade {
    /// The command.
    pub purpose: Purpose,
    /// What is to be judged.
    pub candidates: Vec<Candidate>,
    /// What must outlast the deletes.
    pub remaining: Vec<Remaining>,
    /// The input's objects that were gone before the run. Their dependents only await the garbage
    /// collector.
    pub absent: Vec<Identity>,
    /// The input's objects that will stay, and may exist: they could not be read.
    pub unread: Vec<Identity>,
    /// Whether the deletes have begun, and this is the look just before one of them.
    pub is_second_look: bool,
    /// In a second look: what this run has deleted by now.
    pub deleted: Vec<LiveObject>,
    /// In a second look: the CRDs and Namespaces whose turn is still to come.
    pub later: Vec<LiveObject>,
    /// From `--override-namespace`, which moves objects and leaves their `depends-on` as it is.
    pub override_namespace: Option<String>,
    /// What was read.
    pub surroundings: Surroundings,
}

impl Cascade {
    /// With nothing to delete yet.
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            candidates: Vec::new(),
            remaining: Vec::new(),
            absent: Vec::new(),
            unread: Vec::new(),
            is_second_look: false,
            deleted: Vec::new(),
            later: Vec::new(),
            override_namespace: None,
            surroundings: Surroundings::default(),
        }
    }

    /// The objects that the object `id` needs by these relations.
    pub fn needed_by(&self, id: &Identity, relations: &Relations) -> Vec<ObjectKey> {
        let mut keys = Vec::new();
        for dependency in &relations.depends_on {
            keys.push(dependency.key());
            if dependency.namespace.is_some() && self.override_namespace.is_some() {
                keys.push(
                    Identity {
                        namespace: self.override_namespace.clone(),
                        ..dependency.clone()
                    }
                    .key(),
                );
            }
        }
        if let Some(account) = &relations.service_account {
            keys.push(ObjectKey::new(
                "",
                "ServiceAccount",
                id.namespace.as_deref(),
                account,
            ));
        }
        keys
    }
}

impl Surroundings {
    /// Why the objects of this collection are not known, if they are not.
    pub fn obstacle_to(&self, collection: &Target) -> Option<Obstacle> {
        let name = collection.resource.name();
        let everywhere = self.listings.get(&(name.clone(), None));
        let listing = match everywhere {
            Some(listing) if listing.objects.seen().is_some() => return None,
            _ => self
                .listings
                .get(&(name, collection.namespace.clone()))
                .or(everywhere),
        };
        match listing {
            Some(listing) => listing.objects.obstacle().cloned(),
            None => Some(never_read()),
        }
    }

    /// What a CRD or a Namespace holds. One that nobody has looked into may hold anything.
    pub fn contents_of(&self, container: &LiveObject) -> Vec<Listing> {
        match self.contents.get(&container.uid) {
            Some(listings) => listings.clone(),
            None => vec![Listing::of_unknown_kinds(never_read())],
        }
    }

    /// The objects that a CRD or a Namespace was seen to hold.
    pub fn seen_in(&self, container: &LiveObject) -> impl Iterator<Item = &LiveObject> + use<'_> {
        self.contents
            .get(&container.uid)
            .into_iter()
            .flatten()
            .flat_map(Listing::seen)
    }
}

fn never_read() -> Obstacle {
    Obstacle::Failed("it was not tried".into())
}
