//! All that one run is asked to do, and the rules for which of its parts go together.
//!
//! These rules are apart from the parsing of arguments, so a run can be described in another way
//! and is checked alike.

use std::path::PathBuf;

use crate::boundary::{ApplyOptions, Job, Mode, Output, Selection};
use crate::cli::flags::{Connection, Sources};
use crate::receipt::CommandLine;

/// The guest's job, and what only the host may know.
pub struct Invocation {
    /// What the guest is to do.
    pub job: Job,
    /// Where the manifests come from.
    pub sources: Sources,
    /// The file of `--project`.
    pub project_file: Option<PathBuf>,
    /// The names that `--bundle` gives.
    pub chosen_bundles: Vec<String>,
    /// The files of each bundle of the project, once its file is read.
    pub bundles: Vec<BundleFiles>,
    /// For `check`: where those of the earlier release come from.
    pub old_release: Sources,
    /// The files of `--health-rules`.
    pub health_rules: Vec<PathBuf>,
    /// The files of `--accept`.
    pub accepted: Vec<PathBuf>,
    /// The file that `--save-plan` writes.
    pub save_plan: Option<PathBuf>,
    /// The file that `--expect-plan` names. The job gets its text.
    pub saved_plan: Option<PathBuf>,
    /// The folder of `--backup`.
    pub backup: Option<PathBuf>,
    /// How to reach the cluster.
    pub connection: Connection,
    /// The files of `--policy`.
    pub policy_files: Vec<PathBuf>,
    /// The file of `--audit-log`.
    pub audit_log: Option<PathBuf>,
    /// The file of `--receipt`.
    pub receipt: Option<PathBuf>,
    /// With `--receipt`: the command and the flags, as it states them.
    pub command_line: CommandLine,
}

/// The files of one bundle of a project, or of the one input of any other run.
#[derive(Default)]
pub struct BundleFiles {
    /// Where its manifests come from.
    pub sources: Sources,
    /// Its health rules.
    pub health_rules: Vec<PathBuf>,
}

/// Says which flags do not go together, or which one is missing.
pub type Misuse = &'static str;

impl Invocation {
    /// Makes an invocation of this job with no input and no other flag.
    pub fn of(job: Job) -> Self {
        Self {
            job,
            sources: Sources::default(),
            project_file: None,
            chosen_bundles: Vec::new(),
            bundles: Vec::new(),
            old_release: Sources::default(),
            health_rules: Vec::new(),
            accepted: Vec::new(),
            save_plan: None,
            saved_plan: None,
            backup: None,
            connection: Connection::default(),
            policy_files: Vec::new(),
            audit_log: None,
            receipt: None,
            command_line: CommandLine::default(),
        }
    }

    /// Whether it has manifests to read.
    pub fn has_input(&self) -> bool {
        !self.sources.filename.is_empty() || self.sources.kustomize.is_some()
    }

    /// Checks that the flags go together, and fails with the first rule that they break.
    pub fn check(&self) -> Result<(), Misuse> {
        if self.project_file.is_some() {
            self.check_project()?;
        }
        if let Some((options, selection)) = self.job.apply_options() {
            check_apply_options(options, selection)?;
        }
        if let Some(folder) = &self.backup
            && self.sources.would_read(folder)
        {
            return Err(
                "the --backup folder is inside the input, so the next run would apply it; \
                 choose another",
            );
        }
        if self.job.mode() == Mode::Offline {
            self.check_offline()?;
        }
        self.check_output()?;
        self.check_health_rules()?;
        self.check_input()
    }

    fn check_project(&self) -> Result<(), Misuse> {
        let mut job = self.job.clone();
        let chooses_objects = job.selection_mut().is_some_and(|selection| {
            let Selection {
                namespace,
                override_namespace,
                selector,
                ..
            } = &*selection;
            [namespace, override_namespace, selector]
                .iter()
                .any(|flag| flag.is_some())
                || selection.applyset.is_some()
                || selection.only_crds
                || !selection.skip_kinds.is_empty()
        });
        let creates_namespaces = job
            .apply_options()
            .is_some_and(|(options, _)| options.create_namespace);
        let has_files = self.has_input() || self.sources.recursive || !self.health_rules.is_empty();
        let names_crds = matches!(&job, Job::Wait(job) if !job.crd_names.is_empty());
        if chooses_objects || creates_namespaces || has_files || names_crds {
            return Err(
                "the project file says what to apply, so --project cannot be used with -f, -k, -R, -n, -l, \
                --override-namespace, --skip-kind, --only-crds, --applyset, --create-namespace, --health-rules, \
                --helm-release or the name of a CRD",
            );
        }
        if matches!(job, Job::Delete(_)) && self.chosen_bundles.is_empty() {
            return Err("delete --project needs --bundle NAME for each bundle that is to go");
        }
        Ok(())
    }

    fn check_offline(&self) -> Result<(), Misuse> {
        if let Job::Apply(job) = &self.job
            && (job.options.expect_plan.is_some() || self.saved_plan.is_some())
        {
            return Err("--expect-plan needs the cluster");
        }
        if self.job.has_preflight() {
            return Err("--preflight asks the server; use --dry-run=server with it");
        }
        if self.takes_objects_from_applyset() {
            return Err("the members of --applyset are known only to the cluster");
        }
        Ok(())
    }

    fn check_output(&self) -> Result<(), Misuse> {
        if let Job::WaitReady(job) = &self.job
            && matches!(job.output, Output::Json | Output::Yaml)
        {
            return Err("--for ready prints lines, -o name or -o events");
        }
        Ok(())
    }

    fn check_health_rules(&self) -> Result<(), Misuse> {
        if !self.job.judges_health() && !self.health_rules.is_empty() {
            return Err("--health-rules needs --wait, or --for ready");
        }
        Ok(())
    }

    /// Whether the members of an ApplySet can take the place of the input.
    fn takes_objects_from_applyset(&self) -> bool {
        match &self.job {
            Job::Delete(job) => job.selection.has_set(),
            Job::Status(job) => job.selection.applyset.is_some(),
            _ => false,
        }
    }

    fn check_input(&self) -> Result<(), Misuse> {
        if self.has_input() || self.project_file.is_some() || self.takes_objects_from_applyset() {
            return Ok(());
        }
        match &self.job {
            Job::Inspect(_) | Job::List(_) | Job::Version => Ok(()),
            Job::Wait(job) if !job.crd_names.is_empty() => Ok(()),
            Job::Migrate(job) if job.all || !job.crd_names.is_empty() => Ok(()),
            Job::Wait(_) | Job::Migrate(_) => {
                Err("there is no input; name the CRDs, or give -f or -k")
            }
            _ => Err("there is no input; give -f FILE, -f FOLDER, -f URL, -f - or -k FOLDER"),
        }
    }
}

fn check_apply_options(options: &ApplyOptions, selection: &Selection) -> Result<(), Misuse> {
    if options.prune.is_some() && !selection.has_set() {
        return Err(
            "--prune needs --applyset NAME, which names the set of objects that it may delete",
        );
    }
    if options.writing.helm_release.is_some() && selection.applyset.is_some() {
        return Err("--helm-release cannot be used with --applyset, since the objects stay Helm's");
    }
    Ok(())
}
