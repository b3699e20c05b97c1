//! Writes one object. This is the only place where the strategies differ.

pub mod anew;
pub mod dry_run;

use std::borrow::Cow;
use std::time::{Duration, Instant};

use applycrd_core::fields::update::Update;
use applycrd_core::fields::{content, export, rejection, simulate, undeclared, update};
use applycrd_core::guards::{joining, stateful_set};
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::options::{Strategy, Validation, Writing};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::backup::Occasion;
use crate::cluster::time::{Poll, sleep};
use crate::cluster::{Cluster, Exchange, Form, Head, Write, WriteOptions};
use crate::report::Waiting;
use crate::{backup, cluster, report};

/// No object has this `resourceVersion`, and a create ignores it. So an apply that names it can only create.
pub const MUST_BE_ABSENT: &str = "1";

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
    pub fn explain(self, object: &Object, writing: &Writing) -> Problem {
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

struct Bodies {
    body: Bytes,
    /// The patch of `managedFields` that must come before it.
    adoption: Option<Bytes>,
    /// To give once the write has succeeded.
    warning: Option<Problem>,
}

pub struct Writer<'a> {
    cluster: &'a Cluster,
    writing: Cow<'a, Writing>,
    entry: &'a Entry,
    target: &'a Target,
    object: Object,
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

impl<'a> Writer<'a> {
    pub fn new(cluster: &'a Cluster, writing: &'a Writing, entry: &'a Entry, answer: Form) -> Self {
        Self {
            cluster,
            writing: entry.writing(writing),
            entry,
            target: &entry.target,
            object: entry.object.clone(),
            warn: report::problem,
            answer,
            schema_settles: None,
            may_have_created: false,
            before: None,
            complaints: Vec::new(),
        }
    }

    pub fn warning_to(self, warn: fn(Problem)) -> Self {
        Self { warn, ..self }
    }

    pub fn after_schema_change(self, schema_settles: Option<Instant>) -> Self {
        Self { schema_settles, ..self }
    }

    pub async fn write(self, live: Live) -> Result<Written, Unwritten> {
        self.write_guarded(live, async |_| Ok(None)).await
    }

    /// `guard` sees each live object before a write over it, and may stop the write or give another body.
    pub async fn write_guarded(
        mut self,
        mut live: Live,
        mut guard: impl AsyncFnMut(&Bytes) -> Result<Option<Object>, Problem>,
    ) -> Result<Written, Unwritten> {
        let (id, poll, mut waiting) = (self.object.id.clone(), Poll::new(self.cluster.timeout), None);
        loop {
            let current = match std::mem::take(&mut live) {
                Live::Settled(object) => return Ok(Written { action: Action::Unchanged, object }),
                Live::Present(json) => Some(json),
                Live::Absent => None,
                Live::Failed(error) if error.reason == Reason::Forbidden && self.may_write_unseen() => {
                    return self.write_unseen().await;
                }
                Live::Failed(error) => return Err(error.into()),
                Live::Unread => {
                    live = self.cluster.fetch(self.target, Form::Whole).await.into();
                    continue;
                }
            };
            if let Some(json) = &current {
                let metadata = cluster::parse::<Head>(json)?.metadata;
                if let Some(objection) = joining::objection(&self.entry.object, self.target, &metadata, &self.writing) {
                    return Err(objection.into());
                }
                if let Some(objection) = self.scale_down(json)? {
                    return Err(objection.into());
                }
                if let Some(reviewed) =
                    self.entry.reviewed.get().filter(|_| !self.cluster.dry_run && self.before.is_none())
                {
                    reviewed.objection(self.entry, &cluster::parse(json)?, &self.writing).map_or(Ok(()), Err)?;
                }
                if metadata.deletion_timestamp.is_some() {
                    if (id.is_crd() || id.is_namespace()) && !self.cluster.dry_run {
                        waiting.get_or_insert_with(|| Waiting::on(format!("{id} to finish terminating")));
                        if poll.again().await {
                            continue;
                        }
                        let hint = "it goes when all that it holds is gone: look for finalizers, then run this again";
                        return Err(Unwritten::Stopped(Problem::failure("it is still terminating", hint)));
                    }
                    (self.warn)(self.object.warning("is terminating").hint("apply it again once it is gone"));
                }
                if let Some(body) = guard(json).await? {
                    self.object = body;
                    for complaint in &self.complaints {
                        self.object.edit(|value| undeclared::remove_named(value, complaint));
                    }
                }
            }
            if let Some(json) =
                current.as_ref().filter(|_| self.cluster.backs_up() && self.writing.strategy != Strategy::Create)
            {
                self.save(cluster::parse(json)?)?;
            }
            let error = match self.attempt(current).await {
                Ok(written) => return Ok(written),
                Err(error) => error,
            };
            let has_vanished = error.reason == Reason::NotFound && self.before.take().is_some();
            // Reading again cannot help a manifest that insists on one version of the object.
            let has_lost_race = error.reason == Reason::Conflict && !export::has_precondition(&self.object.value());
            if (has_vanished || has_lost_race) && poll.again().await {
                continue;
            }
            if error.is_invalid() && self.schema_settles.is_some_and(|settles| Instant::now() < settles) {
                sleep(Duration::from_millis(200)).await;
            } else if !self.drop_undeclared(&error) {
                return Err(error.into());
            }
        }
    }

    /// The check of the plan has judged the object that the snapshot saw. This judges any other.
    fn scale_down(&self, json: &Bytes) -> Result<Option<Problem>, ApiError> {
        let was_checked = matches!(&self.entry.live, Live::Present(seen) if seen == json);
        if was_checked || !stateful_set::needs_live(&self.object) {
            return Ok(None);
        }
        Ok(stateful_set::objection_to_update(&self.object, &cluster::parse(json)?, &self.writing))
    }

    async fn send(&self, how: Write, body: Bytes, answer: Form) -> Exchange {
        let options =
            WriteOptions { manager: &self.writing.field_manager, validation: self.writing.validation, answer };
        self.cluster.write(how, self.target, body, options).await
    }

    fn apply(&self) -> Write {
        Write::Apply { force: self.writing.forces(&self.object.id) }
    }

    /// A CRD is written only over the state that was judged, and any object only over the state that was reviewed or saved.
    fn is_conditional(&self) -> bool {
        (self.object.id.is_crd() || self.entry.reviewed.get().is_some()) && !self.cluster.dry_run
            || self.cluster.backs_up()
    }

    /// A user may have the right to write only. That will not do where what is there must be judged or saved.
    fn may_write_unseen(&self) -> bool {
        !self.object.id.is_crd()
            && !self.cluster.backs_up()
            && self.writing.set_id.is_none()
            && self.writing.expect_plan.is_none()
    }

    fn save(&self, live: Value) -> Result<(), Problem> {
        let after =
            simulate::result(self.writing.strategy, &update::prepare(self.object.value(), &live, &self.writing), &live);
        let occasion = if after == live { Occasion::LikelyNoChange } else { Occasion::Change };
        backup::save(&self.target.resource, [live], occasion)
    }

    async fn attempt(&mut self, live: Option<Bytes>) -> Result<Written, ApiError> {
        match live {
            None => self.create(true).await,
            Some(json) if self.writing.strategy == Strategy::Create => {
                let action = if self.may_have_created { Action::Created } else { Action::Unchanged };
                Ok(Written { action, object: Some(json) })
            }
            Some(json) => self.update(json).await,
        }
    }

    async fn create(&mut self, was_seen_absent: bool) -> Result<Written, ApiError> {
        let is_apply = self.writing.strategy == Strategy::ServerSide;
        // An apply that may meet a live object must keep its precondition.
        let is_export = (was_seen_absent || !is_apply)
            && ["\"uid\":", "\"resourceVersion\":"].iter().any(|field| self.object.mentions(field))
            && export::has_precondition(&self.object.value());
        // Someone else's object, made since the read, must not join the set unjudged.
        let must_not_adopt = self.writing.set_id.is_some() && !self.cluster.dry_run;
        let mut new = self.object.clone();
        if is_export {
            new.edit(export::detach);
        }
        let exchange = if !is_apply {
            self.send(Write::Create, new.json().clone(), self.answer).await
        } else if is_export || self.is_conditional() || must_not_adopt {
            self.send(self.apply(), new.json_expecting(MUST_BE_ABSENT), self.answer).await
        } else {
            self.send(self.apply(), new.json().clone(), self.answer).await
        };
        self.may_have_created |= exchange.repeated;
        let reply = exchange.result?;
        let action = if reply.created || self.may_have_created { Action::Created } else { Action::Configured };
        Ok(Written { action, object: (self.answer == Form::Whole).then_some(reply.body) })
    }

    async fn update(&mut self, json: Bytes) -> Result<Written, ApiError> {
        let before = self.before.get_or_insert(json.clone()).clone();
        let Bodies { mut body, adoption, warning } = self.update_bodies(&json)?;
        let mut exchange = None;
        if let Some(adoption) = adoption {
            match self.send(Write::Merge, adoption, Form::Whole).await {
                // The adoption has moved the object on, and is all that has.
                Exchange { result: Ok(adopted), .. } if self.is_conditional() => {
                    body = self.update_bodies(&adopted.body)?.body
                }
                Exchange { result: Ok(_), .. } => {}
                failed => exchange = Some(failed),
            }
        }
        let how = match self.writing.strategy {
            Strategy::Replace => Write::Replace,
            Strategy::Merge => Write::Merge,
            Strategy::ServerSide | Strategy::Create => self.apply(),
        };
        let exchange = match exchange {
            Some(failed) => failed,
            None => self.send(how, body, Form::Whole).await,
        };
        // Without a lost answer, whatever changed before our next read was someone else's doing.
        if exchange.result.as_ref().is_err_and(|error| error.reason == Reason::Conflict) && !exchange.repeated {
            self.before = None;
        }
        let reply = exchange.result?;
        if let Some(warning) = warning {
            (self.warn)(warning);
        }
        let content_of = |json: &[u8]| {
            cluster::parse(json)
                .map(|object| content::content(object, &self.object, &self.target.resource, &self.writing))
        };
        let action = match reply.created || self.may_have_created {
            true => Action::Created,
            false if content_of(&before)? == content_of(&reply.body)? => Action::Unchanged,
            false => Action::Configured,
        };
        Ok(Written { action, object: Some(reply.body) })
    }

    fn update_bodies(&self, json: &[u8]) -> Result<Bodies, ApiError> {
        let live: Value = cluster::parse(json)?;
        let update = update::prepare(self.object.value(), &live, &self.writing);
        let warning = update.staying_fields(&self.object);
        let Update { mut body, ownership } = update;
        if self.is_conditional() {
            update::expect_version(&mut body, &live);
        }
        let adoption = ownership.filter(|ownership| ownership.needs_rewrite()).map(|ownership| {
            let fields = ownership.managed_fields(&self.writing.field_manager, &self.object.id.api_version);
            json!({"metadata": {"managedFields": fields, "resourceVersion": live["metadata"]["resourceVersion"]}})
        });
        Ok(Bodies { body: body.to_string().into(), adoption: adoption.map(|patch| patch.to_string().into()), warning })
    }

    async fn write_unseen(mut self) -> Result<Written, Unwritten> {
        if let Some(objection) = stateful_set::objection_to_unseen_update(&self.object, &self.writing) {
            return Err(objection.into());
        }
        match self.create(false).await {
            Err(error) if error.reason == Reason::Conflict && self.writing.strategy == Strategy::Create => {
                Ok(Written { action: Action::Unchanged, object: None })
            }
            result => Ok(result?),
        }
    }

    /// Honours `--validate=warn` and `ignore`, which the server does not for an apply.
    fn drop_undeclared(&mut self, error: &ApiError) -> bool {
        if self.writing.validation == Validation::Strict || error.reason != Reason::UndeclaredField {
            return false;
        }
        let dropped = self.object.edit(|value| undeclared::remove_named(value, &error.message));
        if self.writing.validation == Validation::Warn {
            for path in &dropped {
                (self.warn)(self.object.warning(format!("has the unknown field {path}, which is left out")));
            }
        }
        self.complaints.push(error.message.clone());
        !dropped.is_empty()
    }
}
