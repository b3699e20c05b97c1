//! Asks what the server serves, one group-version at a time, since one broken aggregated API fails full discovery.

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

/// How long a second server behind the same address may lag behind the first.
const LAG: Duration = Duration::from_secs(1);

/// A document, or none for a 404, and when it was asked for.
type Cached = Option<(Instant, Option<Bytes>)>;

/// Shares each answer among all who are waiting for something in the same document.
pub type Documents = RefCell<HashMap<String, Rc<Mutex<Cached>>>>;

impl Cluster {
    /// The document as it was no earlier than `since`.
    async fn document(&self, path: String, since: Instant) -> Result<Option<Bytes>, ApiError> {
        let slot = self
            .shared
            .documents
            .borrow_mut()
            .entry(path.clone())
            .or_default()
            .clone();
        let mut cached = slot.lock().await;
        if let Some((_, document)) = cached.as_ref().filter(|(asked, _)| *asked >= since) {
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

    /// The resources of a group-version. There are none if it is not served.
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

    /// A group's `apiVersion`s, the preferred one first.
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
        let groups: APIGroupList = parse(
            &self
                .document("/apis".into(), since)
                .await?
                .unwrap_or_default(),
        )?;
        let versions = groups
            .groups
            .into_iter()
            .flat_map(|group| group.versions)
            .map(|version| version.group_version);
        Ok(["v1".into()].into_iter().chain(versions).collect())
    }

    /// Whether discovery, which lags, stops listing a resource that has just answered with a 404.
    pub async fn has_dropped(&self, resource: &Resource) -> bool {
        let (poll, mut since) = (Poll::new(self.briefly().timeout), self.started);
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

    /// The schema that the server publishes for one version of a CRD, if it publishes any.
    pub async fn published_schema(&self, crd: &Definition, version: &str) -> Option<Value> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let path = format!(
            "/openapi/v3{}",
            version_path(&format!("{}/{version}", crd.group))
        );
        let body = self.document(path, Instant::now()).await.ok()??;
        let name = format!(
            "{}.{version}.{}",
            crd.group.rsplit('.').collect::<Vec<_>>().join("."),
            crd.kind
        );
        let mut node = str::from_utf8(&body).ok()?;
        for key in ["components", "schemas", &name] {
            node = serde_json::from_str::<Fields>(node).ok()?.get(key)?.get();
        }
        parse(node.as_bytes()).ok()
    }

    /// Waits until writes are stored at the CRD's storage version. Behind a load balancer each answer comes from one
    /// server, so all answers must agree for a while.
    pub async fn until_storing(&self, crd: &Definition) -> Result<(), Problem> {
        let _waiting = Waiting::on(format!("CRD {} to store at {}", crd.name, crd.storage()));
        let (poll, hash) = (Poll::new(self.timeout), readiness::storage_hash(crd));
        let api_version = format!("{}/{}", crd.group, crd.readable().unwrap_or(crd.storage()));
        let mut agreed_since = None;
        loop {
            let listed = self.resources(&api_version, Instant::now()).await?;
            let resource = listed.iter().find(|resource| resource.name == crd.plural);
            if resource.is_none_or(|resource| {
                resource
                    .storage_version_hash
                    .as_ref()
                    .is_some_and(|shown| *shown != hash)
            }) {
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
