//! What a process costs.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

/// Seconds, seconds of CPU, and peak MiB.
#[derive(Clone, Copy, Default)]
pub struct Cost(pub [f64; 3]);

impl Cost {
    /// Of commands that run in turn, and succeed.
    pub fn of<'a>(commands: impl IntoIterator<Item = &'a mut Command>) -> Result<Self> {
        Self::exiting(0, commands)
    }

    pub fn exiting<'a>(
        status: i32,
        commands: impl IntoIterator<Item = &'a mut Command>,
    ) -> Result<Self> {
        commands
            .into_iter()
            .try_fold(Self::default(), |Self([wall, cpu, peak]), command| {
                let (started, log) = (Instant::now(), tempfile::NamedTempFile::new()?);
                let ended = command
                    .stdout(Stdio::null())
                    .stderr(log.reopen()?)
                    .spawn()?
                    .wait4()?;
                ensure!(
                    ended.status.code() == Some(status),
                    "{command:?} failed:\n{:.2000}",
                    std::fs::read_to_string(&log)?
                );
                let (used, mib) = (
                    ended.rusage.utime + ended.rusage.stime,
                    ended.rusage.maxrss as f64 / f64::from(1 << 20),
                );
                Ok(Self([
                    wall + started.elapsed().as_secs_f64(),
                    cpu + used.as_secs_f64(),
                    peak.max(mib),
                ]))
            })
    }

    pub fn median(runs: impl Iterator<Item = Self> + Clone) -> Self {
        Self([0, 1, 2].map(|figure| {
            let mut all: Vec<_> = runs.clone().map(|cost| cost.0[figure]).collect();
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        }))
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{:8.3} s {:7.3} s CPU {:4.0} MiB",
            self.0[0], self.0[1], self.0[2]
        )
    }
}

/// Each run is the plugin's cost, and then its peer's.
pub fn compare(title: &str, peer_name: &str, runs: impl Iterator<Item = [Cost; 2]> + Clone) {
    let [plugin, peer] = [0, 1].map(|side| Cost::median(runs.clone().map(|run| run[side])));
    let [wall, cpu, peak] = [0, 1, 2].map(|figure| plugin.0[figure] / peer.0[figure]);
    println!(
        "{title}\n  {peer_name:7} {peer}\n  plugin  {plugin}\n  ratio   {wall:8.2}   {cpu:7.2}       {peak:4.2}"
    );
}
