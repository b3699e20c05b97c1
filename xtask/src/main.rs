//! `cargo xtask`: the project's chores.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use xtask::bench::Choice;
use xtask::{bench, demo, krew, manual, package, setup, smoke, test};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the WASI target, and the programs that the tests need
    Setup,
    /// Apply a bundle to a throwaway control plane on loopback
    Demo {
        /// Arguments for kubectl applycrd, in place of the example's
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Run every test, or those whose names hold one of the filters
    Test { filters: Vec<String> },
    /// Compare the plugin with kubectl and Helm, on generated bundles or on these folders
    Bench {
        bundles: Vec<PathBuf>,
        /// How many runs each median is taken from
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
        /// Instead, measure how cost grows with the size of a bundle and of a migration
        #[arg(long, conflicts_with = "bundles")]
        scale: bool,
        /// Instead, measure a tenfold size of projects, roles, plans, deletes, health rules and schemas
        #[arg(long, conflicts_with_all = ["bundles", "scale", "tasks", "upgrade"])]
        growth: bool,
        /// Only the runs other than an install and a re-apply
        #[arg(long, conflicts_with_all = ["bundles", "scale"])]
        tasks: bool,
        /// Only a diff and an upgrade, from the first folder to the second
        #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], conflicts_with_all = ["bundles", "scale", "tasks"])]
        upgrade: Vec<PathBuf>,
        /// Only a re-apply of the folders as one project, beside a run for each
        #[arg(long, requires = "bundles")]
        project: bool,
    },
    /// Take a binary through all that differs between platforms, on a throwaway control plane
    Smoke {
        /// The binary's absolute path, after an emulator if it needs one; by default a debug build
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Build the release archive for this platform, and write the krew manifests
    Package,
    /// Write the krew manifests for the archives in dist/
    Manifests,
    /// Write the docs that are generated from the command line, and .krew.yaml
    Docs,
}

fn main() -> anyhow::Result<ExitCode> {
    applycrd_tests::web::choose_tls_provider();
    match Task::parse() {
        Task::Setup => setup::for_tests()?,
        Task::Demo { args } => return demo::run(args),
        Task::Test { filters } => test::run(&filters)?,
        Task::Bench {
            bundles,
            runs,
            scale,
            growth,
            tasks,
            upgrade,
            project,
        } => {
            let choice = if let Ok(pair) = upgrade.try_into() {
                Choice::Upgrade(pair)
            } else if scale {
                Choice::Scale
            } else if growth {
                Choice::Growth
            } else if tasks {
                Choice::Tasks
            } else if project {
                Choice::Project(bundles)
            } else if bundles.is_empty() {
                Choice::Usual
            } else {
                Choice::Bundles(bundles)
            };
            bench::run(choice, runs.into())?
        }
        Task::Smoke { mut command } => {
            setup::for_demo()?;
            if command.is_empty() {
                command.push(xtask::build_plugin(false)?.into());
            }
            smoke::run(&command)?
        }
        Task::Manifests => krew::write_manifests(&package::dist())?,
        Task::Package => package::run()?,
        Task::Docs => manual::write()?,
    }
    Ok(ExitCode::SUCCESS)
}
