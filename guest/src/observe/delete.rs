//! The snapshot for a delete.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use applycrd_core::access::{Access, Policy};
use applycrd_core::applyset::ApplySet;
use applycrd_core::applyset::members::{self, Remaining, Sorted};
use applycrd_core::bundle::Choice;
use applycrd_core::cascade::{Cascade, LiveObject};
use applycrd_core::manifest::Object;
use applycrd_core::options::{Consent, Selection};
use applycrd_core::problem::{Problem, Subject};
use applycrd_core::resolve::namespaces::placed;
use applycrd_core::resolve::{Unserved, mapping};
use applycrd_core::resource::Target;
use applycrd_core::snapshot::{DeleteSnapshot, Entry, SetEnd};

use super::{cascade, kinds, set};
use crate::cluster::{Cluster, Form, Head};
use crate::report;

pub struct Input<'a> {
    pub entries: Vec<Entry>,
    pub skipped: Vec<Object>,
    pub unserved: Vec<Unserved>,
    pub selection: &'a Selection,
}

pub async fn snapshot(cluster: &Cluster, input: Input<'_>, consent: Consent) -> Result<DeleteSnapshot, Problem> {
    let Input { entries, skipped, unserved, selection } = input;
    let reads = entries.into_iter().map(async |entry| {
        let live = find(cluster, &entry.target).await;
        (entry, live)
    });
    let mut entries = cluster.all(reads).await;
    let (mut members, mut set_end) = (Sorted::default(), None);
    if let Some(set) = ApplySet::of(selection) {
        let end;
        (members, end) = of_set(cluster, set, &mut entries, &skipped, selection).await?;
        set_end = Some(end);
    }
    let mut cascade = Cascade { consent, ..Cascade::default() };
    for (entry, live) in &entries {
        match live {
            Ok(Some(live)) => cascade.deleted.push(live.clone()),
            Ok(None) => cascade.absent.push(entry.object.id.clone()),
            Err(_) => cascade.unread.push(entry.object.id.clone()),
        }
    }
    cascade.deleted.extend(members.leaving.iter().cloned());
    if let Some(SetEnd::Delete(parent)) = &set_end {
        cascade.deleted.push(parent.clone());
    }
    let kept = members.staying.iter().chain(&members.needed).chain(members.marked.iter().map(|(live, _)| live));
    cascade.skipped.extend(kept.map(|live| (Subject { id: live.target.id(), place: None }, live.clone())));
    let unreachable = unserved.iter().filter(|one| one.outage.is_some());
    cascade.unread.extend(unreachable.map(|one| placed(&one.object.id, selection)));
    read_skipped(cluster, &skipped, selection, &mut cascade).await;
    cascade::complete(cluster, &mut cascade, &kinds::crd_api(cluster, "v1").await?).await;
    members.keep_holders(&mut cascade);
    Ok(DeleteSnapshot { entries, skipped, unserved, cascade: Rc::new(cascade), members, set_end })
}

/// The set's members take the place of the input's objects, which must be among them.
async fn of_set(
    cluster: &Cluster,
    set: ApplySet,
    entries: &mut Vec<(Entry, Result<Option<LiveObject>, Problem>)>,
    skipped: &[Object],
    selection: &Selection,
) -> Result<(Sorted, SetEnd), Problem> {
    let parent = set::parent(cluster, &set).await?;
    parent.as_ref().and_then(|parent| parent.objection(&set, &[])).map_or(Ok(()), Err)?;
    let all =
        set::members(cluster, &set, &parent.as_ref().map(|parent| parent.record.clone()).unwrap_or_default()).await?;
    let uids: HashSet<_> = all.iter().map(|member| member.live.uid.clone()).collect();
    for (entry, live) in entries.extract_if(.., |(_, live)| matches!(live, Ok(Some(_)))) {
        if live.is_ok_and(|live| live.is_some_and(|live| !uids.contains(&live.uid))) {
            report::problem(
                entry
                    .object
                    .warning("is not a member of the set, and is left alone")
                    .hint("to delete it, drop --applyset"),
            );
        }
    }
    let mut remaining = Remaining::default();
    skipped.iter().for_each(|object| remaining.add(&placed(&object.id, selection), None));
    let mut members = members::sort(all, remaining, Some(&Choice::new(selection)?));
    let Some(parent) = parent else { return Ok((members, SetEnd::Absent(set))) };
    if members.staying.is_empty() {
        return Ok((members, SetEnd::Delete(parent.live)));
    }
    members.needed.extend(
        members.leaving.extract_if(.., |live| live.target.id().is_namespace() && live.target.name() == set.namespace()),
    );
    Ok((members, SetEnd::Keep(set)))
}

async fn find(cluster: &Cluster, target: &Target) -> Result<Option<LiveObject>, Problem> {
    if !cluster.permits(&Access::get(target)) {
        return Err(Problem::failure("policy does not let it be read", "allow that"));
    }
    let head: Option<Head> = cluster.find(target, Form::Metadata).await?;
    Ok(head.map(|head| LiveObject::new(&target.resource, head.metadata)))
}

/// One that cannot be read counts as there. One of a kind that the server lacks cannot exist.
pub async fn read_skipped(cluster: &Cluster, skipped: &[Object], selection: &Selection, cascade: &mut Cascade) {
    let (brief, mut resources) = (cluster.briefly(), HashMap::new());
    for id in mapping::kinds_of(skipped) {
        resources.insert((&id.api_version, &id.kind), kinds::served_anywhere(&brief, id).await);
    }
    let reads = skipped.iter().map(async |object| {
        let mut id = placed(&object.id, selection);
        let live = match &resources[&(&object.id.api_version, &object.id.kind)] {
            Ok(Some(resource)) => {
                id.namespace = id.namespace.filter(|_| resource.namespaced);
                find(cluster, &resource.object(&id)).await.ok()
            }
            Ok(None) => Some(None),
            Err(_) => None,
        };
        (Subject { id, ..object.subject() }, live)
    });
    for (subject, live) in cluster.all(reads).await {
        match live {
            Some(live) => cascade.skipped.extend(live.map(|live| (subject, live))),
            None => cascade.unread.push(subject.id),
        }
    }
}
