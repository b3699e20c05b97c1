//! The plan of `wait --for ready`, and the waits that `--wait` adds to an apply.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Edge, ItemId, Node, NodeId, Operation, Plan};
use crate::health::Watched;
use crate::model::access::Access;
use crate::model::action::Action;
use crate::model::identity::ObjectKey;
use crate::model::kinds::Stage;
use crate::model::problem::Problem;
use crate::snapshot::Snapshot;

/// The plan of `wait --for ready`. It waits for each object, and once all are ready checks each
/// again.
pub fn wait(snapshot: &Snapshot) -> Plan {
    let mut plan = Plan::new("wait for", &snapshot.skipped);
    let all = plan.barrier(&[]);
    for entry in &snapshot.entries {
        let watched = Rc::new(entry.watched());
        let first = plan.begin(
            watched.subject.clone(),
            vec![Access::get(&watched.target)],
            Operation::AwaitReady(watched.clone()),
        );
        plan.join(all, first);
        let again = plan.then(Operation::AwaitReady(watched));
        plan.wait(again, Edge::After, all);
        plan.then(Operation::Report(Action::Ready, None));
    }
    for unserved in &snapshot.unserved {
        let problem = unserved.failure().unwrap_or_else(|| {
            Box::new(Problem::failure(
                "the server does not serve its kind",
                "apply its CRD first",
            ))
        });
        plan.begin(
            unserved.object.subject(),
            Vec::new(),
            Operation::Fail(problem),
        );
    }
    plan
}

impl Plan {
    /// Adds an item that only waits for an object, and returns its last node.
    fn await_ready(&mut self, watched: Watched) -> NodeId {
        let subject = watched.subject.clone();
        let accesses = vec![Access::get(&watched.target)];
        self.begin(subject, accesses, Operation::AwaitReady(Rc::new(watched)));
        self.then(Operation::Report(Action::Ready, None))
    }

    /// Adds a wait for each entry, and orders the entries by their waves and dependencies. `firsts`
    /// has the node that begins each of the snapshot's entries. Returns for each turn the barrier
    /// of its objects being ready.
    pub(super) fn add_waits(
        &mut self,
        snapshot: &Snapshot,
        firsts: &[NodeId],
    ) -> BTreeMap<usize, NodeId> {
        let order = &snapshot.order;
        let mut waits = HashMap::<ObjectKey, NodeId>::new();
        let mut waves = BTreeMap::<_, Vec<_>>::new();
        let mut turns = BTreeMap::<_, Vec<_>>::new();
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            let item = self.nodes[first].item.expect("an entry is an item");
            let watched = Watched {
                is_known_to_exist: !entry.live.is_terminating(),
                ..entry.watched()
            };
            let wait = self.add_wait(item, Rc::new(watched), self.items[item].last);
            waits.insert(entry.object.id.key(), wait);
            turns.entry(entry.turn).or_default().push(wait);
            if entry.stage > Stage::Crd {
                waves
                    .entry((entry.turn, order.wave(entry)))
                    .or_default()
                    .push((first, wait));
            }
        }
        for target in &order.outside {
            waits.insert(
                target.id().key(),
                self.await_ready(Watched::unlisted(target)),
            );
        }
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            for id in order.dependencies(entry) {
                if let Some(wait) = waits.get(&id.key()) {
                    self.wait(first, Edge::Requires, *wait);
                }
            }
        }
        let all = Vec::from_iter(waves.values().flatten().map(|(_, wait)| *wait));
        let mut earlier = self.barrier(&[]);
        for ((turn, _), members) in waves {
            for (first, _) in &members {
                self.wait(*first, Edge::Requires, earlier);
            }
            let waits = Vec::from_iter(members.into_iter().map(|(_, wait)| wait));
            earlier = self.recheck(&waits);
            turns.entry(turn).or_default().push(earlier);
        }
        let everything = self.recheck(&[all, vec![earlier]].concat());
        if let Some(mut last) = turns.last_entry() {
            last.get_mut().push(everything);
        }
        turns
            .into_iter()
            .map(|(turn, waits)| (turn, self.barrier(&waits)))
            .collect()
    }

    fn add_wait(&mut self, item: ItemId, watched: Rc<Watched>, after: NodeId) -> NodeId {
        self.nodes.push(Node {
            item: Some(item),
            operation: Operation::AwaitReady(watched),
            needs: vec![(Edge::Requires, after)],
        });
        self.nodes.len() - 1
    }

    /// Repeats the waits once all have ended, since what was ready early may have failed meanwhile.
    /// Returns the barrier of the repeats.
    fn recheck(&mut self, waits: &[NodeId]) -> NodeId {
        let mut rechecks = vec![self.barrier(waits)];
        for wait in waits {
            if let Node {
                item: Some(item),
                operation: Operation::AwaitReady(watched),
                ..
            } = &self.nodes[*wait]
            {
                rechecks.push(self.add_wait(*item, watched.clone(), rechecks[0]));
            }
        }
        self.barrier(&rechecks)
    }
}
