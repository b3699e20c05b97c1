//! Finds the dependencies that the input leaves to the cluster.

use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::options::Selection;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use applycrd_core::snapshot::order::Order;
use applycrd_core::snapshot::{Snapshot, order};

use super::kinds;
use crate::cluster::{Cluster, Form};

/// Fills in the snapshot's order, and returns its faults. With `must_exist`, each foreign
/// dependency is read.
pub async fn read(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    selection: &Selection,
    must_exist: bool,
) -> Vec<Problem> {
    let (mut order, mut problems) = Order::of(snapshot, selection);
    let foreign = if cluster.mode.is_offline() {
        Vec::new()
    } else {
        order.foreign(snapshot)
    };
    let reads = foreign.into_iter().map(async |(id, dependent)| {
        match find(cluster, id, must_exist).await {
            Ok(found) => found.ok_or_else(|| order::missing_dependency(id, dependent)),
            Err(problem) => {
                Err(problem.while_trying_to(&format!("read {id} for"), &dependent.object.subject()))
            }
        }
    });
    for answer in cluster.run_all(reads).await {
        match answer {
            Ok(target) => order.outside.push(target),
            Err(problem) => problems.push(problem),
        }
    }
    snapshot.order = order;
    problems
}

/// Finds where a dependency is served. Returns `None` if it is not, or if it `must_exist` and does
/// not.
async fn find(
    cluster: &Cluster,
    id: &Identity,
    must_exist: bool,
) -> Result<Option<Target>, Problem> {
    let resource = kinds::served_anywhere(cluster, id)
        .await?
        .filter(|resource| resource.namespaced == id.namespace.is_some());
    let Some(target) = resource.map(|resource| resource.object(id)) else {
        return Ok(None);
    };
    if must_exist {
        cluster.demand(&Access::get(&target))?;
        let live = cluster.get_json_if_served(&target, Form::Metadata).await?;
        if live.is_none() {
            return Ok(None);
        }
    }
    Ok(Some(target))
}
