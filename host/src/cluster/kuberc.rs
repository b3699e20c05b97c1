//! The rule on credential plugins in kubectl's preferences file.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::config_files;
use crate::advice::advised;

pub fn allows(program: &str) -> Result<()> {
    let path = match env::var_os("KUBERC").filter(|path| !path.is_empty()) {
        _ if env::var("KUBECTL_KUBERC").is_ok_and(|on| on.eq_ignore_ascii_case("false")) => None,
        Some(path) => (path != "off").then(|| PathBuf::from(path)),
        None => config_files::kube_folder()
            .map(|folder| folder.join("kuberc"))
            .filter(|path| path.exists()),
    };
    let Some(path) = path else { return Ok(()) };
    let documents = config_files::read(&path)?;
    let preference = documents
        .iter()
        .find(|document| document["kind"] == "Preference")
        .unwrap_or(&Value::Null);
    let (policy, list) = (
        &preference["credentialPluginPolicy"],
        preference["credentialPluginAllowlist"].as_array(),
    );
    let is_allowed = match (policy.as_str().unwrap_or_default(), list) {
        ("" | "AllowAll", None) => true,
        ("DenyAll", None) => false,
        ("Allowlist", Some(list)) => {
            let found = which::which(program).ok();
            let mut names = list
                .iter()
                .filter_map(|entry| entry["command"].as_str().or(entry["name"].as_str()));
            names.any(|name| name == program || found.is_some() && which::which(name).ok() == found)
        }
        _ => bail!(advised(
            format!(
                "{}: its rule on credential plugins cannot be used",
                path.display()
            ),
            "set credentialPluginPolicy to AllowAll, to DenyAll, or to Allowlist beside a credentialPluginAllowlist"
        )),
    };
    ensure!(
        is_allowed,
        advised(
            format!(
                "{}: credentialPluginPolicy does not allow the plugin {program}",
                path.display()
            ),
            "if you trust it, add it to credentialPluginAllowlist"
        )
    );
    Ok(())
}
