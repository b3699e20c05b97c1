//! The operations that keep a set's record, and the order among a project's bundles.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Edge, NodeId, Operation, Plan};
use crate::input::applyset::ApplySet;
use crate::model::access::{Access, Verb};
use crate::model::action::Action;
use crate::model::identity::BundleId;
use crate::observed::set_record::Joining;
use crate::snapshot::{Entry, SetEnd, Snapshot};

/// The plan that marks the last run of these sets as complete, once objects whose kinds came late are
/// applied too.
pub fn close(sets: &[Rc<Joining>]) -> Plan {
    let mut plan = Plan::new("apply", &[]);
    for joining in sets.iter().filter(|joining| !joining.input.is_pruning) {
        plan.close_set(joining);
    }
    plan
}

impl Plan {
    /// Whether members of a set are pruned if this plan succeeds.
    pub fn precedes_prune(&self) -> bool {
        self.nodes.iter().any(|node| match &node.operation {
            Operation::OpenSet(joining, _) => joining.input.is_pruning,
            _ => false,
        })
    }

    /// Adds an item for the set's parent that has no line of output.
    fn begin_silently(&mut self, set: &ApplySet, operation: Operation) -> NodeId {
        let node = self.begin(set.subject(), vec![set.access()], operation);
        self.latest().is_silent = true;
        self.latest().bundle = set.bundle.clone();
        node
    }

    /// Adds the operations of each set, and makes each bundle wait for the one before it. `firsts` has
    /// the node that begins each of the snapshot's entries. With `--wait`, `ready` has a barrier for each
    /// turn.
    pub(super) fn add_sets(
        &mut self,
        snapshot: &Snapshot,
        firsts: &[NodeId],
        ready: &BTreeMap<usize, NodeId>,
    ) {
        let mut turns = BTreeMap::<_, Vec<_>>::new();
        // The Namespaces that are written before their own bundle's turn, by that turn.
        let mut early_namespaces = BTreeMap::<_, Vec<_>>::new();
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            turns.entry(entry.turn).or_default().push((entry, first));
            if let Some(bundle) = &entry.object.place.bundle
                && entry.turn < bundle.index
            {
                early_namespaces
                    .entry(bundle.index)
                    .or_default()
                    .push((entry, first));
            }
        }
        let mut earlier = self.barrier(&[]);
        let mut first_parent_write = None;
        for joining in &snapshot.sets {
            let turn = BundleId::index_of(&joining.set.bundle);
            let entries = turns.remove(&turn).unwrap_or_default();
            let is_change = joining.changes_parent() || snapshot.changes_bundle(turn);
            let open = self.add_parent_write(joining, is_change);
            self.order_members_after(open, joining, &entries);
            match (early_namespaces.remove(&turn), first_parent_write) {
                // No member may exist without its parent, so that is written early too.
                (Some(members), Some(first_parent_write)) => {
                    self.wait(open, Edge::Requires, first_parent_write);
                    self.order_members_after(open, joining, &members);
                }
                _ => self.wait(open, Edge::Requires, earlier),
            }
            first_parent_write.get_or_insert(open);

            let mut ends = vec![earlier, open];
            for (_, first) in &entries {
                self.wait(*first, Edge::Requires, earlier);
                let item = self.nodes[*first].item.expect("an entry is an item");
                ends.push(self.items[item].last);
            }
            ends.extend(ready.get(&turn));
            let done = self.barrier(&ends);
            let confirmed = self.confirm_set(joining, done, &entries);

            // A prune closes the set itself, and late kinds have a plan of their own.
            let mut unserved = snapshot.unserved.iter();
            let has_late_kinds =
                unserved.any(|late| late.object.place.bundle == joining.set.bundle);
            let ends_here = !joining.input.is_pruning && !has_late_kinds;
            if ends_here && (is_change || joining.was_left_incomplete()) {
                let close = self.close_set(joining);
                self.wait(close, Edge::Requires, done);
                self.wait(close, Edge::Requires, confirmed);
            }
            earlier = done;
        }
    }

    /// Adds the item that writes the parent.
    fn add_parent_write(&mut self, joining: &Rc<Joining>, is_change: bool) -> NodeId {
        let open =
            self.begin_silently(&joining.set, Operation::OpenSet(joining.clone(), is_change));
        self.latest().unused = match (is_change, &joining.parent) {
            (false, _) => &[Verb::Create, Verb::Patch],
            (true, Some(_)) => &[Verb::Create],
            (true, None) => &[],
        };
        open
    }

    /// Puts the write of the parent before those of the entries, but for that of its own Namespace.
    fn order_members_after(
        &mut self,
        open: NodeId,
        joining: &Joining,
        entries: &[(&Rc<Entry>, NodeId)],
    ) {
        for &(entry, first) in entries {
            let id = &entry.object.id;
            // A new parent cannot be created before its Namespace.
            if joining.parent.is_none() && id.is_namespace() && id.name == joining.set.namespace() {
                self.wait(open, Edge::Requires, first);
            } else {
                self.wait(first, Edge::Requires, open);
            }
        }
    }

    /// Adds to the latest item the checks that no other run has interfered, and returns the last.
    fn confirm_set(
        &mut self,
        joining: &Rc<Joining>,
        done: NodeId,
        entries: &[(&Rc<Entry>, NodeId)],
    ) -> NodeId {
        let confirm = self.then(Operation::ConfirmSet(joining.clone()));
        self.wait(confirm, Edge::After, done);
        if let Some(parent) = &joining.parent
            && parent.record.release != joining.input.release
        {
            let should_stay = |entry: &&Rc<Entry>| {
                let exists = entry.live.exists() && !entry.live.is_terminating();
                exists && !entry.is_implied && !entry.watched().expires
            };
            let staying = entries.iter().map(|(entry, _)| *entry).filter(should_stay);
            self.then(Operation::ConfirmMembers {
                seen: staying.map(|entry| entry.target.clone()).collect(),
                may_be_pruning: parent.record.is_pruning,
            });
        }
        self.latest().last
    }

    fn close_set(&mut self, joining: &Rc<Joining>) -> NodeId {
        let close = self.begin_silently(&joining.set, Operation::CloseSet(joining.clone()));
        self.latest().unused = &[Verb::Create];
        close
    }

    /// Adds the item that narrows, deletes or keeps the set's parent. `deleted` is the barrier of
    /// all deletes.
    pub(super) fn end_set(&mut self, end: &SetEnd, deleted: NodeId) {
        let set = end.set();
        let node = match end {
            SetEnd::Narrow(rest) => {
                let node = self.begin_silently(set, Operation::NarrowSet(rest.clone()));
                self.latest().unused = &[Verb::Create];
                node
            }
            SetEnd::Delete(_, parent) => {
                let operation = Operation::DeleteSet(parent.clone(), set.id.clone());
                self.begin(
                    set.subject(),
                    vec![Access::delete(&parent.target)],
                    operation,
                )
            }
            SetEnd::Keep(_) => self.begin(
                set.subject(),
                Vec::new(),
                Operation::Report(Action::Skipped, None),
            ),
            SetEnd::Absent(_) => self.begin(
                set.subject(),
                Vec::new(),
                Operation::Report(Action::Absent, None),
            ),
        };
        self.latest().bundle = set.bundle.clone();
        self.wait(node, Edge::Requires, deleted);
    }
}
