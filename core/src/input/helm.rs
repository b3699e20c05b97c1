//! What Helm expects of the objects of a release, and which of its hooks are not applied.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::manifest::Object;
use crate::model::annotations::HELM_RESOURCE_POLICY;
use crate::model::options::{Selection, WriteOptions};
use crate::model::problem::{Problem, Severity, Subject};

pub const SELECTOR: &str = "app.kubernetes.io/managed-by=Helm";
pub(crate) const NAME: &str = "meta.helm.sh/release-name";
pub(crate) const NAMESPACE: &str = "meta.helm.sh/release-namespace";
const HOOK: &str = "helm.sh/hook";
/// Ours. Helm's own marks would suggest that it deletes the CRD when the chart drops it.
pub(crate) const OUTSIDE: &str = "applycrd/from-crds-folder";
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

pub(crate) fn annotation<'a>(live: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    live.annotations.as_ref()?.get(key)
}

impl Release {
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

    pub fn owning(live: &ObjectMeta) -> Option<Self> {
        Some(Self {
            name: annotation(live, NAME)?.clone(),
            namespace: annotation(live, NAMESPACE)?.clone(),
        })
    }

    /// Without these, Helm will not adopt an object that exists.
    pub fn mark(&self, object: &mut Object) {
        let outside = object.is_from_crds_folder.then_some((OUTSIDE, "true"));
        object.mark("labels", &[("app.kubernetes.io/managed-by", "Helm")]);
        object.mark(
            "annotations",
            &Vec::from_iter(
                [(NAME, &*self.name), (NAMESPACE, &self.namespace)]
                    .into_iter()
                    .chain(outside),
            ),
        );
    }

    /// Why this release may not have the CRD, if it may not.
    pub fn owned_by_other_release(&self, crd: &Subject, live: &ObjectMeta) -> Option<Problem> {
        let other = Self::owning(live).filter(|other| other != self)?;
        let Self { name, namespace } = self;
        let hint = format!(
            "check --helm-release and -n. Where releases share a CRD, run this step for its owner only. To move it, take it out of that release with {HELM_RESOURCE_POLICY}=keep, and run: \
            kubectl annotate --overwrite crd {} {NAME}={name} {NAMESPACE}={namespace}",
            crd.id.name
        );
        Some(
            crd.cannot(Severity::Refusal, "apply")
                .cause(format!(
                    "it belongs to the Helm release {other}, not {self}"
                ))
                .hint(hint),
        )
    }
}

/// Whether the release's manifest will hold this CRD of the input, which is marked. Helm deletes what leaves that.
pub fn is_in_manifest(crd: &Object) -> bool {
    crd.annotation(OUTSIDE).is_none() && crd.annotation(HOOK).is_none()
}

/// A warning, if Helm creates this CRD as a hook. Helm 3 would fail on finding it there.
pub fn hook(crd: &Object) -> Option<Problem> {
    crd.annotation(HOOK)
        .map(|_| crd.warning("is skipped, as a hook that Helm runs itself"))
}

/// A warning, if the object is only for a test, a delete or a rollback. Longhorn's would uninstall it.
pub fn idle_hook(object: &Object) -> Option<Problem> {
    let hooks = object.annotation(HOOK)?;
    let mut events = hooks
        .split(',')
        .map(|event| event.trim().to_lowercase())
        .filter(|event| !event.is_empty())
        .peekable();
    (events.peek().is_some() && events.all(|event| IDLE_HOOKS.contains(&event.as_str()))).then(
        || {
            object
                .warning("is skipped, as a Helm hook that no install or upgrade runs")
                .hint("to apply it anyway, remove its helm.sh/hook annotation")
        },
    )
}
