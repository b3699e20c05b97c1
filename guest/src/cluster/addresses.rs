//! Finds the Service that has a cluster IP or a node port. The server says only that one does.

use applycrd_core::fields::service;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::identity::Identity;
use applycrd_core::snapshot::Entry;
use serde_json::Value;

use super::{Cluster, Form};

impl Cluster {
    /// Says which other Service has an address that the entry's `manifest` asks for, if one does.
    pub async fn address_holder(
        &self,
        entry: &Entry,
        manifest: &Value,
    ) -> Result<Option<String>, ApiError> {
        let wanted = service::addresses(manifest);
        if wanted.is_empty() {
            return Ok(None);
        }
        let collection = entry.target.resource.all();
        if !self.permits(&Access::list(&collection)) {
            let why = "policy does not allow the list of Services that would show whether its new \
                address is free";
            return Err(ApiError::new(Reason::Forbidden, why));
        }
        let mut holder = None;
        let visit = |other: Value| {
            let name = Identity::of(&other).namespaced_name();
            for address in service::addresses(&other) {
                if wanted.contains(&address) && name != entry.object.id.namespaced_name() {
                    holder = Some(format!("the Service {name} has {address} already"));
                }
            }
        };
        self.pages(&collection, Form::Whole)
            .visit_all(visit)
            .await?;
        Ok(holder)
    }

    /// Adds the holder to an error that says an address is taken, where it can be found.
    pub async fn naming_holder(&self, mut error: ApiError, entry: &Entry) -> ApiError {
        if error.is_address_taken()
            && let Ok(Some(holder)) = self.address_holder(entry, &entry.object.value()).await
        {
            error.message += &format!("\n{holder}");
        }
        error
    }
}
