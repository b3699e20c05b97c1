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

/// How an apply writes, and what it may do to stored objects.
#[derive(Debug, Clone, Default)]
pub struct Writing {
    pub strategy: Strategy,
    pub save_config: bool,
    pub field_manager: String,
    pub force: Force,
    pub validation: Validation,
    pub wait_for_kinds: bool,
    pub always_write: bool,
    pub migrate: bool,
    pub allow_unsafe: bool,
    pub preflight: bool,
    /// Kinds, as the user spelt them.
    pub recreate: Vec<String>,
    pub create_namespace: bool,
    /// Until each object is ready, and in the order that its annotations ask for.
    pub wait: bool,
    /// The id of the set that the objects join.
    pub set_id: Option<String>,
    /// With what it may take along.
    pub prune: Option<Consent>,
    /// How many members the prune may take, in place of the default limit.
    pub max_prune: Option<u32>,
    /// Tools and field managers.
    pub take_over: Vec<String>,
    pub helm_release: Option<String>,
    /// A preview sends no dry run.
    pub read_only: bool,
    pub expect_plan: Option<String>,
    /// No flag: the object at hand is a copy from a backup.
    pub restores: bool,
}

impl Writing {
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
