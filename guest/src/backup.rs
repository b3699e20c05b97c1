//! `--backup`: hands the host the state of all that a write could harm, a page at a time.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::json::Json;
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Cascade, Surroundings};
use applycrd_core::render::backup;
use applycrd_core::render::backup::{Saved, Views};
use serde_json::Value;

use crate::boundary::host;
pub use crate::boundary::host::Occasion;
use crate::cluster::{Cluster, Form};
use crate::observe::{cascade, kinds};
use crate::{boundary, report};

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
    let views = Vec::from_iter(versions.iter().map(|version| crd.resource(version).all()));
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
        let kinds = kinds::stored(cluster, Instant::now()).await;
        if let Some(obstacle) = kinds.undiscovered.first() {
            return Err(unsaved("its contents", obstacle.why()));
        }
        let namespaced = kinds.resources.iter().filter(|resource| resource.namespaced);
        let lists = namespaced.map(|resource| resource.all_in(target.name()));
        let saves = lists.map(async |all| save_listed(cluster, &all, Occasion::Removal, |_| true).await);
        cluster.all(saves).await.into_iter().collect::<Result<(), _>>()?;
    }
    save(&target.resource, [live], Occasion::Removal)
}

/// Before the first delete: the instances of the CRDs that go, and all that the garbage collector will take.
pub async fn save_dependents(cluster: &Cluster, planned: &Judged) -> Result<(), Problem> {
    let mut cascade = Cascade { surroundings: Surroundings::default(), ..planned.cascade.clone() };
    cascade::observe(cluster, &mut cascade, Instant::now()).await?;
    let now = Judged::new(cascade, planned.consent, cluster);
    report::problems(backup::unseen_dependents(&now.cascade.surroundings));

    let crds = now.not_kept().map(|candidate| &candidate.live).filter(|live| live.is_crd());
    let containers = now.verdict.dependents.iter().filter(|live| live.is_container());
    let (mut taken, mut saved_whole) = (HashMap::<_, HashSet<&str>>::new(), HashSet::new());
    // A CRD's instances are deleted one by one, and would get a file each. A Namespace may go by no delete of ours.
    for container in crds.chain(containers) {
        save_with_contents(cluster, &container.target).await?;
        saved_whole.insert(&container.uid);
        saved_whole.extend(now.cascade.surroundings.seen_in(container).map(|live| &live.uid));
    }
    for LiveObject { target, uid, .. } in &now.verdict.dependents {
        if !saved_whole.contains(uid) {
            taken.entry(target.collection()).or_default().insert(uid);
        }
    }
    for (all, uids) in taken {
        save_listed(cluster, &all, Occasion::Removal, |object| uids.contains(object["metadata"]["uid"].text())).await?;
    }
    Ok(())
}
