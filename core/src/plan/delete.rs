//! The plan of a delete: custom resources first, while their controller runs.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Action, Edge, Need, Operation, Plan, references};
use crate::access::Access;
use crate::cascade::LiveObject;
use crate::kinds::Stage;
use crate::manifest::{Identity, Object};
use crate::problem::{Problem, Subject};
use crate::resolve::Unserved;
use crate::snapshot::{DeleteSnapshot, Entry, SetEnd};

fn rank(id: &Identity) -> Option<usize> {
    use Stage::{Admission, Binding, Crd, Custom, Foundation, Namespace, Workload};
    [Custom, Admission, Workload, Binding, Foundation, Crd, Namespace].iter().position(|stage| *stage == Stage::of(id))
}

struct Deletion {
    subject: Subject,
    accesses: Vec<Access>,
    operation: Operation,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Input,
    /// These go after the input's own, so that no owner is left to make them again.
    OtherInstance,
    /// The Namespace that holds the set's parent, and so its record of all the others.
    Home,
    /// Nothing can be done about it, so nothing waits for it.
    Unserved,
}

impl Deletion {
    fn wave(&self) -> (Option<usize>, Source) {
        (rank(&self.subject.id), self.source)
    }
}

pub fn delete(snapshot: &DeleteSnapshot) -> Plan {
    let cascade = &snapshot.cascade;
    let instances = cascade.other_instances(&cascade.outcome());
    // A skipped instance that goes with its CRD has one line, which says so.
    let uids: HashSet<_> = instances.iter().map(|instance| &instance.uid).collect();
    let taken = cascade.skipped.iter().filter(|(_, live)| uids.contains(&live.uid));
    let taken: HashSet<_> = taken.map(|(subject, _)| (&subject.id.name, subject.place.as_ref())).collect();
    let mut skipped = snapshot.skipped.clone();
    skipped.retain(|object| !taken.contains(&(&object.id.name, Some(&object.place))));

    let verb = if matches!(snapshot.set_end, Some(SetEnd::Narrow(_))) { "prune" } else { "delete" };
    let mut plan = Plan { cascade: cascade.clone(), ..Plan::new(verb, &skipped) };
    plan.own_webhooks = snapshot.entries.iter().flat_map(|(entry, _)| references::webhooks(&entry.object)).collect();
    let mut deletions = deletions(snapshot, instances);
    deletions.sort_by_key(Deletion::wave);

    // Barriers: all custom resources, the waves before this one, and those with it.
    let (customs, mut current) = (plan.barrier(&[]), plan.barrier(&[]));
    let (mut earlier, mut wave) = (current, None);
    for deletion in deletions {
        if wave.replace(deletion.wave()) != Some(deletion.wave()) {
            (earlier, current) = (current, plan.barrier(&[current]));
        }
        let Deletion { subject, accesses, operation, source } = deletion;
        let (stage, is_api_service) = (Stage::of(&subject.id), subject.id.is_api_service());
        let live = operation.deleted().cloned();
        let first = plan.begin(subject, accesses, operation);
        plan.latest().need = Need::Gone;
        if let Some(live) = live {
            plan.then(Operation::AwaitGone(live));
            // What a CRD or a Namespace may take with it depends on which of the other deletes succeeded.
            let is_container = matches!(stage, Stage::Crd | Stage::Namespace);
            let edge = if is_container { Edge::After } else { Edge::Prefers };
            plan.wait(first, if source == Source::Home { Edge::Requires } else { edge }, earlier);
            match stage {
                Stage::Custom => {}
                Stage::Admission if !is_api_service => plan.wait(first, Edge::Guards, customs),
                _ => plan.wait(first, Edge::Requires, customs),
            }
        }
        let last = plan.latest().last;
        plan.join(current, last);
        if stage == Stage::Custom && source != Source::Unserved {
            plan.join(customs, last);
        }
    }
    if let Some(end) = &snapshot.set_end {
        plan.end_set(end, current);
    }
    plan
}

/// For `diff`, which sends no delete.
pub fn preview(snapshot: &DeleteSnapshot) -> Plan {
    let mut plan = delete(snapshot);
    for node in &mut plan.nodes {
        node.operation = match std::mem::replace(&mut node.operation, Operation::Barrier) {
            Operation::Prune(live, _) | Operation::Delete(live, _) => Operation::PreviewPrune(live),
            Operation::Barrier => Operation::Barrier,
            // Only the first operation of an object gives its word.
            _ => Operation::Report(Action::Skipped, None),
        };
    }
    for item in &mut plan.items {
        item.accesses.clear();
    }
    plan
}

impl Operation {
    pub fn deleted(&self) -> Option<&Rc<LiveObject>> {
        match self {
            Self::Delete(live, _) | Self::Prune(live, _) => Some(live),
            _ => None,
        }
    }
}

/// For a run that reads nothing, since it is offline or its input is at fault. Each object counts as there.
pub fn unobserved(entries: &[Entry], unserved: &[Unserved], skipped: &[Object]) -> Plan {
    let mut plan = Plan::new("delete", skipped);
    let served = entries.iter().map(|entry| (&entry.object, Some(&entry.target)));
    let mut objects: Vec<_> = served.chain(unserved.iter().map(|one| (&one.object, None))).collect();
    objects.sort_by_key(|(object, _)| rank(&object.id));
    for (object, target) in objects {
        let operation = Operation::Report(Action::Deleted, target.map(|_| object.json().clone()));
        plan.begin(object.subject(), Vec::from_iter(target.map(Access::delete)), operation);
    }
    plan
}

fn deletions(snapshot: &DeleteSnapshot, instances: Vec<LiveObject>) -> Vec<Deletion> {
    let mut deletions = Vec::new();
    for (entry, live) in &snapshot.entries {
        let operation = match live.clone() {
            Ok(Some(live)) => Operation::Delete(Rc::new(live), Some(entry.object.json().clone())),
            Ok(None) => Operation::Report(Action::Absent, None),
            Err(problem) => Operation::Fail(Box::new(problem)),
        };
        let (subject, accesses) = (entry.object.subject(), vec![Access::delete(&entry.target)]);
        deletions.push(Deletion { subject, accesses, operation, source: Source::Input });
    }
    let unlisted = |live: &LiveObject, accesses, operation| Deletion {
        subject: Subject { id: live.target.id(), place: None },
        accesses,
        operation,
        source: Source::Input,
    };
    for live in &snapshot.members.leaving {
        let operation = match &snapshot.set_end {
            Some(SetEnd::Narrow(rest)) => Operation::Prune(Rc::new(live.clone()), rest.clone()),
            _ => Operation::Delete(Rc::new(live.clone()), None),
        };
        deletions.push(unlisted(live, vec![Access::delete(&live.target)], operation));
    }
    for (live, mark) in &snapshot.members.marked {
        deletions.push(unlisted(
            live,
            vec![Access::rewrite(&live.target)],
            Operation::Release(Rc::new(live.clone()), mark.clone()),
        ));
    }
    for live in &snapshot.members.needed {
        deletions.push(unlisted(live, Vec::new(), Operation::Report(Action::Skipped, None)));
    }
    if let Some(SetEnd::Delete(parent)) = &snapshot.set_end {
        let is_home = |id: &Identity| id.is_namespace() && parent.target.namespace.as_ref() == Some(&id.name);
        deletions.iter_mut().filter(|one| is_home(&one.subject.id)).for_each(|home| home.source = Source::Home);
    }
    for live in instances {
        let (subject, accesses) = (Subject { id: live.target.id(), place: None }, vec![Access::delete(&live.target)]);
        let operation = Operation::Delete(Rc::new(live), None);
        deletions.push(Deletion { subject, accesses, operation, source: Source::OtherInstance });
    }
    for unserved in &snapshot.unserved {
        let hint = "its APIService goes with the rest, and the object may remain behind it: apply both again, and delete once the API answers";
        let fail = |problem: Box<Problem>| Operation::Fail(Box::new(problem.hint(hint)));
        let operation = unserved.failure().map_or(Operation::Report(Action::Absent, None), fail);
        let subject = unserved.object.subject();
        deletions.push(Deletion { subject, accesses: Vec::new(), operation, source: Source::Unserved });
    }
    deletions
}
