//! One object of the input, beside what the cluster holds for it.

use std::borrow::Cow;
use std::rc::Rc;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::crd_admission::CrdAdmission;
use crate::crd::readiness;
use crate::crd::readiness::Readiness;
use crate::fields::predict::{Prediction, predict};
use crate::fields::settled::{Storage, is_settled};
use crate::fields::update::Update;
use crate::fields::{content, crd_pair, update};
use crate::guards::upgrade::Upgrade;
use crate::health::Watched;
use crate::input::manifest::Object;
use crate::input::resolve::Located;
use crate::model::api_error::ApiError;
use crate::model::identity::BundleId;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::kinds::Stage;
use crate::model::metadata::Head;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::resource::{Resource, Target};
use crate::observed::LiveObject;

/// One object of the input, beside what the cluster holds for it.
#[derive(Debug)]
pub struct Entry {
    /// The manifest.
    pub object: Object,
    /// Where the object is, or will be, on the server.
    pub target: Target,
    /// When its kind is written, relative to other kinds.
    pub stage: Stage,
    /// The position of the bundle with which it is written. Without a project it is 0.
    pub turn: usize,
    /// What the cluster holds under its name.
    pub live: Live,
    /// The change to the CRD, if this is a CRD that exists.
    pub upgrade: Option<Box<Upgrade>>,
    /// Its Namespace, if the input has that.
    pub namespace: Option<Rc<Entry>>,
    /// Its CRD, if the input has that.
    pub crd: Option<Rc<Entry>>,
    /// Whether a flag asks for the object, and no manifest holds it.
    pub is_implied: bool,
    /// Whether an autoscaler of the input scales it.
    pub is_autoscaled: bool,
    /// How it judges the writes of CRDs, if it is an admission object that does and that changes.
    pub crd_admission: Option<CrdAdmission>,
    /// For a copy from a backup: what is saved in it and will not be put back.
    pub not_restored: Vec<&'static str>,
}

/// What is known of one live object.
#[derive(Debug, Clone, Default)]
pub enum Live {
    /// The object has not been read.
    #[default]
    Unread,
    /// The server has no such object.
    Absent,
    /// The object exists, and a write would change nothing. Its JSON is kept only if it will be
    /// printed.
    Unchanged(Option<Bytes>),
    /// The object exists, with this JSON.
    Present(Bytes),
    /// The read failed.
    Failed(ApiError),
}

impl From<Result<Option<Bytes>, ApiError>> for Live {
    fn from(answer: Result<Option<Bytes>, ApiError>) -> Self {
        match answer {
            Ok(Some(json)) => Self::Present(json),
            Ok(None) => Self::Absent,
            Err(error) => Self::Failed(error),
        }
    }
}

impl Live {
    /// Whether the object is known to exist.
    pub fn exists(&self) -> bool {
        matches!(self, Self::Present(_) | Self::Unchanged(_))
    }

    /// Parses the metadata of a [`Live::Present`] object. Every other state has none.
    pub fn metadata(&self) -> Option<ObjectMeta> {
        let Self::Present(json) = self else {
            return None;
        };
        serde_json::from_slice::<Head>(json)
            .ok()
            .map(|head| head.metadata)
    }

    /// Whether the object is known to have a `deletionTimestamp`.
    pub fn is_terminating(&self) -> bool {
        self.metadata()
            .is_some_and(|metadata| metadata.deletion_timestamp.is_some())
    }
}

impl Entry {
    /// Makes an entry for each resolved object, with nothing read yet.
    pub fn all(objects: Vec<Located>) -> Vec<Self> {
        objects
            .into_iter()
            .map(|Located { object, resource }| Self::new(object, &resource))
            .collect()
    }

    /// Makes the entry for an object of this resource, with nothing read yet.
    pub fn new(object: Object, resource: &Rc<Resource>) -> Self {
        let target = resource.object(&object.id);
        // A limit may be newer than the objects that are restored with it, and would refuse them.
        let is_limit = object.id.is("", "ResourceQuota") || object.id.is("", "LimitRange");
        let stage = if is_limit && object.is_from_backup() {
            Stage::Admission
        } else {
            Stage::of(&object.id)
        };
        Self {
            turn: BundleId::index_of(&object.place.bundle),
            object,
            target,
            stage,
            live: Live::Unread,
            upgrade: None,
            namespace: None,
            crd: None,
            is_implied: false,
            is_autoscaled: false,
            crd_admission: None,
            not_restored: Vec::new(),
        }
    }

    /// What a write would make of `live`, which is null for a new object. `schema` is that of a
    /// custom resource.
    pub fn predict(
        &self,
        live: &Value,
        schema: Option<&Value>,
        writing: &WriteOptions,
    ) -> Prediction {
        predict(
            &self.object,
            &self.target.resource,
            live,
            schema,
            &self.writing(writing),
        )
    }

    /// What a health check needs to know about the object.
    pub fn watched(&self) -> Watched {
        Watched {
            subject: self.object.subject(),
            bundle: self.object.place.bundle.clone(),
            crd: self.crd.as_ref().map(|crd| crd.object.clone()),
            expires: self.object.id.is("batch", "Job")
                && self.object.mentions("\"ttlSecondsAfterFinished\":"),
            ..Watched::unlisted(&self.target)
        }
    }

    /// Whether it is written at a version that its CRD serves only after this run's upgrade.
    pub fn has_new_version(&self) -> bool {
        let upgrade = self.crd.as_ref().and_then(|crd| crd.upgrade.as_ref());
        upgrade.is_some_and(|upgrade| !upgrade.before.serves(self.object.id.version()))
    }

    /// The live object, if the snapshot has it.
    pub fn live_object(&self) -> Option<LiveObject> {
        let metadata = self.live.metadata()?;
        Some(LiveObject::new(&self.target.resource, metadata))
    }

    /// The entries that must exist before it can.
    pub fn needs(&self) -> impl Iterator<Item = &Rc<Entry>> {
        self.namespace.iter().chain(&self.crd)
    }

    /// Whether it is a copy from a backup that also holds its CRD.
    pub fn is_restored_with_crd(&self) -> bool {
        self.object.is_from_backup()
            && self
                .crd
                .as_ref()
                .is_some_and(|crd| crd.object.is_from_backup())
    }

    /// Whether it can let someone do something, now or once it is written. A CRD is large, and can
    /// only by a conversion webhook.
    pub fn may_hold_privileges(&self) -> bool {
        const WEBHOOK: &str = "\"Webhook\"";
        if !self.object.id.is_crd() {
            return self.target.resource.can_hold_privileges();
        }
        let live_has_one = matches!(&self.live, Live::Present(json) | Live::Unchanged(Some(json))
            if memchr::memmem::find(json, WEBHOOK.as_bytes()).is_some());
        live_has_one || self.object.mentions(WEBHOOK)
    }

    /// Whether it is of a kind that serves a webhook, or leads to one.
    pub fn may_serve_webhook(&self) -> bool {
        let kind = self.object.id.kind.as_str();
        self.stage == Stage::Workload
            || matches!(kind, "Service" | "Secret" | "Endpoints" | "EndpointSlice")
    }

    /// Whether its write is predicted to change anything, or nothing is known of that.
    pub fn may_change(&self, writing: &WriteOptions) -> bool {
        match &self.live {
            Live::Unchanged(_) => false,
            Live::Present(json) => {
                let live: Value = serde_json::from_slice(json).unwrap_or_default();
                let after = self.predict(&live, None, writing).after;
                self.content(after, writing) != self.content(live, writing)
            }
            _ => true,
        }
    }

    /// Whether `--applyset` makes it a member. A copy from a backup is one only if it was.
    pub fn joins_set(&self) -> bool {
        !self.is_implied && !self.object.is_from_backup()
    }

    /// The run's write options, as they hold for this object. An implied object is only ever
    /// created.
    pub fn writing<'a>(&self, writing: &'a WriteOptions) -> Cow<'a, WriteOptions> {
        let bundle = self.object.place.bundle.as_ref();
        let own_set = bundle.and_then(|bundle| writing.project_sets.selected.get(&bundle.index));
        if self.joins_set() && !self.is_autoscaled && own_set.is_none() {
            return Cow::Borrowed(writing);
        }
        let strategy = if self.is_implied {
            Strategy::Create
        } else {
            writing.strategy
        };
        Cow::Owned(WriteOptions {
            strategy,
            set_id: if self.joins_set() {
                own_set.or(writing.set_id.as_ref()).cloned()
            } else {
                None
            },
            restores: self.object.is_from_backup(),
            is_autoscaled: self.is_autoscaled,
            ..writing.clone()
        })
    }

    /// What counts of a live object in telling whether a write changed it.
    pub fn content(&self, live: Value, writing: &WriteOptions) -> Value {
        content::content(live, &self.object, &self.target.resource, writing)
    }

    /// Whether writing it would change nothing in `live`. `schema` is that of a custom resource, if
    /// it is known.
    pub fn is_no_op(&self, live: &[u8], schema: Option<&Value>, writing: &WriteOptions) -> bool {
        // An interrupted restore may have left its ownership to be handed back.
        if self.object.is_from_backup() {
            return false;
        }
        let Some((manifest, live)) = self.parse_for_comparing(live) else {
            return false;
        };
        let id = &self.object.id;
        let has_status = self.target.resource.has_status;
        if readiness::is_terminating(&live)
            || id.is_crd() && readiness::readiness(&live) != Readiness::Established
        {
            return false;
        }
        let Update {
            mut body,
            ownership,
            rejection,
            ..
        } = update::prepare(manifest, &live, &self.writing(writing));
        if rejection.is_some() {
            return false;
        }
        let storage = if kinds::is_built_in(id.group()) {
            Some(Storage::BuiltIn)
        } else {
            schema.map(Storage::Custom)
        };
        match (writing.strategy, ownership) {
            (_, Some(ownership)) => storage
                .is_some_and(|storage| is_settled(body, &live, &ownership, has_status, storage)),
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

    /// Parses as much of the manifest and of `live` as it takes to compare them.
    fn parse_for_comparing(&self, live: &[u8]) -> Option<(Value, Value)> {
        if self.object.id.is_crd() {
            return crd_pair::parse_without_equal_schemas(self.object.json(), live);
        }
        Some((self.object.value(), serde_json::from_slice(live).ok()?))
    }
}
