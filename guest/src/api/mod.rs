//! The guest's client: `kube::Client` over `wasi:http`, with retries.

pub mod discovery;
mod error;
pub mod pages;
mod retry;
pub mod time;
pub mod transport;

use std::time::Duration;

use bytes::Bytes;
pub use error::ApiError;
use http::Method;
use serde_json::{Value, json};

use crate::plan::resource::{Target, escape};

const JSON: &str = "application/json";

pub struct Api {
    client: kube::Client,
    timeout: Duration,
    outages: retry::Outages,
}

/// How much of an object the answer should hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    Metadata,
}

impl Form {
    fn accept(self, list: bool) -> &'static str {
        match (self, list) {
            (Self::Whole, _) => JSON,
            (Self::Metadata, false) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            (Self::Metadata, true) => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Apply { force: bool },
    Create,
    Replace,
    Merge,
}

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub manager: &'a str,
    /// The server's word: `Strict`, `Warn` or `Ignore`.
    pub validation: &'static str,
    pub dry_run: bool,
    pub answer: Form,
}

struct Call {
    method: Method,
    uri: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    /// What is asked of which resource. Calls of one sort share their patience with a fault.
    sort: String,
}

impl Call {
    fn get(uri: String, accept: &'static str, sort: String) -> Self {
        Self { method: Method::GET, uri, accept, body: None, sort }
    }
}

pub struct Reply {
    pub created: bool,
    pub body: Bytes,
}

/// The last answer to a request that may have been sent several times.
pub struct Exchange {
    pub result: Result<Reply, ApiError>,
    /// Whether an earlier try may have taken effect without our hearing of it.
    pub repeated: bool,
}

pub fn parse(body: &[u8]) -> Result<Value, ApiError> {
    serde_json::from_slice(body).map_err(ApiError::unreadable)
}

impl Api {
    pub fn new(timeout: Duration) -> Self {
        Self { client: transport::client(), timeout, outages: retry::Outages::default() }
    }

    /// The body, or none if there is no such object or kind.
    pub async fn fetch(&self, target: &Target, form: Form) -> Result<Option<Bytes>, ApiError> {
        self.found(Call::get(target.path(), form.accept(false), format!("reading {}", target.resource.plural))).await
    }

    pub async fn get(&self, target: &Target, form: Form) -> Result<Option<Value>, ApiError> {
        self.fetch(target, form).await?.map(|body| parse(&body)).transpose()
    }

    async fn found(&self, call: Call) -> Result<Option<Bytes>, ApiError> {
        match self.send(&call).await.result {
            Ok(reply) => Ok(Some(reply.body)),
            Err(error) if error.code() == 404 => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn write(&self, how: Write, target: &Target, body: Bytes, options: WriteOptions<'_>) -> Exchange {
        let (method, content_type, path) = match how {
            Write::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml", target.path()),
            Write::Merge => (Method::PATCH, "application/merge-patch+json", target.path()),
            Write::Replace => (Method::PUT, JSON, target.path()),
            Write::Create => (Method::POST, JSON, target.collection().path()),
        };
        let body = if matches!(how, Write::Apply { .. }) { valid_as_yaml(body) } else { body };
        let force = if how == (Write::Apply { force: true }) { "&force=true" } else { "" };
        let dry_run = if options.dry_run { "&dryRun=All" } else { "" };
        // An apply refuses unknown fields in any case. Validation only adds a second parse, in search of repeated keys,
        // which this body cannot have. For a CRD that is a fifth of the server's work on the request.
        let applies_crd = matches!(how, Write::Apply { .. }) && target.resource.is_crds();
        let validation = if applies_crd { "Ignore" } else { options.validation };
        let uri =
            format!("{path}?fieldManager={}&fieldValidation={validation}{force}{dry_run}", escape(options.manager));
        let sort = format!("writing {}", target.resource.plural);
        self.send(&Call { method, uri, accept: options.answer.accept(false), body: Some((content_type, body)), sort })
            .await
    }

    /// Deletes the object with this UID, and not a successor of the same name.
    pub async fn delete(&self, target: &Target, uid: &str, dry_run: bool) -> Exchange {
        let mut options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        if dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let (body, sort) = (Some((JSON, options.to_string().into())), format!("deleting {}", target.resource.plural));
        self.send(&Call {
            method: Method::DELETE,
            uri: target.path(),
            accept: Form::Metadata.accept(false),
            body,
            sort,
        })
        .await
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON takes as they are.
fn valid_as_yaml(json: Bytes) -> Bytes {
    let is_odd =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if json.is_ascii() && !json.contains(&0x7f) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for part in String::from_utf8_lossy(&json).split_inclusive(is_odd) {
        match part.chars().next_back().filter(|last| is_odd(*last)) {
            Some(odd) => escaped.extend([&part[..part.len() - odd.len_utf8()], &format!("\\u{:04x}", u32::from(odd))]),
            None => escaped.push_str(part),
        }
    }
    escaped.into()
}
