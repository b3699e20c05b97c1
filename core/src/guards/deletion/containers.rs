//! What stands against the delete of a CRD or a Namespace: it holds something that the run does not
//! account for.

use std::collections::BTreeSet;

use super::Scene;
use crate::model::problem::{Sample, counted};
use crate::observed::LiveObject;

/// What the container was seen to hold, and that would stay if the container did.
pub fn bystanders<'a>(scene: &Scene<'a>, container: &LiveObject) -> Vec<&'a LiveObject> {
    let contents = scene.graph.cascade.surroundings.seen_in(container);
    contents
        .filter(|object| !scene.going.has(&object.uid) && !object.is_namespace_default())
        .collect()
}

/// Why the container may not be deleted, unless a flag consents.
pub fn objection(scene: &Scene, container: &LiveObject) -> Option<String> {
    if container.is_crd() && !scene.consent.delete_instances {
        crd_objection(scene, container)
    } else if container.is_namespace() && !scene.consent.delete_contents {
        namespace_objection(scene, container)
    } else {
        None
    }
}

fn crd_objection(scene: &Scene, crd: &LiveObject) -> Option<String> {
    for listing in scene.graph.cascade.surroundings.contents_of(crd) {
        if let Some(obstacle) = listing.objects.obstacle() {
            return Some(format!(
                "that would delete all its instances, and they cannot be listed: {}",
                obstacle.why()
            ));
        }
    }
    let others: Sample = bystanders(scene, crd)
        .iter()
        .map(|instance| instance.target.id().namespaced_name())
        .collect();
    if others.count == 0 {
        return None;
    }
    Some(format!(
        "that would delete {} that this run was not asked to delete: {others}",
        counted(others.count, "instance")
    ))
}

fn namespace_objection(scene: &Scene, namespace: &LiveObject) -> Option<String> {
    let cascade = scene.graph.cascade;
    let mut staying = Vec::from_iter(
        bystanders(scene, namespace)
            .iter()
            .map(|object| object.target.id()),
    );
    // These count even if they are of a kind that is otherwise passed over, such as a Lease.
    for live in cascade
        .remaining
        .iter()
        .filter_map(|remaining| remaining.live.as_ref())
    {
        if !scene.going.has(&live.uid) {
            staying.push(live.target.id());
        }
    }
    staying.extend(cascade.unread.iter().cloned());
    staying.retain(|id| id.namespace == namespace.target.name);
    let names = BTreeSet::from_iter(
        staying
            .iter()
            .map(|id| format!("{}/{}", id.kind.to_lowercase(), id.name)),
    );

    let mut causes = Vec::new();
    if !names.is_empty() {
        let count = counted(names.len(), "object");
        causes.push(format!(
            "it holds {count} that this run does not delete: {}",
            Sample::from_iter(names)
        ));
    }
    let mut unlisted = cascade.surroundings.contents_of(namespace);
    unlisted.retain(|listing| listing.objects.obstacle().is_some());
    if let Some(obstacle) = unlisted
        .first()
        .and_then(|listing| listing.objects.obstacle())
    {
        let kinds: Sample = unlisted
            .iter()
            .flat_map(|one| &one.collection)
            .map(|all| all.resource.name())
            .collect();
        let kinds = if kinds.count == 0 {
            "contents".into()
        } else {
            kinds.to_string()
        };
        causes.push(format!("its {kinds} cannot be listed: {}", obstacle.why()));
    }
    let hiding = cascade
        .surroundings
        .hides_instances
        .iter()
        .filter(|(_, hides)| **hides);
    let hiding: Sample = hiding.map(|(crd, _)| crd).collect();
    if hiding.count > 0 {
        causes.push(format!(
            "its {hiding} cannot be listed: the CRD serves no version"
        ));
    }
    if causes.is_empty() {
        None
    } else {
        Some(causes.join("\n"))
    }
}
