//! `--backup`: the folder, and the files in it. The guest gives only their text.

mod journal;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use self::journal::{Journal, Shelf};
use crate::boundary::{Access, Occasion, Problem, Saved, Severity};
use crate::policy::Limits;

/// `-f` passes over files with these endings.
const RECORD: &str = "backup.record";
const JOURNAL: &str = "backup.journal";
const PARTIAL: &str = "backup.partial";
const FORMAT_VERSION: u32 = 1;

pub struct Backup {
    folder: PathBuf,
    /// What it is for, but for the input.
    purpose: Value,
    limits: Limits,
    open: Mutex<Option<Open>>,
}

struct Open {
    journal: Journal,
    files: u64,
    bytes: u64,
    /// The highest number that a file's name begins with.
    last: u64,
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).clone()
}

/// Windows cannot open a folder, and needs no such step.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}

impl Backup {
    pub fn new(folder: PathBuf, cluster: &str, command: Value, limits: Limits) -> Self {
        Self {
            folder,
            purpose: json!({"version": FORMAT_VERSION, "cluster": cluster, "command": command}),
            limits,
            open: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn problem(&self, severity: Severity, cause: impl std::fmt::Display, hint: &str) -> Problem {
        let cause = Some(format!("the backup in {}: {cause}", self.folder.display()));
        Problem {
            cause,
            hint: Some(hint.into()),
            ..Problem::new(severity, "cannot keep a backup")
        }
    }

    pub fn open(&self, input_sha256: &str) -> Result<(), Problem> {
        let mut state = self.state();
        if state.is_none() {
            let mut purpose = self.purpose.clone();
            purpose["inputSha256"] = input_sha256.into();
            let hint = "give --backup a new or empty folder that can be written";
            *state = Some(
                self.enter(&purpose)
                    .map_err(|error| self.problem(Severity::BadInput, error, hint))?,
            );
        }
        Ok(())
    }

    fn enter(&self, purpose: &Value) -> io::Result<Open> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)?;
        let entries = fs::read_dir(&self.folder)?.collect::<io::Result<Vec<_>>>()?;
        let copies: Vec<_> = entries
            .iter()
            .filter(|entry| {
                ![RECORD, JOURNAL, PARTIAL]
                    .iter()
                    .any(|own| entry.file_name() == *own)
            })
            .collect();
        let recorded = match fs::read(self.folder.join(RECORD)) {
            Err(error) if error.kind() == ErrorKind::NotFound && copies.is_empty() => None,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(io::Error::other("the folder holds other files"));
            }
            bytes => Some(serde_json::from_slice::<Value>(&bytes?)?),
        };
        let parts = [
            ("version", "release"),
            ("cluster", "cluster"),
            ("command", "command"),
            ("inputSha256", "input"),
        ];
        if let Some((_, part)) = parts.iter().find(|(key, _)| {
            recorded
                .as_ref()
                .is_some_and(|recorded| recorded[key] != purpose[key])
        }) {
            return Err(io::Error::other(format!(
                "it is from a run with another {part}"
            )));
        }
        let journal = private()
            .read(true)
            .append(true)
            .create(true)
            .open(self.folder.join(JOURNAL))?;
        journal
            .try_lock()
            .map_err(|_| io::Error::other("another run is using it"))?;
        if recorded.is_none() {
            self.write(RECORD, &format!("{purpose:#}\n"))?;
            // A folder that may be entered and not read cannot be synced.
            sync_folder(&self.folder.join("..")).ok();
        }
        let number =
            |entry: &&fs::DirEntry| entry.file_name().to_str()?.split('-').next()?.parse().ok();
        let bytes = copies
            .iter()
            .map(|entry| Ok(entry.metadata()?.len()))
            .sum::<io::Result<u64>>()?;
        Ok(Open {
            journal: Journal::read(journal)?,
            files: copies.len() as u64,
            bytes,
            last: copies.iter().filter_map(number).max().unwrap_or(0),
        })
    }

    /// The file appears whole or not at all. Under the journal's lock, its name is new.
    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let partial = self.folder.join(PARTIAL);
        fs::remove_file(&partial).ok();
        let mut file = private().create_new(true).open(&partial)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(partial, self.folder.join(name))?;
        sync_folder(&self.folder)
    }

    pub fn save(&self, copies: &[Saved], occasion: Occasion) -> Result<(), Problem> {
        let unsaved = |error: io::Error| {
            self.problem(
                Severity::Refusal,
                error,
                "make room or mend that, and run the command again",
            )
        };
        let mut state = self.state();
        let open = state
            .as_mut()
            .ok_or_else(|| unsaved(io::Error::other("it is not open")))?;
        for (shelf, ending) in [(Shelf::Restored, "yaml"), (Shelf::Aside, "yaml.later")] {
            let copies: Vec<_> = copies
                .iter()
                .filter(|copy| open.journal.shelf(copy, occasion) == Some(shelf))
                .collect();
            let Some(Saved { object, .. }) = copies.first() else {
                continue;
            };
            let text: String = copies.iter().map(|copy| copy.yaml.as_str()).collect();
            let totals = [
                ("backupFiles", open.files + 1, self.limits.backup_files),
                (
                    "backupSize",
                    open.bytes + text.len() as u64,
                    self.limits.backup_size,
                ),
            ];
            if let Some((name, _, limit)) =
                totals.into_iter().find(|(_, total, limit)| total > limit)
            {
                let cause = format!("it would pass limits.{name} in policy, which is {limit}");
                return Err(self.problem(
                    Severity::Refusal,
                    cause,
                    "raise the limit, or change fewer objects at a time",
                ));
            }
            let names = [
                Some(&object.resource),
                object.namespace.as_ref(),
                object.name.as_ref(),
            ]
            .into_iter()
            .flatten();
            let about = Vec::from_iter(
                names
                    .take(if copies.len() == 1 { 3 } else { 1 })
                    .map(String::as_str),
            )
            .join("-");
            let about: String = about
                .chars()
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
                .take(100)
                .collect();
            (open.files, open.bytes, open.last) = (
                open.files + 1,
                open.bytes + text.len() as u64,
                open.last + 1,
            );
            self.write(&format!("{:07}-{about}.{ending}", open.last), &text)
                .and_then(|()| open.journal.saved(&copies, shelf))
                .map_err(unsaved)?;
        }
        Ok(())
    }

    /// Notes a write before it is sent, and again if the server refuses it. None is sent while the folder is not open.
    pub fn note_write(&self, object: &Access, was_refused: bool) -> Result<(), Problem> {
        let noted = self
            .state()
            .as_mut()
            .map_or(Err(io::Error::other("it is not open")), |open| {
                open.journal.sent(object, was_refused)
            });
        noted.map_err(|error| {
            self.problem(
                Severity::Refusal,
                error,
                "make room or mend that, and run the command again",
            )
        })
    }
}
