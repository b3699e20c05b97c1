//! `cargo xtask package`: the release archive, and the two krew manifests.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use applycrd_tests::programs;
use sha2::{Digest, Sha256};

use crate::{cargo, envtest, wasi_target};

const REPOSITORY: &str = env!("CARGO_PKG_REPOSITORY");
const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const MAX_BINARY_BYTES: u64 = 25_000_000;
/// The operating systems and architectures that a release has archives for.
pub const PLATFORMS: [(&str, &str); 5] = [
    ("linux", "amd64"),
    ("linux", "arm64"),
    ("darwin", "amd64"),
    ("darwin", "arm64"),
    ("windows", "amd64"),
];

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

    let (archive, manifest) = archive(&binary, &programs::project().join("dist"))?;
    // It holds the archive's sum, so it is a product of the build too.
    fs::write(programs::project().join("dist/applycrd.yaml"), manifest)?;
    fs::write(programs::project().join(".krew.yaml"), release_template())?;
    println!(
        "kubectl krew install --manifest=dist/applycrd.yaml --archive={}",
        archive.strip_prefix(programs::project())?.display()
    );
    Ok(())
}

fn archive_name(tag: &str, (os, arch): (&str, &str)) -> String {
    format!("kubectl-applycrd-{tag}-{os}-{arch}.tar.gz")
}

fn address(tag: &str, platform: (&str, &str)) -> String {
    format!(
        "{REPOSITORY}/releases/download/{tag}/{}",
        archive_name(tag, platform)
    )
}

/// Writes the archive into `folder`, and returns its path and its manifest. The same files give the
/// same bytes.
pub fn archive(binary: &Path, folder: &Path) -> Result<(PathBuf, String)> {
    let project = programs::project();
    let files = [
        (
            format!("kubectl-applycrd{EXE_SUFFIX}"),
            binary.to_owned(),
            0o755,
        ),
        (
            "kubectl_complete-applycrd".into(),
            project.join("host/kubectl_complete-applycrd"),
            0o755,
        ),
        ("LICENSE".into(), project.join("LICENSE"), 0o644),
    ];
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::default(),
    ));
    for (name, path, mode) in files {
        let content = fs::read(path)?;
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, name, &content[..])?;
    }
    let bytes = builder.into_inner()?.finish()?;
    let platform = envtest::platform();
    let path = folder.join(archive_name(TAG, platform));
    fs::create_dir_all(folder)?;
    fs::write(&path, &bytes)?;
    let source = format!(
        "uri: {}\n    sha256: {}",
        address(TAG, platform),
        hex::encode(Sha256::digest(&bytes))
    );
    Ok((path, manifest(TAG, [(platform, source)])))
}

/// The text of `.krew.yaml`, in which krew-release-bot fills in the tag and each sum.
pub fn release_template() -> String {
    let tag = "{{ .TagName }}";
    let platforms = PLATFORMS.map(|platform| {
        let address = address(tag, platform);
        let source = format!("{{{{addURIAndSha \"{address}\" .TagName }}}}");
        (platform, source)
    });
    manifest(tag, platforms)
}

fn manifest<const N: usize>(tag: &str, platforms: [((&str, &str), String); N]) -> String {
    let platforms = platforms.map(|((os, arch), source)| {
        let suffix = if os == "windows" { ".exe" } else { "" };
        format!(
            "  - selector:\n      matchLabels:\n        os: {os}\n        arch: {arch}\n    \
             {source}\n    bin: kubectl-applycrd{suffix}\n"
        )
    });
    format!(
        "# Written by `cargo xtask package`.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: applycrd
spec:
  version: {tag}
  homepage: {REPOSITORY}
  shortDescription: Apply a bundle and its CRDs in one safe step
  description: |
    Installs and upgrades a bundle that brings its own CRDs: in the right order,
    waiting until each kind is served, and refusing to lose stored data. It can
    wait until the result works, prune what left the bundle, apply exactly what
    was reviewed, upgrade CRDs before Helm, and say what each CRD needs. The
    logic runs in a WebAssembly sandbox that never sees a credential.
  caveats: |
    For tab completion, copy kubectl_complete-applycrd to a folder on your PATH.
    It is in krew's store/applycrd/{tag}.
  platforms:
{}",
        platforms.concat()
    )
}
