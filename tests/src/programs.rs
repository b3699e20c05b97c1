//! Where `cargo xtask setup` puts the programs, and where the plugin is built.

use std::env;
use std::path::{Path, PathBuf};

/// The set with etcd, kubectl and the current Kubernetes.
pub const CURRENT: &str = "1.34.3";
/// The last Kubernetes with v1beta1 CRDs.
pub const LEGACY: &str = "1.21.2";
/// The sets with Helm 3 and Helm 4.
pub const HELMS: [&str; 2] = ["3.19.0", "4.2.0"];
/// The set with krew.
pub const KREW: &str = "0.5.0";
/// The set from controller-tools, for a machine without conda.
pub const ENVTEST: &str = "envtest";

/// The root of the workspace.
pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("this package is inside the project")
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    project().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The folder of one set of programs.
pub fn set(name: &str) -> PathBuf {
    target().join("programs").join(name)
}

/// The folder of `$KUBEBUILDER_ASSETS`, whose programs are preferred to the current set's.
pub fn assets() -> Option<PathBuf> {
    env::var_os("KUBEBUILDER_ASSETS")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
}

/// Finds a program of one set. For [`CURRENT`], it looks in [`assets`] first and in envtest's set
/// last.
pub fn find(version: &str, program: &str) -> anyhow::Result<PathBuf> {
    let mut folders = Vec::new();
    if version == CURRENT {
        folders.extend(assets());
    }
    folders.push(set(version).join("bin"));
    if version == CURRENT {
        folders.push(set(ENVTEST).join("controller-tools/envtest"));
    }
    let found = folders
        .iter()
        .map(|folder| folder.join(format!("{program}{}", env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file());
    found.ok_or_else(|| {
        anyhow::anyhow!("{program} for Kubernetes {version} is missing: run `cargo xtask setup`")
    })
}

/// The binary under test: `$APPLYCRD`, or the last debug build.
pub fn plugin() -> PathBuf {
    match env::var_os("APPLYCRD") {
        Some(path) => project().join(path),
        None => target().join("debug/kubectl-applycrd"),
    }
}
