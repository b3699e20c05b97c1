//! Finds and reads kubeconfig files. Only the entries in use must be sound.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::kubeconfig::given;
use crate::advice::advised;
use crate::cli::flags::Connection;

/// Relative to the file that holds them.
const PATHS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

pub struct Files {
    /// Each with its file. The first to define something wins.
    documents: Vec<(PathBuf, Value)>,
    /// Whether the user named them.
    pub are_named: bool,
}

impl Files {
    pub fn load(flags: &Connection) -> Result<Self> {
        let (named, listed) = (
            given(&flags.kubeconfig),
            env::var_os("KUBECONFIG").filter(|list| !list.is_empty()),
        );
        let mut paths: Vec<PathBuf> = match (&named, &listed) {
            (Some(path), _) => vec![path.into()],
            (None, Some(list)) => env::split_paths(list).collect(),
            (None, None) => kube_folder()
                .map(|folder| folder.join("config"))
                .into_iter()
                .collect(),
        };
        paths.retain(|path| named.is_some() || path.exists());
        if let (Some(list), true, None) = (&listed, paths.is_empty(), given(&flags.server)) {
            bail!(advised(
                format!("no file in KUBECONFIG exists: {}", list.display()),
                "correct the variable, or use --kubeconfig"
            ));
        }
        let mut documents = Vec::new();
        for path in paths {
            documents.extend(
                read(&path)?
                    .into_iter()
                    .map(|document| (path.clone(), document)),
            );
        }
        Ok(Self {
            documents,
            are_named: named.is_some() || listed.is_some(),
        })
    }

    pub fn current_context(&self) -> Option<String> {
        self.documents
            .iter()
            .map(|(_, document)| name(&document["current-context"]))
            .find(|name| !name.is_empty())
    }

    /// `what` is `context`, `cluster` or `user`.
    pub fn entries(&self, what: &str) -> impl Iterator<Item = (&Path, &Value)> {
        self.documents.iter().flat_map(move |(path, document)| {
            document[format!("{what}s")]
                .as_array()
                .into_iter()
                .flatten()
                .map(move |entry| (path.as_path(), entry))
        })
    }

    pub fn find<T: DeserializeOwned>(&self, what: &str, wanted: &str) -> Result<T> {
        let Some((path, entry)) = self
            .entries(what)
            .find(|(_, entry)| name(&entry["name"]) == wanted)
        else {
            bail!(advised(
                format!("it has no {what} \"{wanted}\""),
                format!("list them with: kubectl config get-{what}s")
            ));
        };
        let mut body = entry[what].as_object().cloned().unwrap_or_default();
        tidy(&mut body, path.parent().unwrap_or(path));
        if what == "context" {
            body.entry("cluster").or_insert("".into());
        }
        // As YAML, a number may stand for a string.
        serde_saphyr::from_str(&Value::from(body).to_string()).map_err(|_| {
            advised(
                format!(
                    "{}: the {what} \"{wanted}\" has a field of the wrong type",
                    path.display()
                ),
                "check the file",
            )
        })
    }
}

fn name(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Drops what means nothing to kubectl, and anchors paths.
fn tidy(body: &mut Map<String, Value>, folder: &Path) {
    body.retain(|_, value| !value.is_null() && value != "");
    let anchor = |path: &mut Value| *path = folder.join(name(path)).to_string_lossy().into();
    for (key, value) in body {
        match (key.as_str(), value) {
            ("extensions", Value::Array(all)) => {
                all.retain(|one| one["name"].is_string() && !one["extension"].is_null())
            }
            ("exec" | "auth-provider", Value::Object(inner)) => tidy(inner, folder),
            // A bare name is looked up in PATH.
            ("command", path) if name(path).contains(std::path::is_separator) => anchor(path),
            (key, path) if PATHS.contains(&key) => anchor(path),
            _ => {}
        }
    }
}

/// The documents of one of kubectl's own files.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    // The parser goes on to quote the file, credentials and all.
    let fault = |cause: String| {
        advised(
            format!(
                "{}: {}",
                path.display(),
                cause.lines().next().unwrap_or_default()
            ),
            "check the path and the file",
        )
    };
    let bytes = fs::read(path).map_err(|error| fault(error.to_string()))?;
    let options = serde_saphyr::options! { strict_booleans: true, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&encoding_rs::UTF_8.decode(&bytes).0, options)
            .map_err(|error| fault(error.to_string()))?;
    if documents
        .iter()
        .any(|document| !document.is_object() && !document.is_null())
    {
        return Err(fault("it is not a YAML map".into()));
    }
    Ok(documents)
}

pub fn kube_folder() -> Option<PathBuf> {
    let home = if cfg!(windows) {
        windows_home(|name| env::var_os(name))
    } else {
        env::home_dir()
    };
    home.map(|home| home.join(".kube"))
}

/// kubectl takes the first that has a kubeconfig, and only then prefers the profile to the home drive.
fn windows_home(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let set = |name| variable(name).filter(|value| !value.is_empty());
    let drive = set("HOMEDRIVE")
        .zip(set("HOMEPATH"))
        .map(|(drive, path)| OsString::from_iter([drive, path]));
    let [home, drive, profile] =
        [set("HOME"), drive, set("USERPROFILE")].map(|path| path.map(PathBuf::from));
    let configured = [&home, &drive, &profile]
        .into_iter()
        .flatten()
        .find(|path| path.join(".kube/config").exists());
    configured
        .or_else(|| {
            [&home, &profile, &drive]
                .into_iter()
                .flatten()
                .find(|path| path.exists())
        })
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_windows_home_is_the_first_with_a_kubeconfig() {
        let root = tempfile::tempdir().unwrap();
        let variable = |name: &str| match name {
            "HOMEDRIVE" => Some(root.path().into()),
            "HOMEPATH" => Some("/drive".into()),
            name => Some(root.path().join(name).into()),
        };
        for (made, expected) in [
            ("drive", "drive"),
            ("USERPROFILE", "USERPROFILE"),
            ("HOME", "HOME"),
            ("USERPROFILE/.kube/config", "USERPROFILE"),
            ("drive/.kube/config", "drive"),
            ("HOME/.kube/config", "HOME"),
        ] {
            fs::create_dir_all(root.path().join(made)).unwrap();
            assert_eq!(
                windows_home(variable),
                Some(root.path().join(expected)),
                "{made}"
            );
        }
    }
}
