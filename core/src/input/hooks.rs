//! The objects that other tools' annotations keep out of an install, or put before or after it.
//!
//! None of this holds for a copy from a backup. That object was in the cluster, whatever its marks.

use super::manifest::{ChartFolder, Object};
use crate::model::annotations::{ARGO_HOOK, HELM_HOOK, LOCAL_CONFIG};
use crate::model::problem::Problem;

/// The Helm hooks that neither an install nor an upgrade runs.
const IDLE_HELM_HOOKS: [&str; 7] = [
    "test",
    "test-success",
    "test-failure",
    "pre-delete",
    "post-delete",
    "pre-rollback",
    "post-rollback",
];
/// The Argo CD hooks that no successful sync runs, in lower case.
const IDLE_ARGO_HOOKS: [&str; 4] = ["skip", "predelete", "postdelete", "syncfail"];

/// When Argo CD would create an object. Each phase has its own sync waves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncPhase {
    /// Before all others.
    PreSync,
    /// With the objects that are no hooks.
    #[default]
    Sync,
    /// After all others.
    PostSync,
}

impl SyncPhase {
    /// The first phase that the object is a hook of. It is written only once.
    pub fn of(object: &Object) -> Self {
        let hooks = events(object, ARGO_HOOK);
        let has = |name: &str| hooks.iter().any(|hook| hook == name);
        if has("presync") {
            Self::PreSync
        } else if has("postsync") && !has("sync") {
            Self::PostSync
        } else {
            Self::Sync
        }
    }
}

/// The events that a hook annotation lists, in lower case.
fn events(object: &Object, annotation: &str) -> Vec<String> {
    if object.is_from_backup() || is_in_crds_folder(object) && annotation == HELM_HOOK {
        return Vec::new();
    }
    let listed = object
        .annotation(annotation)
        .unwrap_or_default()
        .to_lowercase();
    let events = listed.split(',').map(str::trim);
    events
        .filter(|event| !event.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Whether the object is from a chart's `crds/`, where Helm does not look for hooks. Helm's output
/// says so in a comment, and a chart that is read from disk by its path.
fn is_in_crds_folder(object: &Object) -> bool {
    let has_folder = |name| {
        object
            .place
            .file
            .split(['/', '\\'])
            .any(|folder| folder == name)
    };
    object.chart_folder == Some(ChartFolder::Crds)
        || object.id.is_crd() && has_folder("crds") && !has_folder("templates")
}

fn has_only(object: &Object, annotation: &str, known: &[&str]) -> bool {
    let events = events(object, annotation);
    !events.is_empty() && events.iter().all(|event| known.contains(&event.as_str()))
}

fn skipped(object: &Object, what: &str, annotation: &str) -> Problem {
    let warning = object.warning(format!("is skipped, as {what}"));
    warning.hint(format!("to include it, remove its {annotation} annotation"))
}

/// The warning for skipping an object that is not meant for the cluster at all, if it is one. A live
/// object of its name is someone else's, so a delete skips it too.
pub fn never_applied(object: &Object) -> Option<Problem> {
    let is_local = object
        .annotation(LOCAL_CONFIG)
        .is_some_and(|value| value != "false");
    if is_local && !object.is_from_backup() {
        return Some(skipped(
            object,
            "configuration for local tools",
            LOCAL_CONFIG,
        ));
    }
    if has_only(object, ARGO_HOOK, &["skip"]) {
        return Some(skipped(
            object,
            "an object that Argo CD is told to skip",
            ARGO_HOOK,
        ));
    }
    None
}

/// The warning for skipping an object that no install or upgrade creates, if it is one. Applying
/// Longhorn's delete hook would uninstall it.
pub fn not_installed(object: &Object) -> Option<Problem> {
    if let Some(warning) = never_applied(object) {
        return Some(warning);
    }
    if has_only(object, HELM_HOOK, &IDLE_HELM_HOOKS) {
        return Some(skipped(
            object,
            "a Helm hook that no install or upgrade runs",
            HELM_HOOK,
        ));
    }
    if has_only(object, ARGO_HOOK, &IDLE_ARGO_HOOKS) {
        return Some(skipped(
            object,
            "an Argo CD hook that no install or upgrade runs",
            ARGO_HOOK,
        ));
    }
    None
}

/// The warning for skipping a CRD that Helm creates as a hook, if it is one. Helm 3 would fail on
/// finding it in the cluster.
pub fn run_by_helm(crd: &Object) -> Option<Problem> {
    if events(crd, HELM_HOOK).is_empty() {
        return None;
    }
    Some(crd.warning("is skipped, as a hook that Helm runs itself"))
}

#[cfg(test)]
mod tests {
    use super::SyncPhase::{PostSync, PreSync, Sync};
    use super::*;
    use crate::testing::objects;

    #[test]
    fn a_mark_counts_only_on_an_object_of_a_release() {
        for (key, value, is_installed, is_deleted, phase) in [
            (HELM_HOOK, "test, Pre-Delete", false, true, Sync),
            (HELM_HOOK, "test,pre-install", true, true, Sync),
            (ARGO_HOOK, "Skip", false, false, Sync),
            (ARGO_HOOK, "SyncFail,PostDelete", false, true, Sync),
            (ARGO_HOOK, "PostSync, SyncFail", true, true, PostSync),
            (ARGO_HOOK, "PostSync,PreSync", true, true, PreSync),
            (ARGO_HOOK, "PostSync,Sync", true, true, Sync),
            (ARGO_HOOK, "", true, true, Sync),
            (LOCAL_CONFIG, "true", false, false, Sync),
            (LOCAL_CONFIG, "false", true, true, Sync),
        ] {
            let metadata = format!("{{name: p, annotations: {{{key}: '{value}'}}}}");
            let mut object = objects(&format!(
                "{{apiVersion: v1, kind: Pod, metadata: {metadata}}}"
            ))
            .remove(0);
            let fate = |object: &Object| {
                (
                    not_installed(object).is_none(),
                    never_applied(object).is_none(),
                    SyncPhase::of(object),
                )
            };
            assert_eq!(
                fate(&object),
                (is_installed, is_deleted, phase),
                "{key}: {value}"
            );
            object.former_owners = Some("{}".into());
            assert_eq!(fate(&object), (true, true, Sync), "{key}: {value}");
        }
    }
}
