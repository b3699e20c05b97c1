//! What a CRD says about the status that its controller will write.

use serde_json::Value;

use super::general::{DEPTH, FLAGS, READY_COUNTS};
use super::words;
use crate::crd::{Definition, schema, schema_of};
use crate::model::json::Json;

#[derive(Debug, Default)]
pub struct Declared {
    /// Whether there is any status to wait for.
    pub(super) reports: bool,
    pub(super) has_subresource: bool,
    /// It has conditions, a phase, a flag or a count, and not only a generation.
    pub(super) has_verdict: bool,
    /// The conditions that sum it up, as its printer columns show.
    pub(super) summaries: Vec<&'static str>,
    /// What the server puts there before any controller does.
    pub(super) default: Value,
    pub(super) counts_ready: bool,
    /// The paths below `status` that columns show as a state.
    pub(super) phase_columns: Vec<String>,
}

impl Declared {
    pub fn of(crd: &Value, version: &str) -> Self {
        let schema = schema_of(crd, version);
        let (spec, status) = (&crd["spec"], &schema["properties"]["status"]);
        let versions = spec["versions"]
            .list()
            .iter()
            .filter(|one| one["name"] == version);
        let mut declared = Self {
            has_subresource: Definition::of(crd)
                .version(version)
                .is_some_and(|version| version.has_status),
            counts_ready: status["properties"].get("readyReplicas").is_some(),
            ..Self::default()
        };
        let mut shows_conditions = false;
        for column in versions
            .chain([spec])
            .flat_map(|holder| holder["additionalPrinterColumns"].list())
        {
            let path = column["jsonPath"]
                .as_str()
                .unwrap_or(column["JSONPath"].text());
            let Some(path) = path.strip_prefix(".status.") else {
                continue;
            };
            let is_state = words::names_main_phase(column["name"].text())
                || column["name"].text().eq_ignore_ascii_case("ready");
            if path.starts_with("conditions[") {
                shows_conditions = true;
                declared.summaries.extend(
                    ["Ready", "Programmed"]
                        .into_iter()
                        .filter(|kind| path.split(['"', '\'']).any(|part| part == *kind)),
                );
            } else if is_state && !path.contains('[') && !path.to_lowercase().ends_with("message") {
                declared.phase_columns.push(path.into());
            }
        }
        declared.has_verdict =
            has_verdict(status, 0) || shows_conditions || !declared.phase_columns.is_empty();
        let is_free_form = declared.has_subresource
            && status[schema::PRESERVE] == true
            && status["properties"].is_hollow();
        declared.default = status["default"].clone();
        declared.reports = declared.has_verdict
            || is_free_form
            || status["properties"].get("observedGeneration").is_some();
        declared
    }

    /// For a kind whose CRD cannot be read, and that has no status subresource.
    pub fn nothing() -> Self {
        Self::default()
    }
}

fn has_verdict(schema: &Value, depth: usize) -> bool {
    schema["properties"].entries().any(|(key, field)| {
        let is_count = depth == 0 && READY_COUNTS.contains(&key.as_str());
        let is_flag = depth == 0 && FLAGS.contains(&key.as_str());
        let is_phase = field["type"] == "string"
            && if depth == 0 {
                words::names_phase(key)
            } else {
                depth == 1 && words::names_main_phase(key)
            };
        // A list may rightly stay empty, unless it is where the conditions are kept.
        let below = || match field.get("items") {
            Some(item) => item["properties"].get("conditions").is_some(),
            None => has_verdict(field, depth + 1),
        };
        key == "conditions" || is_count || is_flag || is_phase || depth < DEPTH && below()
    })
}
