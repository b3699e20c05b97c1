//! What a CRD says about the status that its controller will write.

use serde_json::Value;

use super::general::{FLAGS, MAX_PART_DEPTH};
use super::replicas::READY_COUNTS;
use super::words;
use crate::crd::{Definition, schema, schema_of};
use crate::model::json::Json;

/// What the schema and the printer columns of one version of a CRD say about its status.
#[derive(Debug, Default)]
pub struct Declared {
    /// Whether there is any status to wait for.
    pub(super) reports_status: bool,
    /// Whether the version has the `status` subresource.
    pub(super) has_status_subresource: bool,
    /// Whether the status has an `observedGeneration`, and no conditions, phase, flag or count.
    pub(super) keeps_only_generation: bool,
    /// The types of the conditions that sum up the object, as its printer columns show.
    pub(super) summary_conditions: Vec<&'static str>,
    /// The default of `status`, which the server fills in before any controller writes to it.
    pub(super) default: Value,
    /// Whether the status has `readyReplicas`.
    pub(super) has_ready_replicas: bool,
    /// The paths below `status` that printer columns show as the object's state.
    pub(super) phase_columns: Vec<String>,
}

impl Declared {
    /// Reads what `crd` declares for one of its versions.
    pub fn of(crd: &Value, version: &str) -> Self {
        let schema = schema_of(crd, version);
        let status = &schema["properties"]["status"];
        let fields = &status["properties"];
        let has_status_subresource = Definition::of(crd)
            .version(version)
            .is_some_and(|version| version.has_status);
        let columns = StatusColumns::of(crd, version);
        let has_verdict =
            has_verdict(status, 0) || columns.shows_conditions || !columns.phases.is_empty();
        let is_free_form =
            has_status_subresource && status[schema::PRESERVE] == true && fields.is_null_or_empty();
        let has_generation = fields.get("observedGeneration").is_some();
        Self {
            reports_status: has_verdict || is_free_form || has_generation,
            has_status_subresource,
            keeps_only_generation: has_generation && !has_verdict,
            summary_conditions: columns.summary_conditions,
            default: status["default"].clone(),
            has_ready_replicas: fields.get("readyReplicas").is_some(),
            phase_columns: columns.phases,
        }
    }

    /// Declares that there is no status to wait for. This is for a kind whose CRD cannot be read,
    /// and that has no status subresource.
    pub fn nothing() -> Self {
        Self::default()
    }
}

/// What the `additionalPrinterColumns` of a version show of the status.
#[derive(Default)]
struct StatusColumns {
    shows_conditions: bool,
    summary_conditions: Vec<&'static str>,
    phases: Vec<String>,
}

impl StatusColumns {
    fn of(crd: &Value, version: &str) -> Self {
        let spec = &crd["spec"];
        let versions = spec["versions"]
            .list()
            .iter()
            .filter(|entry| entry["name"] == version);
        let mut columns = Self::default();
        // A v1beta1 CRD may have its columns in `spec`, for all versions.
        for holder in versions.chain([spec]) {
            for column in holder["additionalPrinterColumns"].list() {
                columns.add(column);
            }
        }
        columns
    }

    fn add(&mut self, column: &Value) {
        let path = column["jsonPath"]
            .as_str()
            .unwrap_or(column["JSONPath"].text());
        let Some(path) = path.strip_prefix(".status.") else {
            return;
        };
        let name = column["name"].text();
        let is_state = words::names_main_phase(name) || name.eq_ignore_ascii_case("ready");
        if path.starts_with("conditions[") {
            self.shows_conditions = true;
            for kind in ["Ready", "Programmed"] {
                if path.split(['"', '\'']).any(|part| part == kind) {
                    self.summary_conditions.push(kind);
                }
            }
        } else if is_state && !path.contains('[') && !path.to_lowercase().ends_with("message") {
            self.phases.push(path.into());
        }
    }
}

/// Whether `schema`, which lies `depth` levels below `status`, has a field that tells the state.
fn has_verdict(schema: &Value, depth: usize) -> bool {
    schema["properties"].entries().any(|(key, field)| {
        tells_state(key, field, depth)
            || (depth < MAX_PART_DEPTH && has_nested_verdict(field, depth + 1))
    })
}

/// Whether a field holds conditions, a count, a flag or a phase.
fn tells_state(key: &str, field: &Value, depth: usize) -> bool {
    if key == "conditions" {
        return true;
    }
    let is_string = field["type"] == "string";
    match depth {
        0 => {
            READY_COUNTS.contains(&key)
                || FLAGS.contains(&key)
                || (is_string && words::names_phase(key))
        }
        1 => is_string && words::names_main_phase(key),
        _ => false,
    }
}

fn has_nested_verdict(field: &Value, depth: usize) -> bool {
    match field.get("items") {
        // A list may rightly stay empty, unless it is where the conditions are kept.
        Some(item) => item["properties"].get("conditions").is_some(),
        None => has_verdict(field, depth),
    }
}
