//! Turns parsed flags into an [`Invocation`].

use std::time::Duration;

use super::Invocation;
use super::flags::{
    Bundle, Connection, Diff, Format, Named, Online, Security, Sources, Verb, Wait, Writing as WriteFlags,
};
use crate::boundary::{
    ApplyJob, ConvertJob, DeleteJob, DiffJob, DryRun, Force, Job, MigrateJob, Output, Pace, PolicyJob, Selection,
    StatusJob, WaitJob, Writing,
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Pulling images takes longer than any request.
const UNTIL_READY: Duration = Duration::from_secs(300);
/// Stands for "no limit". Policy's limit on time comes long before it.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn invocation(verb: Verb) -> Result<Invocation, &'static str> {
    // It keeps for the host what the guest must not know, as each group of flags is taken.
    let mut host = Invocation::of(Job::Version);
    host.job = match verb {
        Verb::Apply(flags) => {
            let (Diff { bundle, write, mut online }, dry_run) = (flags.diff, flags.result.dry_run);
            online.timeout = online.timeout.or(flags.wait.then_some(UNTIL_READY));
            host.health_rules = flags.health.health_rules;
            let writing = writing(write);
            let preflight = flags.preflight || dry_run == DryRun::Off && writing.implies_preflight();
            Job::Apply(ApplyJob {
                selection: host.selection(bundle),
                writing: Writing { always_write: flags.always_write, preflight, wait: flags.wait, ..writing },
                pace: host.pace(online),
                dry_run,
                output: output(flags.result.format),
            })
        }
        Verb::Diff(Diff { bundle, write, online }) => {
            Job::Diff(DiffJob { selection: host.selection(bundle), writing: writing(write), pace: host.pace(online) })
        }
        Verb::Delete(flags) => Job::Delete(DeleteJob {
            selection: host.selection(flags.bundle),
            delete_instances: flags.delete_instances,
            delete_contents: flags.delete_contents,
            preflight: flags.preflight,
            pace: host.pace(flags.online),
            dry_run: flags.result.dry_run,
            output: output(flags.result.format),
        }),
        Verb::Status(flags) => {
            host.health_rules = flags.health.health_rules;
            let (selection, pace) = (host.selection(flags.bundle), host.pace(flags.online));
            Job::Status(StatusJob {
                selection,
                local: flags.local,
                pace,
                output: flags.output.unwrap_or(Output::Lines),
            })
        }
        Verb::Wait(Wait { for_ready, health, named: Named { names, bundle, format, mut online } }) => {
            host.health_rules = health.health_rules;
            online.timeout = online.timeout.or(for_ready.then_some(UNTIL_READY));
            // As in kubectl, a wait with no time looks once.
            let timeout_ms = online.timeout.unwrap_or(TIMEOUT).min(WEEK).as_millis() as u64;
            let (selection, pace, output) =
                (host.selection(bundle), Pace { timeout_ms, ..host.pace(online) }, output(format));
            match for_ready && names.is_empty() {
                true if matches!(output, Output::Json | Output::Yaml) => {
                    return Err("--for ready prints lines, -o name or -o events");
                }
                true => Job::WaitReady(StatusJob { selection, local: false, pace, output }),
                false => Job::Wait(WaitJob { crd_names: names, selection, pace, output }),
            }
        }
        Verb::Migrate(flags) => Job::Migrate(MigrateJob {
            crd_names: flags.named.names,
            selection: host.selection(flags.named.bundle),
            allow_unsafe: flags.allow_unsafe,
            pace: host.pace(flags.named.online),
            dry_run: flags.dry_run,
            output: output(flags.named.format),
        }),
        Verb::Convert(flags) => {
            host.secure(flags.security);
            let bundle = Bundle { sources: flags.sources, choice: flags.choice, ..Bundle::default() };
            Job::Convert(ConvertJob { selection: host.selection(bundle), to: flags.to })
        }
        Verb::Policy(flags) => {
            let Diff { bundle, write, online } = flags.diff;
            let writing = writing(write);
            Job::Policy(PolicyJob {
                selection: host.selection(bundle),
                writing: Writing {
                    preflight: flags.preflight || writing.implies_preflight(),
                    wait: flags.wait,
                    ..writing
                },
                rbac: flags.rbac,
                pace: host.pace(online),
            })
        }
        Verb::Version | Verb::Completion { .. } => return Ok(host),
    };
    match &host.job {
        job if job.has_preflight() && job.is_offline() => {
            Err("--preflight asks the server; use --dry-run=server with it")
        }
        Job::Apply(ApplyJob { writing: Writing { wait: false, .. }, .. }) | Job::Wait(_)
            if !host.health_rules.is_empty() =>
        {
            Err("--health-rules needs --wait, or --for ready")
        }
        _ if !host.sources.filename.is_empty() || host.sources.kustomize.is_some() => Ok(host),
        Job::Wait(WaitJob { crd_names, .. }) | Job::Migrate(MigrateJob { crd_names, .. }) => match crd_names[..] {
            [] => Err("there is no input; name the CRDs, or give -f or -k"),
            _ => Ok(host),
        },
        _ => Err("there is no input; give -f FILE, -f FOLDER, -f URL, -f - or -k FOLDER"),
    }
}

fn writing(flags: WriteFlags) -> Writing {
    Writing {
        strategy: flags.strategy,
        save_config: flags.save_config,
        field_manager: flags.field_manager,
        force: flags.force_conflicts.unwrap_or(Force::Nowhere),
        validation: flags.validate,
        wait_for_kinds: flags.wait_for_kinds,
        always_write: false,
        migrate: flags.migrate,
        allow_unsafe: flags.allow_unsafe,
        preflight: false,
        wait: false,
        // Scripts pass variables that are not set.
        recreate: flags.recreate.into_iter().filter(|kind| !kind.trim().is_empty()).collect(),
        create_namespace: flags.create_namespace,
    }
}

impl Writing {
    fn implies_preflight(&self) -> bool {
        !self.recreate.is_empty()
    }
}

fn output(flags: Format) -> Output {
    flags.output.unwrap_or(Output::Lines)
}

impl Invocation {
    fn of(job: Job) -> Self {
        let (sources, connection) = (Sources::default(), Connection::default());
        Self { job, sources, connection, health_rules: Vec::new(), policy_files: Vec::new(), audit_log: None }
    }

    fn selection(&mut self, Bundle { sources, choice, namespace, override_namespace }: Bundle) -> Selection {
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
        }
    }

    fn pace(&mut self, flags: Online) -> Pace {
        self.connection = flags.connection;
        self.secure(flags.security);
        let timeout =
            Some(flags.timeout.unwrap_or(TIMEOUT)).filter(|timeout| !timeout.is_zero()).unwrap_or(WEEK).min(WEEK);
        Pace { timeout_ms: timeout.as_millis() as u64, concurrency: flags.concurrency }
    }

    fn secure(&mut self, flags: Security) {
        (self.policy_files, self.audit_log) = (flags.policy, flags.audit_log);
    }
}
