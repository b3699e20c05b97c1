//! Writes one object of the input, or tries that as a dry run, and reads it again for as long as others are faster.

use std::time::{Duration, Instant};

use applycrd_core::fields::{content, export, rejection, undeclared};
use applycrd_core::guards::stateful_set;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::{Strategy, Validation, WriteOptions};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::apply::{ObjectRequests, Safeguards, UpdateRequests};
use applycrd_core::plan::request::{Request, Save};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;

use crate::cluster::time::{Poll, sleep};
use crate::cluster::{self, Cluster, Exchange, Form, Head};
use crate::report::{self, Waiting};

/// How long to wait before a write that an old schema may have rejected is tried again.
const SCHEMA_RETRY: Duration = Duration::from_millis(200);

/// Where a [`Writer`] sends its requests.
pub trait Outlet {
    /// What the run has promised about the writes of this entry.
    fn safeguards(&self, entry: &Entry) -> Safeguards;

    /// The server's answer, or why the request was not sent.
    async fn send(&self, cluster: &Cluster, request: &Request) -> Result<Exchange, Problem>;
}

/// Sends each request as a dry run.
pub struct DryRuns;

impl Outlet for DryRuns {
    fn safeguards(&self, _: &Entry) -> Safeguards {
        Safeguards::default()
    }

    async fn send(&self, cluster: &Cluster, request: &Request) -> Result<Exchange, Problem> {
        Ok(cluster.dry_run(request).await)
    }
}

pub struct Written {
    pub action: Action,
    /// The server's object. That of a create is there only if it was asked for.
    pub object: Option<Bytes>,
}

/// Why a write did not happen.
pub enum Unwritten {
    Rejected(ApiError),
    Stopped(Problem),
}

impl Unwritten {
    pub fn explain(self, object: &Object, writing: &WriteOptions) -> Problem {
        match self {
            Self::Stopped(problem) => problem,
            Self::Rejected(error) => rejection::explain(error, object, writing),
        }
    }

    pub fn is_immutable(&self) -> bool {
        matches!(self, Self::Rejected(error) if error.reason == Reason::Immutable)
    }
}

impl From<Problem> for Unwritten {
    fn from(problem: Problem) -> Self {
        Self::Stopped(problem)
    }
}

impl From<ApiError> for Unwritten {
    fn from(error: ApiError) -> Self {
        Self::Rejected(error)
    }
}

/// What the guard of a CRD makes of a write, once it has seen the live object.
#[derive(Default)]
pub struct Guarded {
    /// To send in place of the entry's manifest.
    pub manifest: Option<Object>,
    /// To save beside the object itself.
    pub saves: Vec<Save>,
}

/// The write of one entry.
pub struct Writer<'a, O> {
    cluster: &'a Cluster,
    outlet: &'a O,
    entry: &'a Entry,
    requests: ObjectRequests<'a>,
    warn: fn(Problem),
    /// What the answer to a create holds.
    answer: Form,
    /// Until then, a rejection may come from a server that still has the CRD's last schema.
    schema_settles: Option<Instant>,
    /// A create was sent whose answer never came.
    may_have_created: bool,
    /// The object before an update whose answer may not have come.
    before: Option<Bytes>,
    /// The server's messages about undeclared fields that were then left out.
    complaints: Vec<String>,
}

impl<'a, O: Outlet> Writer<'a, O> {
    pub fn new(
        cluster: &'a Cluster,
        outlet: &'a O,
        writing: &'a WriteOptions,
        entry: &'a Entry,
        answer: Form,
    ) -> Self {
        Self {
            cluster,
            outlet,
            entry,
            requests: ObjectRequests::new(entry, writing, outlet.safeguards(entry)),
            warn: report::problem,
            answer,
            schema_settles: None,
            may_have_created: false,
            before: None,
            complaints: Vec::new(),
        }
    }

    /// The same writer, with another use for its warnings.
    pub fn warning_to(self, warn: fn(Problem)) -> Self {
        Self { warn, ..self }
    }

    /// The same writer, which until that time tries again a write that is rejected as invalid.
    pub fn after_schema_change(self, schema_settles: Option<Instant>) -> Self {
        Self {
            schema_settles,
            ..self
        }
    }

    /// Writes over what is known of the live object, and reads that if need be.
    pub async fn write(self, live: Live) -> Result<Written, Unwritten> {
        self.write_guarded(live, async |_| Ok(Guarded::default()))
            .await
    }

    /// `guard` sees each live object before a write over it, and may stop the write or change it.
    pub async fn write_guarded(
        mut self,
        mut live: Live,
        mut guard: impl AsyncFnMut(&Bytes) -> Result<Guarded, Problem>,
    ) -> Result<Written, Unwritten> {
        let (poll, mut waiting) = (Poll::new(self.cluster.timeout), None);
        loop {
            let attempt = match std::mem::take(&mut live) {
                Live::Settled(object) => {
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
                        waiting.get_or_insert_with(|| {
                            Waiting::on(format!("{id} to finish terminating"))
                        });
                        if poll.again().await {
                            continue;
                        }
                        let hint = "it goes when all that it holds is gone: look for finalizers, then run this again";
                        return Err(Problem::failure("it is still terminating", hint).into());
                    }
                    let guarded = guard(&json).await?;
                    self.update(json, guarded).await
                }
            };
            let Err(Unwritten::Rejected(error)) = attempt else {
                return attempt;
            };

            let has_vanished = error.reason == Reason::NotFound && self.before.take().is_some();
            // Reading again cannot help a manifest that insists on one version of the object.
            let has_lost_race = error.reason == Reason::Conflict
                && !export::has_precondition(&self.requests.manifest.value());
            if (has_vanished || has_lost_race) && poll.again().await {
                continue;
            }
            if error.is_invalid()
                && self
                    .schema_settles
                    .is_some_and(|settles| Instant::now() < settles)
            {
                sleep(SCHEMA_RETRY).await;
            } else if !self.drop_undeclared(&error) {
                return Err(error.into());
            }
        }
    }

    /// Asks the guards about the live object, and says whether it is a CRD or a Namespace that is still terminating.
    fn must_be_waited_out(&self, json: &Bytes) -> Result<bool, Unwritten> {
        let (metadata, object) = (cluster::parse::<Head>(json)?.metadata, &self.entry.object);
        if let Some(objection) = self.requests.objection(json, &metadata) {
            return Err(objection.into());
        }
        if metadata.deletion_timestamp.is_none() {
            return Ok(false);
        }
        if (object.id.is_crd() || object.id.is_namespace()) && self.cluster.mode.is_live() {
            return Ok(true);
        }
        (self.warn)(
            object
                .warning("is terminating")
                .hint("apply it again once it is gone"),
        );
        Ok(false)
    }

    async fn create(&mut self, was_seen_absent: bool) -> Result<Written, Unwritten> {
        let wants_object = self.answer == Form::Whole;
        let request = Request {
            wants_object,
            ..self.requests.create(was_seen_absent)
        };
        let exchange = self.outlet.send(self.cluster, &request).await?;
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

    async fn update(&mut self, json: Bytes, guarded: Guarded) -> Result<Written, Unwritten> {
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
        // After a lost answer, the live values may be our own, which nobody has reviewed as live ones.
        if self.before.is_some() {
            update.first().overwrites = None;
        }
        let before = self.before.get_or_insert(json).clone();
        let warning = update.warning.take();

        let exchange = self.send_update(update).await?;
        // Without a lost answer, whatever changed before our next read was someone else's doing.
        if exchange
            .result
            .as_ref()
            .is_err_and(|error| error.reason == Reason::Conflict)
            && !exchange.repeated
        {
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

    /// The answer to the write, or to the adoption if that fails.
    async fn send_update(&self, update: UpdateRequests) -> Result<Exchange, Unwritten> {
        let UpdateRequests {
            adoption,
            mut write,
            ..
        } = update;
        if let Some(adoption) = adoption {
            let exchange = self.outlet.send(self.cluster, &adoption).await?;
            let Ok(adopted) = &exchange.result else {
                return Ok(exchange);
            };
            // The adoption has moved the object on, and is all that has.
            if self.requests.is_conditional() {
                write.body = self
                    .requests
                    .update(&adopted.body, &cluster::parse(&adopted.body)?)
                    .write
                    .body;
            }
        }
        Ok(self.outlet.send(self.cluster, &write).await?)
    }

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

    /// For a user who may write the object and not read it.
    async fn write_unseen(mut self) -> Result<Written, Unwritten> {
        if let Some(objection) =
            stateful_set::objection_to_unseen_update(&self.entry.object, &self.requests.writing)
        {
            return Err(objection.into());
        }
        let only_creates = self.requests.writing.strategy == Strategy::Create;
        match self.create(false).await {
            Err(Unwritten::Rejected(error)) if error.reason == Reason::Conflict && only_creates => {
                Ok(Written {
                    action: Action::Unchanged,
                    object: None,
                })
            }
            result => result,
        }
    }

    /// Honours `--validate=warn` and `ignore`, which the server does not for an apply. Returns whether a field went.
    fn drop_undeclared(&mut self, error: &ApiError) -> bool {
        let ObjectRequests {
            manifest, writing, ..
        } = &mut self.requests;
        if writing.validation == Validation::Strict || error.reason != Reason::UndeclaredField {
            return false;
        }
        let dropped = manifest.edit(|value| undeclared::remove_named(value, &error.message));
        if writing.validation == Validation::Warn {
            for path in &dropped {
                (self.warn)(
                    manifest.warning(format!("has the unknown field {path}, which is left out")),
                );
            }
        }
        self.complaints.push(error.message.clone());
        !dropped.is_empty()
    }
}
