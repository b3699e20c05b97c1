//! Reads a set's parent and its members, and makes the snapshot for a prune.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use applycrd_core::crd::Definition;
use applycrd_core::guards::deletion::Judged;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::annotations::PART_OF;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::{ApplyOptions, Consent, Selection};
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::observed::members::Member;
use applycrd_core::observed::set_record::{Joining, Parent, Record};
use applycrd_core::snapshot::{DeleteSnapshot, SetEnd, Snapshot, prune};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::{AbortRegistration, Abortable};

use super::{cascade, kinds};
use crate::cluster::{Cluster, Form, Head};
use crate::{cluster, report};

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
        for resource in &parent.resources {
            parent
                .record
                .kinds
                .extend(kinds::group_kind_of(cluster, resource).await?);
        }
        Ok(Some(parent))
    };
    read.await
        .map_err(|problem: Problem| problem.stopping("read the set on", &set.subject()))
}

/// The resources of the kinds that the record lists. A kind that the server no longer has has none.
async fn resources(cluster: &Cluster, record: &Record) -> Result<Vec<Rc<Resource>>, Problem> {
    let mut resources = Vec::new();
    for answer in cluster
        .all(
            record
                .kinds
                .iter()
                .map(|kind| kinds::by_group_kind(cluster, kind)),
        )
        .await
    {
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

/// Takes one labelled list for each kind, or where that is not allowed one for each of its namespaces.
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
    let (mut members, mut collections) = (Vec::new(), Vec::new());
    for (resource, answer) in resources.iter().zip(cluster.all(everywhere).await) {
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
    for result in cluster
        .all(
            collections
                .iter()
                .map(|collection| members_in(cluster, set, record, collection)),
        )
        .await
    {
        members.extend(result.map_err(|error| unlisted(error.into()))?);
    }
    Ok(members)
}

async fn members_in(
    cluster: &Cluster,
    set: &ApplySet,
    record: &Record,
    all: &Target,
) -> Result<Vec<Member>, ApiError> {
    let (mut members, mut strangers) = (Vec::new(), Sample::default());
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
        match Member::of(set, record, &all.resource, metadata) {
            Some(member) => members.push(member),
            None => strangers.add(name),
        }
    };
    match cluster
        .pages(all, Form::Metadata)
        .with_labels(&format!("{PART_OF}={}", set.id))
        .visit_all(visit)
        .await
    {
        Err(error)
            if error.reason == Reason::KindNotServed
                && cluster.has_dropped(&all.resource).await => {}
        result => result?,
    }
    // Another tool's record does not say which managers it used.
    if strangers.count > 0 && record.release.is_empty() {
        let title = format!(
            "these {} have the set's label from another manager: {strangers}",
            all.resource.name()
        );
        let hint = "if they are members, which a prune may delete, give that manager's name to --take-over too";
        report::problem(Problem::new(Severity::Warning, title).hint(hint));
    }
    Ok(members)
}

/// Those of the objects that are gone or going.
pub async fn vanished(cluster: &Cluster, objects: &[Target]) -> Result<Sample, ApiError> {
    let mut collections = HashMap::<_, HashSet<_>>::new();
    for target in objects {
        collections
            .entry(target.collection())
            .or_default()
            .insert(target.name().to_owned());
    }
    let stays = |head: &Head| head.metadata.deletion_timestamp.is_none();
    let list = async |(all, mut names): (Target, HashSet<String>)| {
        let asked = if all.resource.name() == "secrets" {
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
            .once()
            .gather(&all, &asked, Form::Metadata, tick_off)
            .await
            .ok();
        Vec::from_iter(names.into_iter().map(|name| Target {
            name: Some(name),
            ..all.clone()
        }))
    };
    let doubtful = cluster
        .all(collections.into_iter().map(list))
        .await
        .concat();
    let reads = doubtful.iter().map(async |target| {
        (
            target.id(),
            cluster.get_or_prove_absent(target, Form::Metadata).await,
        )
    });
    let mut gone = BTreeSet::new();
    for (id, head) in cluster.all(reads).await {
        if !head?.is_some_and(|head| stays(&head)) {
            gone.insert(format!("{}/{}", id.kind.to_lowercase(), id.name));
        }
    }
    Ok(gone.into_iter().collect())
}

/// The recorded kinds that the server does not serve, though it has their CRD. Their members are not gone.
async fn hidden_kinds(cluster: &Cluster, record: &Record) -> Vec<String> {
    let mut hidden = Vec::new();
    for kind in &record.kinds {
        let (Ok(None), Some((_, group)), Ok(crds)) = (
            kinds::by_group_kind(cluster, kind).await,
            kind.split_once('.'),
            kinds::crd_api(cluster, "v1").await,
        ) else {
            continue;
        };
        let mut names = Vec::new();
        if cluster.permits(&Access::list(&crds.all())) {
            cluster
                .scan(&crds.all(), Form::Metadata, |head: Head| {
                    names.extend(head.metadata.name)
                })
                .await
                .ok();
        }
        for name in names
            .iter()
            .filter(|name| name.split_once('.').is_some_and(|(_, own)| own == group))
        {
            let crd = if cluster.permits(&Access::get(&crds.named(name))) {
                cluster
                    .get_if_served(&crds.named(name), Form::Whole)
                    .await
                    .ok()
            } else {
                None
            };
            if crd.is_none_or(|crd| {
                crd.is_some_and(|crd| format!("{}.{group}", Definition::of(&crd).kind) == *kind)
            }) {
                hidden.push(kind.clone());
                break;
            }
        }
    }
    hidden
}

/// A set as an apply finds it.
pub struct Found {
    pub set: ApplySet,
    pub parent: Option<Parent>,
    /// Only for a prune of a set that may be used.
    pub members: Option<Result<Vec<Member>, Problem>>,
}

/// It is read before the first write, so nothing that a later run creates can be in it. `listing` calls off the members.
pub async fn for_apply(
    cluster: &Cluster,
    set: ApplySet,
    options: &ApplyOptions,
    listing: AbortRegistration,
) -> Result<Found, Problem> {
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
    Ok(Found {
        set,
        parent,
        members,
    })
}

/// The snapshot of the prune that follows the apply of `snapshot`, and how many members the set has.
pub async fn for_prune(
    cluster: &Cluster,
    snapshot: &Snapshot,
    joining: &Joining,
    members: Vec<Member>,
    selection: &Selection,
    consent: Consent,
) -> Result<(DeleteSnapshot, usize), Problem> {
    let (mut cascade, members) = prune::cascade(snapshot, joining, members, selection)?;
    cascade::observe(cluster, &mut cascade, cluster.started).await?;
    let mut deletes = Judged::new(cascade, consent, cluster);

    let mut rest = prune::narrowed_record(joining, &members);
    if let Some(Parent { record, .. }) = &joining.parent {
        for kind in hidden_kinds(cluster, record).await {
            let title = format!("no {kind} can be pruned while its CRD serves no version");
            report::problem(Problem::new(Severity::Warning, title));
            rest.namespaces.extend(record.namespaces.clone());
            rest.kinds.insert(kind);
        }
    }
    let (count, mut released) = (members.count(), members.marked);
    if cluster.mode.is_live() {
        for member in deletes
            .cascade
            .candidates
            .iter_mut()
            .map(|candidate| &mut candidate.live)
            .chain(&mut released)
        {
            prune::follow_upgrade(member, snapshot);
        }
    }
    let set_end = Some(SetEnd::Narrow(Rc::new((joining.set.clone(), rest))));
    Ok((
        DeleteSnapshot {
            deletes: Rc::new(deletes),
            released,
            set_end,
            ..DeleteSnapshot::default()
        },
        count,
    ))
}
