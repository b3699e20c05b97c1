//! What was read from the cluster before a plan is made.

pub mod autoscalers;
pub mod crd_admission;
mod entry;
pub mod implied_namespaces;
pub mod order;
pub mod prepare;
pub mod prune;
pub mod roster;
pub mod trial;
pub mod turns;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

pub use self::entry::{Entry, Live};
use self::order::Order;
use self::trial::Trial;
use crate::crd::{Definition, Revision, schema_of};
use crate::guards::deletion::Judged;
use crate::guards::upgrade::stored::Evidence;
use crate::input::applyset::ApplySet;
use crate::input::helm::Release;
use crate::input::manifest::Object;
use crate::input::resolve::{Unserved, namespaces};
use crate::model::identity::{Identity, ObjectKey};
use crate::model::kinds::Stage;
use crate::model::options::Selection;
use crate::model::problem::Problem;
use crate::model::resource::{Resource, Target};
use crate::observed::departed_crds::Departed;
use crate::observed::set_record::{Joining, Record};
use crate::observed::{LiveObject, Obstacle};

/// The input of an apply or its preview, with all that was read for it.
#[derive(Default)]
pub struct Snapshot {
    /// The objects whose kinds are served, in the order of an apply.
    pub entries: Vec<Rc<Entry>>,
    /// The objects that a flag leaves out.
    pub skipped: Vec<Object>,
    /// The objects whose kinds the server does not serve yet.
    pub unserved: Vec<Unserved>,
    /// The namespaces that objects name, and that neither the input nor the cluster has.
    pub missing_namespaces: BTreeSet<String>,
    /// What the server said to a dry run of each write, if it was asked.
    pub trials: HashMap<ObjectKey, Trial>,
    /// The live objects that are deleted, if the server refuses their change as immutable.
    pub replaced: HashMap<ObjectKey, Rc<LiveObject>>,
    /// What the garbage collector would take with them, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// The sets that the objects join, in their order. Only the first plan of a run has them.
    pub sets: Vec<Rc<Joining>>,
    /// The objects of a project's other bundles, which must outlast a prune.
    pub unselected: Vec<Object>,
    /// For `policy --prune`: the collections in which members may be.
    pub prunable: Vec<Target>,
    /// For `policy --prune`: the members that are in no namespace.
    pub cluster_scoped_members: Vec<Target>,
    /// With `--helm-release`: the CRDs that it owns and the input lacks.
    pub release: Option<(Release, Result<Vec<Departed>, Obstacle>)>,
    /// In a restore: the CRDs whose rules some of their own saved objects break, by name. Each says
    /// whether a list repeats an item.
    pub outgrown_crds: HashMap<String, bool>,
    /// The order that annotations ask for. It is empty without `--wait`.
    pub order: Order,
    /// The input's Namespaces, by name.
    namespaces: HashMap<String, Rc<Entry>>,
    /// The input's CRDs, by the name of the resource that they define.
    crds: HashMap<String, Rc<Entry>>,
}

impl Snapshot {
    /// The schema by which this resource will be stored, if the input has its CRD.
    pub fn storage_schema(&self, resource: &Resource) -> Option<Value> {
        let crd = &self.crds.get(&resource.name())?.object;
        Some(schema_of(&crd.value(), crd.defines.as_ref()?.storage()))
    }

    /// A snapshot with no entries yet.
    pub fn new(skipped: Vec<Object>, unserved: Vec<Unserved>) -> Self {
        Self {
            skipped,
            unserved,
            ..Self::default()
        }
    }

    /// A snapshot of a cluster of which only the kinds are known.
    pub fn unread(entries: Vec<Entry>, unserved: Vec<Unserved>) -> Self {
        let mut snapshot = Self::new(Vec::new(), unserved);
        for mut entry in entries {
            snapshot.link(&mut entry);
            snapshot.push(entry);
        }
        snapshot.sort_by_turn();
        snapshot
    }

    /// Puts the entries of a project in the order of its bundles.
    pub fn sort_by_turn(&mut self) {
        self.entries.sort_by_key(|entry| entry.turn);
    }

    /// The names of all that one part of the input applies, now or once its kind is served.
    pub fn ids(&self, part: &Selection) -> Vec<Identity> {
        let mut ids = Vec::new();
        for entry in &self.entries {
            if !entry.is_implied && entry.object.place.bundle == part.bundle {
                ids.push(entry.object.id.clone());
            }
        }
        for Unserved { object, .. } in &self.unserved {
            if object.place.bundle == part.bundle {
                ids.push(namespaces::placed(object, part));
            }
        }
        ids
    }

    /// Whether the run may change an object in this turn.
    pub fn changes_bundle(&self, turn: usize) -> bool {
        let may_change = |entry: &Rc<Entry>| {
            let trial = self.trials.get(&entry.object.id.key());
            !matches!(entry.live, Live::Unchanged(_))
                && !matches!(trial, Some(Trial::Passed { changes: false, .. }))
        };
        let is_late = |unserved: &Unserved| {
            unserved
                .object
                .place
                .bundle
                .as_ref()
                .is_none_or(|bundle| bundle.index == turn)
        };
        let mut entries = self.entries.iter().filter(|entry| entry.turn == turn);
        entries.any(may_change) || self.unserved.iter().any(is_late)
    }

    /// The input's CRD that defines this resource.
    pub fn crd(&self, resource: &Resource) -> Option<&Rc<Entry>> {
        self.crds.get(&resource.name())
    }

    /// Points the entry at its Namespace and its CRD, which must have been pushed. One that a later bundle
    /// writes does not count.
    pub fn link(&self, entry: &mut Entry) {
        let namespace = entry
            .target
            .namespace
            .as_ref()
            .and_then(|name| self.namespaces.get(name));
        let crd = self.crds.get(&entry.target.resource.name());
        let turn = entry.turn;
        [entry.namespace, entry.crd] =
            [namespace, crd].map(|need| need.filter(|need| need.turn <= turn).cloned());
    }

    /// Appends an entry. If it is a Namespace or a CRD, later entries can be linked to it.
    pub fn push(&mut self, entry: Entry) {
        let entry = Rc::new(entry);
        if entry.stage == Stage::Namespace {
            self.namespaces
                .insert(entry.object.id.name.clone(), entry.clone());
        } else if let Some(crd) = &entry.object.defines {
            self.crds
                .insert(format!("{}.{}", crd.plural, crd.group), entry.clone());
        }
        self.entries.push(entry);
    }
}

/// The input of a delete or a prune, with all that was read for it.
#[derive(Default)]
pub struct DeleteSnapshot {
    /// The input's objects, each with its live one. With `--applyset`, only those that are absent
    /// or unread.
    pub entries: Vec<(Entry, Result<Option<LiveObject>, Problem>)>,
    /// The objects that a flag leaves out.
    pub skipped: Vec<Object>,
    /// The objects whose kinds the server does not serve.
    pub unserved: Vec<Unserved>,
    /// What is to be deleted, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// The members that are marked to stay, and leave the set.
    pub released: Vec<LiveObject>,
    /// What becomes of the parent of each set.
    pub set_ends: Vec<SetEnd>,
}

/// What becomes of a set's parent once its members are deleted.
pub enum SetEnd {
    /// The parent stays, and is rewritten with this smaller record.
    Narrow(Rc<(ApplySet, Record)>),
    /// The parent is deleted, since no member stays.
    Delete(ApplySet, Rc<LiveObject>),
    /// The parent is left as it is, since some members stay.
    Keep(ApplySet),
    /// The set has no parent.
    Absent(ApplySet),
}

impl SetEnd {
    /// The set that it is about.
    pub fn set(&self) -> &ApplySet {
        match self {
            Self::Narrow(rest) => &rest.0,
            Self::Delete(set, _) | Self::Keep(set) | Self::Absent(set) => set,
        }
    }
}

/// A live CRD, for `migrate`.
pub struct LiveCrd {
    /// Its names and versions.
    pub definition: Definition,
    /// The revision at which it was read.
    pub revision: Revision,
    /// What its objects showed, or policy's objection to rewriting them.
    pub evidence: Result<Evidence, Problem>,
}
