//! Previews the updates for which a plain dry run would give the wrong answer.

use applycrd_core::fields::simulate;
use applycrd_core::fields::update::Update;
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::json::Json;
use applycrd_core::model::options::{Strategy, WriteOptions};
use applycrd_core::plan::request::{Method, Request};
use applycrd_core::snapshot::{Entry, Live};
use serde_json::Value;

use crate::cluster;
use crate::cluster::Cluster;

/// The dry runs of one update that a plain write cannot stand in for.
pub(super) struct UpdateDryRuns<'a> {
    /// Where the dry runs are sent.
    pub(super) cluster: &'a Cluster,
    /// The object to update.
    pub(super) entry: &'a Entry,
    /// The options that this entry is written with.
    pub(super) writing: &'a WriteOptions,
}

impl UpdateDryRuns<'_> {
    async fn send(&self, method: Method, body: &Value) -> Result<Value, ApiError> {
        let request = Request::new(
            &self.entry.target,
            method,
            body.to_string().into(),
            self.writing,
        )
        .wanting_object();
        cluster::parse(&self.cluster.dry_run(&request).await.result?.body)
    }

    /// An apply that conflicts only where the real one would, after it has adopted our earlier
    /// updates.
    async fn apply(&self, update: &Update) -> Result<Value, ApiError> {
        let adopted = update
            .ownership
            .iter()
            .flat_map(|ownership| &ownership.adopted);
        let is_ours = |owner: &String| adopted.clone().any(|manager| manager == owner);
        let force = self.writing.forces(&self.entry.object.id);
        let mut result = match self.send(Method::Apply { force }, &update.body).await {
            Err(ApiError {
                reason: Reason::FieldsOwned(owners),
                ..
            }) if owners.iter().all(is_ours) => {
                self.send(Method::Apply { force: true }, &update.body).await
            }
            result => result,
        }?;
        if let Some(ownership) = &update.ownership {
            simulate::drop_abandoned(&mut result, &update.body, ownership);
        }
        Ok(result)
    }

    /// Previews an apply that first adopts fields from other managers. A dry run cannot keep the
    /// adoption that the real apply starts with, so its effect goes in a merge patch.
    pub(super) async fn with_adoption(
        &self,
        update: &Update,
        live: &Value,
    ) -> Result<Value, ApiError> {
        let mut result = match self.apply(update).await {
            Err(error) if error.reason == Reason::Invalid => {
                simulate::result(Strategy::ServerSide, update, live)
            }
            result => result?,
        };
        for field in ["managedFields", "resourceVersion", "generation"] {
            result.set(&["metadata", field], live["metadata"][field].clone());
        }
        if let Some(metadata) = result["metadata"].as_object_mut() {
            metadata.retain(|_, value| !value.is_null());
        }
        self.send(Method::MergePatch, &simulate::merge_patch(live, &result))
            .await
    }

    /// Previews an apply under the CRD's old schema, or returns `None` if that cannot tell. The
    /// server still knows the conflicts and merges lists best, where the old schema lets the object
    /// through.
    pub(super) async fn under_old_schema(
        &self,
        update: Option<&Update>,
        live: &Live,
    ) -> Result<Option<Value>, ApiError> {
        let (Some(update), Live::Present(_), Strategy::ServerSide) =
            (update, live, self.writing.strategy)
        else {
            return Ok(None);
        };
        match self.apply(update).await {
            Ok(merged) => Ok(Some(merged)),
            Err(error)
                if error.reason == Reason::Immutable
                    && self.writing.may_recreate(&self.entry.object.id) =>
            {
                Err(error)
            }
            Err(error) if error.is_invalid() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
