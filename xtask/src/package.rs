//! `cargo xtask package`: the release archive.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use applycrd_tests::programs;

use crate::{cargo, envtest, krew, notices, wasi_target};

const MAX_BINARY_BYTES: u64 = 25_000_000;

/// The folder of the archives and the manifests.
pub fn dist() -> PathBuf {
    programs::project().join("dist")
}

/// Builds the release binary for this platform, and writes its archive and the krew manifests.
pub fn run() -> Result<()> {
    wasi_target::ensure()?;
    let mut build =
        cargo("rustc --locked --release --package kubectl-applycrd --bin kubectl-applycrd --");
    if cfg!(target_os = "linux") {
        // Only the last crate gets this flag, so the rest is shared with an ordinary release build.
        build.arg("-Ctarget-feature=+crt-static");
    }
    crate::run(&mut build)?;
    let binary = programs::target().join(format!("release/kubectl-applycrd{EXE_SUFFIX}"));
    let size = binary.metadata()?.len();
    ensure!(
        size <= MAX_BINARY_BYTES,
        "the binary has {size} bytes, and the limit is {MAX_BINARY_BYTES}"
    );

    let archive = archive(&binary, &dist())?;
    krew::write_manifests(&dist())?;
    println!(
        "kubectl krew install --manifest=dist/applycrd.yaml --archive={}",
        archive.strip_prefix(programs::project())?.display()
    );
    Ok(())
}

/// Writes the archive into `folder`, and returns its path. The same files give the same bytes.
pub fn archive(binary: &Path, folder: &Path) -> Result<PathBuf> {
    let project = programs::project();
    let completer = "kubectl_complete-applycrd";
    let files = [
        (
            format!("kubectl-applycrd{EXE_SUFFIX}"),
            fs::read(binary)?,
            0o755,
        ),
        (
            completer.into(),
            fs::read(project.join("host").join(completer))?,
            0o755,
        ),
        ("LICENSE".into(), fs::read(project.join("LICENSE"))?, 0o644),
        (
            "THIRD-PARTY-NOTICES".into(),
            notices::text()?.into_bytes(),
            0o644,
        ),
    ];
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::default(),
    ));
    for (name, content, mode) in files {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, name, &content[..])?;
    }
    let bytes = builder.into_inner()?.finish()?;
    let (os, arch) = envtest::platform();
    let path = folder.join(format!("kubectl-applycrd-{}-{os}-{arch}.tar.gz", krew::TAG));
    fs::create_dir_all(folder)?;
    fs::write(&path, &bytes)?;
    Ok(path)
}
