//! The runs that follow an install, each beside what people would use instead.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread::sleep;

use anyhow::Result;
use applycrd_tests::programs::HELMS;
use applycrd_tests::{ControlPlane, Options, kubelet, programs};

use super::{Bench, Cost, SETTLE, bundles, compare};
use crate::on_cluster;

fn command(program: &Path, plane: &ControlPlane, words: &str, bundle: Option<&Path>) -> Command {
    let mut command = on_cluster(program, plane);
    command
        .args(words.split(' '))
        .args(bundle)
        .env("KUBECTL_APPLYSET", "true");
    command
}

/// Starts a cluster in which workloads roll out and their pods become ready.
pub(super) fn with_pods() -> Result<Arc<ControlPlane>> {
    let plane = Arc::new(ControlPlane::start(Options {
        controllers: true,
        workloads: true,
        ..Options::default()
    })?);
    kubelet::start(&plane)?;
    sleep(SETTLE);
    Ok(plane)
}

impl Bench {
    /// Measures diff, upgrade, prune, wait and inspect on generated bundles.
    pub(super) fn tasks(&self) -> Result<()> {
        let work = self.work.path();
        self.upgrade(
            &bundles::write(work, 20, 100, "v1")?,
            &bundles::next_release(work, 20, 100)?,
        )?;
        self.prune(&bundles::services(work, 20)?, &bundles::services(work, 16)?)?;
        self.wait(&bundles::services(work, 10)?)?;
        self.inspect(200)
    }

    fn installed(&self, bundle: &Path) -> Result<ControlPlane> {
        let plane = ControlPlane::start(Options::default())?;
        Cost::of([&mut self.apply(&plane, bundle)])?;
        sleep(SETTLE);
        Ok(plane)
    }

    /// Compares a diff and an upgrade from `old` to `new` with kubectl's.
    pub(super) fn upgrade(&self, old: &Path, new: &Path) -> Result<()> {
        let trial = |program: &Path| {
            let plane = self.installed(old)?;
            let run = |status, verb| {
                let words = format!("{verb} --server-side -Rf");
                Cost::exiting(status, [&mut command(program, &plane, &words, Some(new))])
            };
            Ok([run(1, "diff")?, run(0, "apply")?])
        };
        self.compare_trials(
            ["diff", "upgrade"],
            "kubectl",
            || trial(&self.plugin),
            || trial(&self.kubectl),
        )
    }

    fn prune(&self, old: &Path, new: &Path) -> Result<()> {
        let trial = |program: &Path| {
            let plane = ControlPlane::start(Options::default())?;
            let run = |bundle| {
                Cost::of([&mut command(
                    program,
                    &plane,
                    "apply --server-side --applyset set -n default --prune -f",
                    Some(bundle),
                )])
            };
            Ok([run(old)?, run(old)?, run(new)?])
        };
        let titles = ["install in a set", "re-apply with --prune", "prune a fifth"];
        self.compare_trials(
            titles,
            "kubectl",
            || trial(&self.plugin),
            || trial(&self.kubectl),
        )
    }

    fn wait(&self, templates: &Path) -> Result<()> {
        let helm = programs::find(HELMS[1], "helm")?;
        let trial = |program: &Path, words, bundle| {
            let plane = with_pods()?;
            Ok([Cost::of([&mut command(program, &plane, words, bundle)])?])
        };
        let plugin = || trial(&self.plugin, "--wait -f", Some(templates));
        self.compare_trials(["install and wait"], "helm", plugin, || {
            trial(&helm, "install --wait services", templates.parent())
        })?;

        let plane = with_pods()?;
        let run = |flags| Cost::of([&mut command(&self.plugin, &plane, flags, Some(templates))]);
        let guarded = "--applyset set --prune --wait -f";
        // The plain apply has a copy of its own, since it would take the set's label off.
        let plain = "--override-namespace kube-public -f";
        let mut pairs = Vec::new();
        for _ in 0..=self.runs * 3 {
            sleep(SETTLE / 8);
            pairs.push([run(guarded)?, run(plain)?]);
        }
        // The first pair installs.
        let reapplies = pairs.into_iter().skip(1);
        compare(
            "re-apply with --applyset --prune --wait",
            "plain",
            reapplies,
        );
        Ok(())
    }

    /// Compares `inspect` with what kubectl needs for the same: the CRDs, and a list of each kind.
    fn inspect(&self, count: usize) -> Result<()> {
        let bundle = bundles::write(self.work.path(), count, 100, "v1")?;
        let kinds = Vec::from_iter((0..count).map(|number| format!("kind{number}s"))).join(",");
        let trial = |program: &Path, steps: &[&str]| {
            let plane = self.installed(&bundle)?;
            let run = || {
                Cost::of(&mut Vec::from_iter(
                    steps
                        .iter()
                        .map(|words| command(program, &plane, words, None)),
                ))
            };
            Ok([run()?, run()?])
        };
        let steps = ["get crd -o json", &format!("get {kinds} -A -o name")];
        let titles = ["first", "second"].map(|nth| format!("{nth} inspect of {count} CRDs"));
        self.compare_trials(
            titles,
            "kubectl",
            || trial(&self.plugin, &["inspect"]),
            || trial(&self.kubectl, &steps),
        )
    }
}
