//! The guest's client: `kube::Client` over `wasi:http`, with discovery, paging and retries.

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

/// A handle to the cluster, which by itself can only read and send dry runs. Its clones share the connection and all that it has learnt.
#[derive(Clone)]
pub struct Cluster {
    shared: Rc<Shared>,
    pub timeout: Duration,
    pub concurrency: usize,
    pub mode: Mode,
    pub started: Instant,
    on_retry: Option<Rc<OnRetry>>,
}

/// Hears that a request is being retried, and the name of the webhook if that stays down.
type OnRetry = dyn Fn(Option<&str>);

struct Shared {
    client: kube::Client,
    retries: retry::Retries,
    documents: discovery::Documents,
}

/// How much of an object the answer should hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    Metadata,
}

impl Form {
    /// Unlike kube's own, these let an aggregated API answer with the whole object.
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
    /// None for discovery.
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

pub struct Reply {
    pub created: bool,
    pub body: Bytes,
}

/// The last answer to a request that may have been sent several times.
pub struct Exchange {
    pub result: Result<Reply, ApiError>,
    /// Whether an earlier try may have taken effect without our hearing of it.
    pub repeated: bool,
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(ApiError::unreadable)
}

impl Cluster {
    pub fn new(pace: Pace, mode: Mode) -> Self {
        let (timeout, concurrency) = (
            Duration::from_millis(pace.timeout_ms),
            pace.concurrency as usize,
        );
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

    /// The same cluster, with little patience for a fault.
    pub fn briefly(&self) -> Self {
        Self {
            timeout: self.timeout.min(BRIEF),
            ..self.clone()
        }
    }

    /// The same cluster, with no retries.
    pub fn once(&self) -> Self {
        Self {
            timeout: Duration::ZERO,
            ..self.clone()
        }
    }

    pub fn on_retry(&self, listener: impl Fn(Option<&str>) + 'static) -> Self {
        Self {
            on_retry: Some(Rc::new(listener)),
            ..self.clone()
        }
    }

    /// The same cluster, for dry runs in the course of a live run. Policy is then asked about those.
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
    pub fn each<I: IntoIterator<Item: Future>>(
        &self,
        tasks: I,
    ) -> impl Stream<Item = <I::Item as Future>::Output> + use<I> {
        stream::iter(tasks).buffered(self.concurrency)
    }

    pub async fn all<I: IntoIterator<Item: Future>>(
        &self,
        tasks: I,
    ) -> Vec<<I::Item as Future>::Output> {
        self.each(tasks).collect().await
    }

    async fn read(&self, target: &Target, form: Form) -> Result<Bytes, ApiError> {
        let request = target.requests().get(target.name(), &GetParams::default());
        Ok(self
            .send(Call::new("reading", target, form.accept(false), request))
            .await
            .result?
            .body)
    }

    /// The body, or none if the server shows no such object or kind.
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

    /// The same, parsed.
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

    /// None only on proof that there is no such object: the server says so by name, or no longer has its kind.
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
                    && self.has_dropped(&target.resource).await =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
