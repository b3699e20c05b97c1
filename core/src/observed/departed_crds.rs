//! The CRDs that a Helm release owns and its next manifest lacks, which its upgrade would delete.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Obstacle;
use crate::input::helm::{NAME, NAMESPACE, OUTSIDE, Release, annotation};
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::problem::{Problem, Severity, Subject, counted};

/// Helm reads this mark from the live object, and knows only this spelling.
fn is_kept(live: &ObjectMeta) -> bool {
    annotation(live, HELM_RESOURCE_POLICY).is_some_and(|policy| policy == "keep")
}

/// A CRD that the release owns, and that its next manifest lacks.
#[derive(Debug)]
pub struct Departed {
    pub crd: Subject,
    pub fate: Fate,
}

#[derive(Debug)]
pub enum Fate {
    /// For this reason.
    Stays(&'static str),
    /// It is deleted, though the chart has it outside its templates.
    Moved,
    /// With so many objects.
    Deleted(Result<usize, Obstacle>),
}

impl Fate {
    /// None if nothing becomes of it. `in_manifest` is none if the input lacks it. The objects are still to be counted.
    pub fn of(live: &ObjectMeta, in_manifest: Option<bool>) -> Option<Self> {
        Some(match (annotation(live, OUTSIDE).is_some(), in_manifest) {
            (_, Some(true)) | (true, Some(false)) => return None,
            (true, None) => Self::Stays("it came from crds/"),
            _ if is_kept(live) => Self::Stays("it is marked to be kept"),
            (false, Some(false)) => Self::Moved,
            (false, None) => Self::Deleted(Ok(0)),
        })
    }
}

impl Departed {
    pub fn problem(&self) -> Problem {
        let name = &self.crd.id.name;
        let left = |severity| {
            self.crd.says(
                severity,
                "belongs to the release, and is not among its new templates",
            )
        };
        let stake = match &self.fate {
            Fate::Stays(why) => {
                let hint = format!(
                    "if this warning stays, end it with: kubectl annotate crd {name} {NAME}- {NAMESPACE}-"
                );
                return left(Severity::Warning)
                    .cause(format!("{why}, so Helm leaves it"))
                    .hint(hint);
            }
            Fate::Deleted(Ok(0)) => {
                return left(Severity::Warning).cause("helm upgrade deletes it; it has no objects");
            }
            Fate::Moved => {
                "any objects, also where the chart now has it in crds/ or as a hook".into()
            }
            Fate::Deleted(Ok(count)) => format!("its {}", counted(*count, "object")),
            Fate::Deleted(Err(obstacle)) => {
                format!("its objects, which cannot be counted: {}", obstacle.why())
            }
        };
        left(Severity::Refusal)
            .cause(format!("helm upgrade deletes it and {stake}"))
            .hint(format!("to keep it, run: kubectl annotate --overwrite crd {name} {HELM_RESOURCE_POLICY}=keep"))
            .and_hint("if the chart still has it, give helm template --include-crds and the release's values")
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
