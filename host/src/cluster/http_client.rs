//! An HTTP client for one server, through its proxy if it has one.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use tower_http::decompression::Decompression;
use url::Url;

use super::tls::Trust;
use super::{credentials, proxy};

const USER_AGENT: &str = concat!("kubectl-applycrd/", env!("CARGO_PKG_VERSION"));
/// How soon a connection that has gone silent is noticed, so that retries get a new one.
const PING: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// May pass.
    #[error("{0}")]
    Link(String),
    /// May pass too.
    #[error("{0}: no answer within {1:?}")]
    Silent(String, Duration),
    #[error("{0}")]
    Untrusted(String),
    #[error("the response is too large")]
    TooLarge,
    #[error("{0:#}")]
    Credentials(anyhow::Error),
}

pub struct Options<'a> {
    pub tls: rustls::ClientConfig,
    pub server_name: Option<&'a str>,
    /// In place of the environment's.
    pub proxy: Option<&'a str>,
    pub compress: bool,
}

type Dialer = BoxCloneSyncService<Uri, Stream, BoxError>;

#[derive(Clone)]
pub struct HttpClient {
    client: Decompression<Client<HttpsConnector<Dialer>, Full<Bytes>>>,
    origin: String,
    /// For a proxy that sees the requests themselves.
    proxy_authorization: Option<HeaderValue>,
}

impl HttpClient {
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
        Ok(Self {
            client: Decompression::new(builder.build(connector)).gzip(options.compress),
            origin: server.origin().ascii_serialization(),
            proxy_authorization: proxy
                .filter(|_| forwards)
                .as_ref()
                .and_then(basic_login)
                .transpose()?,
        })
    }

    /// Reads the whole answer, of at most `limit` bytes.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
        timeout: Duration,
        limit: u64,
    ) -> Result<Response<Bytes>, SendError> {
        request
            .headers_mut()
            .insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        request.headers_mut().extend(
            self.proxy_authorization
                .clone()
                .map(|login| (header::PROXY_AUTHORIZATION, login)),
        );
        let response = self.client.clone().call(request.map(Full::new));
        let exchange = async {
            let (head, body) = response.await?.into_parts();
            let body = Limited::new(body, usize::try_from(limit).unwrap_or(usize::MAX))
                .boxed_unsync()
                .collect()
                .await?;
            Ok::<_, BoxError>(Response::from_parts(head, body.to_bytes()))
        };
        let silent = |_| SendError::Silent(self.origin.clone(), timeout);
        tokio::time::timeout(timeout, exchange)
            .await
            .map_err(silent)?
            .map_err(|error| {
                let cause =
                    std::iter::successors(Some(&*error as &dyn std::error::Error), |error| {
                        error.source()
                    })
                    .last();
                let message = format!(
                    "{}: {}",
                    self.origin,
                    cause.map(ToString::to_string).unwrap_or_default()
                );
                match error.is::<LengthLimitError>() {
                    true => SendError::TooLarge,
                    false if message.contains("invalid peer certificate") => {
                        SendError::Untrusted(message)
                    }
                    false => SendError::Link(message),
                }
            })
    }
}

fn login(url: &Url) -> Option<(String, String)> {
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    (!url.username().is_empty()).then(|| {
        (
            decode(url.username()),
            decode(url.password().unwrap_or_default()),
        )
    })
}

/// The user and password in a URL, as a header.
pub fn basic_login(url: &Url) -> Option<Result<HeaderValue>> {
    login(url).map(|(user, password)| credentials::basic(&user, &password))
}

fn dialer(proxy: Option<&Url>, forwards: bool) -> Result<Dialer> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else {
        return Ok(boxed(tcp, false));
    };
    let port = proxy.port_or_known_default().unwrap_or(1080);
    let address: Uri = format!(
        "{}://{}:{port}",
        proxy.scheme(),
        proxy.host_str().unwrap_or_default()
    )
    .parse()?;
    if proxy.scheme().starts_with("socks") {
        let socks = SocksV5::new(address, tcp);
        return Ok(boxed(
            login(proxy)
                .into_iter()
                .fold(socks, |socks, (user, password)| {
                    socks.with_auth(user, password)
                }),
            false,
        ));
    }
    let to_proxy = HttpsConnectorBuilder::new()
        .with_tls_config(Trust::System.config(None)?)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    if forwards {
        return Ok(boxed(
            to_proxy.map_request(move |_: Uri| address.clone()),
            true,
        ));
    }
    let tunnel = basic_login(proxy)
        .transpose()?
        .into_iter()
        .fold(Tunnel::new(address, to_proxy), Tunnel::with_auth);
    Ok(boxed(tunnel, false))
}

fn boxed<S>(service: S, forwards: bool) -> Dialer
where
    S: Service<Uri, Response: Io + 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Dialer::new(
        service
            .map_response(move |io| Stream {
                io: Box::pin(io),
                forwards,
            })
            .map_err(Into::into),
    )
}

trait Io: Read + Write + Send {}
impl<T: Read + Write + Send> Io for T {}

/// A connection of any of the kinds above.
struct Stream {
    io: Pin<Box<dyn Io>>,
    forwards: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.forwards)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: ReadBufCursor,
    ) -> Poll<std::io::Result<()>> {
        self.io.as_mut().poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<std::io::Result<usize>> {
        self.io.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<std::io::Result<()>> {
        self.io.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<std::io::Result<()>> {
        self.io.as_mut().poll_shutdown(context)
    }
}
