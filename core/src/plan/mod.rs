//! All that a run will do, as one graph of operations. Planning does no I/O, and a plan runs only once it is checked.

pub mod apply;
pub mod crds;
pub mod delete;
mod delete_order;
pub mod digest;
mod graph;
pub mod pacing;
pub mod ready;
pub mod recreate;
pub(crate) mod references;
pub mod request;
pub mod schedule;
pub mod sequence;
mod set;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use bytes::Bytes;

use self::digest::Reviewed;
use crate::crd::Revision;
use crate::crd::upgrade::bridge::{Converter, Phase};
use crate::guards::deletion::Judged;
use crate::health::Watched;
use crate::input::applyset::ApplySet;
use crate::input::bundle::named::NamedCrd;
use crate::input::manifest::Object;
use crate::model::access::{Access, Verb};
use crate::model::action::Action;
use crate::model::identity::ObjectKey;
use crate::model::options::ApplyOptions;
use crate::model::problem::{Problem, Severity, Subject};
use crate::model::resource::Target;
use crate::observed::LiveObject;
use crate::observed::set_record::{Joining, Record};
use crate::snapshot::Entry;

#[derive(Default)]
pub struct Plan {
    /// What the command does to an object, as in "cannot apply".
    pub verb: &'static str,
    /// In the order of the output.
    pub items: Vec<Item>,
    /// Of those that are ready, the earlier starts first.
    pub nodes: Vec<Node>,
    pub options: ApplyOptions,
    /// What it deletes, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// With `--expect-plan`: what the write of each object was seen to destroy.
    pub reviewed: HashMap<ObjectKey, Reviewed>,
    /// The names of the input's admission webhooks. If one is down, the rest of the plan may be what mends it.
    pub own_webhooks: HashSet<String>,
}

pub type ItemId = usize;
pub type NodeId = usize;

/// One object, and so one line of output. Its operations form a chain.
pub struct Item {
    pub subject: Subject,
    /// What policy must allow.
    pub accesses: Vec<Access>,
    /// The verbs among them that this run will not send, given what the cluster holds.
    pub unused: &'static [Verb],
    /// The operation that ends it.
    pub last: NodeId,
    /// It has no line of output: it is the keeping of a set's record.
    pub is_silent: bool,
    need: Need,
}

/// Why other objects cannot go on when this one fails.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Exists,
    /// Its stored objects depend on the webhook that the others would replace.
    Migrated,
    Gone,
}

pub struct Node {
    /// None for a barrier.
    pub item: Option<ItemId>,
    pub operation: Operation,
    pub needs: Vec<(Edge, NodeId)>,
}

/// How a node waits for another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edge {
    /// Until that one ends, or is being retried.
    Prefers,
    /// Until that one ends.
    After,
    /// Until that one succeeds.
    Requires,
    /// The same, unless that one is stuck on one of the input's own webhooks.
    Guards,
}

#[derive(Debug)]
pub enum Operation {
    /// Stands for all the nodes that it needs, which keeps the edges linear in the objects.
    Barrier,
    /// Nothing needs doing. It may come with the object to print.
    Report(Action, Option<Bytes>),
    /// The same, with the CRD as the server has it then.
    ReportCrd(Action, Target),
    Fail(Box<Problem>),
    Preview(Rc<Entry>),
    /// Of an object whose kind is not served yet.
    PreviewUnserved(Box<Object>),
    /// Of an object that would be deleted and created again.
    PreviewRecreate(Rc<Entry>),
    Apply(Rc<Entry>),
    /// Deletes the live object, if the server still refuses its change as immutable and would take the new one.
    DeleteForRecreate(Rc<Entry>, Rc<LiveObject>),
    /// An apply that reads first, whatever the snapshot saw.
    Recreate(Rc<Entry>),
    /// Gives the fields of a copy from a backup to those who owned them.
    RestoreManagedFields(Rc<Entry>),
    /// Goes over the revision that was judged, or is judged anew.
    ApplyCrd(Rc<Entry>, Body),
    /// Until the CRD is served as it was last written.
    AwaitServed(Rc<Entry>),
    /// Until the CRD is served, whoever writes it.
    AwaitEstablished(Box<NamedCrd>),
    /// Until the object is ready. It may follow the end of its item, whose word it then leaves alone.
    AwaitReady(Rc<Watched>),
    /// Refuses if the new schema would prune what the webhook converts to.
    CheckConverted(Rc<Entry>),
    RewriteStored(Rc<Migration>),
    TrimStoredVersions(Rc<Migration>),
    RepairOwnership(Rc<Migration>),
    /// Of the object with this UID only. It may come with the manifest to print.
    Delete(Rc<LiveObject>, Option<Bytes>),
    AwaitGone(Rc<LiveObject>),
    /// Has the parent list all that the input adds.
    OpenSet(Rc<Joining>),
    /// Fails if another release has taken the set meanwhile, and leaves the input listed.
    ConfirmSet(Rc<Joining>),
    /// Fails if the release that had the set before has pruned one of these since it was read.
    ConfirmMembers {
        seen: Vec<Target>,
        may_be_pruning: bool,
    },
    /// Deletes a member, if it still is one and the set is still this release's.
    Prune(Rc<LiveObject>, Rc<(ApplySet, Record)>),
    PreviewPrune(Rc<LiveObject>),
    /// Takes the set's label off an object that is marked to stay.
    LeaveSet(Rc<LiveObject>),
    NarrowSet(Rc<(ApplySet, Record)>),
    /// Deletes the parent, unless a member was spared.
    DeleteSet(Rc<LiveObject>),
}

impl Operation {
    /// Whether it is one of the `--concurrency` that run at once. A wait holds no body in memory, and is not.
    pub fn takes_slot(&self) -> bool {
        use Operation::{
            Apply, ApplyCrd, Delete, DeleteForRecreate, LeaveSet, Preview, PreviewPrune,
            PreviewRecreate, Prune, Recreate, RestoreManagedFields,
        };
        matches!(
            self,
            Preview(_)
                | PreviewRecreate(_)
                | Apply(_)
                | Recreate(_)
                | ApplyCrd(..)
                | DeleteForRecreate(..)
                | Delete(..)
        ) || matches!(
            self,
            Prune(..) | PreviewPrune(_) | LeaveSet(..) | RestoreManagedFields(_)
        )
    }
}

/// What the write of a CRD sends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Body {
    Manifest,
    Bridge(Phase),
}

/// The rewriting of one CRD's stored objects.
#[derive(Debug)]
pub struct Migration {
    pub crd: Target,
    pub storage: String,
    /// The versions that `managedFields` may go on naming.
    pub kept_versions: Vec<String>,
    pub converter: Converter,
    /// The revision of the live CRD that the checks saw.
    pub judged: Option<Revision>,
    /// Whether clients could still store at an old version after the checks.
    pub follows_bridge: bool,
}

impl Plan {
    /// Begins with a line for each object that a flag leaves out.
    fn new(verb: &'static str, skipped: &[Object]) -> Self {
        let mut plan = Self {
            verb,
            ..Self::default()
        };
        for object in skipped {
            plan.begin(
                object.subject(),
                Vec::new(),
                Operation::Report(Action::Skipped, None),
            );
        }
        plan
    }

    /// Adds an item, and returns its first node.
    fn begin(&mut self, subject: Subject, accesses: Vec<Access>, operation: Operation) -> NodeId {
        let node = self.nodes.len();
        self.nodes.push(Node {
            item: Some(self.items.len()),
            operation,
            needs: Vec::new(),
        });
        self.items.push(Item {
            subject,
            accesses,
            unused: &[],
            last: node,
            is_silent: false,
            need: Need::Exists,
        });
        node
    }

    /// Adds an operation to the latest item.
    fn then(&mut self, operation: Operation) -> NodeId {
        let node = self.nodes.len();
        let needs = vec![(
            Edge::Requires,
            std::mem::replace(&mut self.latest().last, node),
        )];
        self.nodes.push(Node {
            item: Some(self.items.len() - 1),
            operation,
            needs,
        });
        node
    }

    fn latest(&mut self) -> &mut Item {
        self.items.last_mut().expect("an item was begun")
    }

    fn barrier(&mut self, members: &[NodeId]) -> NodeId {
        let needs = members
            .iter()
            .map(|member| (Edge::Requires, *member))
            .collect();
        self.nodes.push(Node {
            item: None,
            operation: Operation::Barrier,
            needs,
        });
        self.nodes.len() - 1
    }

    fn join(&mut self, barrier: NodeId, member: NodeId) {
        self.wait(barrier, Edge::Requires, member);
    }

    fn wait(&mut self, node: NodeId, edge: Edge, other: NodeId) {
        self.nodes[node].needs.push((edge, other));
    }

    pub fn only_previews(&self) -> bool {
        use Operation::{
            Barrier, Fail, Preview, PreviewPrune, PreviewRecreate, PreviewUnserved, Report,
        };
        let is_harmless = |node: &Node| {
            matches!(
                node.operation,
                Barrier
                    | Report(..)
                    | Fail(_)
                    | Preview(_)
                    | PreviewRecreate(_)
                    | PreviewPrune(_)
                    | PreviewUnserved(_)
            )
        };
        self.nodes.iter().all(is_harmless)
    }

    /// Says why `item` was not tried after the node `failed` had failed.
    pub fn blocked(&self, item: ItemId, failed: NodeId) -> Problem {
        let failed = &self.nodes[failed];
        let Item {
            subject: Subject { id, .. },
            need,
            ..
        } = &self.items[failed.item.expect("a barrier never fails")];
        let problem = self.items[item]
            .subject
            .says(Severity::Failure, "is blocked");
        match need {
            _ if matches!(failed.operation, Operation::OpenSet(_)) => problem
                .cause(format!("the set's record on {id} could not be written"))
                .hint("mend that first, and run the command again"),
            _ if matches!(failed.operation, Operation::AwaitReady(_)) => problem
                .cause(format!("it comes after {id}, which is not ready"))
                .hint("mend that first, and run the command again"),
            Need::Exists => problem
                .cause(format!("it needs {id}, which failed"))
                .hint("mend that first, and run the command again"),
            Need::Migrated => problem
                .cause(format!(
                    "the migration of {id} failed, and needs the webhook that runs now"
                ))
                .hint("mend that first, and run the command again"),
            Need::Gone => problem
                .cause(format!("{id} is not gone, and may need it"))
                .hint("mend that first, and run the command again"),
        }
    }
}
