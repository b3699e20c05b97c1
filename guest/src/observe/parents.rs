//! Finds sets by their parents. Only the metadata of Secrets and ConfigMaps is read.

use std::rc::Rc;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PARENT_ID;
use applycrd_core::model::options::{Selection, SetName};
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::Resource;
use applycrd_core::observed::cascade::{Cascade, Remaining};
use applycrd_core::observed::set_record::Parent;

use super::set;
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
        let hint = match set.bundle {
            Some(_) => format!("to use that one, write setNamespace: {first} in the project file"),
            None => format!("to use that one, give --applyset-namespace {first}"),
        };
        warning = warning
            .cause(format!("there is one in {namespaces}"))
            .hint(hint);
    }
    report::problem(warning);
}

/// The sets beside those of a project that no bundle stands for. If they cannot be listed, this warns.
pub async fn retired(cluster: &Cluster, selection: &Selection) -> Vec<(ApplySet, Parent)> {
    let own = Vec::from_iter(selection.bundles.iter().filter_map(ApplySet::of));
    let Some(first) = own.first() else {
        return Vec::new();
    };
    if cluster.mode.is_offline() {
        return Vec::new();
    }
    let brief = cluster.with_short_timeout();
    let mut sets = match find(&brief, &Resource::secrets(), Some(first.namespace())).await {
        Ok(sets) => sets,
        Err(problem) => {
            let title = "cannot tell whether a bundle has left the project";
            report::problem(problem.into_warning(title));
            Vec::new()
        }
    };
    sets.retain(|(set, _)| own.iter().all(|own| own.id != set.id));
    sets
}

/// Adds to what must outlast the deletes the parents and the members of the bundles that `--bundle` leaves
/// out. Only a CRD or a Namespace could hold those, so nothing is read for other candidates.
pub async fn spare_unselected(
    cluster: &Cluster,
    selection: &Selection,
    cascade: &mut Cascade,
) -> Result<(), Problem> {
    if !cascade
        .candidates
        .iter()
        .any(|candidate| candidate.live.is_container())
    {
        return Ok(());
    }
    for other in selection.unselected().filter_map(ApplySet::of) {
        let Some(parent) = set::parent(cluster, &other).await? else {
            continue;
        };
        for member in set::members(cluster, &other, &parent.record).await? {
            cascade.remaining.push(Remaining::of_live(member.live));
        }
        cascade.remaining.push(Remaining::of_live(parent.live));
    }
    Ok(())
}
