//! One run of a project, beside a run for each of its bundles.

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;

use anyhow::{Context, Result};
use serde_json::json;

use super::tasks::with_pods;
use super::{Bench, Cost, SETTLE, compare};
use crate::on_cluster;

impl Bench {
    /// Installs the folders as the bundles of one project. Then it measures `--prune --wait` with
    /// nothing changed, for the project and for its sets one by one.
    pub(super) fn project(&self, folders: &[PathBuf]) -> Result<()> {
        let plane = with_pods()?;
        let mut bundles = Vec::new();
        let mut separate_runs = Vec::new();
        for (number, folder) in folders.iter().enumerate() {
            let (name, folder) = (format!("bundle-{number}"), folder.canonicalize()?);
            bundles.push(json!({"name": name, "sources": [folder], "createNamespace": true}));
            let flags = format!("--applyset {name} --applyset-namespace sets --prune --wait -Rf");
            let mut run = on_cluster(&self.plugin, &plane);
            run.args(flags.split(' ')).arg(folder);
            separate_runs.push(run);
        }
        let file = self.work.path().join("applycrd.yaml");
        let project = json!({"version": 1, "setNamespace": "sets", "bundles": bundles});
        fs::write(&file, project.to_string())?;

        // A project's sources must be under the current folder, so it runs from the root.
        let root = file.ancestors().last().context("the path is empty")?;
        let mut one_run = on_cluster(&self.plugin, &plane);
        one_run.current_dir(root).arg("--project").arg(&file);
        one_run.args(["--prune", "--wait"]);
        Cost::of([&mut one_run])?;
        sleep(SETTLE);

        let mut pairs = Vec::new();
        for _ in 0..self.runs * 3 {
            pairs.push([Cost::of([&mut one_run])?, Cost::of(&mut separate_runs)?]);
        }
        let title = format!("re-apply of a project of {} bundles", folders.len());
        compare(&title, "apart", pairs.into_iter());
        Ok(())
    }
}
