//! The rule on credential plugins in kubectl's preferences file.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::config_files;
use crate::advice::advised;

/// The preferences file in force, unless there is none or the environment turns it off.
fn kuberc_path() -> Option<PathBuf> {
    if env::var("KUBECTL_KUBERC").is_ok_and(|value| value.eq_ignore_ascii_case("false")) {
        return None;
    }
    match env::var_os("KUBERC") {
        Some(path) if path == "off" => None,
        Some(path) if !path.is_empty() => Some(path.into()),
        _ => config_files::kube_folder()
            .map(|folder| folder.join("kuberc"))
            .filter(|path| path.exists()),
    }
}

/// Whether an entry of the allowlist names this program, or resolves to the same file.
fn is_listed(program: &str, allowlist: &[Value]) -> bool {
    let resolved = which::which(program).ok();
    allowlist
        .iter()
        .filter_map(|entry| entry["command"].as_str().or(entry["name"].as_str()))
        .any(|name| name == program || (resolved.is_some() && which::which(name).ok() == resolved))
}

/// Fails if the user's kuberc does not allow this credential plugin to run.
pub fn check_plugin(program: &str) -> Result<()> {
    let Some(path) = kuberc_path() else {
        return Ok(());
    };
    let documents = config_files::read(&path)?;
    let preference = documents
        .iter()
        .find(|document| document["kind"] == "Preference")
        .unwrap_or(&Value::Null);
    let policy = preference["credentialPluginPolicy"].as_str();
    let allowlist = preference["credentialPluginAllowlist"].as_array();
    let path = path.display();
    let is_allowed = match (policy.unwrap_or_default(), allowlist) {
        ("" | "AllowAll", None) => true,
        ("DenyAll", None) => false,
        ("Allowlist", Some(allowlist)) => is_listed(program, allowlist),
        _ => bail!(advised(
            format!("{path}: its rule on credential plugins cannot be used"),
            "set credentialPluginPolicy to AllowAll, to DenyAll, \
             or to Allowlist beside a credentialPluginAllowlist"
        )),
    };
    ensure!(
        is_allowed,
        advised(
            format!("{path}: credentialPluginPolicy does not allow the plugin {program}"),
            "if you trust it, add it to credentialPluginAllowlist"
        )
    );
    Ok(())
}
