//! `inspect`: the cluster's CRDs, and what each needs.

use applycrd_core::input::bundle::named;
use applycrd_core::input::bundle::named::NamedCrd;
use applycrd_core::model::options::Mode;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::render::inspect::{Outline, Row, print};

use crate::boundary::job::InspectJob;
use crate::cluster::Cluster;
use crate::observe::{census, kinds};
use crate::report;

pub async fn inspect(job: InspectJob) -> Result<(), Problem> {
    let Ok(names) = named::from_arguments(&job.crd_names).map_err(report::problems) else {
        return Ok(());
    };
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let crds = kinds::crd_api(cluster, "v1").await?;
    let outlines = match &named::locate(names, &crds)[..] {
        [] => census::outlines(cluster, &crds).await?,
        named => cluster
            .all(named.iter().map(|crd| read(cluster, crd)))
            .await
            .into_iter()
            .flatten()
            .collect(),
    };
    let taker = census::Taker::new(cluster);
    let rows = outlines.iter().map(async |outline| {
        let (census, unseen) = taker.take(outline).await;
        let crd = Subject {
            id: crds
                .named(outline.metadata.name.as_deref().unwrap_or_default())
                .id(),
            place: None,
        };
        report::problems(unseen.map(|problem| problem.stopping("see the objects of", &crd)));
        Row::new(outline, census)
    });
    let rows = cluster.all(rows).await;
    if job.is_json {
        report::document(print::as_json(&rows));
    } else if !rows.is_empty() {
        report::document(print::as_table(&rows));
    } else if job.crd_names.is_empty() {
        report::note("the cluster has no CRDs".into());
    }
    Ok(())
}

/// One that cannot be read is reported, and stops no other.
async fn read(cluster: &Cluster, crd: &NamedCrd) -> Option<Outline> {
    let absent = || Problem::failure("it does not exist", "check its name with kubectl get crd");
    let outline = census::outline(cluster, &crd.target)
        .await
        .and_then(|found| found.ok_or_else(absent));
    outline
        .map_err(|problem| report::problem(problem.stopping("inspect", &crd.subject)))
        .ok()
}
