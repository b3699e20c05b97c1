//! Lists a resource a page at a time, so that memory does not grow with the number of objects.

use applycrd_core::access::{Access, Policy};
use applycrd_core::api_error::{ApiError, Reason};
use applycrd_core::check::stored::Obstacle;
use applycrd_core::resource::Target;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::core::params::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::time::Poll;
use super::{Call, Cluster, Form, parse};

pub struct Pages<'a> {
    cluster: &'a Cluster,
    target: &'a Target,
    form: Form,
    /// None after the last page.
    params: Option<ListParams>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    pub fn pages<'a>(&'a self, target: &'a Target, form: Form) -> Pages<'a> {
        // A hundred objects of the largest size still fit the host's limit on a response.
        let limit = if form == Form::Whole { 100 } else { 250 };
        Pages { cluster: self, target, form, params: Some(ListParams::default().limit(limit)) }
    }

    /// Visits every object, if policy allows the list.
    pub async fn scan<T: DeserializeOwned>(
        &self,
        target: &Target,
        form: Form,
        mut visit: impl FnMut(T),
    ) -> Result<(), Obstacle> {
        self.demand(&Access::list(target))?;
        let mut pages = self.pages(target, form);
        while pages.next(&mut visit).await? {}
        Ok(())
    }
}

impl Pages<'_> {
    /// Visits the objects of the next page. False if there is none.
    pub async fn next<T: DeserializeOwned>(&mut self, mut visit: impl FnMut(T)) -> Result<bool, ApiError> {
        let Some(mut params) = self.params.take() else { return Ok(false) };
        let poll = Poll::new(self.cluster.timeout);
        let body = loop {
            let call = Call::new("listing", self.target, self.form.accept(true), self.target.requests().list(&params));
            match self.cluster.send(call).await.result {
                Ok(reply) => break reply.body,
                Err(ApiError { reason: Reason::Expired(Some(token)), .. }) if poll.again().await => {
                    params.continue_token = Some(token);
                }
                Err(error) => return Err(error),
            }
        };
        let page: Page = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        self.params =
            page.metadata.continue_.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token));
        for item in page.items.unwrap_or_default() {
            visit(parse(item.get().as_bytes())?);
        }
        Ok(true)
    }
}
