//! `cargo xtask demo`.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use applycrd_tests::programs::CURRENT;
use applycrd_tests::{ControlPlane, Options, kubelet, programs};

use crate::{build_plugin, on_cluster, setup};

pub fn run(given: Vec<OsString>) -> Result<ExitCode> {
    let leaves = |arg: &&OsString| {
        arg.to_str().is_some_and(|arg| {
            arg.starts_with("-s")
                || matches!(arg.split('=').next(), Some("--kubeconfig" | "--server"))
        })
    };
    ensure!(
        !given.iter().any(|arg| leaves(&arg)),
        "the demo uses its own cluster only; drop --kubeconfig and --server"
    );
    setup::for_demo()?;
    let (plugin, kubectl) = (build_plugin(false)?, programs::find(CURRENT, "kubectl")?);
    // envtest has no controller manager.
    let workloads = programs::find(CURRENT, "kube-controller-manager").is_ok();
    eprintln!("starting a control plane on loopback");
    let plane = Arc::new(ControlPlane::start(Options {
        controllers: workloads,
        workloads,
        ..Options::default()
    })?);
    kubelet::start(&plane)?;

    let folders = [&plugin, &kubectl]
        .into_iter()
        .filter_map(|program| Some(program.parent()?.to_owned()));
    let path =
        env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
    let run = |args: Vec<OsString>, folder: &Path| {
        eprintln!("$ kubectl applycrd {}", args.join(" ".as_ref()).display());
        on_cluster(&kubectl, &plane)
            .arg("applycrd")
            .args(args)
            .env("PATH", &path)
            .current_dir(folder)
            .status()
    };
    let on_shop = |args: &str| {
        run(
            args.split(' ').map(Into::into).collect(),
            programs::project(),
        )
    };
    let is_own = given.is_empty();
    let mut status = if is_own {
        on_shop("-f examples/shop")?
    } else {
        run(given, Path::new("."))?
    };
    if is_own && workloads && status.success() {
        // The Widget would wait for an operator that really runs.
        status = on_shop("wait --for ready --skip-kind Widget -f examples/shop")?;
    }
    if workloads {
        eprintln!("$ kubectl get deployments --all-namespaces");
        on_cluster(&kubectl, &plane)
            .args(["get", "deployments", "--all-namespaces"])
            .stdout(std::io::stderr())
            .status()?;
        eprintln!("no container ran: a stand-in for the kubelet reported on the pods");
    }
    // The stand-in may hold the control plane for a moment, and only the last holder ends it.
    let mut plane = plane;
    while let Err(held) = Arc::try_unwrap(plane) {
        plane = held;
    }
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
