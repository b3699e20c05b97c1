//! The schemas of kinds, parsed only when something needs them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use applycrd_core::crd::schema::validate::Validator;
use applycrd_core::crd::schema_of;
use applycrd_core::fields::published;
use applycrd_core::model::json::Json;
use applycrd_core::model::kinds;
use applycrd_core::model::resource::Resource;
use applycrd_core::snapshot::Entry;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::kinds::live_crd;
use crate::cluster::Cluster;

/// A CRD with more versions than this is kept, and not parsed again for each.
const MOST_PARSED_AGAIN: usize = 8;

/// Values that are made once for each CRD name and version.
type Cache<T> = RefCell<HashMap<(String, String), Rc<OnceCell<Option<Rc<T>>>>>>;

/// A cache of schemas, and of the validators that are built from them.
#[derive(Default)]
pub struct Schemas {
    schemas: Cache<Value>,
    published: Cache<Value>,
    validators: Cache<Validator>,
    many_versioned: RefCell<HashMap<String, Value>>,
}

async fn cached<T>(
    cache: &Cache<T>,
    resource: &Resource,
    make: impl Future<Output = Option<T>>,
) -> Option<Rc<T>> {
    let cell = cache
        .borrow_mut()
        .entry((resource.name(), resource.api.version.clone()))
        .or_default()
        .clone();
    cell.get_or_init(async || make.await.map(Rc::new))
        .await
        .clone()
}

impl Schemas {
    /// Returns the schema of the entry's version: from the input, or else from the cluster if it
    /// may be read there.
    pub async fn schema(&self, cluster: &Cluster, entry: &Entry) -> Option<Rc<Value>> {
        let resource = &entry.target.resource;
        let load = async {
            if let Some(crd) = self.many_versioned.borrow().get(&resource.name()) {
                return Some(schema_of(crd, &resource.api.version));
            }
            let crd = match &entry.crd {
                Some(crd) => crd.object.value(),
                None if cluster.mode.is_offline() || kinds::is_built_in(&resource.api.group) => {
                    return None;
                }
                None => live_crd(cluster, resource).await?,
            };
            let schema = schema_of(&crd, &resource.api.version);
            if crd["spec"]["versions"].list().len() > MOST_PARSED_AGAIN {
                self.many_versioned
                    .borrow_mut()
                    .insert(resource.name(), crd);
            }
            Some(schema)
        };
        cached(&self.schemas, resource, load).await
    }

    /// Returns the schema by which the entry is merged: its CRD's, or else the one that the server
    /// publishes, which any user may read.
    pub async fn for_merging(&self, cluster: &Cluster, entry: &Entry) -> Option<Rc<Value>> {
        if let Some(schema) = self.schema(cluster, entry).await {
            return Some(schema);
        }
        let resource = &entry.target.resource;
        let load = async {
            let document = cluster
                .with_short_timeout()
                .openapi(&resource.api.api_version, cluster.started)
                .await?;
            published::schema(&document, resource)
        };
        cached(&self.published, resource, load).await
    }

    /// Returns the validator for the entry's schema, if there is a schema.
    pub async fn validator(&self, cluster: &Cluster, entry: &Entry) -> Option<Rc<Validator>> {
        let build = async {
            let schema = self.schema(cluster, entry).await?;
            Some(Validator::new(Value::clone(&schema)))
        };
        cached(&self.validators, &entry.target.resource, build).await
    }
}
