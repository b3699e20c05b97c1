//! What Helm expects of the objects of a release, and what its next upgrade would delete.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::manifest::Object;
use crate::observed::Obstacle;
use crate::options::{Selection, Writing};
use crate::problem::{Problem, Severity, Subject, counted};

pub const MANAGER: &str = "helm";
pub const SELECTOR: &str = "app.kubernetes.io/managed-by=Helm";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const POLICY: &str = "helm.sh/resource-policy";
const HOOK: &str = "helm.sh/hook";
/// Ours. Helm's own marks would suggest that it deletes the CRD when the chart drops it.
const OUTSIDE: &str = "applycrd/from-crds-folder";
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
fn is_kept(live: &ObjectMeta) -> bool {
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
        let outside = object.is_from_crds_folder.then_some((OUTSIDE, "true"));
        object.mark("labels", &[("app.kubernetes.io/managed-by", "Helm")]);
        object.mark(
            "annotations",
            &Vec::from_iter([(NAME, &*self.name), (NAMESPACE, &self.namespace)].into_iter().chain(outside)),
        );
    }

    /// Why this release may not have the CRD, if it may not.
    pub fn theft(&self, crd: &Subject, live: &ObjectMeta) -> Option<Problem> {
        let other = Self::owning(live).filter(|other| other != self)?;
        let Self { name, namespace } = self;
        let hint = format!(
            "check --helm-release and -n. Where releases share a CRD, run this step for its owner only. To move it, take it out of that release with {POLICY}=keep, and run: \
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

/// Whether the release's manifest will hold this CRD of the input, which is marked. Helm deletes what leaves that.
pub fn is_in_manifest(crd: &Object) -> bool {
    crd.annotation(OUTSIDE).is_none() && crd.annotation(HOOK).is_none()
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
        let left = |severity| self.crd.says(severity, "belongs to the release, and is not among its new templates");
        let stake = match &self.fate {
            Fate::Stays(why) => {
                let hint =
                    format!("if this warning stays, end it with: kubectl annotate crd {name} {NAME}- {NAMESPACE}-");
                return left(Severity::Warning).cause(format!("{why}, so Helm leaves it")).hint(hint);
            }
            Fate::Deleted(Ok(0)) => return left(Severity::Warning).cause("helm upgrade deletes it; it has no objects"),
            Fate::Moved => "any objects, also where the chart now has it in crds/ or as a hook".into(),
            Fate::Deleted(Ok(count)) => format!("its {}", counted(*count, "object")),
            Fate::Deleted(Err(obstacle)) => format!("its objects, which cannot be counted: {}", obstacle.why()),
        };
        left(Severity::Refusal)
            .cause(format!("helm upgrade deletes it and {stake}"))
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

/// A warning, if Helm creates this CRD as a hook. Helm 3 would fail on finding it there.
pub fn hook(crd: &Object) -> Option<Problem> {
    crd.annotation(HOOK).map(|_| crd.warning("is skipped, as a hook that Helm runs itself"))
}

/// The line of each `# Source:` comment in Helm's output, and whether what follows it is from a chart's `crds/`.
///
/// A file there may hold such comments of its own. Those of another chart do not count. After one of this chart,
/// nothing tells where the file ends, so all the rest counts as `crds/`, which is the side that refuses.
pub fn sources(text: &str) -> Vec<(usize, bool)> {
    const MARK: &str = "# Source: ";
    let (mut sources, mut counted, mut line, mut chart) = (Vec::<(usize, bool)>::new(), 0, 1, None);
    for at in memchr::memmem::find_iter(text.as_bytes(), MARK).filter(|at| *at == 0 || text[..*at].ends_with('\n')) {
        let path = Vec::from_iter(text[at + MARK.len()..].lines().next().unwrap_or_default().split('/'));
        if path[0] != "crds" && *chart.get_or_insert(path[0]) != path[0] {
            continue;
        }
        // CHART/charts/SUBCHART/FOLDER/FILE. Helm 3 once left out the first part for crds/.
        let folder = path.iter().skip(1).step_by(2).find(|part| **part != "charts");
        let is_crds = folder == Some(&"crds") || path[0] == "crds" && folder != Some(&"templates");
        let mut between = text[counted..at].lines().map(str::trim);
        let opens_file = between.all(|line| line.is_empty() || line.starts_with('#') || line == "---");
        if opens_file && !is_crds && sources.last().is_some_and(|(_, was_crds)| *was_crds) {
            break;
        }
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..at]).count();
        counted = at;
        sources.push((line, is_crds));
    }
    sources
}

/// A warning, if the object is only for a test, a delete or a rollback. Longhorn's would uninstall it.
pub fn idle_hook(object: &Object) -> Option<Problem> {
    let hooks = object.annotation(HOOK)?;
    let mut events =
        hooks.split(',').map(|event| event.trim().to_lowercase()).filter(|event| !event.is_empty()).peekable();
    (events.peek().is_some() && events.all(|event| IDLE_HOOKS.contains(&event.as_str()))).then(|| {
        object
            .warning("is skipped, as a Helm hook that no install or upgrade runs")
            .hint("to apply it anyway, remove its helm.sh/hook annotation")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_folder_is_told_by_helms_own_comments() {
        for (paths, expected) in [
            ("c/crds/a.yaml . c/templates/crds/a.yaml .", "true false"),
            ("c/charts/crds/templates/a.yaml . c/charts/sub/crds/a.yaml .", "false true"),
            ("crds/a.yaml . c/templates/a.yaml .", "true false"),
            ("c/crds/a.yaml other/templates/a.yaml . other/templates/b.yaml . c/templates/a.yaml .", "true false"),
            ("c/crds/a.yaml c/templates/a.yaml . c/templates/b.yaml .", "true"),
        ] {
            let line = |word: &str| if word == "." { "kind: K\n".into() } else { format!("---\n# Source: {word}\n") };
            let found = super::sources(&String::from_iter(paths.split(' ').map(line)));
            assert_eq!(
                Vec::from_iter(found.iter().map(|(_, is_crds)| is_crds.to_string())).join(" "),
                expected,
                "{paths}"
            );
        }
    }
}
