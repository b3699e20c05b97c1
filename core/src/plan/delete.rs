//! The plan of a delete or a prune.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::delete_order::{Placed, Position, Turn};
use super::{Edge, Need, NodeId, Operation, Plan, delete_order, references};
use crate::input::manifest::Object;
use crate::input::resolve::Unserved;
use crate::model::access::Access;
use crate::model::action::Action;
use crate::model::annotations::Relations;
use crate::model::identity::BundleId;
use crate::model::kinds::Stage;
use crate::model::problem::Subject;
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Origin};
use crate::snapshot::{DeleteSnapshot, Entry, SetEnd};

/// What the plan does about one object.
struct Step {
    subject: Subject,
    bundle: Option<Rc<BundleId>>,
    relations: Relations,
    accesses: Vec<Access>,
    operation: Operation,
    turn: Turn,
}

impl Step {
    /// A step that sends no delete.
    fn without_delete(subject: Subject, accesses: Vec<Access>, operation: Operation) -> Self {
        Self {
            bundle: subject.bundle(),
            subject,
            relations: Relations::default(),
            accesses,
            operation,
            turn: Turn::First,
        }
    }

    /// A step that only reports the object as skipped.
    fn kept(subject: Subject) -> Self {
        Self::without_delete(
            subject,
            Vec::new(),
            Operation::Report(Action::Skipped, None),
        )
    }

    fn deleting(subject: Subject, live: &LiveObject, operation: Operation) -> Self {
        let accesses = vec![Access::delete(&live.target)];
        Self {
            bundle: subject.bundle(),
            subject,
            relations: live.relations.clone(),
            accesses,
            operation,
            turn: Turn::First,
        }
    }
}

/// The barriers that an object may wait for. Each stands for objects at earlier positions.
#[derive(Clone, Copy)]
struct Earlier {
    all: NodeId,
    custom_resources: NodeId,
    waves: NodeId,
}

/// The plan for a snapshot, with the verdict that the snapshot holds.
pub fn delete(snapshot: &DeleteSnapshot) -> Plan {
    let cascade = &snapshot.deletes.cascade;
    let mut plan = Plan {
        deletes: snapshot.deletes.clone(),
        ..Plan::new(cascade.purpose.verb(), &skipped(snapshot))
    };
    plan.own_webhooks = snapshot
        .entries
        .iter()
        .flat_map(|(entry, _)| references::webhooks(&entry.object))
        .collect();

    let steps = steps(snapshot);
    let objects = Vec::from_iter(
        steps
            .iter()
            .map(|step| (&step.subject.id, &step.relations, step.turn)),
    );
    let bundles = Vec::from_iter(steps.iter().map(|step| BundleId::index_of(&step.bundle)));
    let placed = delete_order::place(&objects, &bundles, cascade);
    let mut lasts = vec![0; steps.len()];
    let mut steps = Vec::from_iter(steps.into_iter().zip(placed).enumerate());
    steps.sort_by_key(|(_, (_, placed))| placed.position);

    // These two stand for the objects so far, those at the current position included.
    let mut all = plan.barrier(&[]);
    let mut custom_resources = plan.barrier(&[]);
    let mut earlier = Earlier {
        all,
        custom_resources,
        waves: all,
    };
    let mut current: Option<Position> = None;
    for (index, (step, placed)) in steps {
        let Placed {
            position,
            dependents,
        } = placed;
        if current != Some(position) {
            let is_new_wave = !position.is_container
                && current.is_some_and(|current| current.wave != position.wave);
            earlier = Earlier {
                all,
                custom_resources,
                waves: if is_new_wave { all } else { earlier.waves },
            };
            all = plan.barrier(&[all]);
            custom_resources = plan.barrier(&[custom_resources]);
            current = Some(position);
        }
        let is_waited_for =
            Stage::of(&step.subject.id) == Stage::Custom && step.turn != Turn::Unserved;
        let dependents = Vec::from_iter(dependents.into_iter().map(|dependent| lasts[dependent]));
        lasts[index] = plan.add_step(step, earlier, &dependents);
        plan.join(all, lasts[index]);
        if is_waited_for {
            plan.join(custom_resources, lasts[index]);
        }
    }
    for end in &snapshot.set_ends {
        plan.end_set(end, all);
    }
    plan
}

impl Plan {
    /// Adds the step's item, and returns the node that ends it. `dependents` end the objects that
    /// depend on it.
    fn add_step(&mut self, step: Step, earlier: Earlier, dependents: &[NodeId]) -> NodeId {
        let Step {
            subject,
            bundle,
            accesses,
            operation,
            turn,
            ..
        } = step;
        let stage = Stage::of(&subject.id);
        let is_api_service = subject.id.is_api_service();
        let live = operation.deleted().cloned();
        let first = self.begin(subject, accesses, operation);
        self.latest().need = Need::Gone;
        self.latest().bundle = bundle;
        let Some(live) = live else { return first };

        let after_others = match stage {
            _ if turn == Turn::ParentNamespace => Edge::Requires,
            // What a CRD or a Namespace may take with it depends on which of the other deletes
            // succeeded.
            Stage::Crd | Stage::Namespace => Edge::After,
            _ => Edge::Prefers,
        };
        self.wait(first, after_others, earlier.all);
        // A webhook that is down may be what holds up the deletes before it.
        let once_gone = if stage == Stage::Admission && !is_api_service {
            Edge::Guards
        } else {
            Edge::Requires
        };
        self.wait(first, once_gone, earlier.waves);
        if stage != Stage::Custom {
            self.wait(first, once_gone, earlier.custom_resources);
        }
        for &dependent in dependents {
            self.wait(first, once_gone, dependent);
        }
        self.then(Operation::AwaitGone(live))
    }
}

/// The objects that a flag leaves out, less the instances that go with their CRD: those have a line
/// that says so.
fn skipped(snapshot: &DeleteSnapshot) -> Vec<Object> {
    let deletes = &snapshot.deletes;
    let instances = HashSet::<_>::from_iter(
        deletes
            .verdict
            .other_instances
            .iter()
            .map(|instance| &instance.uid),
    );
    let mut taken = HashSet::new();
    for remaining in &deletes.cascade.remaining {
        if remaining
            .live
            .as_ref()
            .is_some_and(|live| instances.contains(&live.uid))
        {
            taken.insert((&remaining.subject.id.name, remaining.subject.place.as_ref()));
        }
    }
    let is_left_out = |object: &&Object| !taken.contains(&(&object.id.name, Some(&object.place)));
    snapshot
        .skipped
        .iter()
        .filter(is_left_out)
        .cloned()
        .collect()
}

/// The plan of a prune for `diff`, which sends no delete.
pub fn preview(snapshot: &DeleteSnapshot) -> Plan {
    let mut plan = delete(snapshot);
    for node in &mut plan.nodes {
        node.operation = match std::mem::replace(&mut node.operation, Operation::Barrier) {
            Operation::Prune(live, _) | Operation::Delete(live, _) => Operation::PreviewPrune(live),
            Operation::Barrier => Operation::Barrier,
            // Only the first operation of an object decides its result.
            _ => Operation::Report(Action::Skipped, None),
        };
    }
    for item in &mut plan.items {
        item.accesses.clear();
    }
    plan
}

impl Operation {
    /// The object that this operation deletes, if it is a delete or a prune.
    pub fn deleted(&self) -> Option<&Rc<LiveObject>> {
        match self {
            Self::Delete(live, _) | Self::Prune(live, _) => Some(live),
            _ => None,
        }
    }
}

/// The plan of a run that reads nothing, since it is offline or its input is at fault. Each object
/// is taken to exist.
pub fn unobserved(entries: &[Entry], unserved: &[Unserved], skipped: &[Object]) -> Plan {
    let mut plan = Plan::new("delete", skipped);
    let served = entries
        .iter()
        .map(|entry| (&entry.object, Some(&entry.target)));
    let mut objects: Vec<_> = served
        .chain(unserved.iter().map(|unserved| (&unserved.object, None)))
        .collect();
    objects.sort_by_key(|(object, _)| delete_order::stage_rank(&object.id));
    for (object, target) in objects {
        let operation = Operation::Report(Action::Deleted, target.map(|_| object.json().clone()));
        plan.begin(
            object.subject(),
            Vec::from_iter(target.map(Access::delete)),
            operation,
        );
    }
    plan
}

/// A step for each object that has a line of output, in no particular order of deletion.
fn steps(snapshot: &DeleteSnapshot) -> Vec<Step> {
    let mut steps = input_steps(snapshot);
    steps.extend(member_steps(snapshot));
    for end in &snapshot.set_ends {
        let SetEnd::Delete(_, parent) = end else {
            continue;
        };
        for step in &mut steps {
            let id = &step.subject.id;
            if id.is_namespace() && parent.target.namespace.as_ref() == Some(&id.name) {
                step.turn = Turn::ParentNamespace;
            }
        }
    }
    for live in &snapshot.deletes.verdict.other_instances {
        let operation = Operation::Delete(Rc::new(live.clone()), None);
        steps.push(Step {
            turn: Turn::OtherInstance,
            ..Step::deleting(live.subject(), live, operation)
        });
    }
    steps.extend(snapshot.unserved.iter().map(unserved_step));
    steps
}

/// The steps for the objects that the input names.
fn input_steps(snapshot: &DeleteSnapshot) -> Vec<Step> {
    let mut steps = Vec::new();
    for (entry, live) in &snapshot.entries {
        let subject = entry.object.subject();
        let accesses = vec![Access::delete(&entry.target)];
        let written = Relations::of(&entry.object.id, |key| entry.object.annotation(key));
        let step = match live {
            Ok(Some(live)) if snapshot.deletes.verdict.stays(live) => Step::kept(subject),
            Ok(Some(live)) => {
                let operation =
                    Operation::Delete(Rc::new(live.clone()), Some(entry.object.json().clone()));
                let mut step = Step::deleting(subject, live, operation);
                step.relations.wave = written.wave.or(step.relations.wave);
                step.relations.depends_on.extend(written.depends_on);
                step
            }
            Ok(None) => {
                Step::without_delete(subject, accesses, Operation::Report(Action::Absent, None))
            }
            // It may be there, so it holds back what it needs.
            Err(problem) => {
                let operation = Operation::Fail(Box::new(problem.clone()));
                Step {
                    relations: written,
                    ..Step::without_delete(subject, accesses, operation)
                }
            }
        };
        steps.push(step);
    }
    steps
}

/// The steps for a set's members: those that are deleted, those that leave the set, and those that
/// are kept.
fn member_steps(snapshot: &DeleteSnapshot) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut kept = Vec::new();
    let ends = HashMap::<_, _>::from_iter(
        snapshot
            .set_ends
            .iter()
            .map(|end| (end.set().id.as_str(), end)),
    );
    let end_of = |member: &LiveObject| ends.get(member.set.as_deref()?).copied();
    let of_member = |member: &LiveObject, step: Step| Step {
        bundle: end_of(member).and_then(|end| end.set().bundle.clone()),
        ..step
    };
    for Candidate {
        live,
        subject,
        origin,
        ..
    } in &snapshot.deletes.cascade.candidates
    {
        if *origin != Origin::Member {
            continue;
        }
        if snapshot.deletes.verdict.stays(live) {
            kept.push(of_member(live, Step::kept(subject.clone())));
            continue;
        }
        let operation = match end_of(live) {
            Some(SetEnd::Narrow(rest)) => Operation::Prune(Rc::new(live.clone()), rest.clone()),
            _ => Operation::Delete(Rc::new(live.clone()), None),
        };
        steps.push(of_member(
            live,
            Step::deleting(subject.clone(), live, operation),
        ));
    }
    for live in &snapshot.released {
        let accesses = vec![Access::rewrite(&live.target)];
        let operation = Operation::LeaveSet(Rc::new(live.clone()));
        steps.push(of_member(
            live,
            Step::without_delete(live.subject(), accesses, operation),
        ));
    }
    steps.extend(kept);
    steps
}

/// The step for an object whose kind is not served. It counts as absent, unless its API has failed.
fn unserved_step(unserved: &Unserved) -> Step {
    let hint = "its APIService goes with the rest, and the object may remain behind it: \
        apply both again, and delete once the API answers";
    let operation = match unserved.failure() {
        Some(problem) => Operation::Fail(Box::new(problem.hint(hint))),
        None => Operation::Report(Action::Absent, None),
    };
    Step {
        turn: Turn::Unserved,
        ..Step::without_delete(unserved.object.subject(), Vec::new(), operation)
    }
}
