//! Builds the guest for WASI and compiles it to machine code, so that nothing is compiled at
//! start-up.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};

#[path = "src/sandbox/engine.rs"]
mod engine;

const WASI: &str = "wasm32-wasip2";

fn main() {
    if let Err(error) = run() {
        for line in format!("{error:#}").lines() {
            println!("cargo::error={line}");
        }
    }
}

fn run() -> Result<()> {
    for input in [
        "../core",
        "../guest",
        "../privileges",
        "../Cargo.toml",
        "../Cargo.lock",
        "src/sandbox/engine.rs",
    ] {
        println!("cargo::rerun-if-changed={input}");
    }
    ensure_target()?;
    let mut packages = vec!["applycrd-guest"];
    if env::var_os("CARGO_FEATURE_HOSTILE_GUEST").is_some() {
        println!("cargo::rerun-if-changed=../tests/hostile-guest");
        packages.push("hostile-guest");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let built = build(&packages, &out)?;
    for package in packages {
        embed(package, &built, &out)?;
    }
    Ok(())
}

/// Adds the WASI target with rustup if it is missing, and fails if that does not help.
fn ensure_target() -> Result<()> {
    let libdir = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", WASI])
        .output()?;
    let libdir = PathBuf::from(String::from_utf8(libdir.stdout)?.trim());
    if !libdir.is_dir() {
        Command::new("rustup")
            .args(["target", "add", WASI])
            .stdin(Stdio::null())
            .output()
            .ok();
    }
    ensure!(
        libdir.is_dir(),
        "the Rust target {WASI} is missing and could not be added. Run: rustup target add {WASI}\n\
         (Where rustup cannot download it, `cargo xtask setup` in a checkout \
         builds it from source.)"
    );
    Ok(())
}

/// Compiles the package's `.wasm` file in `built`, and writes `PACKAGE.cwasm` and `PACKAGE.sha256`
/// to `out`.
fn embed(package: &str, built: &Path, out: &Path) -> Result<()> {
    let wasm = fs::read(built.join(package.replace('-', "_")).with_extension("wasm"))?;
    let mut config = engine::config();
    // Naming the target turns off detection of this machine's CPU features.
    config
        .target(&env::var("TARGET")?)
        .map_err(|error| anyhow!("{error}"))?;
    let compiled = wasmtime::Engine::new(&config)
        .and_then(|engine| engine.precompile_component(&wasm))
        .map_err(|error| anyhow!("{error:?}"))?;
    fs::write(out.join(format!("{package}.cwasm")), compiled)?;
    let checksum = hex::encode(Sha256::digest(&wasm));
    fs::write(out.join(format!("{package}.sha256")), checksum)?;
    Ok(())
}

/// Builds the packages for WASI, and returns the folder of their `.wasm` files. One command builds
/// them all, so that they share the build of their dependencies.
fn build(packages: &[&str], out: &Path) -> Result<PathBuf> {
    // The guest needs its own target folder, since the outer cargo holds the lock on the usual one.
    // OUT_DIR is TARGET/PROFILE/build/ID/out.
    let target_dir = out
        .ancestors()
        .nth(4)
        .context("OUT_DIR is not inside a target folder")?
        .join("guest");
    let profile = if env::var("PROFILE")? == "release" {
        "guest"
    } else {
        "guest-dev"
    };
    // SIMD speeds up searches in text. Cranelift turns it into what the baseline CPU has.
    let mut flags = vec![
        "--cfg=tokio_unstable".to_owned(),
        "-Ctarget-feature=+simd128".to_owned(),
    ];
    // Keeps the builder's home out of panic messages, and so out of the guest's checksum.
    if let Ok(home) = env::var("CARGO_HOME") {
        flags.push(format!("--remap-path-prefix={home}=cargo"));
    }
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--target", WASI, "--profile", profile])
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .arg("--target-dir")
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .status()?;
    ensure!(status.success(), "the guest did not build");
    Ok(target_dir.join(WASI).join(profile))
}
