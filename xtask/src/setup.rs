//! Installs what the demo and the tests run, under `target/programs`.

use std::process::Command;

use anyhow::Result;
use applycrd_tests::programs;
use applycrd_tests::programs::{CURRENT, ENVTEST, HELMS, KREW, LEGACY};

use crate::{envtest, run, wasi_target};

/// The first of micromamba, mamba and conda that is installed.
pub(crate) fn conda() -> Option<&'static str> {
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|program| Command::new(program).arg("--version").output().is_ok())
}

/// Installs these packages from conda-forge into `prefix`, without their dependencies.
pub(crate) fn conda_create(
    conda: &str,
    prefix: &std::path::Path,
    packages: &[String],
) -> Result<()> {
    let options =
        "create --quiet --yes --no-deps --override-channels --channel conda-forge --prefix";
    run(Command::new(conda)
        .args(options.split(' '))
        .arg(prefix)
        .args(packages)
        .stdout(std::io::stderr()))
}

fn install(conda: &str, package: &str, version: &str, others: &[String]) -> Result<()> {
    let prefix = programs::set(version);
    // Marked last, so that an interrupted install is done again.
    let marker = prefix.join("complete");
    if !marker.exists() {
        eprintln!("installing {package} {version} from conda-forge");
        std::fs::remove_dir_all(&prefix).ok();
        conda_create(
            conda,
            &prefix,
            &[others, &[format!("{package}={version}")]].concat(),
        )?;
        std::fs::write(marker, "")?;
    }
    Ok(())
}

fn install_current(conda: &str) -> Result<()> {
    install(
        conda,
        "kubernetes-server",
        CURRENT,
        &["etcd".into(), format!("kubernetes-client={CURRENT}")],
    )
}

/// Installs etcd, kube-apiserver and kubectl, unless `$KUBEBUILDER_ASSETS` supplies them.
pub fn for_demo() -> Result<()> {
    let conda = conda();
    if programs::assets().is_some() {
        return Ok(());
    }
    if let Some(conda) = conda {
        return install_current(conda);
    }
    if programs::find(CURRENT, "kube-apiserver").is_ok() {
        return Ok(());
    }
    envtest::install(&programs::set(ENVTEST))
}

/// Installs the WASI target and every program that the tests run. Without conda, it installs only
/// those of the demo.
pub fn for_tests() -> Result<()> {
    wasi_target::ensure()?;
    let Some(conda) = conda() else {
        return for_demo();
    };
    install_current(conda)?;
    for version in HELMS {
        install(conda, "kubernetes-helm", version, &[])?;
    }
    install(conda, "kubectl-krew", KREW, &[])?;
    install(conda, "kubernetes-server", LEGACY, &[])
}
