//! Finds sets by their parents. Only the metadata of Secrets and ConfigMaps is read.

use std::rc::Rc;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PARENT_ID;
use applycrd_core::model::options::{Selection, SetName};
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::Resource;
use applycrd_core::observed::set_record::Parent;

use crate::cluster::{Cluster, Form, Head};
use crate::report;

/// The sets whose parents are of this resource, in one namespace or in all.
pub async fn find(
    cluster: &Cluster,
    resource: &Rc<Resource>,
    namespace: Option<&str>,
) -> Result<Vec<(ApplySet, Parent)>, Problem> {
    let collection = namespace.map_or(resource.all(), |name| resource.collection_in(name));
    if !cluster.permits(&Access::list(&collection)) {
        return Err(Problem::new(Severity::Refusal, "denied")
            .cause(format!("policy does not let it list {}", resource.name())));
    }
    let mut sets = Vec::new();
    let visit = |Head { metadata }| {
        let name = SetName {
            is_config_map: resource.is("", "ConfigMap"),
            name: metadata.name.clone().unwrap_or_default(),
            namespace: None,
        };
        let set = ApplySet::named(&name, metadata.namespace.as_deref().unwrap_or_default());
        let parent = Parent::of(&set, metadata);
        if parent.is_a_parent() {
            sets.push((set, parent));
        }
    };
    let pages = cluster
        .pages(&collection, Form::Metadata)
        .with_labels(PARENT_ID);
    pages.visit_all(visit).await?;
    Ok(sets)
}

/// Warns that a set is not where it was looked for, and names the namespaces that have one of its name.
pub async fn report_missing(cluster: &Cluster, set: &ApplySet) {
    let everywhere = find(&cluster.with_short_timeout(), &set.parent.resource, None).await;
    let sets = everywhere.unwrap_or_default();
    let namesakes = sets.iter().filter(|(other, _)| other.name() == set.name());
    let namespaces = Sample::from_iter(namesakes.map(|(other, _)| other.namespace()));
    let title = format!(
        "there is no set {} in the namespace {}",
        set.name(),
        set.namespace()
    );
    let mut warning = Problem::new(Severity::Warning, title);
    if let Some(first) = namespaces.names().first() {
        warning = warning
            .cause(format!("there is one in {namespaces}"))
            .hint(format!(
                "to use that one, give --applyset-namespace {first}"
            ));
    }
    report::problem(warning);
}

/// For a project: warns of each set beside its own that no bundle stands for.
pub async fn report_retired(cluster: &Cluster, selection: &Selection) {
    let Some(own) = selection.bundles.first().and_then(ApplySet::of) else {
        return;
    };
    let namespace = own.namespace();
    let sets = match find(
        &cluster.with_short_timeout(),
        &Resource::secrets(),
        Some(namespace),
    )
    .await
    {
        Ok(sets) => sets,
        Err(problem) => {
            let title = "cannot tell whether a bundle has left the project".into();
            return report::problem(Problem {
                severity: Severity::Warning,
                title,
                ..problem
            });
        }
    };
    for (set, _) in sets {
        let name = set.name();
        let mut bundles = selection.bundles.iter().flat_map(|bundle| &bundle.bundle);
        if !bundles.any(|bundle| bundle.name == name) {
            let title = format!(
                "the set {name} in {namespace} is no bundle of the project, and is left as it is"
            );
            let hint = format!(
                "to delete it, run: kubectl applycrd delete --applyset {name} --applyset-namespace {namespace}"
            );
            report::problem(Problem::new(Severity::Warning, title).hint(hint));
        }
    }
}
