//! The types of the WIT world that the guest is built against.

#![allow(unsafe_code, reason = "generated bindings")]

use std::fmt::Display;

wasmtime::component::bindgen!({ path: "../guest/wit", world: "plugin", imports: { default: trappable }, additional_derives: [Clone, PartialEq] });

pub use applycrd::plugin::events::{Action, Event, Outcome, Problem, Repeatable, Severity, State, Status};
pub use applycrd::plugin::host::{Access, Host, Input, Occasion, Saved, Source, Verb};
pub use applycrd::plugin::job::{
    ApplyJob, CheckJob, Consent, ConvertJob, CrdApi, DeleteJob, DiffForm, DiffJob, DryRun, Force, InspectJob,
    MigrateJob, Output, Pace, PolicyJob, Selection, SetName, StatusJob, Strategy, Validation, WaitJob, Writing,
};

use crate::advice::Advised;

/// What the host itself needs to know of any job.
impl Job {
    pub fn dry_run(&self) -> DryRun {
        match self {
            Self::Apply(ApplyJob { dry_run, .. })
            | Self::Delete(DeleteJob { dry_run, .. })
            | Self::Migrate(MigrateJob { dry_run, .. }) => *dry_run,
            Self::Diff(_) => DryRun::Server,
            Self::Wait(_)
            | Self::WaitReady(_)
            | Self::Status(_)
            | Self::Inspect(_)
            | Self::Convert(_)
            | Self::Check(_)
            | Self::Policy(_)
            | Self::Version => DryRun::Off,
        }
    }

    pub fn is_offline(&self) -> bool {
        matches!(self, Self::Check(_) | Self::Convert(_) | Self::Version | Self::Status(StatusJob { local: true, .. }))
            || self.dry_run() == DryRun::Client
    }

    pub fn has_preflight(&self) -> bool {
        match self {
            Self::Apply(job) => job.writing.preflight,
            Self::Delete(job) => job.preflight,
            _ => false,
        }
    }

    pub fn output(&self) -> Output {
        match self {
            Self::Apply(ApplyJob { output, .. })
            | Self::Delete(DeleteJob { output, .. })
            | Self::Wait(WaitJob { output, .. })
            | Self::WaitReady(StatusJob { output, .. })
            | Self::Status(StatusJob { output, .. })
            | Self::Migrate(MigrateJob { output, .. }) => *output,
            Self::Diff(_) | Self::Inspect(_) | Self::Check(_) | Self::Convert(_) | Self::Policy(_) | Self::Version => {
                Output::Lines
            }
        }
    }

    pub fn pace(&self) -> Pace {
        match self {
            Self::Apply(ApplyJob { pace, .. })
            | Self::Diff(DiffJob { pace, .. })
            | Self::Delete(DeleteJob { pace, .. })
            | Self::Wait(WaitJob { pace, .. })
            | Self::WaitReady(StatusJob { pace, .. })
            | Self::Status(StatusJob { pace, .. })
            | Self::Migrate(MigrateJob { pace, .. })
            | Self::Inspect(InspectJob { pace, .. })
            | Self::Policy(PolicyJob { pace, .. }) => *pace,
            // For a download.
            Self::Check(_) | Self::Convert(_) | Self::Version => Pace { timeout_ms: 60_000, concurrency: 1 },
        }
    }

    /// Which objects the command is about, beside its input. Flags that only consent or pace do not count.
    pub fn describe(&self) -> serde_json::Value {
        let (verb, selection, crds) = match self {
            Self::Apply(job) => ("apply", &job.selection, &[][..]),
            Self::Delete(job) => ("delete", &job.selection, &[][..]),
            Self::Migrate(job) => ("migrate", &job.selection, &job.crd_names[..]),
            _ => return serde_json::Value::Null,
        };
        let Selection { namespace, context_namespace, override_namespace, applyset, .. } = selection;
        let set = applyset.as_ref().map(|SetName { is_config_map, name, namespace }| (is_config_map, name, namespace));
        let namespace = override_namespace.as_ref().or(namespace.as_ref()).or(context_namespace.as_ref());
        serde_json::json!({"verb": verb, "namespace": namespace, "crds": crds, "applyset": set})
    }

    pub fn selection_mut(&mut self) -> Option<&mut Selection> {
        match self {
            Self::Apply(ApplyJob { selection, .. })
            | Self::Diff(DiffJob { selection, .. })
            | Self::Delete(DeleteJob { selection, .. })
            | Self::Wait(WaitJob { selection, .. })
            | Self::WaitReady(StatusJob { selection, .. })
            | Self::Status(StatusJob { selection, .. })
            | Self::Migrate(MigrateJob { selection, .. })
            | Self::Convert(ConvertJob { selection, .. })
            | Self::Policy(PolicyJob { selection, .. }) => Some(selection),
            Self::Inspect(_) | Self::Check(_) | Self::Version => None,
        }
    }
}

impl Problem {
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self { severity, place: None, title: title.to_string(), cause: None, hint: None }
    }

    pub fn from_error(severity: Severity, title: impl Display, error: &anyhow::Error) -> Self {
        let hint = error.downcast_ref::<Advised>().map(|advised| advised.hint.clone());
        Self { cause: Some(format!("{error:#}")), hint, ..Self::new(severity, title) }
    }

    pub fn limit(name: &str, value: impl Display) -> Self {
        Self::new(
            Severity::Refusal,
            format!("the run passed its limit on {name}, which is {value} (limits.{name} in policy)"),
        )
    }
}
