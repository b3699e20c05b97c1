//! `inspect`: the cluster's CRDs, and what each needs.

use std::rc::Rc;

use applycrd_core::input::bundle::named;
use applycrd_core::input::bundle::named::NamedCrd;
use applycrd_core::model::options::Mode;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::model::resource::Resource;
use applycrd_core::render::inspect::{CrdSummary, Row, print};

use crate::boundary::job::InspectJob;
use crate::cluster::Cluster;
use crate::observe::{census, kinds, terminating, webhooks};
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
        named => chosen(cluster, &crds, named).await,
    };
    let definitions = Vec::from_iter(outlines.iter().map(CrdSummary::definition));
    let mut dead_webhooks = Vec::new();
    if !definitions.is_empty() {
        dead_webhooks = webhooks::without_endpoints(cluster, &definitions).await;
    }
    let taker = census::CensusTaker::new(cluster);
    let rows = outlines.iter().map(async |outline| {
        let (mut census, unseen) = taker.take(outline).await;
        census.remains = terminating::contents(cluster, &outline.as_object()).await;
        if let Some(problem) = unseen {
            let name = outline.metadata.name.as_deref().unwrap_or_default();
            let crd = Subject {
                id: crds.named(name).id(),
                place: None,
            };
            report::problem(problem.while_trying_to("see the objects of", &crd));
        }
        Row::new(outline, census, &dead_webhooks)
    });
    let mut rows = cluster.run_all(rows).await;
    if job.only_problems {
        rows.retain(Row::has_findings);
    }
    if job.is_json {
        report::document(print::as_json(&rows));
    } else if !rows.is_empty() {
        report::document(print::as_table(&rows));
    } else if !outlines.is_empty() {
        report::note("no CRD needs anything".into());
    } else if job.crd_names.is_empty() {
        report::note("the cluster has no CRDs".into());
    }
    Ok(())
}

/// Reads the CRDs that these names mean. A name that no CRD has is taken for an API group. What cannot be
/// read is reported, and the other CRDs are still shown.
async fn chosen(cluster: &Cluster, crds: &Rc<Resource>, names: &[NamedCrd]) -> Vec<CrdSummary> {
    let fail = |name: &NamedCrd, problem: Problem| {
        report::problem(problem.while_trying_to("inspect", &name.subject))
    };
    let reads = names
        .iter()
        .map(|name| census::outline(cluster, &name.target));
    let mut outlines = Vec::new();
    let mut groups = Vec::new();
    for (name, answer) in names.iter().zip(cluster.run_all(reads).await) {
        match answer {
            Ok(Some(outline)) => outlines.push(outline),
            Ok(None) => groups.push(name),
            Err(problem) => fail(name, problem),
        }
    }
    if groups.is_empty() {
        return outlines;
    }

    let mut all = census::outlines(cluster, crds)
        .await
        .unwrap_or_else(|problem| {
            report::problem(problem);
            Vec::new()
        });
    let is_in = |outline: &CrdSummary, group: &NamedCrd| outline.group() == group.target.name();
    for group in &groups {
        if !all.iter().any(|outline| is_in(outline, group)) {
            let cause = "it does not exist, and no CRD has it as its group";
            fail(
                group,
                Problem::failure(cause, "check its name with kubectl get crd"),
            );
        }
    }
    all.retain(|outline| {
        let is_named = outlines
            .iter()
            .any(|named| named.metadata.name == outline.metadata.name);
        !is_named && groups.iter().any(|group| is_in(outline, group))
    });
    outlines.extend(all);
    outlines
}
