//! Turns parsed flags into an [`Invocation`], which then checks whether they go together.

use std::time::Duration;

use super::flags::{self, Applying, Bundle, Format, Named, Online, Security, Sources, Verb, Wait};
use crate::boundary::{
    ApplyJob, ApplyOptions, CheckJob, Consent, ConvertJob, DeleteJob, DiffForm, DiffJob, Force,
    InspectJob, Job, MigrateJob, Mode, Output, Pace, PolicyJob, PruneOptions, Selection, SetName,
    StatusJob, UpgradeOptions, WaitJob, WriteOptions,
};
use crate::invocation::{Invocation, Misuse};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Pulling images takes longer than any request.
const UNTIL_READY: Duration = Duration::from_secs(300);
/// Stands for "no limit". Policy's limit on time comes long before it.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Fails only for a flag that has no place in the job.
pub fn invocation(verb: Verb) -> Result<Invocation, Misuse> {
    // It keeps for the host what the guest must not know, as each group of flags is taken.
    let mut host = Invocation::of(Job::Version);
    host.job = match verb {
        Verb::Apply(mut flags) => {
            if flags.wait {
                flags.applying.online.timeout.get_or_insert(UNTIL_READY);
            }
            (host.health_rules, host.backup) = (flags.health.health_rules, flags.keep.backup);
            let (selection, mut options, pace) = host.applying(flags.applying)?;
            let mode = flags.result.dry_run;
            options.expect_plan = flags.expect_plan;
            options.always_write = flags.always_write;
            options.wait = flags.wait;
            options.preflight =
                flags.preflight || mode == Mode::Live && implies_preflight(&selection, &options);
            Job::Apply(ApplyJob {
                selection,
                options,
                pace,
                mode,
                output: output(flags.result.format),
            })
        }
        Verb::Diff(flags) => {
            let (selection, options, pace) = host.applying(flags.applying)?;
            let form = match flags.output {
                Some(_) => DiffForm::Json,
                None if flags.summary => DiffForm::Summary,
                None => DiffForm::Unified,
            };
            let mode = if flags.read_only {
                Mode::ReadOnly
            } else {
                Mode::ServerDryRun
            };
            Job::Diff(DiffJob {
                form,
                mode,
                selection,
                options,
                pace,
            })
        }
        Verb::Check(flags) => {
            host.secure(flags.security);
            host.old_release = Sources {
                filename: flags.old,
                recursive: flags.sources.recursive,
                kustomize: None,
            };
            host.sources = flags.sources;
            Job::Check(CheckJob {
                is_json: flags.output.is_some(),
            })
        }
        Verb::Delete(flags) => {
            host.backup = flags.keep.backup;
            let (selection, mode) = (
                in_set(host.selection(flags.bundle), flags.set),
                flags.result.dry_run,
            );
            Job::Delete(DeleteJob {
                preflight: flags.preflight || mode == Mode::Live && selection.applyset.is_some(),
                selection,
                has_input: host.has_input(),
                consent: consent(flags.consent),
                pace: host.pace(flags.online),
                mode,
                output: output(flags.result.format),
            })
        }
        Verb::Status(flags) => {
            host.health_rules = flags.health.health_rules;
            let (selection, pace) = (
                in_set(host.selection(flags.bundle), flags.set),
                host.pace(flags.online),
            );
            let output = flags.output.unwrap_or(Output::Lines);
            Job::Status(StatusJob {
                selection,
                has_input: host.has_input(),
                local: flags.local,
                pace,
                output,
            })
        }
        Verb::Wait(Wait {
            for_ready,
            health,
            named:
                Named {
                    names,
                    bundle,
                    format,
                    mut online,
                },
        }) => {
            host.health_rules = health.health_rules;
            if for_ready {
                online.timeout.get_or_insert(UNTIL_READY);
            }
            // As in kubectl, a wait with no time looks once.
            let timeout_ms = online.timeout.unwrap_or(TIMEOUT).min(WEEK).as_millis() as u64;
            let (selection, pace, output) = (
                host.selection(bundle),
                Pace {
                    timeout_ms,
                    ..host.pace(online)
                },
                output(format),
            );
            if for_ready && names.is_empty() {
                Job::WaitReady(StatusJob {
                    selection,
                    has_input: true,
                    local: false,
                    pace,
                    output,
                })
            } else {
                Job::Wait(WaitJob {
                    crd_names: names,
                    selection,
                    pace,
                    output,
                })
            }
        }
        Verb::Migrate(flags) => {
            host.backup = flags.keep.backup;
            Job::Migrate(MigrateJob {
                all: flags.all,
                crd_names: flags.named.names,
                selection: host.selection(flags.named.bundle),
                allow_unsafe: flags.allow_unsafe,
                pace: host.pace(flags.named.online),
                mode: flags.dry_run,
                output: output(flags.named.format),
            })
        }
        Verb::Inspect(flags) => Job::Inspect(InspectJob {
            crd_names: flags.names,
            pace: host.pace(flags.online),
            is_json: flags.output.is_some(),
        }),
        Verb::Convert(flags) => {
            host.secure(flags.security);
            let bundle = Bundle {
                sources: flags.sources,
                choice: flags.choice,
                ..Bundle::default()
            };
            Job::Convert(ConvertJob {
                selection: host.selection(bundle),
                to: flags.to,
            })
        }
        Verb::Policy(flags) => {
            let (selection, mut options, pace) = host.applying(flags.applying)?;
            options.preflight = flags.preflight || implies_preflight(&selection, &options);
            options.wait = flags.wait;
            Job::Policy(PolicyJob {
                selection,
                options,
                pace,
                rbac: flags.rbac,
            })
        }
        Verb::Version | Verb::Completion { .. } => Job::Version,
    };
    Ok(host)
}

/// Those that `apply`, `diff` and `policy` share.
fn apply_options(flags: flags::Writing) -> Result<ApplyOptions, Misuse> {
    if !flags.prune && (flags.consent.delete_instances || flags.consent.delete_contents) {
        return Err("here --delete-instances and --delete-contents need --prune");
    }
    if !flags.prune && flags.max_prune.is_some() {
        return Err("--max-prune needs --prune");
    }
    let mut take_over = flags.take_over;
    if flags.helm_release.is_some() {
        // A CRD step without the flag left its fields with this manager.
        take_over.push("kubectl".into());
    }
    let writing = WriteOptions {
        strategy: flags.strategy,
        field_manager: flags.field_manager,
        force: flags.force_conflicts.unwrap_or(Force::Nowhere),
        validation: flags.validate,
        save_config: flags.save_config,
        take_over,
        // Scripts pass variables that are not set.
        recreate: flags
            .recreate
            .into_iter()
            .filter(|kind| !kind.trim().is_empty())
            .collect(),
        helm_release: flags.helm_release,
    };
    let prune = PruneOptions {
        consent: consent(flags.consent),
        max_members: flags.max_prune,
    };
    Ok(ApplyOptions {
        writing,
        upgrade: UpgradeOptions {
            migrate: flags.migrate,
            allow_unsafe: flags.allow_unsafe,
        },
        prune: if flags.prune { Some(prune) } else { None },
        create_namespace: flags.create_namespace,
        wait: false,
        wait_for_kinds: flags.wait_for_kinds,
        always_write: false,
        preflight: false,
        expect_plan: None,
    })
}

fn implies_preflight(selection: &Selection, options: &ApplyOptions) -> bool {
    !options.writing.recreate.is_empty()
        || selection.applyset.is_some()
        || options.expect_plan.is_some()
}

fn consent(flags: flags::Consent) -> Consent {
    Consent {
        delete_instances: flags.delete_instances,
        delete_contents: flags.delete_contents,
    }
}

fn in_set(selection: Selection, flags: flags::Set) -> Selection {
    let namespace = flags.applyset_namespace.filter(|name| !name.is_empty());
    Selection {
        applyset: flags.applyset.map(|name| SetName { namespace, ..name }),
        ..selection
    }
}

fn output(flags: Format) -> Output {
    flags.output.unwrap_or(Output::Lines)
}

impl Invocation {
    fn applying(&mut self, flags: Applying) -> Result<(Selection, ApplyOptions, Pace), Misuse> {
        let Applying {
            bundle,
            set,
            write,
            online,
        } = flags;
        let mut selection = in_set(self.selection(bundle), set);
        selection.only_crds |= write.helm_release.is_some();
        Ok((selection, apply_options(write)?, self.pace(online)))
    }

    fn selection(
        &mut self,
        Bundle {
            sources,
            choice,
            namespace,
            override_namespace,
        }: Bundle,
    ) -> Selection {
        self.sources = sources;
        // Scripts pass variables that are not set.
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        Selection {
            namespace: given(namespace),
            context_namespace: None,
            override_namespace: given(override_namespace),
            skip_kinds: choice.skip_kind,
            only_crds: choice.only_crds,
            selector: given(choice.selector),
            applyset: None,
        }
    }

    fn pace(&mut self, flags: Online) -> Pace {
        self.connection = flags.connection;
        self.secure(flags.security);
        let timeout = Some(flags.timeout.unwrap_or(TIMEOUT))
            .filter(|timeout| !timeout.is_zero())
            .unwrap_or(WEEK)
            .min(WEEK);
        Pace {
            timeout_ms: timeout.as_millis() as u64,
            concurrency: flags.concurrency,
        }
    }

    fn secure(&mut self, flags: Security) {
        (self.policy_files, self.audit_log) = (flags.policy, flags.audit_log);
    }
}
