//! Names the files that are often given in place of a manifest.

use std::borrow::Cow;

use serde_json::Value;

use super::Fault;
use crate::model::json::Json;

const RENDER_CHART: &str =
    "render the chart first: helm template NAME CHART --include-crds | kubectl applycrd -f -";

/// The fault of a source that is an HTML page or binary data, which is not worth parsing.
pub fn whole_file(text: &str) -> Option<Fault> {
    const TAGS: [&str; 6] = ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--"];
    let start: String = text.trim_start().chars().take(20).collect();
    let start = start.to_ascii_lowercase();
    if TAGS.iter().any(|tag| start.starts_with(tag)) {
        let hint = "use the address of the raw file, and check that it needs no login";
        return Some(Fault::new(1, "this is an HTML page, not a manifest", hint));
    }
    if start.contains('\0') {
        let cause = "this is binary data, or UTF-16 without a byte-order mark";
        let hint = "save it as UTF-8, or unpack it if it is an archive";
        return Some(Fault::new(1, cause, hint));
    }
    None
}

/// How the lines begin that Helm prints beside manifests, or in their place.
const HELM_MESSAGES: &[&str] = &[
    "LAST DEPLOYED: ",
    "==> Linting",
    "NAME\t",
    "NAME   ",
    "Release \"",
    "USER-SUPPLIED VALUES:",
    "COMPUTED VALUES:",
    "NOTES:",
    "MANIFEST:",
    "WARNING: ",
    "level=",
    "Hang tight while",
    "Getting updates for",
    "Saving ",
    "Downloading ",
    "wrote ",
    "install.go:",
    "upgrade.go:",
    "coalesce.go:",
    "walk.go:",
    "Error: ",
];

/// Finds the first line that is a message of Helm's. In a text that has faults, that is the likely
/// cause of them all.
pub fn helm_output(text: &str) -> Option<Fault> {
    let (start, number) = text.lines().zip(1..).find_map(|(line, number)| {
        let start = HELM_MESSAGES
            .iter()
            .find(|start| line.starts_with(**start))?;
        Some((start.trim_end_matches([':', '=', '"', ' ', '\t']), number))
    })?;
    let hint = "give only the standard output of helm template, or of helm get manifest, and \
        check that it succeeded";
    Some(Fault::new(
        number,
        format!("the line that begins \"{start}\" looks like a message of Helm's, not a manifest"),
        hint,
    ))
}

/// Makes comments of the two lines that Helm prints for an OCI chart.
pub fn without_pull_lines(text: &str) -> Cow<'_, str> {
    let mut cleaned = Cow::Borrowed(text);
    for digest in memchr::memmem::find_iter(text.as_bytes(), "\nDigest: sha256:") {
        let pulled = text[..digest].rfind('\n').map_or(0, |end| end + 1);
        if text[pulled..].starts_with("Pulled: ") {
            for start in [pulled, digest + 1] {
                cleaned.to_mut().replace_range(start..=start, "#");
            }
        }
    }
    cleaned
}

/// The fault of a document that is a kustomization, or a chart's `Chart.yaml` or `values.yaml`.
pub fn document(file: &str, value: &Value, line: usize) -> Option<Fault> {
    let file_name = file.rsplit(['/', '\\']).next().unwrap_or(file);
    let lacks_kind = value["kind"].is_null();

    let has_kustomize_group = value["apiVersion"]
        .text()
        .starts_with("kustomize.config.k8s.io/");
    let has_kustomize_name = matches!(
        file_name,
        "kustomization.yaml" | "kustomization.yml" | "Kustomization"
    );
    if has_kustomize_group || (lacks_kind && has_kustomize_name) {
        let cause = "this is a kustomization, not a manifest";
        let hint = "give its folder to -k instead of -f";
        return Some(Fault::new(line, cause, hint));
    }

    let has_chart_name = matches!(file_name, "Chart.yaml" | "values.yaml");
    let describes_chart = value["name"].is_string()
        && value.get("version").is_some()
        && value["apiVersion"].is_string();
    if lacks_kind && (has_chart_name || describes_chart) {
        let cause = "this file is part of a Helm chart, not a manifest";
        return Some(Fault::new(line, cause, RENDER_CHART));
    }
    None
}

/// Replaces a parser's complaint with the likely reason for it. `chunk` is the text of the
/// document, which starts at `first_line` of its source.
pub fn explain(fault: Fault, chunk: &str, first_line: usize) -> Fault {
    if fault.cause.contains("limit") {
        return fault;
    }
    if let Some(reason) = reason_at_line(fault.line, chunk, first_line) {
        return reason;
    }
    if let Some(reason) = reason_near_line(fault.line, chunk, first_line) {
        return reason;
    }
    if chunk.contains("\r---") {
        let cause = "the lines end in a carriage return alone";
        let hint = "save the file with LF or CRLF line endings";
        return Fault::new(first_line, cause, hint);
    }
    fault
}

/// Looks for a Helm template, a tab or a conflict marker at the line where the parser stopped.
fn reason_at_line(number: usize, chunk: &str, first_line: usize) -> Option<Fault> {
    const CONFLICT_MARKERS: [&str; 3] = ["<<<<<<<", "=======", ">>>>>>>"];
    let index = number.saturating_sub(first_line);
    let line = chunk.lines().nth(index).unwrap_or_default();
    let opens_template = |line: &str| line.trim_start().starts_with("{{");
    if line.contains("{{") || (chunk.lines().any(opens_template) && chunk.contains("{{-")) {
        let cause = "this looks like a Helm template, with {{ }} not filled in";
        return Some(Fault::new(number, cause, RENDER_CHART));
    }
    if line.trim_start_matches(' ').starts_with('\t') {
        let cause = "a tab is used for indentation";
        return Some(Fault::new(number, cause, "indent with spaces"));
    }
    if CONFLICT_MARKERS
        .iter()
        .any(|marker| line.starts_with(marker))
    {
        let cause = "the file has merge conflict markers";
        return Some(Fault::new(number, cause, "finish the merge"));
    }
    None
}

/// Looks for pasted text that is not YAML, from two lines above where the parser stopped to one
/// below. The parser may stumble a line or two after the cause.
fn reason_near_line(stopped_at: usize, chunk: &str, first_line: usize) -> Option<Fault> {
    let find_line = |is_cause: fn(&str) -> bool| {
        let (_, number) = chunk
            .lines()
            .zip(first_line..=stopped_at + 1)
            .find(|(line, number)| number + 2 >= stopped_at && is_cause(line))?;
        Some(number)
    };
    if let Some(number) = find_line(|line| line.starts_with("```")) {
        let cause = "this is a Markdown code fence";
        return Some(Fault::new(number, cause, "remove the ``` lines"));
    }
    if let Some(number) = find_line(has_no_break_space) {
        let cause = "the line has a no-break space, as text from a web page may";
        return Some(Fault::new(number, cause, "type plain spaces in its place"));
    }
    if let Some(number) = find_line(|line| line.trim_start().starts_with("//")) {
        let cause = "neither JSON nor YAML has // comments";
        return Some(Fault::new(number, cause, "remove the comment"));
    }
    None
}

/// Whether a no-break space follows a colon or indents the line.
fn has_no_break_space(line: &str) -> bool {
    line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}')
}
