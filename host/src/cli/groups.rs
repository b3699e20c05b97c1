//! The groups of flags that commands share. The comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::ArgPredicate;
use clap::{ArgAction, Args, ValueHint};

use super::values::{self, Switch, choice};
use crate::boundary::{AllowUnsafe, Force, Mode, Output, SetName, Strategy, Validation};

#[derive(Args, Default)]
pub struct Bundle {
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub choice: Choice,
    /// Namespace for objects that name none; one that names another is an error
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace, help_heading = "Choosing objects")]
    pub namespace: Option<String>,
    /// Put every namespaced object in this namespace
    #[arg(long, value_name = "NAME", value_parser = values::namespace, help_heading = "Choosing objects")]
    pub override_namespace: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Input")]
pub struct Sources {
    /// A file, a folder, a URL that may end in #sha256=HEX, or - for standard input; repeatable
    #[arg(short, long, value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    pub filename: Vec<PathBuf>,
    /// Also read the folders inside a folder
    #[arg(short = 'R', long, switch = ())]
    pub recursive: bool,
    /// A kustomization, built by your own `kubectl kustomize`
    #[arg(short, long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub kustomize: Option<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Choosing objects")]
pub struct Choice {
    /// Only objects whose labels match, in kubectl's syntax
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Leave out these kinds; comma-separated or repeated, in any letter case, singular, plural or short
    #[arg(long, value_name = "KIND[.GROUP]", value_delimiter = ',')]
    pub skip_kind: Vec<String>,
    /// Leave out everything but CRDs
    #[arg(long, switch = ())]
    pub only_crds: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    /// How to write an object that exists: `create` skips it, `replace` overwrites it and `merge` merge-patches it
    #[arg(long, default_value = "server-side", value_parser = choice(values::STRATEGIES))]
    pub strategy: Strategy,
    /// kubectl's spelling of the default strategy
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "true")]
    #[arg(value_parser = values::server_side, conflicts_with = "strategy")]
    pub server_side: Option<bool>,
    /// Write kubectl's last-applied annotation, so that client-side apply can follow
    #[arg(long, switch = ())]
    pub save_config: bool,
    /// Who owns the applied fields
    #[arg(long, value_name = "NAME", default_value = "kubectl", value_parser = values::manager)]
    #[arg(default_value_if("helm_release", ArgPredicate::IsPresent, "helm"))]
    pub field_manager: String,
    /// Write only the CRDs, so that this Helm release, in -n's namespace, can go on managing them
    #[arg(long, value_name = "NAME", value_parser = values::release, conflicts_with = "strategy")]
    pub helm_release: Option<String>,
    /// Take fields from other managers: everywhere, or with =crds only on CRDs
    #[arg(long, value_name = "crds", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = choice(values::FORCES), hide_possible_values = true)]
    pub force_conflicts: Option<Force>,
    /// What to do about unknown fields
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_value = "strict", default_missing_value = "strict")]
    #[arg(value_parser = choice(values::VALIDATIONS))]
    pub validate: Validation,
    /// Wait for kinds that a controller registers later, then apply their objects
    #[arg(long, switch = ())]
    pub wait_for_kinds: bool,
    /// Delete the members of --applyset that the input no longer holds
    #[arg(long, switch = ())]
    pub prune: bool,
    /// Let --prune delete up to this many members [default: 10, or half of the set if that is more]
    #[arg(long, value_name = "N", help_heading = "Consent")]
    pub max_prune: Option<u32>,
    /// Take over the fields, the objects and the set of another field manager, such as helm; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::manager)]
    pub take_over: Vec<String>,
    /// Create the namespaces that objects need and the input lacks
    #[arg(long, switch = ())]
    pub create_namespace: bool,
    /// Delete and create again an object of these kinds whose change is refused as immutable; implies --preflight
    #[arg(
        long,
        value_name = "KIND[.GROUP]",
        value_delimiter = ',',
        help_heading = "Consent"
    )]
    pub recreate: Vec<String>,
    /// Migrate stored objects where a CRD drops their version
    #[arg(long, switch = (), help_heading = "Consent")]
    pub migrate: bool,
    /// Upgrade CRDs even if stored objects lose values: all, or only those named
    #[arg(long, value_name = "CRD,…", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = values::allow_unsafe, help_heading = "Consent")]
    pub allow_unsafe: Vec<AllowUnsafe>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
#[command(next_help_heading = "Consent")]
pub struct Consent {
    /// Delete a CRD even if it has other instances, and those too
    #[arg(long, switch = ())]
    pub delete_instances: bool,
    /// Delete a namespace even if it holds other objects, and claims and volumes that the input does not name
    #[arg(long, switch = ())]
    pub delete_contents: bool,
}

#[derive(Args)]
pub struct Keep {
    /// Save each object in this folder before it is changed or deleted
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Consent")]
    pub backup: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing objects")]
pub struct Set {
    /// The named set that the objects belong to, which is recorded in a Secret by default. Implies --preflight
    #[arg(long, value_name = "[configmap/|secret/]NAME", value_parser = values::set_name)]
    pub applyset: Option<SetName>,
    /// Where the parent lives; by default -n, or else the context's namespace
    #[arg(long, value_name = "NAME", value_parser = values::namespace, requires = "applyset")]
    pub applyset_namespace: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct Project {
    /// A file that lists several bundles, in place of -f, -n, --applyset and the like
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub project: Option<PathBuf>,
    /// Only this bundle of the project; repeatable
    #[arg(long = "bundle", value_name = "NAME", requires = "project")]
    pub chosen_bundles: Vec<String>,
}

#[derive(Args)]
pub struct Outcome {
    /// Write nothing; `client` needs no cluster and no kubeconfig
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_value = "none", default_missing_value = "client")]
    #[arg(value_parser = choice(values::DRY_RUNS), help_heading = "Output")]
    pub dry_run: Mode,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Format {
    /// Print names, one v1 List, or JSON Lines as things happen
    #[arg(short, long, value_name = "FORMAT", value_parser = choice(values::OUTPUTS), help_heading = "Output")]
    pub output: Option<Output>,
}

#[derive(Args)]
pub struct Online {
    /// How long any one wait or retry may last; 0 is no limit, or one look for `wait` [default: 60s; 5m until ready]
    #[arg(long, value_name = "TIME", value_parser = values::duration, help_heading = "Pace")]
    pub timeout: Option<Duration>,
    /// Requests in flight
    #[arg(long, value_name = "N", default_value = "32", value_parser = clap::value_parser!(u32).range(1..=1000))]
    #[arg(help_heading = "Pace")]
    pub concurrency: u32,
    /// Append a line of JSON about this run to this file: who applied which bytes, and how it ended
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    pub receipt: Option<PathBuf>,
    #[command(flatten)]
    pub security: Security,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Security")]
pub struct Security {
    /// Narrow what may be done; /etc/applycrd/policy.yaml and $APPLYCRD_POLICY apply too
    #[arg(long, value_name = "FILE", action = ArgAction::Append)]
    pub policy: Vec<PathBuf>,
    /// Append every request and denial to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Connection, as in kubectl")]
pub struct Connection {
    /// The kubeconfig, in place of $KUBECONFIG and ~/.kube/config
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// The API server's address
    #[arg(short, long, value_name = "URL")]
    pub server: Option<String>,
    /// A bearer token
    #[arg(long)]
    pub token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; repeatable
    #[arg(long, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// A UID to impersonate
    #[arg(long, value_name = "UID")]
    pub as_uid: Option<String>,
    /// The certificates to trust
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub client_certificate: Option<String>,
    /// Its key
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub client_key: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, switch = ())]
    pub insecure_skip_tls_verify: bool,
    /// The name to expect in the server's certificate
    #[arg(long, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// How long one request may take before it is tried again
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub request_timeout: Option<Duration>,
    /// Show each request and its timing, at any level above 0
    #[arg(short, long, value_name = "LEVEL", num_args = 0..=1, default_missing_value = "6")]
    pub v: Option<u8>,
}
