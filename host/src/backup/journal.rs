//! Records what a backup has saved, and which objects were written since. A later run of the same
//! command resumes from this record.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use sha2::{Digest, Sha256};

use crate::boundary::{Access, Occasion, Saved};

/// The first eight bytes of a SHA-256 sum. Short hashes keep the memory for an object small.
type Hash = u64;

fn hash(parts: &[&str]) -> Hash {
    Sha256::digest(parts.join("\0"))[..8]
        .iter()
        .fold(0, |hash, byte| hash << 8 | Hash::from(*byte))
}

fn key(object: &Access) -> Hash {
    hash(&[
        &object.group,
        &object.resource,
        object.namespace.as_deref().unwrap_or_default(),
        object.name.as_deref().unwrap_or_default(),
    ])
}

/// What the journal says about one object.
#[derive(Default, Clone, Copy)]
struct ObjectRecord {
    /// The UID of the saved object, or 0 if none was saved.
    uid: Hash,
    /// The content of the copy that a restore uses.
    restore_content: Hash,
    /// The content of the last copy that was saved beside that one.
    later_content: Hash,
    /// How many writes were sent and not refused.
    writes: i32,
}

/// The part that a saved copy plays in a restore.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CopyKind {
    /// A restore uses the newest copy of this kind.
    Restore,
    /// A copy of an object that has both our change and someone else's. A restore still uses the
    /// first copy.
    Later,
}

/// The journal's file, and what its lines say about each object.
pub struct Journal {
    file: File,
    records: HashMap<Hash, ObjectRecord>,
}

impl Journal {
    /// Replays the lines of a file that is open for reading and appending.
    pub fn read(mut file: File) -> io::Result<Self> {
        let mut records = HashMap::new();
        for line in BufReader::new(&file).lines() {
            replay(&mut records, &line?);
        }
        // A kill may have torn the last line.
        file.write_all(b"\n")?;
        Ok(Self { file, records })
    }

    fn record_of(&self, object: &Access) -> ObjectRecord {
        self.records.get(&key(object)).copied().unwrap_or_default()
    }

    /// Decides as which kind this copy is saved. Returns `None` if it need not be saved.
    pub fn copy_kind(&self, copy: &Saved, occasion: Occasion) -> Option<CopyKind> {
        let record = self.record_of(&copy.object);
        let content = hash(&[&copy.fingerprint]);
        if record.restore_content == content {
            return None;
        }
        let was_saved = record.uid != 0;
        let was_written =
            record.writes > 0 || (was_saved && self.record_of(&copy.shaped_by).writes > 0);
        if !was_written {
            return Some(CopyKind::Restore);
        }
        if occasion == Occasion::LikelyNoChange {
            return None;
        }
        let was_recreated = was_saved && record.uid != hash(&[&copy.uid]);
        if was_recreated {
            return Some(CopyKind::Restore);
        }
        if record.later_content == content {
            return None;
        }
        Some(CopyKind::Later)
    }

    /// Records that these copies are on disk, and syncs the journal.
    pub fn record_saved(&mut self, copies: &[&Saved], kind: CopyKind) -> io::Result<()> {
        let word = match kind {
            CopyKind::Restore => "saved",
            CopyKind::Later => "aside",
        };
        let mut lines = String::new();
        for copy in copies {
            let key = key(&copy.object);
            let uid = hash(&[&copy.uid]);
            let content = hash(&[&copy.fingerprint]);
            lines += &format!("{word} {key:x} {uid:x} {content:x} .\n");
        }
        self.append(&lines)?;
        self.file.sync_data()
    }

    /// Records that a write is about to be sent, or that the server refused one.
    pub fn record_write(&mut self, object: &Access, was_refused: bool) -> io::Result<()> {
        let word = if was_refused { "refused" } else { "sent" };
        self.append(&format!("{word} {:x} 0 0 .\n", key(object)))
    }

    fn append(&mut self, lines: &str) -> io::Result<()> {
        self.file.write_all(lines.as_bytes())?;
        for line in lines.lines() {
            replay(&mut self.records, line);
        }
        Ok(())
    }
}

/// Applies one line of the journal to the records. A torn line lacks its final dot, and is ignored.
fn replay(records: &mut HashMap<Hash, ObjectRecord>, line: &str) {
    let [word, key, uid, content, "."] = Vec::from_iter(line.split(' '))[..] else {
        return;
    };
    let [key, uid, content] =
        [key, uid, content].map(|text| Hash::from_str_radix(text, 16).unwrap_or_default());
    let record = records.entry(key).or_default();
    match word {
        "saved" => {
            *record = ObjectRecord {
                uid,
                restore_content: content,
                later_content: 0,
                writes: 0,
            }
        }
        "aside" => record.later_content = content,
        "sent" => record.writes += 1,
        _ => record.writes -= 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str) -> Access {
        let (group, resource, name) = (String::new(), "things".into(), Some(name.into()));
        Access {
            verbs: Vec::new(),
            group,
            resource,
            subresource: None,
            namespace: None,
            name,
            dry_run: false,
        }
    }

    fn copy(uid: &str, content: &str) -> Saved {
        let (uid, fingerprint) = (uid.into(), content.into());
        Saved {
            object: object("a"),
            shaped_by: object("shape"),
            uid,
            fingerprint,
            yaml: String::new(),
        }
    }

    /// A journal that has seen these events, read anew from its file as a second run would.
    fn after(events: &[&str]) -> Journal {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open =
            || Journal::read(File::options().read(true).append(true).open(&file).unwrap()).unwrap();
        let mut journal = open();
        for event in events {
            match *event {
                "saved" => journal.record_saved(&[&copy("1", "first")], CopyKind::Restore),
                "aside" => journal.record_saved(&[&copy("1", "second")], CopyKind::Later),
                "sent" => journal.record_write(&object("a"), false),
                "refused" => journal.record_write(&object("a"), true),
                "shaped" => journal.record_write(&object("shape"), false),
                torn => journal.file.write_all(torn.as_bytes()),
            }
            .unwrap();
        }
        open()
    }

    #[test]
    fn a_second_run_keeps_the_copy_from_before_the_first_write() {
        use Occasion::{Change, LikelyNoChange};
        for (events, uid, content, occasion, expected) in [
            (&[][..], "1", "first", Change, Some(CopyKind::Restore)),
            (&["saved"], "1", "first", Change, None),
            (&["saved"], "1", "second", Change, Some(CopyKind::Restore)),
            (
                &["saved", "sent"],
                "1",
                "second",
                Change,
                Some(CopyKind::Later),
            ),
            (&["saved", "sent"], "1", "second", LikelyNoChange, None),
            (&["saved", "sent", "aside"], "1", "second", Change, None),
            (
                &["saved", "sent", "refused"],
                "1",
                "second",
                Change,
                Some(CopyKind::Restore),
            ),
            (
                &["saved", "sent"],
                "2",
                "second",
                Change,
                Some(CopyKind::Restore),
            ),
            (
                &["saved", "shaped"],
                "1",
                "second",
                Change,
                Some(CopyKind::Later),
            ),
            (&["shaped"], "1", "first", Change, Some(CopyKind::Restore)),
            (
                &["saved", "sent 12"],
                "1",
                "second",
                Change,
                Some(CopyKind::Restore),
            ),
        ] {
            assert_eq!(
                after(events).copy_kind(&copy(uid, content), occasion),
                expected,
                "{events:?} {uid} {content}"
            );
        }
    }
}
