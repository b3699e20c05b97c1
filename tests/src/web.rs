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

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// A write that is not a dry run.
    pub fn is_write(&self) -> bool {
        let is_dry_run = self.path.contains("dryRun")
            || self.method == "DELETE" && String::from_utf8_lossy(&self.body).contains("\"All\"");
        self.method != "GET" && !is_dry_run
    }

    /// Reads the next request on a connection.
    pub fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            reader
                .read_until(b'\n', &mut head)
                .ok()
                .filter(|count| *count > 0)?;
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
        request.body = vec![
            0;
            request
                .header("content-length")
                .map_or(Ok(0), str::parse)
                .ok()?
        ];
        reader.read_exact(&mut request.body).ok().map(|()| request)
    }
}

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    /// An error in the API server's form.
    pub fn failure(status: u16, message: &str) -> Self {
        Self::new(
            status,
            json!({"kind": "Status", "status": "Failure", "code": status, "message": message})
                .to_string(),
        )
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}\r\n"));
        self
    }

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
    let (listener, serve) = (
        TcpListener::bind("127.0.0.1:0").expect("loopback has a free port"),
        Arc::new(serve),
    );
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

/// The handler returns none to hang up. Returns the server's URL.
pub fn http(handler: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> String {
    format!(
        "http://127.0.0.1:{}",
        listen(move |stream| converse(stream, &handler))
    )
}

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
        converse(rustls::StreamOwned::new(connection, stream), &handler);
    });
    Ok(format!("https://127.0.0.1:{port}"))
}

fn converse(stream: impl Read + Write, handler: &impl Fn(&Request) -> Option<Response>) {
    let mut reader = BufReader::new(stream);
    while let Some(Response {
        status,
        headers,
        body,
    }) = Request::read(&mut reader).and_then(|request| handler(&request))
    {
        let head = format!(
            "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{}\r\n",
            body.len(),
            headers.concat()
        );
        if reader
            .get_mut()
            .write_all(&[head.as_bytes(), &body].concat())
            .is_err()
        {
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
