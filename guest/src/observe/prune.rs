//! The snapshot for a prune.

use std::rc::Rc;

use applycrd_core::crd::Definition;
use applycrd_core::guards::deletion::Judged;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::options::{Consent, Selection};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::members::Member;
use applycrd_core::observed::set_record::{Joining, Parent, Record};
use applycrd_core::snapshot::{DeleteSnapshot, SetEnd, Snapshot, prune};

use super::{cascade, kinds};
use crate::cluster::{Cluster, Form, Head};
use crate::report;

/// The snapshot of the prune that follows the apply of `snapshot`, and how many members the set
/// has.
pub async fn snapshot(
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
    let count = members.count();
    let mut released = members.marked;
    if cluster.mode.is_live() {
        for candidate in &mut deletes.cascade.candidates {
            prune::follow_upgrade(&mut candidate.live, snapshot);
        }
        for member in &mut released {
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
