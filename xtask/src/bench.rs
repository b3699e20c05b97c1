//! `cargo xtask bench`: whole processes, each on a fresh real cluster.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use applycrd_tests::programs::{self, CURRENT};
use applycrd_tests::{ControlPlane, Options};
use wait4::Wait4;

use crate::{build_plugin, generated_bundles, on_cluster, output, setup};

/// The server rebuilds its OpenAPI documents after new CRDs, and that is no client's doing.
const SETTLE: Duration = Duration::from_secs(8);

/// Seconds, seconds of CPU, and peak MiB.
#[derive(Clone, Copy, Default)]
struct Cost([f64; 3]);

impl Cost {
    /// Of commands that run in turn.
    fn of<'a>(commands: impl IntoIterator<Item = &'a mut Command>) -> Result<Self> {
        commands.into_iter().try_fold(Self::default(), |Self([wall, cpu, peak]), command| {
            let (started, log) = (Instant::now(), tempfile::NamedTempFile::new()?);
            let ended = command.stdout(Stdio::null()).stderr(log.reopen()?).spawn()?.wait4()?;
            ensure!(ended.status.success(), "{command:?} failed:\n{:.2000}", std::fs::read_to_string(&log)?);
            let (used, mib) =
                (ended.rusage.utime + ended.rusage.stime, ended.rusage.maxrss as f64 / f64::from(1 << 20));
            Ok(Self([wall + started.elapsed().as_secs_f64(), cpu + used.as_secs_f64(), peak.max(mib)]))
        })
    }

    fn median(runs: impl Iterator<Item = Self> + Clone) -> Self {
        Self([0, 1, 2].map(|figure| {
            let mut all: Vec<_> = runs.clone().map(|cost| cost.0[figure]).collect();
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        }))
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:8.3} s {:7.3} s CPU {:4.0} MiB", self.0[0], self.0[1], self.0[2])
    }
}

struct Bench {
    plugin: PathBuf,
    kubectl: PathBuf,
    work: tempfile::TempDir,
    runs: usize,
}

pub fn run(mut bundles: Vec<PathBuf>, runs: usize, scale: bool) -> Result<()> {
    setup::for_demo()?;
    let bench = Bench {
        plugin: build_plugin(true)?,
        kubectl: programs::find(CURRENT, "kubectl")?,
        work: tempfile::tempdir()?,
        runs,
    };
    if scale {
        return bench.scale();
    }
    if bundles.is_empty() {
        for (crds, instances) in [(20, 100), (100, 0)] {
            bundles.push(generated_bundles::write(bench.work.path(), crds, instances, "v1")?);
        }
    }
    let start_up = |program: &Path, args: &[&str]| {
        (0..21).map(|_| Cost::of([Command::new(program).args(args)])).collect::<Result<Vec<_>>>()
    };
    compare(
        "start-up",
        start_up(&bench.plugin, &["version"])?.into_iter(),
        start_up(&bench.kubectl, &["version", "--client"])?.into_iter(),
    );
    for bundle in &bundles {
        let heats = (0..runs)
            .map(|_| Ok([bench.plugin_heat(bundle)?, bench.kubectl_heat(bundle)?]))
            .collect::<Result<Vec<_>>>()?;
        for (phase, title) in ["install", "re-apply"].into_iter().enumerate() {
            let title = format!("{}, {title}", bundle.file_name().unwrap_or_default().display());
            compare(&title, heats.iter().map(|heat| heat[0][phase]), heats.iter().map(|heat| heat[1][phase]));
        }
    }
    Ok(())
}

fn compare(title: &str, plugin: impl Iterator<Item = Cost> + Clone, kubectl: impl Iterator<Item = Cost> + Clone) {
    let (plugin, kubectl) = (Cost::median(plugin), Cost::median(kubectl));
    let [wall, cpu, peak] = [0, 1, 2].map(|figure| plugin.0[figure] / kubectl.0[figure]);
    println!("{title}\n  kubectl {kubectl}\n  plugin  {plugin}\n  ratio   {wall:8.2}   {cpu:7.2}       {peak:4.2}");
}

impl Bench {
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
        for (name, choice) in [("crds.yaml", "--only-crds"), ("rest.yaml", "--skip-kind=CustomResourceDefinition")] {
            let (file, split) =
                (plane.path(name), |form| ["--dry-run=client", "--validate=ignore", choice, "-o", form]);
            if !output(self.apply(&plane, bundle).args(split("name")))?.is_empty() {
                crate::run(
                    self.apply(&plane, bundle).args(split("yaml")).stdout(File::create(&file)?).stderr(Stdio::null()),
                )?;
                steps.push(kubectl("apply --server-side -f", Some(&file)));
                steps.extend(
                    (name == "crds.yaml")
                        .then(|| kubectl("wait --for=condition=Established --timeout=5m crd --all", None)),
                );
            }
        }
        let first = Cost::of(&mut steps)?;
        sleep(SETTLE);
        Ok([first, Cost::of([&mut kubectl("apply --server-side -R -f", Some(bundle))])?])
    }

    fn scale(&self) -> Result<()> {
        let row = |title: String, count: usize, cost: Cost| {
            let each = |figure: usize, unit: f64| cost.0[figure] * unit / count as f64;
            println!("{title:28}{cost} {:7.3} ms CPU and {:6.1} KiB an object", each(1, 1e3), each(2, 1024.0));
        };
        for (crds, instances) in [(1, 1_000), (1, 10_000), (20, 0), (200, 0)] {
            let bundle = generated_bundles::write(self.work.path(), crds, instances, "v1")?;
            let heats = (0..self.runs).map(|_| self.plugin_heat(&bundle)).collect::<Result<Vec<_>>>()?;
            let (count, noun) = if instances > 0 { (instances, "objects") } else { (crds, "CRDs") };
            for (phase, title) in ["install", "re-apply"].into_iter().enumerate() {
                row(format!("{title} {count} {noun}"), count, Cost::median(heats.iter().map(|heat| heat[phase])));
            }
        }
        for count in [1_000, 10_000] {
            let costs = (0..self.runs).map(|_| self.migration(count)).collect::<Result<Vec<_>>>()?;
            row(format!("migrate {count} objects"), count, Cost::median(costs.into_iter()));
        }
        Ok(())
    }

    /// An upgrade that drops the stored version, killed once it is under way. Returns the cost of the run that finishes it.
    fn migration(&self, count: usize) -> Result<Cost> {
        let plane = ControlPlane::start(Options::default())?;
        Cost::of([&mut self.apply(&plane, &generated_bundles::write(self.work.path(), 1, count, "v1")?)])?;
        let (new, log) = (generated_bundles::write(self.work.path(), 1, 0, "v2")?, plane.path("requests.jsonl"));
        let mut first =
            self.apply(&plane, &new).arg("--migrate").arg("--audit-log").arg(&log).stderr(Stdio::null()).spawn()?;
        // Each rewrite logs about 500 bytes, so this is about halfway.
        while log.metadata().map_or(0, |log| log.len()) < count as u64 * 250 {
            ensure!(first.try_wait()?.is_none(), "the migration ended before it could be killed");
            sleep(Duration::from_millis(5));
        }
        first.kill()?;
        first.wait()?;
        let cost = Cost::of([self.apply(&plane, &new).arg("--migrate")])?;
        let names = output(on_cluster(&self.kubectl, &plane).args(["get", "kind0s.v2.g0.example.com", "-o", "name"]))?;
        ensure!(names.lines().count() == count, "the migration lost objects");
        Ok(cost)
    }
}
