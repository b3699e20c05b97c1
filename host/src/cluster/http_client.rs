//! An HTTP client for one server, through its proxy if it has one.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::{BoxError, Service};
use tower_http::decompression::Decompression;
use url::Url;

use super::dialer::{Dialer, dialer};
use super::{credentials, proxy};

const USER_AGENT: &str = concat!("kubectl-applycrd/", env!("CARGO_PKG_VERSION"));
/// How soon a connection that has gone silent is noticed, so that retries get a new one.
const PING: Duration = Duration::from_secs(10);

/// Why a request got no usable answer.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The connection could not be made, or broke. A retry may succeed.
    #[error("{0}")]
    Link(String),
    /// This origin did not answer within this time. A retry may succeed.
    #[error("{0}: no answer within {1:?}")]
    Silent(String, Duration),
    /// The server's certificate was rejected.
    #[error("{0}")]
    Untrusted(String),
    /// The response is larger than the limit.
    #[error("the response is too large")]
    TooLarge,
    /// No credential could be obtained, or no client could be built with it.
    #[error("{0:#}")]
    Credentials(anyhow::Error),
}

/// The settings of an [`HttpClient`].
pub struct Options<'a> {
    /// Whom to trust, and the client certificate.
    pub tls: rustls::ClientConfig,
    /// The name to expect in the server's certificate, in place of its host.
    pub server_name: Option<&'a str>,
    /// The proxy to use, in place of the environment's.
    pub proxy: Option<&'a str>,
    /// Whether to ask for gzip.
    pub compress: bool,
}

/// Sends requests to one server. Its clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    client: Decompression<Client<HttpsConnector<Dialer>, Full<Bytes>>>,
    origin: String,
    /// The login for a proxy that forwards the requests themselves, rather than a tunnel.
    proxy_authorization: Option<HeaderValue>,
}

impl HttpClient {
    /// Chooses the proxy and builds the client. It connects on the first request.
    pub fn new(server: &Url, options: Options) -> Result<Self> {
        let proxy = proxy::choose(server, options.proxy)?;
        let forwards = server.scheme() == "http"
            && proxy
                .as_ref()
                .is_some_and(|proxy| proxy.scheme().starts_with("http"));
        let mut https = HttpsConnectorBuilder::new()
            .with_tls_config(options.tls)
            .https_or_http();
        if let Some(name) = options.server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(
                name.to_owned().try_into()?,
            ));
        }
        let connector = https
            .enable_all_versions()
            .wrap_connector(dialer(proxy.as_ref(), forwards)?);
        let mut builder = Client::builder(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING);
        let proxy_authorization = match &proxy {
            Some(proxy) if forwards => basic_login(proxy).transpose()?,
            _ => None,
        };
        Ok(Self {
            client: Decompression::new(builder.build(connector)).gzip(options.compress),
            origin: server.origin().ascii_serialization(),
            proxy_authorization,
        })
    }

    /// Sends a request and reads the whole answer, which may have at most `limit` bytes.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
        timeout: Duration,
        limit: u64,
    ) -> Result<Response<Bytes>, SendError> {
        request
            .headers_mut()
            .insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        if let Some(login) = &self.proxy_authorization {
            request
                .headers_mut()
                .insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        let response = self.client.clone().call(request.map(Full::new));
        let exchange = async {
            let (head, body) = response.await?.into_parts();
            let body = Limited::new(body, usize::try_from(limit).unwrap_or(usize::MAX))
                .boxed_unsync()
                .collect()
                .await?;
            Ok::<_, BoxError>(Response::from_parts(head, body.to_bytes()))
        };
        match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) => Err(self.classify(&error)),
            Err(_) => Err(SendError::Silent(self.origin.clone(), timeout)),
        }
    }

    /// Sorts a failed exchange by its innermost cause.
    fn classify(&self, error: &BoxError) -> SendError {
        if error.is::<LengthLimitError>() {
            return SendError::TooLarge;
        }
        let mut cause: &dyn std::error::Error = &**error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        let message = format!("{}: {cause}", self.origin);
        if message.contains("invalid peer certificate") {
            SendError::Untrusted(message)
        } else {
            SendError::Link(message)
        }
    }
}

/// The decoded user and password in a URL, if it has a user.
pub(super) fn login(url: &Url) -> Option<(String, String)> {
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    if url.username().is_empty() {
        return None;
    }
    let password = url.password().unwrap_or_default();
    Some((decode(url.username()), decode(password)))
}

/// The user and password in a URL, as a header.
pub fn basic_login(url: &Url) -> Option<Result<HeaderValue>> {
    login(url).map(|(user, password)| credentials::basic(&user, &password))
}
