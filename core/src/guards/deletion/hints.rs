//! The ways forward from the judge's findings. Each must be safe to follow under the command that
//! prints it: in an apply, `--skip-kind` would also leave every other object of that kind at its
//! old release.

use crate::input::applyset;
use crate::model::backup_hints;
use crate::observed::LiveObject;
use crate::observed::cascade::{Candidate, Origin, Purpose};

/// For a candidate that is kept for the sake of a marked object.
pub const MARKED: &str = "to let both go, remove that mark";

pub fn namespace_kept() -> String {
    let again = "run this again once it holds nothing else and all of it can be listed";
    format!(
        "{again}, or add --delete-contents to delete it with all that it holds\n{}",
        backup_hints::HINT_FOR_STORAGE
    )
}

pub fn leave_set(member: &LiveObject) -> String {
    format!(
        "to take it out of the set, {}",
        applyset::how_to_leave(&member.target)
    )
}

pub fn other_set(member: &LiveObject) -> String {
    let leave = applyset::how_to_leave(&member.target);
    format!(
        "it goes with that set's prune, or with the whole set in delete --applyset. If the set no \
         longer needs it, {leave}"
    )
}

/// The hints for the refusal of one candidate.
pub struct Hints<'a> {
    pub purpose: Purpose,
    pub candidate: &'a Candidate,
}

impl Hints<'_> {
    /// How to keep the candidate, as the start of a sentence.
    fn keep(&self) -> String {
        let id = &self.candidate.subject.id;
        match (self.purpose, self.candidate.origin) {
            (Purpose::Recreate, _) => "undo the change".into(),
            (Purpose::Prune, _) | (_, Origin::Instance) => {
                format!(
                    "to keep the {}, annotate it in the cluster with helm.sh/resource-policy=keep",
                    id.kind
                )
            }
            (Purpose::Delete, _) if id.is_crd() => {
                "keep the CRDs with --skip-kind CustomResourceDefinition".into()
            }
            (Purpose::Delete, _) => format!("keep the {0} with --skip-kind {0}", id.kind),
        }
    }

    /// For a candidate that is a claim, a volume, or a CRD or Namespace that holds something.
    pub fn own_data(&self) -> String {
        self.with_consent(self.keep(), &self.candidate.live)
    }

    /// For a dependent that is one of those.
    pub fn owned_data(&self, dependent: &LiveObject) -> String {
        self.with_consent(self.keep_owner_of(dependent), dependent)
    }

    fn with_consent(&self, way_to_keep: String, holder: &LiveObject) -> String {
        if self.purpose == Purpose::Recreate {
            way_to_keep
        } else if holder.is_crd() {
            format!(
                "{way_to_keep}; or add --delete-instances to delete its instances too\n{}",
                backup_hints::HINT
            )
        } else {
            format!(
                "{way_to_keep}; or consent to the loss with --delete-contents\n{}",
                backup_hints::HINT_FOR_STORAGE
            )
        }
    }

    /// How to save a dependent.
    pub fn keep_owner_of(&self, dependent: &LiveObject) -> String {
        let is_stateful_sets = dependent.is_claim()
            && dependent
                .owners
                .iter()
                .all(|owner| owner.kind == "StatefulSet");
        // A StatefulSet's controller would put a removed reference back, and a token has none.
        if is_stateful_sets {
            let policy = "persistentVolumeClaimRetentionPolicy.whenDeleted";
            format!(
                "{}; or first set {policy} to Retain in the claim's StatefulSet",
                self.keep()
            )
        } else if dependent.owners.is_empty() {
            self.keep()
        } else {
            let kind = &dependent.target.resource.api.kind;
            format!(
                "{}; or first remove the ownerReferences of the owned {kind}",
                self.keep()
            )
        }
    }

    pub fn marked(&self) -> String {
        format!("{}; or, {MARKED}", self.keep())
    }

    /// The cause of a refusal for the sake of an object that must outlast the deletes.
    pub fn why_it_remains(&self) -> &'static str {
        match self.purpose {
            Purpose::Delete => "it is left out, but the garbage collector would delete it",
            Purpose::Prune | Purpose::Recreate => {
                "it is to remain, but the garbage collector would delete it"
            }
        }
    }
}
