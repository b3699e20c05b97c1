//! The server's errors about a Secret. Its text may quote a value in any encoding, and so may a
//! webhook's, so no search could take the values out. The message is therefore built anew, from
//! field paths and known words.

use kube_core::Status;

use super::classify::{causes, quoted_after};
use super::{Reason, UNDECLARED_FIELD};
use crate::model::secret::shown_key;

/// Ends a message that replaces one whose gist is not known.
const WITHHELD: &str = "its message is not shown, since it may quote a value of the Secret";

/// Phrases of the server's, and what is said in their place.
const KNOWN_WORDS: [(&str, &str); 15] = [
    (
        "a valid config key must consist",
        "a key may have only letters, digits, -, _ and .",
    ),
    ("immutable", "field is immutable"),
    ("Required value", "a value is required"),
    ("Too long", "it is too long"),
    ("secret contents redacted", "it is not valid JSON"),
    ("illegal base64 data", "a value is not base64"),
    ("too large", "the request is too large"),
    ("larger than max", "the request is too large"),
    ("x509", "its certificate is not trusted"),
    ("connection refused", "connection refused"),
    ("no endpoints available", "no endpoints available"),
    ("\" not found", "something that it needs was not found"),
    ("deadline exceeded", "the time ran out"),
    ("timed out", "the time ran out"),
    ("leader changed", "etcd's leader changed"),
];

/// The message to show in place of the server's, or `None` if the server's own cannot hold a value.
pub(super) fn message(code: u16, status: &Status, reason: &Reason) -> Option<String> {
    let text = status.message.as_str();
    if let Some(denier) = denier(text) {
        return Some(format!("{denier} denied the request; {WITHHELD}"));
    }
    let summary = match reason {
        _ if text.is_empty() => return Some(format!("the server answered {code}")),
        Reason::Forbidden if is_from_authorizer(text) => return None,
        // The server's own code makes these from names alone.
        Reason::Unauthorized
        | Reason::Constrained
        | Reason::NotReady
        | Reason::TooManyRequests
        | Reason::KindNotServed
        | Reason::NotFound
        | Reason::Missing { .. }
        | Reason::FieldsOwned(_)
        | Reason::Conflict
        | Reason::Expired(_) => return None,
        Reason::Invalid | Reason::Immutable if !causes(status).is_empty() => {
            return Some(invalid_fields(status));
        }
        Reason::UndeclaredField | Reason::UnknownField => return Some(unknown_fields(text)),
        Reason::Malformed(_) => return Some("a field has a value of the wrong type".into()),
        Reason::WebhookDown(name) => format!("failed calling webhook \"{name}\""),
        _ => format!("the server answered {code}"),
    };
    Some(format!(
        "{summary}: {}",
        known_words(text).unwrap_or(WITHHELD)
    ))
}

fn known_words(text: &str) -> Option<&'static str> {
    let (_, words) = KNOWN_WORDS
        .iter()
        .find(|(phrase, _)| text.contains(phrase))?;
    Some(words)
}

/// The webhook or the policy that denied the request. The server names it before its answer.
fn denier(text: &str) -> Option<String> {
    let (before, _) = text.split_once(" denied ")?;
    if let Some(name) = quoted_after(before, "admission webhook ") {
        return Some(format!("admission webhook \"{name}\""));
    }
    let (_, policy) = before.split_once("AdmissionPolicy '")?;
    let (name, _) = policy.split_once('\'')?;
    Some(format!("the admission policy '{name}'"))
}

/// Whether the text is that of RBAC, which answers before the request's body is read.
fn is_from_authorizer(text: &str) -> bool {
    text.split_once(" is forbidden: ")
        .is_some_and(|(_, why)| why.starts_with("User \""))
}

/// A line for each field that validation rejects.
fn invalid_fields(status: &Status) -> String {
    let mut lines = Vec::new();
    for cause in causes(status) {
        let field = cause.field.as_str();
        let (path, is_secret) = match field.split_once('[') {
            Some((map, key)) => {
                let key = shown_key(key.strip_suffix(']').unwrap_or(key));
                (format!("{}[{key}]", shown_key(map)), true)
            }
            None => (shown_key(field).to_owned(), !field.starts_with("metadata.")),
        };
        let why = if is_secret {
            known_words(&cause.message).unwrap_or("the value is not valid")
        } else {
            &cause.message
        };
        lines.push(format!("{path}: {why}"));
    }
    lines.join("\n")
}

/// A line for each unknown field that the text names, in either of the server's two forms.
fn unknown_fields(text: &str) -> String {
    let mut paths = Vec::new();
    for line in text.lines() {
        if let Some((before, _)) = line.split_once(UNDECLARED_FIELD) {
            paths.extend(before.split_once(" .").map(|(_, path)| path));
        }
    }
    for quoted in text.split("unknown field \"").skip(1) {
        paths.extend(quoted.split_once('"').map(|(path, _)| path));
    }
    if paths.is_empty() {
        return "a field is unknown or repeated".into();
    }
    let lines = paths
        .iter()
        .map(|path| format!("{}{UNDECLARED_FIELD}", shown_key(path)));
    Vec::from_iter(lines).join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::model::api_error::ApiError;
    use crate::model::resource::Resource;

    #[test]
    fn only_paths_and_known_words_are_shown() {
        let cause = |field: &str, message: &str| json!([{"field": field, "message": message}]);
        let rbac = "secrets \"s\" is forbidden: User \"u\" cannot patch resource \"secrets\"";
        for (code, message, causes, expected) in [
            (
                500,
                "failed to create typed patch object: .stringData.k: got {hunter}",
                json!([]),
                "wrong type",
            ),
            (
                400,
                "admission webhook \"w\" denied the request: hunter",
                json!([]),
                "webhook \"w\" denied",
            ),
            (
                404,
                "admission webhook \"w\" denied the request: key \"hunter\" not found",
                json!([]),
                "denied",
            ),
            (
                422,
                "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter",
                cause("", "hunter"),
                "policy 'p'",
            ),
            (
                500,
                "failed calling webhook \"w\": invalid response: hunter",
                json!([]),
                "calling webhook \"w\"",
            ),
            (
                422,
                "hunter",
                cause(
                    "data[a=hunter]",
                    "Invalid value: \"a=hunter\": a valid config key must consist of",
                ),
                "only letters",
            ),
            (
                422,
                "hunter",
                cause("data[tls.key]", "Required value"),
                "data[tls.key]: a value is required",
            ),
            (
                422,
                "hunter",
                cause("metadata.name", "must be lower case"),
                "metadata.name: must be lower case",
            ),
            (
                500,
                "failed to create typed patch object (a/s): .strinData: field not declared in schema",
                json!([]),
                "strinData: field not",
            ),
            (
                500,
                "failed to create typed patch object (a/s): .a .hunter: field not declared in schema",
                json!([]),
                "field not",
            ),
            (
                400,
                "strict decoding error: unknown field \"a=hunter\", unknown field \"b\"",
                json!([]),
                "b: field not",
            ),
            (
                403,
                "secrets \"s\" is forbidden: hunter",
                json!([]),
                "answered 403",
            ),
            (403, rbac, json!([]), rbac),
            (502, "", json!([]), "answered 502"),
        ] {
            let body = json!({"message": message, "details": {"causes": causes}, "echo": "hunter"});
            let secret = Resource::secrets().named("s");
            let error = ApiError::from_response(code, body.to_string().as_bytes(), Some(&secret));
            let shown = error.to_string();
            assert!(
                shown.contains(expected) && !shown.contains("hunter"),
                "{shown}"
            );
        }
    }
}
