//! The comments that say something about the manifest below them: Helm's `# Source:`, and a backup's record of owners.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::Value;

use crate::input::manifest::Object;
use crate::model::identity::Place;
use crate::model::problem::{Problem, Severity};

/// Begins the comment above each copy, which holds the metadata that a restore gives back last. This is a stored format.
/// As fields, they would make kubectl refuse the manifest. Without base64, a field's name could end the comment.
pub const BACKUP_MARK: &str = "# kubectl-applycrd/ownership: ";

/// Those of one source.
pub(super) struct Comments {
    helm_sources: Vec<(usize, bool)>,
    /// Those that no object has taken yet.
    backup_marks: VecDeque<(usize, Option<Bytes>)>,
}

impl Comments {
    pub fn of(text: &str) -> Self {
        Self {
            helm_sources: helm_sources(text),
            backup_marks: backup_marks(text).into(),
        }
    }

    /// Gives the object what the comments above it say. Objects must come in the order of their lines.
    pub fn attach(&mut self, object: &mut Object) -> Result<(), Problem> {
        let above = self
            .helm_sources
            .partition_point(|(line, _)| *line < object.place.line);
        object.is_from_crds_folder = self.helm_sources[..above]
            .last()
            .is_some_and(|(_, is_crds)| *is_crds);

        let above = self
            .backup_marks
            .partition_point(|(line, _)| *line < object.place.line);
        match self.backup_marks.drain(..above).next_back() {
            Some((_, Some(owners))) => object.former_owners = Some(owners),
            Some((line, None)) => {
                let problem = Problem::new(Severity::BadInput, "cannot read this manifest")
                    .at(Place { line, ..object.place.clone() })
                    .cause("this line of a backup is damaged")
                    .hint("without this line the object is restored too, but all its fields become this run's");
                return Err(problem);
            }
            None => {}
        }
        Ok(())
    }
}

/// The line of each `# Source:` comment in Helm's output, and whether what follows it is from a chart's `crds/`.
///
/// A file there may hold such comments of its own. Those of another chart do not count. After one of this chart,
/// nothing tells where the file ends, so all the rest counts as `crds/`, which is the side that refuses.
fn helm_sources(text: &str) -> Vec<(usize, bool)> {
    const MARK: &str = "# Source: ";
    let (mut sources, mut counted, mut line, mut chart) = (Vec::<(usize, bool)>::new(), 0, 1, None);
    for at in memchr::memmem::find_iter(text.as_bytes(), MARK)
        .filter(|at| *at == 0 || text[..*at].ends_with('\n'))
    {
        let path = Vec::from_iter(
            text[at + MARK.len()..]
                .lines()
                .next()
                .unwrap_or_default()
                .split('/'),
        );
        if path[0] != "crds" && *chart.get_or_insert(path[0]) != path[0] {
            continue;
        }
        // CHART/charts/SUBCHART/FOLDER/FILE. Helm 3 once left out the first part for crds/.
        let folder = path
            .iter()
            .skip(1)
            .step_by(2)
            .find(|part| **part != "charts");
        let is_crds = folder == Some(&"crds") || path[0] == "crds" && folder != Some(&"templates");
        let mut between = text[counted..at].lines().map(str::trim);
        let opens_file =
            between.all(|line| line.is_empty() || line.starts_with('#') || line == "---");
        if opens_file && !is_crds && sources.last().is_some_and(|(_, was_crds)| *was_crds) {
            break;
        }
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..at]).count();
        counted = at;
        sources.push((line, is_crds));
    }
    sources
}

/// The line of each comment that marks a copy, and its JSON unless that is damaged.
fn backup_marks(text: &str) -> Vec<(usize, Option<Bytes>)> {
    let is_sound = |json: &Vec<u8>| {
        serde_json::from_slice::<Value>(json).is_ok_and(|owners| {
            owners["managedFields"]
                .as_array()
                .is_some_and(|entries| entries.iter().all(Value::is_object))
        })
    };
    let decode = |code: &str| {
        BASE64_STANDARD
            .decode(code.trim())
            .ok()
            .filter(is_sound)
            .map(Bytes::from)
    };
    let lines = memchr::memmem::find(text.as_bytes(), BACKUP_MARK.as_bytes())
        .into_iter()
        .flat_map(|_| (1..).zip(text.lines()));
    lines
        .filter_map(|(number, line)| Some((number, decode(line.strip_prefix(BACKUP_MARK)?))))
        .collect()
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
                .map(|()| object.is_copy())
                .map_err(|damaged| damaged.place.unwrap())
        });
        assert_eq!(
            Vec::from_iter(attached),
            [Ok(true), Ok(false), Err("test.yaml:6".into())]
        );
    }

    #[test]
    fn the_folder_is_told_by_helms_own_comments() {
        for (paths, expected) in [
            ("c/crds/a.yaml . c/templates/crds/a.yaml .", "true false"),
            (
                "c/charts/crds/templates/a.yaml . c/charts/sub/crds/a.yaml .",
                "false true",
            ),
            ("crds/a.yaml . c/templates/a.yaml .", "true false"),
            (
                "c/crds/a.yaml other/templates/a.yaml . other/templates/b.yaml . c/templates/a.yaml .",
                "true false",
            ),
            (
                "c/crds/a.yaml c/templates/a.yaml . c/templates/b.yaml .",
                "true",
            ),
        ] {
            let line = |word: &str| {
                if word == "." {
                    "kind: K\n".into()
                } else {
                    format!("---\n# Source: {word}\n")
                }
            };
            let found = super::helm_sources(&String::from_iter(paths.split(' ').map(line)));
            assert_eq!(
                Vec::from_iter(found.iter().map(|(_, is_crds)| is_crds.to_string())).join(" "),
                expected,
                "{paths}"
            );
        }
    }
}
