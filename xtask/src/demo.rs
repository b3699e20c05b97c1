//! `cargo xtask demo`.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use applycrd_tests::programs::{self, CURRENT};
use applycrd_tests::{ControlPlane, Options};

use crate::{build_plugin, on_cluster, setup};

pub fn run(given: Vec<OsString>) -> Result<ExitCode> {
    let leaves = |arg: &&OsString| {
        arg.to_str().is_some_and(|arg| {
            arg.starts_with("-s") || matches!(arg.split('=').next(), Some("--kubeconfig" | "--server"))
        })
    };
    ensure!(
        !given.iter().any(|arg| leaves(&arg)),
        "the demo uses its own cluster only; drop --kubeconfig and --server"
    );
    setup::for_demo()?;
    let (plugin, kubectl) = (build_plugin(false)?, programs::find(CURRENT, "kubectl")?);
    eprintln!("starting etcd and kube-apiserver on loopback");
    let plane = ControlPlane::start(Options::default())?;

    let mut command = on_cluster(&kubectl, &plane);
    let args = if given.is_empty() {
        command.current_dir(programs::project());
        vec!["-f".into(), "examples/shop".into()]
    } else {
        given
    };
    let folders = [&plugin, &kubectl].into_iter().filter_map(|program| Some(program.parent()?.to_owned()));
    let path = env::join_paths(folders.chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
    eprintln!("$ kubectl applycrd {}", args.join(" ".as_ref()).display());
    let status = command.arg("applycrd").args(args).env("PATH", path).status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
