//! The operations on one CRD. Each write goes over the revision that was checked. If the CRD has
//! changed since, it is checked again.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::crd::upgrade::bridge;
use applycrd_core::crd::upgrade::bridge::Converter;
use applycrd_core::crd::{Definition, Revision};
use applycrd_core::guards::upgrade;
use applycrd_core::guards::upgrade::Upgrade;
use applycrd_core::input::manifest::Object;
use applycrd_core::model::action::Action;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::options::{ApplyOptions, Strategy};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::Save;
use applycrd_core::plan::request::apply::may_harm_instances;
use applycrd_core::plan::{Body, Plan, saved};
use applycrd_core::snapshot::{Entry, Live};
use bytes::Bytes;
use serde_json::Value;

use super::migration::Migrator;
use super::pacing::Pacing;
use super::ready::WrittenBy;
use super::schema_changes::SchemaChanges;
use super::sender::Sender;
use super::{last_check, ready};
use crate::cluster::{Cluster, Form};
use crate::observe::stored;
use crate::write::{Guarded, Lag, Writer, Written};
use crate::{cluster, report};

/// How long another API server behind the same address may keep a CRD's last schema.
const SCHEMA_LAG: Duration = Duration::from_secs(2);
/// How long the server may go on judging by an admission policy that has changed.
const POLICY_LAG: Duration = Duration::from_secs(10);

/// The state that the operations on one CRD share.
pub struct CrdRun<'a> {
    sender: &'a Sender<'a>,
    options: &'a ApplyOptions,
    /// The admission policies that the run has changed just before its CRDs.
    policies: &'a [String],
    /// The revision that the upgrade was checked against. `None` for a CRD that did not exist.
    judged: RefCell<Option<Revision>>,
    has_written: Cell<bool>,
    last_write: RefCell<Option<LastWrite>>,
    /// The revision that the stored objects were rewritten under.
    rewritten: RefCell<Option<Revision>>,
    schema_settles: Cell<Option<Instant>>,
}

struct LastWrite {
    object: Object,
    action: Action,
    was_settled: bool,
    changes: SchemaChanges,
}

fn converter(entry: &Entry) -> Option<Converter> {
    entry.upgrade.as_ref()?.migration
}

impl<'a> CrdRun<'a> {
    /// Starts with nothing written. `judged` is the revision that the plan was checked against.
    pub fn new(sender: &'a Sender<'a>, plan: &'a Plan, judged: Option<Revision>) -> Self {
        Self {
            sender,
            options: &plan.options,
            policies: &plan.crd_policies,
            judged: judged.into(),
            has_written: Cell::new(false),
            last_write: RefCell::default(),
            rewritten: RefCell::default(),
            schema_settles: Cell::default(),
        }
    }

    /// When every server should have the schema that was written, if it changed.
    pub fn schema_settles(&self) -> Option<Instant> {
        self.schema_settles.get()
    }

    /// Writes the CRD, either as its manifest has it or as a bridge that holds both releases'
    /// versions.
    pub async fn write(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        body: Body,
        answer: Form,
    ) -> Result<Written, Problem> {
        let is_first = !self.has_written.replace(true);
        let live = if is_first {
            entry.live.clone()
        } else {
            Live::Unread
        };
        let was_settled = matches!(live, Live::Unchanged(_));
        let mut object = entry.object.clone();
        let mut changes = SchemaChanges::default();
        let mut late = None;
        let guard = async |json: &Bytes| {
            if self.options.writing.strategy == Strategy::Create {
                return Ok(Guarded::default());
            }
            let live = Rc::new(cluster::parse::<Value>(json)?);
            let mut new = entry.object.value();
            let upgrade = self
                .judged_upgrade(cluster, entry, body, is_first, [&live, &new])
                .await?;
            let mut saves = Vec::new();
            if is_first && let Some(upgrade) = upgrade {
                if upgrade.depends_on_objects && !self.allows_unsafe(entry) {
                    late = last_check::before_write(cluster, entry, &upgrade, &live, &new).await?;
                }
                saves.push(self.instances_to_save(entry, &upgrade, body, &live, &new));
            }
            if let Body::Bridge(phase) = body {
                new = bridge::bridge(
                    &live,
                    &new,
                    phase,
                    converter(entry).unwrap_or(Converter::None),
                );
                object = Object::from_value(&new, entry.object.place.clone());
            }
            // After a lost answer, the live CRD is already ours.
            if changes.is_empty() {
                changes = SchemaChanges::between(&live, &new);
            }
            Ok(Guarded {
                manifest: Some(object.clone()),
                saves,
                follows_own_write: !is_first,
            })
        };
        let writer = Writer::new(cluster, self.sender, &self.options.writing, entry, answer);
        let is_old_policy = |error: &ApiError| {
            self.policies
                .iter()
                .any(|name| error.is_denial_by_policy(name))
        };
        let until = Instant::now() + POLICY_LAG.min(cluster.timeout);
        let written = writer
            .allowing_for(Some(Lag {
                until,
                explains: &is_old_policy,
            }))
            .write_guarded(live, guard)
            .await
            .map_err(|error| error.explain(&entry.object, &self.options.writing))?;
        if let (Some(json), Body::Bridge(_)) = (&written.object, body) {
            self.judged
                .replace(Some(Revision::of(&cluster::parse(json)?)));
        }
        if let (Some(late), Some(crd)) = (late, &object.defines) {
            // This is part of the write, so that no new operator starts and overwrites such a value.
            changes.until_live(cluster, crd).await;
            last_check::after_write(cluster, entry, crd, late).await?;
        }
        self.last_write.replace(Some(LastWrite {
            object,
            action: written.action,
            was_settled,
            changes,
        }));
        Ok(written)
    }

    /// The upgrade from the `live` CRD, which is checked again if that is not the one that was judged.
    async fn judged_upgrade<'e>(
        &self,
        cluster: &Cluster,
        entry: &'e Entry,
        body: Body,
        is_first: bool,
        [live, new]: [&Value; 2],
    ) -> Result<Option<Cow<'e, Upgrade>>, Problem> {
        if *self.judged.borrow() == Some(Revision::of(live)) {
            return Ok(entry.upgrade.as_deref().map(Cow::Borrowed));
        }
        if !is_first && converter(entry).is_some() && self.options.expect_plan.is_some() {
            return Err(saved::changed_since_review("the CRD has changed"));
        }
        Ok(Some(Cow::Owned(
            self.judge_again(cluster, entry, body, live, new).await?,
        )))
    }

    /// Which of the CRD's objects a backup must hold before its first write.
    fn instances_to_save(
        &self,
        entry: &Entry,
        upgrade: &Upgrade,
        body: Body,
        live: &Rc<Value>,
        new: &Value,
    ) -> Save {
        let allows_loss = self.allows_unsafe(entry) || upgrade.evidence.drops_own_values;
        if may_harm_instances(live, new, body != Body::Manifest, allows_loss) {
            Save::Instances(live.clone())
        } else {
            Save::Others(upgrade.input_writes.at_old_version(&upgrade.before))
        }
    }

    fn allows_unsafe(&self, entry: &Entry) -> bool {
        self.options
            .upgrade
            .allow_unsafe
            .covers(entry.target.name())
    }

    /// Checks the upgrade again, after someone else has created or changed the CRD.
    async fn judge_again(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        body: Body,
        live: &Value,
        new: &Value,
    ) -> Result<Upgrade, Problem> {
        let rewritten = entry
            .upgrade
            .as_ref()
            .map(|upgrade| upgrade.input_writes.clone());
        let mut upgrade = Upgrade::in_run(live, &entry.object, new, rewritten.unwrap_or_default());
        if upgrade.needs_migration(&self.options.upgrade) {
            let is_live_webhook = converter(entry) == Some(Converter::LiveWebhook);
            upgrade.migration = Some(Converter::choose(
                &upgrade.before,
                &upgrade.after,
                is_live_webhook,
            ));
        }
        let (required, _) = upgrade.stored_checks(live, new);
        upgrade.depends_on_objects = required.depend_on_objects();
        upgrade.evidence = stored::check(cluster, &upgrade.before, required).await;
        let changed = "someone else changed the CRD after it was checked";
        report::all_but_one_error(upgrade.problems(&entry.object.subject(), &self.options.upgrade))
            .map_err(|problem| problem.and_hint(changed))?;
        if upgrade.migration.is_some()
            && (upgrade.migration != converter(entry) || body == Body::Manifest)
        {
            return Err(Problem::failure(
                format!("{changed}, and it now needs another migration"),
                "run the command again",
            ));
        }
        self.judged.replace(upgrade.revision.clone());
        Ok(upgrade)
    }

    /// Waits until the server serves the CRD as it was last written.
    pub async fn until_served(
        &self,
        cluster: &Cluster,
        entry: &Entry,
        pacing: &Pacing,
    ) -> Result<(), Problem> {
        let Some(LastWrite {
            object,
            action,
            was_settled,
            changes,
        }) = self.last_write.take()
        else {
            return Ok(());
        };
        let Some(crd) = object.defines.as_deref() else {
            return Ok(());
        };
        if was_settled && ready::is_listed(cluster, crd).await? {
            return Ok(());
        }
        // Only a v1beta1 CRD can be served with a schema that deserves a warning.
        if action == Action::Created && object.id.version() == "v1" {
            return ready::until_listed(cluster, pacing, &entry.target, crd).await;
        }
        let expected = if self.options.writing.strategy == Strategy::Create {
            None
        } else {
            Some(crd)
        };
        ready::until_ready(cluster, pacing, &entry.target, expected, WrittenBy::ThisRun).await?;
        if action == Action::Configured {
            changes.until_live(cluster, crd).await;
            self.schema_settles.set(Some(Instant::now() + SCHEMA_LAG));
        }
        Ok(())
    }

    /// Refuses the upgrade if the new schema would prune what the webhook converts to. The
    /// inspecting bridge must be in place.
    pub async fn check_converted(&self, cluster: &Cluster, entry: &Entry) -> Result<(), Problem> {
        let live = cluster
            .get_if_served(&entry.target, Form::Whole)
            .await?
            .unwrap_or_default();
        let bridge = Definition::of(&live);
        let checks = upgrade::conversion_checks(&live, &entry.object.value());
        let evidence = stored::check(cluster, &bridge, checks).await;
        let state = format!(
            "the CRD now has both releases' versions and still stores at {}",
            bridge.storage()
        );
        report::all_but_one_error(evidence.problems(
            &entry.object.subject(),
            "upgrade",
            self.allows_unsafe(entry),
        ))
        .map_err(|problem| problem.and_hint(format!("no object was rewritten: {state}")))
    }

    /// Rewrites the stored objects at the storage version, and remembers under which revision of
    /// the CRD.
    pub async fn rewrite_stored(&self, migrator: &Migrator<'_>) -> Result<(), Problem> {
        // What a webhook does could not be judged before the bridge was in place.
        let judged = if migrator.migration.converter == Converter::None {
            self.judged.borrow().clone()
        } else {
            None
        };
        let rewritten = migrator.rewrite_stored(judged.as_ref()).await?;
        self.rewritten.replace(Some(rewritten));
        Ok(())
    }

    /// Leaves only the storage version in `status.storedVersions`, once the objects are rewritten.
    pub async fn trim_stored_versions(&self, migrator: &Migrator<'_>) -> Result<(), Problem> {
        let rewritten = self.rewritten.take();
        let trimmed = migrator.trim_stored_versions(rewritten.clone()).await?;
        // The manifest was judged against the bridge that we wrote, and against no other.
        if rewritten == *self.judged.borrow()
            && rewritten.is_some_and(|rewritten| rewritten.has_same_spec(&trimmed))
        {
            self.judged.replace(Some(trimmed));
        }
        Ok(())
    }
}
