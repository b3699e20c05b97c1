//! Finds the manifests in folders, and those that a run leaves unread.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::advice::advised;

/// The folders that the input names, and all the files that were chosen as input.
#[derive(Default)]
pub struct Folders {
    roots: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

fn has_known_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension == *known)
    })
}

impl Folders {
    /// Expands a path of `-f` into files: the file itself, the manifests in a folder, or whatever a
    /// pattern matches, as in kubectl. As there, a link to a folder inside a folder is not
    /// followed.
    pub fn files(&mut self, path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
        let matches = match path.to_str().map(glob::glob) {
            Some(Ok(matches)) if !path.exists() => matches.flatten().collect(),
            _ => vec![path.to_owned()],
        };
        ensure!(
            !matches.is_empty(),
            advised("there is no such file or folder", "check the path")
        );
        let mut files = Vec::new();
        for root in matches {
            if !root.is_dir() {
                files.push(root);
                continue;
            }
            let max_depth = if recursive { usize::MAX } else { 1 };
            for entry in WalkDir::new(&root).max_depth(max_depth).sort_by_file_name() {
                let file = entry
                    .map_err(|error| advised(error, "check its permissions"))?
                    .into_path();
                if has_known_extension(&file) && !file.is_dir() {
                    files.push(file);
                }
            }
            self.roots.push(root);
        }
        let hint = "check the path, or add -R to read the folders inside it";
        ensure!(
            !files.is_empty(),
            advised("it holds no .yaml, .yml or .json file", hint)
        );
        self.files.extend_from_slice(&files);
        Ok(files)
    }

    /// Finds the first manifest below the folders that is not part of the input under any name. A
    /// folder that cannot be read and a link that leads nowhere may hide one, so they count too.
    pub fn passed_over(&self) -> Option<PathBuf> {
        let input: HashSet<_> = self
            .files
            .iter()
            .filter_map(|file| file.canonicalize().ok())
            .collect();
        for root in &self.roots {
            for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
                let path = match entry {
                    Ok(entry) => entry.into_path(),
                    Err(error) if error.loop_ancestor().is_some() => continue,
                    Err(error) => {
                        return Some(error.path().map(Path::to_owned).unwrap_or_default());
                    }
                };
                let lower_case = path.as_os_str().to_ascii_lowercase();
                if path.is_dir() || !has_known_extension(Path::new(&lower_case)) {
                    continue;
                }
                if !path.canonicalize().is_ok_and(|real| input.contains(&real)) {
                    return Some(path);
                }
            }
        }
        None
    }
}
