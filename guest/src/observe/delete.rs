//! The snapshot for a delete.

use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::guards::deletion::Judged;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{ObjectFilter, Part};
use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve::namespaces::placed;
use applycrd_core::input::resolve::{Unserved, mapping};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::{Consent, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};
use applycrd_core::observed::members::PruneCandidates;
use applycrd_core::snapshot::{DeleteSnapshot, Entry, prune};

use super::{cascade, kinds, parents, set};
use crate::cluster::{Cluster, Form, Head};
use crate::report;

/// What a `delete` was given, with its kinds resolved.
pub struct Input<'a> {
    /// The objects to delete.
    pub entries: Vec<Entry>,
    /// The objects that the selection leaves out, which must outlast the delete.
    pub skipped: Vec<Object>,
    /// The objects whose kinds the server does not serve.
    pub unserved: Vec<Unserved>,
    /// The flags that choose the objects and their namespace.
    pub selection: &'a Selection,
    /// The bundles whose sets are deleted, or else the one input.
    pub parts: Vec<Part>,
    /// The objects of a project's other bundles, which must outlast the delete.
    pub unselected: Vec<Object>,
}

/// Reads the objects to delete and all that would go with them, and runs the deletion guard on
/// that.
pub async fn snapshot(
    cluster: &Cluster,
    input: Input<'_>,
    consent: Consent,
) -> Result<DeleteSnapshot, Problem> {
    let Input {
        entries,
        skipped,
        unserved,
        selection,
        parts,
        unselected,
    } = input;
    let reads = entries.into_iter().map(async |entry| {
        let live = find(cluster, &entry.target).await;
        (entry, live)
    });
    let entries = cluster.run_all(reads).await;
    let mut cascade = Cascade {
        override_namespace: selection.override_namespace.clone(),
        ..Cascade::new(Purpose::Delete)
    };
    for (entry, live) in &entries {
        match live {
            Ok(Some(live)) => {
                let candidate = Candidate::new(live.clone(), entry.object.subject(), Origin::Input);
                cascade.candidates.push(candidate);
            }
            Ok(None) => cascade.absent.push(entry.object.id.clone()),
            Err(_) => cascade.unread.push(entry.object.id.clone()),
        }
    }
    for Unserved { object, outage, .. } in &unserved {
        if outage.is_some() {
            cascade.unread.push(placed(object, selection));
        }
    }
    read_remaining(cluster, &skipped, selection, &mut cascade).await;
    read_remaining(cluster, &unselected, selection, &mut cascade).await;

    let mut snapshot = DeleteSnapshot {
        entries,
        skipped,
        unserved,
        ..DeleteSnapshot::default()
    };
    if ApplySet::all(selection).is_empty() {
        for part in &parts {
            part.skip_kinds.check_known([])?;
        }
    } else {
        use_members(cluster, &parts, &mut snapshot, &mut cascade).await?;
        parents::spare_unselected(cluster, selection, &mut cascade).await?;
    }
    cascade::observe(cluster, &mut cascade, cluster.started).await?;
    Ok(DeleteSnapshot {
        deletes: Rc::new(Judged::new(cascade, consent, cluster)),
        ..snapshot
    })
}

/// Reads the members of each part's set, and makes them the candidates.
async fn use_members(
    cluster: &Cluster,
    parts: &[Part],
    snapshot: &mut DeleteSnapshot,
    cascade: &mut Cascade,
) -> Result<(), Problem> {
    let mut sets = Vec::new();
    for part in parts.iter().rev() {
        let Some(set) = ApplySet::of(&part.selection) else {
            continue;
        };
        let parent = set::parent(cluster, &set).await?;
        if let Some(objection) = parent
            .as_ref()
            .and_then(|parent| parent.objection(&set, &[]))
        {
            return Err(objection);
        }
        if parent.is_none() {
            parents::report_missing(cluster, &set).await;
        }
        let record = parent
            .as_ref()
            .map(|parent| parent.record.clone())
            .unwrap_or_default();
        part.skip_kinds.check_known(&record.kinds)?;
        let members = set::members(cluster, &set, &record).await?;
        sets.push((part.spelt_out(), (set, parent), members));
    }
    let (mut named, warnings) = prune::take_named(
        snapshot,
        cascade,
        sets.iter().flat_map(|(.., members)| members),
    );
    report::problems(warnings);
    for (selection, set, members) in sets {
        let choice = ObjectFilter::new(&selection)?;
        let members = PruneCandidates::of(members, &mut cascade.remaining, Some(&choice));
        prune::take_members(snapshot, cascade, set, members, &mut named);
    }
    Ok(())
}

async fn find(cluster: &Cluster, target: &Target) -> Result<Option<LiveObject>, Problem> {
    if !cluster.permits(&Access::get(target)) {
        return Err(Problem::failure(
            "policy does not let it be read",
            "allow that",
        ));
    }
    let head: Option<Head> = cluster.get_or_prove_absent(target, Form::Metadata).await?;
    Ok(head.map(|head| LiveObject::new(&target.resource, head.metadata)))
}

/// Adds the objects to those that must outlast the deletes, unless they do not exist. One that
/// cannot be read may exist, so it is added.
pub async fn read_remaining(
    cluster: &Cluster,
    objects: &[Object],
    selection: &Selection,
    cascade: &mut Cascade,
) {
    let brief = cluster.with_short_timeout();
    let mut resources = HashMap::new();
    for id in mapping::kinds_of(objects) {
        resources.insert(
            (&id.api_version, &id.kind),
            kinds::served_anywhere(&brief, id).await,
        );
    }
    let reads = objects.iter().map(async |object| {
        let mut id = placed(object, selection);
        let resource = match &resources[&(&object.id.api_version, &object.id.kind)] {
            Ok(Some(resource)) => resource,
            Ok(None) => return None,
            Err(_) => return Some(Remaining::of_manifest(object, id, None)),
        };
        if !resource.namespaced {
            id.namespace = None;
        }
        let answer = find(cluster, &resource.object(&id)).await;
        let mut remaining = Remaining::of_manifest(object, id, Some(resource.clone()));
        if let Ok(live) = answer {
            let live = live?;
            remaining
                .relations
                .depends_on
                .extend(live.relations.depends_on.clone());
            remaining.live = Some(live);
        }
        Some(remaining)
    });
    for remaining in cluster.run_all(reads).await.into_iter().flatten() {
        if remaining.live.is_none() {
            cascade.unread.push(remaining.subject.id.clone());
        }
        cascade.remaining.push(remaining);
    }
}
