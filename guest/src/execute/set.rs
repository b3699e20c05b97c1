//! Keeps a set's record. Each write of the parent goes over the version that was read.

use std::time::Duration;

use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::api_error::Reason;
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::set_record::{Joining, Parent, Record};
use applycrd_core::plan::request;

use super::sender::Sender;
use crate::cluster::Cluster;
use crate::cluster::time::{Poll, sleep};
use crate::observe::set::{parent, vanished};
use crate::report;
use crate::write::RequestSink;

/// How long the deletes that another run has already sent are given to take effect.
const DELETES_LAND: Duration = Duration::from_secs(2);

/// Writes the record that `next` makes from the parent, and returns it. After a conflict it reads
/// the parent and calls `next` again.
async fn update(
    cluster: &Cluster,
    sender: &Sender<'_>,
    set: &ApplySet,
    mut current: Option<Parent>,
    next: impl Fn(Option<&Parent>) -> Result<Record, Problem>,
) -> Result<Record, Problem> {
    let poll = Poll::new(cluster.timeout);
    loop {
        let record = next(current.as_ref())?;
        let Some(request) = request::set::write_record(set, &record, current.as_ref()) else {
            return Ok(record);
        };
        match sender.send(cluster, &request).await?.result {
            Ok(_) => return Ok(record),
            Err(error) if error.reason == Reason::Conflict && poll.again().await => {
                current = parent(cluster, set).await?
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Adds the input's kinds and namespaces to the parent's record, before any member is written.
pub async fn open(
    cluster: &Cluster,
    sender: &Sender<'_>,
    joining: &Joining,
    take_over: &[String],
    is_change: bool,
) -> Result<(), Problem> {
    update(
        cluster,
        sender,
        &joining.set,
        joining.parent.clone(),
        |current| joining.opened(current, take_over, is_change),
    )
    .await?;
    Ok(())
}

/// Makes sure that the parent still lists the input, and fails if another release has taken the set
/// meanwhile.
pub async fn confirm(
    cluster: &Cluster,
    sender: &Sender<'_>,
    joining: &Joining,
) -> Result<(), Problem> {
    let current = parent(cluster, &joining.set).await?;
    let record = update(cluster, sender, &joining.set, current, |current| {
        joining.confirmed(current)
    })
    .await?;
    if record.release == joining.input.release {
        Ok(())
    } else {
        Err(joining.set.superseded())
    }
}

/// Records on the parent that the run has ended well.
pub async fn close(
    cluster: &Cluster,
    sender: &Sender<'_>,
    joining: &Joining,
) -> Result<(), Problem> {
    let set = &joining.set;
    let next = |current: Option<&Parent>| match current {
        Some(parent) if joining.input.is_release_of(current) => {
            Ok(parent.record.completing(current))
        }
        _ => Err(set.superseded()),
    };
    update(cluster, sender, set, parent(cluster, set).await?, next).await?;
    Ok(())
}

/// Fails if any of the members that this run has read is gone or terminating by now. An earlier run
/// sends no new delete once it sees our record, but it may have deleted what we read before that.
pub async fn confirm_members(
    cluster: &Cluster,
    seen: &[Target],
    may_be_pruning: bool,
) -> Result<(), Problem> {
    if may_be_pruning && !seen.is_empty() {
        sleep(DELETES_LAND).await;
    }
    let gone = vanished(cluster, seen).await?;
    if gone.count == 0 {
        return Ok(());
    }
    let cause = format!(
        "these were deleted after this run read them, as by the prune of an earlier run: {gone}"
    );
    Err(Problem::failure(cause, "run this command again"))
}

/// Reduces the parent's record to what remains after a prune. `spared` are the members that turned
/// out to stay.
pub async fn narrow(
    cluster: &Cluster,
    sender: &Sender<'_>,
    (set, rest): &(ApplySet, Record),
    spared: &[Identity],
) -> Result<(), Problem> {
    if !cluster.mode.is_live() {
        return Ok(());
    }
    let mut rest = rest.clone();
    for id in spared {
        rest.add(id);
    }
    let next = |current: Option<&Parent>| {
        if rest.is_release_of(current) {
            Ok(rest.completing(current))
        } else {
            Err(set.superseded())
        }
    };
    update(cluster, sender, set, parent(cluster, set).await?, next).await?;
    Ok(())
}

/// Fails if another release has taken the set, since the apply and its waits may have been long.
pub async fn check_not_superseded(
    cluster: &Cluster,
    (set, rest): &(ApplySet, Record),
) -> Result<(), Problem> {
    if cluster.mode.is_live() && !rest.is_release_of(parent(cluster, set).await?.as_ref()) {
        return Err(set.superseded());
    }
    Ok(())
}

/// Takes a member that is marked to be kept out of its set.
pub async fn leave(
    cluster: &Cluster,
    sender: &Sender<'_>,
    subject: &Subject,
    live: &LiveObject,
) -> Result<(), Problem> {
    let request = request::set::leave_set(live);
    match sender.send(cluster, &request).await?.result {
        Ok(_) => {}
        Err(error) if error.reason == Reason::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    if let Some(mark) = live.mark {
        report::note(format!(
            "{} stays, and leaves the set: it has {mark}",
            subject.id
        ));
    }
    Ok(())
}
