//! Turns parsed flags into an [`Invocation`], which then checks whether they go together.

use std::time::Duration;

use super::flags::{self, Applying, Bundle, Format, Named, Online, Security, Sources, Verb};
use super::values::Expected;
use crate::boundary::{
    AllowUnsafe, ApplyJob, ApplyOptions, CheckJob, Consent, ConvertJob, DeleteJob, DiffForm,
    DiffJob, ExpectedPlan, Force, InspectJob, Job, ListJob, MigrateJob, Mode, Output, Pace,
    PolicyJob, Project, PruneOptions, Selection, SetName, StatusJob, UpgradeOptions, WaitJob,
    WriteOptions,
};
use crate::invocation::{Invocation, Misuse};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The default timeout of a wait until objects are ready. Pulling images takes longer than any
/// request.
const UNTIL_READY: Duration = Duration::from_secs(300);
/// Stands for "no limit". Policy's limit on time comes long before it.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Turns a command and its flags into an invocation. Fails only for a flag that has no place in the
/// job.
pub fn invocation(verb: Verb) -> Result<Invocation, Misuse> {
    // Each step keeps in `host` the flags that the guest must not know. The job is set last.
    let mut host = Invocation::of(Job::Version);
    host.job = match verb {
        Verb::Apply(flags) => apply_job(&mut host, flags)?,
        Verb::Diff(flags) => diff_job(&mut host, flags)?,
        Verb::Check(flags) => check_job(&mut host, flags),
        Verb::Delete(flags) => delete_job(&mut host, flags),
        Verb::Status(flags) => status_job(&mut host, flags),
        Verb::Wait(flags) => wait_job(&mut host, flags),
        Verb::Migrate(flags) => migrate_job(&mut host, flags),
        Verb::Inspect(flags) => inspect_job(&mut host, flags),
        Verb::Convert(flags) => convert_job(&mut host, flags),
        Verb::Policy(flags) => policy_job(&mut host, flags)?,
        Verb::List(flags) => list_job(&mut host, flags),
        Verb::Version | Verb::ProjectSchema | Verb::Completion { .. } => Job::Version,
    };
    Ok(host)
}

fn apply_job(host: &mut Invocation, mut flags: flags::Apply) -> Result<Job, Misuse> {
    // Ignoring these would write for someone who has asked for no write.
    if flags.of_policy.local {
        return Err("apply writes to a cluster, so it cannot take --local; use --dry-run=client");
    }
    if flags.read_only {
        return Err("apply writes, so it cannot take --read-only; use diff --read-only");
    }
    if flags.wait {
        flags.applying.online.timeout.get_or_insert(UNTIL_READY);
    }
    host.health_rules = flags.health.health_rules;
    host.backup = flags.keep.backup;
    let (selection, mut options, pace) = host.take_applying(flags.applying)?;
    let mode = flags.result.dry_run;
    let expects_plan = flags.expect_plan.is_some();
    match flags.expect_plan {
        Some(Expected::Digest(digest)) => options.expect_plan = Some(ExpectedPlan::Digest(digest)),
        Some(Expected::File(path)) => host.saved_plan = Some(path),
        None => {}
    }
    options.is_preflight_explicit = flags.preflight;
    options.always_write = flags.always_write;
    options.wait = flags.wait;
    options.preflight = flags.preflight
        || (mode == Mode::Live && (expects_plan || implies_preflight(&selection, &options)));
    Ok(Job::Apply(ApplyJob {
        selection,
        options,
        pace,
        mode,
        output: output(flags.result.format),
    }))
}

fn diff_job(host: &mut Invocation, flags: flags::Diff) -> Result<Job, Misuse> {
    let (selection, options, pace) = host.take_applying(flags.applying)?;
    let form = match flags.output {
        Some(form) => form,
        None if flags.summary => DiffForm::Summary,
        None => DiffForm::Unified,
    };
    let mode = if flags.read_only {
        Mode::ReadOnly
    } else {
        Mode::ServerDryRun
    };
    host.save_plan = flags.save_plan;
    Ok(Job::Diff(DiffJob {
        saves_plan: host.save_plan.is_some(),
        form,
        mode,
        selection,
        options,
        pace,
    }))
}

fn check_job(host: &mut Invocation, flags: flags::Check) -> Job {
    host.take_security(flags.security);
    host.accepted = flags.accept;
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

fn delete_job(host: &mut Invocation, flags: flags::Delete) -> Job {
    host.backup = flags.keep.backup;
    let selection = with_applyset(host.take_bundle(flags.bundle), flags.set);
    let selection = host.take_project(selection, flags.project);
    let mode = flags.result.dry_run;
    Job::Delete(DeleteJob {
        preflight: flags.preflight || (mode == Mode::Live && selection.has_set()),
        selection,
        has_input: host.has_input(),
        consent: consent(flags.consent),
        pace: host.take_online(flags.online),
        mode,
        output: output(flags.result.format),
    })
}

fn status_job(host: &mut Invocation, flags: flags::Status) -> Job {
    host.health_rules = flags.health.health_rules;
    let selection = with_applyset(host.take_bundle(flags.bundle), flags.set);
    let selection = host.take_project(selection, flags.project);
    Job::Status(StatusJob {
        selection,
        has_input: host.has_input() || host.project_file.is_some(),
        local: flags.local,
        pace: host.take_online(flags.online),
        output: flags.output.unwrap_or(Output::Lines),
    })
}

fn wait_job(host: &mut Invocation, flags: flags::Wait) -> Job {
    host.health_rules = flags.health.health_rules;
    let Named {
        names,
        bundle,
        format,
        online,
    } = flags.named;
    let default_timeout = if flags.for_ready {
        UNTIL_READY
    } else {
        TIMEOUT
    };
    let timeout = online.timeout.unwrap_or(default_timeout).min(WEEK);
    let selection = host.take_bundle(bundle);
    let selection = host.take_project(selection, flags.project);
    let mut pace = host.take_online(online);
    // As in kubectl, a wait with a timeout of zero looks once, so zero is not "no limit" here.
    pace.timeout_ms = timeout.as_millis() as u64;
    let output = output(format);
    if flags.for_ready && names.is_empty() {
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

fn migrate_job(host: &mut Invocation, flags: flags::Migrate) -> Job {
    host.backup = flags.keep.backup;
    Job::Migrate(MigrateJob {
        all: flags.all,
        crd_names: flags.named.names,
        selection: host.take_bundle(flags.named.bundle),
        allow_unsafe: allow_unsafe(flags.allow_unsafe),
        pace: host.take_online(flags.named.online),
        mode: flags.dry_run,
        output: output(flags.named.format),
    })
}

fn list_job(host: &mut Invocation, flags: flags::List) -> Job {
    Job::List(ListJob {
        selection: host.take_bundle(Bundle {
            namespace: flags.namespace,
            ..Bundle::default()
        }),
        all_namespaces: flags.all_namespaces,
        pace: host.take_online(flags.online),
        is_json: flags.output.is_some(),
    })
}

fn inspect_job(host: &mut Invocation, flags: flags::Inspect) -> Job {
    Job::Inspect(InspectJob {
        crd_names: flags.names,
        only_problems: flags.only_problems,
        pace: host.take_online(flags.online),
        is_json: flags.output.is_some(),
    })
}

fn convert_job(host: &mut Invocation, flags: flags::Convert) -> Job {
    host.take_security(flags.security);
    let bundle = Bundle {
        sources: flags.sources,
        choice: flags.choice,
        ..Bundle::default()
    };
    Job::Convert(ConvertJob {
        selection: host.take_bundle(bundle),
        to: flags.to,
    })
}

fn policy_job(host: &mut Invocation, flags: flags::Policy) -> Result<Job, Misuse> {
    let (selection, mut options, pace) = host.take_applying(flags.applying)?;
    options.preflight = flags.preflight
        || flags.of_apply.expect_plan.is_some()
        || implies_preflight(&selection, &options);
    options.wait = flags.wait;
    Ok(Job::Policy(PolicyJob {
        selection,
        options,
        pace,
        rbac: flags.rbac,
        is_for_reviewer: flags.read_only,
        local: flags.local,
    }))
}

/// Builds the options that `apply`, `diff` and `policy` share.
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
            allow_unsafe: allow_unsafe(flags.allow_unsafe),
        },
        prune: if flags.prune { Some(prune) } else { None },
        create_namespace: flags.create_namespace,
        wait: false,
        wait_for_kinds: flags.wait_for_kinds,
        always_write: false,
        preflight: false,
        is_preflight_explicit: false,
        expect_plan: None,
    })
}

/// Joins the values of a repeated `--allow-unsafe`. Names add up, and `true` or `false` replaces what
/// came before it.
fn allow_unsafe(given: Vec<AllowUnsafe>) -> AllowUnsafe {
    let mut joined = AllowUnsafe {
        all: false,
        crds: Vec::new(),
    };
    for value in given {
        if value.crds.is_empty() {
            joined = value;
        } else {
            joined.all = false;
            joined.crds.extend(value.crds);
        }
    }
    joined
}

fn implies_preflight(selection: &Selection, options: &ApplyOptions) -> bool {
    !options.writing.recreate.is_empty() || selection.has_set()
}

fn consent(flags: flags::Consent) -> Consent {
    Consent {
        delete_instances: flags.delete_instances,
        delete_contents: flags.delete_contents,
    }
}

fn with_applyset(selection: Selection, flags: flags::Set) -> Selection {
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
    /// Keeps the host's part of the flags of `apply`, and returns the guest's part.
    fn take_applying(
        &mut self,
        flags: Applying,
    ) -> Result<(Selection, ApplyOptions, Pace), Misuse> {
        let Applying {
            bundle,
            set,
            project,
            write,
            online,
        } = flags;
        let selection = with_applyset(self.take_bundle(bundle), set);
        let mut selection = self.take_project(selection, project);
        selection.only_crds |= write.helm_release.is_some();
        Ok((selection, apply_options(write)?, self.take_online(online)))
    }

    /// Keeps the sources, and returns which of their objects the guest is to use.
    fn take_bundle(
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
            project: None,
        }
    }

    /// Keeps the flags of a project. Its bundles are filled in once its file is read.
    fn take_project(&mut self, selection: Selection, flags: flags::Project) -> Selection {
        self.project_file = flags.project;
        self.chosen_bundles = flags.chosen_bundles;
        let unread = |_: &_| Project {
            set_namespace: String::new(),
            bundles: Vec::new(),
        };
        Selection {
            project: self.project_file.as_ref().map(unread),
            ..selection
        }
    }

    /// Keeps the connection and security flags, and returns the timeout and the concurrency.
    fn take_online(&mut self, flags: Online) -> Pace {
        self.connection = flags.connection;
        self.receipt = flags.receipt;
        self.take_security(flags.security);
        let timeout = match flags.timeout {
            None => TIMEOUT,
            Some(Duration::ZERO) => WEEK,
            Some(timeout) => timeout.min(WEEK),
        };
        Pace {
            timeout_ms: timeout.as_millis() as u64,
            concurrency: flags.concurrency,
        }
    }

    fn take_security(&mut self, flags: Security) {
        self.policy_files = flags.policy;
        self.audit_log = flags.audit_log;
    }
}
