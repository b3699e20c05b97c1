//! Asks what the host's policy and the server's authorizer would say, so that a run can stop before its first write.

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
    /// None if it is denied, or else what the authorizer says about why not.
    pub async fn authorization(&self, right: &Right) -> Result<Option<String>, ApiError> {
        let (all, params) = (
            Access::review().target,
            PostParams {
                dry_run: !self.mode.is_live(),
                field_manager: None,
            },
        );
        let built = all
            .requests()
            .create(&params, right.review().to_string().into());
        let review: Value = parse(
            &self
                .send(Call::new("asking for", &all, JSON, built))
                .await
                .result?
                .body,
        )?;
        Ok((review["status"]["allowed"] == true).then(|| {
            review["status"]["reason"]
                .as_str()
                .unwrap_or_default()
                .into()
        }))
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
        host::demand(&boundary::access(access, !self.mode.is_live()))
            .map_or(Ok(()), |denial| Err(denial.into()))
    }

    fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        let access = Access {
            verbs: &[Verb::Delete],
            target: target.clone(),
        };
        host::forbids(&boundary::access(&access, !self.mode.is_live())).map(Problem::from)
    }
}
