//! Asks what the server serves, one group-version at a time, since one broken aggregated API fails full discovery.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Mutex;

use super::{Api, ApiError, Call, JSON, parse};
use crate::crd::Definition;
use crate::plan::resource::{escape, root};

/// A document, or none for a 404, and when it was asked for.
type Cached = Option<(Instant, Option<Bytes>)>;

/// Shares each answer among all who are waiting for something in the same document.
#[derive(Default)]
pub struct Discovery {
    documents: RefCell<HashMap<String, Rc<Mutex<Cached>>>>,
}

impl Discovery {
    /// The document as it was no earlier than `since`.
    async fn document(&self, api: &Api, path: String, since: Instant) -> Result<Option<Bytes>, ApiError> {
        let slot = self.documents.borrow_mut().entry(path.clone()).or_default().clone();
        let mut cached = slot.lock().await;
        if let Some((_, document)) = cached.as_ref().filter(|(asked, _)| *asked >= since) {
            return Ok(document.clone());
        }
        let asked = Instant::now();
        let document = api.found(Call::get(path.clone(), JSON, format!("discovering {path}"))).await?;
        *cached = Some((asked, document.clone()));
        Ok(document)
    }

    /// The resources of a group-version. There are none if it is not served.
    pub async fn resources(&self, api: &Api, api_version: &str, since: Instant) -> Result<Vec<APIResource>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            resources: Option<Vec<APIResource>>,
        }
        let Some(body) = self.document(api, root(api_version), since).await? else { return Ok(Vec::new()) };
        Ok(serde_json::from_slice::<List>(&body).map_err(ApiError::unreadable)?.resources.unwrap_or_default())
    }

    /// A group's `apiVersion`s, the preferred one first.
    pub async fn versions(&self, api: &Api, group: &str, since: Instant) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let Some(body) = self.document(api, format!("/apis/{}", escape(group)), since).await? else {
            return Ok(Vec::new());
        };
        let group: APIGroup = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        Ok(group.versions.into_iter().map(|version| version.group_version).collect())
    }

    /// The schema that the server publishes for one version of a CRD, if it publishes any.
    pub async fn schema(&self, api: &Api, crd: &Definition, version: &str, since: Instant) -> Option<Value> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let path = format!("/openapi/v3{}", root(&format!("{}/{version}", crd.group)));
        let body = self.document(api, path, since).await.ok()??;
        let name = format!("{}.{version}.{}", crd.group.rsplit('.').collect::<Vec<_>>().join("."), crd.kind);
        let mut node = str::from_utf8(&body).ok()?;
        for key in ["components", "schemas", &name] {
            node = serde_json::from_str::<Fields>(node).ok()?.get(key)?.get();
        }
        parse(node.as_bytes()).ok()
    }
}
