//! Reads all that a delete could take with it. `core` says what to read, and a read that fails is
//! recorded as unknown.

use std::time::Instant;

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::guards::deletion;
use applycrd_core::guards::deletion::Read;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::cascade::{Cascade, Listing, StoredKinds};
use applycrd_core::observed::{LiveObject, Observed, Obstacle, retention};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::kinds;
use crate::cluster::{Cluster, Form, Head};

/// Fills in the cascade's surroundings. Discovery is no older than `since`.
pub async fn observe(
    cluster: &Cluster,
    cascade: &mut Cascade,
    since: Instant,
) -> Result<(), Problem> {
    let brief = &cluster.with_short_timeout();
    while let Some(read) = deletion::next_read(cascade) {
        let surroundings = &mut cascade.surroundings;
        match read {
            Read::Kinds => surroundings.kinds = Some(stored_kinds(cluster, since).await?),
            Read::Listings(collections) => {
                let reads = collections.iter().map(|collection| {
                    // One kind whose webhook is down must not hold up the rest for long.
                    let is_essential = deletion::is_always_listed(&collection.resource.name());
                    list_if_permitted(if is_essential { cluster } else { brief }, collection)
                });
                let listings = cluster.run_all(reads).await;
                let keys = collections
                    .into_iter()
                    .map(|collection| (collection.resource.name(), collection.namespace));
                surroundings.listings.extend(keys.zip(listings));
            }
            Read::Owners(owners) => {
                let reads = owners
                    .iter()
                    .map(|(owner, namespace)| find_owner(brief, owner, namespace));
                let answers = cluster.run_all(reads).await;
                let uids = owners.into_iter().map(|(owner, _)| owner.uid);
                surroundings.owners.extend(uids.zip(answers));
            }
            Read::Contents(containers) => {
                let reads = containers
                    .iter()
                    .map(|container| contents(cluster, &container.target, since));
                let listings = cluster.run_all(reads).await;
                let uids = containers.into_iter().map(|container| container.uid);
                surroundings.contents.extend(uids.zip(listings));
            }
            Read::ClaimRetention(stateful_sets) => {
                let reads = stateful_sets
                    .iter()
                    .map(|live| deleted_templates(cluster, &live.target));
                let answers = cluster.run_all(reads).await;
                let uids = stateful_sets.into_iter().map(|live| live.uid);
                surroundings.deleted_templates.extend(uids.zip(answers));
            }
            Read::HidesInstances(crds) => {
                let reads = crds.iter().map(|crd| hides_instances(cluster, crd));
                let answers = cluster.run_all(reads).await;
                let names = crds.iter().map(|crd| crd.name().to_owned());
                surroundings.hides_instances.extend(names.zip(answers));
            }
        }
    }
    Ok(())
}

async fn stored_kinds(cluster: &Cluster, since: Instant) -> Result<StoredKinds, Problem> {
    let mut kinds = kinds::stored(cluster, since).await;
    kinds
        .resources
        .retain(|resource| !deletion::is_always_listed(&resource.name()));
    kinds.resources.extend(deletion::always_listed(
        kinds::crd_api(cluster, "v1").await?,
    ));
    Ok(kinds)
}

/// Lists a collection if policy allows it. No denial is logged, since the run may not need this
/// list.
async fn list_if_permitted(cluster: &Cluster, collection: &Target) -> Listing {
    if cluster.permits(&Access::list(collection)) {
        return list(cluster, collection).await;
    }
    Listing {
        collection: Some(collection.clone()),
        objects: Observed::Unknown(denied_by_policy()),
    }
}

fn denied_by_policy() -> Obstacle {
    Obstacle::NotAllowed("policy does not allow it".into())
}

async fn list(cluster: &Cluster, collection: &Target) -> Listing {
    let mut objects = Vec::new();
    let visit = |head: Head| objects.push(LiveObject::new(&collection.resource, head.metadata));
    let objects = match cluster.scan(collection, Form::Metadata, visit).await {
        Ok(()) => Observed::Seen(objects.into()),
        Err(Obstacle::NotServed(_))
            if cluster.is_gone_from_discovery(&collection.resource).await =>
        {
            Observed::Seen([].into())
        }
        Err(obstacle) => Observed::Unknown(obstacle),
    };
    Listing {
        collection: Some(collection.clone()),
        objects,
    }
}

async fn get_if_permitted<T: DeserializeOwned>(
    cluster: &Cluster,
    target: &Target,
    form: Form,
) -> Result<Option<T>, Obstacle> {
    if !cluster.permits(&Access::get(target)) {
        return Err(denied_by_policy());
    }
    Ok(cluster.get_or_prove_absent(target, form).await?)
}

/// Looks up the object that an ownerReference names. `namespace` is that of the dependent.
async fn find_owner(
    cluster: &Cluster,
    owner: &OwnerReference,
    namespace: &Option<String>,
) -> Observed<Option<LiveObject>> {
    let OwnerReference {
        api_version,
        kind,
        name,
        uid,
        ..
    } = owner.clone();
    let mut id = Identity {
        api_version,
        kind,
        namespace: namespace.clone(),
        name,
    };
    let read = async {
        let resource = if id.is_addressable() {
            kinds::served_anywhere(cluster, &id).await?
        } else {
            None
        };
        let resource = match resource {
            Some(resource) if !resource.namespaced || namespace.is_some() => resource,
            // The garbage collector leaves alone whatever has an owner that it cannot look up, so
            // that counts as there.
            _ => {
                let metadata = ObjectMeta {
                    uid: Some(uid),
                    ..ObjectMeta::default()
                };
                return Ok(Some(LiveObject::new(
                    &Resource::guessed(&id, false),
                    metadata,
                )));
            }
        };
        if !resource.namespaced {
            id.namespace = None;
        }
        let head: Option<Head> =
            get_if_permitted(cluster, &resource.object(&id), Form::Metadata).await?;
        Ok(head
            .map(|head| LiveObject::new(&resource, head.metadata))
            .filter(|live| live.uid == uid))
    };
    let unread = |obstacle: Obstacle| {
        Obstacle::Failed(format!(
            "the owner {} \"{}\" cannot be read: {}",
            owner.kind,
            owner.name,
            obstacle.why()
        ))
    };
    read.await.map_err(unread).into()
}

/// The volumeClaimTemplates whose PersistentVolumeClaims are deleted with the StatefulSet.
async fn deleted_templates(cluster: &Cluster, stateful_set: &Target) -> Observed<Vec<String>> {
    let live = get_if_permitted(cluster, stateful_set, Form::Whole).await;
    live.map(|live| retention::deleted_templates(&live.unwrap_or_default(), "whenDeleted"))
        .into()
}

/// Whether a namespace may hold instances of this CRD that discovery does not lead to.
async fn hides_instances(cluster: &Cluster, crd: &Target) -> bool {
    match get_if_permitted::<Value>(cluster, crd, Form::Whole).await {
        Ok(Some(live)) if readiness::was_established(&live) => {
            let definition = Definition::of(&live);
            definition.namespaced && definition.readable_version().is_none()
        }
        Ok(_) => false,
        Err(_) => true,
    }
}

/// Lists what a CRD or a Namespace holds. Discovery is no older than `since`.
async fn contents(cluster: &Cluster, container: &Target, since: Instant) -> Vec<Listing> {
    if container.resource.is_crds() {
        return Vec::from_iter(instances(cluster, container).await);
    }
    let kinds = kinds::stored(cluster, since).await;
    let namespaced = kinds
        .resources
        .iter()
        .filter(|resource| resource.namespaced);
    let collections =
        Vec::from_iter(namespaced.map(|resource| resource.collection_in(container.name())));
    // One kind whose webhook is down must not hold up the rest for long: the Namespace is then
    // kept.
    let brief = cluster.with_short_timeout();
    let mut listings = Vec::from_iter(
        kinds
            .undiscovered
            .into_iter()
            .map(Listing::of_unknown_kinds),
    );
    let reads = collections
        .iter()
        .map(|collection| list(&brief, collection));
    listings.extend(cluster.run_all(reads).await);
    listings
}

/// Lists the objects of a CRD. Returns `None` if the CRD is gone, or never had any.
async fn instances(cluster: &Cluster, crd: &Target) -> Option<Listing> {
    let live: Value = match get_if_permitted(cluster, crd, Form::Whole).await {
        Ok(live) => live.filter(readiness::was_established)?,
        Err(obstacle) => return Some(Listing::of_unknown_kinds(obstacle)),
    };
    let definition = Definition::of(&live);
    let Some(version) = definition.readable_version() else {
        return Some(Listing::of_unknown_kinds(Obstacle::NotServed(
            "it serves no version".into(),
        )));
    };
    // Unlike in `list`, a 404 proves nothing here: the CRD exists, and its objects may.
    let collection = definition.resource(version).all();
    let mut objects = Vec::new();
    let scan = cluster
        .scan(&collection, Form::Metadata, |head: Head| {
            objects.push(LiveObject::new(&collection.resource, head.metadata))
        })
        .await;
    Some(Listing {
        objects: scan.map(|()| objects.into()).into(),
        collection: Some(collection),
    })
}
