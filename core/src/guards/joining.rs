//! Whether an object that exists may join a set. A member may be pruned later, so nothing joins by
//! accident.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::fields::last_applied;
use crate::fields::ownership::CLIENT_SIDE_MANAGER;
use crate::input::applyset::how_to_leave;
use crate::input::manifest::Object;
use crate::model::annotations::{PART_OF, keep_mark};
use crate::model::json::Json;
use crate::model::metadata::Head;
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Sample, Severity};
use crate::model::resource::Target;

/// Why the manifest may not be written over `live`, as a member of the set that `writing` names.
pub fn objection(
    manifest: &Object,
    target: &Target,
    live: &ObjectMeta,
    writing: &WriteOptions,
) -> Option<Problem> {
    let set_id = writing.set_id.as_ref()?;
    match live.labels.as_ref().and_then(|labels| labels.get(PART_OF)) {
        Some(label) if label == set_id => None,
        // It moves between two bundles of the run, and is in the input of only one.
        Some(other) if writing.project_sets.may_move_from(other) => None,
        Some(other) => Some(owned_by_other_set(manifest, target, other)),
        // That strategy leaves what exists as it is.
        None if writing.strategy == Strategy::Create => None,
        None => owned_by_others(manifest, live, writing),
    }
}

fn owned_by_other_set(manifest: &Object, target: &Target, other: &str) -> Problem {
    let leave = how_to_leave(target);
    let mut hint = format!(
        "to move it here, first {leave}\nthen run this again, and only then remove \
         it from the other set's input"
    );
    if manifest
        .place
        .bundle
        .as_ref()
        .is_some_and(|bundle| !bundle.is_in_full_run)
    {
        hint =
            "if that set is or was a bundle of this project, run without --bundle, which moves it"
                .into();
    }
    let refusal = Problem::new(Severity::Refusal, "it is another set's");
    refusal
        .cause(format!("it is a member of another set, {other}"))
        .hint(hint)
}

/// A Namespace is pruned only when it is empty, and a marked object never, so those join freely.
fn owned_by_others(
    manifest: &Object,
    live: &ObjectMeta,
    writing: &WriteOptions,
) -> Option<Problem> {
    let managers = foreign_managers(live, writing);
    let first = managers.first()?;
    let written = serde_json::from_slice::<Head>(manifest.json())
        .map(|head| head.metadata)
        .unwrap_or_default();
    let keeps_live_mark = keep_mark(live).is_some() && writing.strategy != Strategy::Replace;
    if manifest.id.is_namespace() || keeps_live_mark || keep_mark(&written).is_some() {
        return None;
    }
    let owners = Sample::from_iter(&managers);
    let cause = format!(
        "it exists and belongs to {owners}, and as a member of the set it could be pruned later"
    );
    let flag = crate::input::applyset::take_over_flag(first);
    let hint = format!(
        "to share it, annotate its manifest with helm.sh/resource-policy: keep, so that it is \
         never pruned\n\
         to make it the set's alone, add {flag}, which also removes the fields that only \
         that manager has set"
    );
    Some(
        Problem::new(Severity::Refusal, "it is someone else's")
            .cause(cause)
            .hint(hint),
    )
}

/// The managers of the object, or none if any of them is ours. Those of `kubectl apply` count as
/// ours.
fn foreign_managers<'a>(live: &'a ObjectMeta, writing: &WriteOptions) -> BTreeSet<&'a str> {
    let mut managers = BTreeSet::new();
    for entry in live.managed_fields.iter().flatten() {
        let manager = entry.manager.as_deref().unwrap_or_default();
        let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        let last_applied = format!("f:{}", last_applied::PATH[2]);
        let is_client_side = fields.is_some_and(|fields| {
            fields
                .at(&["f:metadata", "f:annotations", &last_applied])
                .is_object()
        });
        let is_ours = [
            writing.field_manager.as_str(),
            "kubectl",
            CLIENT_SIDE_MANAGER,
        ]
        .contains(&manager)
            || writing.take_over.iter().any(|taken| taken == manager);
        if entry
            .subresource
            .as_ref()
            .is_some_and(|name| !name.is_empty())
        {
            continue;
        }
        // Argo CD keeps the same annotation as kubectl.
        if is_ours || is_client_side && !manager.starts_with("argocd") {
            return BTreeSet::new();
        }
        managers.insert(manager);
    }
    managers
}
