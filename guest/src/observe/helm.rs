//! Looks for the CRDs that a Helm release owns and its input no longer has.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use applycrd_core::input::helm::{Placement, Release};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::problem::Subject;
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::departed_crds::{Departed, Fate};
use applycrd_core::observed::{Obstacle, helm_record};
use applycrd_core::snapshot::Snapshot;
use serde_json::Value;

use super::{census, kinds};
use crate::cluster::{Cluster, Form, Head};
use crate::report;

/// Lists the release's CRDs that have left its manifest, each with what Helm will do to it.
pub async fn departed(
    cluster: &Cluster,
    release: &Release,
    snapshot: &Snapshot,
) -> Result<Vec<Departed>, Obstacle> {
    let input = snapshot
        .entries
        .iter()
        .map(|entry| &entry.object)
        .chain(&snapshot.skipped);
    let crds = input.filter(|object| object.id.is_crd());
    let placements: HashMap<_, _> = crds.map(|crd| (&crd.id.name, Placement::of(crd))).collect();
    let collection = kinds::crd_api(cluster, "v1").await?.all();
    cluster.demand(&Access::list(&collection))?;
    let recorded = recorded_crds(cluster, release)
        .await
        .unwrap_or_else(|obstacle| {
            report::problem(helm_record::unread(release, &obstacle));
            None
        });
    let mut missing = Vec::new();
    let visit = |Head { metadata }| {
        let name = metadata.name.clone().unwrap_or_default();
        let is_recorded = recorded.as_ref().map(|names| names.contains(&name));
        let placement = placements.get(&name).copied().unwrap_or(Placement::Absent);
        if (is_recorded == Some(true) || Release::owning(&metadata).as_ref() == Some(release))
            && metadata.deletion_timestamp.is_none()
            && let Some(fate) = Fate::of(&metadata, is_recorded, placement)
        {
            missing.push((collection.resource.named(&name), fate));
        }
    };
    cluster
        .pages(&collection, Form::Metadata)
        .visit_all(visit)
        .await?;
    let fates = missing.into_iter().map(async |(crd, fate)| {
        let mut objects = None;
        if fate.needs_count() {
            objects = Some(instances(&cluster.with_short_timeout(), &crd).await);
        }
        Departed {
            crd: Subject {
                id: crd.id(),
                place: None,
            },
            fate,
            objects,
        }
    });
    Ok(cluster.run_all(fates).await)
}

/// The CRDs in the manifest that Helm's next upgrade starts from. It is `None` if no record is
/// found, as before a first install.
async fn recorded_crds(
    cluster: &Cluster,
    release: &Release,
) -> Result<Option<BTreeSet<String>>, Obstacle> {
    if let Some(record) = current_record(cluster, release, Resource::secrets()).await? {
        return helm_record::crds(&record).await.map(Some);
    }
    // Helm keeps its records there only under HELM_DRIVER=configmap, so few users need that right.
    match current_record(cluster, release, Resource::config_maps()).await {
        Ok(Some(record)) => helm_record::crds(&record).await.map(Some),
        Ok(None) | Err(Obstacle::NotAllowed(_)) => Ok(None),
        Err(obstacle) => Err(obstacle),
    }
}

async fn current_record(
    cluster: &Cluster,
    release: &Release,
    resource: Rc<Resource>,
) -> Result<Option<Value>, Obstacle> {
    let collection = resource.collection_in(&release.namespace);
    if !cluster.permits(&Access::list(&collection)) || !cluster.permits(&Access::get(&collection)) {
        return Err(Obstacle::NotAllowed("policy does not allow it".into()));
    }
    let mut records = Vec::new();
    let pages = cluster
        .pages(&collection, Form::Metadata)
        .with_labels(&helm_record::selector(release));
    pages
        .visit_all(|Head { metadata }| records.push(metadata))
        .await?;
    let Some(name) = helm_record::current(records) else {
        return Ok(None);
    };
    let record = Target {
        name: Some(name),
        ..collection
    };
    Ok(cluster.get_or_prove_absent(&record, Form::Whole).await?)
}

/// Counts the objects of a CRD.
async fn instances(cluster: &Cluster, crd: &Target) -> Result<usize, Obstacle> {
    let Some(outline) = census::outline(cluster, crd)
        .await?
        .filter(|outline| outline.was_established())
    else {
        return Ok(0);
    };
    let collection = outline.definition().instance_resource()?.all();
    cluster.demand(&Access::list(&collection))?;
    Ok(cluster.count(&collection).await?)
}
