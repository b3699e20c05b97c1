//! The snapshot for an apply or its preview.

use std::collections::BTreeSet;

use applycrd_core::check::{InputFaults, lint};
use applycrd_core::crd::readiness;
use applycrd_core::crd::schema::{DUPLICATE_ENTRY, pruning};
use applycrd_core::guards::stateful_set;
use applycrd_core::guards::upgrade::Upgrade;
use applycrd_core::guards::upgrade::input_writes::InputWrites;
use applycrd_core::input::applyset::ApplySet;
use applycrd_core::input::bundle::Bundle;
use applycrd_core::input::resolve;
use applycrd_core::input::resolve::{Purpose, Resolved};
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::Reason;
use applycrd_core::model::kinds::Stage;
use applycrd_core::model::options::{ApplyOptions, Selection, Strategy};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Resource;
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::snapshot::{
    Entry, Live, Snapshot, autoscalers, crd_admission, implied_namespaces, prepare, turns,
};
use futures::StreamExt;
use futures::future::join;

use super::discovery::Discovery;
use super::early::EarlyReads;
use super::live::Reader;
use super::{order, trials, upgrade};
use crate::cluster;
use crate::cluster::Cluster;

/// How many CRD upgrades are examined at once. One at a time would be slow, and all at once would
/// hold a page of objects for every CRD.
const UPGRADES_AT_ONCE: usize = 4;

/// Reads what the plans of one apply need to know.
pub struct Observer<'a> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    reader: Reader<'a>,
    /// Maps the input's kinds to resources, and can wait for one to be served.
    pub discovery: Discovery<'a>,
}

impl<'a> Observer<'a> {
    /// Prepares to observe the bundle. It reads nothing yet.
    pub fn new(
        cluster: &'a Cluster,
        bundle: &Bundle,
        selection: &'a Selection,
        reader: Reader<'a>,
    ) -> Self {
        let discovery = Discovery::new(cluster, &bundle.objects, purpose(reader.options));
        Self {
            cluster,
            selection,
            reader,
            discovery,
        }
    }

    /// Resolves the bundle's objects and reads those that the plan depends on, Namespaces and CRDs
    /// first. Also returns the faults found in the input.
    pub async fn snapshot(
        &self,
        bundle: Bundle,
        early: &EarlyReads<'_>,
    ) -> Result<(Snapshot, InputFaults), Problem> {
        let cluster = self.cluster;
        let options = self.reader.options;
        early.notice_namespaces(&bundle.objects, self.selection);
        let mapping = self.discovery.mapping(&bundle.objects).await;
        let Resolved {
            objects,
            unserved,
            mut problems,
        } = resolve::resolve(bundle.objects, &mapping?, self.selection, purpose(options));
        let mut leading = Entry::all(objects);
        if cluster.mode.is_offline() {
            problems.extend(
                leading
                    .iter()
                    .filter_map(|entry| lint::object(&entry.object, options.writing.validation)),
            );
        }
        // The sets of a project are all in one namespace.
        let set = ApplySet::all(self.selection).into_iter().next();
        let is_project = self.selection.is_project();
        if (options.create_namespace || is_project) && !cluster.mode.is_offline() {
            implied_namespaces::imply(&mut leading, &bundle.skipped, set.as_ref());
        }
        let foreign = implied_namespaces::foreign(&leading, set.as_ref())
            .into_keys()
            .map(str::to_owned)
            .collect();
        let mut others =
            leading.split_off(leading.partition_point(|entry| entry.stage <= Stage::Crd));
        let left_out = bundle
            .skipped
            .iter()
            .chain(unserved.iter().map(|unserved| &unserved.object));
        autoscalers::mark_targets(&mut others, left_out);
        let mut snapshot = Snapshot::new(bundle.skipped, unserved);
        snapshot.unselected = bundle.unselected;

        for entry in &mut leading {
            problems.extend(prepare::prepare(entry, &options.writing).err());
        }
        let ((), missing_namespaces) = join(
            self.read_leading(&mut leading, &others, early),
            self.missing_namespaces(foreign, early),
        )
        .await;
        snapshot.missing_namespaces = missing_namespaces;
        self.drop_existing_implied(&mut leading).await;
        turns::advance_namespaces(&mut leading, &others, set.as_ref());
        let is_reapply = leading
            .iter()
            .all(|entry| matches!(entry.live, Live::Unchanged(_)));
        let mut upgrades = leading.iter().filter_map(|entry| entry.upgrade.as_ref());
        let has_dead_webhook = upgrades.any(|upgrade| upgrade.webhook_error.is_some());
        for entry in leading {
            snapshot.push(entry);
        }

        for entry in &mut others {
            snapshot.link(entry);
            problems.extend(turns::before_its_crd(&snapshot, entry));
            self.drop_nulls(entry).await;
            problems.extend(prepare::prepare(entry, &options.writing).err());
            let errors = self.fit_to_restored_crd(entry).await;
            if !errors.is_empty() {
                let has_repeats = snapshot
                    .outgrown_crds
                    .entry(entry.target.resource.name())
                    .or_default();
                *has_repeats |= errors.iter().any(|error| error.ends_with(DUPLICATE_ENTRY));
            }
        }
        let read_others = self.read_others(&mut others, is_reapply, has_dead_webhook, early);
        if is_reapply {
            join(read_others, self.discover_crds(&snapshot)).await;
        } else {
            read_others.await;
        }
        if !is_reapply {
            crd_admission::mark(&mut others, &options.writing);
        }
        for entry in others {
            snapshot.push(entry);
        }
        snapshot.sort_by_turn();
        if options.wait {
            problems.extend(order::read(cluster, &mut snapshot, self.selection, true).await);
        }
        let faults = InputFaults {
            reported: !bundle.is_valid,
            problems,
        };
        Ok((snapshot, faults))
    }

    /// Prunes a copy by the copy of its CRD, since it may have been saved with the defaults of a later
    /// one. Returns the rules of that CRD which it breaks.
    async fn fit_to_restored_crd(&self, entry: &mut Entry) -> Vec<String> {
        if !entry.is_restored_with_crd() {
            return Vec::new();
        }
        let Some(validator) = self.reader.schemas.validator(self.cluster, entry).await else {
            return Vec::new();
        };
        let mut admitted = entry.object.value();
        let verdict = validator.admit(&mut admitted, None);
        if !verdict.unknown.is_empty() {
            entry.object.edit(|value| *value = admitted);
            entry
                .not_restored
                .push("the fields that the saved CRD lacks");
        }
        verdict.errors
    }

    /// Removes the Namespaces that `--create-namespace` has added and that need not be created.
    async fn drop_existing_implied(&self, entries: &mut Vec<Entry>) {
        for entry in entries.iter_mut() {
            if entry.is_implied && matches!(entry.live, Live::Failed(_)) {
                entry.live = self.probe_namespace(entry).await;
            }
        }
        entries.retain(|entry| {
            !(entry.is_implied && entry.live.exists() && !entry.live.is_terminating())
        });
    }

    /// Reads those of the objects after the Namespaces and CRDs that are best read before any
    /// write.
    async fn read_others(
        &self,
        entries: &mut [Entry],
        is_reapply: bool,
        has_dead_webhook: bool,
        early: &EarlyReads<'_>,
    ) {
        let mut wanted = Vec::new();
        for entry in entries {
            // Only one that changes can bring the webhook back.
            let may_revive = has_dead_webhook && entry.may_serve_webhook();
            let may_be_read = self.cluster.mode.is_live() || self.must_be_read(entry) || may_revive;
            if may_be_read && self.wants_read(entry, is_reapply || may_revive) {
                wanted.push(entry);
            }
        }
        let brief = self.cluster.with_short_timeout();
        self.reader
            .read_all(&brief, wanted.into_iter(), early)
            .await;
    }

    /// Fills the discovery cache for the CRDs of a re-apply. The run must confirm that they are
    /// served, which would otherwise take a round trip of its own. A read that fails here is
    /// repeated then.
    async fn discover_crds(&self, snapshot: &Snapshot) {
        let mut api_versions = BTreeSet::new();
        for entry in &snapshot.entries {
            if let Some(crd) = &entry.object.defines {
                let served = crd.served();
                api_versions.extend(served.map(|version| format!("{}/{version}", crd.group)));
            }
        }
        let single_try = self.cluster.without_retries();
        let reads = api_versions
            .iter()
            .map(|api_version| single_try.resources(api_version, single_try.started));
        single_try.run_all(reads).await;
    }

    /// Reads the Namespaces and CRDs, and for each CRD what its upgrade would do to the stored
    /// objects.
    async fn read_leading(&self, entries: &mut [Entry], others: &[Entry], early: &EarlyReads<'_>) {
        let cluster = self.cluster;
        let reads = entries.iter_mut().map(async |entry| {
            if cluster.permits(&Access::get(&entry.target)) {
                let answer = early.fetch(cluster, &entry.target).await;
                entry.live = self.reader.assess(cluster, entry, answer).await;
            }
        });
        cluster.run_all(reads).await;
        let upgrades = futures::stream::iter(entries);
        upgrades
            .for_each_concurrent(UPGRADES_AT_ONCE, async |entry| {
                entry.upgrade = self.upgrade(entry, others).await.map(Box::new)
            })
            .await;
    }

    async fn upgrade(&self, entry: &Entry, others: &[Entry]) -> Option<Upgrade> {
        let options = self.reader.options;
        if options.writing.strategy == Strategy::Create {
            return None;
        }
        let crd = entry.object.defines.as_ref()?;
        match &entry.live {
            Live::Unchanged(_) if options.upgrade.migrate => {
                Some(upgrade::unchanged(self.cluster, crd).await)
            }
            Live::Present(json) => {
                let live = cluster::parse(json).ok()?;
                if readiness::is_terminating(&live) {
                    return None;
                }
                let objects = others.iter().map(|other| &other.object);
                let input_writes = InputWrites::of(crd, objects, &options.writing);
                Some(
                    upgrade::upgrade(self.cluster, options, &live, &entry.object, input_writes)
                        .await,
                )
            }
            _ => None,
        }
    }

    /// Finds out by a dry-run create whether a Namespace exists, for `--create-namespace` without
    /// the right to read it. If it may not be created either, its objects are tried anyway.
    async fn probe_namespace(&self, entry: &Entry) -> Live {
        let cluster = self.cluster.as_dry_run();
        if !cluster.permits(&Access::write(&entry.target, Strategy::Create)) {
            return entry.live.clone();
        }
        let create = Request::new(
            &entry.target,
            Method::Create,
            entry.object.json().clone(),
            &self.reader.options.writing,
        );
        match cluster.dry_run(&create).await.result {
            Ok(_) => Live::Absent,
            Err(error) if error.reason == Reason::Conflict || error.is_rbac_denial() => {
                Live::Unchanged(None)
            }
            Err(error) => Live::Failed(error),
        }
    }

    /// Returns those of the namespaces that do not exist. A namespace that cannot be read is left
    /// for the server to judge.
    async fn missing_namespaces(
        &self,
        names: BTreeSet<String>,
        early: &EarlyReads<'_>,
    ) -> BTreeSet<String> {
        let cluster = self.cluster;
        let brief = cluster.with_short_timeout();
        let reads = names.into_iter().map(async |name| {
            let target = Resource::namespaces().named(&name);
            let is_missing = cluster.permits(&Access::get(&target))
                && early.fetch(&brief, &target).await == Ok(None);
            is_missing.then_some(name)
        });
        cluster.run_all(reads).await.into_iter().flatten().collect()
    }

    async fn drop_nulls(&self, entry: &mut Entry) {
        if prepare::has_nulls(entry, &self.reader.options.writing) {
            let schema = self.reader.schemas.schema(self.cluster, entry).await;
            if schema.is_some() || !self.cluster.mode.is_offline() {
                entry
                    .object
                    .edit(|value| pruning::drop_nulls(schema.as_deref(), value));
            }
        }
    }

    /// Whether a check needs the live object before the first write.
    fn must_be_read(&self, entry: &Entry) -> bool {
        let options = self.reader.options;
        let is_checked = options.writing.set_id.is_some()
            || self.reader.keeps_objects
            || stateful_set::needs_live(&entry.object)
            || crd_admission::is_policy_or_binding(entry);
        trials::covers(self.cluster, options, entry)
            || !self.cluster.mode.is_offline() && is_checked
    }

    /// Whether to read the object before the plan runs. If its Namespace or CRD is absent, this
    /// marks it absent instead. On a re-apply, reading is most of the work and need not keep any
    /// order. Otherwise an object is read in its turn, so that the CRDs' writes start at once. The
    /// plan must know in any case whether an admission object is new.
    fn wants_read(&self, entry: &mut Entry, is_reapply: bool) -> bool {
        if entry.needs().any(|need| matches!(need.live, Live::Absent)) {
            entry.live = Live::Absent;
            return false;
        }
        // A read through a webhook that is down must not hold back its cure.
        let is_converted = entry
            .crd
            .as_ref()
            .and_then(|crd| crd.object.defines.as_ref())
            .is_some_and(|crd| crd.converts_by_webhook);
        let is_wanted = is_reapply && !is_converted
            || entry.stage == Stage::Admission
            || self.must_be_read(entry);
        is_wanted && self.cluster.permits(&Access::get(&entry.target))
    }
}

fn purpose(options: &ApplyOptions) -> Purpose {
    Purpose::Apply {
        wait_for_kinds: options.wait_for_kinds,
    }
}
