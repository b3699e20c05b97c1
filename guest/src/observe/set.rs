//! Reads a set's parent and its members, and makes the snapshot for a prune.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use applycrd_core::access::{Access, Policy};
use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::applyset::members::{self, Member, Remaining};
use applycrd_core::applyset::{ApplySet, Joining, PART_OF, Parent, Record};
use applycrd_core::bundle::Choice;
use applycrd_core::cascade::Cascade;
use applycrd_core::crd::Definition;
use applycrd_core::options::{Consent, Selection, Writing};
use applycrd_core::problem::{Problem, Sample, Severity, Subject};
use applycrd_core::resolve::namespaces;
use applycrd_core::resource::{Resource, Target};
use applycrd_core::snapshot::{DeleteSnapshot, SetEnd, Snapshot};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::future::{AbortRegistration, Abortable};

use super::{cascade, kinds, trials};
use crate::cluster::{self, Cluster, Form, Head};
use crate::report;

pub async fn parent(cluster: &Cluster, set: &ApplySet) -> Result<Option<Parent>, Problem> {
    let read = async {
        cluster.demand(&Access::get(&set.parent))?;
        Ok(cluster.find::<Head>(&set.parent, Form::Metadata).await?.map(|head| Parent::of(set, head.metadata)))
    };
    read.await.map_err(|problem: Problem| problem.stopping("read the set on", &set.subject()))
}

/// Each collection in which the record allows for members. A kind that the server no longer has has none.
pub async fn collections(cluster: &Cluster, record: &Record) -> Result<Vec<Target>, Problem> {
    let mut collections = Vec::new();
    for resource in cluster.all(record.kinds.iter().map(|kind| kinds::by_group_kind(cluster, kind))).await {
        match resource.map_err(|error| unlisted(error.into()))? {
            Some(resource) if resource.namespaced => {
                collections.extend(record.namespaces.iter().map(|name| resource.all_in(name)))
            }
            resource => collections.extend(resource.map(|resource| resource.all())),
        }
    }
    Ok(collections)
}

fn unlisted(problem: Problem) -> Problem {
    Problem { title: "cannot list the members of the set".into(), ..problem }
}

pub async fn members(cluster: &Cluster, set: &ApplySet, record: &Record) -> Result<Vec<Member>, Problem> {
    let list = async |all: Target| {
        cluster.demand(&Access::list(&all))?;
        let (mut members, mut strangers) = (Vec::new(), Sample::default());
        let visit = |Head { metadata }| {
            let name = metadata.name.clone().unwrap_or_default();
            match Member::of(set, record, &all.resource, metadata) {
                Some(member) => members.push(member),
                None => strangers.add(name),
            }
        };
        match cluster.pages(&all, Form::Metadata).with_labels(&format!("{PART_OF}={}", set.id)).visit_all(visit).await {
            Err(error) if error.reason == Reason::KindNotServed && cluster.has_dropped(&all.resource).await => {}
            result => result?,
        }
        // Another tool's record does not say which managers it used.
        if strangers.count > 0 && record.release.is_empty() {
            let warning = Problem::new(
                Severity::Warning,
                format!("these {} have the set's label from another manager: {strangers}", all.resource.name()),
            );
            report::problem(warning.hint("if they are members, give that manager's name to --take-over too"));
        }
        Ok(members)
    };
    let lists = cluster.all(collections(cluster, record).await?.into_iter().map(list)).await;
    Ok(lists.into_iter().collect::<Result<Vec<_>, _>>().map_err(unlisted)?.concat())
}

/// Those of the objects that are gone or going.
pub async fn vanished(cluster: &Cluster, objects: &[Target]) -> Result<Sample, ApiError> {
    let mut collections = HashMap::<_, HashSet<_>>::new();
    for target in objects {
        collections.entry(target.collection()).or_default().insert(target.name().to_owned());
    }
    let stays = |head: &Head| head.metadata.deletion_timestamp.is_none();
    let list = async |(all, mut names): (Target, HashSet<String>)| {
        let asked = if all.resource.name() == "secrets" { HashSet::new() } else { names.clone() };
        let tick_off = async |name: String, json: Bytes| {
            if cluster::parse(&json).is_ok_and(|head| stays(&head)) {
                names.remove(&name);
            }
        };
        // What a list does not show gets a read of its own.
        cluster.once().gather(&all, &asked, Form::Metadata, tick_off).await.ok();
        Vec::from_iter(names.into_iter().map(|name| Target { name: Some(name), ..all.clone() }))
    };
    let doubtful = cluster.all(collections.into_iter().map(list)).await.concat();
    let reads = doubtful.iter().map(async |target| (target.id(), cluster.find(target, Form::Metadata).await));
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
        let (Ok(None), Some((_, group)), Ok(crds)) =
            (kinds::by_group_kind(cluster, kind).await, kind.split_once('.'), kinds::crd_api(cluster, "v1").await)
        else {
            continue;
        };
        let mut names = Vec::new();
        if cluster.permits(&Access::list(&crds.all())) {
            cluster.scan(&crds.all(), Form::Metadata, |head: Head| names.extend(head.metadata.name)).await.ok();
        }
        for name in names.iter().filter(|name| name.split_once('.').is_some_and(|(_, own)| own == group)) {
            let crd = if cluster.permits(&Access::get(&crds.named(name))) {
                cluster.get(&crds.named(name), Form::Whole).await.ok()
            } else {
                None
            };
            if crd.is_none_or(|crd| crd.is_some_and(|crd| format!("{}.{group}", Definition::of(&crd).kind) == *kind)) {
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
    writing: &Writing,
    listing: AbortRegistration,
) -> Result<Found, Problem> {
    let parent = parent(cluster, &set).await?;
    let members = match &parent {
        _ if writing.prune.is_none() => None,
        None => Some(Ok(Vec::new())),
        Some(parent) if parent.objection(&set, &writing.take_over).is_some() => None,
        Some(Parent { record, .. }) => {
            let record = record.with(&Record::of(&set, &[], writing));
            let hint =
                |problem: Problem| problem.and_hint("if this apply would mend that, run it once without --prune");
            Abortable::new(members(cluster, &set, &record).map_err(hint), listing).await.ok()
        }
    };
    Ok(Found { set, parent, members })
}

pub async fn for_prune(
    cluster: &Cluster,
    snapshot: &Snapshot,
    joining: &Joining,
    all: Vec<Member>,
    selection: &Selection,
    consent: Consent,
) -> Result<DeleteSnapshot, Problem> {
    let Joining { set, parent, input } = joining;
    let (mut remaining, joiners) =
        (Remaining::default(), Vec::from_iter(snapshot.entries.iter().filter_map(|entry| trials::live_object(entry))));
    remaining.add(&set.parent.id(), Some(&set.parent.resource));
    remaining.uids.extend(joiners.iter().map(|live| live.uid.clone()));
    for entry in &snapshot.entries {
        remaining.add(&entry.object.id, Some(&entry.target.resource));
    }
    for object in snapshot.skipped.iter().chain(snapshot.unserved.iter().map(|one| &one.object)) {
        remaining.add(&namespaces::placed(&object.id, selection), None);
    }
    let choice = Some(Choice::new(selection)?).filter(|_| snapshot.entries.iter().any(|entry| !entry.is_implied));
    let mut members = members::sort(all, remaining, choice.as_ref());

    let mut cascade = Cascade { consent, deleted: members.leaving.clone(), ..Cascade::default() };
    if !cascade.deleted.is_empty() {
        let kept = members.staying.iter().chain(&members.needed).chain(members.marked.iter().map(|(live, _)| live));
        let mut seen = HashSet::new();
        let kept = kept.chain(&joiners).filter(|live| seen.insert(&live.uid));
        cascade.skipped = kept.map(|live| (Subject { id: live.target.id(), place: None }, live.clone())).collect();
        cascade::find_claims(cluster, &mut cascade).await;
        cascade::complete(cluster, &mut cascade, &kinds::crd_api(cluster, "v1").await?).await;
        members.keep_holders(&mut cascade);
    }
    let mut rest = Record { managers: joining.superset().managers, ..input.clone() };
    members.staying.iter().chain(&members.needed).for_each(|live| rest.add(&live.target.id()));
    for record in parent.iter().map(|parent| &parent.record) {
        for kind in hidden_kinds(cluster, record).await {
            report::problem(Problem::new(
                Severity::Warning,
                format!("no {kind} can be pruned while its CRD serves no version"),
            ));
            rest.namespaces.extend(record.namespaces.clone());
            rest.kinds.insert(kind);
        }
    }
    // By the time of the prune, the apply may have retired the version that they were listed at.
    for live in
        members.leaving.iter_mut().chain(members.marked.iter_mut().map(|(live, _)| live)).filter(|_| !cluster.dry_run)
    {
        let crd = snapshot.crd(&live.target.resource).and_then(|entry| entry.object.defines.as_deref());
        if let Some((crd, version)) = crd
            .and_then(|crd| Some((crd, crd.readable()?)))
            .filter(|(crd, _)| !crd.serves(&live.target.resource.api.version))
        {
            live.target.resource = Resource::defined_by(crd, version);
        }
    }
    let set_end = Some(SetEnd::Narrow(Rc::new((set.clone(), rest))));
    Ok(DeleteSnapshot { cascade: Rc::new(cascade), members, set_end, ..DeleteSnapshot::default() })
}
