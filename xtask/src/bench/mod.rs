//! `cargo xtask bench`: whole processes, each on a fresh real cluster.

mod bundles;
mod cost;
mod growth;
mod project;
mod scale;
mod tasks;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use applycrd_tests::programs::CURRENT;
use applycrd_tests::{ControlPlane, Options, programs};

use self::cost::{Cost, compare};
use crate::{build_plugin, on_cluster, output, setup};

/// The pause between measurements. The server rebuilds its OpenAPI documents after new CRDs, and no
/// client should be charged for that.
const SETTLE: Duration = Duration::from_secs(8);

struct Bench {
    plugin: PathBuf,
    kubectl: PathBuf,
    work: tempfile::TempDir,
    runs: usize,
}

/// Which benchmarks to run.
pub enum Choice {
    /// Everything but the scale, on generated bundles.
    Usual,
    /// An install and a re-apply of each of these folders.
    Bundles(Vec<PathBuf>),
    /// A diff and an upgrade, from the first folder to the second.
    Upgrade([PathBuf; 2]),
    /// A re-apply of these folders as one project.
    Project(Vec<PathBuf>),
    /// What follows an install: diff, upgrade, prune, wait and inspect.
    Tasks,
    /// How cost grows with the size of a bundle and of a migration.
    Scale,
    /// What a tenfold size costs, along the other dimensions.
    Growth,
}

/// Builds a release binary, runs the benchmarks, and prints the median of this many runs.
pub fn run(choice: Choice, runs: usize) -> Result<()> {
    setup::for_tests()?;
    let bench = Bench {
        plugin: build_plugin(true)?,
        kubectl: programs::find(CURRENT, "kubectl")?,
        work: tempfile::tempdir()?,
        runs,
    };
    match choice {
        Choice::Usual => {
            let generated = [(20, 100), (100, 0)]
                .map(|(crds, instances)| bundles::write(bench.work.path(), crds, instances, "v1"));
            bench.installs(&generated.into_iter().collect::<Result<Vec<_>>>()?)?;
            bench.tasks()
        }
        Choice::Bundles(bundles) => bench.installs(&bundles),
        Choice::Upgrade([old, new]) => bench.upgrade(&old, &new),
        Choice::Project(folders) => bench.project(&folders),
        Choice::Tasks => bench.tasks(),
        Choice::Scale => bench.scale(),
        Choice::Growth => bench.growth(),
    }
}

impl Bench {
    fn installs(&self, bundles: &[PathBuf]) -> Result<()> {
        let mut start_ups = Vec::new();
        for _ in 0..21 {
            let plugin = Cost::of([Command::new(&self.plugin).arg("version")])?;
            let kubectl = Cost::of([Command::new(&self.kubectl).args(["version", "--client"])])?;
            start_ups.push([plugin, kubectl]);
        }
        compare("start-up", "kubectl", start_ups.into_iter());
        for bundle in bundles {
            let name = bundle.file_name().unwrap_or_default().display();
            let titles = ["install", "re-apply"].map(|phase| format!("{name}, {phase}"));
            self.compare_trials(
                titles,
                "kubectl",
                || self.plugin_trial(bundle),
                || self.kubectl_trial(bundle),
            )?;
        }
        Ok(())
    }

    /// Runs the plugin's trial and the peer's in turn, and compares them. A trial starts its own
    /// cluster, and returns a cost for each title.
    fn compare_trials<const N: usize>(
        &self,
        titles: [impl AsRef<str>; N],
        peer_name: &str,
        plugin: impl Fn() -> Result<[Cost; N]>,
        peer: impl Fn() -> Result<[Cost; N]>,
    ) -> Result<()> {
        let trials = (0..self.runs)
            .map(|_| Ok([plugin()?, peer()?]))
            .collect::<Result<Vec<_>>>()?;
        for (phase, title) in titles.iter().enumerate() {
            compare(
                title.as_ref(),
                peer_name,
                trials.iter().map(|trial| trial.map(|costs| costs[phase])),
            );
        }
        Ok(())
    }

    fn apply(&self, plane: &ControlPlane, bundle: &Path) -> Command {
        let mut command = on_cluster(&self.plugin, plane);
        command.arg("-Rf").arg(bundle);
        command
    }

    /// Measures a first install and a re-apply with the plugin.
    fn plugin_trial(&self, bundle: &Path) -> Result<[Cost; 2]> {
        let plane = ControlPlane::start(Options::default())?;
        let first = Cost::of([&mut self.apply(&plane, bundle)])?;
        sleep(SETTLE);
        Ok([first, Cost::of([&mut self.apply(&plane, bundle)])?])
    }

    /// Measures the same with kubectl. It installs in its usual three steps, from files that are
    /// split and ordered beforehand.
    fn kubectl_trial(&self, bundle: &Path) -> Result<[Cost; 2]> {
        let plane = ControlPlane::start(Options::default())?;
        let kubectl = |args: &str, file: Option<&Path>| {
            let mut command = on_cluster(&self.kubectl, &plane);
            command.args(args.split(' ')).args(file);
            command
        };
        let mut steps = Vec::new();
        for (name, choice) in [
            ("crds.yaml", "--only-crds"),
            ("rest.yaml", "--skip-kind=CustomResourceDefinition"),
        ] {
            let split = |form| ["--dry-run=client", "--validate=ignore", choice, "-o", form];
            if output(self.apply(&plane, bundle).args(split("name")))?.is_empty() {
                continue;
            }
            let file = plane.path(name);
            crate::run(
                self.apply(&plane, bundle)
                    .args(split("yaml"))
                    .stdout(File::create(&file)?)
                    .stderr(Stdio::null()),
            )?;
            steps.push(kubectl("apply --server-side -f", Some(&file)));
            if name == "crds.yaml" {
                let wait = "wait --for=condition=Established --timeout=5m crd --all";
                steps.push(kubectl(wait, None));
            }
        }
        let first = Cost::of(&mut steps)?;
        sleep(SETTLE);
        Ok([
            first,
            Cost::of([&mut kubectl("apply --server-side -R -f", Some(bundle))])?,
        ])
    }
}
