//! Gives the toolchain `wasm32-wasip2`, also where rustup cannot download it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cargo, output, run, setup};

const TARGET: &str = "wasm32-wasip2";

/// Adds the target with rustup if it is missing, and builds it from source if that fails.
pub fn ensure() -> Result<()> {
    let libdir =
        output(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]))?;
    let libdir = PathBuf::from(libdir.trim());
    if libdir.is_dir() {
        return Ok(());
    }
    let added = run(Command::new("rustup").args(["target", "add", TARGET]));
    if added.is_ok() && libdir.is_dir() {
        return Ok(());
    }
    eprintln!("rustup cannot add {TARGET}: building its standard library from source");
    build_from_source(&libdir)
        .with_context(|| format!("cannot build {TARGET}; run: rustup target add {TARGET}"))
}

/// Compiles conda-forge's rust-src against Debian's wasi-libc, and puts the result where rustup
/// would have.
fn build_from_source(libdir: &Path) -> Result<()> {
    let work = tempfile::tempdir()?;
    let source = work.path().join("source");
    let build = work.path().join("build");
    let version = output(Command::new("rustc").arg("--version"))?;
    let package = format!(
        "rust-src={}",
        version.split(' ').nth(1).context("rustc has no version")?
    );
    setup::conda_create(
        setup::conda().context("that needs micromamba")?,
        &source,
        &[package],
    )?;
    let libc = wasi_libc(work.path())?;

    let flags = format!(
        "-Zforce-unstable-if-unmarked\x1f-Cembed-bitcode=yes\x1f-Lnative={}",
        libc.display()
    );
    let mut command = cargo(&format!(
        "build --quiet --release --locked --target {TARGET} --package sysroot --manifest-path"
    ));
    command
        .arg(source.join("lib/rustlib/src/rust/library/Cargo.toml"))
        .arg("--target-dir")
        .arg(&build)
        .current_dir(&work);
    run(command
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_DEFAULT_LIB_METADATA", "wasi"))?;

    let staged = libdir.with_extension("partial");
    copy_matching(&build.join(TARGET).join("release/deps"), &staged, |name| {
        name.ends_with(".rlib") || name.ends_with(".rmeta")
    })?;
    copy_matching(&libc, &staged.join("self-contained"), |name| {
        name == "libc.a" || name.starts_with("crt1-")
    })?;
    Ok(fs::rename(staged, libdir)?)
}

/// Unpacks wasi-libc below `work`, and returns its library folder. It comes from Debian 13
/// backports, since older builds lack the pthread stubs that std links against.
fn wasi_libc(work: &Path) -> Result<PathBuf> {
    let sources = fs::read_to_string("/etc/apt/sources.list.d/debian.sources")
        .context("that needs Debian")?;
    let mirror = sources
        .lines()
        .find_map(|line| line.strip_prefix("URIs:")?.split_whitespace().next())
        .context("apt has no mirror")?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    fs::write(
        work.join("sources.list"),
        format!("deb [signed-by={keyring}] {mirror} trixie-backports main\n"),
    )?;
    for folder in [
        "lists/partial",
        "cache/archives/partial",
        "none",
        "download",
    ] {
        fs::create_dir_all(work.join(folder))?;
    }
    // A private state leaves the system's own alone.
    let places = [
        ("Etc::sourcelist", "sources.list"),
        ("Etc::sourceparts", "none"),
        ("State::lists", "lists"),
        ("Cache", "cache"),
    ];
    let options = places.map(|(key, name)| format!("-oDir::{key}={}", work.join(name).display()));
    let user = format!(
        "-oAPT::Sandbox::User={}",
        output(Command::new("id").arg("-un"))?.trim()
    );
    for task in [&["update"][..], &["download", "wasi-libc/trixie-backports"]] {
        run(Command::new("apt-get")
            .args(["-qq", &user])
            .args(&options)
            .args(task)
            .current_dir(work.join("download")))?;
    }
    let package = fs::read_dir(work.join("download"))?
        .next()
        .context("apt downloaded nothing")??
        .path();
    run(Command::new("dpkg-deb")
        .arg("--extract")
        .arg(package)
        .arg(work.join("libc")))?;
    Ok(work.join("libc/usr/lib").join(TARGET))
}

fn copy_matching(from: &Path, to: &Path, wanted: impl Fn(&str) -> bool) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)?
        .flatten()
        .filter(|entry| wanted(&entry.file_name().to_string_lossy()))
    {
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}
