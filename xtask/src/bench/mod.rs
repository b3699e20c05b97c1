//! `cargo xtask bench`: whole processes, each on a fresh real cluster.

mod bundles;
mod cost;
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

/// The server rebuilds its OpenAPI documents after new CRDs, and that is no client's doing.
const SETTLE: Duration = Duration::from_secs(8);

struct Bench {
    plugin: PathBuf,
    kubectl: PathBuf,
    work: tempfile::TempDir,
    runs: usize,
}

pub enum Choice {
    /// Everything but the scale, on generated bundles.
    Usual,
    Bundles(Vec<PathBuf>),
    Upgrade([PathBuf; 2]),
    Tasks,
    Scale,
}

pub fn run(choice: Choice, runs: usize) -> Result<()> {
    setup::for_tests()?;
    let (plugin, kubectl) = (build_plugin(true)?, programs::find(CURRENT, "kubectl")?);
    let bench = Bench {
        plugin,
        kubectl,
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
        Choice::Tasks => bench.tasks(),
        Choice::Scale => bench.scale(),
    }
}

impl Bench {
    fn installs(&self, bundles: &[PathBuf]) -> Result<()> {
        let start_up = |_| {
            Ok([
                Cost::of([Command::new(&self.plugin).arg("version")])?,
                Cost::of([Command::new(&self.kubectl).args(["version", "--client"])])?,
            ])
        };
        compare(
            "start-up",
            "kubectl",
            (0..21)
                .map(start_up)
                .collect::<Result<Vec<_>>>()?
                .into_iter(),
        );
        for bundle in bundles {
            let name = bundle.file_name().unwrap_or_default().display();
            let titles = ["install", "re-apply"].map(|phase| format!("{name}, {phase}"));
            self.race(
                titles,
                "kubectl",
                || self.plugin_heat(bundle),
                || self.kubectl_heat(bundle),
            )?;
        }
        Ok(())
    }

    /// A heat starts its own cluster, and gives a cost for each title.
    fn race<const N: usize>(
        &self,
        titles: [impl AsRef<str>; N],
        peer_name: &str,
        plugin: impl Fn() -> Result<[Cost; N]>,
        peer: impl Fn() -> Result<[Cost; N]>,
    ) -> Result<()> {
        let heats = (0..self.runs)
            .map(|_| Ok([plugin()?, peer()?]))
            .collect::<Result<Vec<_>>>()?;
        for (phase, title) in titles.iter().enumerate() {
            compare(
                title.as_ref(),
                peer_name,
                heats.iter().map(|heat| heat.map(|costs| costs[phase])),
            );
        }
        Ok(())
    }

    fn apply(&self, plane: &ControlPlane, bundle: &Path) -> Command {
        let mut command = on_cluster(&self.plugin, plane);
        command.arg("-Rf").arg(bundle);
        command
    }

    /// A first install, and a re-apply.
    fn plugin_heat(&self, bundle: &Path) -> Result<[Cost; 2]> {
        let plane = ControlPlane::start(Options::default())?;
        let first = Cost::of([&mut self.apply(&plane, bundle)])?;
        sleep(SETTLE);
        Ok([first, Cost::of([&mut self.apply(&plane, bundle)])?])
    }

    /// kubectl installs in its usual three steps, from files that are split and ordered beforehand.
    fn kubectl_heat(&self, bundle: &Path) -> Result<[Cost; 2]> {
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
            let (file, split) = (plane.path(name), |form| {
                ["--dry-run=client", "--validate=ignore", choice, "-o", form]
            });
            if !output(self.apply(&plane, bundle).args(split("name")))?.is_empty() {
                crate::run(
                    self.apply(&plane, bundle)
                        .args(split("yaml"))
                        .stdout(File::create(&file)?)
                        .stderr(Stdio::null()),
                )?;
                steps.push(kubectl("apply --server-side -f", Some(&file)));
                steps.extend((name == "crds.yaml").then(|| {
                    kubectl(
                        "wait --for=condition=Established --timeout=5m crd --all",
                        None,
                    )
                }));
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
