//! The CRDs that a Helm release owns and its next manifest lacks, which its upgrade would delete.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Obstacle;
use crate::input::helm::{FROM_CRDS_FOLDER, NAME, NAMESPACE, Release, annotation};
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::problem::{Problem, Severity, Subject, counted};

/// Whether Helm would keep the CRD. Helm reads this mark from the live object, and knows only this
/// spelling.
fn is_kept(live: &ObjectMeta) -> bool {
    annotation(live, HELM_RESOURCE_POLICY).is_some_and(|policy| policy == "keep")
}

/// A CRD that the release owns, and that its next manifest lacks.
#[derive(Debug)]
pub struct Departed {
    /// Names the CRD in a message.
    pub crd: Subject,
    /// What `helm upgrade` would do to it.
    pub fate: Fate,
}

/// What `helm upgrade` does to a CRD that has left the release's templates.
#[derive(Debug)]
pub enum Fate {
    /// Helm leaves the CRD in the cluster, for this reason.
    Stays(&'static str),
    /// Helm deletes the CRD, though the chart still has it outside its templates.
    Moved,
    /// Helm deletes the CRD, and with it this many objects.
    Deleted(Result<usize, Obstacle>),
}

impl Fate {
    /// Decides the fate of a live CRD, or returns `None` if the upgrade keeps it as it was.
    /// `is_recorded` says that Helm's record has it in the release's manifest. `in_manifest` says
    /// whether the input has it among the templates, and is `None` if the input lacks it.
    /// The caller must still count the objects of a [`Fate::Deleted`].
    pub fn of(live: &ObjectMeta, is_recorded: bool, in_manifest: Option<bool>) -> Option<Self> {
        let came_from_outside = !is_recorded && annotation(live, FROM_CRDS_FOLDER).is_some();
        match (came_from_outside, in_manifest) {
            (_, Some(true)) | (true, Some(false)) => None,
            (true, None) => Some(Self::Stays("it came from crds/")),
            _ if is_kept(live) => Some(Self::Stays("it is marked to be kept")),
            (false, Some(false)) => Some(Self::Moved),
            (false, None) => Some(Self::Deleted(Ok(0))),
        }
    }
}

impl Departed {
    /// Describes the CRD's fate: a refusal if objects could be lost, and otherwise a warning.
    pub fn problem(&self) -> Problem {
        let name = &self.crd.id.name;
        let departure = |severity| {
            self.crd.says(
                severity,
                "belongs to the release, and is not among its new templates",
            )
        };
        let lost_objects = match &self.fate {
            Fate::Stays(why) => {
                let hint = format!(
                    "if this warning stays, end it with: kubectl annotate crd {name} {NAME}- \
                     {NAMESPACE}-"
                );
                return departure(Severity::Warning)
                    .cause(format!("{why}, so Helm leaves it"))
                    .hint(hint);
            }
            Fate::Deleted(Ok(0)) => {
                return departure(Severity::Warning)
                    .cause("helm upgrade deletes it; it has no objects");
            }
            Fate::Moved => {
                "any objects, also where the chart now has it in crds/ or as a hook".into()
            }
            Fate::Deleted(Ok(count)) => format!("its {}", counted(*count, "object")),
            Fate::Deleted(Err(obstacle)) => {
                format!("its objects, which cannot be counted: {}", obstacle.why())
            }
        };
        departure(Severity::Refusal)
            .cause(format!("helm upgrade deletes it and {lost_objects}"))
            .hint(format!(
                "to keep it, run: kubectl annotate --overwrite crd {name} \
                 {HELM_RESOURCE_POLICY}=keep"
            ))
            .and_hint(
                "if the chart still has it, give helm template --include-crds and the \
                 release's values",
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
