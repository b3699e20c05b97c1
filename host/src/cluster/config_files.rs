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

/// The keys whose values are paths, relative to the file that holds them.
const PATHS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

/// The kubeconfig files in force, as untyped documents.
pub struct Files {
    /// Each document with its file. The first to define something wins.
    documents: Vec<(PathBuf, Value)>,
    /// Whether the user named the files, with `--kubeconfig` or `$KUBECONFIG`.
    pub are_named: bool,
}

impl Files {
    /// Reads the file of `--kubeconfig`, or else those of `$KUBECONFIG`, or else `~/.kube/config`.
    pub fn load(flags: &Connection) -> Result<Self> {
        let named = given(&flags.kubeconfig);
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<PathBuf> = match (&named, &listed) {
            (Some(path), _) => vec![path.into()],
            (None, Some(list)) => env::split_paths(list).collect(),
            (None, None) => kube_folder()
                .map(|folder| folder.join("config"))
                .into_iter()
                .collect(),
        };
        paths.retain(|path| named.is_some() || path.exists());
        if let Some(list) = &listed
            && paths.is_empty()
            && given(&flags.server).is_none()
        {
            bail!(advised(
                format!("no file in KUBECONFIG exists: {}", list.display()),
                "correct the variable, or use --kubeconfig"
            ));
        }
        let mut documents = Vec::new();
        for path in paths {
            for document in read(&path)? {
                documents.push((path.clone(), document));
            }
        }
        Ok(Self {
            documents,
            are_named: named.is_some() || listed.is_some(),
        })
    }

    /// The first `current-context` that is not empty.
    pub fn current_context(&self) -> Option<String> {
        self.documents
            .iter()
            .map(|(_, document)| scalar_text(&document["current-context"]))
            .find(|name| !name.is_empty())
    }

    /// Lists the entries of one section, each with its file. `what` is `context`, `cluster` or
    /// `user`.
    pub fn entries(&self, what: &str) -> impl Iterator<Item = (&Path, &Value)> {
        self.documents.iter().flat_map(move |(path, document)| {
            document[format!("{what}s")]
                .as_array()
                .into_iter()
                .flatten()
                .map(move |entry| (path.as_path(), entry))
        })
    }

    /// Parses the first context, cluster or user with this name.
    pub fn find<T: DeserializeOwned>(&self, what: &str, wanted: &str) -> Result<T> {
        let Some((path, entry)) = self
            .entries(what)
            .find(|(_, entry)| scalar_text(&entry["name"]) == wanted)
        else {
            bail!(advised(
                format!("it has no {what} \"{wanted}\""),
                format!("list them with: kubectl config get-{what}s")
            ));
        };
        let mut body = entry[what].as_object().cloned().unwrap_or_default();
        normalise(&mut body, path.parent().unwrap_or(path));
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

/// A value as text, since YAML may have read a name as a number. Null is empty.
fn scalar_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Drops the empty values that kubectl ignores, and resolves relative paths against `folder`.
fn normalise(body: &mut Map<String, Value>, folder: &Path) {
    body.retain(|_, value| !value.is_null() && value != "");
    let resolve =
        |path: &mut Value| *path = folder.join(scalar_text(path)).to_string_lossy().into();
    for (key, value) in body {
        match (key.as_str(), value) {
            ("extensions", Value::Array(extensions)) => {
                extensions
                    .retain(|entry| entry["name"].is_string() && !entry["extension"].is_null());
            }
            ("exec" | "auth-provider", Value::Object(inner)) => normalise(inner, folder),
            // A bare name is looked up in PATH.
            ("command", path) if scalar_text(path).contains(std::path::is_separator) => {
                resolve(path)
            }
            (key, path) if PATHS.contains(&key) => resolve(path),
            _ => {}
        }
    }
}

/// Parses the YAML documents of a kubeconfig or a kuberc.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    // Only the first line is kept, since the parser goes on to quote the file and its credentials.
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
    let options = serde_saphyr::options! {
        strict_booleans: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins
    };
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

/// The `.kube` folder in the home that kubectl would use.
pub fn kube_folder() -> Option<PathBuf> {
    let home = if cfg!(windows) {
        windows_home(|name| env::var_os(name))
    } else {
        env::home_dir()
    };
    home.map(|home| home.join(".kube"))
}

/// Chooses among Windows' home folders as kubectl does. The first that has a kubeconfig wins. If
/// none has, the profile is preferred to the home drive.
fn windows_home(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let set = |name| variable(name).filter(|value| !value.is_empty());
    let drive = set("HOMEDRIVE")
        .zip(set("HOMEPATH"))
        .map(|(drive, path)| OsString::from_iter([drive, path]));
    let [home, drive, profile] =
        [set("HOME"), drive, set("USERPROFILE")].map(|path| path.map(PathBuf::from));
    for path in [&home, &drive, &profile].into_iter().flatten() {
        if path.join(".kube/config").exists() {
            return Some(path.clone());
        }
    }
    [home, profile, drive]
        .into_iter()
        .flatten()
        .find(|path| path.exists())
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
