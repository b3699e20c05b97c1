//! The krew manifests, which are all made from `plugin.yaml`.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use applycrd_tests::programs;
use serde_yaml::Value;
use sha2::{Digest, Sha256};

/// The tag of this release.
pub const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
/// What `plugin.yaml` has in place of the repository's address.
const PLACEHOLDER: &str = "https://example.com/kubectl-applycrd";

/// The text of `plugin.yaml`, without its comments.
fn source() -> Result<String> {
    let text = fs::read_to_string(programs::project().join("plugin.yaml"))?;
    let lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#')));
    ensure!(
        lines.contains(&format!("  version: {TAG}").as_str()),
        "plugin.yaml is not for {TAG}: replace its version throughout"
    );
    Ok(lines.join("\n") + "\n")
}

/// Writes `applycrd.yaml` for the archives in the folder, and `template.yaml` for krew-release-bot. In a GitHub
/// workflow both point at the repository that it runs in.
pub fn write_manifests(folder: &Path) -> Result<()> {
    let repository = match (env::var("GITHUB_SERVER_URL"), env::var("GITHUB_REPOSITORY")) {
        (Ok(server), Ok(name)) => format!("{server}/{name}"),
        _ => PLACEHOLDER.into(),
    };
    for (name, text) in [
        ("applycrd.yaml", with_sums(folder)?),
        ("template.yaml", template()?),
    ] {
        fs::write(folder.join(name), text.replace(PLACEHOLDER, &repository))?;
    }
    Ok(())
}

/// The manifest of those platforms whose archives are in the folder.
fn with_sums(folder: &Path) -> Result<String> {
    let mut manifest: Value = serde_yaml::from_str(&source()?)?;
    let platforms = manifest["spec"]["platforms"]
        .as_sequence_mut()
        .context("plugin.yaml has no platforms")?;
    for mut platform in std::mem::take(platforms) {
        let uri = platform["uri"].as_str().unwrap_or_default();
        let archive = folder.join(uri.rsplit('/').next().unwrap_or_default());
        if archive.is_file() {
            platform["sha256"] = hex::encode(Sha256::digest(fs::read(archive)?)).into();
            platforms.push(platform);
        }
    }
    ensure!(
        !platforms.is_empty(),
        "{} has no archive that plugin.yaml names",
        folder.display()
    );
    Ok(serde_yaml::to_string(&manifest)?)
}

/// The text of `.krew.yaml`, in which krew-release-bot fills in the tag and each sum.
pub fn template() -> Result<String> {
    let mut text = String::from("# Written from plugin.yaml by `cargo xtask docs`.\n");
    for line in source()?.replace(TAG, "{{ .TagName }}").lines() {
        if let Some(uri) = line.strip_prefix("    uri: ") {
            text += &format!("    {{{{addURIAndSha \"{uri}\" .TagName }}}}\n");
        } else if !line.starts_with("    sha256: ") {
            text += &format!("{line}\n");
        }
    }
    Ok(text)
}
