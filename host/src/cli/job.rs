//! Turns parsed flags into an [`Invocation`].

use std::time::Duration;

use super::Invocation;
use super::flags::{Bundle, Connection, Diff, Format, Named, Online, Outcome, Security, Sources, Verb};
use crate::boundary::{Command, CrdApi, DryRun, Force, Job, Output, Strategy, Validation};

/// Stands for "no limit". Policy's limit on time comes long before it.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub fn invocation(verb: Verb) -> Result<Invocation, &'static str> {
    let invocation = match verb {
        Verb::Apply(flags) => {
            let mut apply = Invocation::of(Command::Apply).diff(flags.diff).outcome(flags.result);
            apply.job.always_write = flags.always_write;
            apply
        }
        Verb::Diff(flags) => {
            let mut diff = Invocation::of(Command::Diff).diff(flags);
            diff.job.dry_run = DryRun::Server;
            diff
        }
        Verb::Delete(flags) => {
            let mut delete =
                Invocation::of(Command::Delete).bundle(flags.bundle).online(flags.online).outcome(flags.result);
            (delete.job.delete_instances, delete.job.delete_contents) = (flags.delete_instances, flags.delete_contents);
            delete
        }
        Verb::Wait(flags) => Invocation::of(Command::Wait).named(flags),
        Verb::Migrate(flags) => {
            let mut migrate = Invocation::of(Command::Migrate).named(flags.named);
            (migrate.job.allow_unsafe, migrate.job.dry_run) = (flags.allow_unsafe, flags.dry_run);
            migrate
        }
        Verb::Convert(flags) => {
            let bundle = Bundle { sources: flags.sources, choice: flags.choice, ..Bundle::default() };
            let mut convert = Invocation::of(Command::Convert).bundle(bundle).security(flags.security);
            convert.job.convert_to = flags.to;
            convert
        }
        Verb::Policy(flags) => Invocation::of(Command::Policy).diff(flags.diff),
        Verb::Version | Verb::Completion { .. } => return Ok(Invocation::of(Command::Version)),
    };
    let Invocation { sources, job, .. } = &invocation;
    if sources.filename.is_empty() && sources.kustomize.is_none() && job.crd_names.is_empty() {
        return Err(match job.command {
            Command::Wait | Command::Migrate => "there is no input; name the CRDs, or give -f or -k",
            _ => "there is no input; give -f FILE, -f FOLDER, -f URL, -f - or -k FOLDER",
        });
    }
    Ok(invocation)
}

impl Invocation {
    fn of(command: Command) -> Self {
        let job = Job {
            command,
            crd_names: Vec::new(),
            convert_to: CrdApi::V1,
            namespace: None,
            context_namespace: None,
            override_namespace: None,
            skip_kinds: Vec::new(),
            only_crds: false,
            selector: None,
            strategy: Strategy::ServerSide,
            save_config: false,
            field_manager: "kubectl".into(),
            force: Force::Nowhere,
            validation: Validation::Strict,
            wait_for_kinds: false,
            always_write: false,
            dry_run: DryRun::Off,
            migrate: false,
            allow_unsafe: false,
            delete_instances: false,
            delete_contents: false,
            timeout_ms: 60_000,
            concurrency: 1,
            output: Output::Lines,
        };
        Self {
            job,
            sources: Sources::default(),
            connection: Connection::default(),
            policy_files: Vec::new(),
            audit_log: None,
        }
    }

    fn bundle(self, Bundle { sources, choice, namespace, override_namespace }: Bundle) -> Self {
        // Scripts pass variables that are not set.
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let job = Job {
            namespace: given(namespace),
            override_namespace: given(override_namespace),
            selector: given(choice.selector),
            skip_kinds: choice.skip_kind,
            only_crds: choice.only_crds,
            ..self.job
        };
        Self { job, sources, ..self }
    }

    fn diff(self, Diff { bundle, write, online }: Diff) -> Self {
        let job = Job {
            strategy: write.strategy,
            save_config: write.save_config,
            field_manager: write.field_manager,
            force: write.force_conflicts.unwrap_or(Force::Nowhere),
            validation: write.validate,
            wait_for_kinds: write.wait_for_kinds,
            migrate: write.migrate,
            allow_unsafe: write.allow_unsafe,
            ..self.job
        };
        Self { job, ..self }.bundle(bundle).online(online)
    }

    fn named(mut self, flags: Named) -> Self {
        self.job.crd_names = flags.names;
        self.bundle(flags.bundle).format(flags.format).online(flags.online)
    }

    fn outcome(mut self, flags: Outcome) -> Self {
        self.job.dry_run = flags.dry_run;
        self.format(flags.format)
    }

    fn format(mut self, flags: Format) -> Self {
        self.job.output = flags.output.unwrap_or(Output::Lines);
        self
    }

    fn online(mut self, flags: Online) -> Self {
        let unlimited = flags.timeout.is_zero() && self.job.command != Command::Wait;
        self.job.timeout_ms = if unlimited { WEEK } else { flags.timeout.min(WEEK) }.as_millis() as u64;
        self.job.concurrency = flags.concurrency;
        Self { connection: flags.connection, ..self }.security(flags.security)
    }

    fn security(self, flags: Security) -> Self {
        Self { policy_files: flags.policy, audit_log: flags.audit_log, ..self }
    }
}
