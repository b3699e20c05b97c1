//! The edits that a manifest gets whatever the cluster holds.

use super::{Run, schemas};
use applycrd_core::crd::pruning;
use applycrd_core::fields::{ca_bundle, last_applied, update};
use applycrd_core::options::Strategy;
use applycrd_core::plan::Step;
use applycrd_core::plan::kinds::Stage;
use applycrd_core::problem::Severity;

pub async fn prepare(run: &Run<'_>, steps: &mut [Step]) {
    for index in 0..steps.len() {
        let step = &steps[index];
        // In a merge patch a null is an instruction to remove the field.
        if step.stage == Stage::Custom && run.writing.strategy != Strategy::Merge && step.object.mentions(":null") {
            let schema = schemas::schema(run, steps, step).await;
            if schema.is_some() || !run.is_offline() {
                steps[index].object.edit(|value| pruning::drop_nulls(schema.as_deref(), value));
            }
        }
        let Step { object, stage, .. } = &mut steps[index];
        if matches!(stage, Stage::Crd | Stage::Admission) && object.mentions("\"caBundle\":") {
            object.edit(ca_bundle::drop_placeholders);
        }
        if object.id.is("rbac.authorization.k8s.io", "ClusterRole") && object.mentions("\"aggregationRule\":") {
            object.edit(update::drop_placeholder_rules);
        }
        if run.job.save_config && object.edit(last_applied::record) > last_applied::MAX_ANNOTATION_BYTES {
            let cause = format!(
                "with --save-config its annotations would pass the server's limit of {} bytes",
                last_applied::MAX_ANNOTATION_BYTES
            );
            let hint = "drop --save-config: server-side apply needs no annotation. To keep it for the rest, apply this kind apart, with --skip-kind";
            run.report.problem(object.cannot(Severity::BadInput, "apply").cause(cause).hint(hint));
        }
    }
}
