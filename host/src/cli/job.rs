//! Turns parsed flags into an [`Invocation`].

use std::time::Duration;

use super::Invocation;
use super::flags::{
    self, Applying, Bundle, Connection, Format, Named, Online, Security, Sources, Verb, Wait, Writing as WriteFlags,
};
use crate::boundary::{
    ApplyJob, CheckJob, Consent, ConvertJob, DeleteJob, DiffForm, DiffJob, DryRun, Force, InspectJob, Job, MigrateJob,
    Output, Pace, PolicyJob, Selection, SetName, StatusJob, WaitJob, Writing,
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
        Verb::Apply(mut flags) => {
            let (online, dry_run) = (&mut flags.applying.online, flags.result.dry_run);
            online.timeout = online.timeout.or(flags.wait.then_some(UNTIL_READY));
            (host.health_rules, host.backup) = (flags.health.health_rules, flags.keep.backup);
            let (selection, writing, pace) = host.applying(flags.applying)?;
            let writing = Writing { expect_plan: flags.expect_plan, ..writing };
            let preflight = flags.preflight || dry_run == DryRun::Off && implies_preflight(&selection, &writing);
            let writing = Writing { always_write: flags.always_write, preflight, wait: flags.wait, ..writing };
            Job::Apply(ApplyJob { selection, writing, pace, dry_run, output: output(flags.result.format) })
        }
        Verb::Diff(flags) => {
            let (selection, writing, pace) = host.applying(flags.applying)?;
            let form = if flags.output.is_some() {
                DiffForm::Json
            } else if flags.summary {
                DiffForm::Summary
            } else {
                DiffForm::Unified
            };
            Job::Diff(DiffJob { form, selection, writing: Writing { read_only: flags.read_only, ..writing }, pace })
        }
        Verb::Check(flags) => {
            host.secure(flags.security);
            host.old_release = Sources { filename: flags.old, recursive: flags.sources.recursive, kustomize: None };
            host.sources = flags.sources;
            Job::Check(CheckJob { is_json: flags.output.is_some() })
        }
        Verb::Delete(flags) => {
            host.backup = flags.keep.backup;
            let (selection, dry_run) = (in_set(host.selection(flags.bundle), flags.set), flags.result.dry_run);
            Job::Delete(DeleteJob {
                preflight: flags.preflight || dry_run == DryRun::Off && selection.applyset.is_some(),
                selection,
                has_input: host.has_input(),
                consent: consent(flags.consent),
                pace: host.pace(flags.online),
                dry_run,
                output: output(flags.result.format),
            })
        }
        Verb::Status(flags) => {
            host.health_rules = flags.health.health_rules;
            let (selection, pace) = (in_set(host.selection(flags.bundle), flags.set), host.pace(flags.online));
            let output = flags.output.unwrap_or(Output::Lines);
            Job::Status(StatusJob { selection, has_input: host.has_input(), local: flags.local, pace, output })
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
                true => Job::WaitReady(StatusJob { selection, has_input: true, local: false, pace, output }),
                false => Job::Wait(WaitJob { crd_names: names, selection, pace, output }),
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
                dry_run: flags.dry_run,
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
            let bundle = Bundle { sources: flags.sources, choice: flags.choice, ..Bundle::default() };
            Job::Convert(ConvertJob { selection: host.selection(bundle), to: flags.to })
        }
        Verb::Policy(flags) => {
            let (selection, writing, pace) = host.applying(flags.applying)?;
            let preflight = flags.preflight || implies_preflight(&selection, &writing);
            Job::Policy(PolicyJob {
                selection,
                writing: Writing { preflight, wait: flags.wait, ..writing },
                pace,
                rbac: flags.rbac,
            })
        }
        Verb::Version | Verb::Completion { .. } => return Ok(host),
    };
    match &host.job {
        _ if host.backup.as_ref().is_some_and(|folder| host.sources.would_read(folder)) => {
            Err("the --backup folder is inside the input, so the next run would apply it; choose another")
        }
        Job::Apply(job) if job.writing.expect_plan.is_some() && job.dry_run == DryRun::Client => {
            Err("--expect-plan needs the cluster")
        }
        job if job.has_preflight() && job.is_offline() => {
            Err("--preflight asks the server; use --dry-run=server with it")
        }
        Job::Apply(ApplyJob { writing: Writing { wait: false, .. }, .. }) | Job::Wait(_)
            if !host.health_rules.is_empty() =>
        {
            Err("--health-rules needs --wait, or --for ready")
        }
        Job::Delete(DeleteJob { selection, .. }) | Job::Status(StatusJob { selection, .. })
            if selection.applyset.is_some() =>
        {
            if host.job.is_offline() {
                Err("the members of --applyset are known only to the cluster")
            } else {
                Ok(host)
            }
        }
        Job::Inspect(_) | Job::Migrate(MigrateJob { all: true, .. }) => Ok(host),
        _ if host.has_input() => Ok(host),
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
        read_only: false,
        expect_plan: None,
        prune: flags.prune.then_some(consent(flags.consent)),
        max_prune: flags.max_prune,
        // A CRD step without the flag left its fields with this manager.
        take_over: flags.take_over.into_iter().chain(flags.helm_release.iter().map(|_| "kubectl".into())).collect(),
        helm_release: flags.helm_release,
        // Scripts pass variables that are not set.
        recreate: flags.recreate.into_iter().filter(|kind| !kind.trim().is_empty()).collect(),
        create_namespace: flags.create_namespace,
    }
}

fn implies_preflight(selection: &Selection, writing: &Writing) -> bool {
    !writing.recreate.is_empty() || selection.applyset.is_some() || writing.expect_plan.is_some()
}

fn consent(flags: flags::Consent) -> Consent {
    Consent { delete_instances: flags.delete_instances, delete_contents: flags.delete_contents }
}

fn in_set(selection: Selection, flags: flags::Set) -> Selection {
    let namespace = flags.applyset_namespace.filter(|name| !name.is_empty());
    Selection { applyset: flags.applyset.map(|name| SetName { namespace, ..name }), ..selection }
}

fn output(flags: Format) -> Output {
    flags.output.unwrap_or(Output::Lines)
}

impl Invocation {
    fn of(job: Job) -> Self {
        let (sources, connection) = (Sources::default(), Connection::default());
        Self {
            job,
            sources,
            connection,
            health_rules: Vec::new(),
            backup: None,
            old_release: Sources::default(),
            policy_files: Vec::new(),
            audit_log: None,
        }
    }

    fn has_input(&self) -> bool {
        !self.sources.filename.is_empty() || self.sources.kustomize.is_some()
    }

    fn applying(
        &mut self,
        Applying { bundle, set, write, online }: Applying,
    ) -> Result<(Selection, Writing, Pace), &'static str> {
        if write.prune && set.applyset.is_none() {
            return Err("--prune needs --applyset NAME, which names the set of objects that it may delete");
        }
        if !write.prune && (write.consent.delete_instances || write.consent.delete_contents) {
            return Err("here --delete-instances and --delete-contents need --prune");
        }
        if !write.prune && write.max_prune.is_some() {
            return Err("--max-prune needs --prune");
        }
        let mut selection = in_set(self.selection(bundle), set);
        selection.only_crds |= write.helm_release.is_some();
        Ok((selection, writing(write), self.pace(online)))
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
            applyset: None,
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
