//! The requests that write one object of the input. This is the only place where the strategies
//! differ.

use std::borrow::Cow;
use std::rc::Rc;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{MUST_BE_ABSENT, Method, Occasion, Request, Save, to_bytes};
use crate::fields::update::{self, Update};
use crate::fields::{export, simulate};
use crate::guards::{joining, stateful_set};
use crate::input::manifest::Object;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::Problem;
use crate::snapshot::{Entry, Live};

/// What a run has promised about the writes of one object. The default is that of a dry run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Safeguards {
    /// The writes take effect.
    pub is_live: bool,
    /// `--backup` saves each object before it is changed.
    pub backs_up: bool,
    /// `--expect-plan` is given.
    pub expects_plan: bool,
    /// The reviewed plan records what this object's write replaces.
    pub is_reviewed: bool,
}

/// Makes the requests for one entry.
pub struct ObjectRequests<'a> {
    entry: &'a Entry,
    /// How the entry is written.
    pub writing: Cow<'a, WriteOptions>,
    /// What is sent: the entry's manifest, unless a migration's bridge or `--validate` has changed
    /// it.
    pub manifest: Object,
    safeguards: Safeguards,
}

/// The requests that update an object.
pub struct UpdateRequests {
    /// A patch of `managedFields` that must come first, so that our earlier updates count as
    /// applies.
    pub adoption: Option<Request>,
    /// The write of the manifest.
    pub write: Request,
    /// To give once the write has succeeded.
    pub warning: Option<Problem>,
}

impl UpdateRequests {
    /// The one that is sent first.
    pub fn first(&mut self) -> &mut Request {
        self.adoption.as_mut().unwrap_or(&mut self.write)
    }
}

impl<'a> ObjectRequests<'a> {
    /// `writing` is the run's.
    pub fn new(entry: &'a Entry, writing: &'a WriteOptions, safeguards: Safeguards) -> Self {
        Self {
            entry,
            writing: entry.writing(writing),
            manifest: entry.object.clone(),
            safeguards,
        }
    }

    /// Whether a write must fail if the object has changed since it was read. A CRD is written only
    /// over the state that was judged, and any object only over the state that was reviewed or
    /// saved.
    pub fn is_conditional(&self) -> bool {
        let Safeguards {
            is_live,
            backs_up,
            is_reviewed,
            ..
        } = self.safeguards;
        is_live && (self.manifest.id.is_crd() || is_reviewed || backs_up)
    }

    /// Whether a user who may only write the object can go on. Not where what is there must be
    /// judged or saved.
    pub fn may_write_unseen(&self) -> bool {
        let Safeguards {
            backs_up,
            expects_plan,
            ..
        } = self.safeguards;
        !self.manifest.id.is_crd() && !backs_up && !expects_plan && self.writing.set_id.is_none()
    }

    /// What the guards say against a write over the live object, which is `json` and has this
    /// `metadata`.
    pub fn objection(&self, json: &Bytes, metadata: &ObjectMeta) -> Option<Problem> {
        if let Some(objection) =
            joining::objection(&self.manifest, &self.entry.target, metadata, &self.writing)
        {
            return Some(objection);
        }
        // The check of the plan has judged the object that the snapshot saw.
        let was_checked = matches!(&self.entry.live, Live::Present(seen) if seen == json);
        if was_checked || !stateful_set::needs_live(&self.manifest) {
            return None;
        }
        let live = serde_json::from_slice(json).unwrap_or_default();
        stateful_set::objection_to_update(&self.manifest, &live, &self.writing)
    }

    fn request(&self, method: Method, body: Bytes) -> Request {
        Request::new(&self.entry.target, method, body, &self.writing)
    }

    fn server_side_apply(&self) -> Method {
        Method::Apply {
            force: self.writing.forces(&self.manifest.id),
        }
    }

    /// The create of the object. Without `was_seen_absent` it could not be read, and an apply may
    /// update it.
    pub fn create(&self, was_seen_absent: bool) -> Request {
        let is_apply = self.writing.strategy == Strategy::ServerSide;
        // An apply that may meet a live object must keep the precondition of an exported manifest.
        let is_export = (was_seen_absent || !is_apply)
            && ["\"uid\":", "\"resourceVersion\":"]
                .iter()
                .any(|field| self.manifest.mentions(field))
            && export::has_precondition(&self.manifest.value());
        let mut new = self.manifest.clone();
        if is_export {
            new.edit(export::strip_server_identity);
        }
        // Someone else's object, made since the read, must not join the set unjudged.
        let joins_set = self.writing.set_id.is_some() && self.safeguards.is_live;
        if !is_apply {
            self.request(Method::Create, new.json().clone())
        } else if is_export || joins_set || self.is_conditional() {
            self.request(self.server_side_apply(), new.json_expecting(MUST_BE_ABSENT))
        } else {
            self.request(self.server_side_apply(), new.json().clone())
        }
    }

    /// The update of the live object, which is `json` and parses to `live`.
    pub fn update(&self, json: &Bytes, live: &Value) -> UpdateRequests {
        let update = update::prepare(self.manifest.value(), live, &self.writing);
        let warning = update.staying_fields(&self.manifest);
        let mut saves = Vec::new();
        if self.safeguards.backs_up {
            let is_same = simulate::result(self.writing.strategy, &update, live) == *live;
            let occasion = if is_same {
                Occasion::LikelyNoChange
            } else {
                Occasion::Change
            };
            saves.push(Save::Copy(Rc::new(live.clone()), occasion));
        }

        let Update {
            mut body,
            ownership,
        } = update;
        if self.is_conditional() {
            update::expect_version(&mut body, live);
        }
        let method = match self.writing.strategy {
            Strategy::Replace => Method::Replace,
            Strategy::Merge => Method::MergePatch,
            Strategy::ServerSide | Strategy::Create => self.server_side_apply(),
        };
        let write = self.request(method, to_bytes(&body)).wanting_object();
        let mut requests = UpdateRequests {
            adoption: None,
            write,
            warning,
        };
        if let Some(ownership) = ownership
            && ownership.needs_rewrite()
        {
            let fields = ownership
                .managed_fields(&self.writing.field_manager, &self.manifest.id.api_version);
            let metadata = json!({
                "managedFields": fields,
                "resourceVersion": live["metadata"]["resourceVersion"],
            });
            let patch = self.request(Method::MergePatch, to_bytes(&json!({"metadata": metadata})));
            requests.adoption = Some(patch.wanting_object());
        }
        requests.first().saves = saves;
        requests.first().overwrites = Some(json.clone());
        requests
    }
}

/// Whether the first write of a CRD could harm its stored objects, so that a backup must hold them
/// too. A bridge leads to their migration, and under `--allow-unsafe` any change of the versions
/// may prune them.
pub fn may_harm_instances(live: &Value, new: &Value, is_bridge: bool, allow_unsafe: bool) -> bool {
    is_bridge || allow_unsafe && live["spec"]["versions"] != new["spec"]["versions"]
}
