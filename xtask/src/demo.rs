//! `cargo xtask demo`: runs the plugin against a throwaway control plane.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use applycrd_tests::programs::CURRENT;
use applycrd_tests::{ControlPlane, Options, kubelet, programs};

use crate::{build_plugin, on_cluster, setup};

/// Whether this argument would point the plugin at another cluster.
fn names_another_cluster(arg: &OsStr) -> bool {
    let Some(arg) = arg.to_str() else {
        return false;
    };
    arg.starts_with("-s") || matches!(arg.split('=').next(), Some("--kubeconfig" | "--server"))
}

/// `$PATH`, with the folders of these programs ahead of it.
fn path_with(programs: [&Path; 2]) -> Result<OsString> {
    let mut folders: Vec<_> = programs
        .into_iter()
        .filter_map(Path::parent)
        .map(Path::to_owned)
        .collect();
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(env::join_paths(folders)?)
}

/// Runs the plugin with these arguments, or on `examples/shop` if there are none. Returns the
/// plugin's exit status.
pub fn run(given: Vec<OsString>) -> Result<ExitCode> {
    ensure!(
        !given.iter().any(|arg| names_another_cluster(arg)),
        "the demo uses its own cluster only; drop --kubeconfig and --server"
    );
    setup::for_demo()?;
    let plugin = build_plugin(false)?;
    let kubectl = programs::find(CURRENT, "kubectl")?;
    // envtest has no controller manager.
    let workloads = programs::find(CURRENT, "kube-controller-manager").is_ok();
    eprintln!("starting a control plane on loopback");
    let plane = Arc::new(ControlPlane::start(Options {
        controllers: workloads,
        workloads,
        ..Options::default()
    })?);
    kubelet::start(&plane)?;

    let path = path_with([&plugin, &kubectl])?;
    let run = |args: Vec<OsString>, folder: &Path| {
        eprintln!("$ kubectl applycrd {}", args.join(" ".as_ref()).display());
        on_cluster(&kubectl, &plane)
            .arg("applycrd")
            .args(args)
            .env("PATH", &path)
            .current_dir(folder)
            .status()
    };
    let run_in_project = |args: &str| {
        run(
            args.split(' ').map(Into::into).collect(),
            programs::project(),
        )
    };
    let uses_example = given.is_empty();
    let mut status = if uses_example {
        run_in_project("-f examples/shop")?
    } else {
        run(given, Path::new("."))?
    };
    if uses_example && workloads && status.success() {
        // The Widget would wait for an operator that really runs.
        status = run_in_project("wait --for ready --skip-kind Widget -f examples/shop")?;
    }
    if workloads {
        eprintln!("$ kubectl get deployments --all-namespaces");
        on_cluster(&kubectl, &plane)
            .args(["get", "deployments", "--all-namespaces"])
            .stdout(std::io::stderr())
            .status()?;
        eprintln!("no container ran: a stand-in for the kubelet reported on the pods");
    }
    shut_down(plane);
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

/// Drops the control plane on this thread. The kubelet's stand-in may hold it for a moment, and
/// only the last holder ends it.
fn shut_down(mut plane: Arc<ControlPlane>) {
    while let Err(shared) = Arc::try_unwrap(plane) {
        plane = shared;
    }
}
