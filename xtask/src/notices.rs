//! The licence notices of the crates that are built into the plugin.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{cargo, output};

/// Lists each crate of the host and of the guest with its licence, and then each distinct notice with the crates
/// that carry it.
pub fn text() -> Result<String> {
    let mut text = String::from("kubectl applycrd contains these Rust crates.\n\n");
    let mut notices = BTreeMap::<String, Vec<String>>::new();
    let mut crates = BTreeMap::new();
    for (root, target) in [
        ("kubectl-applycrd", "host-tuple"),
        ("applycrd-guest", "wasm32-wasip2"),
    ] {
        crates.extend(dependencies(root, target)?);
    }
    for (name, package) in crates {
        text += &format!(
            "{name}: {}\n",
            package["license"].as_str().unwrap_or("see its notice")
        );
        let manifest = Path::new(package["manifest_path"].as_str().unwrap_or_default());
        for notice in notices_in(manifest.parent().context("a manifest has no folder")?)? {
            notices.entry(notice).or_default().push(name.clone());
        }
    }
    for (notice, names) in notices {
        text += &format!("\n==== {} ====\n\n{notice}\n", names.join(", "));
    }
    Ok(text)
}

/// The published crates that `root` links on this target, as `cargo metadata` describes them.
fn dependencies(root: &str, target: &str) -> Result<BTreeMap<String, Value>> {
    let tree = format!(
        "tree --locked --package {root} --target {target} --edges normal,no-proc-macro --prefix none"
    );
    let tree = output(&mut cargo(&tree))?;
    let metadata = format!("metadata --locked --format-version 1 --filter-platform {target}");
    let metadata: Value = serde_json::from_str(&output(&mut cargo(&metadata))?)?;
    let mut packages = HashMap::new();
    for package in metadata["packages"]
        .as_array()
        .context("cargo lists no packages")?
    {
        let [name, version] =
            ["name", "version"].map(|key| package[key].as_str().unwrap_or_default());
        packages.insert(format!("{name} v{version}"), package);
    }
    let mut linked = BTreeMap::new();
    for line in tree.lines() {
        let name = line.split(" (").next().unwrap_or_default();
        let package = packages
            .get(name)
            .with_context(|| format!("cargo does not describe {name}"))?;
        // The workspace's own crates have no source.
        if !package["source"].is_null() {
            linked.insert(name.to_owned(), (*package).clone());
        }
    }
    Ok(linked)
}

/// The text of each licence or notice at the top of a crate's folder.
fn notices_in(folder: &Path) -> Result<BTreeSet<String>> {
    let mut notices = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_notice = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"]
            .iter()
            .any(|start| name.starts_with(start));
        if is_notice && entry.path().is_file() {
            notices.insert(
                String::from_utf8_lossy(&fs::read(entry.path())?)
                    .trim()
                    .to_owned(),
            );
        }
    }
    Ok(notices)
}
