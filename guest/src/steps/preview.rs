//! Works out what an apply would do: on the server where it can judge, and here where it cannot yet.

use serde_json::Value;

use super::checks::Found;
use super::write;
use super::{Run, schemas};
use crate::cluster::{self, Form, Write, WriteOptions};
use crate::execute::write::{Unwritten, Writer};
use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::crd::{Definition, changes, schema_of};
use applycrd_core::fields::update::Update;
use applycrd_core::fields::{content, simulate};
use applycrd_core::json::Json;
use applycrd_core::options::{Strategy, Validation};
use applycrd_core::plan::Action;
use applycrd_core::plan::Step;
use applycrd_core::plan::kinds::Stage;
use applycrd_core::problem::{Problem, Severity};
use applycrd_core::snapshot::Live;

pub struct Preview {
    /// Null for a new object.
    pub before: Value,
    pub after: Value,
    pub judge: Judge,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Judge {
    Server,
    /// The guest, by the CRD's schema.
    Schema,
    /// Nobody has checked more than its form.
    Nobody,
}

impl Preview {
    pub fn action(&self, run: &Run, step: &Step) -> Action {
        let content = |object: &Value| write::content_of(run, step, object.clone());
        match &self.before {
            Value::Null => Action::Created,
            before if content(before) == content(&self.after) => Action::Unchanged,
            _ => Action::Configured,
        }
    }
}

pub struct Previewer<'a> {
    run: &'a Run<'a>,
    steps: &'a [Step],
    found: &'a [Found],
    /// For each Namespace and CRD, the versions that the server already judges as the bundle would have it.
    current_versions: Vec<Vec<String>>,
}

impl<'a> Previewer<'a> {
    /// Offline, `found` is empty.
    pub fn new(run: &'a Run<'a>, steps: &'a [Step], found: &'a [Found]) -> Self {
        let current = |(step, found): (&Step, &Found)| {
            let (Live::Present(json), Stage::Crd) = (&found.reading, step.stage) else { return Vec::new() };
            let (live, new) = (cluster::parse::<Value>(json).unwrap_or_default(), step.object.value());
            let same = |version: &&str| {
                run.writing.strategy == Strategy::Create
                    || changes::between(&schema_of(&live, version), &schema_of(&new, version)).is_empty()
            };
            Definition::of(&live).served().filter(same).map(str::to_owned).collect()
        };
        Self { run, steps, found, current_versions: steps.iter().zip(found).map(current).collect() }
    }

    pub async fn preview(&self, index: usize) -> Result<Preview, Problem> {
        let (run, step) = (self.run, &self.steps[index]);
        let is_new = |need: Option<usize>| need.is_some_and(|need| matches!(self.found[need].reading, Live::Absent));
        if run.is_offline() || is_new(step.crd) || is_new(step.namespace) && step.stage == Stage::Custom {
            return self.locally(step, Value::Null, step.object.value()).await;
        }
        let (reading, before) = self.read(index).await?;
        if run.writing.strategy == Strategy::Create && !before.is_null() {
            return Ok(Preview { after: before.clone(), before, judge: Judge::Server });
        }
        let update = (!before.is_null())
            .then(|| applycrd_core::fields::update::prepare(step.object.value(), &before, &run.writing));
        let simulated = || {
            update
                .as_ref()
                .map_or_else(|| step.object.value(), |update| simulate::result(run.writing.strategy, update, &before))
        };
        if self.found.get(index).is_some_and(|found| found.upgrade.as_ref().is_some_and(|one| one.is_beyond_server())) {
            return self.locally(step, before.clone(), simulated()).await;
        }
        if step.crd.is_some_and(|crd| !self.current_versions[crd].contains(&step.resource.api.version)) {
            let after = self.under_old_schema(step, update.as_ref(), &reading).await?.unwrap_or_else(simulated);
            return self.locally(step, before.clone(), after).await;
        }
        let result = match &update {
            Some(update) if update.ownership.as_ref().is_some_and(|ownership| ownership.needs_rewrite()) => {
                self.with_adoption(step, update, &before).await.map_err(Unwritten::from)
            }
            _ => match Writer::new(&run.cluster, &run.writing, &step.target(), &step.object, Form::Whole)
                .write(reading)
                .await
            {
                Ok(written) => {
                    Ok(written.object.map(|json| cluster::parse(&json)).transpose()?.unwrap_or_else(simulated))
                }
                Err(problem) => Err(problem),
            },
        };
        match result {
            Ok(after) => Ok(Preview { before, after, judge: Judge::Server }),
            // The server has decoded the object by then, so its fields and types are sound.
            Err(Unwritten::Rejected(error)) if self.lacks_bundled_object(&error) => {
                self.locally(step, before.clone(), simulated()).await
            }
            Err(unwritten) => Err(unwritten.explain(&step.object)),
        }
    }

    /// The live object, or null. If its version is not served yet, it is read at one that is.
    async fn read(&self, index: usize) -> Result<(Live, Value), Problem> {
        let step = &self.steps[index];
        let reading = match self.found.get(index) {
            Some(found) => found.reading.clone(),
            None => write::read(self.run, self.steps, step).await,
        };
        let mut before = if let Live::Present(json) = &reading { cluster::parse(json)? } else { Value::Null };
        if let (Live::Absent, Some(Live::Present(crd))) = (&reading, step.crd.map(|crd| &self.found[crd].reading))
            && !step.crd.is_some_and(|crd| self.current_versions[crd].contains(&step.resource.api.version))
        {
            let crd = Definition::of(&cluster::parse(crd)?);
            if let Some(version) = crd.readable().filter(|_| !crd.serves(&step.resource.api.version)) {
                let target = applycrd_core::resource::Resource::defined_by(&crd, version).object(&step.object.id);
                before = self.run.cluster.get(&target, Form::Whole).await?.unwrap_or_default();
            }
        }
        Ok((reading, before))
    }

    async fn dry_run(&self, step: &Step, how: Write, body: &Value) -> Result<Value, ApiError> {
        let options = WriteOptions {
            manager: &self.run.writing.field_manager,
            validation: self.run.writing.validation,
            answer: Form::Whole,
        };
        cluster::parse(
            &self.run.cluster.write(how, &step.target(), body.to_string().into(), options).await.result?.body,
        )
    }

    /// A dry-run apply that conflicts only where the real one would, after it has adopted our earlier updates.
    async fn dry_apply(&self, step: &Step, update: &Update) -> Result<Value, ApiError> {
        let adopted = update.ownership.iter().flat_map(|ownership| &ownership.adopted);
        let is_ours = |owner: &String| adopted.clone().any(|manager| manager == owner);
        let mut result = match self
            .dry_run(step, Write::Apply { force: self.run.writing.forces(&step.object.id) }, &update.body)
            .await
        {
            Err(ApiError { reason: Reason::FieldsOwned(owners), .. }) if owners.iter().all(is_ours) => {
                self.dry_run(step, Write::Apply { force: true }, &update.body).await
            }
            result => result,
        }?;
        update.ownership.iter().for_each(|ownership| simulate::drop_abandoned(&mut result, &update.body, ownership));
        Ok(result)
    }

    /// A dry run cannot keep the adoption that the real apply starts with, so its effect goes in a merge patch.
    async fn with_adoption(&self, step: &Step, update: &Update, live: &Value) -> Result<Value, ApiError> {
        let mut result = match self.dry_apply(step, update).await {
            Err(error) if error.reason == Reason::Invalid => simulate::result(Strategy::ServerSide, update, live),
            result => result?,
        };
        for field in ["managedFields", "resourceVersion", "generation"] {
            result.set(&["metadata", field], live["metadata"][field].clone());
        }
        result["metadata"]
            .as_object_mut()
            .into_iter()
            .for_each(|metadata| metadata.retain(|_, value| !value.is_null()));
        self.dry_run(step, Write::Merge, &simulate::merge_patch(live, &result)).await
    }

    /// The server still knows the conflicts and merges lists best, where the old schema lets the object through.
    async fn under_old_schema(
        &self,
        step: &Step,
        update: Option<&Update>,
        reading: &Live,
    ) -> Result<Option<Value>, Problem> {
        let (Some(update), Live::Present(_), Strategy::ServerSide) = (update, reading, self.run.writing.strategy)
        else {
            return Ok(None);
        };
        match self.dry_apply(step, update).await {
            Ok(merged) => Ok(Some(merged)),
            Err(error) if error.is_invalid() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the server misses a namespace, role or account that the real run would have created first.
    fn lacks_bundled_object(&self, error: &ApiError) -> bool {
        let Reason::Missing { kind, name } = &error.reason else { return false };
        let mut earlier = self.steps.iter().take_while(|step| step.stage < Stage::Workload);
        earlier.any(|step| {
            step.object.id.name == *name
                && (step.resource.api.plural == *kind || step.object.id.kind.eq_ignore_ascii_case(kind))
        })
    }

    async fn locally(&self, step: &Step, before: Value, mut after: Value) -> Result<Preview, Problem> {
        let (run, object) = (self.run, &step.object);
        let Some(validator) = schemas::validator(run, self.steps, step).await else {
            if object.id.is("", "Secret") && !run.is_offline() {
                content::encode_string_data(&mut after);
            }
            return Ok(Preview { before, after, judge: Judge::Nobody });
        };
        // What the stored object holds beyond the manifest is the upgrade check's concern.
        let unknown = validator.admit(&mut object.value(), None).unknown;
        let status = after.unset(&["status"]).filter(|_| !step.resource.has_status);
        status.into_iter().for_each(|status| after.set(&["status"], status));
        let old = Some(&before).filter(|before| !before.is_null());
        let mut verdict = validator.admit(&mut after, old);
        // The server ignores a status that it will not store, and tolerates old faults in values that stay.
        let tolerated = old.map(|old| validator.admit(&mut old.clone(), None).errors).unwrap_or_default();
        verdict
            .errors
            .retain(|error| !(tolerated.contains(error) || step.resource.has_status && error.starts_with("status")));
        for path in unknown {
            match run.writing.validation {
                Validation::Strict => verdict.errors.push(format!("{path}: is not a field of the schema")),
                Validation::Warn => run.report.problem(object.warning(format!("has the unknown field {path}"))),
                Validation::Ignore => {}
            }
        }
        if !verdict.doubts.is_empty() {
            run.report.problem(object.warning("could not be checked in full").cause(verdict.doubts.join("\n")));
        }
        if !verdict.errors.is_empty() {
            let hint = "correct the manifest to match its CRD's schema";
            return Err(object.cannot(Severity::BadInput, "apply").cause(verdict.errors.join("\n")).hint(hint));
        }
        if run.is_offline() {
            after = object.value();
        }
        Ok(Preview { before, after, judge: Judge::Schema })
    }
}
