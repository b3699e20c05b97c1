//! The one way in which a write or a delete reaches the cluster.

use applycrd_core::check::Checked;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::problem::Problem;
use applycrd_core::plan::request::apply::Safeguards;
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::plan::saved;

use super::backup::{Backup, SaveDuration};
use crate::cluster::{self, Cluster, Exchange, Form};
use crate::observe::saved_plan;
use crate::write::RequestSink;

/// The client that can write. It exists only for a plan that the checks have passed.
pub struct Sender<'a> {
    plan: &'a Checked,
    is_live: bool,
    /// None without `--backup`, and in a preview.
    backup: Option<Backup<'a>>,
}

impl<'a> Sender<'a> {
    /// Makes the sender for a plan, and opens the backup of a live run. Fails if the backup's
    /// folder cannot be used.
    pub fn new(plan: &'a Checked, cluster: &Cluster) -> Result<Self, Problem> {
        let is_live = cluster.mode.is_live();
        let backup = if is_live {
            Backup::open(&plan.deletes)?
        } else {
            None
        };
        Ok(Self {
            plan,
            is_live,
            backup,
        })
    }

    /// Why the request would destroy what nobody has reviewed, if it would.
    async fn review_objection(
        &self,
        cluster: &Cluster,
        request: &Request,
    ) -> Result<Option<Problem>, ApiError> {
        let options = &self.plan.options;
        let Some(allowance) = &self.plan.reviewed else {
            return Ok(None);
        };
        let id = request.target.id();
        if let Method::Delete { .. } = request.method {
            let Some(reviewed) = allowance.deletes.get(&id.key()) else {
                return Ok(Some(saved::changed_since_review(
                    "it is to be deleted, which the plan does not allow",
                )));
            };
            // The delete names an earlier resourceVersion than this read can, so it fails if
            // anything changes in between.
            let live = cluster
                .get_or_prove_absent(&request.target, Form::Whole)
                .await?;
            return Ok(live.and_then(|live| reviewed.objection(&id, &live)));
        }
        let (Some(reviewed), Some(live)) = (allowance.writes.get(&id.key()), &request.overwrites)
        else {
            return Ok(None);
        };
        Ok(
            saved_plan::objection_to_update(cluster, reviewed, &cluster::parse(live)?, options)
                .await,
        )
    }
}

impl RequestSink for Sender<'_> {
    fn safeguards(&self) -> Safeguards {
        Safeguards {
            is_live: self.is_live,
            backs_up: self.backup.is_some(),
            expects_plan: self.plan.options.expect_plan.is_some(),
        }
    }

    /// Checks the request against the reviewed plan, saves what it would destroy, and sends it.
    async fn send(&self, cluster: &Cluster, request: &Request) -> Result<Exchange, Problem> {
        if self.is_live
            && let Some(objection) = Box::pin(self.review_objection(cluster, request)).await?
        {
            return Err(objection);
        }
        let mut saving = SaveDuration::Short;
        if let Some(backup) = &self.backup {
            saving = Box::pin(backup.save_for(cluster, request)).await?;
        }
        if saving == SaveDuration::Long && matches!(request.method, Method::Delete { .. }) {
            // What the guard saw is old by now. As after any conflict, the caller looks again and
            // sends a new request.
            let stale = ApiError::new(
                Reason::Conflict,
                "the backup took too long for the delete to follow it",
            );
            return Ok(Exchange {
                result: Err(stale),
                repeated: false,
            });
        }
        Ok(cluster.send_checked(self.plan, request).await)
    }
}
