//! Asks what the server serves, one group-version at a time, since one broken aggregated API fails
//! full discovery.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::crd::{Definition, readiness};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::problem::Problem;
use applycrd_core::model::resource::{Resource, group_path, version_path};
use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Mutex;

use super::time::{Poll, sleep};
use super::{Call, Cluster, parse};
use crate::report::Waiting;

/// How long a second API server behind the same address may lag behind the first.
const LAG: Duration = Duration::from_secs(1);

/// When a document was last asked for, and its body, which is `None` after a 404.
type Cached = Option<(Instant, Option<Bytes>)>;

/// The cache of discovery documents, by path. All who wait for the same document share one request.
pub type Documents = RefCell<HashMap<String, Rc<Mutex<Cached>>>>;

impl Cluster {
    /// Gets a document, or takes it from the cache if it was asked for at `since` or later.
    async fn document(&self, path: String, since: Instant) -> Result<Option<Bytes>, ApiError> {
        let slot = self
            .shared
            .documents
            .borrow_mut()
            .entry(path.clone())
            .or_default()
            .clone();
        let mut cached = slot.lock().await;
        if let Some((asked, document)) = cached.as_ref()
            && *asked >= since
        {
            return Ok(document.clone());
        }
        let asked = Instant::now();
        let document = match self.send(Call::discovery(&path)).await.result {
            Ok(reply) => Some(reply.body),
            Err(error) if error.reason == Reason::KindNotServed => None,
            Err(error) => return Err(error),
        };
        *cached = Some((asked, document.clone()));
        Ok(document)
    }

    /// Lists the resources of a group-version, as of `since` or later. There are none if it is not
    /// served.
    pub async fn resources(
        &self,
        api_version: &str,
        since: Instant,
    ) -> Result<Vec<APIResource>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            resources: Option<Vec<APIResource>>,
        }
        let Some(body) = self.document(version_path(api_version), since).await? else {
            return Ok(Vec::new());
        };
        Ok(parse::<List>(&body)?.resources.unwrap_or_default())
    }

    /// Lists a group's `apiVersion`s, the preferred one first.
    pub async fn versions(&self, group: &str, since: Instant) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let Some(body) = self.document(group_path(group), since).await? else {
            return Ok(Vec::new());
        };
        Ok(parse::<APIGroup>(&body)?
            .versions
            .into_iter()
            .map(|version| version.group_version)
            .collect())
    }

    /// Every `apiVersion` that the server has, each group's preferred one first.
    pub async fn all_versions(&self, since: Instant) -> Result<Vec<String>, ApiError> {
        let body = self.document("/apis".into(), since).await?;
        let groups: APIGroupList = parse(&body.unwrap_or_default())?;
        let versions = groups
            .groups
            .into_iter()
            .flat_map(|group| group.versions)
            .map(|version| version.group_version);
        Ok(["v1".into()].into_iter().chain(versions).collect())
    }

    /// Whether discovery confirms that a resource which has just answered with a 404 is gone.
    /// Discovery lags, so this waits a moment for it.
    pub async fn is_gone_from_discovery(&self, resource: &Resource) -> bool {
        let poll = Poll::new(self.with_short_timeout().timeout);
        let mut since = self.started;
        loop {
            match self.resources(&resource.api.api_version, since).await {
                Ok(listed) if listed.iter().all(|entry| entry.name != resource.api.plural) => {
                    return true;
                }
                Ok(_) if poll.again().await => since = Instant::now(),
                _ => return false,
            }
        }
    }

    /// The OpenAPI v3 document of a group-version, no older than `since`, if the server has one.
    pub async fn openapi(&self, api_version: &str, since: Instant) -> Option<Bytes> {
        let path = format!("/openapi/v3{}", version_path(api_version));
        self.document(path, since).await.ok()?
    }

    /// The schema that the server publishes for one version of a CRD, if it publishes any.
    pub async fn published_schema(&self, crd: &Definition, version: &str) -> Option<Value> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let body = self
            .openapi(&format!("{}/{version}", crd.group), Instant::now())
            .await?;
        let reversed_group = crd.group.rsplit('.').collect::<Vec<_>>().join(".");
        let name = format!("{reversed_group}.{version}.{}", crd.kind);
        let mut node = str::from_utf8(&body).ok()?;
        for key in ["components", "schemas", &name] {
            node = serde_json::from_str::<Fields>(node).ok()?.get(key)?.get();
        }
        parse(node.as_bytes()).ok()
    }

    /// Waits until writes are stored at the CRD's storage version. Behind a load balancer each
    /// answer comes from one server, so all answers must agree for a while.
    pub async fn until_storage_version(&self, crd: &Definition) -> Result<(), Problem> {
        let _waiting = Waiting::on(format!("CRD {} to store at {}", crd.name, crd.storage()));
        let poll = Poll::new(self.timeout);
        let hash = readiness::storage_hash(crd);
        let api_version = format!(
            "{}/{}",
            crd.group,
            crd.readable_version().unwrap_or(crd.storage())
        );
        let mut agreed_since = None;
        loop {
            let listed = self.resources(&api_version, Instant::now()).await?;
            let resource = listed.iter().find(|resource| resource.name == crd.plural);
            let is_behind = match resource {
                Some(resource) => {
                    matches!(&resource.storage_version_hash, Some(shown) if *shown != hash)
                }
                None => true,
            };
            if is_behind {
                agreed_since = None;
                if !poll.again().await {
                    let cause = format!("the server does not store at {} yet", crd.storage());
                    return Err(Problem::failure(cause, "run the command again"));
                }
            } else if agreed_since.get_or_insert_with(Instant::now).elapsed() >= LAG {
                return Ok(());
            } else {
                sleep(LAG / 8).await;
            }
        }
    }
}
