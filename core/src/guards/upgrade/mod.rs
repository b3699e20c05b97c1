//! Whether a CRD may change, or be migrated: what must be looked at, and what follows from it.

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
    pub before: Definition,
    pub after: Definition,
    /// Of the live CRD, unless it will not be written.
    pub revision: Option<Revision>,
    /// The objects whose `managedFields` name a version that `after` lacks.
    pub stale: Sample,
    /// How objects are converted, if they must be rewritten before the new CRD can go in.
    pub migration: Option<Converter>,
    pub evidence: Evidence,
    /// Policy's objection to a rewrite that this upgrade needs.
    pub denial: Option<Problem>,
}

/// What has to be read before a verdict.
#[derive(Default)]
pub struct Looks {
    pub comparisons: Vec<Comparison>,
    pub round_trips: Vec<RoundTrip>,
    pub one_ways: Vec<OneWay>,
    /// What no look can show.
    pub untried: Vec<String>,
}

impl Looks {
    fn compare(&mut self, comparison: Comparison) {
        if comparison.needs_objects() {
            self.comparisons.push(comparison);
        }
    }
}

impl Upgrade {
    /// Before anything is known of the stored objects.
    pub fn new(live: &Value, new: &Value) -> Self {
        Self {
            revision: Some(Revision::of(live)),
            ..Self::between(Definition::of(live), Definition::of(new))
        }
    }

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

    pub fn is_rescoped(&self) -> bool {
        self.before.namespaced != self.after.namespaced
    }

    pub fn removes_versions(&self) -> bool {
        self.before
            .versions
            .iter()
            .any(|version| self.after.version(&version.name).is_none())
    }

    /// Whether the server would refuse the new CRD as it is, even in a dry run.
    pub fn is_beyond_server(&self) -> bool {
        self.is_rescoped() || !self.before.dropped_by(&self.after).is_empty()
    }

    pub fn needs_migration(&self, options: UpgradeOptions) -> bool {
        !self.before.dropped_by(&self.after).is_empty()
            || options.migrate && self.stale.count > 0 && self.removes_versions()
    }

    /// Clients may name a version in `managedFields` until the moment that it is removed.
    pub fn needs_repair(&self, options: UpgradeOptions) -> bool {
        options.migrate && (self.stale.count > 0 || self.removes_versions())
    }

    /// The looks that must succeed, and those that the migration repeats once its webhook is up.
    pub fn looks(&self, live: &Value, new: &Value) -> (Looks, Looks) {
        let (
            Self {
                before,
                after,
                migration,
                ..
            },
            storage,
        ) = (self, self.after.storage());
        let (mut required, mut early) = (Looks::default(), Looks::default());
        if self.is_rescoped() || !readiness::was_established(live) {
            return (required, early);
        }
        let is_stored = |version: &str| {
            before
                .stored_versions
                .iter()
                .any(|stored| stored == version)
        };
        let compare = |from: &str, to: &str| {
            let comparison = Comparison::new(live, before, from, schema_of(new, to));
            if to == storage || is_stored(to) {
                comparison
            } else {
                comparison.through(to)
            }
        };
        for name in after.versions.iter().map(|version| version.name.as_str()) {
            if *migration == Some(Converter::NewWebhook)
                && name == storage
                && !is_stored(name)
                && before.serves(name)
            {
                early.compare(compare(name, name));
            } else if is_stored(name)
                || before.serves(name) && (after.serves(name) || name == storage)
            {
                required.compare(compare(name, name));
            }
        }
        // Without a webhook, a write only relabels an object and prunes it by each schema on its way.
        if !after.converts_by_webhook {
            let is_converted_first = *migration == Some(Converter::LiveWebhook);
            let is_relabelled =
                migration.is_some() || before.storage() != storage || before.converts_by_webhook;
            if is_relabelled && !is_converted_first {
                for stored in before
                    .stored_versions
                    .iter()
                    .filter(|stored| *stored != storage)
                {
                    required.compare(compare(stored, storage));
                }
            }
            let source = if is_converted_first {
                storage
            } else {
                before.readable().unwrap_or(before.storage())
            };
            for version in after.served().filter(|version| *version != storage) {
                if before.converts_by_webhook || !before.serves(version) {
                    required.compare(
                        Comparison::new(live, before, source, schema_of(new, version))
                            .through(version),
                    );
                }
            }
        }
        // The live CRD already shows what the rewrite will do, unless the new schema keeps more.
        let keeps_no_more =
            || loss::risks(&schema_of(new, storage), &schema_of(live, storage), None).is_empty();
        if *migration == Some(Converter::LiveWebhook)
            && before.storage() == storage
            && keeps_no_more()
        {
            early.round_trips = migration_looks(live).round_trips;
        }
        if after.converts_by_webhook {
            self.look_through_webhook(live, new, &mut required);
        }
        (required, early)
    }

    /// For each version that starts to store or to be served, and lacks a field of the one that stores now.
    fn look_through_webhook(&self, live: &Value, new: &Value, looks: &mut Looks) {
        let (Self { before, after, .. }, from) = (self, self.before.storage());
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
                looks.one_ways.push(OneWay::new(live, from, to));
            } else if self.migration.is_none() || to != after.storage() {
                looks.untried.push(format!(
                    "{to} has no place for {} of {from}",
                    Sample::from_iter(&risks)
                ));
            }
        }
    }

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
            let hint = "the server cannot do that in place: save the objects with kubectl get -A -o yaml, remove the CRD with kubectl applycrd delete --backup DIR, apply it anew and create them again";
            problems.push(
                refusal()
                    .cause("its scope changes between Namespaced and Cluster")
                    .hint(hint),
            );
        }
        let dropped = before.dropped_by(after);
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
        problems.extend(
            self.denial
                .clone()
                .map(|denial| denial.stopping("migrate", crd)),
        );
        problems
    }
}

/// What must be read before every object of `live` is stored anew.
pub fn migration_looks(live: &Value) -> Looks {
    let (crd, mut looks) = (Definition::of(live), Looks::default());
    // A rewrite passes through the version that it is sent to, and then the one that stores.
    let on_the_way: BTreeSet<_> = crd.readable().into_iter().chain([crd.storage()]).collect();
    for from in &crd.stored_versions {
        for to in on_the_way.iter().filter(|to| *to != from) {
            if crd.converts_by_webhook && crd.serves(from) && *to == crd.storage() {
                looks.round_trips.push(RoundTrip::new(live, from, to));
            } else if crd.converts_by_webhook {
                let comparison = Comparison::blind(live, &crd, from, schema_of(live, to));
                if !comparison.can_lose() && !crd.serves(from) {
                    looks.untried.push(format!(
                        "{from} is not served, so its conversion to {to} cannot be tried"
                    ));
                }
                looks.compare(comparison);
            } else {
                looks.compare(Comparison::new(live, &crd, from, schema_of(live, to)));
            }
        }
    }
    looks
}

/// Someone changed the CRD from `before` to `after` while `count` of its objects were being rewritten.
pub fn changed_under_migration(before: &Value, after: &Value, count: usize) -> Option<Problem> {
    let crd = Definition::of(before);
    let on_the_way: BTreeSet<_> = crd.readable().into_iter().chain([crd.storage()]).collect();
    let risks = |version: &&str| {
        loss::risks(
            &schema_of(before, version),
            &schema_of(after, version),
            None,
        )
    };
    let risks: Sample = on_the_way
        .iter()
        .filter(|one| Definition::of(after).version(one).is_some())
        .flat_map(risks)
        .collect();
    let objects = counted(count, "object");
    let cause = format!(
        "someone narrowed its schema during the migration, and up to {objects} may have lost {risks}"
    );
    let hint = "restore the CRD, which brings the values back in the other objects, and check these against a backup";
    (count > 0 && risks.count > 0).then(|| {
        Problem::new(Severity::Refusal, "the CRD changed")
            .cause(cause)
            .hint(hint)
    })
}

/// What must be read while the inspecting bridge `live` is in place: the objects as its webhook converts them.
pub fn conversion_looks(live: &Value, new: &Value) -> Looks {
    let (bridge, after) = (Definition::of(live), Definition::of(new));
    let mut looks = Looks::default();
    if bridge.storage() != after.storage() {
        let (old, new) = (
            schema_of(live, bridge.storage()),
            schema_of(new, after.storage()),
        );
        looks.compare(Comparison::converted(after.storage(), old, new));
    }
    looks
}
