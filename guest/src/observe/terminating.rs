//! Reads what holds an object that is being deleted. Whatever cannot be read costs only that detail.

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::health::terminating::{self, Remains};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use serde_json::Value;

use super::kinds;
use crate::cluster::{Cluster, Form};

/// The failure of a command that has waited in vain for this object to go.
pub async fn stuck(cluster: &Cluster, live: &Value) -> Problem {
    Problem::failure(explain(cluster, live).await, terminating::HINT)
}

/// Says that the object is terminating, and all that holds it.
pub async fn explain(cluster: &Cluster, live: &Value) -> String {
    let mut lines = vec![terminating::describe(live)];
    lines.extend(contents(cluster, live).await);
    lines.join("\n")
}

/// If the object is a terminating Namespace or CRD, says what it still holds, and what cannot be listed.
pub async fn contents(cluster: &Cluster, live: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if !readiness::is_terminating(live) {
        return lines;
    }
    let cluster = &cluster.with_short_timeout().without_retries();
    let mut remains = Remains::default();
    for collection in collections(cluster, live).await {
        if !cluster.permits(&Access::list(&collection)) {
            continue;
        }
        let add = |object| remains.add(&collection.resource.api.kind, &object);
        if let Err(error) = cluster
            .pages(&collection, Form::Metadata)
            .visit_all(add)
            .await
        {
            lines.push(format!(
                "its {} cannot be listed: {error}",
                collection.resource.name()
            ));
        }
    }
    lines.extend(remains.describe());
    lines
}

/// Where the remaining contents of a Namespace or a CRD are.
async fn collections(cluster: &Cluster, live: &Value) -> Vec<Target> {
    let id = Identity::of(live);
    let mut collections = Vec::new();
    if id.is_crd()
        && let Ok(resource) = Definition::of(live).instance_resource()
    {
        collections.push(resource.all());
    }
    if id.is_namespace() {
        for name in terminating::remaining_resources(live) {
            if let Ok(Some(kind)) = kinds::group_kind_of(cluster, name).await
                && let Ok(Some(resource)) = kinds::by_group_kind(cluster, &kind).await
            {
                collections.push(resource.collection_in(&id.name));
            }
        }
    }
    collections
}
