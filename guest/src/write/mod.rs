//! Writes one object of the input, or tries that as a dry run. If someone else changes the object
//! first, it is read and written again.

mod result;
mod sink;

use std::time::{Duration, Instant};

use applycrd_core::fields::{content, export, filled_in, rejection, restore, undeclared};
use applycrd_core::guards::stateful_set;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::{Strategy, Validation, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::secret;
use applycrd_core::plan::request::apply::{ObjectRequests, UpdateRequests};
use applycrd_core::plan::request::{Request, Save};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;
use serde_json::Value;

pub use self::result::{WriteError, Written};
pub use self::sink::{DryRunSink, RequestSink};
use crate::cluster::time::{Poll, sleep};
use crate::cluster::{self, Cluster, Exchange, Form, Head};
use crate::observe::terminating;
use crate::report::{self, Waiting};

/// How long to wait before a write that a lagging server may have rejected is tried again.
const LAG_RETRY: Duration = Duration::from_millis(200);

/// The changes that a CRD's guard makes to a write, once it has seen the live object.
#[derive(Default)]
pub struct Guarded {
    /// The manifest to send in place of the entry's own.
    pub manifest: Option<Object>,
    /// What to back up in addition to the object itself.
    pub saves: Vec<Save>,
    /// Whether an earlier step of this run has written the live object.
    pub follows_own_write: bool,
}

/// A rejection that may come from a server which has not heard of an earlier write of this run.
pub struct Lag<'a> {
    /// When every server should have heard.
    pub until: Instant,
    /// Whether that write may be the cure for this error.
    pub explains: &'a dyn Fn(&ApiError) -> bool,
}

/// The write of one entry.
pub struct Writer<'a, S> {
    cluster: &'a Cluster,
    sink: &'a S,
    entry: &'a Entry,
    requests: ObjectRequests<'a>,
    warn: fn(Problem),
    /// What the answer to a create holds.
    answer: Form,
    lag: Option<Lag<'a>>,
    /// A create was sent whose answer never came.
    may_have_created: bool,
    /// The object before an update whose answer never came. Whether the run has changed the object
    /// is told from this one.
    before_lost_answer: Option<Bytes>,
    /// The server's errors about undeclared fields that were then left out.
    complaints: Vec<ApiError>,
}

impl<'a, S: RequestSink> Writer<'a, S> {
    /// Prepares the write of `entry`. `answer` says how much of a created object to ask for.
    pub fn new(
        cluster: &'a Cluster,
        sink: &'a S,
        writing: &'a WriteOptions,
        entry: &'a Entry,
        answer: Form,
    ) -> Self {
        Self {
            cluster,
            sink,
            entry,
            requests: ObjectRequests::new(entry, writing, sink.safeguards()),
            warn: report::problem,
            answer,
            lag: None,
            may_have_created: false,
            before_lost_answer: None,
            complaints: Vec::new(),
        }
    }

    /// Passes warnings to `warn` instead of reporting them.
    pub fn with_warning_handler(self, warn: fn(Problem)) -> Self {
        Self { warn, ..self }
    }

    /// Retries a write that is rejected because of this lag.
    pub fn allowing_for(self, lag: Option<Lag<'a>>) -> Self {
        Self { lag, ..self }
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
            let is_update = matches!(live, Live::Present(_));
            // Each further turn starts with a new read.
            let attempt = match std::mem::replace(&mut live, Live::Unread) {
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
                Live::Absent => self.create(self.requests.create()).await,
                Live::Present(json) => {
                    let metadata = cluster::parse::<Head>(&json)?.metadata;
                    if let Some(objection) = self.requests.objection(&json, &metadata) {
                        return Err(objection.into());
                    }
                    if metadata.deletion_timestamp.is_some() {
                        let object = &self.entry.object;
                        if self.must_outwait_deletion() {
                            waiting.get_or_insert_with(|| {
                                Waiting::on(format!("{} to finish terminating", object.id))
                            });
                            if poll.again().await {
                                continue;
                            }
                            let stuck =
                                terminating::stuck(self.cluster, &cluster::parse(&json)?).await;
                            return Err(stuck.into());
                        }
                        (self.warn)(
                            object
                                .warning("is terminating")
                                .cause(
                                    terminating::explain(self.cluster, &cluster::parse(&json)?)
                                        .await,
                                )
                                .hint("apply it again once it is gone"),
                        );
                    }
                    let guarded = guard(&json).await?;
                    self.update(json, guarded).await
                }
            };
            let Err(WriteError::Rejected(error)) = attempt else {
                return attempt;
            };

            let has_vanished = error.reason == Reason::NotFound && is_update;
            // Reading again cannot help a manifest that insists on one version of the object.
            let has_lost_race =
                error.reason == Reason::Conflict && !export::is_exported(&self.requests.manifest);
            if (has_vanished || has_lost_race) && poll.again().await {
                continue;
            }
            if self.is_due_to_lag(&error) {
                sleep(LAG_RETRY).await;
                continue;
            }
            let has_adapted =
                self.drop_undeclared(&error) || self.restore_another_way(&error, is_update);
            if !has_adapted {
                return Err(self.cluster.naming_holder(error, self.entry).await.into());
            }
        }
    }

    fn is_due_to_lag(&self, error: &ApiError) -> bool {
        self.lag
            .as_ref()
            .is_some_and(|lag| Instant::now() < lag.until && (lag.explains)(error))
    }

    /// Whether a terminating object must go and be created anew, since a write to it would not
    /// last: others need a CRD or a Namespace, and a restore must not claim what it has not done.
    fn must_outwait_deletion(&self) -> bool {
        let object = &self.entry.object;
        let must_last = object.id.is_crd() || object.id.is_namespace() || object.is_from_backup();
        must_last && self.cluster.mode.is_live()
    }

    async fn create(&mut self, request: Request) -> Result<Written, WriteError> {
        let wants_object = self.answer == Form::Whole;
        let request = Request {
            wants_object,
            ..request
        };
        let exchange = self.sink.send(self.cluster, &request).await?;
        self.may_have_created |= exchange.repeated;
        let mut reply = exchange.result?;
        reply.body = self.mend_last_applied(reply.body).await?;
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
        self.requests.other_saves = guarded.saves;
        self.requests.follows_own_write = guarded.follows_own_write;
        let live: Value = cluster::parse(&json)?;
        restore::keep_live_addresses(&mut self.requests.manifest, &live);
        let mut update = self.requests.update(&json, &live)?;
        let warning = update.warning.take();

        let exchange = self.send_update(update).await?;
        let before = self.before_lost_answer.clone().unwrap_or(json);
        if exchange.repeated {
            self.before_lost_answer = Some(before.clone());
        }
        let ObjectRequests {
            manifest, writing, ..
        } = &self.requests;
        let mut reply = exchange
            .result
            .map_err(|error| rejection::of_update(error, manifest, &live, writing))?;
        reply.body = self.mend_last_applied(reply.body).await?;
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

    /// Mends the annotation of `--save-config` if need be, and returns the object as it is then.
    async fn mend_last_applied(&self, written: Bytes) -> Result<Bytes, WriteError> {
        match self.requests.mend_last_applied(&written) {
            Some(patch) => Ok(self.sink.send(self.cluster, &patch).await?.result?.body),
            None => Ok(written),
        }
    }

    /// Sends the adoption of fields, if there is one, and then the write. Returns the answer to the
    /// write, or to the adoption if that fails.
    async fn send_update(&self, update: UpdateRequests) -> Result<Exchange, WriteError> {
        let mut write = update.write;
        if let Some(adoption) = update.adoption {
            let exchange = self.sink.send(self.cluster, &adoption).await?;
            let Ok(adopted) = &exchange.result else {
                return Ok(exchange);
            };
            // The adoption has changed the resourceVersion, and nobody else has.
            if update.is_conditional {
                write = self
                    .requests
                    .write_after_adoption(&adopted.body, &cluster::parse(&adopted.body)?)?;
            }
        }
        Ok(self.sink.send(self.cluster, &write).await?)
    }

    /// Changes how a copy from a backup is written, if that gets round the error. Returns whether it
    /// did.
    fn restore_another_way(&mut self, error: &ApiError, is_update: bool) -> bool {
        let requests = &mut self.requests;
        if !requests.manifest.is_from_backup() {
            return false;
        }
        if (error.is_address_taken() || error.reason == Reason::Immutable)
            && restore::drop_allocated(&mut requests.manifest)
        {
            (self.warn)(
                requests
                    .manifest
                    .warning("gets new addresses, since it cannot have its old ones"),
            );
            return true;
        }
        // A merge patch finds no conflicts, so it needs the consent to them all.
        let may_avoid_apply = !is_update || requests.writing.forces(&requests.manifest.id);
        if error.has_duplicate_keys() && may_avoid_apply && !requests.avoids_apply {
            requests.avoids_apply = true;
            return true;
        }
        false
    }

    /// The part of an object that is compared to tell whether a write changed it.
    fn content(&self, json: &[u8]) -> Result<Value, ApiError> {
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
        if let Some(objection) =
            filled_in::objection_to_unseen_update(&self.entry.object, &self.requests.writing)
        {
            return Err(objection.into());
        }
        let only_creates = self.requests.writing.strategy == Strategy::Create;
        match self.create(self.requests.write_unseen()).await {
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
                let path = if manifest.id.is("", "Secret") {
                    secret::shown_key(path)
                } else {
                    path
                };
                (self.warn)(
                    manifest.warning(format!("has the unknown field {path}, which is left out")),
                );
            }
        }
        self.complaints.push(error.clone());
        !dropped.is_empty()
    }
}
