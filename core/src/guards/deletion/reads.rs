//! Says what must be read before a cascade can be judged. The guest does each read and asks again.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::graph::Graph;
use super::{Scene, keep, unknown};
use crate::model::options::Consent;
use crate::model::resource::{Resource, Target};
use crate::observed::cascade::{Cascade, Origin, StoredKinds};
use crate::observed::{LiveObject, Obstacle};

/// With candidates in more namespaces than this, each kind is listed once for all of them.
const MOST_NAMESPACES_LISTED_APART: usize = 4;

/// Reads that can be sent together. Each fills the field of [`Surroundings`] that has its name.
///
/// [`Surroundings`]: crate::observed::cascade::Surroundings
#[derive(Debug)]
pub enum Read {
    /// Discovery.
    Kinds,
    /// The metadata of all objects in these collections.
    Listings(Vec<Target>),
    /// These owners, each with the namespace of its dependent.
    Owners(Vec<(OwnerReference, Option<String>)>),
    /// All that these CRDs and Namespaces hold.
    Contents(Vec<LiveObject>),
    /// The retention policy of these StatefulSets.
    ClaimRetention(Vec<LiveObject>),
    /// Whether these CRDs serve a version.
    HidesInstances(Vec<Target>),
}

/// The kinds that are listed even if discovery fails, and anew before every delete. `crds` is the
/// server's CRD API.
pub fn always_listed(crds: Rc<Resource>) -> Vec<Rc<Resource>> {
    let namespaced = [
        Resource::claims(),
        Resource::stateful_sets(),
        Resource::secrets(),
        Resource::config_maps(),
    ];
    namespaced
        .into_iter()
        .chain([Resource::volumes(), Resource::namespaces(), crds])
        .collect()
}

/// Whether the resource with this `plural.group` is one of those.
pub fn is_always_listed(resource: &str) -> bool {
    always_listed(Resource::crds("v1"))
        .iter()
        .any(|one| one.name() == resource)
}

/// None once the cascade is complete. Dependents are looked for only if some candidate may go.
pub fn next_read(cascade: &Cascade) -> Option<Read> {
    // What is read must do for any flags.
    let consent = Consent {
        delete_instances: true,
        delete_contents: true,
    };
    let graph = Graph::new(cascade, consent);
    let scene = keep::settle_before_listing(&graph, consent);
    let surroundings = &cascade.surroundings;

    let mut may_go = Vec::new();
    for candidate in scene.going.candidates() {
        may_go.push(&candidate.live);
        may_go.extend(graph.taken_by(&candidate.live, &scene.going));
    }
    let mut seen = HashSet::new();
    may_go.retain(|object| seen.insert(&object.uid));

    if !may_go.is_empty() {
        let Some(kinds) = &surroundings.kinds else {
            return Some(Read::Kinds);
        };
        let collections = unlisted(cascade, kinds, &may_go);
        if !collections.is_empty() {
            return Some(Read::Listings(collections));
        }
    }
    let owners = unknown_owners(&scene, !may_go.is_empty());
    if !owners.is_empty() {
        return Some(Read::Owners(owners));
    }

    let mut containers = Vec::new();
    let mut stateful_sets = Vec::new();
    for &object in &may_go {
        if object.is_container() && !surroundings.contents.contains_key(&object.uid) {
            containers.push(object.clone());
        } else if object.is_stateful_set()
            && !surroundings.deleted_templates.contains_key(&object.uid)
        {
            stateful_sets.push(object.clone());
        }
    }
    if !containers.is_empty() {
        return Some(Read::Contents(containers));
    }
    if !stateful_sets.is_empty() {
        return Some(Read::ClaimRetention(stateful_sets));
    }

    let mut crds = Vec::new();
    for live in cascade
        .remaining
        .iter()
        .filter_map(|remaining| remaining.live.as_ref())
    {
        if live.is_crd()
            && !surroundings
                .hides_instances
                .contains_key(live.target.name())
        {
            crds.push(live.target.clone());
        }
    }
    if !crds.is_empty() && may_go.iter().any(|object| object.is_namespace()) {
        return Some(Read::HidesInstances(crds));
    }
    None
}

/// The collections in which dependents may be, and that are not listed yet. An object can own those
/// in its own namespace, and a cluster-scoped one any at all. Where all namespaces may not be
/// listed at once, each is tried.
fn unlisted(cascade: &Cascade, kinds: &StoredKinds, may_go: &[&LiveObject]) -> Vec<Target> {
    let namespaces = BTreeSet::from_iter(
        may_go
            .iter()
            .filter_map(|object| object.target.namespace.as_ref()),
    );
    let has_cluster_scoped = may_go
        .iter()
        .any(|object| object.target.namespace.is_none());
    let lists_everywhere = has_cluster_scoped || namespaces.len() > MOST_NAMESPACES_LISTED_APART;
    let listings = &cascade.surroundings.listings;

    let mut collections = Vec::new();
    for resource in kinds
        .resources
        .iter()
        .filter(|resource| resource.namespaced || has_cluster_scoped)
    {
        let everywhere = listings.get(&(resource.name(), None));
        if everywhere.is_none() && lists_everywhere {
            collections.push(resource.all());
            continue;
        }
        // A user who may not list in all namespaces may still list in these.
        let lists_each = everywhere.is_none_or(|listing| {
            resource.namespaced
                && matches!(listing.objects.obstacle(), Some(Obstacle::NotAllowed(_)))
        });
        for &namespace in &namespaces {
            if lists_each && !listings.contains_key(&(resource.name(), Some(namespace.clone()))) {
                collections.push(resource.collection_in(namespace));
            }
        }
    }
    collections
}

/// Walks up the `ownerReferences` to the owners that no list has shown, since the garbage collector
/// will walk down them. It starts from the members that have a controller and, if anything may go,
/// from each guarded object.
fn unknown_owners(scene: &Scene, may_any_go: bool) -> Vec<(OwnerReference, Option<String>)> {
    let graph = scene.graph;
    let mut queue = Vec::new();
    for candidate in &graph.cascade.candidates {
        if candidate.origin == Origin::Member && candidate.live.controller().is_some() {
            queue.push(&candidate.live);
        }
    }
    if may_any_go {
        queue.extend(
            graph
                .objects()
                .filter(|object| unknown::is_guarded(scene, object)),
        );
    }
    let mut unknown = Vec::new();
    let mut seen = HashSet::new();
    while let Some(dependent) = queue.pop() {
        for owner in dependent
            .owners
            .iter()
            .filter(|owner| seen.insert(&owner.uid))
        {
            match graph.object(&owner.uid) {
                Some(known) => queue.push(known),
                None if graph.cascade.surroundings.owners.contains_key(&owner.uid) => {}
                None => unknown.push((owner.clone(), dependent.target.namespace.clone())),
            }
        }
    }
    unknown
}
