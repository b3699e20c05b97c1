//! A private file of JSON Lines that several runs may append to at once: the audit log, or the receipts.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use crate::advice::advised;
use crate::report::escape;

/// Such a file, open for appending.
pub struct LineFile {
    writer: File,
    /// Reads the last byte. A pipe, a device and a file that this user may only
    /// append to have no reader.
    reader: Option<File>,
}

impl LineFile {
    /// Opens or creates the file that `flag` names.
    pub fn open(path: &Path, flag: &str) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.append(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let writer = options.open(path).map_err(|error| {
            advised(
                format!("{}: {error}", path.display()),
                format!("give {flag} a file that can be written"),
            )
        })?;
        let reader = if path.is_file() {
            File::open(path).ok()
        } else {
            None
        };
        Ok(Self { writer, reader })
    }

    /// Appends a line in one unbuffered write, which survives a kill and does not mix with another
    /// run's.
    pub fn append(&mut self, line: &str) -> std::io::Result<()> {
        // Under the lock, a last line without a newline was torn by a full disk. It cannot be one
        // that another run is still writing.
        let is_locked = self.reader.is_some() && self.writer.lock().is_ok();
        let mut last = [b'\n'];
        if let Some(reader) = &mut self.reader {
            reader
                .seek(SeekFrom::End(-1))
                .and_then(|_| reader.read_exact(&mut last))
                .ok();
        }
        let start = if last == [b'\n'] { "" } else { "\n" };
        let line = escape::document(line);
        let written = self.writer.write_all(format!("{start}{line}\n").as_bytes());
        if is_locked {
            written.and(self.writer.unlock())
        } else {
            written
        }
    }
}
