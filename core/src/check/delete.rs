//! What stops a delete: it would take along something that the input does not account for.

use std::collections::{HashMap, HashSet};

use super::{InputFaults, Review};
use crate::access::Policy;
use crate::cascade::{Cascade, Going, LiveObject};
use crate::plan::Plan;
use crate::problem::{Problem, Sample, Severity, Subject};

pub fn delete(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    let (cascade, going) = (&plan.cascade, plan.cascade.outcome());
    let subjects: HashMap<_, _> = plan.items.iter().map(|item| (item.subject.id.key(), &item.subject)).collect();
    let mut findings = Vec::new();
    for container in cascade.containers(&going) {
        let id = container.target.id();
        let subject = subjects.get(&id.key()).map_or(Subject { id, place: None }, |&subject| subject.clone());
        findings.extend(container_finding(cascade, &going, container, &subject, policy));
    }
    findings.extend(collected_though_skipped(cascade, &going));
    if let Some((_, why)) = cascade.owned_containers.unlisted.first() {
        let title = "CRDs and Namespaces that these objects own would go with them, and were not checked";
        findings.push(Problem::new(Severity::Warning, title).cause(format!("they cannot be listed: {why}")));
    }
    Review::of(plan, input, policy, findings)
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
    match cascade.objection(container, going) {
        Some(cause) if going.is_collected(container) => {
            let flag = if is_crd { "--delete-instances" } else { "--delete-contents" };
            let hint = format!("{}; or add {flag} to delete all that it holds", keep_owner(container));
            Some(collected(subject, container).cause(cause).hint(hint))
        }
        Some(cause) if is_crd => Some(crd_in_use(cause).stopping("delete", subject)),
        None if !is_crd => {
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

fn collected_though_skipped(cascade: &Cascade, going: &Going) -> Vec<Problem> {
    let consented: HashSet<_> = cascade.other_instances(going).into_iter().map(|instance| instance.uid).collect();
    let mut problems = Vec::new();
    for (subject, object) in &cascade.skipped {
        if going.is_collected(object) && !object.is_terminating() && !consented.contains(&object.uid) {
            let problem = collected(subject, object).cause("it is left out, but the garbage collector would delete it");
            problems.push(problem.hint(format!("{}; or do not leave it out", keep_owner(object))));
        }
    }
    problems
}

pub fn crd_in_use(cause: String) -> Problem {
    let hint = "add --delete-instances to delete them too, or keep the CRDs with --skip-kind CustomResourceDefinition";
    Problem::new(Severity::Refusal, "a CRD is in use").cause(cause).hint(hint)
}

pub fn namespace_kept(namespace: &Subject, cause: String) -> Problem {
    namespace.warning("is kept").cause(cause).hint("add --delete-contents to delete it with all that it holds")
}

fn collected(subject: &Subject, object: &LiveObject) -> Problem {
    let owners: Sample = object.owners.iter().map(|owner| format!("{} \"{}\"", owner.kind, owner.name)).collect();
    subject.cannot(Severity::Refusal, &format!("delete {owners}, which owns"))
}

fn keep_owner(object: &LiveObject) -> String {
    let kind = object.owners.first().map_or("", |owner| &owner.kind);
    format!("remove its ownerReferences, or keep its owner with --skip-kind {kind}")
}
