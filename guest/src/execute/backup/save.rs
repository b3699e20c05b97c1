//! Reads the objects that a backup needs, and hands them to the host.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::json::Json;
use applycrd_core::model::metadata::Metadata;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Cascade, Surroundings};
use applycrd_core::plan::request::Occasion;
use applycrd_core::render::backup;
use applycrd_core::render::backup::{ReadableVersions, Saved};
use serde_json::Value;

use crate::boundary::host;
use crate::cluster::{Cluster, Form};
use crate::observe::{cascade, kinds};
use crate::{boundary, report};

/// Hands the objects to the host, which writes them to disk.
pub(super) fn save(
    resource: &Rc<Resource>,
    objects: impl IntoIterator<Item = Value>,
    occasion: Occasion,
) -> Result<(), Problem> {
    let name = |target| boundary::access(&Access { verbs: &[], target }, false);
    let mut copies = Vec::new();
    for object in objects {
        let Saved {
            target,
            crd,
            uid,
            fingerprint,
            yaml,
        } = Saved::of(resource, object);
        copies.push(host::Saved {
            object: name(target),
            shaped_by: name(crd),
            uid,
            fingerprint,
            yaml,
        });
    }
    match host::save(&copies, occasion.into()) {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

fn unsaved(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Problem {
    let problem = Problem::new(Severity::Refusal, "the backup is incomplete")
        .cause(format!("{what} cannot be saved: {why}"));
    problem.hint("see that this user and policy can read that, or go without --backup")
}

/// Reads one object, and saves it if it exists. A Service that goes takes its Endpoints along.
pub(super) async fn save_one(
    cluster: &Cluster,
    target: &Target,
    occasion: Occasion,
) -> Result<(), Problem> {
    let live = cluster
        .get_or_prove_absent(target, Form::Whole)
        .await
        .map_err(|error| unsaved(target.id(), error))?;
    if occasion == Occasion::Removal
        && let Some(live) = &live
        && let Some(endpoints) = backup::manual_endpoints(target, live)
    {
        Box::pin(save_one(cluster, &endpoints, occasion)).await?;
    }
    save(&target.resource, live, occasion)
}

/// Lists a collection, and saves the wanted objects that are not derived from others.
async fn save_listed(
    cluster: &Cluster,
    collection: &Target,
    occasion: Occasion,
    wanted: impl Fn(&Value) -> bool,
) -> Result<(), Problem> {
    cluster.demand(&Access::list(collection))?;
    let mut pages = cluster.pages(collection, Form::Whole);
    let mut page = Vec::new();
    while pages
        .next(|object| page.push(object))
        .await
        .map_err(|error| unsaved(collection.resource.name(), error))?
    {
        let objects = page
            .drain(..)
            .filter(|object| wanted(object) && !backup::is_derived(&collection.resource, object));
        save(&collection.resource, objects, occasion)?;
    }
    Ok(())
}

/// Saves the objects of a CRD, each at the stored version that shows the most of it, since a
/// version hides the fields that it lacks.
pub(super) async fn save_instances(
    cluster: &Cluster,
    live_crd: &Value,
    occasion: Occasion,
) -> Result<(), Problem> {
    let crd = Definition::of(live_crd);
    if !readiness::was_established(live_crd) {
        return Ok(());
    }
    let ReadableVersions { versions, hidden } = backup::views(live_crd, &crd);
    let views = Vec::from_iter(versions.iter().map(|version| crd.resource(version).all()));
    if let Some(why) = hidden {
        let Some(collection) = views.first() else {
            return Err(unsaved(&crd.name, "it serves no version"));
        };
        let mut is_empty = true;
        cluster
            .scan(collection, Form::Metadata, |_: Value| is_empty = false)
            .await
            .map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
        if !is_empty {
            return Err(unsaved(&crd.name, why).hint("serve that version, or go without --backup"));
        }
    }
    let fullest = fullest_views(cluster, &crd, &views).await?;
    for (index, view) in views.iter().enumerate() {
        let is_fullest_here = |object: &Value| {
            let found = fullest.get(Metadata::of(object).uid());
            found.map_or(0, |(_, index)| *index) == index
        };
        save_listed(cluster, view, occasion, is_fullest_here).await?;
    }
    Ok(())
}

/// Finds, by each object's UID, its largest size and the index of the view that shows it so. With a
/// single view there is nothing to compare, and nothing is read.
async fn fullest_views(
    cluster: &Cluster,
    crd: &Definition,
    views: &[Target],
) -> Result<HashMap<String, (usize, usize)>, Problem> {
    let mut fullest = HashMap::new();
    if views.len() <= 1 {
        return Ok(fullest);
    }
    for (index, view) in views.iter().enumerate() {
        let measure = |mut object: Value| {
            let uid = Metadata::of(&object).uid().to_owned();
            let best = fullest.entry(uid).or_insert((0, index));
            object.unset(&["apiVersion"]);
            *best = (object.to_string().len(), index).max(*best);
        };
        cluster
            .scan(view, Form::Whole, measure)
            .await
            .map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
    }
    Ok(fullest)
}

/// Saves the object, and if it is a CRD or a Namespace all that it holds now.
pub(super) async fn save_with_contents(cluster: &Cluster, target: &Target) -> Result<(), Problem> {
    let Some(live) = cluster
        .get_or_prove_absent::<Value>(target, Form::Whole)
        .await
        .map_err(|error| unsaved(target.id(), error))?
    else {
        return Ok(());
    };
    if target.resource.is_crds() {
        save_instances(cluster, &live, Occasion::Removal).await?;
    } else if target.id().is_namespace() {
        let mut kinds = kinds::stored(cluster, Instant::now()).await;
        kinds.resources.push(Resource::endpoints());
        if let Some(obstacle) = kinds.undiscovered.first() {
            return Err(unsaved("its contents", obstacle.why()));
        }
        let namespaced = kinds
            .resources
            .iter()
            .filter(|resource| resource.namespaced);
        let lists = namespaced.map(|resource| resource.collection_in(target.name()));
        let saves = lists.map(async |collection| {
            save_listed(cluster, &collection, Occasion::Removal, |_| true).await
        });
        for result in cluster.run_all(saves).await {
            result?;
        }
    }
    save(&target.resource, [live], Occasion::Removal)
}

/// Saves, before the first delete, the instances of the CRDs that go and all that the garbage
/// collector will take.
pub(super) async fn save_dependents(cluster: &Cluster, planned: &Judged) -> Result<(), Problem> {
    let mut cascade = Cascade {
        surroundings: Surroundings::default(),
        ..planned.cascade.clone()
    };
    cascade::observe(cluster, &mut cascade, Instant::now()).await?;
    let now = Judged::new(cascade, planned.consent, cluster);
    report::problems(backup::unseen_dependents(&now.cascade.surroundings));

    let crds = now
        .not_kept()
        .map(|candidate| &candidate.live)
        .filter(|live| live.is_crd());
    let containers = now
        .verdict
        .dependents
        .iter()
        .filter(|live| live.is_container());
    let mut taken = HashMap::<_, HashSet<&str>>::new();
    let mut saved_whole = HashSet::new();
    // A CRD's instances are deleted one by one, and would get a file each. A Namespace may go by no
    // delete of ours.
    for container in crds.chain(containers) {
        save_with_contents(cluster, &container.target).await?;
        saved_whole.insert(&container.uid);
        saved_whole.extend(
            now.cascade
                .surroundings
                .seen_in(container)
                .map(|live| &live.uid),
        );
    }
    for LiveObject { target, uid, .. } in &now.verdict.dependents {
        if saved_whole.contains(uid) {
            continue;
        }
        if target.resource.is("", "Service") {
            save_one(cluster, target, Occasion::Removal).await?;
        } else {
            taken.entry(target.collection()).or_default().insert(uid);
        }
    }
    for (collection, uids) in taken {
        save_listed(cluster, &collection, Occasion::Removal, |object| {
            uids.contains(Metadata::of(object).uid())
        })
        .await?;
    }
    Ok(())
}
