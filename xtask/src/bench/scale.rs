//! How cost grows with the size of a bundle and of a migration.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use applycrd_tests::{ControlPlane, Options};

use super::{Bench, Cost, bundles};
use crate::{on_cluster, output};

impl Bench {
    /// Prints the cost of installs, re-applies and migrations of growing size.
    pub(super) fn scale(&self) -> Result<()> {
        let row = |title: String, count: usize, cost: Cost| {
            let cpu_ms = cost.cpu_seconds * 1e3 / count as f64;
            let kib = cost.peak_mib * 1024.0 / count as f64;
            println!("{title:28}{cost} {cpu_ms:7.3} ms CPU and {kib:6.1} KiB an object");
        };
        for (crds, instances) in [(1, 1_000), (1, 10_000), (20, 0), (200, 0)] {
            let bundle = bundles::write(self.work.path(), crds, instances, "v1")?;
            let trials = (0..self.runs)
                .map(|_| self.plugin_trial(&bundle))
                .collect::<Result<Vec<_>>>()?;
            let (count, noun) = if instances > 0 {
                (instances, "objects")
            } else {
                (crds, "CRDs")
            };
            for (phase, title) in ["install", "re-apply"].into_iter().enumerate() {
                row(
                    format!("{title} {count} {noun}"),
                    count,
                    Cost::median(trials.iter().map(|trial| trial[phase])),
                );
            }
        }
        for count in [1_000, 10_000] {
            let costs = (0..self.runs)
                .map(|_| self.migration(count))
                .collect::<Result<Vec<_>>>()?;
            row(
                format!("migrate {count} objects"),
                count,
                Cost::median(costs.into_iter()),
            );
        }
        Ok(())
    }

    /// Starts an upgrade that drops the stored version, and kills it once it is under way. Returns
    /// the cost of the run that finishes it.
    fn migration(&self, count: usize) -> Result<Cost> {
        let plane = ControlPlane::start(Options::default())?;
        let old = bundles::write(self.work.path(), 1, count, "v1")?;
        Cost::of([&mut self.apply(&plane, &old)])?;
        let new = bundles::write(self.work.path(), 1, 0, "v2")?;
        let log = plane.path("requests.jsonl");
        let mut first = self
            .apply(&plane, &new)
            .arg("--migrate")
            .arg("--audit-log")
            .arg(&log)
            .stderr(Stdio::null())
            .spawn()?;
        // Each rewrite logs about 500 bytes, so this is about halfway.
        while log.metadata().map_or(0, |log| log.len()) < count as u64 * 250 {
            ensure!(
                first.try_wait()?.is_none(),
                "the migration ended before it could be killed"
            );
            sleep(Duration::from_millis(5));
        }
        first.kill()?;
        first.wait()?;
        let cost = Cost::of([self.apply(&plane, &new).arg("--migrate")])?;
        let names = output(on_cluster(&self.kubectl, &plane).args([
            "get",
            "kind0s.v2.g0.example.com",
            "-o",
            "name",
        ]))?;
        ensure!(names.lines().count() == count, "the migration lost objects");
        Ok(cost)
    }
}
