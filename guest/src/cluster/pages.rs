//! Lists a resource a page at a time, so that memory does not grow with the number of objects.

use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::model::resource::Target;
use applycrd_core::observed::Obstacle;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::core::params::ListParams;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::time::Poll;
use super::{Call, Cluster, Form, parse};

const METADATA_PER_PAGE: u32 = 250;

/// A list in progress, which requests each page when it is asked for.
pub struct Pages<'a> {
    cluster: &'a Cluster,
    target: &'a Target,
    form: Form,
    /// The parameters of the next request. `None` after the last page.
    params: Option<ListParams>,
    /// How many objects follow, if the server said so.
    remaining: usize,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    /// Prepares a list of the collection. It does not ask policy, and sends nothing yet.
    pub fn pages<'a>(&'a self, target: &'a Target, form: Form) -> Pages<'a> {
        // A hundred objects of the largest size still fit the host's limit on a response.
        let limit = if form == Form::Whole {
            100
        } else {
            METADATA_PER_PAGE
        };
        Pages {
            cluster: self,
            target,
            form,
            params: Some(ListParams::default().limit(limit)),
            remaining: 0,
        }
    }

    /// Counts the objects of a collection. One request will do where the server says how many
    /// objects follow the first.
    pub async fn count(&self, collection: &Target) -> Result<usize, ApiError> {
        let mut pages = self.pages(collection, Form::Metadata).of_size(1);
        let mut count = 0;
        while pages.remaining == 0 && pages.next(|_: IgnoredAny| count += 1).await? {
            pages = pages.of_size(METADATA_PER_PAGE);
        }
        Ok(count + pages.remaining)
    }

    /// Visits every object, if policy allows the list.
    pub async fn scan<T: DeserializeOwned>(
        &self,
        target: &Target,
        form: Form,
        visit: impl FnMut(T),
    ) -> Result<(), Obstacle> {
        self.demand(&Access::list(target))?;
        Ok(self.pages(target, form).visit_all(visit).await?)
    }
}

impl Pages<'_> {
    /// How many objects are still to come: zero if the server does not say, and `None` after the
    /// last page.
    pub fn remaining(&self) -> Option<usize> {
        self.params.as_ref().map(|_| self.remaining)
    }

    /// Sets how many objects each further page may hold.
    pub fn of_size(self, limit: u32) -> Self {
        Self {
            params: self.params.map(|params| params.limit(limit)),
            ..self
        }
    }

    /// Sets the field selector.
    pub fn with_fields(self, selector: &str) -> Self {
        Self {
            params: self.params.map(|params| params.fields(selector)),
            ..self
        }
    }

    /// Sets the label selector.
    pub fn with_labels(self, selector: &str) -> Self {
        Self {
            params: self.params.map(|params| params.labels(selector)),
            ..self
        }
    }

    /// Visits the objects of all remaining pages.
    pub async fn visit_all<T: DeserializeOwned>(
        mut self,
        mut visit: impl FnMut(T),
    ) -> Result<(), ApiError> {
        while self.next(&mut visit).await? {}
        Ok(())
    }

    /// Visits the objects of the next page. Returns false if there is no next page.
    pub async fn next<T: DeserializeOwned>(
        &mut self,
        mut visit: impl FnMut(T),
    ) -> Result<bool, ApiError> {
        let Some(mut params) = self.params.take() else {
            return Ok(false);
        };
        let poll = Poll::new(self.cluster.timeout);
        let body = loop {
            let call = Call::new(
                "listing",
                self.target,
                self.form.accept(true),
                self.target.requests().list(&params),
            );
            match self.cluster.send(call).await.result {
                Ok(reply) => break reply.body,
                Err(ApiError {
                    reason: Reason::Expired(Some(token)),
                    ..
                }) if poll.again().await => {
                    params.continue_token = Some(token);
                }
                Err(error) => return Err(error),
            }
        };
        let page: Page = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        self.remaining = page
            .metadata
            .remaining_item_count
            .and_then(|count| count.try_into().ok())
            .unwrap_or(0);
        if let Some(token) = page.metadata.continue_
            && !token.is_empty()
        {
            self.params = Some(params.continue_token(&token));
        }
        for item in page.items.unwrap_or_default() {
            visit(parse(item.get().as_bytes())?);
        }
        Ok(true)
    }
}
