//! What Helm expects of the objects of a release, and what its next upgrade would delete.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::check::stored::Obstacle;
use crate::json::Json;
use crate::manifest::Object;
use crate::options::{Selection, Writing};
use crate::problem::{Problem, Severity, Subject, counted};

pub const MANAGER: &str = "helm";
pub const SELECTOR: &str = "app.kubernetes.io/managed-by=Helm";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const POLICY: &str = "helm.sh/resource-policy";
/// The hooks that neither an install nor an upgrade runs.
const IDLE_HOOKS: [&str; 7] =
    ["test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"];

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

fn annotation<'a>(live: &'a ObjectMeta, key: &str) -> Option<&'a String> {
    live.annotations.as_ref()?.get(key)
}

/// Helm reads this mark from the live object, and knows only this spelling.
pub fn is_kept(live: &ObjectMeta) -> bool {
    annotation(live, POLICY).is_some_and(|policy| policy == "keep")
}

impl Release {
    pub fn of(selection: &Selection, writing: &Writing) -> Option<Self> {
        let namespace = selection.namespace.as_ref().or(selection.context_namespace.as_ref());
        Some(Self { name: writing.helm_release.clone()?, namespace: namespace.map_or("default".into(), Clone::clone) })
    }

    pub fn owning(live: &ObjectMeta) -> Option<Self> {
        Some(Self { name: annotation(live, NAME)?.clone(), namespace: annotation(live, NAMESPACE)?.clone() })
    }

    /// Without these, Helm will not adopt an object that exists.
    pub fn mark(&self, object: &mut Object) {
        object.edit(|value| {
            value.set(&["metadata", "labels", "app.kubernetes.io/managed-by"], "Helm".into());
            value.set(&["metadata", "annotations", NAME], self.name.clone().into());
            value.set(&["metadata", "annotations", NAMESPACE], self.namespace.clone().into());
        });
    }

    /// Why this release may not have the CRD, if it may not.
    pub fn theft(&self, crd: &Subject, live: &ObjectMeta) -> Option<Problem> {
        let other = Self::owning(live).filter(|other| other != self)?;
        let Self { name, namespace } = self;
        let hint = format!(
            "check --helm-release and -n. To move it, take it out of that release with {POLICY}=keep, and run: \
            kubectl annotate --overwrite crd {} {NAME}={name} {NAMESPACE}={namespace}",
            crd.id.name
        );
        Some(
            crd.cannot(Severity::Refusal, "apply")
                .cause(format!("it belongs to the Helm release {other}, not {self}"))
                .hint(hint),
        )
    }
}

/// A CRD that the release owns and the input no longer has.
#[derive(Debug)]
pub struct Departed {
    pub crd: Subject,
    pub fate: Fate,
}

#[derive(Debug)]
pub enum Fate {
    Kept,
    /// With so many objects.
    Deleted(Result<usize, Obstacle>),
}

impl Departed {
    pub fn problem(&self) -> Problem {
        let name = &self.crd.id.name;
        let left = |severity| self.crd.says(severity, "belongs to the release, and the input no longer has it");
        let stake = match &self.fate {
            Fate::Kept => {
                let hint = format!("to end this warning, run: kubectl annotate crd {name} {NAME}- {NAMESPACE}-");
                return left(Severity::Warning).cause("it is marked to be kept, so Helm leaves it").hint(hint);
            }
            Fate::Deleted(Ok(0)) => {
                return left(Severity::Warning)
                    .cause("if it came from templates/, helm upgrade deletes it; it has no objects");
            }
            Fate::Deleted(Ok(count)) => format!("its {}", counted(*count, "object")),
            Fate::Deleted(Err(obstacle)) => format!("its objects, which cannot be counted: {}", obstacle.why()),
        };
        left(Severity::Refusal)
            .cause(format!("if it came from templates/, helm upgrade deletes it and {stake}"))
            .hint(format!("to keep it, run: kubectl annotate --overwrite crd {name} {POLICY}=keep"))
            .and_hint("if the chart still has it, give helm template --include-crds and the release's values")
    }
}

/// The refusal for a release whose CRDs could not be listed.
pub fn unlisted(release: &Release, obstacle: &Obstacle) -> Problem {
    Problem::new(Severity::Refusal, format!("cannot tell which CRDs an upgrade of {release} would delete"))
        .cause(obstacle.why())
        .hint(obstacle.remedy("list CRDs"))
}

/// A warning, if the object is only for a test, a delete or a rollback. Longhorn's would uninstall it.
pub fn idle_hook(object: &Object) -> Option<Problem> {
    let hooks = object.annotation("helm.sh/hook")?;
    let mut events =
        hooks.split(',').map(|event| event.trim().to_lowercase()).filter(|event| !event.is_empty()).peekable();
    (events.peek().is_some() && events.all(|event| IDLE_HOOKS.contains(&event.as_str()))).then(|| {
        object
            .warning("is skipped, as a Helm hook that no install or upgrade runs")
            .hint("give helm template --no-hooks; to apply it anyway, remove its helm.sh/hook annotation")
    })
}
