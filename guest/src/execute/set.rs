//! Keeps a set's record. Each write of the parent goes over the version that was read.

use std::time::Duration;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::annotations::PART_OF;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::options::Validation;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::set_record::{Joining, Parent, Record};
use serde_json::json;

use crate::backup::Occasion;
use crate::cluster::time::{Poll, sleep};
use crate::cluster::{Cluster, Form, Write, WriteOptions};
use crate::observe::set::{parent, vanished};
use crate::write::MUST_BE_ABSENT;
use crate::{backup, report};

/// How long the deletes that another run has already sent are given to take effect.
const DELETES_LAND: Duration = Duration::from_secs(2);
const OPTIONS: WriteOptions =
    WriteOptions { manager: "applycrd-applyset", validation: Validation::Strict, answer: Form::Metadata };

/// Writes the record that `next` makes of the parent, and asks again if someone else was faster.
async fn update(
    cluster: &Cluster,
    set: &ApplySet,
    mut current: Option<Parent>,
    mut next: impl FnMut(Option<&Parent>) -> Result<Record, Problem>,
) -> Result<(), Problem> {
    let poll = Poll::new(cluster.timeout);
    loop {
        let record = next(current.as_ref())?;
        if current.as_ref().is_some_and(|parent| parent.holds(&record)) {
            return Ok(());
        }
        let body = record.manifest(set, current.as_ref().map_or(MUST_BE_ABSENT, |parent| &parent.resource_version));
        match cluster.write(Write::Apply { force: true }, &set.parent, body.to_string().into(), OPTIONS).await.result {
            Err(error) if error.reason == Reason::Conflict && poll.again().await => {
                current = parent(cluster, set).await?
            }
            result => return Ok(result.map(drop)?),
        }
    }
}

fn release(parent: Option<&Parent>) -> Option<&String> {
    parent.map(|parent| &parent.record.release)
}

pub async fn open(
    cluster: &Cluster,
    Joining { set, parent: seen, input }: &Joining,
    take_over: &[String],
) -> Result<(), Problem> {
    // A restore keeps our own record by --applyset, but cannot remake another tool's.
    if cluster.backs_up() && seen.as_ref().is_some_and(|parent| parent.objection(set, &[]).is_some()) {
        backup::save_one(cluster, &set.parent, Occasion::Change).await?;
    }
    let next = |current: Option<&Parent>| {
        current.and_then(|parent| parent.objection(set, take_over)).map_or(Ok(()), Err)?;
        // The members were listed under the release that was seen.
        if release(current) != release(seen.as_ref()) && release(current) != Some(&input.release) {
            return Err(set.superseded());
        }
        Ok(current.map_or(input.clone(), |parent| input.with(&parent.record)))
    };
    update(cluster, set, seen.clone(), next).await
}

pub async fn confirm(cluster: &Cluster, Joining { set, input, .. }: &Joining) -> Result<(), Problem> {
    let mut is_ours = false;
    // The other run may have narrowed the record to its own kinds.
    let next = |current: Option<&Parent>| {
        current.and_then(|parent| parent.objection(set, &[])).map_or(Ok(()), Err)?;
        is_ours = release(current) == Some(&input.release);
        Ok(current.map_or(input.clone(), |parent| parent.record.with(input)))
    };
    update(cluster, set, parent(cluster, set).await?, next).await?;
    if is_ours { Ok(()) } else { Err(set.superseded()) }
}

/// The earlier run sends no new delete once it sees our record, but it may have deleted what we read before that.
pub async fn confirm_members(cluster: &Cluster, seen: &[Target], may_be_pruning: bool) -> Result<(), Problem> {
    if may_be_pruning && !seen.is_empty() {
        sleep(DELETES_LAND).await;
    }
    let gone = vanished(cluster, seen).await?;
    if gone.count == 0 {
        return Ok(());
    }
    let cause = format!("these were deleted after this run read them, as by the prune of an earlier run: {gone}");
    Err(Problem::failure(cause, "run this command again"))
}

/// `spared` are the members that turned out to stay.
pub async fn narrow(cluster: &Cluster, (set, rest): &(ApplySet, Record), spared: &[Identity]) -> Result<(), Problem> {
    let mut rest = rest.clone();
    spared.iter().for_each(|id| rest.add(id));
    let next = |current: Option<&Parent>| {
        if release(current) == Some(&rest.release) { Ok(rest.clone()) } else { Err(set.superseded()) }
    };
    if cluster.dry_run { Ok(()) } else { update(cluster, set, parent(cluster, set).await?, next).await }
}

/// Fails if another release has taken the set, since the apply and its waits may have been long.
pub async fn check_not_superseded(cluster: &Cluster, (set, rest): &(ApplySet, Record)) -> Result<(), Problem> {
    if !cluster.dry_run && release(parent(cluster, set).await?.as_ref()) != Some(&rest.release) {
        return Err(set.superseded());
    }
    Ok(())
}

pub async fn let_go(cluster: &Cluster, subject: &Subject, live: &LiveObject) -> Result<(), Problem> {
    if cluster.backs_up() {
        backup::save_one(cluster, &live.target, Occasion::Change).await?;
    }
    let patch = json!({"metadata": {"uid": live.uid, "labels": {PART_OF: null}}});
    match cluster.write(Write::Merge, &live.target, patch.to_string().into(), OPTIONS).await.result {
        Ok(_) | Err(ApiError { reason: Reason::NotFound, .. }) => {}
        Err(error) => return Err(error.into()),
    }
    if let Some(mark) = live.mark {
        report::note(format!("{} stays, and leaves the set: it has {mark}", subject.id));
    }
    Ok(())
}
