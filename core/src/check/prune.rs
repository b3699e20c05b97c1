//! What stops a prune: all that stops a delete, and any loss of storage or of a Namespace's contents.

use super::{InputFaults, Review, delete};
use crate::access::Policy;
use crate::applyset::members::Sorted;
use crate::backup;
use crate::cascade::{Cascade, LiveObject};
use crate::plan::Plan;
use crate::problem::{Problem, Sample, Severity, Subject, counted};

pub fn prune(plan: Plan, members: &Sorted, policy: &impl Policy) -> Review {
    let findings = findings(&plan, members, policy);
    Review::of(plan, InputFaults::default(), policy, findings)
}

pub fn diff(plan: Plan, members: &Sorted, policy: &impl Policy) -> Review {
    let findings = findings(&plan, members, policy);
    Review::despite_refusals(plan, InputFaults::default(), policy, findings)
}

fn subject(live: &LiveObject) -> Subject {
    Subject { id: live.target.id(), place: None }
}

pub fn still_needed(members: &Sorted) -> Vec<Problem> {
    let warning = |live| subject(live).warning("is kept, since objects that remain need it");
    members.needed.iter().map(warning).collect()
}

fn findings(plan: &Plan, members: &Sorted, policy: &impl Policy) -> Vec<Problem> {
    let (cascade, going) = (&plan.cascade, plan.cascade.outcome());
    let mut findings = [still_needed(members), delete::findings(plan, policy)].concat();
    let refusal = |live: &LiveObject, cause: String| {
        let hint =
            "keep it in the input, annotate it with helm.sh/resource-policy=keep, or consent with --delete-contents";
        subject(live).cannot(Severity::Refusal, "prune").cause(cause).hint(hint).and_hint(backup::HINT_FOR_STORAGE)
    };
    if cascade.consent.delete_contents {
        findings.extend(consented(cascade));
        return findings;
    }
    for live in cascade.storage(&going) {
        findings.push(match going.collected_with(live) {
            None => refusal(live, "the data in it would be lost".into()),
            Some(root) => refusal(live, format!("it would go with its owner, {} \"{}\"", root.kind, root.name))
                .hint("remove its ownerReferences, or consent with --delete-contents")
                .and_hint(backup::HINT_FOR_STORAGE),
        });
    }
    let claims =
        || cascade.owned_containers.objects.iter().filter(|live| live.target.namespace.is_some() && !going.has(live));
    for (live, why) in claims().zip(cascade.unread_owners(claims())) {
        findings.extend(why.map(|why| {
            refusal(live, format!("it may go with an owner: {why}"))
                .hint("allow this user and policy to get that owner, or consent with --delete-contents")
                .and_hint(backup::HINT_FOR_STORAGE)
        }));
    }
    for live in members.leaving.iter().filter(|live| live.target.id().is_namespace() && !live.is_terminating()) {
        findings.extend(cascade.objection(live, &going).map(|cause| refusal(live, cause)));
    }
    findings
}

/// What `--delete-contents` takes that has no line of its own.
fn consented(cascade: &Cascade) -> Option<Problem> {
    let label = |live: &LiveObject| format!("{} {}", live.target.resource.api.kind, live.target.id().short());
    let taken: Sample = cascade.taken_along().into_iter().map(label).collect();
    let namespaces = cascade.deleted.iter().filter(|live| live.target.id().is_namespace());
    let unlisted = namespaces.filter_map(|live| Some(cascade.contents_of(live).unlisted.first()?.1.clone())).next();
    let seen = (taken.count > 0).then(|| format!("{}: {taken}", counted(taken.count, "object")));
    let causes = Vec::from_iter(seen.into_iter().chain(unlisted.map(|why| format!("what cannot be listed: {why}"))));
    let title = "the prune takes more than its members, as --delete-contents permits";
    (!causes.is_empty()).then(|| Problem::new(Severity::Warning, title).cause(causes.join("\n")))
}
