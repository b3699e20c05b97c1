//! What stops a recreation: the garbage collector would take along data, or another object of the input.

use crate::cascade::{LiveObject, Root};
use crate::json::Json;
use crate::kinds;
use crate::problem::{Problem, Sample, Severity, Subject};
use crate::recreate;
use crate::snapshot::{Live, Snapshot};

pub(super) fn findings(snapshot: &Snapshot) -> Vec<Problem> {
    let (cascade, going) = (&snapshot.cascade, snapshot.cascade.outcome());
    let containers = &cascade.owned_containers;
    let subject = |live: &LiveObject| Subject { id: live.target.id(), place: None };
    let watched = cascade.skipped.iter().map(|(subject, live)| (subject.clone(), live));
    let watched: Vec<_> = watched.chain(containers.objects.iter().map(|live| (subject(live), live))).collect();

    let mut problems = stateful_sets(snapshot);
    for (subject, live) in watched.iter().filter(|(_, live)| !live.is_terminating()) {
        if let Some(Root { kind, name }) = going.collected_with(live) {
            let refusal = subject.cannot(Severity::Refusal, &format!("recreate {kind} \"{name}\", which owns"));
            let hint = "undo the change, or remove the ownerReferences of what must stay";
            problems.push(refusal.cause("the garbage collector would delete it with its owner").hint(hint));
        }
    }

    for ((subject, _), why) in watched.iter().zip(cascade.unread_owners(watched.iter().map(|(_, live)| *live))) {
        if let Some(why) = why {
            let refusal = subject.says(Severity::Refusal, "may go with an object that is recreated").cause(why);
            problems.push(refusal.hint("allow this user and policy to get that owner"));
        }
    }
    let unlisted = containers.unlisted.iter().map(|(all, why)| {
        format!(
            "{} cannot be listed: {why}",
            all.as_ref().map_or("CRDs and Namespaces".into(), |all| all.resource.name())
        )
    });
    let unread = cascade.unread.iter().map(|id| format!("{id} cannot be read"));
    if let Some(cause) = unlisted.chain(unread).next() {
        // Operators make their resources own claims. Kubernetes' own controllers do that for StatefulSets only.
        let custom = cascade.deleted.iter().map(|live| live.target.id()).filter(|id| !kinds::is_built_in(id.group()));
        let custom: Sample = custom.collect();
        let problem = match custom.count {
            0 => Problem::new(Severity::Warning, "what the recreated objects own goes with them, and was not checked"),
            _ => Problem::new(Severity::Refusal, format!("cannot recreate {custom}: data may go with the old object")),
        };
        problems.push(problem.cause(cause).hint("allow this user and policy to read that"));
    }
    problems
}

fn stateful_sets(snapshot: &Snapshot) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in snapshot.entries.iter().filter(|entry| recreate::leaves_dependents(&entry.object.id)) {
        let (Live::Present(json), true) = (&entry.live, snapshot.replaced.contains_key(&entry.object.id.key())) else {
            continue;
        };
        let (live, new): (serde_json::Value, _) =
            (serde_json::from_slice(json).unwrap_or_default(), entry.object.value());
        if let Some(replicas @ 2..) = live["spec"]["replicas"].as_i64().filter(|_| new["spec"]["replicas"].is_null()) {
            let cause = format!(
                "it has {replicas} replicas, and a new one would have 1: the other pods would go, and perhaps their claims"
            );
            let hint = format!(
                "set spec.replicas: {replicas} in the manifest, and remove it again once an autoscaler owns the field"
            );
            problems.push(entry.object.cannot(Severity::Refusal, "recreate").cause(cause).hint(hint));
        }
        let labels = &live["spec"]["template"]["metadata"]["labels"];
        if new["spec"]["selector"]["matchLabels"].entries().any(|(key, value)| labels[key] != *value) {
            let warning = entry.object.warning("will not adopt its pods, which its new selector does not match");
            problems.push(warning.hint("give them the new labels, or delete them; their claims stay"));
        }
    }
    problems
}
