//! What a backup has saved, and which objects were written since. A later run of the same command goes on from it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

use sha2::{Digest, Sha256};

use crate::boundary::{Access, Occasion, Saved};

/// Short hashes keep the memory for an object small.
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

#[derive(Default, Clone, Copy)]
struct Known {
    uid: Hash,
    /// Of the copy that a restore uses, and of the last one beside it.
    contents: [Hash; 2],
    /// How many writes were sent and not refused.
    writes: i32,
}

/// Where a copy goes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shelf {
    /// A restore uses the newest of these.
    Restored,
    /// The object has our change and someone else's. The way back is still the first copy.
    Aside,
}

pub struct Journal {
    file: File,
    known: HashMap<Hash, Known>,
}

impl Journal {
    pub fn read(mut file: File) -> io::Result<Self> {
        let mut known = HashMap::new();
        for line in BufReader::new(&file).lines() {
            note(&mut known, &line?);
        }
        // A kill may have torn the last line.
        file.write_all(b"\n")?;
        Ok(Self { file, known })
    }

    /// None if it need not be saved.
    pub fn shelf(&self, copy: &Saved, occasion: Occasion) -> Option<Shelf> {
        let known = |object| self.known.get(&key(object)).copied().unwrap_or_default();
        let (own, content) = (known(&copy.object), hash(&[&copy.fingerprint]));
        let was_saved = own.uid != 0;
        let is_written = own.writes > 0 || was_saved && known(&copy.shaped_by).writes > 0;
        match occasion {
            _ if own.contents[0] == content => None,
            Occasion::LikelyNoChange if is_written => None,
            _ if is_written && [0, hash(&[&copy.uid])].contains(&own.uid) => {
                (own.contents[1] != content).then_some(Shelf::Aside)
            }
            _ => Some(Shelf::Restored),
        }
    }

    pub fn saved(&mut self, copies: &[&Saved], shelf: Shelf) -> io::Result<()> {
        let word = if shelf == Shelf::Restored {
            "saved"
        } else {
            "aside"
        };
        let line = |copy: &&Saved| {
            format!(
                "{word} {:x} {:x} {:x} .\n",
                key(&copy.object),
                hash(&[&copy.uid]),
                hash(&[&copy.fingerprint])
            )
        };
        self.append(&copies.iter().map(line).collect::<String>())?;
        self.file.sync_data()
    }

    pub fn sent(&mut self, object: &Access, was_refused: bool) -> io::Result<()> {
        self.append(&format!(
            "{} {:x} 0 0 .\n",
            if was_refused { "refused" } else { "sent" },
            key(object)
        ))
    }

    fn append(&mut self, lines: &str) -> io::Result<()> {
        self.file.write_all(lines.as_bytes())?;
        lines.lines().for_each(|line| note(&mut self.known, line));
        Ok(())
    }
}

fn note(known: &mut HashMap<Hash, Known>, line: &str) {
    let [word, key, uid, content, "."] = Vec::from_iter(line.split(' '))[..] else {
        return;
    };
    let [key, uid, content] =
        [key, uid, content].map(|text| Hash::from_str_radix(text, 16).unwrap_or_default());
    let known = known.entry(key).or_default();
    match word {
        "saved" => {
            *known = Known {
                uid,
                contents: [content, 0],
                writes: 0,
            }
        }
        "aside" => known.contents[1] = content,
        "sent" => known.writes += 1,
        _ => known.writes -= 1,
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
                "saved" => journal.saved(&[&copy("1", "first")], Shelf::Restored),
                "aside" => journal.saved(&[&copy("1", "second")], Shelf::Aside),
                "sent" => journal.sent(&object("a"), false),
                "refused" => journal.sent(&object("a"), true),
                "shaped" => journal.sent(&object("shape"), false),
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
            (&[][..], "1", "first", Change, Some(Shelf::Restored)),
            (&["saved"], "1", "first", Change, None),
            (&["saved"], "1", "second", Change, Some(Shelf::Restored)),
            (
                &["saved", "sent"],
                "1",
                "second",
                Change,
                Some(Shelf::Aside),
            ),
            (&["saved", "sent"], "1", "second", LikelyNoChange, None),
            (&["saved", "sent", "aside"], "1", "second", Change, None),
            (
                &["saved", "sent", "refused"],
                "1",
                "second",
                Change,
                Some(Shelf::Restored),
            ),
            (
                &["saved", "sent"],
                "2",
                "second",
                Change,
                Some(Shelf::Restored),
            ),
            (
                &["saved", "shaped"],
                "1",
                "second",
                Change,
                Some(Shelf::Aside),
            ),
            (&["shaped"], "1", "first", Change, Some(Shelf::Restored)),
            (
                &["saved", "sent 12"],
                "1",
                "second",
                Change,
                Some(Shelf::Restored),
            ),
        ] {
            assert_eq!(
                after(events).shelf(&copy(uid, content), occasion),
                expected,
                "{events:?} {uid} {content}"
            );
        }
    }
}
