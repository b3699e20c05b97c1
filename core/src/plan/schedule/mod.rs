//! Says which of a plan's operations may start. Every command runs on this, and it knows neither
//! time nor I/O.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{Edge, Node, NodeId, Operation};

/// How firmly a node holds back those that wait for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hold {
    Ended,
    OnOwnWebhook,
    Retried,
    Active,
}

impl Hold {
    const ALL: [Self; 4] = [Self::Ended, Self::OnOwnWebhook, Self::Retried, Self::Active];

    /// Whether a node in this state holds back one that waits for it by `edge`.
    fn holds(self, edge: Edge) -> bool {
        match edge {
            Edge::Prefers => self == Self::Active,
            Edge::Guards => self >= Self::Retried,
            Edge::After | Edge::Requires => self > Self::Ended,
        }
    }
}

/// Why a running operation makes no progress.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stall {
    /// Its request failed, and is being retried.
    Retried,
    /// One of the input's own admission webhooks is down.
    OnOwnWebhook,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    Running(Option<Stall>),
    Ended,
}

struct State {
    phase: Phase,
    /// What its dependents have counted it as.
    hold: Hold,
    /// How many of its needs hold it, by their [`Hold`].
    held_by: [usize; 4],
    has_failed: bool,
    dependents: Vec<(Edge, NodeId)>,
}

/// A node that will never start, since `cause` failed.
#[derive(Debug, PartialEq)]
pub struct Blocked {
    /// The node that is blocked.
    pub node: NodeId,
    /// The node that failed.
    pub cause: NodeId,
}

/// Hands out a plan's nodes as their needs are met, and limits how many run at once.
pub struct Scheduler<'a> {
    nodes: &'a [Node],
    states: Vec<State>,
    /// The nodes that may start: first those that need no slot, then those that need one.
    ready: [BTreeSet<NodeId>; 2],
    /// The nodes that run in a slot. One that stalls gives its slot up.
    in_slots: BTreeSet<NodeId>,
    slots: usize,
}

impl<'a> Scheduler<'a> {
    /// A scheduler with nothing started. `slots` is how many operations that take a slot may run at
    /// once.
    pub fn new(nodes: &'a [Node], slots: usize) -> Self {
        let state = |node: &Node| State {
            phase: Phase::Waiting,
            hold: Hold::Active,
            held_by: [0, 0, 0, node.needs.len()],
            has_failed: false,
            dependents: Vec::new(),
        };
        let mut states: Vec<_> = nodes.iter().map(state).collect();
        for (id, node) in nodes.iter().enumerate() {
            for (edge, need) in &node.needs {
                states[*need].dependents.push((*edge, id));
            }
        }
        let mut scheduler = Self {
            nodes,
            states,
            ready: Default::default(),
            in_slots: BTreeSet::new(),
            slots,
        };
        scheduler.propagate((0..nodes.len()).collect());
        scheduler
    }

    /// The next operation that may start, which then counts as running.
    pub fn start(&mut self) -> Option<NodeId> {
        let [slotless, slotted] = &mut self.ready;
        let node = if let Some(node) = slotless.pop_first() {
            node
        } else if self.in_slots.len() < self.slots {
            let node = slotted.pop_first()?;
            self.in_slots.insert(node);
            node
        } else {
            return None;
        };
        self.states[node].phase = Phase::Running(None);
        Some(node)
    }

    /// Records that a running node makes no progress. It gives up its slot, and nodes that wait for
    /// it only weakly may start.
    pub fn stall(&mut self, node: NodeId, stall: Stall) {
        if let Phase::Running(None | Some(Stall::Retried)) = self.states[node].phase {
            self.states[node].phase = Phase::Running(Some(stall));
            self.in_slots.remove(&node);
            self.propagate(vec![node]);
        }
    }

    /// Stalls every node that has a slot. It is for when nothing has ended for a long while: a
    /// request that hangs counts as one that is retried.
    pub fn stall_all_in_slots(&mut self) {
        for node in self.in_slots.clone() {
            self.stall(node, Stall::Retried);
        }
    }

    /// Ends a node. If it failed, returns the nodes that will never start because of that.
    pub fn finish(&mut self, node: NodeId, succeeded: bool) -> Vec<Blocked> {
        self.states[node].phase = Phase::Ended;
        self.in_slots.remove(&node);
        let blocked = if succeeded {
            Vec::new()
        } else {
            self.block_dependents(node)
        };
        let mut ended: Vec<_> = blocked.iter().map(|blocked| blocked.node).collect();
        ended.push(node);
        self.propagate(ended);
        blocked
    }

    fn is_barrier(&self, node: NodeId) -> bool {
        matches!(self.nodes[node].operation, Operation::Barrier)
    }

    fn block_dependents(&mut self, cause: NodeId) -> Vec<Blocked> {
        let mut blocked = Vec::new();
        let mut failed = vec![cause];
        while let Some(node) = failed.pop() {
            for (edge, dependent) in self.states[node].dependents.clone() {
                let is_barrier = self.is_barrier(dependent);
                let state = &mut self.states[dependent];
                if matches!(edge, Edge::Requires | Edge::Guards)
                    && state.phase == Phase::Waiting
                    && !state.has_failed
                {
                    state.has_failed = true;
                    failed.push(dependent);
                    // A barrier passes a failure on at once, and still stands for its other
                    // members.
                    if !is_barrier {
                        state.phase = Phase::Ended;
                        blocked.push(Blocked {
                            node: dependent,
                            cause,
                        });
                    }
                }
            }
        }
        blocked.sort_by_key(|blocked| blocked.node);
        blocked
    }

    fn hold_of(&self, node: NodeId) -> Hold {
        let State { phase, held_by, .. } = &self.states[node];
        let mut holders = Hold::ALL
            .into_iter()
            .filter(|hold| held_by[*hold as usize] > 0);
        match phase {
            _ if self.is_barrier(node) => holders.next_back().unwrap_or(Hold::Ended),
            // What waits for a stalled node is stalled alike, but only until that one ends.
            Phase::Waiting => holders.next().unwrap_or(Hold::Active),
            Phase::Running(None) => Hold::Active,
            Phase::Running(Some(Stall::Retried)) => Hold::Retried,
            Phase::Running(Some(Stall::OnOwnWebhook)) => Hold::OnOwnWebhook,
            Phase::Ended => Hold::Ended,
        }
    }

    /// Passes on what has changed about these nodes.
    fn propagate(&mut self, mut changed: Vec<NodeId>) {
        while let Some(node) = changed.pop() {
            let is_barrier = self.is_barrier(node);
            let new = self.hold_of(node);
            let state = &mut self.states[node];
            let ready = &mut self.ready[usize::from(self.nodes[node].operation.takes_slot())];
            if !is_barrier && state.phase == Phase::Waiting && state.held_by == [0; 4] {
                ready.insert(node);
            } else {
                ready.remove(&node);
            }
            let old = std::mem::replace(&mut state.hold, new);
            if old == new {
                continue;
            }
            for (edge, dependent) in state.dependents.clone() {
                let held_by = &mut self.states[dependent].held_by;
                held_by[old as usize] -= usize::from(old.holds(edge));
                held_by[new as usize] += usize::from(new.holds(edge));
                changed.push(dependent);
            }
        }
    }
}
