//! The snapshot for a delete.

use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::guards::deletion::Judged;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::{ObjectFilter, SkipKinds};
use applycrd_core::input::manifest::Object;
use applycrd_core::input::resolve::namespaces::placed;
use applycrd_core::input::resolve::{Unserved, mapping};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::{Consent, Selection};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::{Candidate, Cascade, Origin, Purpose, Remaining};
use applycrd_core::snapshot::{DeleteSnapshot, Entry, prune};

use super::{cascade, kinds, set};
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
    /// The values of `--skip-kind`.
    pub skip_kinds: &'a SkipKinds,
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
        skip_kinds,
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
            cascade.unread.push(placed(&object.id, selection));
        }
    }
    read_remaining(cluster, &skipped, selection, &mut cascade).await;

    let mut snapshot = DeleteSnapshot {
        entries,
        skipped,
        unserved,
        ..DeleteSnapshot::default()
    };
    match ApplySet::of(selection) {
        Some(set) => {
            use_members(
                cluster,
                set,
                &mut snapshot,
                &mut cascade,
                selection,
                skip_kinds,
            )
            .await?
        }
        None => skip_kinds.check_known([])?,
    }
    cascade::observe(cluster, &mut cascade, cluster.started).await?;
    Ok(DeleteSnapshot {
        deletes: Rc::new(Judged::new(cascade, consent, cluster)),
        ..snapshot
    })
}

/// Reads the set's members, and makes them the candidates.
async fn use_members(
    cluster: &Cluster,
    set: ApplySet,
    snapshot: &mut DeleteSnapshot,
    cascade: &mut Cascade,
    selection: &Selection,
    skip_kinds: &SkipKinds,
) -> Result<(), Problem> {
    let parent = set::parent(cluster, &set).await?;
    if let Some(parent) = &parent
        && let Some(objection) = parent.objection(&set, &[])
    {
        return Err(objection);
    }
    let record = parent
        .as_ref()
        .map(|parent| parent.record.clone())
        .unwrap_or_default();
    skip_kinds.check_known(&record.kinds)?;
    let members = set::members(cluster, &set, &record).await?;

    let selection = skip_kinds.spelt_out(selection);
    let choice = ObjectFilter::new(&selection)?;
    let problems = prune::take_members(snapshot, cascade, (set, parent), members, &choice);
    report::problems(problems);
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
        let mut id = placed(&object.id, selection);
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
