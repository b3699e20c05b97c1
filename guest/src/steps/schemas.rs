//! The schemas of custom resources, parsed only when something needs them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Run, resolve};
use crate::cluster::Form;
use applycrd_core::access::Access;
use applycrd_core::crd::schema_of;
use applycrd_core::crd::validate::Validator;
use applycrd_core::plan::{Step, kinds};

/// By CRD name and version.
type Cache<T> = RefCell<HashMap<(String, String), Rc<OnceCell<Option<Rc<T>>>>>>;

#[derive(Default)]
pub struct Schemas {
    schemas: Cache<Value>,
    validators: Cache<Validator>,
}

async fn cached<T>(cache: &Cache<T>, step: &Step, make: impl Future<Output = Option<T>>) -> Option<Rc<T>> {
    let cell = cache.borrow_mut().entry((step.resource.name(), step.resource.api.version.clone())).or_default().clone();
    cell.get_or_init(async || make.await.map(Rc::new)).await.clone()
}

/// From the bundle, or else from the cluster if it may be read there.
pub async fn schema(run: &Run<'_>, steps: &[Step], step: &Step) -> Option<Rc<Value>> {
    let load = async {
        let crd = match step.crd {
            Some(index) => steps[index].object.value(),
            None if run.is_offline() || kinds::is_built_in(&step.resource.api.group) => return None,
            None => {
                let target = resolve::crd_api(run, "v1").await.ok()?.named(&step.resource.name());
                run.cluster.permits(&Access::get(&target)).then_some(())?;
                run.cluster.get(&target, Form::Whole).await.ok()??
            }
        };
        Some(schema_of(&crd, &step.resource.api.version))
    };
    cached(&run.schemas.schemas, step, load).await
}

pub async fn validator(run: &Run<'_>, steps: &[Step], step: &Step) -> Option<Rc<Validator>> {
    let build = async { Some(Validator::new(Value::clone(&*schema(run, steps, step).await?))) };
    cached(&run.schemas.validators, step, build).await
}
