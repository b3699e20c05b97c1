//! Writes one object of the input, or tries that as a dry run. If someone else changes the object
//! first, it is read and written again.

mod result;
mod sink;

use std::time::{Duration, Instant};

use applycrd_core::fields::{content, export, undeclared};
use applycrd_core::guards::stateful_set;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::{Strategy, Validation, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::apply::{ObjectRequests, UpdateRequests};
use applycrd_core::plan::request::{Request, Save};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;

pub use self::result::{WriteError, Written};
pub use self::sink::{DryRunSink, RequestSink};
use crate::cluster::time::{Poll, sleep};
use crate::cluster::{self, Cluster, Exchange, Form, Head};
use crate::report::{self, Waiting};

/// How long to wait before a write that an old schema may have rejected is tried again.
const SCHEMA_RETRY: Duration = Duration::from_millis(200);

/// The changes that a CRD's guard makes to a write, once it has seen the live object.
#[derive(Default)]
pub struct Guarded {
    /// The manifest to send in place of the entry's own.
    pub manifest: Option<Object>,
    /// What to back up in addition to the object itself.
    pub saves: Vec<Save>,
}

/// The write of one entry.
pub struct Writer<'a, O> {
    cluster: &'a Cluster,
    sink: &'a O,
    entry: &'a Entry,
    requests: ObjectRequests<'a>,
    warn: fn(Problem),
    /// What the answer to a create holds.
    answer: Form,
    /// Until this time, a rejection may come from a server that still has the CRD's old schema.
    schema_settles: Option<Instant>,
    /// A create was sent whose answer never came.
    may_have_created: bool,
    /// The object before an update whose answer may not have come.
    before: Option<Bytes>,
    /// The server's errors about undeclared fields that were then left out.
    complaints: Vec<ApiError>,
}

impl<'a, O: RequestSink> Writer<'a, O> {
    /// Prepares the write of `entry`. `answer` says how much of a created object to ask for.
    pub fn new(
        cluster: &'a Cluster,
        sink: &'a O,
        writing: &'a WriteOptions,
        entry: &'a Entry,
        answer: Form,
    ) -> Self {
        Self {
            cluster,
            sink,
            entry,
            requests: ObjectRequests::new(entry, writing, sink.safeguards(entry)),
            warn: report::problem,
            answer,
            schema_settles: None,
            may_have_created: false,
            before: None,
            complaints: Vec::new(),
        }
    }

    /// Passes warnings to `warn` instead of reporting them.
    pub fn with_warning_handler(self, warn: fn(Problem)) -> Self {
        Self { warn, ..self }
    }

    /// Retries a write that is rejected as invalid, until the time `schema_settles`.
    pub fn after_schema_change(self, schema_settles: Option<Instant>) -> Self {
        Self {
            schema_settles,
            ..self
        }
    }

    /// Creates or updates the object. `live` is what is known of it, and it is read if need be.
    pub async fn write(self, live: Live) -> Result<Written, WriteError> {
        self.write_guarded(live, async |_| Ok(Guarded::default()))
            .await
    }

    /// Like [`Self::write`], but `guard` sees each live object before a write over it, and may stop
    /// the write or change it.
    pub async fn write_guarded(
        mut self,
        mut live: Live,
        mut guard: impl AsyncFnMut(&Bytes) -> Result<Guarded, Problem>,
    ) -> Result<Written, WriteError> {
        let poll = Poll::new(self.cluster.timeout);
        let mut waiting = None;
        loop {
            let attempt = match std::mem::take(&mut live) {
                Live::Unchanged(object) => {
                    return Ok(Written {
                        action: Action::Unchanged,
                        object,
                    });
                }
                Live::Failed(error)
                    if error.reason == Reason::Forbidden && self.requests.may_write_unseen() =>
                {
                    return self.write_unseen().await;
                }
                Live::Failed(error) => return Err(error.into()),
                Live::Unread => {
                    live = self
                        .cluster
                        .get_json_if_served(&self.entry.target, Form::Whole)
                        .await
                        .into();
                    continue;
                }
                Live::Absent => self.create(true).await,
                Live::Present(json) => {
                    if self.must_be_waited_out(&json)? {
                        let id = &self.entry.object.id;
                        if waiting.is_none() {
                            waiting = Some(Waiting::on(format!("{id} to finish terminating")));
                        }
                        if poll.again().await {
                            continue;
                        }
                        let hint = "it goes when all that it holds is gone: look for \
                            finalizers, then run this again";
                        return Err(Problem::failure("it is still terminating", hint).into());
                    }
                    let guarded = guard(&json).await?;
                    self.update(json, guarded).await
                }
            };
            let Err(WriteError::Rejected(error)) = attempt else {
                return attempt;
            };

            let has_vanished = error.reason == Reason::NotFound && self.before.take().is_some();
            // Reading again cannot help a manifest that insists on one version of the object.
            let has_lost_race = error.reason == Reason::Conflict
                && !export::has_precondition(&self.requests.manifest.value());
            if (has_vanished || has_lost_race) && poll.again().await {
                continue;
            }
            if error.is_invalid() && self.may_meet_old_schema() {
                sleep(SCHEMA_RETRY).await;
            } else if !self.drop_undeclared(&error) {
                return Err(error.into());
            }
        }
    }

    /// Whether a server may still validate the object by its CRD's old schema.
    fn may_meet_old_schema(&self) -> bool {
        self.schema_settles
            .is_some_and(|settles| Instant::now() < settles)
    }

    /// Asks the guards about the live object, and says whether it is a CRD or a Namespace that is
    /// still terminating.
    fn must_be_waited_out(&self, json: &Bytes) -> Result<bool, WriteError> {
        let metadata = cluster::parse::<Head>(json)?.metadata;
        let object = &self.entry.object;
        if let Some(objection) = self.requests.objection(json, &metadata) {
            return Err(objection.into());
        }
        if metadata.deletion_timestamp.is_none() {
            return Ok(false);
        }
        if (object.id.is_crd() || object.id.is_namespace()) && self.cluster.mode.is_live() {
            return Ok(true);
        }
        let warning = object.warning("is terminating");
        (self.warn)(warning.hint("apply it again once it is gone"));
        Ok(false)
    }

    async fn create(&mut self, was_seen_absent: bool) -> Result<Written, WriteError> {
        let wants_object = self.answer == Form::Whole;
        let request = Request {
            wants_object,
            ..self.requests.create(was_seen_absent)
        };
        let exchange = self.sink.send(self.cluster, &request).await?;
        self.may_have_created |= exchange.repeated;
        let reply = exchange.result?;
        let action = if reply.created || self.may_have_created {
            Action::Created
        } else {
            Action::Configured
        };
        Ok(Written {
            action,
            object: if wants_object { Some(reply.body) } else { None },
        })
    }

    async fn update(&mut self, json: Bytes, guarded: Guarded) -> Result<Written, WriteError> {
        if self.requests.writing.strategy == Strategy::Create {
            let action = if self.may_have_created {
                Action::Created
            } else {
                Action::Unchanged
            };
            return Ok(Written {
                action,
                object: Some(json),
            });
        }
        if let Some(manifest) = guarded.manifest {
            self.requests.manifest = manifest;
            for complaint in &self.complaints {
                self.requests
                    .manifest
                    .edit(|value| undeclared::remove_named(value, complaint));
            }
        }
        let mut update = self.requests.update(&json, &cluster::parse(&json)?);
        update.first().saves.splice(..0, guarded.saves);
        // After a lost answer, the live values may be our own, which nobody has reviewed as live
        // ones.
        if self.before.is_some() {
            update.first().overwrites = None;
        }
        let before = self.before.get_or_insert(json).clone();
        let warning = update.warning.take();

        let exchange = self.send_update(update).await?;
        // Without a lost answer, whatever changed before our next read was someone else's doing.
        let is_conflict =
            matches!(&exchange.result, Err(error) if error.reason == Reason::Conflict);
        if is_conflict && !exchange.repeated {
            self.before = None;
        }
        let reply = exchange.result?;
        if let Some(warning) = warning {
            (self.warn)(warning);
        }
        let action = if reply.created || self.may_have_created {
            Action::Created
        } else if self.content(&before)? == self.content(&reply.body)? {
            Action::Unchanged
        } else {
            Action::Configured
        };
        Ok(Written {
            action,
            object: Some(reply.body),
        })
    }

    /// Sends the adoption of fields, if there is one, and then the write. Returns the answer to the
    /// write, or to the adoption if that fails.
    async fn send_update(&self, update: UpdateRequests) -> Result<Exchange, WriteError> {
        let UpdateRequests {
            adoption,
            mut write,
            ..
        } = update;
        if let Some(adoption) = adoption {
            let exchange = self.sink.send(self.cluster, &adoption).await?;
            let Ok(adopted) = &exchange.result else {
                return Ok(exchange);
            };
            // The adoption has changed the resourceVersion, and nobody else has.
            if self.requests.is_conditional() {
                let live = cluster::parse(&adopted.body)?;
                write.body = self.requests.update(&adopted.body, &live).write.body;
            }
        }
        Ok(self.sink.send(self.cluster, &write).await?)
    }

    /// The part of an object that is compared to tell whether a write changed it.
    fn content(&self, json: &[u8]) -> Result<serde_json::Value, ApiError> {
        let ObjectRequests {
            manifest, writing, ..
        } = &self.requests;
        Ok(content::content(
            cluster::parse(json)?,
            manifest,
            &self.entry.target.resource,
            writing,
        ))
    }

    /// Writes without reading first, for a user who may write the object but not read it.
    async fn write_unseen(mut self) -> Result<Written, WriteError> {
        if let Some(objection) =
            stateful_set::objection_to_unseen_update(&self.entry.object, &self.requests.writing)
        {
            return Err(objection.into());
        }
        let only_creates = self.requests.writing.strategy == Strategy::Create;
        match self.create(false).await {
            Err(WriteError::Rejected(error))
                if error.reason == Reason::Conflict && only_creates =>
            {
                Ok(Written {
                    action: Action::Unchanged,
                    object: None,
                })
            }
            result => result,
        }
    }

    /// Removes the unknown fields that the error names from the manifest, and returns whether it
    /// removed any. This honours `--validate=warn` and `ignore`, which the server does not for an
    /// apply.
    fn drop_undeclared(&mut self, error: &ApiError) -> bool {
        let ObjectRequests {
            manifest, writing, ..
        } = &mut self.requests;
        if writing.validation == Validation::Strict || error.reason != Reason::UndeclaredField {
            return false;
        }
        let dropped = manifest.edit(|value| undeclared::remove_named(value, error));
        if writing.validation == Validation::Warn {
            for path in &dropped {
                (self.warn)(
                    manifest.warning(format!("has the unknown field {path}, which is left out")),
                );
            }
        }
        self.complaints.push(error.clone());
        !dropped.is_empty()
    }
}
