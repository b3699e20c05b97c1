//! Whether a CRD may change, or be migrated: which stored objects must be checked, and what follows
//! from them.

mod evidence;
pub mod stored;
pub mod verdict;
pub mod webhook;

use std::collections::BTreeSet;

use serde_json::Value;

use self::stored::{Comparison, Evidence};
use self::webhook::{OneWay, RoundTrip};
use crate::crd::upgrade::bridge::Converter;
use crate::crd::upgrade::loss;
use crate::crd::{Definition, Revision, readiness, schema_of};
use crate::model::options::UpgradeOptions;
use crate::model::problem::{Problem, Sample, Severity, Subject, counted};

/// A live CRD beside the manifest that will replace it, and what its objects showed.
#[derive(Debug, Clone)]
pub struct Upgrade {
    /// The live CRD.
    pub before: Definition,
    /// The CRD as the manifest has it.
    pub after: Definition,
    /// The revision of the live CRD, unless it will not be written.
    pub revision: Option<Revision>,
    /// The objects whose `managedFields` name a version that `after` lacks.
    pub stale: Sample,
    /// How objects are converted, if they must be rewritten before the new CRD can go in.
    pub migration: Option<Converter>,
    /// What the checks of the stored objects showed.
    pub evidence: Evidence,
    /// Policy's objection to a rewrite that this upgrade needs.
    pub denial: Option<Problem>,
}

/// The checks of stored objects that must be made before a verdict.
#[derive(Default)]
pub struct StoredChecks {
    /// The checks of objects against another schema.
    pub comparisons: Vec<Comparison>,
    /// The dry runs of a rewrite through the conversion webhook.
    pub round_trips: Vec<RoundTrip>,
    /// The reads of objects at two versions, through the conversion webhook.
    pub one_ways: Vec<OneWay>,
    /// The conversions that no check can show, each as a sentence.
    pub untried: Vec<String>,
}

impl StoredChecks {
    /// Adds the comparison, unless the schemas alone show that no object can be harmed.
    fn compare(&mut self, comparison: Comparison) {
        if comparison.needs_objects() {
            self.comparisons.push(comparison);
        }
    }
}

impl Upgrade {
    /// The upgrade from the CRD `live` to the manifest `new`, before anything is known of the
    /// stored objects.
    pub fn new(live: &Value, new: &Value) -> Self {
        Self {
            revision: Some(Revision::of(live)),
            ..Self::between(Definition::of(live), Definition::of(new))
        }
    }

    /// Like [`Self::new`], from parsed definitions and with no revision.
    pub fn between(before: Definition, after: Definition) -> Self {
        Self {
            before,
            after,
            revision: None,
            stale: Sample::default(),
            migration: None,
            evidence: Evidence::default(),
            denial: None,
        }
    }

    /// Whether the scope changes between Namespaced and Cluster.
    pub fn is_rescoped(&self) -> bool {
        self.before.namespaced != self.after.namespaced
    }

    /// Whether the new CRD lacks a version that the live one has.
    pub fn removes_versions(&self) -> bool {
        self.before
            .versions
            .iter()
            .any(|version| self.after.version(&version.name).is_none())
    }

    /// Whether the server would refuse the new CRD as it is, even in a dry run.
    pub fn is_rejected_by_server(&self) -> bool {
        self.is_rescoped()
            || !self
                .before
                .stored_versions_dropped_by(&self.after)
                .is_empty()
    }

    /// Whether the stored objects must be rewritten before the new CRD can go in.
    pub fn needs_migration(&self, options: UpgradeOptions) -> bool {
        !self
            .before
            .stored_versions_dropped_by(&self.after)
            .is_empty()
            || options.migrate && self.stale.count > 0 && self.removes_versions()
    }

    /// Whether the objects' `managedFields` must be repaired after the upgrade. Clients may name a
    /// version in `managedFields` until the moment that it is removed.
    pub fn needs_repair(&self, options: UpgradeOptions) -> bool {
        options.migrate && (self.stale.count > 0 || self.removes_versions())
    }

    /// Returns the checks that must succeed now, and then those that the migration repeats once its
    /// webhook is up.
    pub fn stored_checks(&self, live: &Value, new: &Value) -> (StoredChecks, StoredChecks) {
        let Self {
            before,
            after,
            migration,
            ..
        } = self;
        let storage = after.storage();
        let mut required = StoredChecks::default();
        let mut early = StoredChecks::default();
        if self.is_rescoped() || !readiness::was_established(live) {
            return (required, early);
        }
        for name in after.versions.iter().map(|version| version.name.as_str()) {
            if *migration == Some(Converter::NewWebhook)
                && name == storage
                && !self.is_stored(name)
                && before.serves(name)
            {
                early.compare(self.comparison(live, new, name, name));
            } else if self.is_stored(name)
                || before.serves(name) && (after.serves(name) || name == storage)
            {
                required.compare(self.comparison(live, new, name, name));
            }
        }
        if !after.converts_by_webhook {
            self.add_checks_without_webhook(live, new, &mut required);
        }
        // The live CRD already shows what the rewrite will do, unless the new schema keeps more.
        if *migration == Some(Converter::LiveWebhook)
            && before.storage() == storage
            && loss::risks(&schema_of(new, storage), &schema_of(live, storage), None).is_empty()
        {
            early.round_trips = migration_checks(live).round_trips;
        }
        if after.converts_by_webhook {
            self.add_checks_through_webhook(live, new, &mut required);
        }
        (required, early)
    }

    /// Whether the live CRD has the version in `status.storedVersions`.
    fn is_stored(&self, version: &str) -> bool {
        self.before
            .stored_versions
            .iter()
            .any(|stored| stored == version)
    }

    /// Compares the objects at the live version `from` with the new schema of the version `to`.
    fn comparison(&self, live: &Value, new: &Value, from: &str, to: &str) -> Comparison {
        let comparison = Comparison::new(live, &self.before, from, schema_of(new, to));
        if to == self.after.storage() || self.is_stored(to) {
            comparison
        } else {
            comparison.through(to)
        }
    }

    /// Adds the checks between versions for a new CRD that has no conversion webhook. A write then
    /// only relabels an object, and prunes it by each schema on its way.
    fn add_checks_without_webhook(&self, live: &Value, new: &Value, checks: &mut StoredChecks) {
        let Self {
            before,
            after,
            migration,
            ..
        } = self;
        let storage = after.storage();
        let is_converted_first = *migration == Some(Converter::LiveWebhook);
        let is_relabelled =
            migration.is_some() || before.storage() != storage || before.converts_by_webhook;
        if is_relabelled && !is_converted_first {
            for stored in &before.stored_versions {
                if stored != storage {
                    checks.compare(self.comparison(live, new, stored, storage));
                }
            }
        }
        let source = if is_converted_first {
            storage
        } else {
            before.readable_version().unwrap_or(before.storage())
        };
        for version in after.served().filter(|version| *version != storage) {
            if before.converts_by_webhook || !before.serves(version) {
                let comparison = Comparison::new(live, before, source, schema_of(new, version));
                checks.compare(comparison.through(version));
            }
        }
    }

    /// Adds a check for each version that starts to store or to be served, and lacks a field of the
    /// one that stores now.
    fn add_checks_through_webhook(&self, live: &Value, new: &Value, checks: &mut StoredChecks) {
        let Self { before, after, .. } = self;
        let from = before.storage();
        let newly_served = after.served().filter(|version| !before.serves(version));
        let entered: BTreeSet<_> = newly_served
            .chain([after.storage()])
            .filter(|to| *to != from)
            .collect();
        for to in entered {
            let risks = loss::risks(&schema_of(live, from), &schema_of(new, to), None);
            if risks.is_empty() {
                continue;
            }
            let is_live = before.converts_by_webhook && before.serves(from) && before.serves(to);
            if is_live && loss::risks(&schema_of(new, to), &schema_of(live, to), None).is_empty() {
                checks.one_ways.push(OneWay::new(live, from, to));
            } else if self.migration.is_none() || to != after.storage() {
                checks.untried.push(format!(
                    "{to} has no place for {} of {from}",
                    Sample::from_iter(&risks)
                ));
            }
        }
    }

    /// The refusals and warnings for this upgrade, once its evidence is in.
    pub fn problems(&self, crd: &Subject, options: UpgradeOptions) -> Vec<Problem> {
        let Self {
            before,
            after,
            stale,
            ..
        } = self;
        let mut problems = Vec::new();
        let refusal = || crd.cannot(Severity::Refusal, "upgrade");
        if self.is_rescoped() {
            let hint = "the server cannot do that in place: save the objects with kubectl get -A \
                -o yaml, remove the CRD with kubectl applycrd delete --backup DIR, apply it anew \
                and create them again";
            problems.push(
                refusal()
                    .cause("its scope changes between Namespaced and Cluster")
                    .hint(hint),
            );
        }
        let dropped = before.stored_versions_dropped_by(after);
        if !dropped.is_empty() && !options.migrate {
            let cause = format!(
                "it drops {}, at which objects may still be stored",
                dropped.join(" and ")
            );
            problems.push(
                refusal()
                    .cause(cause)
                    .hint(format!(
                        "add --migrate to rewrite them at {} first",
                        after.storage()
                    ))
                    .and_hint(crate::model::backup_hints::HINT),
            );
        }
        let unserved: Sample = before
            .served()
            .filter(|version| !after.serves(version))
            .collect();
        if unserved.count > 0 {
            let warning = crd.warning(format!("stops serving {unserved}"));
            problems.push(warning.hint("move its clients and manifests to a served version"));
        }
        problems.extend(self.evidence.problems(crd, "upgrade", options.allow_unsafe));
        if stale.count > 0 && !options.migrate {
            let cause = format!(
                "a removed version is named in the managedFields of {}: {stale}",
                counted(stale.count, "object")
            );
            let warning = crd.warning("may break server-side apply of its objects");
            problems.push(warning.cause(cause).hint("add --migrate to repair them"));
        }
        if let Some(denial) = &self.denial {
            problems.push(denial.clone().while_trying_to("migrate", crd));
        }
        problems
    }
}

/// The versions that a rewrite passes through: the one that it is sent to, and the one that stores.
fn versions_of_rewrite(crd: &Definition) -> BTreeSet<&str> {
    crd.readable_version()
        .into_iter()
        .chain([crd.storage()])
        .collect()
}

/// What must be read before every object of `live` is stored anew.
pub fn migration_checks(live: &Value) -> StoredChecks {
    let crd = Definition::of(live);
    let mut checks = StoredChecks::default();
    let on_the_way = versions_of_rewrite(&crd);
    for from in &crd.stored_versions {
        for to in on_the_way.iter().filter(|to| *to != from) {
            if crd.converts_by_webhook && crd.serves(from) && *to == crd.storage() {
                checks.round_trips.push(RoundTrip::new(live, from, to));
            } else if crd.converts_by_webhook {
                let comparison = Comparison::blind(live, &crd, from, schema_of(live, to));
                if !comparison.can_lose() && !crd.serves(from) {
                    checks.untried.push(format!(
                        "{from} is not served, so its conversion to {to} cannot be tried"
                    ));
                }
                checks.compare(comparison);
            } else {
                checks.compare(Comparison::new(live, &crd, from, schema_of(live, to)));
            }
        }
    }
    checks
}

/// A refusal, if values may have been lost because someone changed the CRD from `before` to `after`
/// while `count` of its objects were being rewritten.
pub fn changed_under_migration(before: &Value, after: &Value, count: usize) -> Option<Problem> {
    let crd = Definition::of(before);
    let changed = Definition::of(after);
    let risks: Sample = versions_of_rewrite(&crd)
        .into_iter()
        .filter(|version| changed.version(version).is_some())
        .flat_map(|version| {
            loss::risks(
                &schema_of(before, version),
                &schema_of(after, version),
                None,
            )
        })
        .collect();
    if count == 0 || risks.count == 0 {
        return None;
    }
    let objects = counted(count, "object");
    let cause = format!(
        "someone narrowed its schema during the migration, and up to {objects} may \
         have lost {risks}"
    );
    let hint = "restore the CRD, which brings the values back in the other objects, and \
        check these against a backup";
    Some(
        Problem::new(Severity::Refusal, "the CRD changed")
            .cause(cause)
            .hint(hint),
    )
}

/// What must be read while the inspecting bridge `live` is in place: the objects as its webhook
/// converts them.
pub fn conversion_checks(live: &Value, new: &Value) -> StoredChecks {
    let bridge = Definition::of(live);
    let after = Definition::of(new);
    let mut checks = StoredChecks::default();
    if bridge.storage() != after.storage() {
        let old = schema_of(live, bridge.storage());
        let new = schema_of(new, after.storage());
        checks.compare(Comparison::converted(after.storage(), old, new));
    }
    checks
}
