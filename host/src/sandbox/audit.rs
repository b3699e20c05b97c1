//! The audit log. No body, header or query ever reaches this module.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde::Serialize;

use crate::advice::advised;
use crate::boundary::{Access, Verb};
use crate::cluster::Actor;

const FORMAT_VERSION: u32 = 1;

/// What a request's lines have in common. A field that does not apply is empty.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub server: String,
    pub verb: &'static str,
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub dry_run: bool,
    /// For what is not a resource: discovery, a download, a kustomization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Subject {
    pub fn of(server: &str, verb: Verb, access: &Access) -> Self {
        let Access {
            group,
            resource,
            subresource,
            namespace,
            name,
            dry_run,
            ..
        } = access.clone();
        let [subresource, namespace, name] =
            [subresource, namespace, name].map(Option::unwrap_or_default);
        let (server, dry_run) = (server.into(), dry_run && !verb.only_reads());
        Self {
            server,
            verb: verb.word(),
            api_group: group,
            resource,
            subresource,
            namespace,
            name,
            dry_run,
            path: None,
        }
    }

    pub fn other(server: &str, verb: &'static str, path: String) -> Self {
        Self {
            server: server.into(),
            verb,
            path: Some(path),
            ..Self::default()
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    event: &'static str,
    id: &'a str,
    time: jiff::Timestamp,
    #[serde(flatten)]
    subject: &'a Subject,
    #[serde(flatten)]
    actor: &'a Actor,
    decision: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
}

struct Log {
    writer: File,
    /// None for a pipe or a device, and for a file that this user may only append to.
    reader: Option<File>,
}

impl Log {
    /// One unbuffered write: it survives a kill, and does not mix with another run's.
    fn append(&mut self, line: &str) -> std::io::Result<()> {
        // Under the lock, a line without its end is one that a full disk tore, and not one that is being written.
        let is_locked = self.reader.is_some() && self.writer.lock().is_ok();
        let mut last = [b'\n'];
        if let Some(reader) = &mut self.reader {
            reader
                .seek(SeekFrom::End(-1))
                .and_then(|_| reader.read_exact(&mut last))
                .ok();
        }
        let start = if last == [b'\n'] { "" } else { "\n" };
        let written = self.writer.write_all(format!("{start}{line}\n").as_bytes());
        if is_locked {
            written.and(self.writer.unlock())
        } else {
            written
        }
    }
}

pub struct Audit {
    pub actor: Actor,
    log: Option<Mutex<Log>>,
    /// Keeps ids apart where several runs share a log.
    run: String,
    count: AtomicU64,
}

impl Audit {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.append(true).create(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let open = |path: &Path| {
            let writer = options.open(path).map_err(|error| {
                advised(
                    format!("{}: {error}", path.display()),
                    "give --audit-log a file that can be written",
                )
            })?;
            let reader = path.is_file().then(|| File::open(path).ok()).flatten();
            anyhow::Ok(Mutex::new(Log { writer, reader }))
        };
        let run = format!(
            "{:x}-{:x}",
            jiff::Timestamp::now().as_millisecond(),
            std::process::id()
        );
        Ok(Self {
            actor: Actor::default(),
            log: path.map(open).transpose()?,
            run,
            count: AtomicU64::new(0),
        })
    }

    /// Logs a request that is about to be sent, or with a `denial` one that will not be. Returns its id.
    pub fn request(&self, subject: &Subject, denial: Option<&str>) -> std::io::Result<String> {
        let id = format!(
            "{}-{}",
            self.run,
            self.count.fetch_add(1, Ordering::Relaxed)
        );
        self.write("request", &id, subject, denial, None)
            .map(|()| id)
    }

    /// `status` is 0 if no answer came.
    pub fn response(&self, id: &str, subject: &Subject, status: u16) -> std::io::Result<()> {
        self.write("response", id, subject, None, Some(status))
    }

    fn write(
        &self,
        event: &'static str,
        id: &str,
        subject: &Subject,
        reason: Option<&str>,
        status: Option<u16>,
    ) -> std::io::Result<()> {
        let Some(log) = &self.log else { return Ok(()) };
        let (time, decision) = (
            jiff::Timestamp::now(),
            if reason.is_some() { "deny" } else { "allow" },
        );
        let line = serde_json::to_string(&Line {
            version: FORMAT_VERSION,
            event,
            id,
            time,
            subject,
            actor: &self.actor,
            decision,
            reason,
            status,
        })?;
        log.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .append(&crate::report::escape::document(&line))
    }
}
