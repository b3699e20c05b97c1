//! The CRDs that a Helm release owns and its next manifest lacks, which its upgrade would delete.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Obstacle;
use crate::input::helm::{FROM_CRDS_FOLDER, NAME, NAMESPACE, Placement, Release, annotation};
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::problem::{Problem, Severity, Subject, counted};

/// Whether Helm would keep the CRD. Helm reads this mark from the live object, and knows only this
/// spelling.
fn is_kept(live: &ObjectMeta) -> bool {
    annotation(live, HELM_RESOURCE_POLICY).is_some_and(|policy| policy == "keep")
}

/// A CRD that the release owns, and that its next manifest lacks or may lack.
#[derive(Debug)]
pub struct Departed {
    /// Names the CRD in a message.
    pub crd: Subject,
    /// What `helm upgrade` would do to it.
    pub fate: Fate,
    /// How many objects it has, if [`Fate::needs_count`].
    pub objects: Option<Result<usize, Obstacle>>,
}

/// What `helm upgrade` does to a CRD that has left the release's templates.
#[derive(Debug, PartialEq)]
pub enum Fate {
    /// Helm leaves the CRD in the cluster, for this reason.
    Stays(&'static str),
    /// Helm deletes the CRD, though the chart still has it outside its templates.
    Moved,
    /// Helm deletes the CRD and its objects.
    Deleted,
    /// The same if the chart has moved the CRD to `crds/`, which the input does not tell.
    DeletedIfMoved,
}

impl Fate {
    /// Decides the fate of a live CRD of the release, or returns `None` if the upgrade keeps it as
    /// it was. `is_recorded` says whether Helm's record has it in the release's current manifest,
    /// and is `None` if no record was read.
    pub fn of(live: &ObjectMeta, is_recorded: Option<bool>, placement: Placement) -> Option<Self> {
        let is_from_crds_folder = annotation(live, FROM_CRDS_FOLDER).is_some();
        let was_templated = is_recorded.unwrap_or(!is_from_crds_folder);
        if !was_templated {
            let why = if is_from_crds_folder {
                "it came from crds/"
            } else {
                "the release's current manifest lacks it too"
            };
            return match placement {
                Placement::Absent => Some(Self::Stays(why)),
                Placement::InManifest | Placement::Outside | Placement::Unknown => None,
            };
        }
        if is_kept(live) {
            return match placement {
                Placement::Absent | Placement::Outside => {
                    Some(Self::Stays("it is marked to be kept"))
                }
                Placement::InManifest | Placement::Unknown => None,
            };
        }
        match placement {
            Placement::InManifest => None,
            Placement::Outside => Some(Self::Moved),
            Placement::Unknown => Some(Self::DeletedIfMoved),
            Placement::Absent => Some(Self::Deleted),
        }
    }

    /// Whether the verdict depends on the number of the CRD's objects.
    pub fn needs_count(&self) -> bool {
        matches!(self, Self::Deleted | Self::DeletedIfMoved)
    }
}

impl Departed {
    /// Describes the CRD's fate: a refusal if objects could be lost, and otherwise a warning.
    pub fn problem(&self) -> Problem {
        let name = &self.crd.id.name;
        let is_empty = matches!(self.objects, Some(Ok(0)));
        match &self.fate {
            Fate::Stays(why) => {
                let hint = format!(
                    "if this warning stays, end it with: kubectl annotate crd {name} {NAME}- \
                     {NAMESPACE}-"
                );
                self.departure(Severity::Warning)
                    .cause(format!("{why}, so Helm leaves it"))
                    .hint(hint)
            }
            Fate::Deleted if is_empty => self
                .departure(Severity::Warning)
                .cause("helm upgrade deletes it; it has no objects"),
            Fate::Deleted => self.refusal(&self.lost_objects()),
            Fate::Moved => {
                self.refusal("any objects, also where the chart now has it in crds/ or as a hook")
            }
            Fate::DeletedIfMoved => {
                let severity = if is_empty {
                    Severity::Warning
                } else {
                    Severity::Refusal
                };
                let cause = format!(
                    "the input has no `# Source:` comment for it. If the chart now has it in \
                     crds/, helm upgrade deletes it and {}",
                    self.lost_objects()
                );
                self.crd
                    .says(severity, "may have left the release's templates")
                    .cause(cause)
                    .hint("give the output of helm template with its comments")
                    .and_hint(self.how_to_keep())
            }
        }
    }

    fn lost_objects(&self) -> String {
        match &self.objects {
            Some(Ok(0)) | None => "any objects that it has by then".into(),
            Some(Ok(count)) => format!("its {}", counted(*count, "object")),
            Some(Err(obstacle)) => {
                format!("its objects, which cannot be counted: {}", obstacle.why())
            }
        }
    }

    fn departure(&self, severity: Severity) -> Problem {
        let predicate = "belongs to the release, and is not among its new templates";
        self.crd.says(severity, predicate)
    }

    fn refusal(&self, lost_objects: &str) -> Problem {
        self.departure(Severity::Refusal)
            .cause(format!("helm upgrade deletes it and {lost_objects}"))
            .hint(self.how_to_keep())
            .and_hint(
                "if the chart still has it, give helm template --include-crds and the \
                 release's values",
            )
    }

    fn how_to_keep(&self) -> String {
        let name = &self.crd.id.name;
        format!(
            "to keep it, run: kubectl annotate --overwrite crd {name} {HELM_RESOURCE_POLICY}=keep"
        )
    }
}

/// The refusal for a release whose CRDs could not be listed.
pub fn unlisted(release: &Release, obstacle: &Obstacle) -> Problem {
    Problem::new(
        Severity::Refusal,
        format!("cannot tell which CRDs an upgrade of {release} would delete"),
    )
    .cause(obstacle.why())
    .hint(obstacle.remedy("list CRDs"))
}

#[cfg(test)]
mod tests {
    use super::Fate::{Deleted, DeletedIfMoved, Moved, Stays};
    use super::Placement::{Absent, InManifest, Outside, Unknown};
    use super::*;

    #[test]
    fn helm_deletes_what_was_a_template_and_is_neither_that_nor_kept() {
        let (plain, kept) = (("", ""), (HELM_RESOURCE_POLICY, "keep"));
        let from_crds = (FROM_CRDS_FOLDER, "true");
        let unrecorded = Stays("the release's current manifest lacks it too");
        for ((key, value), is_recorded, placement, expected) in [
            (plain, Some(true), InManifest, None),
            (plain, Some(true), Outside, Some(Moved)),
            (plain, Some(true), Unknown, Some(DeletedIfMoved)),
            (plain, Some(true), Absent, Some(Deleted)),
            (from_crds, Some(true), Absent, Some(Deleted)),
            (kept, Some(true), Unknown, None),
            (kept, None, Outside, Some(Stays("it is marked to be kept"))),
            (plain, Some(false), Unknown, None),
            (plain, Some(false), Absent, Some(unrecorded)),
            (plain, None, Unknown, Some(DeletedIfMoved)),
            (plain, None, Absent, Some(Deleted)),
            (from_crds, None, Unknown, None),
            (from_crds, None, Absent, Some(Stays("it came from crds/"))),
        ] {
            let live = ObjectMeta {
                annotations: Some([(key.into(), value.into())].into()),
                ..ObjectMeta::default()
            };
            assert_eq!(
                Fate::of(&live, is_recorded, placement),
                expected,
                "{key} {is_recorded:?} {placement:?}"
            );
        }
    }
}
