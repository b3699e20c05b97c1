//! Reads the cluster's CRDs, and as little of their objects as tells what each needs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::problem::{Problem, Sample, Severity};
use applycrd_core::model::resource::{Resource, Target};
use applycrd_core::render::inspect;
use applycrd_core::render::inspect::{Census, CrdSummary};
use futures::future::{Either, select};
use tokio::sync::Mutex;

use crate::cluster::time::sleep;
use crate::cluster::{Cluster, Form, Head};

/// How long to wait for a list that needs a conversion webhook. The server itself gives the webhook
/// 30 seconds.
const PATIENCE: Duration = Duration::from_secs(5);

/// Lists the cluster's CRDs, and keeps an outline of each.
pub async fn outlines(cluster: &Cluster, crds: &Rc<Resource>) -> Result<Vec<CrdSummary>, Problem> {
    let collection = crds.all();
    let mut outlines = Vec::new();
    cluster.demand(&Access::list(&collection))?;
    let listed = cluster
        .pages(&collection, Form::Whole)
        .of_size(50)
        .visit_all(|outline| outlines.push(outline))
        .await;
    listed.map_err(|error| Problem {
        title: "cannot list the CRDs".into(),
        ..error.into()
    })?;
    Ok(outlines)
}

/// Reads the outline of one CRD. Returns `None` if it does not exist.
pub async fn outline(cluster: &Cluster, crd: &Target) -> Result<Option<CrdSummary>, Problem> {
    cluster.demand(&Access::get(crd))?;
    Ok(cluster.get_or_prove_absent(crd, Form::Whole).await?)
}

/// Counts the objects of CRDs, and finds those that are outdated or cannot be converted.
pub struct CensusTaker<'a> {
    cluster: &'a Cluster,
    /// For each conversion webhook, whether a request through it has timed out.
    webhooks: RefCell<HashMap<String, Rc<Mutex<bool>>>>,
}

impl<'a> CensusTaker<'a> {
    /// Starts with no webhook known to hang.
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            webhooks: RefCell::default(),
        }
    }

    /// Takes the census of one CRD. Also returns a warning if something could not be seen.
    pub async fn take(&self, outline: &CrdSummary) -> (Census, Option<Problem>) {
        let mut census = Census::default();
        let unseen = self.fill(outline, &mut census).await.err();
        (
            census,
            unseen.map(|problem| Problem {
                severity: Severity::Warning,
                ..problem
            }),
        )
    }

    async fn fill(&self, outline: &CrdSummary, census: &mut Census) -> Result<(), Problem> {
        let crd = outline.definition();
        let deprecated = outline.deprecated_versions();
        if !outline.was_established() {
            return Ok(());
        }
        let first = crd.instance_resource()?;
        if !self.cluster.permits(&Access::list(&first.all())) {
            return Err(Problem::failure(
                "policy does not let them be listed",
                "allow that",
            ));
        }
        let others = crd
            .served()
            .filter(|version| crd.converts_by_webhook && *version != first.api.version);
        for resource in [first.clone()]
            .into_iter()
            .chain(others.map(|version| crd.resource(version)))
        {
            let collection = resource.all();
            let is_first = resource == first;
            let converts =
                crd.converts_by_webhook && crd.stored_versions != [resource.api.version.as_str()];
            // Any one object shows whether another version works. With no other version, each one
            // may be the odd one.
            let needs_all =
                is_first && (!deprecated.is_empty() || converts && crd.served().count() == 1);
            let sought = needs_all.then_some(&deprecated[..]);
            let result = if converts && let Some(webhook) = outline.webhook() {
                self.through_webhook(webhook, &collection, sought, census.objects.is_some())
                    .await
            } else {
                tally(self.cluster, &collection, sought, None).await
            };
            match result {
                Ok((count, outdated)) if is_first => {
                    census.objects = Some(count);
                    census.outdated = outdated;
                }
                Ok((count, _)) => census.objects = Some(count),
                Err(error) if error.reason == Reason::ConversionFailed => {
                    census
                        .unconverted
                        .get_or_insert((resource.api.version.clone(), error.message));
                }
                Err(error) => return Err(error.into()),
            }
            if census
                .objects
                .is_some_and(|count| count == 0 || census.unconverted.is_some())
            {
                break;
            }
        }
        Ok(())
    }

    /// Tallies a collection whose objects need converting. One request at a time goes to each
    /// webhook, so that one which hangs holds up only that.
    async fn through_webhook(
        &self,
        webhook: String,
        collection: &Target,
        sought: Option<&[&str]>,
        has_objects: bool,
    ) -> Result<Tally, ApiError> {
        let state = self
            .webhooks
            .borrow_mut()
            .entry(webhook)
            .or_default()
            .clone();
        let mut has_hung = state.lock().await;
        let patience = PATIENCE.min(self.cluster.timeout);
        if *has_hung && has_objects {
            return Err(silence(patience));
        }
        let wait = Some(if *has_hung { patience / 20 } else { patience });
        // A failed conversion is the answer, so it is not tried again.
        let result = match tally(&self.cluster.without_retries(), collection, sought, wait).await {
            Err(error) if error.is_transient() && error.reason != Reason::ConversionFailed => {
                tally(self.cluster, collection, sought, wait).await
            }
            result => result,
        };
        *has_hung |= result
            .as_ref()
            .is_err_and(|error| *error == silence(patience));
        result
    }
}

fn silence(patience: Duration) -> ApiError {
    ApiError::new(
        Reason::ConversionFailed,
        format!("no answer came in {patience:?}"),
    )
}

/// How many objects there are, and those that use a sought version.
type Tally = (usize, Sample);

/// Counts the objects of a collection. With versions to look for, it lists every object. `patience`
/// is for each request.
async fn tally(
    cluster: &Cluster,
    collection: &Target,
    sought: Option<&[&str]>,
    patience: Option<Duration>,
) -> Result<Tally, ApiError> {
    let Some(versions) = sought else {
        return Ok((
            within(patience, cluster.count(collection)).await?,
            Sample::default(),
        ));
    };
    let mut pages = cluster.pages(collection, Form::Metadata);
    let mut count = 0;
    let mut users = Sample::default();
    let mut visit = |Head { metadata }| {
        count += 1;
        if inspect::uses_any(&metadata, versions) {
            let parts = Vec::from_iter(metadata.namespace.into_iter().chain(metadata.name));
            users.add(parts.join("/"));
        }
    };
    while within(patience, pages.next(&mut visit)).await? {}
    Ok((count, users))
}

async fn within<T>(
    patience: Option<Duration>,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let Some(patience) = patience else {
        return request.await;
    };
    match select(pin!(request), pin!(sleep(patience))).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => Err(silence(patience)),
    }
}
