//! Opens connections to a server: directly, or through a SOCKS or an HTTP proxy.

use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::Result;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use url::Url;

use super::http_client::{basic_login, login};
use super::tls::Trust;

/// Opens a connection for a URI, by whichever route was chosen.
pub type Dialer = BoxCloneSyncService<Uri, Stream, BoxError>;

/// Makes the dialer for this proxy. With `forwards`, an HTTP proxy gets the requests themselves
/// instead of a `CONNECT`.
pub fn dialer(proxy: Option<&Url>, forwards: bool) -> Result<Dialer> {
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
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = login(proxy) {
            socks = socks.with_auth(user, password);
        }
        return Ok(boxed(socks, false));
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
    let mut tunnel = Tunnel::new(address, to_proxy);
    if let Some(login) = basic_login(proxy) {
        tunnel = tunnel.with_auth(login?);
    }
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
pub struct Stream {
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
