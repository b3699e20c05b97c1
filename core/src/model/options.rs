//! What the user's flags say, in the groups that decisions need.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::identity::{BundleId, Identity, Place};
use super::kinds;
use super::problem::{Problem, Severity};

/// Which objects of the input count, and in which namespace.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The namespace that `-n` gives.
    pub namespace: Option<String>,
    /// The namespace of the kubeconfig's context. Offline there is none.
    pub context_namespace: Option<String>,
    /// `--override-namespace`: the namespace of every namespaced object, whatever its manifest
    /// says.
    pub override_namespace: Option<String>,
    /// `--skip-kind`: the kinds to leave out, as the user spelt them.
    pub skip_kinds: Vec<String>,
    /// `--only-crds`: whether to leave out everything but CRDs.
    pub only_crds: bool,
    /// `-l`: the label selector that objects must match, not yet parsed.
    pub selector: Option<String>,
    /// `--applyset`: the set that the objects belong to.
    pub applyset: Option<SetName>,
    /// `--project`: the selection that each of its bundles stands for, in the file's order.
    pub bundles: Vec<Selection>,
    /// Which bundle of a project this selection is for, if it is one of those.
    pub bundle: Option<Rc<BundleId>>,
}

impl Selection {
    /// Whether the run has `--project`.
    pub fn is_project(&self) -> bool {
        !self.bundles.is_empty()
    }

    /// The selections of a project's bundles that `--bundle` leaves out.
    pub fn unselected(&self) -> impl Iterator<Item = &Self> {
        self.bundles.iter().filter(|part| !part.is_selected())
    }

    /// The selections of the bundles that the run is for. Without a project, that is only this one.
    pub fn parts(&self) -> Vec<&Self> {
        if !self.is_project() {
            return vec![self];
        }
        self.bundles
            .iter()
            .filter(|part| part.is_selected())
            .collect()
    }

    /// Whether the run is for this part.
    pub fn is_selected(&self) -> bool {
        self.bundle.as_ref().is_none_or(|bundle| bundle.is_selected)
    }

    /// The position of its bundle in the project file, or 0 without a project.
    pub fn index(&self) -> usize {
        BundleId::index_of(&self.bundle)
    }

    /// The selection that holds for a manifest at this place.
    pub fn at(&self, place: &Place) -> &Self {
        let own = place
            .bundle
            .as_ref()
            .and_then(|bundle| self.bundles.get(bundle.index));
        own.unwrap_or(self)
    }
}

/// Names the parent object of an ApplySet, which holds the set's record.
#[derive(Debug, Clone)]
pub struct SetName {
    /// Whether the parent is a ConfigMap. Otherwise it is a Secret.
    pub is_config_map: bool,
    /// The parent's name.
    pub name: String,
    /// `--applyset-namespace`: the parent's namespace, if that is not the run's.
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
    /// What a prune may delete, or `None` without `--prune`.
    pub prune: Option<PruneOptions>,
    /// `--create-namespace`: whether to create the namespaces that objects need.
    pub create_namespace: bool,
    /// `--wait`: whether to wait until each object is ready, and to keep the order that its
    /// annotations ask for.
    pub wait: bool,
    /// `--wait-for-kinds`: whether to wait for kinds that the server does not serve yet.
    pub wait_for_kinds: bool,
    /// `--always-write`: whether to write even the objects that would not change.
    pub always_write: bool,
    /// Whether to check the whole run before its first write: `--preflight`, or a flag that implies
    /// it.
    pub preflight: bool,
    /// Whether `--preflight` itself is given. A restore then stops for a copy that cannot come back.
    pub is_preflight_explicit: bool,
    /// What `--expect-plan` gives.
    pub expect_plan: Option<ExpectedPlan>,
}

/// The ids of the sets that an object may move between in a run of a project.
#[derive(Debug, Default)]
pub struct ProjectSets {
    /// Those that the run is for, by the positions of their bundles.
    pub selected: BTreeMap<usize, String>,
    /// Those whose bundles have left the file, as by a rename. An object can only move out of these.
    pub retired: Vec<String>,
}

impl ProjectSets {
    /// Whether a member of this set may join another of the project.
    pub fn may_move_from(&self, set_id: &str) -> bool {
        self.selected
            .values()
            .chain(&self.retired)
            .any(|id| id == set_id)
    }
}

/// The plan that was reviewed.
#[derive(Debug, Clone)]
pub enum ExpectedPlan {
    /// Its digest, which allows exactly that plan.
    Digest(String),
    /// The text of its file, which allows that plan or any part of it.
    Saved(Rc<str>),
}

/// What the upgrade of a CRD may do to stored objects.
#[derive(Debug, Clone, Default)]
pub struct UpgradeOptions {
    /// `--migrate`: whether to store a CRD's objects again, so that old versions can be dropped.
    pub migrate: bool,
    /// The CRDs that are applied even if the upgrade check would refuse them.
    pub allow_unsafe: AllowUnsafe,
}

/// `--allow-unsafe`: the CRDs whose objects may lose values.
#[derive(Debug, Clone, Default)]
pub struct AllowUnsafe {
    /// The flag names no CRD, and so covers all.
    pub all: bool,
    /// The CRDs that it names.
    pub crds: Vec<String>,
}

impl AllowUnsafe {
    /// Whether it consents for the CRD of this name.
    pub fn covers(&self, crd: &str) -> bool {
        self.all || self.crds.iter().any(|name| name == crd)
    }

    /// A warning for each name that is none of the run's CRDs.
    pub fn unmatched<'a>(&self, crds: impl Iterator<Item = &'a str>) -> Vec<Problem> {
        let crds = BTreeSet::from_iter(crds);
        let mut warnings = Vec::new();
        for name in self
            .crds
            .iter()
            .filter(|name| !crds.contains(name.as_str()))
        {
            let title = format!("--allow-unsafe={name} names no CRD of this run");
            let hint = "give the CRD's whole name, such as widgets.example.com";
            warnings.push(Problem::new(Severity::Warning, title).hint(hint));
        }
        warnings
    }
}

/// What a prune may take.
#[derive(Debug, Clone, Copy, Default)]
pub struct PruneOptions {
    /// What may be deleted along with the set's members.
    pub consent: Consent,
    /// `--max-prune`: how many members may be pruned, in place of the default limit.
    pub max_members: Option<u32>,
}

/// How one object is written.
#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    /// `--strategy`: the kind of request that writes the object.
    pub strategy: Strategy,
    /// `--field-manager`: the name under which the written fields are owned.
    pub field_manager: String,
    /// `--force-conflicts`: where to take fields that other managers own.
    pub force: Force,
    /// `--validate`: what the server does about unknown fields.
    pub validation: Validation,
    /// `--save-config`: whether to write kubectl's last-applied annotation.
    pub save_config: bool,
    /// `--take-over`: the tools and field managers whose fields become this run's.
    pub take_over: Vec<String>,
    /// `--recreate`: the kinds that may be deleted and created again, as the user spelt them.
    pub recreate: Vec<String>,
    /// `--helm-release`: the Helm release that the object is marked as part of.
    pub helm_release: Option<String>,
    /// The id of the set that the object joins.
    pub set_id: Option<String>,
    /// The sets of a project. An object's own is in `set_id` only once `Entry::writing` has put it there.
    pub project_sets: Rc<ProjectSets>,
    /// Whether the object is a copy from a backup. No flag sets this.
    pub restores: bool,
    /// Whether an autoscaler of the input scales the object. No flag sets this.
    pub is_autoscaled: bool,
}

impl WriteOptions {
    /// Whether a server-side apply of this object takes fields that other managers own.
    pub fn forces(&self, id: &Identity) -> bool {
        match self.force {
            Force::Nowhere => false,
            Force::Crds => id.is_crd(),
            Force::Everywhere => true,
        }
    }

    /// Whether `--recreate` names the object's kind, and that kind can be recreated at all.
    pub fn may_recreate(&self, id: &Identity) -> bool {
        kinds::can_be_recreated(id)
            && self
                .recreate
                .iter()
                .any(|given| kinds::matches_kind_name(given, id))
    }
}

/// What a delete may take beside the input.
#[derive(Debug, Clone, Copy, Default)]
pub struct Consent {
    /// `--delete-instances`: a CRD may be deleted with custom resources that are not in the input.
    pub delete_instances: bool,
    /// `--delete-contents`: a Namespace may be deleted with the other objects in it, and so may
    /// claims and volumes that the input does not name.
    pub delete_contents: bool,
}

/// The kind of request that writes an object.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Strategy {
    /// A server-side apply.
    #[default]
    ServerSide,
    /// A create. An object that exists is left as it is.
    Create,
    /// A create, or an update that replaces the whole object if it exists.
    Replace,
    /// A create, or a merge patch if the object exists.
    Merge,
}

/// The objects in which a server-side apply takes fields that other managers own.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Force {
    /// None: a conflict is an error.
    #[default]
    Nowhere,
    /// Only CustomResourceDefinitions.
    Crds,
    /// All objects.
    Everywhere,
}

/// What the server does about unknown fields: the request's `fieldValidation`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Validation {
    /// It rejects the object.
    #[default]
    Strict,
    /// It drops them, with a warning.
    Warn,
    /// It drops them silently.
    Ignore,
}
