//! What a process costs.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

/// The time and the memory that one or more commands took.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// The time on the clock.
    pub seconds: f64,
    /// The user and the system time together.
    pub cpu_seconds: f64,
    /// The largest resident size of any one of the commands.
    pub peak_mib: f64,
}

impl Cost {
    /// Runs the commands in turn and measures them. Each must succeed.
    pub fn of<'a>(commands: impl IntoIterator<Item = &'a mut Command>) -> Result<Self> {
        Self::exiting(0, commands)
    }

    /// Runs the commands in turn and measures them. Each must exit with this status.
    pub fn exiting<'a>(
        status: i32,
        commands: impl IntoIterator<Item = &'a mut Command>,
    ) -> Result<Self> {
        let mut total = Self::default();
        for command in commands {
            let started = Instant::now();
            let log = tempfile::NamedTempFile::new()?;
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
            let mib = ended.rusage.maxrss as f64 / f64::from(1 << 20);
            total.seconds += started.elapsed().as_secs_f64();
            total.cpu_seconds += (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
            total.peak_mib = total.peak_mib.max(mib);
        }
        Ok(total)
    }

    /// The median of each figure, taken on its own.
    pub fn median(runs: impl Iterator<Item = Self> + Clone) -> Self {
        let median_of = |figure: fn(Self) -> f64| {
            let mut values: Vec<_> = runs.clone().map(figure).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            seconds: median_of(|cost| cost.seconds),
            cpu_seconds: median_of(|cost| cost.cpu_seconds),
            peak_mib: median_of(|cost| cost.peak_mib),
        }
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{:8.3} s {:7.3} s CPU {:4.0} MiB",
            self.seconds, self.cpu_seconds, self.peak_mib
        )
    }
}

/// Prints the median costs of the plugin and its peer, and their ratio. Each run holds the plugin's
/// cost first.
pub fn compare(title: &str, peer_name: &str, runs: impl Iterator<Item = [Cost; 2]> + Clone) {
    let plugin = Cost::median(runs.clone().map(|[plugin, _]| plugin));
    let peer = Cost::median(runs.map(|[_, peer]| peer));
    let wall = plugin.seconds / peer.seconds;
    let cpu = plugin.cpu_seconds / peer.cpu_seconds;
    let peak = plugin.peak_mib / peer.peak_mib;
    println!("{title}");
    println!("  {peer_name:7} {peer}");
    println!("  plugin  {plugin}");
    println!("  ratio   {wall:8.2}   {cpu:7.2}       {peak:4.2}");
}
