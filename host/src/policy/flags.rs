//! The `flags` of a policy file: which flags a run that writes may not have, and which it must.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Denial;
use crate::boundary::{AllowUnsafe, ApplyOptions, Consent, Force, Job, Strategy};
use crate::invocation::Invocation;

/// Rules for the flags of a run that writes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct FlagRules {
    /// Such a run may have none of these.
    forbid: Vec<ConsentFlag>,
    /// Such a run must have all of these.
    require: Vec<SafeguardFlag>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum ConsentFlag {
    AllowUnsafe,
    DeleteContents,
    DeleteInstances,
    ForceConflicts,
    MaxPrune,
    /// The `migrate` command too.
    Migrate,
    Prune,
    Recreate,
    /// `replace` and `merge`, which take other managers' fields without a conflict.
    Strategy,
    TakeOver,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SafeguardFlag {
    AuditLog,
    Backup,
    ExpectPlan,
    Receipt,
}

/// Those flags of one run that a policy can have rules for.
pub struct GivenFlags {
    consents: Vec<ConsentFlag>,
    safeguards: Vec<SafeguardFlag>,
    /// Whether the run is `delete` or `migrate`, which have no plan.
    has_no_plan: bool,
}

fn those_given<T>(flags: impl IntoIterator<Item = (T, bool)>) -> Vec<T> {
    let given = flags.into_iter().filter(|(_, is_given)| *is_given);
    given.map(|(flag, _)| flag).collect()
}

impl GivenFlags {
    /// Reads them from an invocation.
    pub fn of(run: &Invocation) -> Self {
        let consents = match &run.job {
            Job::Apply(job) => of_apply(&job.options),
            Job::Diff(job) => of_apply(&job.options),
            Job::Delete(job) => of_deletion(job.consent),
            Job::Migrate(job) => those_given([
                (ConsentFlag::Migrate, true),
                (ConsentFlag::AllowUnsafe, allows_any(&job.allow_unsafe)),
            ]),
            _ => Vec::new(),
        };
        let has_digest = matches!(&run.job, Job::Apply(job) if job.options.expect_plan.is_some());
        Self {
            consents,
            safeguards: those_given([
                (SafeguardFlag::AuditLog, run.audit_log.is_some()),
                (SafeguardFlag::Backup, run.backup.is_some()),
                (
                    SafeguardFlag::ExpectPlan,
                    has_digest || run.saved_plan.is_some(),
                ),
                (SafeguardFlag::Receipt, run.receipt.is_some()),
            ]),
            has_no_plan: matches!(run.job, Job::Delete(_) | Job::Migrate(_)),
        }
    }
}

fn allows_any(allow_unsafe: &AllowUnsafe) -> bool {
    allow_unsafe.all || !allow_unsafe.crds.is_empty()
}

fn of_deletion(consent: Consent) -> Vec<ConsentFlag> {
    those_given([
        (ConsentFlag::DeleteContents, consent.delete_contents),
        (ConsentFlag::DeleteInstances, consent.delete_instances),
    ])
}

fn of_apply(options: &ApplyOptions) -> Vec<ConsentFlag> {
    let writing = &options.writing;
    // `--helm-release` takes over one manager by itself.
    let implied_take_overs = usize::from(writing.helm_release.is_some());
    let mut flags = those_given([
        (
            ConsentFlag::AllowUnsafe,
            allows_any(&options.upgrade.allow_unsafe),
        ),
        (ConsentFlag::ForceConflicts, writing.force != Force::Nowhere),
        (ConsentFlag::Migrate, options.upgrade.migrate),
        (ConsentFlag::Recreate, !writing.recreate.is_empty()),
        (
            ConsentFlag::Strategy,
            matches!(writing.strategy, Strategy::Replace | Strategy::Merge),
        ),
        (
            ConsentFlag::TakeOver,
            writing.take_over.len() > implied_take_overs,
        ),
    ]);
    if let Some(prune) = options.prune {
        flags.push(ConsentFlag::Prune);
        flags.extend(of_deletion(prune.consent));
        flags.extend(prune.max_members.map(|_| ConsentFlag::MaxPrune));
    }
    flags
}

/// The flag as it is typed.
fn spelt(flag: impl Serialize) -> String {
    format!("--{}", json!(flag).as_str().unwrap_or_default())
}

impl FlagRules {
    /// A denial for each flag that is given and forbidden. `path` names the file.
    pub fn forbidden(&self, path: &str, given: &GivenFlags) -> Vec<Denial> {
        let flags = self
            .forbid
            .iter()
            .filter(|flag| given.consents.contains(flag));
        let denial = |flag| Denial {
            cause: format!("{path}: flags.forbid has {}", spelt(flag)),
            hint: format!(
                "do without {}, or have it taken out of flags.forbid",
                spelt(flag)
            ),
        };
        flags.map(denial).collect()
    }

    /// A denial for each flag that is required and missing.
    pub fn missing(&self, path: &str, given: &GivenFlags) -> Vec<Denial> {
        let flags = self
            .require
            .iter()
            .filter(|flag| !given.safeguards.contains(flag));
        let denial = |flag: &SafeguardFlag| Denial {
            cause: format!("{path}: flags.require has {}", spelt(flag)),
            hint: match flag {
                SafeguardFlag::ExpectPlan if given.has_no_plan => {
                    "this command has no plan; use apply with --prune or --migrate".into()
                }
                SafeguardFlag::ExpectPlan => {
                    "add --expect-plan, with a plan from diff --save-plan".into()
                }
                SafeguardFlag::Backup => "add --backup DIR".into(),
                _ => format!("add {} FILE", spelt(flag)),
            },
        };
        flags.map(denial).collect()
    }
}
