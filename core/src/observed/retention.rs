//! What a StatefulSet's `persistentVolumeClaimRetentionPolicy` does to its claims.

use serde_json::Value;

use crate::model::json::Json;

/// The names of the claim templates whose claims the StatefulSet's controller deletes on this
/// occasion, which is `whenDeleted` or `whenScaled`.
pub fn deleted_templates(stateful_set: &Value, occasion: &str) -> Vec<String> {
    let spec = &stateful_set["spec"];
    if spec["persistentVolumeClaimRetentionPolicy"][occasion] != "Delete" {
        return Vec::new();
    }
    spec["volumeClaimTemplates"]
        .list()
        .iter()
        .map(|template| template["metadata"]["name"].text().into())
        .collect()
}

/// A StatefulSet names each claim `TEMPLATE-NAME-ORDINAL`. This gives each template and StatefulSet
/// that a claim's name could stand for, since both may hold dashes.
pub fn possible_origins(claim: &str) -> Vec<(&str, &str)> {
    let Some((rest, ordinal)) = claim.rsplit_once('-') else {
        return Vec::new();
    };
    if ordinal.parse::<u32>().is_err() {
        return Vec::new();
    }
    rest.match_indices('-')
        .map(|(dash, _)| (&rest[..dash], &rest[dash + 1..]))
        .collect()
}
