//! What can go wrong with a request. The server's words are read here, once, and nowhere else.

mod hints;

use std::fmt;

use kube_core::Status;

use super::identity::Identity;
use super::resource::Target;

/// What follows the path of an unknown field in the error of a server-side apply.
pub const UNDECLARED_FIELD: &str = ": field not declared in schema";

/// The type that the server could not convert a value to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wanted {
    Quantity,
    Base64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reason {
    /// No answer came from the API server.
    NoAnswer,
    /// The host's policy did not let the request out.
    NotSent,
    Unreadable,
    Unauthorized,
    Forbidden,
    /// By a quota, a limit range, pod security, or the namespace's being deleted.
    Constrained,
    /// An admission plugin waits for a controller or a cache.
    NotReady,
    TooManyRequests,
    /// A fault of the server's own, or of an aggregated API.
    Unavailable,
    /// An admission webhook of this name cannot be called.
    WebhookDown(String),
    ConversionFailed,
    /// By a webhook or an admission policy, which may choose any code.
    Denied,
    KindNotServed,
    /// The object that was asked about does not exist.
    NotFound,
    /// Another object that this one needs does not exist. `kind` is a kind or a plural, in lower case.
    Missing {
        kind: String,
        name: String,
    },
    /// These managers own fields that a server-side apply would change.
    FieldsOwned(Vec<String>),
    /// A precondition failed, or someone else wrote the object first.
    Conflict,
    /// A list's snapshot has expired. The token says where to go on in a newer one.
    Expired(Option<String>),
    /// A server-side apply holds a field that the schema does not declare.
    UndeclaredField,
    UnknownField,
    /// A value has the wrong type for its field.
    Malformed(Option<Wanted>),
    /// A validation rejects the object.
    Invalid,
    /// The object exists, and a field of it may not change.
    Immutable,
    Rejected,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ApiError {
    pub reason: Reason,
    pub message: String,
}

/// 500s that say that the object is at fault.
const OWN_FAULTS: [&str; 7] = [
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "invalid group/version",
    "request is too large",
    "larger than max",
    "resourceVersion should not be set",
    "cannot be handled as a",
];

const NOT_READY: [&str; 3] = [
    "status unknown for quota",
    "not yet ready to handle request",
    "serviceaccount \"default\" not found",
];

const CONSTRAINTS: [&str; 6] = [
    "exceeded quota",
    "failed quota",
    " usage per ",
    "limit to request ratio",
    "violates PodSecurity",
    "because it is being terminated",
];

/// A value longer than this only hides the reason behind it.
const MAX_QUOTED_BYTES: usize = 200;

impl ApiError {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self {
            reason,
            message: message.to_string(),
        }
    }

    /// `asked` is what the request was about, unless that was discovery.
    pub fn from_answer(code: u16, body: &[u8], asked: Option<&Target>) -> Self {
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if !status.message.is_empty() => {
                Self::new(classify(code, &status, asked), abridged(status))
            }
            _ => {
                // A gateway's own page says nothing about the server behind it.
                let reason = match code {
                    502..=504 => Reason::NoAnswer,
                    _ => classify(code, &Status::default(), asked),
                };
                Self::new(
                    reason,
                    format!(
                        "the server answered {code}: {:.200}",
                        String::from_utf8_lossy(body).trim()
                    ),
                )
            }
        }
    }

    pub fn unreadable(error: impl fmt::Display) -> Self {
        Self::new(
            Reason::Unreadable,
            format!("the server's answer cannot be read: {error}"),
        )
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        use Reason::{
            ConversionFailed, NoAnswer, NotReady, TooManyRequests, Unavailable, WebhookDown,
        };
        matches!(
            self.reason,
            NoAnswer | NotReady | TooManyRequests | Unavailable | WebhookDown(_) | ConversionFailed
        )
    }

    /// Whether the server may have carried out the write all the same.
    pub fn may_have_acted(&self) -> bool {
        matches!(
            self.reason,
            Reason::NoAnswer | Reason::Unavailable | Reason::ConversionFailed
        )
    }

    /// Whether the authorizer refused, and not admission.
    pub fn is_about_rights(&self) -> bool {
        self.reason == Reason::Forbidden
            && self.message.contains(" cannot ")
            && self.message.contains("User \"")
    }

    /// Whether a role or a binding would grant more than its writer has.
    pub fn is_escalation(&self) -> bool {
        self.reason == Reason::Forbidden && self.message.contains("attempting to grant")
    }

    /// Whether its words could mean this object: a name, and its kind.
    pub fn may_name(&self, id: &Identity) -> bool {
        self.words().any(|word| word == id.name)
            && self
                .message
                .to_lowercase()
                .contains(&id.kind.to_lowercase())
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        let words = self
            .message
            .split(|c: char| !(c.is_alphanumeric() || "-.".contains(c)));
        words.map(|word| word.trim_end_matches('.'))
    }

    /// The schema, or a validation in it, rejects the object.
    pub fn is_invalid(&self) -> bool {
        matches!(
            self.reason,
            Reason::Invalid
                | Reason::Immutable
                | Reason::Malformed(_)
                | Reason::UndeclaredField
                | Reason::UnknownField
        )
    }
}

fn classify(code: u16, status: &Status, asked: Option<&Target>) -> Reason {
    let message = status.message.as_str();
    let says = |text: &str| message.contains(text);
    let details = status.details.as_ref();
    let causes = details.into_iter().flat_map(|details| &details.causes);
    let managers: Vec<_> = causes
        .clone()
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| {
            quoted_after(&cause.message, "with ")
                .unwrap_or_default()
                .to_owned()
        })
        .collect();
    let named = details
        .map(|details| (details.kind.as_str(), details.name.as_str()))
        .filter(|(_, name)| !name.is_empty());
    let is_asked = |(kind, name): (&str, &str)| {
        asked.is_some_and(|asked| {
            let api = &asked.resource.api;
            asked.name() == name && (kind == api.plural || kind.eq_ignore_ascii_case(&api.kind))
        })
    };
    let missing = missing_object(message);
    match code {
        // The server puts these words before whatever a webhook or a policy answered.
        _ if says("denied the request") || says("denied request") => {
            missing.unwrap_or(Reason::Denied)
        }
        401 => Reason::Unauthorized,
        403 if NOT_READY.into_iter().any(says) => Reason::NotReady,
        403 if CONSTRAINTS.into_iter().any(says) => Reason::Constrained,
        403 => missing.unwrap_or(Reason::Forbidden),
        404 if named.is_none() || says("could not find the requested resource") => {
            Reason::KindNotServed
        }
        404 if named.is_some_and(is_asked) => Reason::NotFound,
        404 => missing.unwrap_or(Reason::Rejected),
        409 if !managers.is_empty() => Reason::FieldsOwned(managers),
        409 => Reason::Conflict,
        410 => Reason::Expired(
            status
                .metadata
                .as_ref()
                .and_then(|list| list.continue_.clone()),
        ),
        // The manifest's precondition, and no change that anybody wants.
        422 if causes.clone().any(|cause| cause.field == "metadata.uid") => Reason::Conflict,
        422 if causes.clone().any(|cause| is_immutable(&cause.message)) => Reason::Immutable,
        422 => Reason::Invalid,
        _ if says(UNDECLARED_FIELD) => Reason::UndeclaredField,
        _ if says("strict decoding error") => Reason::UnknownField,
        _ if says("failed to create typed patch object") => Reason::Malformed(None),
        500 if OWN_FAULTS.into_iter().any(says) => Reason::Rejected,
        429 | 500 | 503 if says("conversion webhook") => Reason::ConversionFailed,
        400 | 500 if says("quantities must match") || says("unable to parse quantity") => {
            Reason::Malformed(Some(Wanted::Quantity))
        }
        400 | 500 if says("illegal base64 data") => Reason::Malformed(Some(Wanted::Base64)),
        500 if says("unable to convert unstructured object") => Reason::Malformed(None),
        // One kind's cache is not filled yet. The server as a whole is not busy.
        429 if says("storage is (re)initializing") => Reason::NotReady,
        429 => Reason::TooManyRequests,
        408 | 500 | 502..=504 => match quoted_after(message, "failed calling webhook ") {
            Some(name) => Reason::WebhookDown(name.into()),
            None => Reason::Unavailable,
        },
        _ => Reason::Rejected,
    }
}

/// One cause of an invalid object, without the value that it may quote first and the diff that may follow.
fn reason_of(cause: &str) -> &str {
    let line = cause.lines().next().unwrap_or_default();
    let Some(quoted) = line.strip_prefix("Invalid value: ") else {
        return line;
    };
    let mut values = serde_json::Deserializer::from_str(quoted).into_iter::<serde_json::Value>();
    match values.next() {
        Some(Ok(_)) => quoted[values.byte_offset()..].trim_start_matches(": "),
        // Before 1.34 the value is in Go's syntax.
        _ => quoted
            .rsplit_once("}: ")
            .or_else(|| quoted.split_once(": "))
            .map_or(quoted, |(_, reason)| reason),
    }
}

fn is_immutable(cause: &str) -> bool {
    let reason = reason_of(cause)
        .to_lowercase()
        .replace("cannot", "may not")
        .replace("can not", "may not");
    let phrases = [
        "immutable",
        "self == oldself",
        "may not change",
        "may not be changed",
        "may not be updated",
        "may not be modified",
    ];
    phrases.iter().any(|phrase| reason.contains(phrase))
        || reason.contains("updates to") && reason.contains("forbidden")
}

/// The server's message, or if that quotes whole structs, each field and its reason.
fn abridged(status: Status) -> String {
    let causes = status
        .details
        .map(|details| details.causes)
        .unwrap_or_default();
    let is_wordy = |message: &str| message.len() - reason_of(message).len() > MAX_QUOTED_BYTES;
    if !causes
        .iter()
        .any(|cause| cause.reason.starts_with("FieldValue") && is_wordy(&cause.message))
    {
        return status.message;
    }
    causes
        .iter()
        .map(|cause| format!("{}: {}", cause.field, reason_of(&cause.message)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn quoted_after<'a>(message: &'a str, words: &str) -> Option<&'a str> {
    Some(
        message
            .split_once(words)?
            .1
            .strip_prefix('"')?
            .split_once('"')?
            .0,
    )
}

/// Admission words this in two ways: `secrets "db" not found`, and `no PriorityClass with name high was found`.
fn missing_object(message: &str) -> Option<Reason> {
    let (before, name) = match message.split_once("\" not found") {
        Some((head, _)) => head.rsplit_once(" \"")?,
        None => message
            .split_once(" was found")?
            .0
            .rsplit_once(" with name ")?,
    };
    let kind = before.rsplit(' ').next()?.split('.').next()?;
    Some(Reason::Missing {
        kind: kind.to_lowercase(),
        name: name.into(),
    })
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::resource::Resource;

    fn reason(code: u16, message: &str, details: &str) -> Reason {
        let body =
            json!({"kind": "Status", "message": message, "details": crate::testing::yaml(details)});
        ApiError::from_answer(
            code,
            body.to_string().as_bytes(),
            Some(&Resource::namespaces().named("a")),
        )
        .reason
    }

    fn missing(kind: &str, name: &str) -> Reason {
        Reason::Missing {
            kind: kind.into(),
            name: name.into(),
        }
    }

    #[test]
    fn each_answer_has_one_reason() {
        let down = "Internal error occurred: failed calling webhook \"w\": service \"s\" not found";
        for (code, message, expected) in [
            (429, "too many requests", Reason::TooManyRequests),
            (429, "storage is (re)initializing", Reason::NotReady),
            (500, "etcdserver: leader changed", Reason::Unavailable),
            (500, down, Reason::WebhookDown("w".into())),
            (
                500,
                "conversion webhook for g/v1, Kind=W failed: no endpoints",
                Reason::ConversionFailed,
            ),
            (
                403,
                "pods \"p\" is forbidden: status unknown for quota: q",
                Reason::NotReady,
            ),
            (
                403,
                "pods \"p\" is forbidden: no PriorityClass with name high was found",
                missing("priorityclass", "high"),
            ),
            (
                403,
                "pods \"p\" is forbidden: pod rejected: RuntimeClass \"r\" not found",
                missing("runtimeclass", "r"),
            ),
            (
                500,
                "failed to create typed patch object: .spec.x: field not declared in schema",
                Reason::UndeclaredField,
            ),
            (
                500,
                "failed to create typed patch object: .spec.x: expected string",
                Reason::Malformed(None),
            ),
            (500, "etcdserver: request is too large", Reason::Rejected),
            (
                500,
                "admission webhook \"w\" denied the request",
                Reason::Denied,
            ),
            (
                429,
                "admission webhook \"w\" denied the request",
                Reason::Denied,
            ),
            (
                409,
                "admission webhook \"w\" denied the request",
                Reason::Denied,
            ),
            (403, "forbidden", Reason::Forbidden),
            (422, "invalid", Reason::Invalid),
        ] {
            assert_eq!(reason(code, message, "{}"), expected, "{message}");
        }
        assert_eq!(
            ApiError::from_answer(502, b"<h1>Bad Gateway</h1>", None).reason,
            Reason::NoAnswer
        );
        let conflict =
            "causes: [{reason: FieldManagerConflict, message: 'conflict with \"helm\" using v1'}]";
        assert_eq!(
            reason(409, "Apply failed", conflict),
            Reason::FieldsOwned(vec!["helm".into()])
        );
    }

    #[test]
    fn an_immutable_field_keeps_its_name_and_its_reason() {
        let long = "x".repeat(1000);
        for (cause, expected, message) in [
            (
                format!("Invalid value: {{\"a\":\"{long}\"}}: field is immutable"),
                Reason::Immutable,
                "f: field is immutable",
            ),
            (
                format!("Invalid value: core.T{{A:\"{long}\"}}: field is immutable"),
                Reason::Immutable,
                "f: field is immutable",
            ),
            (
                format!("Forbidden: pod updates may not change fields\n{long}"),
                Reason::Immutable,
                "f: Forbidden: pod updates may not change fields",
            ),
            (
                "Invalid value: {}: cannot change roleRef".into(),
                Reason::Immutable,
                "whole",
            ),
            (
                "Forbidden: updates to parameters are forbidden.".into(),
                Reason::Immutable,
                "whole",
            ),
            (
                "Invalid value: \"immutable!\": must be a label".into(),
                Reason::Invalid,
                "whole",
            ),
        ] {
            let causes = json!([{"reason": "FieldValueInvalid", "field": "f", "message": cause}]);
            let body = json!({"message": "whole", "details": {"causes": causes}}).to_string();
            assert_eq!(
                ApiError::from_answer(422, body.as_bytes(), None),
                ApiError::new(expected, message)
            );
        }
    }

    #[test]
    fn a_404_is_about_the_object_only_if_it_names_it() {
        let (own, other) = (
            "{kind: namespaces, name: a}",
            "{kind: clusterroles, name: a}",
        );
        assert_eq!(
            reason(404, "namespaces \"a\" not found", own),
            Reason::NotFound
        );
        assert_eq!(
            reason(
                404,
                "clusterroles.rbac.authorization.k8s.io \"a\" not found",
                other
            ),
            missing("clusterroles", "a")
        );
        assert_eq!(
            reason(404, "admission webhook \"w\" denied the request: gone", own),
            Reason::Denied
        );
        assert_eq!(
            reason(404, "the server could not find the requested resource", own),
            Reason::KindNotServed
        );
        assert_eq!(
            ApiError::from_answer(404, b"404 page not found", None).reason,
            Reason::KindNotServed
        );
    }
}
