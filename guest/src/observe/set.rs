//! Reads a set's parent and its members.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PART_OF;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::ApplyOptions;
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::members::Member;
use applycrd_core::observed::set_record::{Parent, Record};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::{AbortRegistration, Abortable};

use super::kinds;
use crate::cluster::{Cluster, Form, Head};
use crate::{cluster, report};

/// Reads the set's parent and the record on it. Returns `None` if the parent does not exist.
pub async fn parent(cluster: &Cluster, set: &ApplySet) -> Result<Option<Parent>, Problem> {
    let read = async {
        cluster.demand(&Access::get(&set.parent))?;
        let Some(Head { metadata }) = cluster
            .get_or_prove_absent(&set.parent, Form::Metadata)
            .await?
        else {
            return Ok(None);
        };
        let mut parent = Parent::of(set, metadata);
        learn_old_kinds(cluster, &mut parent).await?;
        Ok(Some(parent))
    };
    read.await
        .map_err(|problem: Problem| problem.while_trying_to("read the set on", &set.subject()))
}

/// Adds to the record the kinds of the resources that an old kubectl has listed in their place.
pub async fn learn_old_kinds(cluster: &Cluster, parent: &mut Parent) -> Result<(), Problem> {
    for resource in &parent.resources {
        if let Some(kind) = kinds::group_kind_of(cluster, resource).await? {
            parent.record.kinds.insert(kind);
        }
    }
    Ok(())
}

/// The resources of the kinds that the record lists. A kind that the server no longer has has none.
async fn resources(cluster: &Cluster, record: &Record) -> Result<Vec<Rc<Resource>>, Problem> {
    let mut resources = Vec::new();
    let lookups = record
        .kinds
        .iter()
        .map(|kind| kinds::by_group_kind(cluster, kind));
    for answer in cluster.run_all(lookups).await {
        resources.extend(answer.map_err(|error| unlisted(error.into()))?);
    }
    Ok(resources)
}

/// Each collection in which the record allows for members.
pub async fn collections(cluster: &Cluster, record: &Record) -> Result<Vec<Target>, Problem> {
    Ok(resources(cluster, record)
        .await?
        .iter()
        .flat_map(|resource| record.collections(resource))
        .collect())
}

fn unlisted(problem: Problem) -> Problem {
    Problem {
        title: "cannot list the members of the set".into(),
        ..problem
    }
}

/// Lists the set's members. Takes one labelled list for each kind, or where that is not allowed one
/// for each of its namespaces.
pub async fn members(
    cluster: &Cluster,
    set: &ApplySet,
    record: &Record,
) -> Result<Vec<Member>, Problem> {
    let resources = resources(cluster, record).await?;
    let everywhere = resources.iter().map(async |resource| {
        if record.collections(resource).len() < 2
            || !cluster.permits(&Access::list(&resource.all()))
        {
            return None;
        }
        match members_in(cluster, set, record, &resource.all()).await {
            Err(error) if error.reason == Reason::Forbidden => None,
            result => Some(result),
        }
    });
    let mut members = Vec::new();
    let mut collections = Vec::new();
    for (resource, answer) in resources.iter().zip(cluster.run_all(everywhere).await) {
        match answer {
            Some(result) => members.extend(result.map_err(|error| unlisted(error.into()))?),
            None => collections.extend(record.collections(resource)),
        }
    }
    for collection in &collections {
        cluster
            .demand(&Access::list(collection))
            .map_err(unlisted)?;
    }
    let lists = collections
        .iter()
        .map(|collection| members_in(cluster, set, record, collection));
    for result in cluster.run_all(lists).await {
        members.extend(result.map_err(|error| unlisted(error.into()))?);
    }
    Ok(members)
}

async fn members_in(
    cluster: &Cluster,
    set: &ApplySet,
    record: &Record,
    collection: &Target,
) -> Result<Vec<Member>, ApiError> {
    let mut members = Vec::new();
    let mut foreign = Sample::default();
    let visit = |Head { metadata }| {
        // Which objects are members must not depend on whether all namespaces may be listed.
        if metadata
            .namespace
            .as_ref()
            .is_some_and(|namespace| !record.namespaces.contains(namespace))
        {
            return;
        }
        let name = metadata.name.clone().unwrap_or_default();
        match Member::of(set, record, &collection.resource, metadata) {
            Some(member) => members.push(member),
            None => foreign.add(name),
        }
    };
    match cluster
        .pages(collection, Form::Metadata)
        .with_labels(&format!("{PART_OF}={}", set.id))
        .visit_all(visit)
        .await
    {
        Err(error)
            if error.reason == Reason::KindNotServed
                && cluster.is_gone_from_discovery(&collection.resource).await => {}
        result => result?,
    }
    // Another tool's record does not say which managers it used.
    if foreign.count > 0 && record.release.is_empty() {
        let title = format!(
            "these {} have the set's label from another manager: {foreign}",
            collection.resource.name()
        );
        let hint = "if they are members, which a prune may delete, give that manager's name \
            to --take-over too";
        report::problem(Problem::new(Severity::Warning, title).hint(hint));
    }
    Ok(members)
}

/// Names those of the objects that are gone or terminating.
pub async fn vanished(cluster: &Cluster, objects: &[Target]) -> Result<Sample, ApiError> {
    let mut collections = HashMap::<_, HashSet<_>>::new();
    for target in objects {
        collections
            .entry(target.collection())
            .or_default()
            .insert(target.name().to_owned());
    }
    let stays = |head: &Head| head.metadata.deletion_timestamp.is_none();
    let list = async |(collection, mut names): (Target, HashSet<String>)| {
        let asked = if collection.resource.name() == "secrets" {
            HashSet::new()
        } else {
            names.clone()
        };
        let tick_off = async |name: String, json: Bytes| {
            if cluster::parse(&json).is_ok_and(|head| stays(&head)) {
                names.remove(&name);
            }
        };
        // What a list does not show gets a read of its own.
        cluster
            .without_retries()
            .get_by_listing(&collection, &asked, Form::Metadata, tick_off)
            .await
            .ok();
        Vec::from_iter(names.into_iter().map(|name| Target {
            name: Some(name),
            ..collection.clone()
        }))
    };
    let doubtful = cluster
        .run_all(collections.into_iter().map(list))
        .await
        .concat();
    let reads = doubtful.iter().map(async |target| {
        (
            target.id(),
            cluster.get_or_prove_absent(target, Form::Metadata).await,
        )
    });
    let mut gone = BTreeSet::new();
    for (id, head) in cluster.run_all(reads).await {
        if !head?.is_some_and(|head| stays(&head)) {
            gone.insert(format!("{}/{}", id.kind.to_lowercase(), id.name));
        }
    }
    Ok(gone.into_iter().collect())
}

/// A set as an apply finds it.
pub struct ObservedSet {
    /// The set that `--applyset` names.
    pub set: ApplySet,
    /// Its parent, if that exists.
    pub parent: Option<Parent>,
    /// Its members. They are listed only for a prune of a set that may be used.
    pub members: Option<Result<Vec<Member>, Problem>>,
}

/// Reads the set for an apply. That is done before the first write, so nothing that a later run
/// creates can be in it. `listing` can abort the list of members.
pub async fn for_apply(
    cluster: &Cluster,
    set: ApplySet,
    options: &ApplyOptions,
    listing: AbortRegistration,
) -> Result<ObservedSet, Problem> {
    let parent = parent(cluster, &set).await?;
    let members = match &parent {
        _ if options.prune.is_none() => None,
        None => Some(Ok(Vec::new())),
        Some(parent) if parent.objection(&set, &options.writing.take_over).is_some() => None,
        Some(Parent { record, .. }) => {
            let record = record.with(&Record::of(&set, &[], &options.writing));
            let hint = |problem: Problem| {
                problem.and_hint("if this apply would mend that, run it once without --prune")
            };
            Abortable::new(members(cluster, &set, &record).map_err(hint), listing)
                .await
                .ok()
        }
    };
    Ok(ObservedSet {
        set,
        parent,
        members,
    })
}
