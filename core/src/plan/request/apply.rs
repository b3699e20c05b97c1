//! The requests that write one object of the input. This is the only place where the strategies
//! differ.

use std::borrow::Cow;
use std::rc::Rc;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{MUST_BE_ABSENT, Method, Occasion, Request, Save, to_bytes};
use crate::fields::ownership::Ownership;
use crate::fields::update::{self, Update};
use crate::fields::{export, last_applied, simulate};
use crate::guards::{joining, stateful_set};
use crate::input::manifest::Object;
use crate::model::annotations::PART_OF;
use crate::model::api_error::ApiError;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::Problem;
use crate::snapshot::{Entry, Live};

/// What a run has promised about the writes of one object.
#[derive(Debug, Clone, Copy, Default)]
pub struct Safeguards {
    /// The writes take effect.
    pub is_live: bool,
    /// `--backup` saves each object before it is changed.
    pub backs_up: bool,
    /// `--expect-plan` allows a write to replace only what was reviewed.
    pub expects_plan: bool,
}

impl Safeguards {
    /// A dry run changes nothing, and so needs none.
    pub const DRY_RUN: Self = Self {
        is_live: false,
        backs_up: false,
        expects_plan: false,
    };
}

/// Makes the requests for one entry.
pub struct ObjectRequests<'a> {
    entry: &'a Entry,
    /// How the entry is written.
    pub writing: Cow<'a, WriteOptions>,
    /// What is sent: the entry's manifest, unless a migration's bridge or `--validate` has changed
    /// it.
    pub manifest: Object,
    /// What a backup must hold beside the object itself, such as a CRD's instances.
    pub other_saves: Vec<Save>,
    /// Whether a create and a merge patch stand in for a server-side apply, which cannot take a
    /// list with a repeated key.
    pub avoids_apply: bool,
    /// Whether the live object is as an earlier step of this run wrote it, which nobody could review.
    pub follows_own_write: bool,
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
    /// Whether `write` fails if the object has changed since it was read.
    pub is_conditional: bool,
}

impl<'a> ObjectRequests<'a> {
    /// `writing` is the run's.
    pub fn new(entry: &'a Entry, writing: &'a WriteOptions, safeguards: Safeguards) -> Self {
        Self {
            entry,
            writing: entry.writing(writing),
            manifest: entry.object.clone(),
            other_saves: Vec::new(),
            avoids_apply: false,
            follows_own_write: false,
            safeguards,
        }
    }

    /// Whether a write must fail if the object has changed since it was read: because a guard has
    /// judged that state, or because it was reviewed or saved.
    fn must_be_as_read(&self) -> bool {
        let Safeguards {
            is_live,
            backs_up,
            expects_plan,
        } = self.safeguards;
        let is_guarded = self.manifest.id.is_crd() || stateful_set::needs_live(&self.manifest);
        is_live && (is_guarded || expects_plan || backs_up)
    }

    /// Whether the write makes a member of an object that is none yet. `live` is null for a new one.
    /// The guard of a set has judged that very object, and not one that replaces it meanwhile.
    fn joins_set(&self, live: &Value) -> bool {
        let set = self.writing.set_id.as_deref();
        self.safeguards.is_live && set.is_some() && Metadata::of(live).label(PART_OF) != set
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

    /// The create of an object that was seen to be absent.
    pub fn create(&self) -> Request {
        let mut new = self.manifest.clone();
        let is_exported = export::is_exported(&new);
        if is_exported {
            new.edit(export::strip_server_identity);
        }
        if self.writing.strategy != Strategy::ServerSide || self.avoids_apply {
            self.request(Method::Create, new.json().clone())
        } else if is_exported || self.joins_set(&Value::Null) || self.must_be_as_read() {
            self.request(self.server_side_apply(), new.json_expecting(MUST_BE_ABSENT))
        } else {
            self.request(self.server_side_apply(), new.json().clone())
        }
    }

    /// The write of an object that could not be read. An apply may meet a live one, so it keeps the
    /// precondition of an exported manifest.
    pub fn write_unseen(&self) -> Request {
        if self.writing.strategy == Strategy::ServerSide {
            self.request(self.server_side_apply(), self.manifest.json().clone())
        } else {
            self.create()
        }
    }

    /// The update of the live object, which is `json` and parses to `live`. Fails where the server
    /// would accept the change and not make it.
    pub fn update(&self, json: &Bytes, live: &Value) -> Result<UpdateRequests, ApiError> {
        let update = update::prepare(self.manifest.value(), live, &self.writing);
        if let Some(error) = update.rejection {
            return Err(error);
        }
        let warning = update.staying_fields(&self.manifest);
        let saves = self.saves(&update, live);
        let is_conditional = self.must_be_as_read()
            || self.joins_set(live)
            || self.safeguards.is_live && (update.depends_on_live || self.avoids_apply);

        let Update {
            mut body,
            ownership,
            ..
        } = update;
        let mut adoption = None;
        let method = match (self.writing.strategy, &ownership) {
            (Strategy::Replace, _) => Method::Replace,
            (_, Some(ownership)) if self.avoids_apply => {
                body = simulate::apply_as_merge_patch(&body, live, ownership);
                Method::MergePatch
            }
            (_, Some(ownership)) => {
                adoption = self.adoption(ownership, live);
                self.server_side_apply()
            }
            (_, None) => Method::MergePatch,
        };
        if is_conditional {
            update::expect_version(&mut body, live);
        }
        let mut write = self.request(method, to_bytes(&body)).wanting_object();
        let first = adoption.as_mut().unwrap_or(&mut write);
        first.saves = saves;
        if !self.follows_own_write {
            first.overwrites = Some(json.clone());
        }
        Ok(UpdateRequests {
            adoption,
            write,
            warning,
            is_conditional,
        })
    }

    /// The write that follows an adoption, over the object that the adoption has returned. Only
    /// `managedFields` have changed, so there is nothing more to save or to review.
    pub fn write_after_adoption(&self, json: &Bytes, adopted: &Value) -> Result<Request, ApiError> {
        let write = self.update(json, adopted)?.write;
        Ok(Request {
            saves: Vec::new(),
            overwrites: None,
            ..write
        })
    }

    /// The patch that mends the annotation of `--save-config`, if a write has spoilt it. The server
    /// copies the whole body of an apply there, and our precondition would fail a client-side apply.
    pub fn mend_last_applied(&self, written: &[u8]) -> Option<Request> {
        if !self.writing.save_config || !self.safeguards.is_live {
            return None;
        }
        let written: Value = serde_json::from_slice(written).ok()?;
        let mut recorded: Value =
            serde_json::from_str(written.at(last_applied::PATH).text()).ok()?;
        recorded.unset(&["metadata", "resourceVersion"])?;
        let mut body = json!({});
        body.set(last_applied::PATH, format!("{recorded}\n").into());
        Some(
            self.request(Method::MergePatch, to_bytes(&body))
                .wanting_object(),
        )
    }

    fn saves(&self, update: &Update, live: &Value) -> Vec<Save> {
        if !self.safeguards.backs_up {
            return Vec::new();
        }
        let is_same = simulate::result(self.writing.strategy, update, live) == *live;
        let occasion = if is_same {
            Occasion::LikelyNoChange
        } else {
            Occasion::Change
        };
        let mut saves = self.other_saves.clone();
        saves.push(Save::AsRead(Rc::new(live.clone()), occasion));
        saves
    }

    fn adoption(&self, ownership: &Ownership, live: &Value) -> Option<Request> {
        if !ownership.needs_rewrite() {
            return None;
        }
        let manager = &self.writing.field_manager;
        let metadata = json!({
            "managedFields": ownership.managed_fields(manager, &self.manifest.id.api_version),
            "resourceVersion": Metadata::of(live).resource_version(),
        });
        let patch = self.request(Method::MergePatch, to_bytes(&json!({"metadata": metadata})));
        Some(patch.wanting_object())
    }
}

/// Whether the first write of a CRD could harm its stored objects, so that a backup must hold them
/// too. A migration rewrites them all. Where a loss is allowed, any change of the versions may
/// prune them.
pub fn may_harm_instances(live: &Value, new: &Value, migrates: bool, allows_loss: bool) -> bool {
    let changes_versions = live["spec"]["versions"] != new["spec"]["versions"];
    migrates || (allows_loss && changes_versions)
}
