//! `inspect`: the cluster's CRDs, and what each needs.

use applycrd_core::input::bundle::named;
use applycrd_core::input::bundle::named::NamedCrd;
use applycrd_core::model::options::Mode;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::render::inspect::{CrdSummary, Row, print};

use crate::boundary::job::InspectJob;
use crate::cluster::Cluster;
use crate::observe::{census, kinds};
use crate::report;

/// Prints a row for each of the named CRDs, or for all of the cluster's if none is named.
pub async fn inspect(job: InspectJob) -> Result<(), Problem> {
    let names = match named::from_arguments(&job.crd_names) {
        Ok(names) => names,
        Err(problems) => {
            report::problems(problems);
            return Ok(());
        }
    };
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let crds = kinds::crd_api(cluster, "v1").await?;
    let outlines = match &named::locate(names, &crds)[..] {
        [] => census::outlines(cluster, &crds).await?,
        named => {
            let reads = named.iter().map(|crd| read(cluster, crd));
            cluster.run_all(reads).await.into_iter().flatten().collect()
        }
    };
    let taker = census::CensusTaker::new(cluster);
    let rows = outlines.iter().map(async |outline| {
        let (census, unseen) = taker.take(outline).await;
        if let Some(problem) = unseen {
            let name = outline.metadata.name.as_deref().unwrap_or_default();
            let crd = Subject {
                id: crds.named(name).id(),
                place: None,
            };
            report::problem(problem.while_trying_to("see the objects of", &crd));
        }
        Row::new(outline, census)
    });
    let rows = cluster.run_all(rows).await;
    if job.is_json {
        report::document(print::as_json(&rows));
    } else if !rows.is_empty() {
        report::document(print::as_table(&rows));
    } else if job.crd_names.is_empty() {
        report::note("the cluster has no CRDs".into());
    }
    Ok(())
}

/// Reads one CRD. If that fails it reports why, and the other CRDs are still shown.
async fn read(cluster: &Cluster, crd: &NamedCrd) -> Option<CrdSummary> {
    let problem = match census::outline(cluster, &crd.target).await {
        Ok(Some(outline)) => return Some(outline),
        Ok(None) => Problem::failure("it does not exist", "check its name with kubectl get crd"),
        Err(problem) => problem,
    };
    report::problem(problem.while_trying_to("inspect", &crd.subject));
    None
}
