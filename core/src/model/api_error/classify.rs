//! Reads the `Status` that the server answers with: the reason it gives, and the message to show.

use kube_core::Status;
use kube_core::response::StatusCause;

use super::{ExpectedType, Reason, UNDECLARED_FIELD};
use crate::model::resource::Target;

/// Phrases by which a 500 says that the object is at fault, and not the server.
const OBJECT_FAULTS: [&str; 7] = [
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "invalid group/version",
    "request is too large",
    "larger than max",
    "resourceVersion should not be set",
    "cannot be handled as a",
];

/// Phrases by which a 403 says that an admission plugin waits for a controller or a cache.
const NOT_READY: [&str; 3] = [
    "status unknown for quota",
    "not yet ready to handle request",
    "serviceaccount \"default\" not found",
];

/// Phrases by which a 403 says that the namespace's limits, or its deletion, are in the way.
const CONSTRAINTS: [&str; 6] = [
    "exceeded quota",
    "failed quota",
    " usage per ",
    "limit to request ratio",
    "violates PodSecurity",
    "because it is being terminated",
];

/// The longest value that a message may quote. A longer one only hides the reason behind it.
const MAX_QUOTED_BYTES: usize = 200;

/// The reason for a failed request. `asked` is what the request was about. The first arm that
/// matches wins, so their order matters.
pub(super) fn classify(code: u16, status: &Status, asked: Option<&Target>) -> Reason {
    let message = status.message.as_str();
    let says = |text: &str| message.contains(text);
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
        404 => classify_not_found(status, asked, missing),
        409 => classify_conflict(status),
        410 => {
            let list = status.metadata.as_ref();
            Reason::Expired(list.and_then(|list| list.continue_.clone()))
        }
        422 => classify_invalid(status),
        _ if says(UNDECLARED_FIELD) => Reason::UndeclaredField,
        _ if says("strict decoding error") => Reason::UnknownField,
        _ if says("failed to create typed patch object") => Reason::Malformed(None),
        500 if OBJECT_FAULTS.into_iter().any(says) => Reason::Rejected,
        429 | 500 | 503 if says("conversion webhook") => Reason::ConversionFailed,
        400 | 500 if says("quantities must match") || says("unable to parse quantity") => {
            Reason::Malformed(Some(ExpectedType::Quantity))
        }
        400 | 500 if says("illegal base64 data") => Reason::Malformed(Some(ExpectedType::Base64)),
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

/// Tells the three meanings of a 404 apart. `missing` is the object that the message calls missing.
fn classify_not_found(status: &Status, asked: Option<&Target>, missing: Option<Reason>) -> Reason {
    let Some(details) = &status.details else {
        return Reason::KindNotServed;
    };
    if details.name.is_empty()
        || status
            .message
            .contains("could not find the requested resource")
    {
        return Reason::KindNotServed;
    }
    if let Some(asked) = asked {
        let api = &asked.resource.api;
        let is_same_kind =
            details.kind == api.plural || details.kind.eq_ignore_ascii_case(&api.kind);
        if is_same_kind && asked.name() == details.name {
            return Reason::NotFound;
        }
    }
    missing.unwrap_or(Reason::Rejected)
}

/// Tells a 409 between field managers from any other.
fn classify_conflict(status: &Status) -> Reason {
    let mut managers = Vec::new();
    for cause in causes(status) {
        if cause.reason == "FieldManagerConflict" {
            let manager = quoted_after(&cause.message, "with ").unwrap_or_default();
            managers.push(manager.to_owned());
        }
    }
    if managers.is_empty() {
        Reason::Conflict
    } else {
        Reason::FieldsOwned(managers)
    }
}

/// Tells the meanings of a 422 apart.
fn classify_invalid(status: &Status) -> Reason {
    let causes = causes(status);
    if causes.iter().any(|cause| cause.field == "metadata.uid") {
        // A UID in a manifest is a precondition, and no change that anybody wants.
        Reason::Conflict
    } else if causes
        .iter()
        .any(|cause| says_immutable(reason_of(&cause.message)))
    {
        Reason::Immutable
    } else {
        Reason::Invalid
    }
}

/// The fields at fault, as the status lists them.
pub(super) fn causes(status: &Status) -> &[StatusCause] {
    match &status.details {
        Some(details) => &details.causes,
        None => &[],
    }
}

/// The reason in one cause of an invalid object, without the value that the cause may quote first
/// and the diff that may follow.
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

/// Whether the reason that validation or a webhook gives says that a field may not change.
pub(super) fn says_immutable(reason: &str) -> bool {
    let reason = reason
        .to_lowercase()
        .replace("cannot", "may not")
        .replace("can not", "may not")
        .replace("can't", "may not")
        .replace("must not", "may not");
    let phrases = [
        "immutable",
        "self == oldself",
        "may not change",
        "may not be changed",
        "may not be updated",
        "may not be modified",
        "may not add or remove containers",
    ];
    phrases.iter().any(|phrase| reason.contains(phrase))
        || reason.contains("updates to") && reason.contains("forbidden")
}

/// The message to show: the server's own or, if that quotes whole structs, a line for each field
/// with its reason.
pub(super) fn abridged_message(status: &Status) -> String {
    let causes = causes(status);
    let quotes_long_value = |cause: &StatusCause| {
        cause.reason.starts_with("FieldValue")
            && cause.message.len() - reason_of(&cause.message).len() > MAX_QUOTED_BYTES
    };
    if !causes.iter().any(quotes_long_value) {
        return status.message.clone();
    }
    let lines: Vec<_> = causes
        .iter()
        .map(|cause| format!("{}: {}", cause.field, reason_of(&cause.message)))
        .collect();
    lines.join("\n")
}

/// The text between the double quotes that directly follow `words`.
pub(super) fn quoted_after<'a>(message: &'a str, words: &str) -> Option<&'a str> {
    let (_, rest) = message.split_once(words)?;
    let (quoted, _) = rest.strip_prefix('"')?.split_once('"')?;
    Some(quoted)
}

/// [`Reason::Missing`], if the message says that some object does not exist. Admission words this
/// in two ways: `secrets "db" not found`, and `no PriorityClass with name high was found`.
fn missing_object(message: &str) -> Option<Reason> {
    let (before, name) = match message.split_once("\" not found") {
        Some((head, _)) => head.rsplit_once(" \"")?,
        None => {
            let (head, _) = message.split_once(" was found")?;
            head.rsplit_once(" with name ")?
        }
    };
    let kind = before.rsplit(' ').next()?.split('.').next()?;
    Some(Reason::Missing {
        kind: kind.to_lowercase(),
        name: name.into(),
    })
}
