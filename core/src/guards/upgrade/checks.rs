//! Chooses the checks of stored objects that an upgrade or a migration needs.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::Value;

use super::Upgrade;
use super::input_writes::InputWrites;
use super::stored::Comparison;
use super::webhook::{OneWay, RoundTrip};
use crate::crd::upgrade::bridge::Converter;
use crate::crd::upgrade::loss;
use crate::crd::{Definition, readiness, schema_of};
use crate::model::problem::{Problem, Sample, Severity, counted};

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
    /// The objects that the input itself writes.
    pub input_writes: Rc<InputWrites>,
}

impl StoredChecks {
    /// Whether the upgrade is safe only as long as the objects hold what they do now.
    pub fn depend_on_objects(&self) -> bool {
        self.comparisons.iter().any(Comparison::can_lose) || !self.one_ways.is_empty()
    }

    /// The same checks, for objects that the input writes as given.
    pub fn with_input_writes(self, input_writes: &Rc<InputWrites>) -> Self {
        Self {
            input_writes: input_writes.clone(),
            ..self
        }
    }

    /// Adds the comparison, unless the schemas alone show that no object can be harmed.
    fn compare(&mut self, comparison: Comparison) {
        if comparison.needs_objects() {
            self.comparisons.push(comparison);
        }
    }
}

impl Upgrade {
    /// Returns two sets of checks. The first must succeed. The second is an early try of those that the
    /// migration makes once its webhook is up, so only a loss that it finds counts.
    pub fn stored_checks(&self, live: &Value, new: &Value) -> (StoredChecks, StoredChecks) {
        let Self {
            before,
            after,
            migration,
            ..
        } = self;
        let storage = after.storage();
        let mut required = StoredChecks::default().with_input_writes(&self.input_writes);
        let mut early = StoredChecks::default().with_input_writes(&self.input_writes);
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
