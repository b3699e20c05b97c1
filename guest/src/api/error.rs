//! What can go wrong with a request, and whether it can pass.

use kube::core::Status;

use crate::fields::undeclared;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Server(Box<Status>),
    /// No answer came from the API server.
    #[error("{0}")]
    Link(String),
    #[error("the host did not send the request")]
    Denied,
    #[error("the server's answer cannot be read: {0}")]
    Unreadable(String),
}

/// 500s that say that the object is at fault.
const OWN_FAULTS: [&str; 8] = [
    "failed to create typed patch object",
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "invalid group/version",
    "request is too large",
    "larger than max",
    "resourceVersion should not be set",
    "cannot be handled as a",
];

/// 403s from admission plugins that wait for a controller or a cache.
const NOT_READY: [&str; 3] =
    ["status unknown for quota", "not yet ready to handle request", "serviceaccount \"default\" not found"];

impl ApiError {
    pub fn from_answer(code: u16, body: &[u8]) -> Self {
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if !status.message.is_empty() => Self::Server(Box::new(Status { code, ..status })),
            _ => {
                let text = String::from_utf8_lossy(body);
                let message = format!("the server answered {code}: {:.200}", text.trim());
                if matches!(code, 502..=504) {
                    Self::Link(message)
                } else {
                    Self::Server(Box::new(Status { code, message, ..Status::default() }))
                }
            }
        }
    }

    pub fn unreadable(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }

    /// The HTTP status, or 0.
    pub fn code(&self) -> u16 {
        self.status().map_or(0, |status| status.code)
    }

    fn status(&self) -> Option<&Status> {
        if let Self::Server(status) = self { Some(status) } else { None }
    }

    pub fn says(&self, text: &str) -> bool {
        self.status().is_some_and(|status| status.message.contains(text))
    }

    /// A 404 about the kind, where one about an object would name it.
    pub fn is_kind_unserved(&self) -> bool {
        let names_nothing = |status: &Status| status.details.as_ref().is_none_or(|details| details.name.is_empty());
        self.code() == 404
            && (self.status().is_some_and(names_nothing) || self.says("could not find the requested resource"))
    }

    /// The messages of a server-side apply's conflicts, each naming a manager.
    pub fn conflicts(&self) -> impl Iterator<Item = &str> {
        let causes =
            self.status().and_then(|status| status.details.as_ref()).into_iter().flat_map(|details| &details.causes);
        causes.filter(|cause| cause.reason == "FieldManagerConflict").map(|cause| cause.message.as_str())
    }

    /// Someone else wrote the object between our read and our write.
    pub fn is_lost_race(&self) -> bool {
        self.code() == 409 && self.conflicts().next().is_none() && !self.is_denial()
    }

    fn is_denial(&self) -> bool {
        self.says("denied the request") || self.says("denied request")
    }

    /// The schema, or a validation in it, rejects the object.
    pub fn is_invalid(&self) -> bool {
        !self.is_denial() && (self.code() == 422 || self.says("strict decoding error") || self.says(OWN_FAULTS[0]))
    }

    /// Whether the same request may succeed later.
    pub fn can_pass(&self) -> bool {
        match self.code() {
            _ if matches!(self, Self::Link(_)) => true,
            _ if self.is_denial() => false,
            408 | 429 | 502..=504 => true,
            500 => !OWN_FAULTS.iter().any(|fault| self.says(fault)),
            403 => NOT_READY.iter().any(|reason| self.says(reason)),
            _ => false,
        }
    }

    /// A next step, where the error suggests one.
    pub fn hint(&self) -> &'static str {
        match self.code() {
            _ if self.conflicts().next().is_some() => {
                "to take these fields, add --force-conflicts (or --force-conflicts=crds); to leave them, remove them from the manifest"
            }
            _ if undeclared::is_complaint(&self.to_string()) || self.says("unknown field") => {
                "correct the field's name, or drop unknown fields with --validate=warn"
            }
            _ if self.says("failed calling webhook") || self.says("conversion webhook") => {
                "check that the webhook's pods run, then run this again or raise --timeout"
            }
            _ if self.can_pass() || self.is_kind_unserved() => {
                "this lasted until --timeout; run the command again to finish"
            }
            _ if self.is_denial() => "change the manifest to satisfy the cluster's admission rules",
            401 => "log in again, or check the kubeconfig's user",
            403 => "check this user's rights with kubectl auth can-i, and the namespace's quotas and state",
            409 => "if the manifest has metadata.resourceVersion or uid, remove them; then run the command again",
            400..=599 => "correct the manifest and run the command again",
            _ => "run the command again with -v to see the requests",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_faults_that_can_pass_are_retried() {
        for (code, message, can_pass) in [
            (429, "too many requests", true),
            (500, "etcdserver: leader changed", true),
            (500, "Internal error occurred: failed calling webhook \"w\": connection refused", true),
            (403, "pods \"p\" is forbidden: status unknown for quota: q", true),
            (500, "failed to create typed patch object: .spec.x: field not declared in schema", false),
            (500, "etcdserver: request is too large", false),
            (500, "admission webhook \"w\" denied the request", false),
            (429, "admission webhook \"w\" denied the request", false),
            (403, "forbidden", false),
            (422, "invalid", false),
        ] {
            let body = serde_json::json!({"kind": "Status", "message": message}).to_string();
            assert_eq!(ApiError::from_answer(code, body.as_bytes()).can_pass(), can_pass, "{message}");
        }
        assert!(ApiError::from_answer(502, b"<h1>Bad Gateway</h1>").can_pass());
        assert!(ApiError::from_answer(404, b"404 page not found").is_kind_unserved());
    }
}
