//! Small loopback servers: HTTP with full control over each answer, and a relay of bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::pki::Identity;

/// An HTTP/1.1 request that a test's server has received.
#[derive(Clone)]
pub struct Request {
    /// The method, such as `GET`.
    pub method: String,
    /// The path, with its query.
    pub path: String,
    headers: Vec<(String, String)>,
    /// The body, which is empty without a `Content-Length`.
    pub body: Vec<u8>,
}

impl Request {
    /// The first value of a header, whose name may be in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// Whether this is a write that is not a dry run.
    pub fn is_write(&self) -> bool {
        let is_dry_run = self.path.contains("dryRun")
            || self.method == "DELETE" && String::from_utf8_lossy(&self.body).contains("\"All\"");
        self.method != "GET" && !is_dry_run
    }

    /// Reads the next request on a connection.
    pub fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head).ok()? == 0 {
                return None;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        let headers = parsed
            .headers
            .iter()
            .map(|header| {
                (
                    header.name.into(),
                    String::from_utf8_lossy(header.value).into(),
                )
            })
            .collect();
        let mut request = Self {
            method: parsed.method?.into(),
            path: parsed.path?.into(),
            headers,
            body: Vec::new(),
        };
        if let Some(length) = request.header("content-length") {
            request.body = vec![0; length.parse().ok()?];
        }
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }
}

/// An HTTP response, from a real API server or for a test's server to send.
#[derive(Clone)]
pub struct Response {
    /// The status code.
    pub status: u16,
    headers: Vec<String>,
    /// The whole body.
    pub body: Vec<u8>,
}

impl Response {
    /// Makes a response with no extra headers.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    /// Makes an error in the API server's form, which is a `Status` object.
    pub fn failure(status: u16, message: &str) -> Self {
        Self::new(
            status,
            json!({"kind": "Status", "status": "Failure", "code": status, "message": message})
                .to_string(),
        )
    }

    /// Adds a header.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}\r\n"));
        self
    }

    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Has TLS in this process use ring, as the plugin does.
pub fn choose_tls_provider() {
    ring().install_default().ok();
}

#[allow(deprecated, reason = "the plugin uses ring too, and it builds quickly")]
fn ring() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Serves each connection on a thread of its own until the process ends. Returns the port.
pub fn listen(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
    let serve = Arc::new(serve);
    let port = listener.local_addr().expect("it is bound").port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            stream.set_nodelay(true).ok();
            thread::spawn(move || serve(stream));
        }
    });
    port
}

/// Starts an HTTP server, and returns its URL. The handler returns `None` to hang up.
pub fn http(handler: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> String {
    let port = listen(move |stream| serve_requests(stream, &handler));
    format!("http://127.0.0.1:{port}")
}

/// Starts a server as [`http`] does, over TLS with this certificate.
pub fn https(
    identity: &Identity,
    handler: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
) -> Result<String> {
    let chain = vec![CertificateDer::from_pem_slice(
        identity.certificate.as_bytes(),
    )?];
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    let builder = rustls::ServerConfig::builder_with_provider(ring().into());
    let builder = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(chain, key)?);
    let port = listen(move |stream| {
        let connection =
            rustls::ServerConnection::new(config.clone()).expect("the configuration is whole");
        serve_requests(rustls::StreamOwned::new(connection, stream), &handler);
    });
    Ok(format!("https://127.0.0.1:{port}"))
}

fn serve_requests(stream: impl Read + Write, handler: &impl Fn(&Request) -> Option<Response>) {
    let mut reader = BufReader::new(stream);
    while let Some(request) = Request::read(&mut reader) {
        let Some(response) = handler(&request) else {
            return;
        };
        let head = format!(
            "HTTP/1.1 {} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{}\r\n",
            response.status,
            response.body.len(),
            response.headers.concat()
        );
        let bytes = [head.as_bytes(), &response.body].concat();
        if reader.get_mut().write_all(&bytes).is_err() {
            return;
        }
    }
}

/// Joins a client to a loopback port until either hangs up.
pub fn splice(client: &TcpStream, port: u16) -> io::Result<()> {
    let server = &TcpStream::connect(("127.0.0.1", port))?;
    server.set_nodelay(true)?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(client, server));
        pump(server, client);
    });
    Ok(())
}
