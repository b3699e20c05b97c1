//! The hint that tells the user what to do about each error.

use super::{ApiError, Reason};
use crate::model::problem::{Problem, Severity};

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::new(Severity::Failure, "a request failed")
            .hint(error.hint())
            .cause(error)
    }
}

impl ApiError {
    /// What the user can do about this error, whatever the request was.
    pub(crate) fn hint(&self) -> &'static str {
        let says = |text: &str| self.unredacted().contains(text);
        match self.reason {
            Reason::FieldsOwned(_) => {
                "to take these fields, add --force-conflicts; to leave them, remove them from the \
                manifest"
            }
            Reason::UndeclaredField | Reason::UnknownField => {
                "correct the field's name, or drop unknown fields with --validate=warn"
            }
            Reason::WebhookDown(_) if says("\" not found") => {
                "the webhook's Service does not exist: install what serves it, or delete the \
                webhook configuration that is left over"
            }
            Reason::ConversionFailed if says("\" not found") => {
                "the conversion webhook's Service does not exist: install what serves it, or \
                correct the CRD's spec.conversion"
            }
            Reason::WebhookDown(_) | Reason::ConversionFailed
                if says("x509") || says("certificate") =>
            {
                "the server does not trust the webhook: check its caBundle, and whatever \
                injects that"
            }
            Reason::WebhookDown(_) | Reason::ConversionFailed => {
                "check that the webhook's pods run, then run this again or raise --timeout"
            }
            Reason::NotReady => {
                "check that the cluster's controllers run, then run the command again"
            }
            Reason::KindNotServed => {
                "check that its CRD or APIService serves this version, then run the command again"
            }
            Reason::NoAnswer
            | Reason::TooManyRequests
            | Reason::Unavailable
            | Reason::Expired(_) => "this outlasted the retries; run the command again to finish",
            Reason::Denied => "satisfy the cluster's admission rules, then run the command again",
            Reason::Unauthorized => "log in again, or check the kubeconfig's user",
            Reason::Forbidden if self.is_escalation() => {
                "this user must hold what the role grants, or the right to escalate or bind it; \
                kubectl applycrd policy --rbac USER prints those"
            }
            Reason::Forbidden if self.is_rbac_denial() => {
                "grant this user that right; kubectl applycrd policy --rbac USER prints all that \
                an apply needs, and with --read-only all that a review needs"
            }
            _ if says("custom resource definition is terminating") => {
                "its CRD is being deleted; kubectl applycrd inspect --only-problems shows what holds it"
            }
            Reason::Forbidden => "remove what the server objects to, then run the command again",
            Reason::Constrained if says("being terminated") => {
                "add the Namespace to the input, so that it is waited out and created anew; \
                kubectl describe namespace shows what holds it"
            }
            Reason::Constrained => {
                "change the manifest to fit, or the namespace's quota, limit range or \
                security level"
            }
            Reason::Missing { .. } => "create what is missing, or add it to the input",
            Reason::NotFound => "someone else deleted it meanwhile; run the command again",
            Reason::Conflict => {
                "if the manifest has metadata.resourceVersion or uid, remove them; then run the \
                command again"
            }
            Reason::Immutable => {
                "undo that change: a new object would lose what this one holds, so it is never \
                recreated"
            }
            Reason::Rejected if says("invalid group/version") => {
                "its managedFields name a version that is gone: run kubectl applycrd \
                migrate on its CRD"
            }
            Reason::Rejected
                if says("typed live object") || says("manager for existing fields") =>
            {
                "the stored object does not fit its CRD's schema: correct it with kubectl edit"
            }
            Reason::Rejected if says("too large") || says("larger than max") => {
                "make the object smaller, or split it"
            }
            Reason::Malformed(_) | Reason::Invalid | Reason::Rejected => {
                "correct the manifest and run the command again"
            }
            Reason::NotSent | Reason::Unreadable => {
                "run the command again with -v to see the requests"
            }
        }
    }
}
