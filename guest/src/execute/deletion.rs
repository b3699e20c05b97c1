//! Deletes an object and waits until it is gone. It never strips a finalizer.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Instant;

use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::cascade::{Cascade, LiveObject};
use applycrd_core::check::delete::{crd_in_use, namespace_kept};
use applycrd_core::manifest::Identity;
use applycrd_core::plan::{Action, Operation, Plan};
use applycrd_core::problem::{Problem, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::cluster::time::Poll;
use crate::cluster::{self, Cluster, Dependents, Form, Head};
use crate::report::{self, Waiting};
use crate::{backup, observe};

/// What the deletes of one run share.
pub struct Deletion<'a> {
    cascade: &'a Cascade,
    own_webhooks: &'a HashSet<String>,
    /// The UID of the set's parent, if that is to go too.
    set_parent: Option<&'a String>,
    /// The UIDs of what was to be deleted, and is not known to be going.
    spared: RefCell<HashSet<String>>,
    /// Before the first delete, what goes along with the others is saved.
    dependents_saved: tokio::sync::OnceCell<Result<(), Problem>>,
    /// The UIDs of what the server is still deleting.
    lingering: RefCell<HashSet<String>>,
    /// While the first ones linger, asking about thousands more would only load the server.
    watchers: Semaphore,
    /// When the first Namespace got its last look. All of them share discovery from then on.
    last_looks_began: std::cell::OnceCell<Instant>,
}

impl<'a> Deletion<'a> {
    pub fn new(Plan { cascade, own_webhooks, nodes, .. }: &'a Plan, concurrency: usize) -> Self {
        let (spared, dependents_saved, lingering, last_looks_began) = Default::default();
        let set_parent = nodes
            .iter()
            .find_map(|node| if let Operation::DeleteSet(parent) = &node.operation { Some(&parent.uid) } else { None });
        Self {
            set_parent,
            cascade,
            own_webhooks,
            spared,
            dependents_saved,
            lingering,
            watchers: Semaphore::new(concurrency),
            last_looks_began,
        }
    }

    pub async fn delete(&self, cluster: &Cluster, subject: &Subject, object: &LiveObject) -> Result<Action, Problem> {
        let result = match self.last_look(cluster, subject, object).await {
            Ok(true) => self.send(cluster, subject, object, Dependents::Go).await,
            Ok(false) => Ok(Action::Skipped),
            Err(problem) => Err(problem),
        };
        if !matches!(result, Ok(Action::Deleted | Action::Absent)) {
            self.spare(object);
        }
        result
    }

    pub fn spare(&self, object: &LiveObject) {
        self.spared.borrow_mut().insert(object.uid.clone());
    }

    /// What was to be deleted, and stays.
    pub fn spared(&self) -> Vec<Identity> {
        self.cascade
            .deleted
            .iter()
            .filter(|live| self.spared.borrow().contains(&live.uid))
            .map(|live| live.target.id())
            .collect()
    }

    /// Whether a CRD or a Namespace may still go, since the waits before it may have been long.
    async fn last_look(&self, cluster: &Cluster, subject: &Subject, object: &LiveObject) -> Result<bool, Problem> {
        let (cascade, target) = (self.cascade, &object.target);
        let holds_record = |live: &&LiveObject| {
            Some(&live.uid) == self.set_parent && live.target.namespace.as_deref() == Some(target.name())
        };
        if subject.id.is_namespace()
            && !self.spared.borrow().is_empty()
            && cascade.deleted.iter().any(|live| holds_record(&live))
        {
            report::problem(subject.warning("is kept, since it holds the record of the members that stay"));
            return Ok(false);
        }
        if subject.id.is_crd() && !cascade.consent.delete_instances && !cluster.dry_run {
            let instances = observe::cascade::contents(cluster, target, cluster.started).await;
            if !instances.is_empty() {
                let going = cascade.going(&self.spared.borrow(), &instances.objects);
                return cascade.crd_objection(&instances, &going).map_or(Ok(true), |cause| Err(crd_in_use(cause)));
            }
        } else if subject.id.is_namespace() && !cascade.consent.delete_contents && !object.is_terminating() {
            let since = *self.last_looks_began.get_or_init(Instant::now);
            let contents = observe::cascade::contents(cluster, target, since).await;
            let going = cascade.going(&self.spared.borrow(), &contents.objects);
            if let Some(cause) = cascade.namespace_objection(target.name(), &contents, &going) {
                report::problem(namespace_kept(subject, cause));
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn send(
        &self,
        cluster: &Cluster,
        subject: &Subject,
        object: &LiveObject,
        dependents: Dependents,
    ) -> Result<Action, Problem> {
        if cluster.backs_up() {
            self.dependents_saved
                .get_or_init(|| Box::pin(backup::save_dependents(cluster, self.cascade)))
                .await
                .clone()?;
            Box::pin(backup::save_with_contents(cluster, &object.target)).await?;
        }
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
