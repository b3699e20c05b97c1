//! The folder of `--backup`, and the files in it. The guest supplies only their text.

mod journal;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use self::journal::{CopyKind, Journal};
use crate::boundary::{Access, Occasion, Problem, Saved, Severity};
use crate::policy::Limits;
use crate::private;

// The backup's own files. `-f` ignores files with these endings.
const RECORD: &str = "backup.record";
const JOURNAL: &str = "backup.journal";
const PARTIAL: &str = "backup.partial";
const FORMAT_VERSION: u32 = 1;

/// A folder in which objects are saved before they are changed or deleted.
pub struct Backup {
    folder: PathBuf,
    /// The cluster and the command that the backup is for. The input's checksum is added later.
    purpose: Value,
    limits: Limits,
    state: Mutex<Option<OpenFolder>>,
}

/// The state of a backup whose journal this run has locked.
struct OpenFolder {
    journal: Journal,
    files: u64,
    bytes: u64,
    /// The highest number that a file's name begins with.
    last_number: u64,
}

/// Flushes a folder's entries to disk. Windows cannot open a folder, and needs no such step.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}

impl Backup {
    /// Describes a backup. Nothing is read or created until [`Self::open`].
    pub fn new(folder: PathBuf, cluster: &str, command: Value, limits: Limits) -> Self {
        Self {
            folder,
            purpose: json!({"version": FORMAT_VERSION, "cluster": cluster, "command": command}),
            limits,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<OpenFolder>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn problem(&self, severity: Severity, cause: impl std::fmt::Display, hint: &str) -> Problem {
        let cause = Some(format!("the backup in {}: {cause}", self.folder.display()));
        Problem {
            cause,
            hint: Some(hint.into()),
            ..Problem::new(severity, "cannot keep a backup")
        }
    }

    /// Creates the folder, or resumes the backup of the same command and input that it holds. A
    /// second call does nothing.
    pub fn open(&self, input_sha256: &str) -> Result<(), Problem> {
        let mut state = self.state();
        if state.is_some() {
            return Ok(());
        }
        let mut purpose = self.purpose.clone();
        purpose["inputSha256"] = input_sha256.into();
        let hint = "give --backup a new or empty folder that can be written";
        let opened = self
            .open_folder(&purpose)
            .map_err(|error| self.problem(Severity::BadInput, error, hint))?;
        *state = Some(opened);
        Ok(())
    }

    fn open_folder(&self, purpose: &Value) -> io::Result<OpenFolder> {
        private::create_folder(&self.folder)?;

        let copies = self.list_copies()?;
        let recorded = self.read_record()?;
        match &recorded {
            Some(recorded) => check_same_purpose(recorded, purpose)?,
            None if copies.is_empty() => {}
            None => return Err(io::Error::other("the folder holds other files")),
        }
        let journal = private::open(
            &self.folder.join(JOURNAL),
            OpenOptions::new().read(true).append(true).create(true),
        )?;
        journal
            .try_lock()
            .map_err(|_| io::Error::other("another run is using it"))?;
        if recorded.is_none() {
            self.write(RECORD, &format!("{purpose:#}\n"))?;
            // A folder that may be entered and not read cannot be synced.
            sync_folder(&self.folder.join("..")).ok();
        }
        let mut bytes = 0;
        for copy in &copies {
            bytes += copy.metadata()?.len();
        }
        Ok(OpenFolder {
            journal: Journal::read(journal)?,
            files: copies.len() as u64,
            bytes,
            last_number: copies.iter().filter_map(leading_number).max().unwrap_or(0),
        })
    }

    /// Lists everything in the folder but the backup's own files.
    fn list_copies(&self) -> io::Result<Vec<fs::DirEntry>> {
        let mut copies = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if !matches!(entry.file_name().to_str(), Some(RECORD | JOURNAL | PARTIAL)) {
                copies.push(entry);
            }
        }
        Ok(copies)
    }

    /// Reads what an earlier run made this backup for, if there was one.
    fn read_record(&self) -> io::Result<Option<Value>> {
        match fs::read(self.folder.join(RECORD)) {
            Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Writes a file so that it appears whole or not at all. The journal's lock ensures that no
    /// other run has taken its name.
    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let partial = self.folder.join(PARTIAL);
        fs::remove_file(&partial).ok();
        let mut file = private::open(&partial, OpenOptions::new().write(true).create_new(true))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(partial, self.folder.join(name))?;
        sync_folder(&self.folder)
    }

    /// Saves those of the copies that the backup still lacks, in one file for each kind of copy.
    pub fn save(&self, copies: &[Saved], occasion: Occasion) -> Result<(), Problem> {
        let mut state = self.state();
        let Some(open) = state.as_mut() else {
            return Err(self.cannot_write("it is not open"));
        };
        for (kind, ending) in [(CopyKind::Restore, "yaml"), (CopyKind::Later, "yaml.later")] {
            let copies: Vec<_> = copies
                .iter()
                .filter(|copy| open.journal.copy_kind(copy, occasion) == Some(kind))
                .collect();
            if copies.is_empty() {
                continue;
            }
            let text: String = copies.iter().map(|copy| copy.yaml.as_str()).collect();
            let size = text.len() as u64;
            self.check_limit("backupFiles", open.files + 1, self.limits.backup_files)?;
            self.check_limit("backupSize", open.bytes + size, self.limits.backup_size)?;
            open.files += 1;
            open.bytes += size;
            open.last_number += 1;
            let name = format!("{:07}-{}.{ending}", open.last_number, file_label(&copies));
            self.write(&name, &text)
                .map_err(|error| self.cannot_write(error))?;
            open.journal
                .record_saved(&copies, kind)
                .map_err(|error| self.cannot_write(error))?;
        }
        Ok(())
    }

    fn check_limit(&self, name: &str, total: u64, limit: u64) -> Result<(), Problem> {
        if total <= limit {
            return Ok(());
        }
        let cause = format!("it would pass limits.{name} in policy, which is {limit}");
        let hint = "raise the limit, or change fewer objects at a time";
        Err(self.problem(Severity::Refusal, cause, hint))
    }

    /// Records a write in the journal before it is sent, and again if the server refuses it. This
    /// fails while the folder is not open, so no write is sent until then.
    pub fn note_write(&self, object: &Access, was_refused: bool) -> Result<(), Problem> {
        let mut state = self.state();
        let Some(open) = state.as_mut() else {
            return Err(self.cannot_write("it is not open"));
        };
        open.journal
            .record_write(object, was_refused)
            .map_err(|error| self.cannot_write(error))
    }

    fn cannot_write(&self, cause: impl std::fmt::Display) -> Problem {
        let hint = "make room or mend that, and run the command again";
        self.problem(Severity::Refusal, cause, hint)
    }
}

/// Fails if the backup was begun by a run that differs from this one.
fn check_same_purpose(recorded: &Value, purpose: &Value) -> io::Result<()> {
    for (key, part) in [
        ("version", "release"),
        ("cluster", "cluster"),
        ("command", "command"),
        ("inputSha256", "input"),
    ] {
        if recorded[key] != purpose[key] {
            return Err(io::Error::other(format!(
                "it is from a run with another {part}"
            )));
        }
    }
    Ok(())
}

fn leading_number(entry: &fs::DirEntry) -> Option<u64> {
    entry.file_name().to_str()?.split('-').next()?.parse().ok()
}

/// The part of a file's name that says what it holds: the first copy's resource, and also its
/// namespace and name if it is the only copy. There must be at least one.
fn file_label(copies: &[&Saved]) -> String {
    let object = &copies[0].object;
    let mut parts = vec![object.resource.as_str()];
    if copies.len() == 1 {
        parts.extend(object.namespace.as_deref());
        parts.extend(object.name.as_deref());
    }
    parts
        .join("-")
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(100)
        .collect()
}
