//! The audit log. No body, header or query ever reaches this module.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde::Serialize;

use crate::boundary::{Access, Verb};
use crate::cluster::Actor;
use crate::line_file::LineFile;

const FORMAT_VERSION: u32 = 1;

/// What a request is about, as its lines in the log show it. A field that does not apply is empty.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// The API server's address, or the origin of a download.
    pub server: String,
    /// A Kubernetes verb, or `download`, `kustomize` or `unknown`.
    pub verb: &'static str,
    /// The API group, which is empty for the core group.
    pub api_group: String,
    /// The resource's plural name.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The namespace in the request's path.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// Whether the request is a write that the server does not store.
    pub dry_run: bool,
    /// The path of something that is not a resource: discovery, a download or a kustomization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Subject {
    /// Describes a request for a resource.
    pub fn of(server: &str, verb: Verb, access: &Access) -> Self {
        Self {
            server: server.into(),
            verb: verb.word(),
            api_group: access.group.clone(),
            resource: access.resource.clone(),
            subresource: access.subresource.clone().unwrap_or_default(),
            namespace: access.namespace.clone().unwrap_or_default(),
            name: access.name.clone().unwrap_or_default(),
            dry_run: access.dry_run && !verb.only_reads(),
            path: None,
        }
    }

    /// Describes a request for something that is not a resource.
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

/// Writes a JSON line for each request, response and denial.
pub struct Audit {
    /// The user in whose name the requests are sent.
    pub actor: Actor,
    log: Option<Mutex<LineFile>>,
    /// The prefix of this run's request ids, which keeps them apart where several runs share a log.
    run: String,
    count: AtomicU64,
}

impl Audit {
    /// Opens the log for appending. Without a path, nothing is logged.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let run = format!(
            "{:x}-{:x}",
            jiff::Timestamp::now().as_millisecond(),
            std::process::id()
        );
        let log = match path {
            Some(path) => Some(Mutex::new(LineFile::open(path, "--audit-log")?)),
            None => None,
        };
        Ok(Self {
            actor: Actor::default(),
            log,
            run,
            count: AtomicU64::new(0),
        })
    }

    /// Logs a request that is about to be sent, or with a `denial` one that will not be. Returns
    /// its id.
    pub fn request(&self, subject: &Subject, denial: Option<&str>) -> std::io::Result<String> {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let id = format!("{}-{number}", self.run);
        self.write("request", &id, subject, denial, None)?;
        Ok(id)
    }

    /// Logs the answer to the request with this id. `status` is 0 if no answer came.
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
        let time = jiff::Timestamp::now();
        let decision = if reason.is_some() { "deny" } else { "allow" };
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
            .append(&line)
    }
}
