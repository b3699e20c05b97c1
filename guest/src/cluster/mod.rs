//! The guest's client: `kube::Client` over `wasi:http`, with discovery, paging and retries.

mod addresses;
mod discovery;
mod gather;
mod pages;
mod policy;
mod retry;
mod throttle;
pub mod time;
pub mod transport;
mod writes;

use std::rc::Rc;
use std::time::{Duration, Instant};

use applycrd_core::model::api_error::{ApiError, Reason};
pub use applycrd_core::model::metadata::Head;
use applycrd_core::model::options::Mode;
use applycrd_core::model::resource::Target;
use applycrd_core::plan::pacing::Scope;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderValue, header};
use kube::core::params::GetParams;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::boundary::job::Pace;

const JSON: &str = "application/json";
/// How long to retry a read whose failure is itself an answer.
const BRIEF: Duration = Duration::from_secs(2);

/// A handle to the cluster, which by itself can only read and send dry runs. Its clones share the
/// connection, the discovery cache and the state of retries.
#[derive(Clone)]
pub struct Cluster {
    shared: Rc<Shared>,
    /// How long this handle retries a request, or waits for something.
    pub timeout: Duration,
    /// The value of `--concurrency`.
    pub concurrency: usize,
    /// Whether the run is live, a dry run, read-only or offline.
    pub mode: Mode,
    /// When the run began. Given as `since`, it accepts any cached discovery document.
    pub started: Instant,
    on_retry: Option<Rc<OnRetry>>,
}

/// A callback for each retry of a request. It gets the webhook's name if one stays down.
type OnRetry = dyn Fn(Option<&str>);

struct Shared {
    client: kube::Client,
    retries: retry::Retries,
    documents: discovery::Documents,
}

/// How much of an object the answer should hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The whole object.
    Whole,
    /// Only its metadata, as `PartialObjectMetadata`.
    Metadata,
}

impl Form {
    /// The `Accept` header. Unlike kube's own, it lets an aggregated API answer with the whole
    /// object.
    fn accept(self, is_list: bool) -> &'static str {
        match (self, is_list) {
            (Self::Whole, _) => JSON,
            (Self::Metadata, false) => {
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            (Self::Metadata, true) => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
        }
    }
}

/// A request that can be sent again.
struct Call<'a> {
    request: http::Request<Bytes>,
    /// What the request is about. `None` for discovery.
    target: Option<&'a Target>,
    scope: Scope,
}

impl<'a> Call<'a> {
    fn new(
        doing: &str,
        target: &'a Target,
        accept: &'static str,
        built: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Self, ApiError> {
        let mut request = built
            .map_err(|error| ApiError::new(Reason::Rejected, error))?
            .map(Bytes::from);
        request
            .headers_mut()
            .insert(header::ACCEPT, HeaderValue::from_static(accept));
        let scope = Scope {
            activity: format!("{doing} {}", target.resource.api.plural),
            namespace: target.namespace.clone(),
        };
        Ok(Self {
            request,
            target: Some(target),
            scope,
        })
    }

    fn discovery(path: &str) -> Result<Self, ApiError> {
        let request = http::Request::get(path)
            .header(header::ACCEPT, JSON)
            .body(Bytes::new());
        let request = request.map_err(|error| ApiError::new(Reason::Rejected, error))?;
        Ok(Self {
            request,
            target: None,
            scope: Scope {
                activity: format!("discovering {path}"),
                namespace: None,
            },
        })
    }
}

/// A successful response.
pub struct Reply {
    /// Whether the status was 201 Created.
    pub created: bool,
    /// The response's JSON.
    pub body: Bytes,
}

/// The last answer to a request that may have been sent several times.
pub struct Exchange {
    /// The response to the last try, or why that failed.
    pub result: Result<Reply, ApiError>,
    /// Whether an earlier try may have taken effect without our hearing of it.
    pub repeated: bool,
}

/// Parses the JSON of a response.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(ApiError::unreadable)
}

impl Cluster {
    /// Makes the client for a run. It sends nothing yet.
    pub fn new(pace: Pace, mode: Mode) -> Self {
        let timeout = Duration::from_millis(pace.timeout_ms);
        let concurrency = pace.concurrency as usize;
        let retries = retry::Retries::new(timeout, concurrency);
        Self {
            shared: Rc::new(Shared {
                client: transport::client(),
                retries,
                documents: Default::default(),
            }),
            timeout,
            concurrency,
            mode,
            started: Instant::now(),
            on_retry: None,
        }
    }

    /// Returns a handle that retries for no longer than [`BRIEF`].
    pub fn with_short_timeout(&self) -> Self {
        Self {
            timeout: self.timeout.min(BRIEF),
            ..self.clone()
        }
    }

    /// Returns a handle that does not retry.
    pub fn without_retries(&self) -> Self {
        Self {
            timeout: Duration::ZERO,
            ..self.clone()
        }
    }

    /// Returns a handle that calls `listener` when it retries a request, with the webhook's name if
    /// one stays down.
    pub fn on_retry(&self, listener: impl Fn(Option<&str>) + 'static) -> Self {
        Self {
            on_retry: Some(Rc::new(listener)),
            ..self.clone()
        }
    }

    /// Returns a handle for dry runs in the course of a live run. Policy is then asked about dry
    /// runs.
    pub fn as_dry_run(&self) -> Self {
        let mode = if self.mode.is_live() {
            Mode::ServerDryRun
        } else {
            self.mode
        };
        Self {
            mode,
            ..self.clone()
        }
    }

    /// Runs up to `--concurrency` tasks at once, and yields their results in order.
    pub fn run_each<I: IntoIterator<Item: Future>>(
        &self,
        tasks: I,
    ) -> impl Stream<Item = <I::Item as Future>::Output> + use<I> {
        stream::iter(tasks).buffered(self.concurrency)
    }

    /// Runs up to `--concurrency` tasks at once, and collects their results in order.
    pub async fn run_all<I: IntoIterator<Item: Future>>(
        &self,
        tasks: I,
    ) -> Vec<<I::Item as Future>::Output> {
        self.run_each(tasks).collect().await
    }

    async fn read(&self, target: &Target, form: Form) -> Result<Bytes, ApiError> {
        let request = target.requests().get(target.name(), &GetParams::default());
        let call = Call::new("reading", target, form.accept(false), request);
        let reply = self.send(call).await.result?;
        Ok(reply.body)
    }

    /// Gets an object's JSON. Returns `None` if the server shows no such object or kind.
    pub async fn get_json_if_served(
        &self,
        target: &Target,
        form: Form,
    ) -> Result<Option<Bytes>, ApiError> {
        match self.read(target, form).await {
            Err(error) if matches!(error.reason, Reason::NotFound | Reason::KindNotServed) => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Gets and parses an object. Returns `None` if the server shows no such object or kind.
    pub async fn get_if_served(
        &self,
        target: &Target,
        form: Form,
    ) -> Result<Option<Value>, ApiError> {
        self.get_json_if_served(target, form)
            .await?
            .map(|body| parse(&body))
            .transpose()
    }

    /// Gets and parses an object. Returns `None` only on proof that there is no such object: the
    /// server says so by name, or discovery no longer has its kind.
    pub async fn get_or_prove_absent<T: DeserializeOwned>(
        &self,
        target: &Target,
        form: Form,
    ) -> Result<Option<T>, ApiError> {
        match self.read(target, form).await {
            Ok(body) => parse(&body).map(Some),
            Err(error) if error.reason == Reason::NotFound => Ok(None),
            Err(error)
                if error.reason == Reason::KindNotServed
                    && self.is_gone_from_discovery(&target.resource).await =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
