//! Lists a resource a page at a time, so that memory does not grow with the number of objects.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Api, ApiError, Call, Form, parse};
use crate::plan::resource::{Target, escape};

pub struct Pages<'a> {
    api: &'a Api,
    target: Target,
    form: Form,
    /// None after the last page.
    token: Option<String>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Api {
    pub fn pages(&self, target: &Target, form: Form) -> Pages<'_> {
        Pages { api: self, target: target.clone(), form, token: Some(String::new()) }
    }

    /// Visits every object.
    pub async fn each(&self, target: &Target, form: Form, mut visit: impl FnMut(Value)) -> Result<(), ApiError> {
        let mut pages = self.pages(target, form);
        while pages.next(&mut visit).await? {}
        Ok(())
    }
}

impl Pages<'_> {
    /// Visits the objects of the next page. False if there is none.
    pub async fn next(&mut self, mut visit: impl FnMut(Value)) -> Result<bool, ApiError> {
        let Some(token) = self.token.take() else { return Ok(false) };
        // A hundred objects of the largest size still fit the host's limit on a response.
        let limit = if self.form == Form::Whole { 100 } else { 250 };
        let resume = if token.is_empty() { token } else { format!("&continue={}", escape(&token)) };
        let uri = format!("{}?limit={limit}{resume}", self.target.path());
        let call = Call::get(uri, self.form.accept(true), format!("listing {}", self.target.resource.plural));
        let body = match self.api.send(&call).await.result {
            Ok(reply) => reply.body,
            // The list's snapshot has expired. The answer says where to go on in a newer one.
            Err(ApiError::Server(status)) if status.code == 410 => {
                let token = status.metadata.as_ref().and_then(|list| list.continue_.clone());
                self.token = Some(token.ok_or(ApiError::Server(status))?);
                return Ok(true);
            }
            Err(error) => return Err(error),
        };
        let page: Page = serde_json::from_slice(&body).map_err(ApiError::unreadable)?;
        self.token = page.metadata.continue_.filter(|token| !token.is_empty());
        for item in page.items.unwrap_or_default() {
            visit(parse(item.get().as_bytes())?);
        }
        Ok(true)
    }
}
