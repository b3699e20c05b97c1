//! Deletes an object and waits until it is gone. It never strips a finalizer.

use std::cell::RefCell;
use std::collections::HashSet;

use applycrd_core::guards::deletion::{Fate, Judged};
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::model::problem::{Problem, Subject};
use applycrd_core::observed::LiveObject;
use applycrd_core::observed::cascade::Purpose;
use applycrd_core::observed::set_record::Record;
use applycrd_core::plan::{Plan, recreate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::second_look::SecondLook;
use super::set;
use crate::cluster::time::Poll;
use crate::cluster::{Cluster, Dependents, Form, Head};
use crate::report::Waiting;
use crate::{backup, cluster, report};

/// What the deletes of one run share.
pub struct Deletion<'a> {
    planned: &'a Judged,
    own_webhooks: &'a HashSet<String>,
    second_look: SecondLook<'a>,
    /// Before the first delete, what goes along with the others is saved.
    dependents_saved: tokio::sync::OnceCell<Result<(), Problem>>,
    /// The UIDs of what the server is still deleting.
    lingering: RefCell<HashSet<String>>,
    /// While the first ones linger, asking about thousands more would only load the server.
    watchers: Semaphore,
}

impl<'a> Deletion<'a> {
    pub fn new(plan: &'a Plan, concurrency: usize) -> Self {
        Self {
            planned: &plan.deletes,
            own_webhooks: &plan.own_webhooks,
            second_look: SecondLook::new(&plan.deletes),
            dependents_saved: Default::default(),
            lingering: Default::default(),
            watchers: Semaphore::new(concurrency),
        }
    }

    /// The one way to delete, for every command. `pruned_from` is the set, in a prune.
    pub async fn delete(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        object: &LiveObject,
        pruned_from: Option<&(ApplySet, Record)>,
    ) -> Result<Action, Problem> {
        if self.planned.cascade.purpose == Purpose::Recreate && recreate::leaves_dependents(&subject.id) {
            self.save(cluster, object).await?;
            return self.send(cluster, subject, object, Dependents::Stay).await;
        }
        let result = self.delete_if_judged_safe(cluster, subject, object, pruned_from).await;
        self.second_look.ended(object, matches!(result, Ok(Action::Deleted | Action::Absent)));
        result
    }

    /// The members of the set that were to be deleted, and stay.
    pub fn spared_members(&self) -> Vec<Identity> {
        self.second_look.spared_members()
    }

    async fn delete_if_judged_safe(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        object: &LiveObject,
        pruned_from: Option<&(ApplySet, Record)>,
    ) -> Result<Action, Problem> {
        let mut judged = self.second_look.fate(cluster, object).await?;
        // A backup can take long, so the object is judged again after it.
        if cluster.backs_up() && matches!(judged, Some((Fate::Goes, _))) {
            self.save(cluster, object).await?;
            judged = self.second_look.fate(cluster, object).await?;
        }
        if let Some(set) = pruned_from {
            set::check_not_superseded(cluster, set).await?;
        }
        match judged {
            Some((Fate::Stays(warning) | Fate::StaysUnlessEmptied(warning), _)) => {
                report::problem(warning);
                Ok(Action::Skipped)
            }
            Some((Fate::Refused(refusal), _)) => Err(refusal.as_cause_for(subject)),
            // A second delete would replace the way in which the first treats the dependents.
            Some((Fate::Goes, live)) if live.is_terminating => {
                if !cluster.dry_run {
                    self.expect_to_go(object);
                }
                Ok(Action::Deleted)
            }
            // The delete names the UID, so it can do nothing to an object that is gone or replaced.
            Some((Fate::Goes, _)) | None => self.send(cluster, subject, object, Dependents::Go).await,
        }
    }

    async fn save(&self, cluster: &Cluster, object: &LiveObject) -> Result<(), Problem> {
        if !cluster.backs_up() {
            return Ok(());
        }
        let save_dependents = || Box::pin(backup::save_dependents(cluster, self.planned));
        self.dependents_saved.get_or_init(save_dependents).await.clone()?;
        Box::pin(backup::save_with_contents(cluster, &object.target)).await
    }

    async fn send(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        object: &LiveObject,
        dependents: Dependents,
    ) -> Result<Action, Problem> {
        let patient = if cluster.dry_run && !self.own_webhooks.is_empty() { &cluster.briefly() } else { cluster };
        let exchange = patient.delete(&object.target, &object.uid, dependents).await;
        let is_gone = match exchange.result {
            Ok(reply) => {
                cluster.dry_run || cluster::parse::<Value>(&reply.body).is_ok_and(|answer| answer["kind"] == "Status")
            }
            Err(ApiError { reason: Reason::WebhookDown(name), .. })
                if cluster.dry_run && self.own_webhooks.contains(&name) =>
            {
                report::problem(
                    subject.warning("cannot be judged until the input's own webhook, which is down, is deleted"),
                );
                true
            }
            // Only a read can tell whether the object is gone, replaced, or already on its way.
            Err(error) if matches!(error.reason, Reason::NotFound | Reason::KindNotServed | Reason::Conflict) => {
                match cluster.find::<Head>(&object.target, Form::Metadata).await?.map(|head| head.metadata) {
                    Some(live) if is_same(&live, object) && live.deletion_timestamp.is_some() => cluster.dry_run,
                    Some(live) if is_same(&live, object) => return Err(error.into()),
                    _ if exchange.repeated => true,
                    Some(_) => {
                        let warning =
                            subject.warning("was replaced meanwhile by another of its name, which is left alone");
                        report::problem(warning.hint("run the command again to delete that one"));
                        return Ok(Action::Absent);
                    }
                    None => return Ok(Action::Absent),
                }
            }
            Err(error) => return Err(error.into()),
        };
        if !is_gone {
            self.expect_to_go(object);
        }
        Ok(Action::Deleted)
    }

    pub fn expect_to_go(&self, object: &LiveObject) {
        self.lingering.borrow_mut().insert(object.uid.clone());
    }

    pub async fn until_gone(&self, cluster: &Cluster, subject: &Subject, object: &LiveObject) -> Result<(), Problem> {
        if !self.lingering.borrow_mut().remove(&object.uid) {
            return Ok(());
        }
        let poll = Poll::new(cluster.timeout);
        let _watching = self.watchers.acquire().await;
        let _waiting = Waiting::on(format!("{} to go", subject.id));
        loop {
            let head: Option<Head> = cluster.find(&object.target, Form::Metadata).await?;
            let Some(live) = head.map(|head| head.metadata).filter(|live| is_same(live, object)) else { return Ok(()) };
            if !poll.again().await {
                let held_by = live.finalizers.map(|names| format!(", held by the finalizers {}", names.join(", ")));
                return Err(Problem::failure(
                    format!("it is still terminating{}", held_by.unwrap_or_default()),
                    "check the controller that should finish it, then run the command again",
                ));
            }
        }
    }
}

fn is_same(live: &ObjectMeta, object: &LiveObject) -> bool {
    live.uid.as_deref().unwrap_or_default() == object.uid
}
