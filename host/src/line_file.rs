//! A private file of JSON Lines that several runs may append to at once: the audit log, or the receipts.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use crate::advice::advised;
use crate::private;
use crate::report::escape;

/// Such a file, open for appending.
pub struct LineFile {
    /// The one handle that locks, reads and writes. On Windows a lock keeps out all other handles.
    file: File,
    /// False for a pipe, a device, and a file that this user may only append to.
    is_readable: bool,
}

impl LineFile {
    /// Opens or creates the file that `flag` names.
    pub fn open(path: &Path, flag: &str) -> Result<Self> {
        let is_readable = !path.exists() || path.is_file() && File::open(path).is_ok();
        let opened = private::open(
            path,
            OpenOptions::new()
                .read(is_readable)
                .append(true)
                .create(true),
        );
        let file = opened.map_err(|error| {
            advised(
                format!("{}: {error}", path.display()),
                format!("give {flag} a file that can be written"),
            )
        })?;
        Ok(Self { file, is_readable })
    }

    /// Appends a line in one unbuffered write, which survives a kill and does not mix with another
    /// run's.
    pub fn append(&mut self, line: &str) -> std::io::Result<()> {
        // Under the lock, a last line without a newline was torn by a full disk. It cannot be one
        // that another run is still writing.
        let is_locked = self.is_readable && self.file.lock().is_ok();
        let mut last = [b'\n'];
        if self.is_readable {
            self.file
                .seek(SeekFrom::End(-1))
                .and_then(|_| self.file.read_exact(&mut last))
                .ok();
        }
        let start = if last == [b'\n'] { "" } else { "\n" };
        let line = escape::document(line);
        let written = self.file.write_all(format!("{start}{line}\n").as_bytes());
        if is_locked {
            // The line is written whatever this says, and Wine reports a failure after it has unlocked.
            self.file.unlock().ok();
        }
        written
    }
}
