//! All that a run will do, as one graph of operations. Planning does no I/O, and a plan runs only
//! once it is checked.

pub mod apply;
pub mod crds;
pub mod delete;
mod delete_order;
mod graph;
pub mod pacing;
pub mod ready;
pub mod recreate;
pub(crate) mod references;
pub mod request;
pub mod saved;
pub mod schedule;
pub mod sequence;
pub mod set;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use bytes::Bytes;

use self::saved::reviewed::{Reviewed, ReviewedDelete};
use crate::crd::Revision;
use crate::crd::upgrade::bridge::{Converter, Phase};
use crate::guards::deletion::Judged;
use crate::guards::upgrade::input_writes::InputWrites;
use crate::health::Watched;
use crate::input::applyset::ApplySet;
use crate::input::bundle::named::NamedCrd;
use crate::input::manifest::Object;
use crate::model::access::{Access, Verb};
use crate::model::action::Action;
use crate::model::identity::{BundleId, ObjectKey};
use crate::model::options::ApplyOptions;
use crate::model::problem::{Problem, Severity, Subject};
use crate::model::resource::Target;
use crate::observed::LiveObject;
use crate::observed::set_record::{Joining, Record};
use crate::snapshot::Entry;

/// The operations of one run, and the order among them.
#[derive(Default)]
pub struct Plan {
    /// What the command does to an object, as in "cannot apply".
    pub verb: &'static str,
    /// The objects, in the order of the output.
    pub items: Vec<Item>,
    /// The operations. Of those that are ready, the earlier starts first.
    pub nodes: Vec<Node>,
    /// The options of an apply. Other commands leave most at their defaults.
    pub options: ApplyOptions,
    /// What it deletes, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// With `--expect-plan`: what its writes and deletes may destroy.
    pub reviewed: Option<Allowance>,
    /// The names of the input's admission webhooks. If one is down, the rest of the plan may be
    /// what mends it.
    pub own_webhooks: HashSet<String>,
    /// The names of the admission policies that change just before the CRDs that they judge.
    pub crd_policies: Vec<String>,
}

/// What a reviewed plan allows each write and each delete to destroy.
#[derive(Default)]
pub struct Allowance {
    /// By each object of the input.
    pub writes: HashMap<ObjectKey, Reviewed>,
    /// By each object that may be deleted.
    pub deletes: HashMap<ObjectKey, ReviewedDelete>,
}

/// An index into [`Plan::items`].
pub type ItemId = usize;
/// An index into [`Plan::nodes`].
pub type NodeId = usize;

/// One object, and so one line of output. Its operations form a chain.
pub struct Item {
    /// Names the object in a message.
    pub subject: Subject,
    /// The bundle of a project that it belongs to.
    pub bundle: Option<Rc<BundleId>>,
    /// What policy must allow.
    pub accesses: Vec<Access>,
    /// The verbs among them that this run will not send, given what the cluster holds.
    pub unused: &'static [Verb],
    /// The operation that ends it.
    pub last: NodeId,
    /// Whether it has no line of output, as for the writes of a set's record.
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

/// One operation, and what it waits for.
pub struct Node {
    /// The object that it belongs to. A barrier has none.
    pub item: Option<ItemId>,
    /// What it does.
    pub operation: Operation,
    /// The nodes that it waits for, and how.
    pub needs: Vec<(Edge, NodeId)>,
}

/// How a node waits for another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Edge {
    /// It waits until the other ends, or is being retried.
    Prefers,
    /// It waits until the other ends.
    After,
    /// It waits until the other succeeds.
    Requires,
    /// It waits until the other succeeds, unless that is stuck on one of the input's own webhooks.
    Guards,
}

/// One step of a plan, which the guest carries out.
#[derive(Debug)]
pub enum Operation {
    /// Stands for all the nodes that it needs, which keeps the edges linear in the objects.
    Barrier,
    /// Reports a result that needs no request. It may come with the object to print.
    Report(Action, Option<Bytes>),
    /// Reports a result, with the CRD as the server has it then.
    ReportCrd(Action, Target),
    /// Fails the object with a problem that is known already.
    Fail(Box<Problem>),
    /// Shows what an apply of the object would do.
    Preview(Rc<Entry>),
    /// Previews an object whose kind is not served yet.
    PreviewUnserved(Box<Object>),
    /// Previews an object that would be deleted and created again.
    PreviewRecreate(Rc<Entry>),
    /// Creates or updates the object.
    Apply(Rc<Entry>),
    /// Deletes the live object, if the server still refuses its change as immutable and would take
    /// the new one.
    DeleteForRecreate(Rc<Entry>, Rc<LiveObject>),
    /// Applies the object after a fresh read, whatever the snapshot saw.
    Recreate(Rc<Entry>),
    /// Gives the fields of a copy from a backup to those who owned them.
    RestoreManagedFields(Rc<Entry>),
    /// Writes a CRD over the revision that was checked. If that has changed, the upgrade is checked
    /// anew.
    ApplyCrd(Rc<Entry>, Body),
    /// Waits until the CRD is served as it was last written.
    AwaitServed(Rc<Entry>),
    /// Waits until the CRD is served, whoever writes it.
    AwaitEstablished(Box<NamedCrd>),
    /// Waits until the object is ready. May run after the object's result is printed, and does not
    /// change that result.
    AwaitReady(Rc<Watched>),
    /// Refuses if the new schema would prune what the webhook converts to.
    CheckConverted(Rc<Entry>),
    /// Stores each of a CRD's objects anew, at the storage version.
    RewriteStored(Rc<Migration>),
    /// Cuts the CRD's `status.storedVersions` down to the storage version.
    TrimStoredVersions(Rc<Migration>),
    /// Repairs the `managedFields` that name a version which the CRD no longer has.
    RepairOwnership(Rc<Migration>),
    /// Deletes the object, only if it still has this UID. It may come with the manifest to print.
    Delete(Rc<LiveObject>, Option<Bytes>),
    /// Waits until the deleted object is gone.
    AwaitGone(Rc<LiveObject>),
    /// Writes the set's parent, so that it lists all that the input adds. The flag says whether the run
    /// changes the set, which the parent then records too.
    OpenSet(Rc<Joining>, bool),
    /// Records on the set's parent that its last run has ended well.
    CloseSet(Rc<Joining>),
    /// Fails if another release has taken the set meanwhile, and leaves the input listed.
    ConfirmSet(Rc<Joining>),
    /// Fails if the release that had the set before has pruned one of these since it was read.
    ConfirmMembers {
        /// The input's objects that existed when they were read.
        seen: Vec<Target>,
        /// Whether the parent said that a prune was due or under way.
        may_be_pruning: bool,
    },
    /// Deletes a member, if it still is one and the set is still this release's.
    Prune(Rc<LiveObject>, Rc<(ApplySet, Record)>),
    /// Shows that a member would be deleted.
    PreviewPrune(Rc<LiveObject>),
    /// Takes the set's label off an object that is marked to stay.
    LeaveSet(Rc<LiveObject>),
    /// Rewrites the set's parent to list only what remains after the prune.
    NarrowSet(Rc<(ApplySet, Record)>),
    /// Deletes the parent, unless a member of the set with this id was spared.
    DeleteSet(Rc<LiveObject>, String),
}

impl Operation {
    /// Whether it is one of the `--concurrency` that run at once. A wait holds no body in memory,
    /// and is not.
    pub fn takes_slot(&self) -> bool {
        matches!(
            self,
            Self::Preview(_)
                | Self::PreviewRecreate(_)
                | Self::PreviewPrune(_)
                | Self::Apply(_)
                | Self::ApplyCrd(..)
                | Self::Recreate(_)
                | Self::RestoreManagedFields(_)
                | Self::Delete(..)
                | Self::DeleteForRecreate(..)
                | Self::Prune(..)
                | Self::LeaveSet(..)
        )
    }
}

/// What the write of a CRD sends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Body {
    /// The CRD as the input has it.
    Manifest,
    /// An interim CRD that has both the old and the new versions, for this phase of a migration.
    Bridge(Phase),
}

/// The rewriting of one CRD's stored objects.
#[derive(Debug)]
pub struct Migration {
    /// The CRD whose objects are rewritten.
    pub crd: Target,
    /// The version at which they are to be stored.
    pub storage: String,
    /// The versions that `managedFields` may go on naming.
    pub kept_versions: Vec<String>,
    /// What converts them to that version.
    pub converter: Converter,
    /// The revision of the live CRD that the checks saw.
    pub judged: Option<Revision>,
    /// Whether clients could still store at an old version after the checks.
    pub follows_bridge: bool,
    /// The objects that the input itself writes.
    pub input_writes: Rc<InputWrites>,
}

impl Plan {
    /// Starts a plan, with a line for each object that a flag leaves out.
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
            bundle: subject.bundle(),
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
        let previous = std::mem::replace(&mut self.latest().last, node);
        let needs = vec![(Edge::Requires, previous)];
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

    /// Adds a node that succeeds once all its members have.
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

    /// Adds a member to a barrier.
    fn join(&mut self, barrier: NodeId, member: NodeId) {
        self.wait(barrier, Edge::Requires, member);
    }

    /// Makes `node` wait for `other`.
    fn wait(&mut self, node: NodeId, edge: Edge, other: NodeId) {
        self.nodes[node].needs.push((edge, other));
    }

    /// Whether no operation of the plan can change the cluster.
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
        let failed_item = &self.items[failed.item.expect("a barrier never fails")];
        let id = &failed_item.subject.id;
        let other_bundle = failed_item
            .bundle
            .as_ref()
            .filter(|bundle| Some(*bundle) != self.items[item].bundle.as_ref());
        let cause = match (&failed.operation, failed_item.need) {
            (Operation::OpenSet(..), _) => format!("the set's record on {id} could not be written"),
            (_, Need::Exists) if let Some(bundle) = other_bundle => {
                format!(
                    "it comes after the bundle {}, which is held up by {id}",
                    bundle.name
                )
            }
            (Operation::AwaitReady(_), _) => format!("it comes after {id}, which is not ready"),
            (_, Need::Exists) => format!("it needs {id}, which failed"),
            (_, Need::Migrated) => {
                format!("the migration of {id} failed, and needs the webhook that runs now")
            }
            (_, Need::Gone) => format!("{id} is not gone, and may need it"),
        };
        self.items[item]
            .subject
            .says(Severity::Failure, "is blocked")
            .cause(cause)
            .hint("mend that first, and run the command again")
    }
}
