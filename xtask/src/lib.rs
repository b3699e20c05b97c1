//! The chores behind `cargo xtask`.

pub mod bench;
pub mod demo;
pub mod envtest;
pub mod krew;
pub mod manual;
mod notices;
pub mod package;
pub mod setup;
pub mod smoke;
pub mod test;
mod wasi_target;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use applycrd_tests::{ControlPlane, programs};

/// Runs a command, and fails unless it succeeds.
fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("{} does not start", command.get_program().display()))?;
    ensure!(
        status.success(),
        "{} failed: {status}",
        command.get_program().display()
    );
    Ok(())
}

/// Runs a command that must succeed, and returns its standard output.
fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("{} does not start", command.get_program().display()))?;
    let program = command.get_program().display();
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}\n{errors}",
        output.status
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Prepares cargo in the project's root, with these space-separated arguments.
fn cargo(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command
        .args(args.split(' '))
        .current_dir(programs::project());
    // Cargo set these for xtask itself. Build scripts that watch them would run again under each
    // change.
    for (name, _) in std::env::vars_os() {
        if let Some(name) = name.to_str()
            && (name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(name);
        }
    }
    command
}

/// Builds the plugin and returns its path. `$APPLYCRD` names one that is already built.
pub fn build_plugin(release: bool) -> Result<PathBuf> {
    if std::env::var_os("APPLYCRD").is_some() {
        return Ok(programs::plugin());
    }
    wasi_target::ensure()?;
    let mut build = cargo("build --locked");
    if release {
        build.arg("--release");
    }
    run(&mut build)?;
    let name = format!("kubectl-applycrd{}", std::env::consts::EXE_SUFFIX);
    Ok(programs::target()
        .join(if release { "release" } else { "debug" })
        .join(name))
}

/// A command that can reach the throwaway cluster, and knows of no other.
fn on_cluster(program: &Path, plane: &ControlPlane) -> Command {
    let mut command = Command::new(program);
    command
        .env("KUBECONFIG", plane.path("kubeconfig"))
        .env("KUBECACHEDIR", plane.path("cache"));
    command
}
