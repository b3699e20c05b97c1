//! The comments that say something about the manifest below them: Helm's `# Source:`, and a
//! backup's record of owners.

use std::collections::VecDeque;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::Value;

use crate::input::manifest::{ChartFolder, Object};
use crate::model::identity::Place;
use crate::model::problem::{Problem, Severity};

/// The start of the comment above each object in a backup. The rest of the line is, in base64, the
/// metadata that a restore gives back last. This is a stored format.
///
/// As fields, that metadata would make kubectl refuse the manifest. Without base64, a field's name
/// could end the comment.
pub const BACKUP_MARK: &str = "# kubectl-applycrd/ownership: ";
/// The start of the comment in which Helm names a manifest's file.
const SOURCE_MARK: &str = "# Source: ";

/// The comments of one source that say something about a manifest.
pub(super) struct Comments {
    /// The `# Source:` comments that are Helm's.
    helm_sources: Vec<HelmSource>,
    /// The backup comments that no object has taken yet: each one's line, and its JSON unless that
    /// is damaged.
    backup_marks: VecDeque<(usize, Option<Bytes>)>,
}

/// One of Helm's `# Source:` comments.
struct HelmSource {
    /// The lines that it speaks of. Helm puts a comment above each document of a template, but only
    /// one above a whole file of `crds/`.
    lines: Range<usize>,
    folder: ChartFolder,
}

impl Comments {
    /// Finds the comments in the text of a source.
    pub fn of(text: &str) -> Self {
        Self {
            helm_sources: helm_sources(text),
            backup_marks: backup_marks(text).into(),
        }
    }

    /// Gives the object what the comments above it say. Objects must come in the order of their
    /// lines.
    pub fn attach(&mut self, object: &mut Object) -> Result<(), Problem> {
        let above = self
            .helm_sources
            .partition_point(|source| source.lines.start < object.place.line);
        if let Some(source) = self.helm_sources[..above].last()
            && source.lines.contains(&object.place.line)
        {
            object.chart_folder = Some(source.folder);
        }

        let above = self
            .backup_marks
            .partition_point(|(line, _)| *line < object.place.line);
        match self.backup_marks.drain(..above).next_back() {
            Some((_, Some(owners))) => object.former_owners = Some(owners),
            Some((line, None)) => {
                let place = Place {
                    line,
                    ..object.place.clone()
                };
                let hint = "without this line the object is restored too, but all its fields \
                    become this run's";
                let problem = Problem::new(Severity::BadInput, "cannot read this manifest")
                    .at(place)
                    .cause("this line of a backup is damaged")
                    .hint(hint);
                return Err(problem);
            }
            None => {}
        }
        Ok(())
    }
}

/// Finds the `# Source:` comments in Helm's output.
///
/// A file in `crds/` may hold such comments of its own. Those of another chart do not count. If
/// the file begins with one of this chart, nothing tells where it ends, so all the rest counts as
/// `crds/`, which is the side that refuses.
fn helm_sources(text: &str) -> Vec<HelmSource> {
    let mut sources: Vec<HelmSource> = Vec::new();
    // Most texts have no such comment, and need not be split into lines.
    if memchr::memmem::find(text.as_bytes(), SOURCE_MARK.as_bytes()).is_none() {
        return sources;
    }
    // The chart that the first comment names.
    let mut first_chart = None;
    // What has come since the last comment that counted.
    let mut seen_separator = false;
    let mut seen_content = false;
    for (number, line) in (1..).zip(text.lines()) {
        if line.starts_with("---") && !seen_separator {
            seen_separator = true;
            // A comment that names a template speaks only of its own document.
            if let Some(last) = sources.last_mut()
                && last.folder == ChartFolder::Templates
            {
                last.lines.end = number;
            }
        }
        seen_content |= is_content(line);
        let Some((chart, folder)) = source_in(line) else {
            continue;
        };
        let follows_crds = sources
            .last()
            .is_some_and(|last| last.folder == ChartFolder::Crds);
        if chart != "crds" && chart != *first_chart.get_or_insert(chart) {
            if seen_separator && !follows_crds {
                // Helm would have put its own comment first, so the first comment was not Helm's.
                return Vec::new();
            }
            continue;
        }
        if follows_crds && folder == ChartFolder::Templates && !seen_content {
            // This comment opens a file in crds/, and is not Helm's.
            break;
        }
        sources.push(HelmSource {
            lines: number..usize::MAX,
            folder,
        });
        seen_separator = false;
        seen_content = false;
    }
    sources
}

/// The chart and the folder that the line names, if it is a comment like Helm's.
fn source_in(line: &str) -> Option<(&str, ChartFolder)> {
    let path: Vec<_> = line.strip_prefix(SOURCE_MARK)?.split('/').collect();
    Some((path[0], chart_folder(&path)?))
}

/// The folder in a path of the form `CHART/charts/SUBCHART/FOLDER/FILE`, if it is one of Helm's.
fn chart_folder(path: &[&str]) -> Option<ChartFolder> {
    let mut folders = path.iter().skip(1).step_by(2);
    match folders.find(|folder| **folder != "charts") {
        Some(&"crds") => Some(ChartFolder::Crds),
        Some(&"templates") => Some(ChartFolder::Templates),
        // Helm 3 once left out the chart's name for crds/.
        _ if path[0] == "crds" => Some(ChartFolder::Crds),
        _ => None,
    }
}

/// Whether the line is neither blank, nor a comment, nor a separator.
fn is_content(line: &str) -> bool {
    let line = line.trim();
    !(line.is_empty() || line.starts_with('#') || line == "---")
}

/// The line of each comment that marks a copy, and its JSON unless that is damaged.
fn backup_marks(text: &str) -> Vec<(usize, Option<Bytes>)> {
    let mut marks = Vec::new();
    // Most sources are no backup, and need not be split into lines.
    if memchr::memmem::find(text.as_bytes(), BACKUP_MARK.as_bytes()).is_none() {
        return marks;
    }
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(encoded) = line.strip_prefix(BACKUP_MARK) {
            marks.push((number, decode_owners(encoded)));
        }
    }
    marks
}

/// The JSON in a backup's comment, or `None` if it is damaged.
fn decode_owners(encoded: &str) -> Option<Bytes> {
    let json = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let owners: Value = serde_json::from_slice(&json).ok()?;
    let entries = owners["managedFields"].as_array()?;
    if entries.iter().all(Value::is_object) {
        Some(json.into())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::objects;

    #[test]
    fn a_backups_comment_belongs_to_the_next_object_only() {
        let owners = BASE64_STANDARD.encode(r#"{"managedFields": []}"#);
        let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}";
        let text =
            format!("{BACKUP_MARK}{owners}\n{map}\n---\n{map}\n---\n{BACKUP_MARK}W10=\n{map}\n");
        let mut comments = Comments::of(&text);
        let attached = objects(&text).into_iter().map(|mut object| {
            comments
                .attach(&mut object)
                .map(|()| object.is_from_backup())
                .map_err(|damaged| damaged.place.unwrap())
        });
        assert_eq!(
            Vec::from_iter(attached),
            [Ok(true), Ok(false), Err("test.yaml:6".into())]
        );
    }

    #[test]
    fn the_folder_is_told_by_helms_own_comments() {
        // Each path stands for a comment, and each dot for an object.
        for (words, expected) in [
            (
                "c/crds/a.yaml . c/templates/crds/a.yaml .",
                "crds templates",
            ),
            (
                "c/charts/crds/templates/a.yaml . c/charts/sub/crds/a.yaml .",
                "templates crds",
            ),
            ("crds/a.yaml . c/templates/a.yaml .", "crds templates"),
            (
                "c/crds/a.yaml other/templates/a.yaml . other/templates/b.yaml . c/templates/a.yaml .",
                "crds crds templates",
            ),
            (
                "c/crds/a.yaml c/templates/a.yaml . c/templates/b.yaml .",
                "crds crds",
            ),
            ("c/crds/a.yaml . --- .", "crds crds"),
            ("c/templates/a.yaml . --- .", "templates unknown"),
            ("https://example.com/crds.yaml .", "unknown"),
            (
                "other/templates/a.yaml . c/templates/a.yaml .",
                "unknown unknown",
            ),
            (".", "unknown"),
        ] {
            let mut text = String::new();
            for word in words.split(' ') {
                text += &match word {
                    "." => "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n".into(),
                    "---" => "---\n".into(),
                    path => format!("---\n# Source: {path}\n"),
                };
            }
            let mut comments = Comments::of(&text);
            let folders = objects(&text).into_iter().map(|mut object| {
                comments.attach(&mut object).unwrap();
                match object.chart_folder {
                    Some(ChartFolder::Crds) => "crds",
                    Some(ChartFolder::Templates) => "templates",
                    None => "unknown",
                }
            });
            assert_eq!(Vec::from_iter(folders).join(" "), expected, "{words}");
        }
    }
}
