//! Whether a CRD may change, or be migrated: which stored objects must be checked, and what follows
//! from them.

mod checks;
mod evidence;
pub mod input_writes;
pub mod late;
mod release;
pub mod stored;
pub mod verdict;
pub mod webhook;

use std::rc::Rc;

use serde_json::Value;

pub use self::checks::{
    StoredChecks, changed_under_migration, conversion_checks, migration_checks,
};
use self::input_writes::InputWrites;
use self::release::ReleaseChange;
use self::stored::Evidence;
use crate::crd::upgrade::bridge::Converter;
use crate::crd::{Definition, Revision};
use crate::fields::ca_bundle;
use crate::input::manifest::Object;
use crate::model::annotations::PART_OF;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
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
    /// The objects that the input itself writes.
    pub input_writes: Rc<InputWrites>,
    /// Whether it is safe only as long as the objects hold what they did at the check.
    pub depends_on_objects: bool,
    /// The error of the live conversion webhook, if a migration would need it and it is down.
    pub webhook_error: Option<String>,
    webhook: WebhookChange,
    release: ReleaseChange,
    /// Whether the CRD is this run's own: a member of its set, or a copy that it restores.
    is_own: bool,
}

/// What the new CRD says of its conversion webhook.
#[derive(Debug, Clone, Default)]
struct WebhookChange {
    /// Whether it is reached in the same way as the live one.
    is_same: bool,
    /// The namespace of its Service, unless it is at a URL.
    namespace: Option<String>,
}

impl WebhookChange {
    fn between(live: &Value, new: &Value) -> Self {
        let mut new = new.clone();
        ca_bundle::keep_live(&mut new, live, None);
        let [old, new] = [live, &new].map(|crd| {
            let mut config = crd
                .at(&["spec", "conversion", "webhook", "clientConfig"])
                .clone();
            // The server's default.
            if config["service"]["port"] == 443 {
                config.unset(&["service", "port"]);
            }
            config
        });
        Self {
            is_same: old == new,
            namespace: new["service"]["namespace"].as_str().map(Into::into),
        }
    }
}

impl Upgrade {
    /// The upgrade from the CRD `live` to the manifest `new`, before anything is known of the
    /// stored objects.
    pub fn new(live: &Value, new: &Value) -> Self {
        Self {
            revision: Some(Revision::of(live)),
            webhook: WebhookChange::between(live, new),
            release: ReleaseChange::between(live, new),
            ..Self::between(Definition::of(live), Definition::of(new))
        }
    }

    /// Like [`Self::new`], as part of a run that writes these objects. `new` is the parsed `manifest`.
    pub fn in_run(
        live: &Value,
        manifest: &Object,
        new: &Value,
        input_writes: Rc<InputWrites>,
    ) -> Self {
        let set = Metadata::of(new).label(PART_OF);
        let is_member = set.is_some() && set == Metadata::of(live).label(PART_OF);
        Self {
            input_writes,
            is_own: is_member || manifest.is_from_backup(),
            ..Self::new(live, new)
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
            input_writes: Rc::default(),
            depends_on_objects: false,
            webhook_error: None,
            webhook: WebhookChange::default(),
            release: ReleaseChange::default(),
            is_own: false,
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
    pub fn needs_migration(&self, options: &UpgradeOptions) -> bool {
        if !self
            .before
            .stored_versions_dropped_by(&self.after)
            .is_empty()
        {
            return true;
        }
        let retires_stored = self.before.has_stored_unserved_by(&self.after);
        options.migrate && (retires_stored || (self.stale.count > 0 && self.removes_versions()))
    }

    /// Whether the objects' `managedFields` must be repaired after the upgrade. Clients may name a
    /// version in `managedFields` until the moment that it is removed.
    pub fn needs_repair(&self, options: &UpgradeOptions) -> bool {
        options.migrate && (self.stale.count > 0 || self.removes_versions())
    }

    /// The refusal of a migration whose webhook is down, unless the run may bring that back first.
    /// `may_revive` says whether it writes anything that could serve a webhook from a namespace.
    pub fn dead_webhook_refusal(
        &self,
        crd: &Subject,
        may_revive: impl Fn(Option<&str>) -> bool,
    ) -> Option<Problem> {
        let error = self.webhook_error.as_ref()?;
        let WebhookChange { is_same, namespace } = &self.webhook;
        let why_not = match self.migration? {
            Converter::None => return None,
            Converter::NewWebhook if !is_same || may_revive(namespace.as_deref()) => return None,
            Converter::NewWebhook => "nothing in the input could start it",
            Converter::LiveWebhook => "the new release has none",
        };
        let cause = format!(
            "the migration needs its conversion webhook, which is down, and {why_not}:\n{error}"
        );
        let hint = "bring the webhook back, as by applying the release that runs now, and run the command again";
        Some(
            crd.cannot(Severity::Refusal, "upgrade")
                .cause(cause)
                .hint(hint),
        )
    }

    /// The refusals and warnings for this upgrade, once its evidence is in.
    pub fn problems(&self, crd: &Subject, options: &UpgradeOptions) -> Vec<Problem> {
        let Self {
            before,
            after,
            stale,
            ..
        } = self;
        let mut problems = Vec::new();
        let refusal = || crd.cannot(Severity::Refusal, "upgrade");
        if self.is_rescoped() {
            let hint = format!(
                "the server cannot do that in place. To replace the CRD:\n\
                 1. save its objects: kubectl get {name} -A -o yaml >objects.yaml\n\
                 2. if it is in a set, take it out: kubectl label crd {name} {PART_OF}-\n\
                 3. kubectl applycrd delete --delete-instances --backup DIR -f FILE, where FILE has \
                 only this CRD\n\
                 4. apply the new CRD, and then objects.yaml, with kubectl applycrd",
                name = crd.id.name
            );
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
            let mut warning = warning.hint("move its clients and manifests to a served version");
            if !options.migrate && before.has_stored_unserved_by(after) {
                warning = warning.and_hint("add --migrate to move its stored objects too");
            }
            problems.push(warning);
        }
        let allow_unsafe = options.allow_unsafe.covers(&crd.id.name);
        problems.extend(self.release.problems(crd, self.is_own || allow_unsafe));
        problems.extend(self.evidence.problems(crd, "upgrade", allow_unsafe));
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
