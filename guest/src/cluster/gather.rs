//! Reads many objects of one collection by a list, where that is cheaper than a get for each.

use std::collections::HashSet;

use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::resource::Target;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Cluster, Form, parse};
use crate::boundary::host;

/// Fewer objects than this are always read one by one.
const FEWEST_LISTED: usize = 4;
/// About so many objects of a list cost as much as one get.
const LISTED_PER_GET: usize = 10;
/// So many objects of the largest size fit the host's limit on a response.
const MOST_PER_PAGE: usize = 200;
const BYTES_PER_PAGE: usize = 2 << 20;

#[derive(Deserialize)]
struct Item {
    kind: Option<IgnoredAny>,
    metadata: Name,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

impl Cluster {
    /// Lists the collection, and visits the objects that have these names. Returns true if the
    /// result is complete, so that a name which was not visited does not exist. Returns false if
    /// gets would be cheaper for the rest, or a list is not allowed.
    pub async fn get_by_listing(
        &self,
        collection: &Target,
        names: &HashSet<String>,
        form: Form,
        mut visit: impl AsyncFnMut(String, Bytes),
    ) -> Result<bool, ApiError> {
        if names.len() < FEWEST_LISTED
            || host::limits_responses()
            || !self.permits(&Access::list(collection))
        {
            return Ok(false);
        }
        // The first page tells how many others there are, and how large they are.
        let mut pages = self
            .pages(collection, form)
            .of_size((names.len() * 2).min(100) as u32);
        let mut listed = 0;
        let mut bytes = 0;
        let mut found = 0;
        loop {
            let mut page = Vec::new();
            match pages.next(|item: Box<RawValue>| page.push(item)).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => return Ok(false),
                Ok(_) => {}
            }
            for json in page {
                listed += 1;
                bytes += json.get().len();
                let item: Item = parse(json.get().as_bytes())?;
                if names.contains(&item.metadata.name) {
                    found += 1;
                    let object = if item.kind.is_some() {
                        into_bytes(json)
                    } else {
                        with_type_meta(&json, collection)
                    };
                    visit(item.metadata.name, object).await;
                }
            }
            match pages.remaining() {
                None => return Ok(true),
                Some(_) if found == names.len() => return Ok(true),
                Some(remaining) if listed + remaining > names.len() * LISTED_PER_GET => {
                    return Ok(false);
                }
                Some(_) => {
                    let average_size = 1 + bytes / listed.max(1);
                    let page_size = (BYTES_PER_PAGE / average_size).clamp(10, MOST_PER_PAGE);
                    pages = pages.of_size(page_size as u32);
                }
            }
        }
    }
}

fn into_bytes(json: Box<RawValue>) -> Bytes {
    Box::<str>::from(json).into_boxed_bytes().into()
}

/// Adds `apiVersion` and `kind`, which the items in a list of a built-in kind lack.
fn with_type_meta(json: &RawValue, collection: &Target) -> Bytes {
    let api = &collection.resource.api;
    let head = format!(
        "{{\"apiVersion\":{},\"kind\":{},",
        json!(api.api_version),
        json!(api.kind)
    );
    json.get().replacen('{', &head, 1).into()
}
