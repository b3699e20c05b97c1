//! `list`: the cluster's sets.

use std::collections::BTreeSet;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::options::{Mode, Selection};
use applycrd_core::model::problem::{Problem, Sample};
use applycrd_core::model::resource::Resource;
use applycrd_core::observed::set_record::Parent;
use applycrd_core::render::list::{self, Row};
use futures::future::join;

use crate::boundary::job::ListJob;
use crate::cluster::Cluster;
use crate::observe::{parents, set};
use crate::report;

/// Prints a row for each set in the namespace, or in all.
pub async fn list(job: ListJob) -> Result<(), Problem> {
    let cluster = &Cluster::new(job.pace, Mode::Live);
    let selection = Selection::from(job.selection);
    let given = selection.namespace.or(selection.context_namespace);
    let namespace = if job.all_namespaces {
        None
    } else {
        given.as_deref()
    };

    let mut sets = Vec::new();
    match sets_in(cluster, namespace).await {
        [Err(problem), Err(_)] => {
            return Err(Problem {
                title: "cannot list the sets".into(),
                ..problem
            });
        }
        answers => {
            for answer in answers {
                sets.extend(answer.unwrap_or_else(|problem| {
                    report::problem(problem.into_warning("some sets may be missing"));
                    Vec::new()
                }));
            }
        }
    }
    sets.sort_by_key(|(set, _)| (set.namespace().to_owned(), set.name()));
    let rows = cluster
        .run_all(
            sets.into_iter()
                .map(|(set, parent)| row(cluster, set, parent)),
        )
        .await;
    if job.is_json {
        report::document(list::as_json(&rows));
    } else if !rows.is_empty() {
        report::document(list::as_table(&rows));
    }
    if rows.is_empty() {
        report::note(no_sets(cluster, namespace).await);
    }
    Ok(())
}

/// The sets whose parents are Secrets, and those whose parents are ConfigMaps.
async fn sets_in(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> [Result<Vec<(ApplySet, Parent)>, Problem>; 2] {
    let find = async |resource| parents::find(cluster, &resource, namespace).await;
    join(find(Resource::secrets()), find(Resource::config_maps()))
        .await
        .into()
}

async fn row(cluster: &Cluster, set: ApplySet, mut parent: Parent) -> Row {
    let read = async {
        set::learn_old_kinds(cluster, &mut parent).await?;
        set::members(cluster, &set, &parent.record).await
    };
    let members = match read.await {
        Ok(members) => Some(members),
        Err(problem) => {
            let title = format!("cannot count the members of {}", set.name());
            report::problem(problem.into_warning(title));
            None
        }
    };
    Row {
        set,
        parent,
        members,
    }
}

/// Says that the namespace has no sets, and which others have.
async fn no_sets(cluster: &Cluster, namespace: Option<&str>) -> String {
    let Some(namespace) = namespace else {
        return "the cluster has no sets".into();
    };
    let everywhere = sets_in(&cluster.with_short_timeout(), None).await;
    let sets = everywhere.iter().flatten().flatten();
    let others = Sample::from_iter(BTreeSet::from_iter(sets.map(|(set, _)| set.namespace())));
    if others.count == 0 {
        format!("there is no set in the namespace {namespace}")
    } else {
        format!(
            "there is no set in the namespace {namespace}; there are some in {others}, which -A lists"
        )
    }
}
