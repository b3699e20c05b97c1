//! Parses a guest's request as the API server would, and rebuilds it from the parts.
//!
//! Only one spelling of each request is known. Anything else is refused, not normalised.

use bytes::Bytes;
use http::{HeaderMap, Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::boundary::{Access, Verb};

/// The guest's name for whichever cluster the user chose.
const AUTHORITY: &str = "cluster";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const ACCEPTS: [&str; 3] = [
    JSON,
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
    METADATA_LIST,
];

/// Says why a request is not one of the forms that the gate knows.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unparsable(&'static str);

/// A request in the parts from which it is rebuilt. Only the body of a write is sent on as the
/// guest's own bytes.
#[derive(Debug, Clone)]
pub struct ApiRequest {
    /// The HTTP method.
    pub method: Method,
    /// What the request does, or `None` for discovery. The first verb is the one that the server
    /// logs; it may check the others too.
    pub access: Option<Access>,
    segments: Vec<String>,
    query: Vec<(String, String)>,
    /// The `Accept` header, which is one of a few known values.
    pub accept: &'static str,
    /// The content type and the body of a write.
    pub body: Option<(&'static str, Bytes)>,
}

impl ApiRequest {
    /// Makes `GET /version`, the host's own first request.
    pub fn version() -> Self {
        Self {
            method: Method::GET,
            access: None,
            segments: vec!["version".into()],
            query: Vec::new(),
            accept: JSON,
            body: None,
        }
    }

    /// The same request, answered with the whole object.
    pub fn wanting_object(&self) -> Self {
        Self {
            accept: JSON,
            ..self.clone()
        }
    }

    /// The same write as a dry run, answered with the whole object.
    pub fn as_dry_run(&self) -> Self {
        let mut request = self.wanting_object();
        request.query.push(("dryRun".into(), "All".into()));
        if let Some(access) = &mut request.access {
            access.dry_run = true;
        }
        request
    }

    /// The get of the object that this request writes.
    pub fn as_read(&self) -> Self {
        let mut request = Self {
            segments: self.segments.clone(),
            ..Self::version()
        };
        if let Some(access) = &self.access {
            if self.method == Method::POST {
                request.segments.extend(access.name.clone());
            }
            request.access = Some(Access {
                verbs: vec![Verb::Get],
                ..access.clone()
            });
        }
        request
    }

    /// Parses a request of the guest, and refuses any address, header, path or query that is not
    /// known.
    pub fn parse(
        method: &Method,
        uri: &http::Uri,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Self, Unparsable> {
        if uri.scheme_str() != Some("https")
            || uri.authority().map(|authority| authority.as_str()) != Some(AUTHORITY)
        {
            return Err(Unparsable("it is for another address than the cluster's"));
        }
        let (accept, content_type) = parse_headers(headers)?;
        let segments = uri
            .path()
            .strip_prefix('/')
            .unwrap_or_default()
            .split('/')
            .map(decode_segment)
            .collect::<Result<_, _>>()?;
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        let mut request = Self {
            method: method.clone(),
            access: None,
            segments,
            query,
            accept,
            body: None,
        };

        let keys: &[&str] = match locate(&request.segments)? {
            Some(access) => request.classify(access, content_type, body)?,
            None if method == Method::GET && body.is_empty() => &[],
            None => return Err(Unparsable("discovery can only be read")),
        };
        for (index, (key, value)) in request.query.iter().enumerate() {
            let is_known = keys.contains(&key.as_str()) && (key != "dryRun" || value == "All");
            if !is_known
                || request.query[..index]
                    .iter()
                    .any(|(earlier, _)| earlier == key)
            {
                return Err(Unparsable("its query has an unknown or repeated key"));
            }
        }
        Ok(request)
    }

    /// Fills in the verbs and the body, and returns the query keys that such a request may have.
    fn classify(
        &mut self,
        mut access: Access,
        content_type: Option<&'static str>,
        mut body: Bytes,
    ) -> Result<&'static [&'static str], Unparsable> {
        const WRITE_KEYS: &[&str] = &["dryRun", "fieldManager", "fieldValidation", "force"];
        access.dry_run = self.query.iter().any(|(key, _)| key == "dryRun");
        let (verbs, keys): (&[Verb], &[&str]) =
            match (self.method.as_str(), access.name.is_some(), content_type) {
                ("GET", true, _) if body.is_empty() => (&[Verb::Get], &[]),
                ("GET", false, _) if body.is_empty() => (
                    &[Verb::List],
                    &["limit", "continue", "fieldSelector", "labelSelector"],
                ),
                ("POST", false, Some(JSON)) if access.is_review() => (&[Verb::Create], &["dryRun"]),
                ("POST", false, Some(JSON)) => {
                    access.name = Some(created_name(&body)?);
                    (&[Verb::Create], WRITE_KEYS)
                }
                // Both of these can create.
                ("PUT", true, Some(JSON)) => (&[Verb::Update, Verb::Create], WRITE_KEYS),
                ("PATCH", true, Some(APPLY)) => (&[Verb::Patch, Verb::Create], WRITE_KEYS),
                ("PATCH", true, Some(MERGE)) => (&[Verb::Patch], WRITE_KEYS),
                // The server ignores the query of a delete that has a body, so the body alone
                // counts.
                ("DELETE", true, Some(JSON)) if self.query.is_empty() => {
                    (access.dry_run, body) = delete_options(&body)?;
                    if access.dry_run {
                        self.query.push(("dryRun".into(), "All".into()));
                    }
                    (&[Verb::Delete], &["dryRun"])
                }
                _ => {
                    return Err(Unparsable(
                        "its method, path, query and body do not go together",
                    ));
                }
            };
        if let Some(content_type) = content_type
            && self.method != Method::GET
        {
            self.body = Some((content_type, body));
        }
        self.access = Some(Access {
            verbs: verbs.to_vec(),
            ..access
        });
        Ok(keys)
    }

    /// The path, with each segment encoded anew.
    pub fn path(&self) -> String {
        self.segments
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, ESCAPED)))
            .collect()
    }

    /// The path and the query, encoded anew.
    pub fn path_and_query(&self) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.query)
            .finish();
        if query.is_empty() {
            self.path()
        } else {
            format!("{}?{query}", self.path())
        }
    }

    /// Whether the request can change the cluster. Dry runs and access reviews cannot.
    pub fn is_real_write(&self) -> bool {
        self.body.is_some()
            && self
                .access
                .as_ref()
                .is_some_and(|access| !access.dry_run && !access.is_review())
    }
}

/// Checks the headers, and returns `Accept`, and `Content-Type` if it is a known one.
fn parse_headers(headers: &HeaderMap) -> Result<(&'static str, Option<&'static str>), Unparsable> {
    let known = [
        header::ACCEPT,
        header::CONTENT_TYPE,
        header::CONTENT_LENGTH,
        header::HOST,
    ];
    let has_repeats = headers.len() != headers.keys_len();
    if has_repeats || headers.keys().any(|name| !known.contains(name)) {
        return Err(Unparsable("it has a header that the gate does not pass"));
    }
    let accept = match headers.get(header::ACCEPT) {
        Some(given) => ACCEPTS
            .into_iter()
            .find(|value| given == value)
            .ok_or(Unparsable("its Accept header is unknown"))?,
        None => JSON,
    };
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|given| {
        [JSON, APPLY, MERGE]
            .into_iter()
            .find(|value| given == value)
    });
    Ok((accept, content_type))
}

fn decode_segment(encoded: &str) -> Result<String, Unparsable> {
    let decoded = percent_decode_str(encoded)
        .decode_utf8()
        .map_err(|_| Unparsable("its path is not UTF-8"))?;
    checked_name(decoded.into_owned())
}

fn checked_name(name: String) -> Result<String, Unparsable> {
    let ambiguous = matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '%']);
    if ambiguous {
        Err(Unparsable(
            "it has a name or a path segment that is empty or ambiguous",
        ))
    } else {
        Ok(name)
    }
}

/// The resource that a path names, or none for discovery.
fn locate(segments: &[String]) -> Result<Option<Access>, Unparsable> {
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let (group, version, rest) = match segments[..] {
        ["version"] | ["api"] | ["api", _] | ["apis"] | ["apis", _] | ["apis", _, _] => {
            return Ok(None);
        }
        ["openapi", "v3", "api", _] | ["openapi", "v3", "apis", _, _] => return Ok(None),
        ["api", version, ref rest @ ..] => ("", version, rest),
        ["apis", group, version, ref rest @ ..] => (group, version, rest),
        _ => return Err(Unparsable("its path is outside the API")),
    };
    let (namespace, rest) = match rest {
        ["watch" | "proxy", ..] => return Err(Unparsable("its path has a legacy prefix")),
        // These two are subresources of a Namespace, not resources inside it.
        ["namespaces", _, "status" | "finalize", ..] => (None, rest),
        ["namespaces", namespace, inside @ ..] if !inside.is_empty() => (Some(*namespace), inside),
        _ => (None, rest),
    };
    let is_word = |word: &&str| {
        word.bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
    };
    if rest.len() > 3 || ![group, version, rest[0]].iter().all(is_word) {
        return Err(Unparsable("its path does not name a resource"));
    }
    let part = |index: usize| rest.get(index).map(|part| (*part).to_owned());
    Ok(Some(Access {
        verbs: Vec::new(),
        group: group.into(),
        resource: rest[0].into(),
        subresource: part(2),
        namespace: namespace.map(Into::into),
        name: part(1),
        dry_run: false,
    }))
}

/// Reads `metadata.name` from the body of a create. serde refuses a repeated key, of which the
/// server would take the last.
fn created_name(body: &[u8]) -> Result<String, Unparsable> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    let object: Object = serde_json::from_slice(body)
        .map_err(|_| Unparsable("its body does not have exactly one name"))?;
    checked_name(object.metadata.name)
}

/// Parses a delete's options. Returns whether it is a dry run, and the options serialised anew.
fn delete_options(body: &[u8]) -> Result<(bool, Bytes), Unparsable> {
    #[derive(Deserialize, Serialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Options {
        dry_run: Option<[All; 1]>,
        propagation_policy: Option<String>,
        preconditions: Option<Preconditions>,
    }
    #[derive(Deserialize, Serialize)]
    enum All {
        All,
    }
    #[derive(Deserialize, Serialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Preconditions {
        uid: String,
        resource_version: Option<String>,
    }
    let unparsable = |_| Unparsable("its body is not a delete's options");
    let options: Options = serde_json::from_slice(body).map_err(unparsable)?;
    let rebuilt = serde_json::to_vec(&options).map_err(unparsable)?;
    Ok((options.dry_run.is_some(), rebuilt.into()))
}
