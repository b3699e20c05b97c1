//! What can go wrong with a request. The server's messages are interpreted here, once, and nowhere
//! else.

mod classify;
mod hints;
mod secret;

use std::collections::BTreeSet;
use std::fmt;

use kube_core::Status;

use self::classify::{abridged_message, classify};
use super::identity::Identity;
use super::resource::Target;

/// The text that follows the path of an unknown field in the error of a server-side apply.
pub const UNDECLARED_FIELD: &str = ": field not declared in schema";

/// The type that the server could not convert a value to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ExpectedType {
    /// A resource quantity, such as `500m` or `1Gi`.
    Quantity,
    /// Bytes in base64, as in a Secret's `data`.
    Base64,
}

/// Why a request failed, in the terms that decide what to do next.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reason {
    /// No answer came from the API server.
    NoAnswer,
    /// The host's policy did not let the request out.
    NotSent,
    /// The server's answer could not be parsed.
    Unreadable,
    /// The server does not accept the credentials (401).
    Unauthorized,
    /// The server refuses the request (403), for none of the more specific reasons here.
    Forbidden,
    /// A quota, a limit range or pod security refuses the object, or its namespace is being
    /// deleted.
    Constrained,
    /// An admission plugin waits for a controller or a cache.
    NotReady,
    /// The server asks the client to slow down (429).
    TooManyRequests,
    /// The server itself, or an aggregated API, has failed.
    Unavailable,
    /// An admission webhook of this name cannot be called.
    WebhookDown(String),
    /// A CRD's conversion webhook has failed.
    ConversionFailed,
    /// A webhook or an admission policy denied the request. Either may choose any status code.
    Denied,
    /// The server does not serve this kind at this version.
    KindNotServed,
    /// The object that was asked about does not exist.
    NotFound,
    /// Another object that this one needs does not exist.
    Missing {
        /// Its kind or its plural, in lower case.
        kind: String,
        /// Its name.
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
    /// Strict field validation has found an unknown or repeated field.
    UnknownField,
    /// A value has the wrong type for its field.
    Malformed(Option<ExpectedType>),
    /// A validation rejects the object.
    Invalid,
    /// The object exists, and a field of it may not change.
    Immutable,
    /// The server rejects the request for any other reason.
    Rejected,
}

/// A request that failed.
#[derive(Debug, Clone, PartialEq)]
pub struct ApiError {
    /// The class of the failure, on which retries and hints depend.
    pub reason: Reason,
    /// The text to show, which is usually the server's own.
    pub message: String,
    /// The server's text, where `message` replaces it. It is only for telling errors apart.
    withheld: Option<String>,
}

impl ApiError {
    /// Makes an error whose reason is known already.
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self {
            reason,
            message: message.to_string(),
            withheld: None,
        }
    }

    /// Classifies an error response. `asked` is what the request was about, or `None` for
    /// discovery.
    pub fn from_response(code: u16, body: &[u8], asked: Option<&Target>) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let mut error = if status.message.is_empty() {
            // A gateway's own page says nothing about the server behind it.
            let reason = match code {
                502..=504 => Reason::NoAnswer,
                _ => classify(code, &Status::default(), asked),
            };
            let body = String::from_utf8_lossy(body);
            Self::new(
                reason,
                format!("the server answered {code}: {:.200}", body.trim()),
            )
        } else {
            Self::new(classify(code, &status, asked), abridged_message(&status))
        };
        if asked.is_some_and(|asked| asked.resource.is("", "Secret"))
            && let Some(message) = secret::message(code, &status, &error.reason)
        {
            error.withheld = Some(std::mem::replace(&mut error.message, message));
        }
        error
    }

    /// The server's own text. It may hold a Secret's value, so it must never be shown.
    pub(crate) fn unredacted(&self) -> &str {
        self.withheld.as_ref().unwrap_or(&self.message)
    }

    /// Makes `Immutable` of a denial which says that one of the `changed` fields may not change. One that
    /// only says that nothing may, as during a freeze, is no reason to delete anything.
    pub fn as_immutable_if_about(mut self, changed: impl FnOnce() -> Vec<String>) -> Self {
        if self.reason != Reason::Denied {
            return self;
        }
        let (_, answer) = self.unredacted().split_once("request").unwrap_or_default();
        let answer = answer.to_lowercase();
        if !classify::says_immutable(&answer) {
            return self;
        }
        let words_of = |text: &str| {
            let words = text
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| word.len() > 2);
            BTreeSet::from_iter(words.map(str::to_lowercase))
        };
        let names_field = !words_of(&answer).is_disjoint(&words_of(&changed().join(" ")));
        if names_field
            || answer.contains("field is immutable")
            || answer.contains("immutable field")
        {
            self.reason = Reason::Immutable;
        }
        self
    }

    /// Whether an apply has failed because a keyed list has two items with one key.
    pub fn has_duplicate_keys(&self) -> bool {
        matches!(self.reason, Reason::Malformed(_))
            && self.unredacted().contains("duplicate entries for key")
    }

    /// Whether a Service asks for an address or a node port that another one has.
    pub fn is_address_taken(&self) -> bool {
        self.reason == Reason::Invalid && self.message.contains("is already allocated")
    }

    /// Whether the admission policy of this name has denied the request.
    pub fn is_denial_by_policy(&self, name: &str) -> bool {
        self.unredacted()
            .contains(&format!("AdmissionPolicy '{name}'"))
    }

    /// Makes the error for a response that could not be parsed.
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
    pub fn is_rbac_denial(&self) -> bool {
        self.reason == Reason::Forbidden
            && self.message.contains(" cannot ")
            && self.message.contains("User \"")
    }

    /// Whether a role or a binding would grant more than its writer has.
    pub fn is_escalation(&self) -> bool {
        self.reason == Reason::Forbidden && self.message.contains("attempting to grant")
    }

    /// Whether the message could be about this object: it holds both its name and its kind.
    pub fn may_name(&self, id: &Identity) -> bool {
        self.words().any(|word| word == id.name)
            && self
                .unredacted()
                .to_lowercase()
                .contains(&id.kind.to_lowercase())
    }

    /// Splits the message into words, keeping names such as `web-1.example.com` whole.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let words = self
            .unredacted()
            .split(|c: char| !(c.is_alphanumeric() || "-.".contains(c)));
        words.map(|word| word.trim_end_matches('.'))
    }

    /// Whether the schema, or a validation in it, rejects the object.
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
        ApiError::from_response(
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
            ApiError::from_response(502, b"<h1>Bad Gateway</h1>", None).reason,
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
                ApiError::from_response(422, body.as_bytes(), None),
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
            ApiError::from_response(404, b"404 page not found", None).reason,
            Reason::KindNotServed
        );
    }
}
