//! What the user's flags say, in the groups that decisions need.

use super::identity::Identity;
use super::kinds;

/// Which objects of the input count, and in which namespace.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// From `-n`.
    pub namespace: Option<String>,
    /// From the kubeconfig's context. Offline there is none.
    pub context_namespace: Option<String>,
    pub override_namespace: Option<String>,
    pub skip_kinds: Vec<String>,
    pub only_crds: bool,
    pub selector: Option<String>,
    pub applyset: Option<SetName>,
}

/// The parent of a set.
#[derive(Debug, Clone)]
pub struct SetName {
    pub is_config_map: bool,
    pub name: String,
    pub namespace: Option<String>,
}

/// What a run may do to the cluster.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    /// `--dry-run=client`: nothing can be sent at all.
    Offline,
    /// `diff --read-only`: only reads are sent, and each write is predicted.
    ReadOnly,
    /// `--dry-run=server` and `diff`: each write is sent as a dry run.
    ServerDryRun,
    /// Writes take effect.
    Live,
}

impl Mode {
    /// Whether writes take effect.
    pub fn is_live(self) -> bool {
        self == Self::Live
    }

    /// Whether there is no cluster to ask.
    pub fn is_offline(self) -> bool {
        self == Self::Offline
    }

    /// Whether the server can be asked what it would make of a write.
    pub fn allows_dry_runs(self) -> bool {
        matches!(self, Self::ServerDryRun | Self::Live)
    }
}

/// The flags of `apply`, which `diff` and `policy` share.
#[derive(Debug, Clone, Default)]
pub struct ApplyOptions {
    /// How each object is written.
    pub writing: WriteOptions,
    /// What the upgrade of a CRD may do to stored objects.
    pub upgrade: UpgradeOptions,
    /// None without `--prune`.
    pub prune: Option<PruneOptions>,
    /// `--create-namespace`.
    pub create_namespace: bool,
    /// `--wait`: until each object is ready, and in the order that its annotations ask for.
    pub wait: bool,
    /// `--wait-for-kinds`.
    pub wait_for_kinds: bool,
    /// `--always-write`.
    pub always_write: bool,
    /// `--preflight`, or a flag that implies it.
    pub preflight: bool,
    /// The digest that `--expect-plan` gives.
    pub expect_plan: Option<String>,
}

/// What the upgrade of a CRD may do to stored objects.
#[derive(Debug, Clone, Copy, Default)]
pub struct UpgradeOptions {
    /// `--migrate`.
    pub migrate: bool,
    /// `--allow-unsafe`.
    pub allow_unsafe: bool,
}

/// What a prune may take.
#[derive(Debug, Clone, Copy, Default)]
pub struct PruneOptions {
    /// Beside the members.
    pub consent: Consent,
    /// `--max-prune`: how many members, in place of the default limit.
    pub max_members: Option<u32>,
}

/// How one object is written.
#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// `--strategy`.
    pub strategy: Strategy,
    /// `--field-manager`.
    pub field_manager: String,
    /// `--force-conflicts`.
    pub force: Force,
    /// `--validate`.
    pub validation: Validation,
    /// `--save-config`.
    pub save_config: bool,
    /// `--take-over`: tools and field managers.
    pub take_over: Vec<String>,
    /// `--recreate`: kinds, as the user spelt them.
    pub recreate: Vec<String>,
    /// `--helm-release`.
    pub helm_release: Option<String>,
    /// The id of the set that the object joins.
    pub set_id: Option<String>,
    /// No flag: the object is a copy from a backup.
    pub restores: bool,
}

impl WriteOptions {
    pub fn forces(&self, id: &Identity) -> bool {
        self.force == Force::Everywhere || self.force == Force::Crds && id.is_crd()
    }

    pub fn may_recreate(&self, id: &Identity) -> bool {
        kinds::can_be_recreated(id) && self.recreate.iter().any(|given| kinds::is_named(given, id))
    }
}

/// What a delete may take beside the input.
#[derive(Debug, Clone, Copy, Default)]
pub struct Consent {
    pub delete_instances: bool,
    pub delete_contents: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Strategy {
    #[default]
    ServerSide,
    Create,
    Replace,
    Merge,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Force {
    #[default]
    Nowhere,
    Crds,
    Everywhere,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Validation {
    #[default]
    Strict,
    Warn,
    Ignore,
}
