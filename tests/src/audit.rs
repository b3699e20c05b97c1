//! The API server's audit log, by user. It grows large, so each line is read only once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;

/// The lines of the log that have been read so far.
#[derive(Default)]
pub struct AuditLog {
    bytes_read: u64,
    by_user: HashMap<String, Vec<String>>,
}

impl AuditLog {
    /// Reads what has been added to the file, and returns all the lines of this user's requests.
    pub fn lines_of(&mut self, path: &Path, user: &str) -> Result<&[String]> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut added = Vec::new();
        file.read_to_end(&mut added)?;
        for line in String::from_utf8_lossy(&added).split_inclusive('\n') {
            // The server may be in the middle of the last line.
            if !line.ends_with('\n') {
                break;
            }
            self.bytes_read += line.len() as u64;
            if let Some((_, rest)) = line.split_once("\"user\":{\"username\":\"")
                && let Some((name, _)) = rest.split_once('"')
            {
                let lines = self.by_user.entry(name.into()).or_default();
                lines.push(line.into());
            }
        }
        Ok(self.by_user.entry(user.into()).or_default())
    }
}
