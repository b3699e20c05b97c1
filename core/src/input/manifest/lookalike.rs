//! Names the files that are often given in place of a manifest.

use std::borrow::Cow;

use serde_json::Value;

use super::Fault;
use crate::model::json::Json;

const RENDER_CHART: &str =
    "render the chart first: helm template NAME CHART --include-crds | kubectl applycrd -f -";

pub fn whole_file(text: &str) -> Option<Fault> {
    let start = text
        .trim_start()
        .chars()
        .take(20)
        .collect::<String>()
        .to_ascii_lowercase();
    if ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--"]
        .iter()
        .any(|tag| start.starts_with(tag))
    {
        let hint = "use the address of the raw file, and check that it needs no login";
        return Some(Fault::new(1, "this is an HTML page, not a manifest", hint));
    }
    let hint = "save it as UTF-8, or unpack it if it is an archive";
    start.contains('\0').then(|| {
        Fault::new(
            1,
            "this is binary data, or UTF-16 without a byte-order mark",
            hint,
        )
    })
}

/// How the lines begin that Helm prints beside manifests, or in their place.
const HELM_CHATTER: &str = "LAST DEPLOYED: |==> Linting|NAME\t|NAME   |Release \"|USER-SUPPLIED VALUES:|COMPUTED VALUES:|NOTES:|MANIFEST:|WARNING: |level=|\
    Hang tight while|Getting updates for|Saving |Downloading |wrote |install.go:|upgrade.go:|coalesce.go:|walk.go:|Error: ";

/// For a text that has faults: the likely cause of them all.
pub fn helm_output(text: &str) -> Option<Fault> {
    let (line, number) = text
        .lines()
        .zip(1..)
        .find(|(line, _)| HELM_CHATTER.split('|').any(|start| line.starts_with(start)))?;
    let start = line
        .split([':', '=', '"'])
        .next()
        .unwrap_or_default()
        .trim();
    let hint = "give only the standard output of helm template, or of helm get manifest, and check that it succeeded";
    Some(Fault::new(
        number,
        format!(
            "the line that begins \"{start:.30}\" looks like a message of Helm's, not a manifest"
        ),
        hint,
    ))
}

/// Makes comments of the two lines that Helm prints for an OCI chart.
pub fn without_pull_lines(text: &str) -> Cow<'_, str> {
    let mut cleaned = Cow::Borrowed(text);
    for digest in memchr::memmem::find_iter(text.as_bytes(), "\nDigest: sha256:") {
        let pulled = text[..digest].rfind('\n').map_or(0, |end| end + 1);
        if text[pulled..].starts_with("Pulled: ") {
            [pulled, digest + 1]
                .into_iter()
                .for_each(|start| cleaned.to_mut().replace_range(start..=start, "#"));
        }
    }
    cleaned
}

pub fn document(file: &str, value: &Value, line: usize) -> Option<Fault> {
    let named = |names: &[&str]| names.contains(&file.rsplit(['/', '\\']).next().unwrap_or(file));
    let untyped = value["kind"].is_null();
    if value["apiVersion"]
        .text()
        .starts_with("kustomize.config.k8s.io/")
        || untyped && named(&["kustomization.yaml", "kustomization.yml", "Kustomization"])
    {
        return Some(Fault::new(
            line,
            "this is a kustomization, not a manifest",
            "give its folder to -k instead of -f",
        ));
    }
    let describes_chart = value["name"].is_string()
        && value.get("version").is_some()
        && value["apiVersion"].is_string();
    (untyped && (named(&["Chart.yaml", "values.yaml"]) || describes_chart)).then(|| {
        Fault::new(
            line,
            "this file is part of a Helm chart, not a manifest",
            RENDER_CHART,
        )
    })
}

/// Replaces a parser's complaint with the likely reason for it.
pub fn explain(fault: Fault, chunk: &str, first_line: usize) -> Fault {
    let line = chunk
        .lines()
        .nth(fault.line.saturating_sub(first_line))
        .unwrap_or_default();
    let opens_template = |line: &str| line.trim_start().starts_with("{{");
    // The parser may stumble a line or two after the cause.
    let find = |is_cause: fn(&str) -> bool| {
        let lines = chunk
            .lines()
            .zip(first_line..)
            .take_while(|(_, number)| *number <= fault.line + 1);
        lines
            .filter(|(line, number)| number + 2 >= fault.line && is_cause(line))
            .map(|(_, number)| number)
            .next()
    };
    if fault.cause.contains("limit") {
        fault
    } else if line.contains("{{") || chunk.lines().any(opens_template) && chunk.contains("{{-") {
        Fault::new(
            fault.line,
            "this looks like a Helm template, with {{ }} not filled in",
            RENDER_CHART,
        )
    } else if line.trim_start_matches(' ').starts_with('\t') {
        Fault::new(
            fault.line,
            "a tab is used for indentation",
            "indent with spaces",
        )
    } else if ["<<<<<<<", "=======", ">>>>>>>"]
        .iter()
        .any(|marker| line.starts_with(marker))
    {
        Fault::new(
            fault.line,
            "the file has merge conflict markers",
            "finish the merge",
        )
    } else if let Some(number) = find(|line| line.starts_with("```")) {
        Fault::new(
            number,
            "this is a Markdown code fence",
            "remove the ``` lines",
        )
    } else if let Some(number) =
        find(|line| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'))
    {
        Fault::new(
            number,
            "the line has a no-break space, as text from a web page may",
            "type plain spaces in its place",
        )
    } else if let Some(number) = find(|line| line.trim_start().starts_with("//")) {
        Fault::new(
            number,
            "neither JSON nor YAML has // comments",
            "remove the comment",
        )
    } else if chunk.contains("\r---") {
        Fault::new(
            first_line,
            "the lines end in a carriage return alone",
            "save the file with LF or CRLF line endings",
        )
    } else {
        fault
    }
}
