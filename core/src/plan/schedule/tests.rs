//! The scheduler on random graphs, against a plain reading of each edge.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::model::action::Action;
use crate::plan::tests::{BUNDLE, entries};
use crate::testing::seeded;

const EDGES: [Edge; 4] = [Edge::Prefers, Edge::After, Edge::Requires, Edge::Guards];

/// The sort of a node, and the edge and the node of each of its needs.
type Shape = (u8, Vec<(Index, Index)>);

/// Each node needs only earlier ones.
fn graph(shapes: &[Shape]) -> Vec<Node> {
    let entry = std::rc::Rc::new(entries(&BUNDLE[..1]).remove(0));
    let node = |(id, (sort, needs)): (usize, &Shape)| {
        let operation = match sort {
            0 => Operation::Barrier,
            1 => Operation::Report(Action::Unchanged, None),
            _ => Operation::Apply(entry.clone()),
        };
        let edge = |edge: &Index| {
            if *sort == 0 {
                Edge::Requires
            } else {
                *edge.get(&EDGES)
            }
        };
        // The first node has none before it to wait for.
        let needs = if id == 0 { &[] } else { &needs[..] };
        let needs = needs
            .iter()
            .map(|(kind, need)| (edge(kind), need.index(id)))
            .collect();
        Node {
            item: None,
            operation,
            needs,
        }
    };
    shapes.iter().enumerate().map(node).collect()
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Seen {
    Waiting,
    Running(Option<Stall>),
    Succeeded,
    Failed,
}

struct Model<'a> {
    nodes: &'a [Node],
    seen: Vec<Seen>,
}

impl Model<'_> {
    /// What a node waits for, with each barrier replaced by its members.
    fn needs(&self, node: NodeId) -> Vec<(Edge, NodeId)> {
        let expand = |&(edge, need): &(Edge, NodeId)| match self.nodes[need].operation {
            Operation::Barrier => self
                .needs(need)
                .into_iter()
                .map(|(_, member)| (edge, member))
                .collect(),
            _ => vec![(edge, need)],
        };
        self.nodes[node].needs.iter().flat_map(expand).collect()
    }

    fn holds(&self, edge: Edge, need: NodeId) -> bool {
        match (edge, self.seen[need]) {
            (_, Seen::Succeeded | Seen::Failed) => false,
            (Edge::Prefers, _) => !self.is_stalled(need, &[Stall::Retried, Stall::OnOwnWebhook]),
            (Edge::Guards, _) => !self.is_stalled(need, &[Stall::OnOwnWebhook]),
            _ => true,
        }
    }

    /// A barrier counts as stalled only when all of its members that still hold are.
    fn is_stalled(&self, node: NodeId, ways: &[Stall]) -> bool {
        let members = |need: NodeId| match self.nodes[need].operation {
            Operation::Barrier => self
                .needs(need)
                .into_iter()
                .map(|(_, member)| member)
                .collect(),
            _ => vec![need],
        };
        let is_stuck_on = |&(edge, need): &(Edge, NodeId)| {
            let holders: Vec<_> = members(need)
                .into_iter()
                .filter(|member| self.holds(edge, *member))
                .collect();
            !holders.is_empty() && holders.iter().all(|holder| self.is_stalled(*holder, ways))
        };
        match self.seen[node] {
            Seen::Running(stall) => stall.is_some_and(|stall| ways.contains(&stall)),
            Seen::Waiting => self.nodes[node].needs.iter().any(is_stuck_on),
            _ => false,
        }
    }

    fn is_blocked(&self, node: NodeId) -> bool {
        let has_failed = |(edge, need): &(Edge, NodeId)| {
            matches!(edge, Edge::Requires | Edge::Guards) && self.seen[*need] == Seen::Failed
        };
        self.needs(node).iter().any(has_failed)
    }

    fn is_free(&self, node: NodeId) -> bool {
        self.needs(node)
            .into_iter()
            .all(|(edge, need)| !self.holds(edge, need))
    }

    fn all(&self, wanted: impl Fn(Seen) -> bool) -> Vec<NodeId> {
        let is_operation =
            |node: &NodeId| !matches!(self.nodes[*node].operation, Operation::Barrier);
        (0..self.nodes.len())
            .filter(is_operation)
            .filter(|node| wanted(self.seen[*node]))
            .collect()
    }

    fn in_slots(&self) -> usize {
        self.all(|seen| seen == Seen::Running(None))
            .iter()
            .filter(|node| self.nodes[**node].operation.takes_slot())
            .count()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_node_starts_exactly_when_its_edges_and_the_slots_allow(
        shapes in prop::collection::vec((0..5u8, prop::collection::vec(any::<(Index, Index)>(), 0..3)), 1..14),
        moves in prop::collection::vec((any::<Index>(), 0..6u8), 40),
        slots in 1..4usize,
    ) {
        let nodes = graph(&shapes);
        let (mut scheduler, mut model) = (Scheduler::new(&nodes, slots), Model { nodes: &nodes, seen: vec![Seen::Waiting; nodes.len()] });
        let mut moves = moves.into_iter();
        loop {
            while let Some(node) = scheduler.start() {
                prop_assert!(model.seen[node] == Seen::Waiting && model.is_free(node) && !model.is_blocked(node));
                model.seen[node] = Seen::Running(None);
                prop_assert!(model.in_slots() <= slots);
            }
            for node in model.all(|seen| seen == Seen::Waiting) {
                let lacks_slot = nodes[node].operation.takes_slot() && model.in_slots() == slots;
                prop_assert!(!model.is_blocked(node) && (lacks_slot || !model.is_free(node)), "{node} is left waiting");
            }
            let running = model.all(|seen| matches!(seen, Seen::Running(_)));
            if running.is_empty() {
                break;
            }
            let (node, what) = moves.next().map_or((running[0], 5), |(which, what)| (*which.get(&running), what));
            if let Some(stall) = [Stall::Retried, Stall::OnOwnWebhook].get(usize::from(what)) {
                scheduler.stall(node, *stall);
                if model.seen[node] != Seen::Running(Some(Stall::OnOwnWebhook)) {
                    model.seen[node] = Seen::Running(Some(*stall));
                }
                continue;
            }
            model.seen[node] = if what == 2 { Seen::Failed } else { Seen::Succeeded };
            for blocked in scheduler.finish(node, what != 2) {
                prop_assert!(blocked.cause == node && model.seen[blocked.node] == Seen::Waiting && model.is_blocked(blocked.node));
                model.seen[blocked.node] = Seen::Failed;
            }
        }
        prop_assert!(model.all(|seen| seen == Seen::Waiting).is_empty());
    }
}
