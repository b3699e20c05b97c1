//! Reads all that a delete could take with it.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::access::{Access, Policy};
use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::cascade::{self, Cascade, Listing, LiveObject};
use applycrd_core::check::stored::Obstacle;
use applycrd_core::crd::{Definition, readiness};
use applycrd_core::manifest::Identity;
use applycrd_core::recreate;
use applycrd_core::resource::{Resource, Target};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::Value;

use super::kinds;
use crate::cluster::{Cluster, Form, Head};

/// Fills in the CRDs and Namespaces that could go as dependents, and who owns what must not go unnoticed.
pub async fn find_dependents(cluster: &Cluster, cascade: &mut Cascade, crds: &Rc<Resource>) {
    // Only a cluster-scoped object can own one.
    if cascade.deleted.iter().any(|object| object.target.namespace.is_none()) {
        for all in [crds.all(), Resource::namespaces().all()] {
            cascade.owned_containers.extend(owned(cluster, all).await);
        }
    }
    find_owners(cluster, cascade).await;
}

/// The objects of a collection that have owners.
pub async fn owned(cluster: &Cluster, all: Target) -> Listing {
    if !cluster.permits(&Access::list(&all)) {
        return Listing { objects: Vec::new(), unlisted: vec![(Some(all), "policy does not allow it".into())] };
    }
    list(cluster, all, LiveObject::has_owners).await
}

/// Adds the claims that the deleted objects may own. A pod's own claim is scratch space.
pub async fn find_claims(cluster: &Cluster, cascade: &mut Cascade) {
    let mut near: HashSet<_> = cascade.deleted.iter().map(|live| recreate::claims_near(&live.target)).collect();
    if near.contains(&Resource::claims().all()) {
        near.retain(|all| all.namespace.is_none());
    }
    for mut claims in cluster.all(near.into_iter().map(|all| owned(cluster, all))).await {
        claims.objects.retain(|claim| claim.owners.iter().any(|owner| owner.kind != "Pod"));
        cascade.owned_containers.extend(claims);
    }
}

/// Fills in the dependents, and what the CRDs and Namespaces hold. `crds` is the CRD API that the server has.
pub async fn complete(cluster: &Cluster, cascade: &mut Cascade, crds: &Rc<Resource>) {
    find_dependents(cluster, cascade, crds).await;
    if cascade.deleted.iter().any(|object| object.target.id().is_namespace()) {
        let skipped = cascade.skipped.iter().map(|(_, crd)| &crd.target).filter(|crd| crd.resource.is_crds());
        let reads = skipped.map(async |crd| hides_instances(cluster, crd).await.then(|| crd.name().to_owned()));
        cascade.unserved_crds = cluster.all(reads).await.into_iter().flatten().collect();
    }
    loop {
        let containers = cascade.unopened();
        if containers.is_empty() {
            return;
        }
        let listings = cluster.all(containers.iter().map(|one| contents(cluster, &one.target, cluster.started))).await;
        cascade.contents.extend(containers.into_iter().map(|container| container.uid).zip(listings));
    }
}

/// Walks up the `ownerReferences`, since the garbage collector will walk down them.
async fn find_owners(cluster: &Cluster, cascade: &mut Cascade) {
    let (brief, (mut seen, mut dependents)) = (cluster.briefly(), cascade.start_of_search());
    while !dependents.is_empty() {
        let owners =
            dependents.iter().flat_map(|dependent| dependent.owners.iter().map(move |owner| (owner, dependent)));
        let unseen = owners.filter(|(owner, _)| seen.insert(owner.uid.clone()));
        let reads = unseen.map(async |(owner, dependent)| (owner.clone(), find_owner(&brief, owner, dependent).await));
        let answers = cluster.all(reads).await;
        dependents.clear();
        for (owner, answer) in answers {
            match answer {
                Ok(Some(live)) if live.uid == owner.uid => dependents.push(live),
                answer => {
                    let why = answer
                        .err()
                        .map(|why| format!("the owner {} \"{}\" cannot be read: {why}", owner.kind, owner.name));
                    cascade.unfound_owners.insert(owner.uid, why);
                }
            }
        }
        cascade.ancestors.extend_from_slice(&dependents);
    }
}

async fn find_owner(
    cluster: &Cluster,
    owner: &OwnerReference,
    dependent: &LiveObject,
) -> Result<Option<LiveObject>, ApiError> {
    let OwnerReference { api_version, kind, name, .. } = owner.clone();
    let mut id = Identity { api_version, kind, namespace: dependent.target.namespace.clone(), name };
    // The garbage collector leaves alone whatever has an owner that it cannot look up.
    let resource = if id.is_addressable() { kinds::served_anywhere(cluster, &id).await? } else { None };
    let Some(resource) = resource.filter(|resource| !resource.namespaced || id.namespace.is_some()) else {
        let metadata = ObjectMeta { uid: Some(owner.uid.clone()), ..ObjectMeta::default() };
        return Ok(Some(LiveObject::new(&Resource::guessed(&id, false), metadata)));
    };
    id.namespace = id.namespace.filter(|_| resource.namespaced);
    if !cluster.permits(&Access::get(&resource.object(&id))) {
        return Err(ApiError::new(Reason::NotSent, "policy does not allow it"));
    }
    let head: Option<Head> = cluster.find(&resource.object(&id), Form::Metadata).await?;
    Ok(head.map(|head| LiveObject::new(&resource, head.metadata)))
}

/// Whether a namespace may hold instances of this CRD that discovery does not lead to.
async fn hides_instances(cluster: &Cluster, crd: &Target) -> bool {
    let Ok(live) = cluster.find::<Value>(crd, Form::Whole).await else { return true };
    let definition = live.filter(readiness::was_established).map(|live| Definition::of(&live));
    definition.is_some_and(|crd| crd.namespaced && crd.readable().is_none())
}

/// What a CRD or a Namespace holds. Discovery is no older than `since`.
pub async fn contents(cluster: &Cluster, container: &Target, since: Instant) -> Listing {
    if container.resource.is_crds() {
        return instances(cluster, container).await;
    }
    let (resources, mut listing) = stored_resources(cluster, since).await;
    // One kind whose webhook is down must not hold up the rest for long: the Namespace is then kept.
    let brief = cluster.briefly();
    let lists = resources
        .iter()
        .filter(|resource| resource.namespaced)
        .map(|resource| list(&brief, resource.all_in(container.name()), |_| true));
    for one in cluster.all(lists).await {
        listing.extend(one);
    }
    listing
}

async fn instances(cluster: &Cluster, crd: &Target) -> Listing {
    let live: Value = match cluster.find(crd, Form::Whole).await {
        Ok(Some(live)) if readiness::was_established(&live) => live,
        Ok(_) => return Listing::default(),
        Err(error) => return Listing::unknown(error),
    };
    let definition = Definition::of(&live);
    let Some(version) = definition.readable() else { return Listing::unknown("it serves no version") };
    let (all, mut objects) = (Resource::defined_by(&definition, version).all(), Vec::new());
    match cluster
        .scan(&all, Form::Metadata, |head: Head| objects.push(LiveObject::new(&all.resource, head.metadata)))
        .await
    {
        Ok(()) => Listing { objects, unlisted: Vec::new() },
        Err(obstacle) => Listing::unknown(obstacle.why()),
    }
}

async fn list(cluster: &Cluster, all: Target, is_wanted: fn(&LiveObject) -> bool) -> Listing {
    let mut listing = Listing::default();
    let visit =
        |head: Head| listing.objects.extend(Some(LiveObject::new(&all.resource, head.metadata)).filter(is_wanted));
    match cluster.scan(&all, Form::Metadata, visit).await {
        Ok(()) => {}
        Err(Obstacle::NotServed(_)) if cluster.has_dropped(&all.resource).await => {}
        Err(obstacle) => listing.unlisted.push((Some(all), obstacle.why().into())),
    }
    listing
}

/// Each resource that holds more than leftovers, at one version, beside the APIs that do not say what they have.
pub async fn stored_resources(cluster: &Cluster, since: Instant) -> (Vec<Rc<Resource>>, Listing) {
    let api_versions = match cluster.all_versions(since).await {
        Ok(api_versions) => api_versions,
        Err(error) => return (Vec::new(), Listing::unknown(error)),
    };
    let brief = cluster.briefly();
    let answers = cluster.all(api_versions.iter().map(|api_version| brief.resources(api_version, since))).await;
    let (mut resources, mut unknown, mut seen) = (Vec::new(), Listing::default(), HashSet::new());
    for (api_version, answer) in api_versions.iter().zip(answers) {
        let listed = answer.unwrap_or_else(|error| {
            unknown.extend(Listing::unknown(format!("{api_version} does not answer: {error}")));
            Vec::new()
        });
        for entry in listed.iter().filter(|entry| !entry.name.contains('/')) {
            let resource = Resource::discovered(api_version, entry, &listed);
            let is_stored = entry.verbs.iter().any(|verb| verb == "delete");
            if is_stored && !cascade::is_leftover(&resource) && seen.insert(resource.name()) {
                resources.push(resource);
            }
        }
    }
    (resources, unknown)
}
