//! The snapshot for a prune.

use std::rc::Rc;

use applycrd_core::crd::Definition;
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::{ApplyOptions, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::members::Member;
use applycrd_core::observed::set_record::{Joining, Parent, Record};
use applycrd_core::snapshot::{DeleteSnapshot, SetEnd, Snapshot, prune};

use super::{cascade, kinds, parents};
use crate::cluster::{Cluster, Form, Head};
use crate::report;

/// One set's members, beside the selection of its input.
pub struct Membership {
    /// The flags that say which members are in view.
    pub selection: Selection,
    /// The members as they were listed.
    pub members: Vec<Member>,
}

/// The snapshot of the prune that follows the apply of `snapshot`. There is a membership for each of the
/// sets.
pub async fn snapshot(
    cluster: &Cluster,
    snapshot: &Snapshot,
    sets: &[Joining],
    memberships: Vec<Membership>,
    selection: &Selection,
    options: &ApplyOptions,
) -> Result<DeleteSnapshot, Problem> {
    let mut cascade = prune::cascade(snapshot, sets, selection);
    let mut released = Vec::new();
    let mut set_ends = Vec::new();
    for (joining, Membership { selection, members }) in sets.iter().zip(memberships) {
        let members = prune::add_members(&mut cascade, snapshot, members, &selection)?;
        let mut rest = prune::narrowed_record(joining, &members, snapshot, &options.writing);
        if let Some(Parent { record, .. }) = &joining.parent {
            for kind in hidden_kinds(cluster, record).await {
                let title = format!("no {kind} can be pruned while its CRD serves no version");
                report::problem(Problem::new(Severity::Warning, title));
                rest.namespaces.extend(record.namespaces.clone());
                rest.kinds.insert(kind);
            }
        }
        released.extend(members.marked);
        set_ends.push(SetEnd::Narrow(Rc::new((joining.set.clone(), rest))));
    }
    parents::spare_unselected(cluster, selection, &mut cascade).await?;
    cascade::observe(cluster, &mut cascade, cluster.started).await?;
    let consent = options.prune.unwrap_or_default().consent;
    let mut deletes = Judged::new(cascade, consent, cluster);
    if cluster.mode.is_live() {
        for candidate in &mut deletes.cascade.candidates {
            prune::follow_upgrade(&mut candidate.live, snapshot);
        }
        for member in &mut released {
            prune::follow_upgrade(member, snapshot);
        }
    }
    Ok(DeleteSnapshot {
        deletes: Rc::new(deletes),
        released,
        set_ends,
        ..DeleteSnapshot::default()
    })
}

/// The recorded kinds that the server does not serve, though it has their CRD. Their members are
/// not gone.
async fn hidden_kinds(cluster: &Cluster, record: &Record) -> Vec<String> {
    let mut hidden = Vec::new();
    for kind in &record.kinds {
        let resource = kinds::by_group_kind(cluster, kind).await;
        let crds = kinds::crd_api(cluster, "v1").await;
        let (Ok(None), Ok(crds)) = (resource, crds) else {
            continue;
        };
        let Some((_, group)) = kind.split_once('.') else {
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
        for name in &names {
            let is_in_group = name
                .split_once('.')
                .is_some_and(|(_, suffix)| suffix == group);
            if is_in_group && may_define(cluster, &crds.named(name), group, kind).await {
                hidden.push(kind.clone());
                break;
            }
        }
    }
    hidden
}

/// Whether this CRD of `group` defines the kind. One that cannot be read may do so.
async fn may_define(cluster: &Cluster, crd: &Target, group: &str, group_kind: &str) -> bool {
    if !cluster.permits(&Access::get(crd)) {
        return true;
    }
    match cluster.get_if_served(crd, Form::Whole).await {
        Ok(Some(live)) => format!("{}.{group}", Definition::of(&live).kind) == group_kind,
        Ok(None) => false,
        Err(_) => true,
    }
}
