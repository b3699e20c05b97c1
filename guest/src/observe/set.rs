//! Reads a set's parent and its members.

use std::cell::RefCell;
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
use futures::future::{AbortRegistration, Abortable};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::sync::OnceCell;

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

/// The objects that have the label of any of some sets, with one list of each collection for all of them.
/// To list CRDs by a label, the server decodes every one that it has.
struct Labelled {
    selector: String,
    lists: RefCell<HashMap<Target, Rc<OnceCell<BySet>>>>,
}

/// The metadata of one list's objects, by the id of the set whose label they have.
type BySet = Result<HashMap<String, Vec<ObjectMeta>>, ApiError>;

impl Labelled {
    fn new(sets: &[ApplySet]) -> Self {
        let selector = match &Vec::from_iter(sets.iter().map(|set| set.id.as_str()))[..] {
            [only] => format!("{PART_OF}={only}"),
            ids => format!("{PART_OF} in ({})", ids.join(",")),
        };
        Self {
            selector,
            lists: RefCell::default(),
        }
    }

    /// The objects of the collection that have this set's label.
    async fn of(
        &self,
        cluster: &Cluster,
        set: &ApplySet,
        collection: &Target,
    ) -> Result<Vec<ObjectMeta>, ApiError> {
        let list = self
            .lists
            .borrow_mut()
            .entry(collection.clone())
            .or_default()
            .clone();
        match list.get_or_init(|| self.list(cluster, collection)).await {
            Ok(by_set) => Ok(by_set.get(&set.id).cloned().unwrap_or_default()),
            Err(error) => Err(error.clone()),
        }
    }

    async fn list(&self, cluster: &Cluster, collection: &Target) -> BySet {
        let mut by_set = HashMap::<_, Vec<_>>::new();
        let visit = |Head { metadata }| {
            if let Some(id) = metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(PART_OF))
            {
                by_set.entry(id.clone()).or_default().push(metadata);
            }
        };
        let pages = cluster
            .pages(collection, Form::Metadata)
            .with_labels(&self.selector);
        match pages.visit_all(visit).await {
            Err(error)
                if error.reason == Reason::KindNotServed
                    && cluster.is_gone_from_discovery(&collection.resource).await => {}
            result => result?,
        }
        Ok(by_set)
    }
}

/// Lists the set's members. Takes one labelled list for each kind, or where that is not allowed one
/// for each of its namespaces.
pub async fn members(
    cluster: &Cluster,
    set: &ApplySet,
    record: &Record,
) -> Result<Vec<Member>, Problem> {
    members_among(
        cluster,
        &Labelled::new(std::slice::from_ref(set)),
        set,
        record,
    )
    .await
}

async fn members_among(
    cluster: &Cluster,
    labelled: &Labelled,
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
        match members_in(cluster, labelled, set, record, &resource.all()).await {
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
        .map(|collection| members_in(cluster, labelled, set, record, collection));
    for result in cluster.run_all(lists).await {
        members.extend(result.map_err(|error| unlisted(error.into()))?);
    }
    Ok(members)
}

async fn members_in(
    cluster: &Cluster,
    labelled: &Labelled,
    set: &ApplySet,
    record: &Record,
    collection: &Target,
) -> Result<Vec<Member>, ApiError> {
    let mut members = Vec::new();
    let mut foreign = Sample::default();
    for metadata in labelled.of(cluster, set, collection).await? {
        // Which objects are members must not depend on whether all namespaces may be listed.
        if metadata
            .namespace
            .as_ref()
            .is_some_and(|namespace| !record.namespaces.contains(namespace))
        {
            continue;
        }
        let name = metadata.name.clone().unwrap_or_default();
        match Member::of(set, record, &collection.resource, metadata) {
            Some(member) => members.push(member),
            None => foreign.add(name),
        }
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

/// Reads the sets for an apply. That is done before the first write, so nothing that a later run
/// creates can be in them. `listing` can abort the lists of members.
pub async fn for_apply(
    cluster: &Cluster,
    sets: Vec<ApplySet>,
    options: &ApplyOptions,
    listing: AbortRegistration,
) -> Result<Vec<ObservedSet>, Problem> {
    // The sets share their lists, and each list must be newer than every parent.
    let parents = cluster
        .run_all(sets.iter().map(|set| parent(cluster, set)))
        .await;
    let labelled = Labelled::new(&sets);
    let mut observed = Vec::new();
    for (set, parent) in sets.into_iter().zip(parents) {
        observed.push(ObservedSet {
            set,
            parent: parent?,
            members: None,
        });
    }
    if options.prune.is_some() {
        let lists = observed
            .iter()
            .map(|one| members_to_prune(cluster, &labelled, one, options));
        let listed = Abortable::new(cluster.run_all(lists), listing).await;
        for (one, members) in observed.iter_mut().zip(listed.unwrap_or_default()) {
            one.members = members;
        }
    }
    Ok(observed)
}

/// Lists the members of a set, unless this run may not use it.
async fn members_to_prune(
    cluster: &Cluster,
    labelled: &Labelled,
    ObservedSet { set, parent, .. }: &ObservedSet,
    options: &ApplyOptions,
) -> Option<Result<Vec<Member>, Problem>> {
    let Some(parent) = parent else {
        return Some(Ok(Vec::new()));
    };
    if parent.objection(set, &options.writing.take_over).is_some() {
        return None;
    }
    let record = parent.record.with(&Record::of(set, &[], &options.writing));
    let members = members_among(cluster, labelled, set, &record).await;
    Some(members.map_err(|problem| {
        problem.and_hint("if this apply would mend that, run it once without --prune")
    }))
}
