//! The edits that a manifest gets whatever the cluster holds.

use super::Entry;
use crate::fields::{ca_bundle, last_applied, restore, update};
use crate::model::kinds::{RBAC, Stage};
use crate::model::options::{Strategy, WriteOptions};
use crate::model::problem::{Problem, Severity};

/// Whether the entry is a custom resource with nulls to drop by its schema. In a merge patch a null
/// is an instruction to remove the field.
pub fn has_nulls(entry: &Entry, writing: &WriteOptions) -> bool {
    entry.stage == Stage::Custom
        && writing.strategy != Strategy::Merge
        && entry.object.mentions(":null")
}

/// Drops placeholder CA bundles, aggregated rules and the stale parts of a backup from the manifest,
/// and adds the annotation of `--save-config`.
/// Fails if that annotation is too large.
pub fn prepare(entry: &mut Entry, writing: &WriteOptions) -> Result<(), Problem> {
    let Entry {
        object,
        stage,
        target,
        ..
    } = entry;
    if object.is_from_backup() {
        entry.not_restored = restore::drop_stale(object, target.resource.has_status);
    }
    if matches!(stage, Stage::Crd | Stage::Admission) && object.mentions("\"caBundle\":") {
        object.edit(ca_bundle::drop_placeholders);
    }
    if object.id.is(RBAC, "ClusterRole") && object.mentions("\"aggregationRule\":") {
        object.edit(update::drop_placeholder_rules);
    }
    let limit = last_applied::MAX_ANNOTATION_BYTES;
    if !writing.save_config {
        return Ok(());
    }
    let annotation_bytes = object.edit(last_applied::record);
    if annotation_bytes > limit {
        let cause = format!(
            "with --save-config its annotations would pass the server's limit of {limit} bytes"
        );
        let hint = "drop --save-config: server-side apply needs no annotation";
        return Err(object
            .cannot(Severity::BadInput, "apply")
            .cause(cause)
            .hint(hint));
    }
    Ok(())
}
