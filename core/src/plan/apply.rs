//! The plan of an apply, and of its preview.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Body, Edge, Migration, Need, NodeId, Operation, Plan, references};
use crate::crd::upgrade::bridge::{Converter, Phase};
use crate::fields::restore;
use crate::guards::upgrade::Upgrade;
use crate::input::manifest::Object;
use crate::input::resolve::Unserved;
use crate::model::access::{Access, Verb};
use crate::model::action::Action;
use crate::model::identity::ObjectKey;
use crate::model::kinds::Stage;
use crate::model::options::{ApplyOptions, Mode, Strategy};
use crate::model::problem::Problem;
use crate::snapshot::crd_admission::CrdAdmission;
use crate::snapshot::order::Wave;
use crate::snapshot::trial::Trial;
use crate::snapshot::{Entry, Live, Snapshot};

/// The plan that writes the snapshot's objects. Objects of kinds that are not served yet are left
/// for a second plan.
pub fn apply(snapshot: &Snapshot, options: &ApplyOptions) -> Plan {
    let mut planner = Planner::new(snapshot, options, Mode::Live);
    let mut firsts = Vec::new();
    for entry in &snapshot.entries {
        planner.start_turn(entry.turn);
        firsts.push(planner.plan.nodes.len());
        if entry.stage == Stage::Crd {
            planner.add_crd(entry);
        } else {
            planner.add_object(entry);
        }
    }
    let mut ready = BTreeMap::new();
    if options.wait {
        ready = planner.plan.add_waits(snapshot, &firsts);
    }
    planner.plan.add_sets(snapshot, &firsts, &ready);
    planner.plan
}

/// The plan of a dry run or a diff. A dry run keeps nothing, so no order matters. Only failures
/// pass on as they would in the apply.
pub fn preview(snapshot: &Snapshot, options: &ApplyOptions, mode: Mode) -> Plan {
    let mut planner = Planner::new(snapshot, options, mode);
    for entry in &snapshot.entries {
        planner.start_turn(entry.turn);
        let node = match snapshot.trials.get(&entry.object.id.key()) {
            Some(Trial::Replaces) => {
                let node = planner.begin(entry, Operation::PreviewRecreate(entry.clone()));
                planner.allow_recreation(entry);
                node
            }
            Some(Trial::Irreplaceable(error)) => planner.begin(
                entry,
                Operation::Fail(Box::new(Trial::irreplaceable(
                    error,
                    entry,
                    &options.writing,
                ))),
            ),
            _ => planner.begin(entry, Operation::Preview(entry.clone())),
        };
        planner.lasts.insert(entry.object.id.key(), (entry, node));
        if entry.stage == Stage::Crd {
            planner.plan.join(planner.crds_written, node);
        }
    }
    let mut plan = planner.plan;
    for unserved in &snapshot.unserved {
        let operation = match unserved.failure() {
            Some(problem) => Operation::Fail(problem),
            None => Operation::PreviewUnserved(Box::new(unserved.object.clone())),
        };
        plan.begin(unserved.object.subject(), Vec::new(), operation);
    }
    plan
}

/// The plan that fails the objects whose kinds were waited for in vain, or that are blocked by a
/// failure among the others.
pub fn fail_unserved(unserved: &[Unserved], options: &ApplyOptions, is_blocked: bool) -> Plan {
    let mut plan = Plan {
        options: options.clone(),
        ..Plan::new("apply", &[])
    };
    for unserved in unserved {
        let id = &unserved.object.id;
        let never_came = Problem::failure(
            format!(
                "the server still does not serve {} in {}",
                id.kind, id.api_version
            ),
            "check the controller that should register it, or raise --timeout",
        );
        let blocked = Problem::failure(
            "its kind is to come from the rest, which is not ready",
            "mend that first",
        );
        let problem = if is_blocked {
            Box::new(blocked)
        } else {
            unserved.failure().unwrap_or(Box::new(never_came))
        };
        plan.begin(
            unserved.object.subject(),
            Vec::new(),
            Operation::Fail(problem),
        );
    }
    plan
}

/// The barriers of one sync wave. Without `--wait`, all objects are in one.
#[derive(Clone, Copy)]
struct Stages {
    /// Each of these three holds its stage and the ones before it, without Namespaces and CRDs.
    foundations: NodeId,
    bindings: NodeId,
    workloads: NodeId,
    /// Everything but admission.
    everything: NodeId,
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    mode: Mode,
    plan: Plan,
    /// Each object, and the node that ends it.
    lasts: HashMap<ObjectKey, (&'a Entry, NodeId)>,
    /// The position of the bundle that is being planned. The barriers below are that bundle's own.
    turn: Option<usize>,
    waves: BTreeMap<Wave, Stages>,
    /// The first write of each CRD.
    crds_written: NodeId,
    /// The CRDs whose migration needs the webhook that runs now.
    live_migrations: NodeId,
    /// The admission policies that judge CRDs, and change before them.
    crd_policies: NodeId,
    /// By the name of each CRD that is restored without its rules at first, the writes of its
    /// objects.
    restored_instances: HashMap<String, NodeId>,
}

impl<'a> Planner<'a> {
    fn new(snapshot: &'a Snapshot, options: &ApplyOptions, mode: Mode) -> Self {
        let mut plan = Plan {
            options: options.clone(),
            deletes: snapshot.deletes.clone(),
            ..Plan::new("apply", &snapshot.skipped)
        };
        let nothing = plan.barrier(&[]);
        Self {
            snapshot,
            mode,
            plan,
            lasts: HashMap::new(),
            turn: None,
            waves: BTreeMap::new(),
            crds_written: nothing,
            live_migrations: nothing,
            crd_policies: nothing,
            restored_instances: HashMap::new(),
        }
    }

    /// Makes the barriers for the entries of this turn, unless it has begun already.
    fn start_turn(&mut self, turn: usize) {
        if self.turn.replace(turn) == Some(turn) {
            return;
        }
        let Self {
            snapshot,
            plan,
            waves,
            ..
        } = self;
        waves.clear();
        for entry in snapshot.entries.iter().filter(|entry| entry.turn == turn) {
            waves.entry(snapshot.order.wave(entry)).or_insert_with(|| {
                let foundations = plan.barrier(&[]);
                let bindings = plan.barrier(&[foundations]);
                let workloads = plan.barrier(&[bindings]);
                Stages {
                    foundations,
                    bindings,
                    workloads,
                    everything: plan.barrier(&[workloads]),
                }
            });
        }
        self.crds_written = plan.barrier(&[]);
        self.live_migrations = plan.barrier(&[]);
        self.crd_policies = plan.barrier(&[]);
    }

    fn stages(&self, entry: &Entry) -> Stages {
        self.waves[&self.snapshot.order.wave(entry)]
    }

    /// Adds a node of the entry to a barrier, unless `depends-on` may hold the entry for long.
    fn join(&mut self, barrier: NodeId, entry: &Entry, member: NodeId) {
        if !self.snapshot.order.is_held(entry) {
            self.plan.join(barrier, member);
        }
    }

    /// Adds the entry's item, with what must succeed before it.
    fn begin(&mut self, entry: &Entry, operation: Operation) -> NodeId {
        let strategy = entry.writing(&self.plan.options.writing).strategy;
        let access = if self.mode == Mode::ReadOnly {
            Access::get(&entry.target)
        } else {
            Access::write(&entry.target, strategy)
        };
        let node = self
            .plan
            .begin(entry.object.subject(), vec![access], operation);
        self.plan.latest().unused = match entry.live {
            Live::Unchanged(_) => &[Verb::Create, Verb::Update, Verb::Patch],
            Live::Present(_) => &[Verb::Create],
            Live::Absent if strategy != Strategy::ServerSide => &[Verb::Update, Verb::Patch],
            _ => &[],
        };
        for need in entry.needs() {
            self.plan
                .wait(node, Edge::Requires, self.lasts[&need.object.id.key()].1);
        }
        match entry.crd_admission {
            Some(CrdAdmission::Policy(_)) if self.precedes_crds(entry) => {}
            // It may be what has denied a CRD.
            Some(_) => self.plan.wait(node, Edge::After, self.crds_written),
            // A new operator must not roll out beside its old CRDs.
            None if matches!(entry.stage, Stage::Workload | Stage::Admission) => {
                self.plan.wait(node, Edge::Guards, self.crds_written);
            }
            None => {}
        }
        node
    }

    /// Whether a policy that judges CRDs can be written before them. One that annotations put after
    /// other objects cannot, since those may wait for the CRDs.
    fn precedes_crds(&self, policy: &Entry) -> bool {
        let order = &self.snapshot.order;
        self.waves.keys().next() == Some(&order.wave(policy)) && !order.is_held(policy)
    }

    fn allow_recreation(&mut self, entry: &Entry) {
        let item = self.plan.latest();
        item.accesses.push(Access::delete(&entry.target));
        item.unused = &[];
    }

    fn restore_managed_fields(&mut self, entry: &Rc<Entry>) {
        if entry.object.is_from_backup() {
            self.plan
                .then(Operation::RestoreManagedFields(entry.clone()));
        }
    }

    /// Adds the operations of any object but a CRD.
    fn add_object(&mut self, entry: &'a Rc<Entry>) {
        let id = &entry.object.id;
        let stage = entry.stage;
        let stages = self.stages(entry);
        let replaced = self.snapshot.replaced.get(&id.key());
        let is_replaced = |key: &ObjectKey| self.snapshot.replaced.contains_key(key);
        let goes_with_service =
            id.is("", "Endpoints") && references::of(&entry.object).iter().any(is_replaced);
        let operation = match (&entry.live, replaced) {
            (_, Some(live)) => Operation::DeleteForRecreate(entry.clone(), live.clone()),
            _ if goes_with_service => Operation::Recreate(entry.clone()),
            (Live::Unchanged(json), _) => Operation::Report(Action::Unchanged, json.clone()),
            _ => Operation::Apply(entry.clone()),
        };
        let writes = !matches!(operation, Operation::Report(..));
        let node = self.begin(entry, operation);
        if let Some(live) = replaced {
            self.allow_recreation(entry);
            self.plan.then(Operation::AwaitGone(live.clone()));
            self.plan.then(Operation::Recreate(entry.clone()));
        }
        self.restore_managed_fields(entry);
        let last = self.plan.latest().last;
        self.lasts.insert(id.key(), (entry, last));
        self.plan
            .own_webhooks
            .extend(references::webhooks(&entry.object));

        if let Some(CrdAdmission::Policy(name)) = &entry.crd_admission
            && self.precedes_crds(entry)
        {
            self.plan.crd_policies.push(name.clone());
            return self.plan.join(self.crd_policies, last);
        }
        if let Some(instances) = self.restored_instances.get(&entry.target.resource.name()) {
            self.plan.join(*instances, last);
        }

        let (earlier, own_stage) = match stage {
            Stage::Namespace | Stage::Crd => return self.join(stages.everything, entry, last),
            Stage::Foundation => (None, Some(stages.foundations)),
            Stage::Binding => (Some(stages.foundations), Some(stages.bindings)),
            Stage::Workload => (Some(stages.bindings), Some(stages.workloads)),
            Stage::Custom => (Some(stages.workloads), Some(stages.everything)),
            Stage::Admission => (Some(stages.everything), None),
        };
        if let Some(own_stage) = own_stage {
            self.join(own_stage, entry, last);
        }
        let may_serve_webhook = matches!(stage, Stage::Workload | Stage::Admission)
            || id.is("", "Service")
            || id.is("", "Secret");
        let edge = if may_serve_webhook {
            Edge::Requires
        } else {
            Edge::After
        };
        self.plan.wait(node, edge, self.live_migrations);
        if let Some(earlier) = earlier {
            // A change to a webhook may be the cure for a write that is being retried. A new one
            // could only block it.
            let is_new_admission =
                stage == Stage::Admission && !id.is_api_service() && !entry.live.exists();
            let edge = if is_new_admission {
                Edge::After
            } else {
                Edge::Prefers
            };
            self.plan.wait(node, edge, earlier);
        }
        if writes {
            self.wait_for_references(entry, node);
        }
    }

    /// Makes the entry's write wait for the objects that the server looks up when it takes the
    /// entry.
    fn wait_for_references(&mut self, entry: &Entry, node: NodeId) {
        let order = &self.snapshot.order;
        for key in references::of(&entry.object) {
            let Some((referenced, last)) = self.lasts.get(&key) else {
                continue;
            };
            // The annotations' order outranks this one.
            let is_shared = |dependency| order.dependencies(entry).contains(dependency);
            if order.wave(referenced) <= order.wave(entry)
                && order.dependencies(referenced).iter().all(is_shared)
            {
                self.plan.wait(node, Edge::After, *last);
            }
        }
    }

    /// The barrier of the workloads that may serve the CRD's new conversion webhook.
    fn webhook_workloads(&self, crd: &Rc<Entry>) -> NodeId {
        let is_instance = |entry: &&Rc<Entry>| {
            entry
                .crd
                .as_ref()
                .is_some_and(|its_crd| Rc::ptr_eq(its_crd, crd))
        };
        let instances = self.snapshot.entries.iter().filter(is_instance);
        let first_use = instances
            .map(|instance| self.snapshot.order.wave(instance))
            .min();
        // Its own wave's admission waits for it, so it cannot wait for a later one.
        let latest_wave = first_use.unwrap_or_default().min(Wave::default());
        match self.waves.range(..=latest_wave).next_back() {
            Some((_, stages)) => stages.workloads,
            None => self.stages(crd).workloads,
        }
    }

    /// Adds the operations of a CRD, with any migration of its objects.
    fn add_crd(&mut self, entry: &'a Rc<Entry>) {
        let upgrade = entry.upgrade.as_deref();
        let converter = upgrade.and_then(|upgrade| upgrade.migration);
        let body = match converter {
            None => Body::Manifest,
            Some(Converter::None) => Body::Bridge(Phase::Migrate),
            Some(_) => Body::Bridge(Phase::Inspect),
        };
        if converter.is_none()
            && let Some(has_repeats) = self.snapshot.outgrown_crds.get(&entry.object.id.name)
        {
            return self.add_outgrown_crd(
                entry,
                restore::without_validations(&entry.object, *has_repeats),
            );
        }
        let first = self.begin(entry, Operation::ApplyCrd(entry.clone(), body));
        self.plan.wait(first, Edge::After, self.crd_policies);
        self.plan.then(Operation::AwaitServed(entry.clone()));
        if body == Body::Bridge(Phase::Inspect) {
            let check = self.plan.then(Operation::CheckConverted(entry.clone()));
            if converter == Some(Converter::NewWebhook) {
                let workloads = self.webhook_workloads(entry);
                self.plan.wait(check, Edge::After, workloads);
            }
            self.install(entry, Body::Bridge(Phase::Migrate));
        }
        if let Some(upgrade) = upgrade {
            self.add_migration(entry, upgrade);
        }
        self.restore_managed_fields(entry);
        let last = self.plan.latest().last;
        self.lasts.insert(entry.object.id.key(), (entry, last));
        self.join(self.stages(entry).everything, entry, last);
        if converter == Some(Converter::LiveWebhook) {
            self.plan.latest().need = Need::Migrated;
            self.plan.join(self.live_migrations, last);
        } else {
            self.join(self.crds_written, entry, first);
        }
    }

    /// Restores a CRD whose rules some of its own saved objects break: first without the rules, then
    /// the objects, and then as it was.
    fn add_outgrown_crd(&mut self, entry: &'a Rc<Entry>, loose: Object) {
        let live = if entry.live.exists() {
            Live::Unread
        } else {
            entry.live.clone()
        };
        let loose = Entry::new(loose, &entry.target.resource);
        let loose = Rc::new(Entry {
            live,
            upgrade: entry.upgrade.clone(),
            ..loose
        });
        let first = self.begin(entry, Operation::ApplyCrd(loose.clone(), Body::Manifest));
        self.plan.wait(first, Edge::After, self.crd_policies);
        self.join(self.crds_written, entry, first);
        let served = self.plan.then(Operation::AwaitServed(loose));
        self.lasts.insert(entry.object.id.key(), (entry, served));

        let instances = self.plan.barrier(&[]);
        self.restored_instances
            .insert(entry.object.id.name.clone(), instances);
        let strict = self
            .plan
            .then(Operation::ApplyCrd(entry.clone(), Body::Manifest));
        self.plan.wait(strict, Edge::After, instances);
        self.plan.then(Operation::AwaitServed(entry.clone()));
        self.restore_managed_fields(entry);
    }

    fn add_migration(&mut self, entry: &Rc<Entry>, upgrade: &Upgrade) {
        let migration = Rc::new(Migration {
            crd: entry.target.clone(),
            storage: upgrade.after.storage().into(),
            kept_versions: upgrade
                .after
                .versions
                .iter()
                .map(|version| version.name.clone())
                .collect(),
            converter: upgrade.migration.unwrap_or(Converter::None),
            judged: upgrade.revision.clone(),
            follows_bridge: true,
            input_writes: upgrade.input_writes.clone(),
        });
        if upgrade.migration.is_some() {
            self.plan.then(Operation::RewriteStored(migration.clone()));
            self.plan
                .then(Operation::TrimStoredVersions(migration.clone()));
            self.install(entry, Body::Manifest);
            // Without the flag, the check refuses this plan and names it.
            if self.plan.options.upgrade.migrate {
                self.plan
                    .latest()
                    .accesses
                    .push(Access::trim_stored_versions(&entry.target));
            }
        }
        if upgrade.needs_repair(&self.plan.options.upgrade) {
            self.plan.then(Operation::RepairOwnership(migration));
        }
    }

    /// Adds a write of the CRD, and the wait until it is served.
    fn install(&mut self, entry: &Rc<Entry>, body: Body) {
        self.plan.then(Operation::ApplyCrd(entry.clone(), body));
        self.plan.then(Operation::AwaitServed(entry.clone()));
    }
}
