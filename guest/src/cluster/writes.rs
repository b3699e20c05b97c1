//! The requests that change an object.

use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::options::Validation;
use applycrd_core::model::resource::Target;
use bytes::Bytes;
use kube::core::params::{DeleteParams, Patch, PatchParams, PostParams, Preconditions, ValidationDirective};
use serde_json::Value;

use super::{Call, Cluster, Exchange, Form};

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Apply { force: bool },
    Create,
    Replace,
    Merge,
}

/// What the garbage collector does with the objects that a deleted one owns.
#[derive(Clone, Copy)]
pub enum Dependents {
    Go,
    Stay,
}

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub manager: &'a str,
    pub validation: Validation,
    pub answer: Form,
}

impl Cluster {
    pub async fn write(&self, how: Write, target: &Target, body: Bytes, options: WriteOptions<'_>) -> Exchange {
        let is_apply = matches!(how, Write::Apply { .. });
        let validation = match options.validation {
            // An apply refuses unknown fields in any case. Validation only adds a second parse, in search of repeated
            // keys, which this body cannot have. For a CRD that is a fifth of the server's work on the request.
            _ if is_apply && target.resource.is_crds() => ValidationDirective::Ignore,
            Validation::Strict => ValidationDirective::Strict,
            Validation::Warn => ValidationDirective::Warn,
            Validation::Ignore => ValidationDirective::Ignore,
        };
        let (requests, name) = (target.requests(), target.name());
        let post = PostParams { dry_run: self.dry_run, field_manager: Some(options.manager.into()) };
        let force = how == Write::Apply { force: true };
        let patch = PatchParams { dry_run: self.dry_run, force, ..PatchParams::apply(options.manager) };
        let patch = patch.validation(validation.clone());
        // The body is JSON already, so the builders get none.
        let built = match (how, target.subresource) {
            (Write::Create, _) => requests.create(&post, Vec::new()).and_then(|built| validated(built, &validation)),
            (Write::Replace, _) => {
                requests.replace(name, &post, Vec::new()).and_then(|built| validated(built, &validation))
            }
            (Write::Apply { .. }, _) => requests.patch(name, &patch, &Patch::Apply(())),
            (Write::Merge, None) => requests.patch(name, &patch, &Patch::Merge(())),
            (Write::Merge, Some(part)) => requests.patch_subresource(part, name, &patch, &Patch::Merge(())),
        };
        let body = if is_apply { valid_as_yaml(body) } else { body };
        let call = Call::new(
            if self.dry_run { "dry runs of" } else { "writing" },
            target,
            options.answer.accept(false),
            built,
        );
        self.send(call.map(|call| Call { request: call.request.map(|_| body), ..call })).await
    }

    /// A merge patch for a migration. It is not the user's manager, whose next apply would adopt what this one owns.
    pub async fn store_anew(&self, target: &Target, patch: &Value, answer: Form) -> Result<Bytes, ApiError> {
        let options = WriteOptions { manager: "applycrd-migrate", validation: Validation::Ignore, answer };
        Ok(self.write(Write::Merge, target, patch.to_string().into(), options).await.result?.body)
    }

    /// Deletes the object with this UID, and not a successor of the same name.
    pub async fn delete(&self, target: &Target, uid: &str, dependents: Dependents) -> Exchange {
        let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
        let params = match dependents {
            Dependents::Go => DeleteParams::background(),
            Dependents::Stay => DeleteParams::orphan(),
        };
        let params = DeleteParams { dry_run: self.dry_run, ..params.preconditions(preconditions) };
        let built = target.requests().delete(target.name(), &params);
        self.send(Call::new(
            if self.dry_run { "dry runs of deleting" } else { "deleting" },
            target,
            Form::Metadata.accept(false),
            built,
        ))
        .await
    }
}

/// `PostParams` has no field for this.
fn validated(
    mut request: http::Request<Vec<u8>>,
    validation: &ValidationDirective,
) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
    let uri = http::Uri::try_from(format!("{}&fieldValidation={}", request.uri(), validation.as_str()));
    *request.uri_mut() = uri.map_err(|error| kube::core::request::Error::BuildRequest(error.into()))?;
    Ok(request)
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON takes as they are.
fn valid_as_yaml(json: Bytes) -> Bytes {
    let is_odd =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if json.is_ascii() && !json.contains(&0x7f) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for part in String::from_utf8_lossy(&json).split_inclusive(is_odd) {
        match part.chars().next_back().filter(|last| is_odd(*last)) {
            Some(odd) => escaped.extend([&part[..part.len() - odd.len_utf8()], &format!("\\u{:04x}", u32::from(odd))]),
            None => escaped.push_str(part),
        }
    }
    escaped.into()
}
