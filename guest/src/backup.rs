//! `--backup`: hands the host the state of all that a write could harm, a page at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use applycrd_core::access::{Access, Policy};
use applycrd_core::backup::{self, Saved, Views};
use applycrd_core::cascade::{Cascade, LiveObject};
use applycrd_core::crd::{Definition, readiness};
use applycrd_core::json::Json;
use applycrd_core::problem::{Problem, Sample, Severity};
use applycrd_core::resource::{Resource, Target};
use serde_json::Value;

pub use crate::boundary::host::Occasion;
use crate::boundary::{self, host};
use crate::cluster::{Cluster, Form};
use crate::observe::cascade;
use crate::report;

pub fn open() -> Result<(), Problem> {
    host::open_backup().map_or(Ok(()), |problem| Err(problem.into()))
}

pub fn save(
    resource: &Rc<Resource>,
    objects: impl IntoIterator<Item = Value>,
    occasion: Occasion,
) -> Result<(), Problem> {
    let copies = objects.into_iter().map(|object| {
        let Saved { target, uid, fingerprint, yaml } = Saved::of(resource, object);
        host::Saved { object: boundary::access(&Access { verbs: &[], target }, false), uid, fingerprint, yaml }
    });
    host::save(&Vec::from_iter(copies), occasion).map_or(Ok(()), |problem| Err(problem.into()))
}

fn unsaved(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Problem {
    let problem =
        Problem::new(Severity::Refusal, "the backup is incomplete").cause(format!("{what} cannot be saved: {why}"));
    problem.hint("see that this user and policy can read that, or go without --backup")
}

pub async fn save_one(cluster: &Cluster, target: &Target, occasion: Occasion) -> Result<(), Problem> {
    let live = cluster.find(target, Form::Whole).await.map_err(|error| unsaved(target.id(), error))?;
    save(&target.resource, live, occasion)
}

async fn save_listed(
    cluster: &Cluster,
    all: &Target,
    occasion: Occasion,
    wanted: impl Fn(&Value) -> bool,
) -> Result<(), Problem> {
    cluster.demand(&Access::list(all))?;
    let (mut pages, mut page) = (cluster.pages(all, Form::Whole), Vec::new());
    while pages.next(|object| page.push(object)).await.map_err(|error| unsaved(all.resource.name(), error))? {
        save(
            &all.resource,
            page.drain(..).filter(|object| wanted(object) && !backup::is_derived(&all.resource, object)),
            occasion,
        )?;
    }
    Ok(())
}

/// Each at the stored version that shows the most of it, since a version hides the fields that it lacks.
pub async fn save_instances(cluster: &Cluster, live_crd: &Value, occasion: Occasion) -> Result<(), Problem> {
    let crd = Definition::of(live_crd);
    if !readiness::was_established(live_crd) {
        return Ok(());
    }
    let Views { versions, hidden } = backup::views(live_crd, &crd);
    let views = Vec::from_iter(versions.iter().map(|version| Resource::defined_by(&crd, version).all()));
    if let Some(why) = hidden {
        let (mut is_empty, all) = (true, views.first().ok_or_else(|| unsaved(&crd.name, "it serves no version"))?);
        cluster
            .scan(all, Form::Metadata, |_: Value| is_empty = false)
            .await
            .map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
        if !is_empty {
            return Err(unsaved(&crd.name, why).hint("serve that version, or go without --backup"));
        }
    }
    let uid = |object: &Value| object["metadata"]["uid"].text().to_owned();
    let mut best = HashMap::new();
    for (index, view) in views.iter().enumerate().filter(|_| views.len() > 1) {
        let measure = |mut object: Value| {
            let best = best.entry(uid(&object)).or_insert((0, index));
            object.unset(&["apiVersion"]);
            *best = (object.to_string().len(), index).max(*best);
        };
        cluster.scan(view, Form::Whole, measure).await.map_err(|obstacle| unsaved(&crd.name, obstacle.why()))?;
    }
    for (index, view) in views.iter().enumerate() {
        save_listed(cluster, view, occasion, |object| best.get(&uid(object)).map_or(0, |(_, best)| *best) == index)
            .await?;
    }
    Ok(())
}

/// The object, and if it is a CRD or a Namespace all that it holds now.
pub async fn save_with_contents(cluster: &Cluster, target: &Target) -> Result<(), Problem> {
    let Some(live) = cluster.find::<Value>(target, Form::Whole).await.map_err(|error| unsaved(target.id(), error))?
    else {
        return Ok(());
    };
    if target.resource.is_crds() {
        save_instances(cluster, &live, Occasion::Removal).await?;
    } else if target.id().is_namespace() {
        let (resources, unknown) = cascade::stored_resources(cluster, std::time::Instant::now()).await;
        if let Some((_, why)) = unknown.unlisted.first() {
            return Err(unsaved("its contents", why));
        }
        let lists =
            resources.iter().filter(|resource| resource.namespaced).map(|resource| resource.all_in(target.name()));
        let saves = lists.map(async |all| save_listed(cluster, &all, Occasion::Removal, |_| true).await);
        cluster.all(saves).await.into_iter().collect::<Result<(), _>>()?;
    }
    save(&target.resource, [live], Occasion::Removal)
}

/// Before the first delete: the instances of the CRDs that go, and all that the garbage collector will take.
pub async fn save_dependents(cluster: &Cluster, deletes: &Cascade) -> Result<(), Problem> {
    let scopes: BTreeSet<_> = deletes.deleted.iter().map(|live| live.target.namespace.clone()).collect();
    let (resources, mut owned) = cascade::stored_resources(cluster, cluster.started).await;
    let mut lists = Vec::new();
    for resource in &resources {
        // A cluster-scoped object may own any other.
        match scopes.contains(&None) {
            true => lists.push(resource.all()),
            false => {
                lists.extend(scopes.iter().flatten().filter(|_| resource.namespaced).map(|name| resource.all_in(name)))
            }
        }
    }
    let brief = cluster.briefly();
    for listing in cluster.all(lists.into_iter().map(|all| cascade::owned(&brief, all))).await {
        owned.extend(listing);
    }
    if let Some((_, why)) = owned.unlisted.first() {
        let kinds: Sample = owned.unlisted.iter().flat_map(|(all, _)| all).map(|all| all.resource.name()).collect();
        let title = "the backup may lack dependents of the deleted objects, which the garbage collector takes too";
        report::problem(
            Problem::new(Severity::Warning, title).cause(format!("these cannot be listed: {kinds}\n{why}")),
        );
    }
    let going = deletes.going(&HashSet::new(), &owned.objects);
    let mut taken = HashMap::<_, HashSet<&str>>::new();
    for LiveObject { target, uid, .. } in owned.objects.iter().filter(|live| going.collected_with(live).is_some()) {
        taken.entry(target.collection()).or_default().insert(uid);
    }
    for (all, uids) in taken {
        save_listed(cluster, &all, Occasion::Removal, |object| uids.contains(object["metadata"]["uid"].text())).await?;
    }
    // A CRD's instances are deleted one by one, and would get a file each. A Namespace may go by no delete of ours.
    for container in
        deletes.containers(&going).into_iter().filter(|one| one.target.resource.is_crds() || one.has_owners())
    {
        save_with_contents(cluster, &container.target).await?;
    }
    Ok(())
}
