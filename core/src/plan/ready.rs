//! The plan of `wait --for ready`, and the waits that `--wait` adds to an apply.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Action, Edge, Node, NodeId, Operation, Plan};
use crate::access::Access;
use crate::health::Watched;
use crate::kinds::Stage;
use crate::manifest::ObjectKey;
use crate::problem::Problem;
use crate::snapshot::Snapshot;

pub fn wait(snapshot: &Snapshot) -> Plan {
    let mut plan = Plan::new("wait for", &snapshot.skipped);
    for entry in &snapshot.entries {
        plan.await_ready(Watched::of(entry));
    }
    for unserved in &snapshot.unserved {
        let never_came = || Box::new(Problem::failure("the server does not serve its kind", "apply its CRD first"));
        plan.begin(
            unserved.object.subject(),
            Vec::new(),
            Operation::Fail(unserved.failure().unwrap_or_else(never_came)),
        );
    }
    plan
}

impl Plan {
    fn await_ready(&mut self, watched: Watched) -> NodeId {
        let (subject, accesses) = (watched.subject.clone(), vec![Access::get(&watched.target)]);
        self.begin(subject, accesses, Operation::AwaitReady(Rc::new(watched)));
        self.then(Operation::Report(Action::Ready, None))
    }

    /// `firsts` has the node that begins each of the snapshot's entries.
    pub(super) fn add_waits(&mut self, snapshot: &Snapshot, firsts: &[NodeId]) {
        let order = &snapshot.order;
        let (mut waits, mut waves) = (HashMap::<ObjectKey, _>::new(), BTreeMap::<_, Vec<_>>::new());
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            let item = self.nodes[first].item.expect("an entry is an item");
            let watched = Watched { is_known_to_exist: !entry.live.is_terminating(), ..Watched::of(entry) };
            let (needs, wait) = (vec![(Edge::Requires, self.items[item].last)], self.nodes.len());
            self.nodes.push(Node { item: Some(item), operation: Operation::AwaitReady(Rc::new(watched)), needs });
            waits.insert(entry.object.id.key(), wait);
            if entry.stage > Stage::Crd {
                waves.entry(order.wave(entry)).or_default().push((first, wait));
            }
        }
        for target in &order.outside {
            waits.insert(target.id().key(), self.await_ready(Watched::unlisted(target)));
        }
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            for wait in order.dependencies(entry).iter().filter_map(|id| waits.get(&id.key())) {
                self.wait(first, Edge::Requires, *wait);
            }
        }
        let mut earlier = self.barrier(&[]);
        for members in waves.into_values() {
            for (first, _) in &members {
                self.wait(*first, Edge::Requires, earlier);
            }
            earlier = self.barrier(&Vec::from_iter(members.into_iter().map(|(_, wait)| wait)));
        }
    }
}
