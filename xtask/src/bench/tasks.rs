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

fn with_pods() -> Result<Arc<ControlPlane>> {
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

    pub(super) fn upgrade(&self, old: &Path, new: &Path) -> Result<()> {
        let heat = |program: &Path| {
            let plane = self.installed(old)?;
            let run = |status, verb| {
                Cost::exiting(
                    status,
                    [&mut command(
                        program,
                        &plane,
                        &format!("{verb} --server-side -Rf"),
                        Some(new),
                    )],
                )
            };
            Ok([run(1, "diff")?, run(0, "apply")?])
        };
        self.race(
            ["diff", "upgrade"],
            "kubectl",
            || heat(&self.plugin),
            || heat(&self.kubectl),
        )
    }

    fn prune(&self, old: &Path, new: &Path) -> Result<()> {
        let heat = |program: &Path| {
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
        self.race(
            titles,
            "kubectl",
            || heat(&self.plugin),
            || heat(&self.kubectl),
        )
    }

    fn wait(&self, templates: &Path) -> Result<()> {
        let helm = programs::find(HELMS[1], "helm")?;
        let heat = |program: &Path, words, bundle| {
            let plane = with_pods()?;
            Ok([Cost::of([&mut command(program, &plane, words, bundle)])?])
        };
        let plugin = || heat(&self.plugin, "--wait -f", Some(templates));
        self.race(["install and wait"], "helm", plugin, || {
            heat(&helm, "install --wait services", templates.parent())
        })?;

        let plane = with_pods()?;
        let run = |flags| Cost::of([&mut command(&self.plugin, &plane, flags, Some(templates))]);
        let (guarded, plain) = (
            "--applyset set --prune --wait -f",
            "--override-namespace kube-public -f",
        );
        // The plain one has a copy of its own, since it would take the set's label off.
        let pairs = (0..=self.runs * 3)
            .map(|_| sleep(SETTLE / 8))
            .map(|()| Ok([run(guarded)?, run(plain)?]));
        compare(
            "re-apply with --applyset --prune --wait",
            "plain",
            pairs.collect::<Result<Vec<_>>>()?.into_iter().skip(1),
        );
        Ok(())
    }

    /// With kubectl it takes the CRDs, and a list of each kind.
    fn inspect(&self, count: usize) -> Result<()> {
        let bundle = bundles::write(self.work.path(), count, 100, "v1")?;
        let kinds = Vec::from_iter((0..count).map(|number| format!("kind{number}s"))).join(",");
        let heat = |program: &Path, steps: &[&str]| {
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
        self.race(
            titles,
            "kubectl",
            || heat(&self.plugin, &["inspect"]),
            || heat(&self.kubectl, &steps),
        )
    }
}
