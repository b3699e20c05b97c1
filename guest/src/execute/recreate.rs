//! The first half of `--recreate`: deletes the old object, after asking the server once more.

use applycrd_core::check::dry_run::Prerequisites;
use applycrd_core::fields::filled_in;
use applycrd_core::guards::stateful_set;
use applycrd_core::model::action::Action;
use applycrd_core::model::options::WriteOptions;
use applycrd_core::model::problem::Problem;
use applycrd_core::observed::LiveObject;
use applycrd_core::plan::recreate;
use applycrd_core::snapshot::trial::Trial;
use applycrd_core::snapshot::{Entry, Live};

use super::deletion::{Delete, Deletion};
use crate::cluster::{Cluster, Form, Head};
use crate::observe::dry_run::DryRunner;
use crate::{cluster, observe};

/// Deletes `old` if the update still changes an immutable field, and returns whether it did. If
/// not, a plain write will do, or it is another object by now.
pub async fn delete_old(
    cluster: &Cluster,
    writing: &WriteOptions,
    deletion: &Deletion<'_>,
    entry: &Entry,
    old: &LiveObject,
) -> Result<bool, Problem> {
    let Some(json) = cluster
        .get_json_if_served(&entry.target, Form::Whole)
        .await?
    else {
        return Ok(false);
    };
    let metadata = cluster::parse::<Head>(&json)?.metadata;
    if metadata.uid.as_ref() != Some(&old.uid) {
        return Ok(false);
    }
    // Its Namespace and its CRD are written by now, so the server alone judges.
    let now = Entry {
        live: Live::Present(json.clone()),
        ..Entry::new(entry.object.clone(), &entry.target.resource)
    };
    let runner = DryRunner::new(writing, Prerequisites::of([].iter()), drop);
    match runner.run(&cluster.as_dry_run(), &now).await {
        Ok(_) => return Ok(false),
        Err(error) if error.is_immutable() => {}
        Err(error) => return Err(error.explain(&entry.object, writing)),
    }
    observe::recreate::try_create(cluster, writing, entry, &json)
        .await
        .map_err(|error| Trial::irreplaceable(&error, entry, writing))?;
    if let Some(objection) =
        stateful_set::objection_to_recreation(&entry.object, &cluster::parse(&json)?)
    {
        return Err(objection);
    }
    if let Some(objection) =
        filled_in::objection_to_recreation(&entry.object, &cluster::parse(&json)?, writing)
    {
        return Err(objection);
    }
    let subject = entry.object.subject();
    let delete = Delete {
        dependents: recreate::dependents(&subject.id),
        ..Delete::of(&subject, old)
    };
    Ok(deletion.delete(cluster, delete).await? == Action::Deleted)
}
