//! What stops a delete: it would take along something that the input does not account for.

use std::collections::{HashMap, HashSet};

use super::{InputFaults, Review};
use crate::access::Policy;
use crate::backup;
use crate::cascade::{Cascade, Going, LiveObject, Root};
use crate::plan::Plan;
use crate::problem::{Problem, Severity, Subject};

pub fn delete(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    let findings = findings(&plan, policy);
    Review::of(plan, input, policy, findings)
}

pub(super) fn findings(plan: &Plan, policy: &impl Policy) -> Vec<Problem> {
    let (cascade, going) = (&plan.cascade, plan.cascade.outcome());
    let subjects: HashMap<_, _> = plan.items.iter().map(|item| (item.subject.id.key(), &item.subject)).collect();
    let mut findings = Vec::new();
    for container in cascade.containers(&going) {
        let id = container.target.id();
        let subject = subjects.get(&id.key()).map_or(Subject { id, place: None }, |&subject| subject.clone());
        findings.extend(container_finding(cascade, &going, container, &subject, policy));
    }
    findings.extend(skipped_findings(cascade, &going));
    let containers = &cascade.owned_containers;
    let unlisted = containers.unlisted.first().map(|(_, why)| format!("they cannot be listed: {why}"));
    let unread = || cascade.unread_owners(containers.objects.iter()).into_iter().flatten().next().cloned();
    if let Some(cause) = unlisted.or_else(unread) {
        let title = "data that these objects own would go with them, and was not checked";
        findings.push(Problem::new(Severity::Warning, title).cause(cause));
    }
    findings
}

/// A Namespace that must stay is no finding: the rest is deleted, and its last look keeps it.
fn container_finding(
    cascade: &Cascade,
    going: &Going,
    container: &LiveObject,
    subject: &Subject,
    policy: &impl Policy,
) -> Option<Problem> {
    let is_crd = container.target.resource.is_crds();
    let root = going.collected_with(container);
    if let Some(denial) = root.and_then(|_| policy.forbids_deleting(&container.target)) {
        return Some(denial.stopping("delete", subject));
    }
    match (cascade.objection(container, going), root) {
        (Some(cause), Some(root)) => {
            let flag = if is_crd { "--delete-instances" } else { "--delete-contents" };
            let hint = format!("{}; or add {flag} to delete all that it holds", keep_owner(root));
            let copy = if is_crd { backup::HINT } else { backup::HINT_FOR_STORAGE };
            Some(collected(subject, root).cause(cause).hint(hint).and_hint(copy))
        }
        (Some(cause), None) if is_crd => Some(crd_in_use(cause).stopping("delete", subject)),
        (None, _) if !is_crd => {
            let contents = cascade.contents_of(container);
            let taken = contents.objects.iter().filter(|object| !going.has(object) && !object.is_furniture());
            let unlisted = contents.unlisted.iter().flat_map(|(all, _)| all);
            let denial =
                taken.map(|object| &object.target).chain(unlisted).find_map(|one| policy.forbids_deleting(one));
            denial.map(|denial| denial.stopping("delete", subject))
        }
        _ => None,
    }
}

fn skipped_findings(cascade: &Cascade, going: &Going) -> Vec<Problem> {
    let instances = cascade.other_instances(going).into_iter().filter(|_| cascade.consent.delete_instances);
    let consented: HashSet<_> = instances.map(|instance| instance.uid).collect();
    let namespaces = cascade.containers(going).into_iter().filter(|one| one.target.id().is_namespace());
    let emptied: HashSet<_> =
        namespaces.filter(|_| cascade.consent.delete_contents).map(|one| one.target.name()).collect();
    let unread_owners = cascade.unread_owners(cascade.skipped.iter().map(|(_, object)| object));
    let mut problems = Vec::new();
    for ((subject, object), unread_owner) in cascade.skipped.iter().zip(unread_owners) {
        if object.is_terminating() || consented.contains(&object.uid) {
            continue;
        }
        if let Some(root) = going.collected_with(object) {
            let problem = collected(subject, root).cause("it is left out, but the garbage collector would delete it");
            problems.push(problem.hint(format!("{}; or do not leave it out", keep_owner(root))));
        } else if object.target.namespace.as_deref().is_some_and(|namespace| emptied.contains(namespace)) {
            problems.push(subject.warning("is left out, and goes with its Namespace, as --delete-contents permits"));
        } else if let Some(why) = unread_owner.filter(|_| !cascade.deleted.is_empty()) {
            let problem = subject.says(Severity::Refusal, "is left out, and may go with an owner").cause(why);
            problems.push(problem.hint("allow this user and policy to get that owner, or remove the ownerReferences"));
        }
    }
    problems
}

pub fn crd_in_use(cause: String) -> Problem {
    let hint = "add --delete-instances to delete them too, or keep the CRDs with --skip-kind CustomResourceDefinition";
    Problem::new(Severity::Refusal, "a CRD is in use").cause(cause).hint(hint).and_hint(backup::HINT)
}

pub fn namespace_kept(namespace: &Subject, cause: String) -> Problem {
    namespace.warning("is kept").cause(cause).hint("run this again once it holds nothing else and all of it can be listed, or add --delete-contents to delete it with all that it holds").and_hint(backup::HINT_FOR_STORAGE)
}

fn collected(subject: &Subject, Root { kind, name }: &Root) -> Problem {
    subject.cannot(Severity::Refusal, &format!("delete {kind} \"{name}\", which owns"))
}

fn keep_owner(root: &Root) -> String {
    format!("remove its ownerReferences, or keep its owner with --skip-kind {}", root.kind)
}
