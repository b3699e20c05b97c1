//! The commands and their flags. The comments here are the help text.

use std::path::PathBuf;

use clap::{Arg, ArgAction, Args, Parser, Subcommand, ValueHint};

pub use super::groups::*;
use super::values::{self, Expected, Switch, choice};
use crate::boundary::{AllowUnsafe, CrdApi, DiffForm, Mode, Output};

const ABOUT: &str =
    "Apply a bundle and its CRDs in one command, in the right order, without losing data.

Examples:
  kubectl applycrd --wait -R -f manifests/              # install or upgrade, until it works
  kubectl applycrd diff --summary -R -f manifests/      # see what would change
  kubectl applycrd --helm-release shop -f chart.yaml    # upgrade the CRDs before Helm does the rest
  kubectl applycrd inspect                              # see what the cluster's CRDs need";

/// The flags that come first in each command's help, in this order.
const EVERYDAY: &str = "filename recursive kustomize project old all namespace wait for_ready \
    summary read_only dry_run output applyset prune helm_release timeout context";

fn everyday_first(flag: Arg) -> Arg {
    match EVERYDAY.split(' ').position(|name| flag.get_id() == name) {
        Some(place) => flag.help_heading(None).display_order(place),
        None if flag.get_help_heading().is_none() => flag.display_order(100),
        None => flag,
    }
}

#[derive(Parser)]
#[command(name = "kubectl-applycrd", bin_name = "kubectl applycrd", version, about = ABOUT, max_term_width = 110)]
#[command(
    args_conflicts_with_subcommands = true,
    args_override_self = true,
    arg_required_else_help = true
)]
#[command(mut_args = everyday_first, mut_subcommands = |command| command.mut_args(everyday_first))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Verb>,
    #[command(flatten)]
    pub apply: Apply,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Apply, then wait until the CRDs are served (the default)
    #[command(before_help = "Example:\n  kubectl applycrd apply -R -f manifests/")]
    Apply(Apply),
    /// Show what apply would change; exit 1 if anything would
    #[command(before_help = "Example:\n  kubectl applycrd diff -R -f manifests/")]
    Diff(Diff),
    /// Delete the objects, custom resources first; with --applyset, the whole set
    #[command(before_help = "Example:\n  kubectl applycrd delete -R -f manifests/")]
    Delete(Delete),
    /// Say whether each object is ready; exit 1 unless all are
    #[command(before_help = "Example:\n  kubectl applycrd status -R -f manifests/")]
    Status(Status),
    /// Wait until CRDs are served, even if they do not exist yet, or until all objects are ready
    #[command(before_help = "Example:\n  kubectl applycrd wait widgets.example.com --timeout 5m")]
    Wait(Wait),
    /// Rewrite a CRD's stored objects at its storage version
    #[command(before_help = "Example:\n  kubectl applycrd migrate widgets.example.com")]
    Migrate(Migrate),
    /// List the sets in a namespace, with their members, versions and last runs
    #[command(before_help = "Example:\n  kubectl applycrd list -A")]
    List(List),
    /// List the cluster's CRDs, and what each needs
    #[command(before_help = "Example:\n  kubectl applycrd inspect")]
    Inspect(Inspect),
    /// Compare two releases offline; exit 1 if the new CRDs break the users of the old
    #[command(
        before_help = "Example:\n  kubectl applycrd check --old v1/crds.yaml -f v2/crds.yaml"
    )]
    Check(Check),
    /// Print the input with its CRDs converted to another API, offline
    #[command(before_help = "Example:\n  kubectl applycrd convert --to v1 -f old-crds.yaml")]
    Convert(Convert),
    /// Print the least policy under which apply succeeds
    #[command(before_help = "Example:\n  kubectl applycrd policy -R -f manifests/ > policy.yaml")]
    Policy(Policy),
    /// Print the version, and the checksum of the WebAssembly module
    Version,
    /// Print the JSON Schema of project files
    #[command(hide = true)]
    ProjectSchema,
    /// Print a completion script for kubectl-applycrd
    Completion {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Apply {
    /// End only when every object is ready, and honour depends-on and sync waves
    #[arg(long, switch = ())]
    pub wait: bool,
    #[command(flatten)]
    pub health: Health,
    #[command(flatten)]
    pub applying: Applying,
    #[command(flatten)]
    pub keep: Keep,
    #[command(flatten)]
    pub result: Outcome,
    /// Send even the writes that would change nothing, so that admission runs again
    #[arg(long, switch = (), help_heading = "Writing")]
    pub always_write: bool,
    /// First ask the server about rights and about each write, and write nothing if one would fail
    #[arg(long, switch = (), help_heading = "Writing")]
    pub preflight: bool,
    /// Do only what was reviewed: diff's digest allows exactly that, and its saved plan also any part of it; implies --preflight
    #[arg(long, value_name = "DIGEST|FILE", value_parser = values::expected_plan, help_heading = "Writing")]
    pub expect_plan: Option<Expected>,
    #[arg(long, switch = (), hide = true)]
    pub read_only: bool,
    #[command(flatten)]
    pub of_diff: IgnoredOfDiff,
    #[command(flatten)]
    pub of_policy: IgnoredOfPolicy,
}

#[derive(Args)]
pub struct Diff {
    /// A line for each object that changes, and what matters in each CRD
    #[arg(long, switch = ())]
    pub summary: bool,
    /// Print a comment for a pull request, or the changes and the digest for a program
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(&[("markdown", DiffForm::Markdown), ("json", DiffForm::Json)]))]
    pub output: Option<DiffForm>,
    /// Predict from get and list alone, without admission
    #[arg(long, switch = ())]
    pub read_only: bool,
    /// Write the plan to this file, for apply --expect-plan
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub save_plan: Option<PathBuf>,
    #[command(flatten)]
    pub applying: Applying,
    #[command(flatten)]
    pub of_apply: IgnoredOfApply,
    #[arg(long, switch = (), hide = true)]
    pub wait: bool,
    #[arg(long, switch = (), hide = true)]
    pub preflight: bool,
    #[command(flatten)]
    pub of_policy: IgnoredOfPolicy,
}

// One list of flags serves `diff`, `policy` and `apply`. So each takes those of the others, and ignores
// what does not concern it.
#[derive(Args)]
pub struct IgnoredOfApply {
    #[arg(long, hide = true)]
    health_rules: Vec<PathBuf>,
    #[arg(long, hide = true)]
    backup: Option<PathBuf>,
    #[arg(long, switch = (), hide = true)]
    always_write: bool,
    #[arg(long, hide = true)]
    pub expect_plan: Option<String>,
    #[arg(long, num_args = 0..=1, default_missing_value = "client", hide = true)]
    dry_run: Option<String>,
}

#[derive(Args)]
pub struct IgnoredOfDiff {
    #[arg(long, switch = (), hide = true)]
    summary: bool,
    #[arg(long, hide = true)]
    save_plan: Option<PathBuf>,
}

#[derive(Args)]
pub struct IgnoredOfPolicy {
    #[arg(long, hide = true)]
    rbac: Option<String>,
    #[arg(long, switch = (), hide = true)]
    pub local: bool,
}

#[derive(Args)]
pub struct Check {
    /// The earlier release, given as to -f; repeatable
    #[arg(long, required = true, value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    pub old: Vec<PathBuf>,
    /// Do not fail for the findings in this file, which is an earlier -o json; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub accept: Vec<PathBuf>,
    /// Print every finding for a program, the harmless ones too
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(&[("json", Output::Json)]))]
    pub output: Option<Output>,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub security: Security,
}

#[derive(Args)]
pub struct List {
    /// The namespace of the sets' parents; by default the context's
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace)]
    pub namespace: Option<String>,
    /// List the sets of every namespace
    #[arg(short = 'A', long, switch = ())]
    pub all_namespaces: bool,
    /// Print for a program
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(&[("json", Output::Json)]))]
    pub output: Option<Output>,
    #[command(flatten)]
    pub online: Online,
}

#[derive(Args)]
pub struct Inspect {
    /// Only these CRDs, or the CRDs of these API groups
    #[arg(value_name = "CRD|GROUP")]
    pub names: Vec<String>,
    /// Show only the CRDs that need something
    #[arg(long)]
    pub only_problems: bool,
    /// Print for a program
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(&[("json", Output::Json)]))]
    pub output: Option<Output>,
    #[command(flatten)]
    pub online: Online,
}

// What `apply`, `diff` and `policy` share.
#[derive(Args)]
pub struct Applying {
    #[command(flatten)]
    pub bundle: Bundle,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub project: Project,
    #[command(flatten)]
    pub write: Writing,
    #[command(flatten)]
    pub online: Online,
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    pub bundle: Bundle,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub project: Project,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub keep: Keep,
    /// First ask the server about rights and about each delete, and delete nothing if one would fail
    #[arg(long, switch = ())]
    pub preflight: bool,
    #[arg(long, switch = (), hide = true)]
    pub ignore_not_found: bool,
    #[command(flatten)]
    pub result: Outcome,
    #[command(flatten)]
    pub online: Online,
}

#[derive(Args)]
pub struct Health {
    /// CEL rules for when a kind is ready, as in Flux's healthCheckExprs; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub health_rules: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Status {
    /// Judge the status that the input itself holds, with no cluster
    #[arg(long, switch = ())]
    pub local: bool,
    /// Print JSON Lines
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(&[("events", Output::Events)]))]
    pub output: Option<Output>,
    #[command(flatten)]
    pub health: Health,
    #[command(flatten)]
    pub bundle: Bundle,
    #[command(flatten)]
    pub set: Set,
    #[command(flatten)]
    pub project: Project,
    #[command(flatten)]
    pub online: Online,
}

#[derive(Args)]
pub struct Wait {
    /// Until the input's CRDs are served, or until all of its objects are ready
    #[arg(long = "for", value_name = "STATE", default_value = "established")]
    #[arg(value_parser = choice(&[("established", false), ("ready", true)]), action = ArgAction::Set)]
    pub for_ready: bool,
    #[command(flatten)]
    pub health: Health,
    #[command(flatten)]
    pub named: Named,
    #[command(flatten)]
    pub project: Project,
}

#[derive(Args)]
pub struct Named {
    /// CRDs by name, in place of -f
    #[arg(value_name = "CRD", conflicts_with_all = ["filename", "kustomize"])]
    pub names: Vec<String>,
    #[command(flatten)]
    pub bundle: Bundle,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub online: Online,
}

#[derive(Args)]
pub struct Migrate {
    /// Every CRD that has an old stored version
    #[arg(long, switch = (), conflicts_with_all = ["names", "filename", "kustomize"])]
    pub all: bool,
    #[command(flatten)]
    pub named: Named,
    /// Migrate even if that prunes values from stored objects: of all CRDs, or only of those named
    #[arg(long, value_name = "CRD,…", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = values::allow_unsafe, help_heading = "Consent")]
    pub allow_unsafe: Vec<AllowUnsafe>,
    #[command(flatten)]
    pub keep: Keep,
    /// Try each rewrite on the server without storing it
    #[arg(
        long,
        value_name = "MODE",
        default_value = "none",
        help_heading = "Output"
    )]
    #[arg(value_parser = choice(&[("none", Mode::Live), ("server", Mode::ServerDryRun)]))]
    pub dry_run: Mode,
}

#[derive(Args)]
pub struct Convert {
    /// The CRD API to convert to
    #[arg(long, value_name = "API", value_parser = choice(&[("v1", CrdApi::V1), ("v1beta1", CrdApi::V1beta1)]))]
    pub to: CrdApi,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub security: Security,
}

#[derive(Args)]
pub struct Policy {
    /// Print the JSON Schema of policy files instead
    #[arg(long, exclusive = true)]
    pub schema: bool,
    /// Print the least roles and bindings for this user instead, named as in --as
    #[arg(long, value_name = "USER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub rbac: Option<String>,
    /// Need no cluster; the input may hold built-in kinds and those of its own CRDs
    #[arg(long, switch = ())]
    pub local: bool,
    /// Allow for an apply with --wait
    #[arg(long, switch = ())]
    pub wait: bool,
    /// Allow for an apply with --preflight
    #[arg(long, switch = ())]
    pub preflight: bool,
    /// Allow only for diff --read-only, as a reviewer runs it
    #[arg(long, switch = ())]
    pub read_only: bool,
    #[command(flatten)]
    pub applying: Applying,
    #[command(flatten)]
    pub of_apply: IgnoredOfApply,
    #[command(flatten)]
    pub of_diff: IgnoredOfDiff,
    #[arg(short, long, hide = true)]
    pub output: Option<String>,
}
