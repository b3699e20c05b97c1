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
    let (all, mut missing) = (kinds::crd_api(cluster, "v1").await?.all(), Vec::new());
    cluster.demand(&Access::list(&all))?;
    let visit = |Head { metadata }| {
        let name = metadata.name.clone().unwrap_or_default();
        if Release::owning(&metadata).as_ref() == Some(release)
            && metadata.deletion_timestamp.is_none()
        {
            missing.extend(
                Fate::of(&metadata, held.get(&name).copied())
                    .map(|fate| (all.resource.named(&name), fate)),
            );
        }
    };
    cluster
        .pages(&all, Form::Metadata)
        .with_labels(helm::SELECTOR)
        .visit_all(visit)
        .await?;
    let fates = missing.into_iter().map(async |(crd, mut fate)| {
        if let Fate::Deleted(objects) = &mut fate {
            *objects = instances(&cluster.briefly(), &crd).await;
        }
        Departed {
            crd: Subject {
                id: crd.id(),
                place: None,
            },
            fate,
        }
    });
    Ok(cluster.all(fates).await)
}

async fn instances(cluster: &Cluster, crd: &Target) -> Result<usize, Obstacle> {
    let Some(outline) = census::outline(cluster, crd)
        .await?
        .filter(|outline| outline.was_established())
    else {
        return Ok(0);
    };
    let all = outline.definition().instances()?.all();
    cluster.demand(&Access::list(&all))?;
    Ok(cluster.count(&all).await?)
}
