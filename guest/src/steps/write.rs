//! Reads one object, and says whether it needs a write.

use applycrd_core::api_error::ApiError;
use applycrd_core::options::Strategy;
use applycrd_core::plan::Step;
use applycrd_core::snapshot::{self, Live};
use bytes::Bytes;
use serde_json::Value;

use super::{Run, schemas};
use crate::cluster::Form;

pub async fn read(run: &Run<'_>, steps: &[Step], step: &Step) -> Live {
    assess(run, steps, step, run.cluster.fetch(&step.target(), Form::Whole).await).await
}

pub async fn assess(run: &Run<'_>, steps: &[Step], step: &Step, live: Result<Option<Bytes>, ApiError>) -> Live {
    let json = match Live::from(live) {
        Live::Present(json) if !run.writing.always_write && !run.is_preview() => json,
        other => return other,
    };
    let is_no_op = |schema: &Value| snapshot::is_no_op(&step.object, &step.resource, &json, schema, &run.writing);
    let mut no_op = is_no_op(&Value::Null);
    if !no_op && step.crd.is_some() && run.writing.strategy == Strategy::ServerSide {
        no_op = schemas::schema(run, steps, step).await.is_some_and(|schema| is_no_op(&schema));
    }
    if no_op { Live::Settled(run.prints_objects().then_some(json)) } else { Live::Present(json) }
}

pub fn content_of(run: &Run, step: &Step, object: Value) -> Value {
    applycrd_core::fields::content::content(object, &step.object, &step.resource, &run.writing)
}
