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
    /// The same if the chart has moved the CRD to `crds/`, which the input does not tell.
    DeletedIfMoved(Result<usize, Obstacle>),
}

impl Fate {
    /// Decides the fate of a live CRD, or returns `None` if the upgrade keeps it as it was.
    /// `is_recorded` says that Helm's record has it in the release's current manifest. The caller
    /// must still count the objects of a CRD that may be deleted.
    pub fn of(live: &ObjectMeta, is_recorded: bool, placement: Placement) -> Option<Self> {
        let came_from_outside = !is_recorded && annotation(live, FROM_CRDS_FOLDER).is_some();
        match placement {
            Placement::InManifest => None,
            Placement::Unknown if !is_recorded || is_kept(live) => None,
            Placement::Unknown => Some(Self::DeletedIfMoved(Ok(0))),
            Placement::Outside if came_from_outside => None,
            Placement::Absent if came_from_outside => Some(Self::Stays("it came from crds/")),
            _ if is_kept(live) => Some(Self::Stays("it is marked to be kept")),
            Placement::Outside => Some(Self::Moved),
            Placement::Absent => Some(Self::Deleted(Ok(0))),
        }
    }
}

impl Departed {
    /// Describes the CRD's fate: a refusal if objects could be lost, and otherwise at most a warning.
    pub fn problem(&self) -> Option<Problem> {
        let name = &self.crd.id.name;
        let problem = match &self.fate {
            Fate::Stays(why) => {
                let hint = format!(
                    "if this warning stays, end it with: kubectl annotate crd {name} {NAME}- \
                     {NAMESPACE}-"
                );
                self.departure(Severity::Warning)
                    .cause(format!("{why}, so Helm leaves it"))
                    .hint(hint)
            }
            Fate::Deleted(Ok(0)) => self
                .departure(Severity::Warning)
                .cause("helm upgrade deletes it; it has no objects"),
            Fate::Deleted(count) => self.refusal(&lost_objects(count)),
            Fate::Moved => {
                self.refusal("any objects, also where the chart now has it in crds/ or as a hook")
            }
            Fate::DeletedIfMoved(Ok(0)) => return None,
            Fate::DeletedIfMoved(count) => {
                let cause = format!(
                    "the input has no `# Source:` comment for it. If the chart now has it in \
                     crds/, helm upgrade deletes it and {}",
                    lost_objects(count)
                );
                self.crd
                    .says(Severity::Refusal, "may have left the release's templates")
                    .cause(cause)
                    .hint("give the output of helm template with its comments")
                    .and_hint(self.how_to_keep())
            }
        };
        Some(problem)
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

fn lost_objects(count: &Result<usize, Obstacle>) -> String {
    match count {
        Ok(count) => format!("its {}", counted(*count, "object")),
        Err(obstacle) => format!("its objects, which cannot be counted: {}", obstacle.why()),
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
