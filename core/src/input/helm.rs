//! What Helm expects of the objects of a release.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::manifest::{ChartFolder, Object};
use crate::model::annotations::{HELM_HOOK, HELM_RESOURCE_POLICY};
use crate::model::options::{Selection, WriteOptions};
use crate::model::problem::{Problem, Severity, Subject};

/// The annotation that names an object's release.
pub(crate) const NAME: &str = "meta.helm.sh/release-name";
/// The annotation that names the namespace of an object's release.
pub(crate) const NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// This tool's annotation for a CRD from a chart's `crds/` folder, which is outside the release's
/// manifest. Helm's own marks alone would suggest that it deletes the CRD when the chart drops it.
pub(crate) const FROM_CRDS_FOLDER: &str = "applycrd/from-crds-folder";
/// A Helm release. It prints as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    /// The name that Helm knows it by.
    pub name: String,
    /// The namespace that holds its records.
    pub namespace: String,
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The value of one annotation of a live object.
pub(crate) fn annotation<'a>(live: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    live.annotations.as_ref()?.get(key)
}

impl Release {
    /// The release that `--helm-release` names, in the run's namespace, or `None` without that
    /// flag.
    pub fn of(selection: &Selection, writing: &WriteOptions) -> Option<Self> {
        let namespace = selection
            .namespace
            .as_ref()
            .or(selection.context_namespace.as_ref());
        Some(Self {
            name: writing.helm_release.clone()?,
            namespace: namespace.map_or("default".into(), Clone::clone),
        })
    }

    /// The release that a live object's annotations say it belongs to.
    pub fn owning(live: &ObjectMeta) -> Option<Self> {
        Some(Self {
            name: annotation(live, NAME)?.clone(),
            namespace: annotation(live, NAMESPACE)?.clone(),
        })
    }

    /// Gives the object the label and the annotations of this release. Without these, Helm will not
    /// adopt an object that exists.
    pub fn mark(&self, object: &mut Object) {
        let mut annotations = vec![(NAME, self.name.as_str()), (NAMESPACE, &self.namespace)];
        if object.chart_folder == Some(ChartFolder::Crds) {
            annotations.push((FROM_CRDS_FOLDER, "true"));
        }
        object.mark("labels", &[("app.kubernetes.io/managed-by", "Helm")]);
        object.mark("annotations", &annotations);
    }

    /// The refusal to apply a CRD that belongs to another release than this one, if it does.
    pub fn owned_by_other_release(&self, crd: &Subject, live: &ObjectMeta) -> Option<Problem> {
        let owner = Self::owning(live)?;
        if owner == *self {
            return None;
        }
        let Self { name, namespace } = self;
        let cause = format!("it belongs to the Helm release {owner}, not {self}");
        let hint = format!(
            "check --helm-release and -n. Where releases share a CRD, run this step for its owner \
            only. To move it, take it out of that release with {HELM_RESOURCE_POLICY}=keep, and \
            run: kubectl annotate --overwrite crd {} {NAME}={name} {NAMESPACE}={namespace}",
            crd.id.name
        );
        let refusal = crd.cannot(Severity::Refusal, "apply");
        Some(refusal.cause(cause).hint(hint))
    }
}

/// Whether the release's next manifest will hold a CRD. Helm deletes what leaves that manifest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Placement {
    /// The CRD is an ordinary template.
    InManifest,
    /// The chart has it in `crds/`, or as a hook.
    Outside,
    /// The input has it without Helm's comment, which alone tells `crds/` from `templates/`.
    Unknown,
    /// The input lacks it.
    Absent,
}

impl Placement {
    /// The placement of a CRD of the input.
    pub fn of(crd: &Object) -> Self {
        if crd.annotation(HELM_HOOK).is_some() {
            return Self::Outside;
        }
        match crd.chart_folder {
            Some(ChartFolder::Templates) => Self::InManifest,
            Some(ChartFolder::Crds) => Self::Outside,
            None => Self::Unknown,
        }
    }
}
