//! Asks what the host's policy and the server's authorizer would say, so that a run can stop before
//! its first write.

use applycrd_core::check::rights::Right;
use applycrd_core::model::access::{Access, Policy, Verb};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::Target;
use kube::core::params::PostParams;
use serde_json::Value;

use super::{Call, Cluster, JSON, parse};
use crate::boundary;
use crate::boundary::host;

impl Cluster {
    /// Asks the server whether this user has a right. Returns the authorizer's reason for allowing
    /// it, or `None` if it is denied.
    pub async fn authorization(&self, right: &Right) -> Result<Option<String>, ApiError> {
        let reviews = Access::review().target;
        let params = PostParams {
            dry_run: !self.mode.is_live(),
            field_manager: None,
        };
        let built = reviews
            .requests()
            .create(&params, right.review().to_string().into());
        let call = Call::new("asking for", &reviews, JSON, built);
        let reply = self.send(call).await.result?;
        let review: Value = parse(&reply.body)?;
        if review["status"]["allowed"] != true {
            return Ok(None);
        }
        let reason = review["status"]["reason"].as_str().unwrap_or_default();
        Ok(Some(reason.into()))
    }
}

impl Policy for Cluster {
    fn permits(&self, access: &Access) -> bool {
        host::permits(&boundary::access(access, !self.mode.is_live()))
    }

    fn demand(&self, access: &Access) -> Result<(), Problem> {
        // An offline run only says what it would do.
        if self.mode.is_offline() {
            return Ok(());
        }
        match host::demand(&boundary::access(access, !self.mode.is_live())) {
            Some(denial) => Err(denial.into()),
            None => Ok(()),
        }
    }

    fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        let access = Access {
            verbs: &[Verb::Delete],
            target: target.clone(),
        };
        host::forbids(&boundary::access(&access, !self.mode.is_live())).map(Problem::from)
    }
}
