//! Reads one object and writes it. This is the only place where the strategies differ.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Run, failure, schemas};
use crate::api::time::{Poll, sleep};
use crate::api::{self, ApiError, Exchange, Form, Write};
use crate::boundary::{Action, Force, Strategy, Validation};
use crate::crd::readiness::{self, Readiness};
use crate::fields::content::{self, Counts};
use crate::fields::settled::{Storage, is_settled};
use crate::fields::undeclared;
use crate::fields::update::{self, Update};
use crate::json::Json;
use crate::manifest::Object;
use crate::plan::Step;
use crate::plan::kinds::Stage;
use crate::problem::Problem;
use crate::report::Waiting;

/// What is known of the live object.
#[derive(Clone)]
pub enum Reading {
    Unread,
    Absent,
    /// A write would change nothing. The object is kept only if it will be printed.
    Settled(Option<Bytes>),
    Present(Bytes),
    Failed(ApiError),
}

pub struct Written {
    pub action: Action,
    /// The server's object, if it will be printed or compared.
    pub object: Option<Bytes>,
}

pub async fn read(run: &Run<'_>, steps: &[Step], step: &Step) -> Reading {
    assess(run, steps, step, run.api.fetch(&step.target(), Form::Whole).await).await
}

pub async fn assess(run: &Run<'_>, steps: &[Step], step: &Step, live: Result<Option<Bytes>, ApiError>) -> Reading {
    let json = match live {
        Ok(Some(json)) => json,
        Ok(None) => return Reading::Absent,
        Err(error) => return Reading::Failed(error),
    };
    // The parsed forms live only inside `is_no_op`, never across a wait.
    let mut no_op = is_no_op(run, step, &json, &Value::Null);
    if !no_op && step.crd.is_some() && run.job.strategy == Strategy::ServerSide {
        no_op = schemas::schema(run, steps, step).await.is_some_and(|schema| is_no_op(run, step, &json, &schema));
    }
    if no_op { Reading::Settled(run.prints_objects().then_some(json)) } else { Reading::Present(json) }
}

fn is_no_op(run: &Run, step: &Step, json: &[u8], schema: &Value) -> bool {
    if run.job.always_write || run.is_preview() {
        return false;
    }
    let Ok(live) = api::parse(json) else { return false };
    if readiness::is_terminating(&live)
        || step.stage == Stage::Crd && readiness::readiness(&live) != Readiness::Established
    {
        return false;
    }
    let Update { mut body, ownership } = fit(run, step.object.value(), &live);
    let storage = if step.stage == Stage::Custom { Storage::Custom(schema) } else { Storage::BuiltIn };
    match (run.job.strategy, ownership) {
        (_, Some(ownership)) => is_settled(body, &live, &ownership, step.resource.has_status, storage),
        (Strategy::Merge, _) => {
            step.resource.has_status.then(|| body.unset(&["status"]));
            let mut merged = live.clone();
            json_patch::merge(&mut merged, &body);
            merged == live
        }
        // A CRD that `create` leaves alone may serve other versions than the manifest's.
        (strategy, _) => strategy == Strategy::Create && step.stage != Stage::Crd,
    }
}

pub fn forces(run: &Run, manifest: &Value) -> bool {
    run.job.force == Force::Everywhere
        || run.job.force == Force::Crds && crate::manifest::Identity::of(manifest).is_crd()
}

pub fn fit(run: &Run, manifest: Value, live: &Value) -> Update {
    let force = forces(run, &manifest);
    update::prepare(manifest, live, run.job.strategy, &run.job.field_manager, force)
}

pub fn content_of(run: &Run, step: &Step, object: Value) -> Value {
    let status = !step.resource.has_status && step.object.mentions("\"status\":");
    content::content(object, Counts { status, last_applied: run.job.save_config })
}

/// Writes `object`, which is the step's own or a stand-in for it. Until `schema_settles`, a rejection may come from a
/// server that still has the CRD's last schema.
pub async fn write(
    run: &Run<'_>,
    step: &Step,
    object: &Object,
    mut reading: Reading,
    schema_settles: Option<Instant>,
) -> Result<Written, Problem> {
    let mut writer = Writer { run, step, object: object.clone(), may_have_created: false, before: None };
    let poll = Poll::new(run.timeout);
    let mut waiting = None;
    loop {
        let live = match std::mem::replace(&mut reading, Reading::Unread) {
            Reading::Settled(object) => return Ok(Written { action: Action::Unchanged, object }),
            Reading::Present(json) => Some(json),
            Reading::Absent => None,
            // A user may have the right to write only. A CRD is never updated unseen, since that could lose data.
            Reading::Failed(error) if error.code() == 403 && step.stage != Stage::Crd => {
                return writer.write_unseen().await;
            }
            Reading::Failed(error) => return Err(error.into()),
            Reading::Unread => {
                let fetched = run.api.fetch(&step.target(), Form::Whole).await;
                reading = fetched.map_or_else(Reading::Failed, |json| json.map_or(Reading::Absent, Reading::Present));
                continue;
            }
        };
        if live.as_deref().is_some_and(is_terminating) {
            if step.stage > Stage::Crd || run.is_preview() {
                run.report.problem(object.warning("is terminating").hint("apply it again once it is gone"));
            } else {
                waiting.get_or_insert_with(|| Waiting::on(format!("{} to finish terminating", object.id)));
                if poll.again().await {
                    continue;
                }
                let hint = "it goes when all that it holds is gone: look for finalizers, then run this again";
                return Err(failure("it is still terminating", hint));
            }
        }
        let error = match writer.attempt(live).await {
            Ok(written) => return Ok(written),
            Err(error) => error,
        };
        let vanished = error.code() == 404 && !error.is_kind_unserved() && writer.before.take().is_some();
        if (error.is_lost_race() && !writer.has_precondition() || vanished) && poll.again().await {
            continue;
        }
        if error.is_invalid() && schema_settles.is_some_and(|settles| Instant::now() < settles) {
            sleep(Duration::from_millis(200)).await;
        } else if !writer.drop_undeclared(&error) {
            return Err(explain(object, error));
        }
    }
}

fn is_terminating(json: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Head {
        metadata: Value,
    }
    serde_json::from_slice::<Head>(json).is_ok_and(|head| !head.metadata["deletionTimestamp"].is_null())
}

pub fn explain(object: &Object, error: ApiError) -> Problem {
    let problem = Problem::from(error);
    if !object.id.is("", "Secret") {
        return problem;
    }
    Problem { cause: problem.cause.map(|cause| content::redact(cause, &object.value())), ..problem }
}

struct Writer<'a> {
    run: &'a Run<'a>,
    step: &'a Step,
    object: Object,
    /// A create was sent whose answer never came.
    may_have_created: bool,
    /// The object before an update whose answer may not have come.
    before: Option<Bytes>,
}

impl Writer<'_> {
    async fn send(&self, how: Write, body: Bytes, answer: Form) -> Exchange {
        self.run.api.write(how, &self.step.target(), body, self.run.write_options(answer)).await
    }

    fn apply(&self) -> Write {
        let force = self.run.job.force;
        Write::Apply { force: force == Force::Everywhere || force == Force::Crds && self.step.stage == Stage::Crd }
    }

    fn keeps_answer(&self) -> bool {
        self.run.prints_objects() || self.run.is_preview()
    }

    async fn attempt(&mut self, live: Option<Bytes>) -> Result<Written, ApiError> {
        match live {
            None => self.create().await,
            Some(json) if self.run.job.strategy == Strategy::Create => {
                let action = if self.may_have_created { Action::Created } else { Action::Unchanged };
                Ok(Written { action, object: Some(json) })
            }
            Some(json) => self.update(json).await,
        }
    }

    async fn create(&mut self) -> Result<Written, ApiError> {
        let answer = if self.keeps_answer() { Form::Whole } else { Form::Metadata };
        let exchange = if self.run.job.strategy == Strategy::ServerSide {
            self.send(self.apply(), self.object.json().clone(), answer).await
        } else {
            if self.has_precondition() {
                self.object.edit(|value| ["resourceVersion", "uid"].map(|field| value.unset(&["metadata", field])));
            }
            self.send(Write::Create, self.object.json().clone(), answer).await
        };
        self.may_have_created |= exchange.repeated;
        let reply = exchange.result?;
        let action = if reply.created || self.may_have_created { Action::Created } else { Action::Configured };
        Ok(Written { action, object: self.keeps_answer().then_some(reply.body) })
    }

    async fn update(&mut self, json: Bytes) -> Result<Written, ApiError> {
        let (body, adoption) = self.update_bodies(&json)?;
        let before = self.before.get_or_insert(json.clone()).clone();
        if let Some(adoption) = adoption {
            self.send(Write::Merge, adoption, Form::Metadata).await.result?;
        }
        let how = match self.run.job.strategy {
            Strategy::Replace => Write::Replace,
            Strategy::Merge => Write::Merge,
            _ => self.apply(),
        };
        let exchange = self.send(how, body, Form::Whole).await;
        // Without a lost answer, whatever changed before our next read was someone else's doing.
        if exchange.result.as_ref().is_err_and(ApiError::is_lost_race) && !exchange.repeated {
            self.before = None;
        }
        let reply = exchange.result?;
        let content = |json: &[u8]| api::parse(json).map(|object| content_of(self.run, self.step, object));
        let action = match reply.created || self.may_have_created {
            true => Action::Created,
            false if content(&before)? == content(&reply.body)? => Action::Unchanged,
            false => Action::Configured,
        };
        Ok(Written { action, object: self.keeps_answer().then_some(reply.body) })
    }

    /// The write's body, and the patch of `managedFields` that must come before it.
    fn update_bodies(&self, json: &[u8]) -> Result<(Bytes, Option<Bytes>), ApiError> {
        let live = api::parse(json)?;
        let Update { body, ownership } = fit(self.run, self.object.value(), &live);
        let adoption = ownership.filter(|ownership| ownership.needs_rewrite()).map(|ownership| {
            let fields = ownership.managed_fields(&self.run.job.field_manager, &self.object.id.api_version);
            json!({"metadata": {"managedFields": fields, "resourceVersion": live["metadata"]["resourceVersion"]}})
        });
        Ok((body.to_string().into(), adoption.map(|patch| patch.to_string().into())))
    }

    async fn write_unseen(mut self) -> Result<Written, Problem> {
        let result = match (self.create().await, self.run.job.strategy) {
            (Err(error), Strategy::Create) if error.is_lost_race() => {
                Ok(Written { action: Action::Unchanged, object: None })
            }
            (result, _) => result,
        };
        result.map_err(|error| explain(&self.object, error))
    }

    /// Reading again cannot help a manifest that insists on one version of the object.
    fn has_precondition(&self) -> bool {
        let metadata = &self.object.value()["metadata"];
        !(metadata["resourceVersion"].text().is_empty() && metadata["uid"].text().is_empty())
    }

    /// Honours `--validate=warn` and `ignore`, which the server does not for an apply.
    fn drop_undeclared(&mut self, error: &ApiError) -> bool {
        let validation = self.run.job.validation;
        if validation == Validation::Strict || !undeclared::is_complaint(&error.to_string()) {
            return false;
        }
        let dropped = self.object.edit(|value| undeclared::remove_named(value, &error.to_string()));
        for path in dropped.iter().filter(|_| validation == Validation::Warn) {
            self.run.report.problem(self.object.warning(format!("has the unknown field {path}, which is left out")));
        }
        !dropped.is_empty()
    }
}
