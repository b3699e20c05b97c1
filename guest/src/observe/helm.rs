//! Looks for the CRDs that a Helm release owns and its input no longer has.

use std::collections::HashMap;

use applycrd_core::input::helm;
use applycrd_core::input::helm::Release;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::problem::Subject;
use applycrd_core::model::resource::Target;
use applycrd_core::observed::Obstacle;
use applycrd_core::observed::departed_crds::{Departed, Fate};
use applycrd_core::snapshot::Snapshot;

use super::{census, kinds};
use crate::cluster::{Cluster, Form, Head};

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
    let held: HashMap<_, _> = crds
        .map(|crd| (&crd.id.name, helm::is_in_manifest(crd)))
        .collect();
    let collection = kinds::crd_api(cluster, "v1").await?.all();
    let mut missing = Vec::new();
    cluster.demand(&Access::list(&collection))?;
    let visit = |Head { metadata }| {
        let name = metadata.name.clone().unwrap_or_default();
        if Release::owning(&metadata).as_ref() == Some(release)
            && metadata.deletion_timestamp.is_none()
            && let Some(fate) = Fate::of(&metadata, held.get(&name).copied())
        {
            missing.push((collection.resource.named(&name), fate));
        }
    };
    cluster
        .pages(&collection, Form::Metadata)
        .with_labels(helm::SELECTOR)
        .visit_all(visit)
        .await?;
    let fates = missing.into_iter().map(async |(crd, mut fate)| {
        if let Fate::Deleted(objects) = &mut fate {
            *objects = instances(&cluster.with_short_timeout(), &crd).await;
        }
        Departed {
            crd: Subject {
                id: crd.id(),
                place: None,
            },
            fate,
        }
    });
    Ok(cluster.run_all(fates).await)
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
