//! The types of the WIT world that the guest is built against.

#![allow(unsafe_code, reason = "generated bindings")]

use std::fmt::Display;

wasmtime::component::bindgen!({ path: "../guest/wit", world: "plugin", imports: { default: trappable }, additional_derives: [Clone, PartialEq] });

pub use applycrd::plugin::events::{
    Action, Event, Outcome, Problem, Repeatable, Severity, State, Status,
};
pub use applycrd::plugin::host::{Access, Host, Input, Occasion, Saved, Source, Verb};
pub use applycrd::plugin::job::{
    AllowUnsafe, ApplyJob, ApplyOptions, Bundle, CheckJob, Consent, ConvertJob, CrdApi, DeleteJob,
    DiffForm, DiffJob, ExpectedPlan, Force, InspectJob, ListJob, MigrateJob, Mode, Output, Pace,
    PolicyJob, Project, PruneOptions, Selection, SetName, StatusJob, Strategy, UpgradeOptions,
    Validation, WaitJob, WriteOptions,
};

use crate::advice::Advised;

/// What the host itself needs to know of any job.
impl Job {
    /// How far the job may go with the cluster. Whether a live job writes at all is decided by its
    /// grant.
    pub fn mode(&self) -> Mode {
        match self {
            Self::Apply(ApplyJob { mode, .. })
            | Self::Diff(DiffJob { mode, .. })
            | Self::Delete(DeleteJob { mode, .. })
            | Self::Migrate(MigrateJob { mode, .. }) => *mode,
            Self::Status(StatusJob { local: true, .. })
            | Self::Policy(PolicyJob { local: true, .. })
            | Self::Check(_)
            | Self::Convert(_)
            | Self::Version => Mode::Offline,
            Self::Wait(_)
            | Self::WaitReady(_)
            | Self::Status(_)
            | Self::Inspect(_)
            | Self::List(_)
            | Self::Policy(_) => Mode::Live,
        }
    }

    /// Whether the job is a diff or a dry run of a command that would otherwise write.
    pub fn is_preview(&self) -> bool {
        match self {
            Self::Apply(_) | Self::Diff(_) | Self::Delete(_) | Self::Migrate(_) => {
                self.mode() != Mode::Live
            }
            Self::Wait(_)
            | Self::WaitReady(_)
            | Self::Status(_)
            | Self::Inspect(_)
            | Self::List(_)
            | Self::Check(_)
            | Self::Convert(_)
            | Self::Policy(_)
            | Self::Version => false,
        }
    }

    /// Whether the job changes the cluster.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Apply(_) | Self::Delete(_) | Self::Migrate(_)) && !self.is_preview()
    }

    /// Whether the job needs the manifests of a project's bundle. A delete and a prune also read the
    /// unselected bundles, to keep what those hold. A delete finds its own members in the cluster.
    pub fn reads_bundle(&self, is_selected: bool) -> bool {
        match self {
            Self::Delete(_) => !is_selected,
            _ => {
                is_selected
                    || self
                        .apply_options()
                        .is_some_and(|(options, _)| options.prune.is_some())
            }
        }
    }

    /// Whether the job judges the health of objects.
    pub fn judges_health(&self) -> bool {
        match self {
            Self::WaitReady(_) | Self::Status(_) => true,
            Self::Apply(job) => job.options.wait,
            _ => false,
        }
    }

    /// The options and the selection of a job that takes the flags of `apply`.
    pub fn apply_options(&self) -> Option<(&ApplyOptions, &Selection)> {
        match self {
            Self::Apply(ApplyJob {
                options, selection, ..
            })
            | Self::Diff(DiffJob {
                options, selection, ..
            })
            | Self::Policy(PolicyJob {
                options, selection, ..
            }) => Some((options, selection)),
            _ => None,
        }
    }

    /// Whether the job checks permissions and dry-runs its writes before the first real one.
    pub fn has_preflight(&self) -> bool {
        match self {
            Self::Apply(job) => job.options.preflight,
            Self::Delete(job) => job.preflight,
            _ => false,
        }
    }

    /// The format in which results are printed. Jobs that print a document count as `Lines`.
    pub fn output(&self) -> Output {
        match self {
            Self::Apply(ApplyJob { output, .. })
            | Self::Delete(DeleteJob { output, .. })
            | Self::Wait(WaitJob { output, .. })
            | Self::WaitReady(StatusJob { output, .. })
            | Self::Status(StatusJob { output, .. })
            | Self::Migrate(MigrateJob { output, .. }) => *output,
            Self::Diff(_)
            | Self::Inspect(_)
            | Self::List(_)
            | Self::Check(_)
            | Self::Convert(_)
            | Self::Policy(_)
            | Self::Version => Output::Lines,
        }
    }

    /// The job's timeout and concurrency.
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
            | Self::List(ListJob { pace, .. })
            | Self::Policy(PolicyJob { pace, .. }) => *pace,
            // These commands have no such flags, and use the pace only for downloads.
            Self::Check(_) | Self::Convert(_) | Self::Version => Pace {
                timeout_ms: 60_000,
                concurrency: 1,
            },
        }
    }

    /// Describes which objects the command is about, apart from its input, for a backup's record.
    /// Flags that only give consent or set the pace are left out.
    pub fn describe(&self) -> serde_json::Value {
        let (verb, selection, crds) = match self {
            Self::Apply(job) => ("apply", &job.selection, &[][..]),
            Self::Delete(job) => ("delete", &job.selection, &[][..]),
            Self::Migrate(job) => ("migrate", &job.selection, &job.crd_names[..]),
            _ => return serde_json::Value::Null,
        };
        let Selection {
            namespace,
            context_namespace,
            override_namespace,
            applyset,
            project,
            ..
        } = selection;
        let set = applyset
            .as_ref()
            .map(|set| (set.is_config_map, &set.name, &set.namespace));
        let namespace = override_namespace
            .as_ref()
            .or(namespace.as_ref())
            .or(context_namespace.as_ref());
        let mut described = serde_json::json!({"verb": verb, "namespace": namespace, "crds": crds, "applyset": set});
        if let Some(Project {
            set_namespace,
            bundles,
        }) = project
        {
            let selected = bundles.iter().filter(|bundle| bundle.is_selected);
            described["bundles"] = selected
                .map(|bundle| format!("{set_namespace}/{}", bundle.name))
                .collect();
        }
        described
    }

    /// The flags that choose objects and their namespace, if the job has any.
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
            | Self::List(ListJob { selection, .. })
            | Self::Policy(PolicyJob { selection, .. }) => Some(selection),
            Self::Inspect(_) | Self::Check(_) | Self::Version => None,
        }
    }
}

impl Selection {
    /// Whether the objects are members of sets: by `--applyset`, or as the bundles of a project.
    pub fn has_set(&self) -> bool {
        self.applyset.is_some() || self.project.is_some()
    }

    /// The parent of each of those sets.
    pub fn parents(&self) -> Vec<SetName> {
        let bundles = self.project.iter().flat_map(|project| &project.bundles);
        let of_bundles = bundles.map(|bundle| SetName {
            is_config_map: false,
            name: bundle.name.clone(),
            namespace: None,
        });
        self.applyset.iter().cloned().chain(of_bundles).collect()
    }
}

impl Problem {
    /// Makes a problem with no place, cause or hint.
    pub fn new(severity: Severity, title: impl Display) -> Self {
        Self {
            severity,
            place: None,
            title: title.to_string(),
            cause: None,
            hint: None,
            bundle: None,
        }
    }

    /// Makes a problem whose cause is the error's whole chain, with its hint if it has one.
    pub fn from_error(severity: Severity, title: impl Display, error: &anyhow::Error) -> Self {
        let hint = error
            .downcast_ref::<Advised>()
            .map(|advised| advised.hint.clone());
        Self {
            cause: Some(format!("{error:#}")),
            hint,
            ..Self::new(severity, title)
        }
    }

    /// Makes the refusal for a run that passed the limit with this name in the policy file.
    pub fn limit(name: &str, value: impl Display) -> Self {
        Self::new(
            Severity::Refusal,
            format!(
                "the run passed its limit on {name}, which is {value} (limits.{name} in policy)"
            ),
        )
    }
}
