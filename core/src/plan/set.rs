//! The operations that keep a set's record.

use std::rc::Rc;

use super::{Edge, NodeId, Operation, Plan};
use crate::input::applyset::ApplySet;
use crate::model::access::{Access, Verb};
use crate::model::action::Action;
use crate::model::problem::Subject;
use crate::observed::set_record::Joining;
use crate::snapshot::{Entry, SetEnd, Snapshot};

impl Plan {
    /// Adds an item for the set's parent that has no line of output.
    fn begin_silently(&mut self, set: &ApplySet, operation: Operation) -> NodeId {
        let node = self.begin(set.subject(), vec![set.access()], operation);
        self.latest().is_silent = true;
        node
    }

    /// Puts the write of the parent before every other, but for that of its own Namespace.
    pub(super) fn open_set(
        &mut self,
        snapshot: &Snapshot,
        joining: &Rc<Joining>,
        firsts: &[NodeId],
    ) {
        let earlier = Vec::from_iter(0..self.nodes.len());
        let open = self.begin_silently(&joining.set, Operation::OpenSet(joining.clone()));
        self.latest().unused = match (joining.changes_parent(), &joining.parent) {
            (false, _) => &[Verb::Create, Verb::Patch],
            (true, Some(_)) => &[Verb::Create],
            (true, None) => &[],
        };
        // A new parent cannot be created before its Namespace.
        let parent_namespace = match joining.parent {
            Some(_) => None,
            None => snapshot.namespace(joining.set.namespace()),
        };
        for (entry, &first) in snapshot.entries.iter().zip(firsts) {
            if parent_namespace.is_some_and(|namespace| Rc::ptr_eq(namespace, entry)) {
                self.wait(open, Edge::Requires, first);
            } else {
                self.wait(first, Edge::Requires, open);
            }
        }
        let all = self.barrier(&earlier);
        let confirm = self.then(Operation::ConfirmSet(joining.clone()));
        self.wait(confirm, Edge::After, all);
        if let Some(parent) = &joining.parent
            && parent.record.release != joining.input.release
        {
            let should_stay = |entry: &&Rc<Entry>| {
                let exists = entry.live.exists() && !entry.live.is_terminating();
                exists && !entry.is_implied && !entry.watched().expires
            };
            let seen = snapshot
                .entries
                .iter()
                .filter(should_stay)
                .map(|entry| entry.target.clone())
                .collect();
            self.then(Operation::ConfirmMembers {
                seen,
                may_be_pruning: parent.record.is_pruning,
            });
        }
    }

    /// Adds the item that narrows, deletes or keeps the set's parent. `deleted` is the barrier of
    /// all deletes.
    pub(super) fn end_set(&mut self, end: &SetEnd, deleted: NodeId) {
        let node = match end {
            SetEnd::Narrow(rest) => {
                let node = self.begin_silently(&rest.0, Operation::NarrowSet(rest.clone()));
                self.latest().unused = &[Verb::Create];
                node
            }
            SetEnd::Delete(parent) => {
                let subject = Subject {
                    id: parent.target.id(),
                    place: None,
                };
                self.begin(
                    subject,
                    vec![Access::delete(&parent.target)],
                    Operation::DeleteSet(Rc::new(parent.clone())),
                )
            }
            SetEnd::Keep(set) => self.begin(
                set.subject(),
                Vec::new(),
                Operation::Report(Action::Skipped, None),
            ),
            SetEnd::Absent(set) => self.begin(
                set.subject(),
                Vec::new(),
                Operation::Report(Action::Absent, None),
            ),
        };
        self.wait(node, Edge::Requires, deleted);
    }
}
