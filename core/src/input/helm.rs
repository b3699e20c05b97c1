//! What Helm expects of the objects of a release, and which of its hooks are not applied.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::manifest::Object;
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::options::{Selection, WriteOptions};
use crate::model::problem::{Problem, Severity, Subject};

/// The label selector for the objects that Helm manages.
pub const SELECTOR: &str = "app.kubernetes.io/managed-by=Helm";
/// The annotation that names an object's release.
pub(crate) const NAME: &str = "meta.helm.sh/release-name";
/// The annotation that names the namespace of an object's release.
pub(crate) const NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The annotation that lists the events at which Helm creates an object as a hook.
const HOOK: &str = "helm.sh/hook";
/// This tool's annotation for a CRD from a chart's `crds/` folder, which is outside the release's
/// manifest. Helm's own marks alone would suggest that it deletes the CRD when the chart drops it.
pub(crate) const FROM_CRDS_FOLDER: &str = "applycrd/from-crds-folder";
/// The hooks that neither an install nor an upgrade runs.
const IDLE_HOOKS: [&str; 7] = [
    "test",
    "test-success",
    "test-failure",
    "pre-delete",
    "post-delete",
    "pre-rollback",
    "post-rollback",
];

/// A Helm release. It prints as `namespace/name`.
#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    name: String,
    namespace: String,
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
        if object.is_from_crds_folder {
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

/// Whether the release's manifest will hold this CRD of the input, which [`Release::mark`] has
/// marked. Helm deletes what leaves that manifest.
pub fn is_in_manifest(crd: &Object) -> bool {
    crd.annotation(FROM_CRDS_FOLDER).is_none() && crd.annotation(HOOK).is_none()
}

/// The warning for skipping a CRD that Helm creates as a hook, if it is one. Helm 3 would fail on
/// finding it in the cluster.
pub fn hook(crd: &Object) -> Option<Problem> {
    if crd.annotation(HOOK).is_some() {
        return Some(crd.warning("is skipped, as a hook that Helm runs itself"));
    }
    None
}

/// The warning for skipping a hook that is only for a test, a delete or a rollback, if the object
/// is one. Applying Longhorn's would uninstall it.
pub fn idle_hook(object: &Object) -> Option<Problem> {
    let hooks = object.annotation(HOOK)?;
    let events: Vec<_> = hooks
        .split(',')
        .map(|event| event.trim().to_lowercase())
        .filter(|event| !event.is_empty())
        .collect();
    let is_idle = |event: &String| IDLE_HOOKS.contains(&event.as_str());
    if events.is_empty() || !events.iter().all(is_idle) {
        return None;
    }
    let warning = object.warning("is skipped, as a Helm hook that no install or upgrade runs");
    Some(warning.hint("to apply it anyway, remove its helm.sh/hook annotation"))
}
