//! Deletes an object and waits until it is gone. It never strips a finalizer.

use std::cell::RefCell;
use std::collections::HashSet;

use applycrd_core::guards::deletion::Fate;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::set_record::Record;
use applycrd_core::plan::Plan;
use applycrd_core::plan::request::{Dependents, Request};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::second_look::{SecondLook, current_metadata};
use super::sender::Sender;
use super::set;
use crate::cluster::time::Poll;
use crate::cluster::{self, Cluster, Form, Head};
use crate::observe::terminating;
use crate::report::{self, Waiting};
use crate::write::RequestSink;

/// How often a delete is sent at most. A delete is conditional on the state that was judged, which
/// a busy controller may leave a few times in a row.
const MOST_TRIES: usize = 20;

/// What the deletes of one run share.
pub struct Deletion<'a> {
    sender: &'a Sender<'a>,
    own_webhooks: &'a HashSet<String>,
    second_look: SecondLook<'a>,
    /// The UIDs of what the server is still deleting.
    terminating: RefCell<HashSet<String>>,
    /// Limits how many terminating objects are polled at once. While the first ones linger, asking
    /// about thousands more would only load the server.
    watchers: Semaphore,
}

/// One delete of a plan.
pub struct Delete<'a> {
    /// How messages name the object.
    pub subject: &'a Subject,
    /// The object as the plan saw it.
    pub object: &'a LiveObject,
    /// Whether its dependents are garbage-collected or orphaned.
    pub dependents: Dependents,
    /// In a prune, the set and its record under this run's release.
    pub pruned_from: Option<&'a (ApplySet, Record)>,
}

impl<'a> Delete<'a> {
    /// A delete that takes the object's dependents along, and is not part of a prune.
    pub fn of(subject: &'a Subject, object: &'a LiveObject) -> Self {
        Self {
            subject,
            object,
            dependents: Dependents::Collected,
            pruned_from: None,
        }
    }
}

impl<'a> Deletion<'a> {
    /// Prepares for the plan's deletes. At most `concurrency` objects are waited for at once.
    pub fn new(plan: &'a Plan, sender: &'a Sender<'a>, concurrency: usize) -> Self {
        Self {
            sender,
            own_webhooks: &plan.own_webhooks,
            second_look: SecondLook::new(&plan.deletes),
            terminating: RefCell::default(),
            watchers: Semaphore::new(concurrency),
        }
    }

    /// Checks again that the delete is safe, and sends it. Every command deletes through this. The
    /// result is `Deleted`, `Absent` or `Skipped`.
    pub async fn delete(&self, cluster: &Cluster, delete: Delete<'_>) -> Result<Action, Problem> {
        let result = self.delete_if_judged_safe(cluster, &delete).await;
        let is_deleted = matches!(result, Ok(Action::Deleted | Action::Absent));
        self.second_look.ended(delete.object, is_deleted);
        result
    }

    /// The members of the set that the last check has kept, or whose delete has failed.
    pub fn spared_members(&self, set_id: &str) -> Vec<Identity> {
        self.second_look.spared_members(set_id)
    }

    async fn delete_if_judged_safe(
        &self,
        cluster: &Cluster,
        delete: &Delete<'_>,
    ) -> Result<Action, Problem> {
        let Delete {
            subject,
            object,
            dependents,
            pruned_from,
        } = *delete;
        let mut may_have_deleted = false;
        let mut tries = 0;
        loop {
            let judged = match dependents {
                Dependents::Collected => self.second_look.fate(cluster, object).await?,
                // Nothing goes with it, so there is nothing to judge.
                Dependents::Orphaned => current_metadata(cluster, object)
                    .await?
                    .map(|live| (Fate::Goes, live)),
            };
            if let Some(set) = pruned_from {
                set::check_not_superseded(cluster, set).await?;
            }
            let live = match judged {
                None if may_have_deleted => return Ok(Action::Deleted),
                None => return absent(cluster, subject, object).await,
                Some((Fate::Stays(warning) | Fate::StaysUnlessEmptied(warning), _)) => {
                    report::problem(warning);
                    return Ok(Action::Skipped);
                }
                Some((Fate::Refused(refusal), _)) => return Err(refusal.as_cause_for(subject)),
                Some((Fate::Goes, live)) => live,
            };
            let request = Request::delete_as_judged(&object.target, &live, dependents);
            // A dry run cannot delete the input's own webhook, so it does not wait for that to come
            // back.
            let may_be_stuck = !cluster.mode.is_live() && !self.own_webhooks.is_empty();
            let patience = if may_be_stuck {
                &cluster.with_short_timeout()
            } else {
                cluster
            };
            let exchange = self.sender.send(patience, &request).await?;
            may_have_deleted |= exchange.repeated;
            tries += 1;
            match exchange.result {
                Ok(reply) => {
                    let is_gone = cluster::parse::<Value>(&reply.body)
                        .is_ok_and(|answer| answer["kind"] == "Status");
                    if !is_gone {
                        self.expect_to_go(cluster, object);
                    }
                    return Ok(Action::Deleted);
                }
                Err(ApiError {
                    reason: Reason::WebhookDown(name),
                    ..
                }) if may_be_stuck && self.own_webhooks.contains(&name) => {
                    let what =
                        "cannot be judged until the input's own webhook, which is down, is deleted";
                    report::problem(subject.warning(what));
                    return Ok(Action::Deleted);
                }
                Err(error) if error.reason == Reason::Conflict && tries < MOST_TRIES => {}
                // A webhook may deny with a 404, so only a read can tell that the object is gone.
                Err(error)
                    if matches!(error.reason, Reason::NotFound | Reason::KindNotServed)
                        && tries < MOST_TRIES
                        && current_metadata(cluster, object).await?.is_none() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn expect_to_go(&self, cluster: &Cluster, object: &LiveObject) {
        if cluster.mode.is_live() {
            self.terminating.borrow_mut().insert(object.uid.clone());
        }
    }

    /// Waits for an object whose delete the server has not finished.
    pub async fn until_gone(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        object: &LiveObject,
    ) -> Result<(), Problem> {
        if !self.terminating.borrow_mut().remove(&object.uid) {
            return Ok(());
        }
        let poll = Poll::new(cluster.timeout);
        let _watching = self.watchers.acquire().await;
        let _waiting = Waiting::on(format!("{} to go", subject.id));
        while let Some(live) = current_metadata(cluster, object).await? {
            if !poll.again().await {
                return Err(stuck(cluster, object, live).await);
            }
        }
        Ok(())
    }
}

/// The failure for an object that has not gone in time.
async fn stuck(cluster: &Cluster, object: &LiveObject, metadata: ObjectMeta) -> Problem {
    let mut live = serde_json::json!({"metadata": metadata});
    if object.is_container()
        && let Ok(Some(whole)) = cluster.get_if_served(&object.target, Form::Whole).await
    {
        live = whole;
    }
    terminating::stuck(cluster, &live).await
}

/// Returns `Absent` for an object that is gone, with a warning if another now has its name.
async fn absent(
    cluster: &Cluster,
    subject: &Subject,
    object: &LiveObject,
) -> Result<Action, Problem> {
    let replacement: Option<Head> = cluster
        .get_or_prove_absent(&object.target, Form::Metadata)
        .await?;
    if replacement.is_some() {
        let warning =
            subject.warning("was replaced meanwhile by another of its name, which is left alone");
        report::problem(warning.hint("run the command again to delete that one"));
    }
    Ok(Action::Absent)
}
