//! Puts a request of `core` on the wire.

use applycrd_core::check::Checked;
use applycrd_core::model::api_error::ApiError;
use applycrd_core::model::options::Validation;
use applycrd_core::plan::request::{Dependents, Method, Request};
use bytes::Bytes;
use kube::core::params::{
    DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, ValidationDirective,
};

use super::{Call, Cluster, Exchange, Form};

impl Cluster {
    /// Asks the server what it would make of the request. Nothing is stored, whatever the run's
    /// mode.
    pub async fn dry_run(&self, request: &Request) -> Exchange {
        self.send(call(request, true)).await
    }

    /// Sends the request as the run's mode says. The plan is the proof that the checks have passed.
    pub async fn send_checked(&self, _plan: &Checked, request: &Request) -> Exchange {
        self.send(call(request, !self.mode.is_live())).await
    }
}

/// Builds the HTTP request.
fn call(request: &Request, dry_run: bool) -> Result<Call<'_>, ApiError> {
    let Request {
        target,
        method,
        body,
        manager,
        ..
    } = request;
    let is_apply = matches!(method, Method::Apply { .. });
    let validation = field_validation(request);
    let form = if request.wants_object {
        Form::Whole
    } else {
        Form::Metadata
    };
    let accept = form.accept(false);
    let requests = target.requests();
    let name = target.name();
    let post = PostParams {
        dry_run,
        field_manager: Some(manager.clone()),
    };
    let force = *method == Method::Apply { force: true };
    let patch = PatchParams {
        dry_run,
        force,
        ..PatchParams::apply(manager)
    }
    .validation(validation.clone());
    // The body is JSON already, so the builders get none.
    let built = match (method, target.subresource) {
        (Method::Create, _) => requests
            .create(&post, Vec::new())
            .and_then(|built| validated(built, &validation)),
        (Method::Replace, _) => requests
            .replace(name, &post, Vec::new())
            .and_then(|built| validated(built, &validation)),
        (Method::Apply { .. }, _) => requests.patch(name, &patch, &Patch::Apply(())),
        (Method::MergePatch, None) => requests.patch(name, &patch, &Patch::Merge(())),
        (Method::MergePatch, Some(part)) => {
            requests.patch_subresource(part, name, &patch, &Patch::Merge(()))
        }
        (Method::AlreadyDeleted, _) => {
            return Call::new(
                "reading",
                target,
                accept,
                requests.get(name, &GetParams::default()),
            );
        }
        (
            Method::Delete {
                uid,
                resource_version,
                dependents,
            },
            _,
        ) => {
            let params = match dependents {
                Dependents::Collected => DeleteParams::background(),
                Dependents::Orphaned => DeleteParams::orphan(),
            };
            let preconditions = Preconditions {
                uid: Some(uid.clone()),
                resource_version: resource_version.clone(),
            };
            let built = requests.delete(
                name,
                &DeleteParams {
                    dry_run,
                    ..params.preconditions(preconditions)
                },
            );
            let doing = if dry_run {
                "dry runs of deleting"
            } else {
                "deleting"
            };
            return Call::new(doing, target, accept, built);
        }
    };
    let doing = if dry_run { "dry runs of" } else { "writing" };
    let call = Call::new(doing, target, accept, built)?;
    let body = if is_apply {
        valid_as_yaml(body.clone())
    } else {
        body.clone()
    };
    Ok(Call {
        request: call.request.map(|_| body),
        ..call
    })
}

/// The value of the request's `fieldValidation` parameter.
fn field_validation(request: &Request) -> ValidationDirective {
    // An apply refuses unknown fields in any case. Validation only adds a second parse, in search
    // of repeated keys, which this body cannot have. For a CRD that is a fifth of the server's work
    // on the request.
    if matches!(request.method, Method::Apply { .. }) && request.target.resource.is_crds() {
        return ValidationDirective::Ignore;
    }
    match request.validation {
        Validation::Strict => ValidationDirective::Strict,
        Validation::Warn => ValidationDirective::Warn,
        Validation::Ignore => ValidationDirective::Ignore,
    }
}

/// Adds `fieldValidation` to the URL, since `PostParams` has no field for it.
fn validated(
    mut request: http::Request<Vec<u8>>,
    validation: &ValidationDirective,
) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
    let uri = http::Uri::try_from(format!(
        "{}&fieldValidation={}",
        request.uri(),
        validation.as_str()
    ));
    *request.uri_mut() =
        uri.map_err(|error| kube::core::request::Error::BuildRequest(error.into()))?;
    Ok(request)
}

/// Escapes the characters that JSON takes as they are and YAML refuses or folds, since the server
/// reads an apply as YAML.
fn valid_as_yaml(json: Bytes) -> Bytes {
    let is_odd = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if json.is_ascii() && !json.contains(&0x7f) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for part in String::from_utf8_lossy(&json).split_inclusive(is_odd) {
        match part.chars().next_back().filter(|last| is_odd(*last)) {
            Some(odd) => escaped.extend([
                &part[..part.len() - odd.len_utf8()],
                &format!("\\u{:04x}", u32::from(odd)),
            ]),
            None => escaped.push_str(part),
        }
    }
    escaped.into()
}
