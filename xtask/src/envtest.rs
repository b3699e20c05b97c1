//! Downloads controller-tools' envtest archive, for a machine without conda.

use std::env::consts::{ARCH, OS};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha512};

/// The list of archives, each with its address and its published sum. `$ENVTEST_INDEX` names a
/// mirror.
const INDEX: &str =
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";
/// The Kubernetes version of the archive.
pub const VERSION: &str = "v1.34.1";

/// This machine's operating system and architecture, as Go and krew name them.
pub fn platform() -> (&'static str, &'static str) {
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let os = if OS == "macos" { "darwin" } else { OS };
    (os, arch)
}

/// The file name of the archive for this platform.
pub fn archive_name() -> String {
    let (os, arch) = platform();
    format!("envtest-{VERSION}-{os}-{arch}.tar.gz")
}

fn download(url: &str) -> Result<Vec<u8>> {
    eprintln!("downloading {url}");
    let read = ureq::get(url).call().and_then(|response| {
        response
            .into_body()
            .with_config()
            .limit(1 << 30)
            .read_to_vec()
    });
    read.with_context(|| {
        format!("cannot download {url}; install micromamba, or set KUBEBUILDER_ASSETS")
    })
}

/// Downloads the archive, checks its sum and unpacks it. `folder` appears whole or not at all.
pub fn install(folder: &Path) -> Result<()> {
    let index_url = std::env::var("ENVTEST_INDEX").unwrap_or(INDEX.into());
    let index: serde_yaml::Value = serde_yaml::from_slice(&download(&index_url)?)?;
    let name = archive_name();
    let field = |key: &str| {
        index["releases"][VERSION][&name][key]
            .as_str()
            .with_context(|| format!("controller-tools does not list {name}"))
    };
    let archive = download(field("selfLink")?)?;
    ensure!(
        hex::encode(Sha512::digest(&archive)) == field("hash")?,
        "{name} does not match its published SHA-512 sum"
    );
    let parent = folder.parent().context("the folder has no parent")?;
    std::fs::create_dir_all(parent)?;
    let staging = tempfile::tempdir_in(parent)?;
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(&staging)?;
    Ok(std::fs::rename(staging.keep(), folder)?)
}
