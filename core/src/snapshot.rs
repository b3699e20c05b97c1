//! What was read from the cluster before a plan is made.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api_error::ApiError;
use crate::applyset::{ApplySet, Joining, Record};
use crate::check::stored::Evidence;
use crate::check::upgrade::Upgrade;
use crate::crd::readiness::{self, Readiness};
use crate::crd::{Definition, Revision};
use crate::deletion::Judged;
use crate::fields::content;
use crate::fields::settled::{Storage, is_settled};
use crate::fields::update::{self, Update};
use crate::helm::{Departed, Release};
use crate::json::Json;
use crate::kinds::{self, Stage};
use crate::manifest::{Identity, Object, ObjectKey};
use crate::observed::{LiveObject, Obstacle};
use crate::options::{Selection, Strategy, Writing};
use crate::order::Order;
use crate::preflight::Trial;
use crate::problem::Problem;
use crate::resolve::{Unserved, namespaces};
use crate::resource::{Resource, Target};
use crate::review::digest::Reviewed;

/// For an apply or its preview.
#[derive(Default)]
pub struct Snapshot {
    /// In the order of an apply.
    pub entries: Vec<Rc<Entry>>,
    pub skipped: Vec<Object>,
    pub unserved: Vec<Unserved>,
    /// Those that objects name, and that neither the input nor the cluster has.
    pub missing_namespaces: BTreeSet<String>,
    /// What the server said to a dry run of each write, if it was asked.
    pub trials: HashMap<ObjectKey, Trial>,
    /// The live objects that are deleted, if the server refuses their change as immutable.
    pub replaced: HashMap<ObjectKey, Rc<LiveObject>>,
    /// What the garbage collector would take with them, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// For the first plan of a run with `--applyset`.
    pub joining: Option<Rc<Joining>>,
    /// For `policy --prune`: the collections in which members may be.
    pub prunable: Vec<Target>,
    /// With `--helm-release`: the CRDs that it owns and the input lacks.
    pub release: Option<(Release, Result<Vec<Departed>, Obstacle>)>,
    /// Empty without `--wait`.
    pub order: Order,
    /// The input's Namespaces, by name.
    namespaces: HashMap<String, Rc<Entry>>,
    /// The input's CRDs, by the name of the resource that they define.
    crds: HashMap<String, Rc<Entry>>,
}

impl Snapshot {
    pub fn new(skipped: Vec<Object>, unserved: Vec<Unserved>) -> Self {
        Self { skipped, unserved, ..Self::default() }
    }

    /// Of a cluster of which only the kinds are known.
    pub fn unread(entries: Vec<Entry>, unserved: Vec<Unserved>) -> Self {
        let mut snapshot = Self::new(Vec::new(), unserved);
        for mut entry in entries {
            snapshot.link(&mut entry);
            snapshot.push(entry);
        }
        snapshot
    }

    /// The names of all that the input applies, now or once its kind is served.
    pub fn ids(&self, selection: &Selection) -> Vec<Identity> {
        let later = self.unserved.iter().map(|one| namespaces::placed(&one.object.id, selection));
        self.entries
            .iter()
            .filter(|entry| !entry.is_implied)
            .map(|entry| entry.object.id.clone())
            .chain(later)
            .collect()
    }

    pub fn namespace(&self, name: &str) -> Option<&Rc<Entry>> {
        self.namespaces.get(name)
    }

    pub fn crd(&self, resource: &Resource) -> Option<&Rc<Entry>> {
        self.crds.get(&resource.name())
    }

    /// Points the entry at its Namespace and its CRD, which must have been pushed.
    pub fn link(&self, entry: &mut Entry) {
        entry.namespace = entry.target.namespace.as_ref().and_then(|name| self.namespaces.get(name)).cloned();
        entry.crd = self.crds.get(&entry.target.resource.name()).cloned();
    }

    pub fn push(&mut self, entry: Entry) {
        let entry = Rc::new(entry);
        if entry.stage == Stage::Namespace {
            self.namespaces.insert(entry.object.id.name.clone(), entry.clone());
        } else if let Some(crd) = &entry.object.defines {
            self.crds.insert(format!("{}.{}", crd.plural, crd.group), entry.clone());
        }
        self.entries.push(entry);
    }
}

/// For a delete.
#[derive(Default)]
pub struct DeleteSnapshot {
    /// The input's objects, each with its live one. With `--applyset`, only those that are absent or unread.
    pub entries: Vec<(Entry, Result<Option<LiveObject>, Problem>)>,
    pub skipped: Vec<Object>,
    pub unserved: Vec<Unserved>,
    /// What is to be deleted, and the verdict on that.
    pub deletes: Rc<Judged>,
    /// The members that are marked to stay, and leave the set.
    pub released: Vec<LiveObject>,
    pub set_end: Option<SetEnd>,
}

/// What becomes of a set's parent once its members are deleted.
pub enum SetEnd {
    /// It comes to list only this.
    Narrow(Rc<(ApplySet, Record)>),
    Delete(LiveObject),
    /// Some members stay.
    Keep(ApplySet),
    Absent(ApplySet),
}

/// A live CRD, for `migrate`.
pub struct LiveCrd {
    pub definition: Definition,
    pub revision: Revision,
    /// What its objects showed, or policy's objection to rewriting them.
    pub evidence: Result<Evidence, Problem>,
}

/// One object of the input, beside what the cluster holds for it.
#[derive(Debug)]
pub struct Entry {
    pub object: Object,
    pub target: Target,
    pub stage: Stage,
    pub live: Live,
    /// For a CRD that exists.
    pub upgrade: Option<Box<Upgrade>>,
    /// Its Namespace, if the input has that.
    pub namespace: Option<Rc<Entry>>,
    /// Its CRD, if the input has that.
    pub crd: Option<Rc<Entry>>,
    /// No manifest holds it: a flag asks for it.
    pub is_implied: bool,
    /// With `--expect-plan`.
    pub reviewed: OnceCell<Reviewed>,
}

/// What is known of one live object.
#[derive(Debug, Clone, Default)]
pub enum Live {
    #[default]
    Unread,
    Absent,
    /// A write would change nothing. The object is kept only if it will be printed.
    Settled(Option<Bytes>),
    Present(Bytes),
    Failed(ApiError),
}

impl From<Result<Option<Bytes>, ApiError>> for Live {
    fn from(answer: Result<Option<Bytes>, ApiError>) -> Self {
        answer.map_or_else(Self::Failed, |json| json.map_or(Self::Absent, Self::Present))
    }
}

impl Live {
    /// False also where that is not known.
    pub fn exists(&self) -> bool {
        matches!(self, Self::Present(_) | Self::Settled(_))
    }

    pub fn metadata(&self) -> Option<ObjectMeta> {
        let Self::Present(json) = self else { return None };
        serde_json::from_slice::<Head>(json).ok().map(|head| head.metadata)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata().is_some_and(|metadata| metadata.deletion_timestamp.is_some())
    }
}

/// An object of which only the metadata is parsed.
#[derive(Deserialize)]
pub struct Head {
    #[serde(default)]
    pub metadata: ObjectMeta,
}

impl Entry {
    pub fn new(object: Object, resource: &Rc<Resource>) -> Self {
        let (target, stage) = (resource.object(&object.id), Stage::of(&object.id));
        Self {
            object,
            target,
            stage,
            live: Live::Unread,
            upgrade: None,
            namespace: None,
            crd: None,
            is_implied: false,
            reviewed: OnceCell::new(),
        }
    }

    /// The live object, if the snapshot has it.
    pub fn live_object(&self) -> Option<LiveObject> {
        Some(LiveObject::new(&self.target.resource, self.live.metadata()?))
    }

    /// The entries that must exist before it can.
    pub fn needs(&self) -> impl Iterator<Item = &Rc<Entry>> {
        self.namespace.iter().chain(&self.crd)
    }

    /// Whether `--applyset` makes it a member. A copy from a backup is one only if it was.
    pub fn joins_set(&self) -> bool {
        !self.is_implied && !self.object.is_copy()
    }

    /// How it is written. An implied object is only ever created.
    pub fn writing<'a>(&self, writing: &'a Writing) -> Cow<'a, Writing> {
        if self.joins_set() {
            return Cow::Borrowed(writing);
        }
        let strategy = if self.is_implied { Strategy::Create } else { writing.strategy };
        Cow::Owned(Writing { strategy, set_id: None, restores: self.object.is_copy(), ..writing.clone() })
    }

    /// What counts of a live object in telling whether a write changed it.
    pub fn content(&self, live: Value, writing: &Writing) -> Value {
        content::content(live, &self.object, &self.target.resource, writing)
    }

    /// Whether writing it would change nothing in `live`. `schema` is that of a custom resource, if it is known.
    pub fn is_no_op(&self, live: &[u8], schema: Option<&Value>, writing: &Writing) -> bool {
        // An interrupted restore may have left its ownership to be handed back.
        if self.object.is_copy() {
            return false;
        }
        let Ok(live) = serde_json::from_slice(live) else { return false };
        let (id, has_status) = (&self.object.id, self.target.resource.has_status);
        if readiness::is_terminating(&live) || id.is_crd() && readiness::readiness(&live) != Readiness::Established {
            return false;
        }
        let Update { mut body, ownership } = update::prepare(self.object.value(), &live, writing);
        let storage = if kinds::is_built_in(id.group()) { Some(Storage::BuiltIn) } else { schema.map(Storage::Custom) };
        match (writing.strategy, ownership) {
            (_, Some(ownership)) => {
                storage.is_some_and(|storage| is_settled(body, &live, &ownership, has_status, storage))
            }
            (Strategy::Merge, _) => {
                if has_status {
                    body.unset(&["status"]);
                }
                let mut merged = live.clone();
                json_patch::merge(&mut merged, &body);
                merged == live
            }
            // A CRD that `create` leaves alone may serve other versions than the manifest's.
            (strategy, _) => strategy == Strategy::Create && !id.is_crd(),
        }
    }
}
