//! `--receipt`: one line of JSON for each run, which says who applied which bytes under which policy, and
//! how that ended. It holds no credential and no content.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::cluster::Actor;
use crate::line_file::LineFile;
use crate::report::Ending;

const FORMAT_VERSION: u32 = 1;

/// The command and the flags as they were given, without any credential.
#[derive(Clone, Default, Serialize)]
pub struct CommandLine {
    /// Such as `apply`.
    pub command: String,
    /// Such as `--applyset=shop`.
    pub flags: Vec<String>,
}

/// A file or a download, and the sum of its bytes.
#[derive(Serialize)]
struct Summed {
    name: String,
    sha256: String,
}

/// What becomes known during the run.
#[derive(Default, Serialize)]
struct Facts {
    server: String,
    #[serde(flatten)]
    actor: Actor,
    inputs: Vec<Summed>,
    policies: Vec<Summed>,
    digest: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    version: u32,
    time: jiff::Timestamp,
    plugin_version: &'static str,
    guest_sha256: &'a str,
    #[serde(flatten)]
    command_line: &'a CommandLine,
    #[serde(flatten)]
    facts: &'a Facts,
    #[serde(flatten)]
    ending: &'a Ending,
}

/// Collects the receipt of one run. Without `--receipt` it keeps nothing.
#[derive(Default)]
pub struct Receipt {
    file: Option<Mutex<LineFile>>,
    command_line: CommandLine,
    facts: Mutex<Facts>,
}

/// The SHA-256 sum of the bytes, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Receipt {
    /// Opens the file for appending, so that a run which can leave no receipt does not start.
    pub fn open(path: Option<&Path>, command_line: CommandLine) -> Result<Self> {
        let file = path
            .map(|path| LineFile::open(path, "--receipt"))
            .transpose()?;
        Ok(Self {
            file: file.map(Mutex::new),
            command_line,
            facts: Mutex::default(),
        })
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn summed(&self, name: &str, bytes: &[u8]) -> Option<Summed> {
        self.file.as_ref().map(|_| Summed {
            name: name.into(),
            sha256: sha256(bytes),
        })
    }

    /// Records the server, and in whose name it is reached.
    pub fn note_cluster(&self, server: &str, actor: &Actor) {
        let mut facts = self.facts();
        facts.server = server.into();
        facts.actor = actor.clone();
    }

    /// Records a source that the guest is given.
    pub fn note_input(&self, name: &str, bytes: &[u8]) {
        self.facts().inputs.extend(self.summed(name, bytes));
    }

    /// Records a policy file in force.
    pub fn note_policy(&self, name: &str, bytes: &[u8]) {
        self.facts().policies.extend(self.summed(name, bytes));
    }

    /// Records the digest of the run's plan. The first counts, so the guest cannot replace the host's.
    pub fn note_digest(&self, digest: String) {
        self.facts().digest.get_or_insert(digest);
    }

    /// Appends the line.
    pub fn write(&self, guest_sha256: &str, ending: &Ending) -> std::io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let line = serde_json::to_string(&Line {
            version: FORMAT_VERSION,
            time: jiff::Timestamp::now(),
            plugin_version: env!("CARGO_PKG_VERSION"),
            guest_sha256,
            command_line: &self.command_line,
            facts: &self.facts(),
            ending,
        })?;
        file.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .append(&line)
    }
}
