//! The snapshot for a delete.

use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::access::{Access, Policy};
use applycrd_core::cascade::{Cascade, LiveObject};
use applycrd_core::manifest::{Identity, Object};
use applycrd_core::options::{Consent, Selection};
use applycrd_core::problem::{Problem, Subject};
use applycrd_core::resolve::{Unserved, mapping, namespaces};
use applycrd_core::resource::Target;
use applycrd_core::snapshot::{DeleteSnapshot, Entry};

use super::{cascade, kinds};
use crate::cluster::{Cluster, Form, Head};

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
    let entries = cluster.all(reads).await;
    let mut cascade = Cascade { consent, ..Cascade::default() };
    for (entry, live) in &entries {
        match live {
            Ok(Some(live)) => cascade.deleted.push(live.clone()),
            Ok(None) => cascade.absent.push(entry.object.id.clone()),
            Err(_) => cascade.unread.push(entry.object.id.clone()),
        }
    }
    let unreachable = unserved.iter().filter(|one| one.outage.is_some());
    cascade.unread.extend(unreachable.map(|one| placed(&one.object.id, selection)));
    read_skipped(cluster, &skipped, selection, &mut cascade).await;
    cascade::complete(cluster, &mut cascade, &kinds::crd_api(cluster, "v1").await?).await;
    Ok(DeleteSnapshot { entries, skipped, unserved, cascade: Rc::new(cascade) })
}

async fn find(cluster: &Cluster, target: &Target) -> Result<Option<LiveObject>, Problem> {
    if !cluster.permits(&Access::get(target)) {
        return Err(Problem::failure("policy does not let it be read", "allow that"));
    }
    let head: Option<Head> = cluster.find(target, Form::Metadata).await?;
    Ok(head.map(|head| LiveObject::new(&target.resource, head.metadata)))
}

/// Where the object would be, if its kind is namespaced.
fn placed(id: &Identity, selection: &Selection) -> Identity {
    Identity { namespace: namespaces::chosen(id, selection).cloned(), ..id.clone() }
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
