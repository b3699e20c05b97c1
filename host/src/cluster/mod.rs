//! The chosen cluster: its address, its credentials, and the connection to it.

mod config_files;
mod credentials;
mod dialer;
pub mod http_client;
mod kubeconfig;
mod kuberc;
mod proxy;
mod signatures;
pub mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use hyper_util::client::legacy::connect::capture_connection;
use kube::config::AuthInfo;
use serde::Serialize;
use tokio::sync::{Mutex, SetOnce};
use url::Url;

use self::credentials::{Credential, Credentials};
use self::http_client::HttpClient;
pub use self::http_client::SendError;
use self::kubeconfig::Chosen;
use crate::cli::flags::Connection;
use crate::policy::request::ApiRequest;

/// The API server of this run, and the means to send requests to it.
pub struct Cluster {
    /// The server's address, with any path prefix, and without a login or a query.
    pub server: Url,
    /// The namespace for objects that name none, unless a flag gives another.
    pub namespace: String,
    /// The user whom the audit log names.
    pub actor: Actor,
    settings: kube::config::Cluster,
    trust: tls::Trust,
    credentials: Credentials,
    impersonation: HeaderMap,
    session: Mutex<Option<Arc<Session>>>,
    connected: SetOnce<()>,
}

/// Who acts, for the audit log.
#[derive(Clone, Default, Serialize)]
pub struct Actor {
    /// The kubeconfig's name for the credential. Empty if that comes from elsewhere.
    user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    impersonate: Option<Impersonated>,
}

#[derive(Clone, Serialize)]
struct Impersonated {
    user: String,
    groups: Vec<String>,
    uid: String,
}

impl Impersonated {
    fn by(user: &AuthInfo) -> Option<Self> {
        Some(Self {
            user: user.impersonate.clone()?,
            groups: user.impersonate_groups.clone().unwrap_or_default(),
            uid: user.impersonate_uid.clone().unwrap_or_default(),
        })
    }
}

/// One credential, and the connections that were made with it.
pub struct Session {
    credential: Credential,
    client: HttpClient,
    rejected: AtomicBool,
}

impl Cluster {
    /// Reads the kubeconfig and the files that it names. It neither connects nor runs a credential
    /// plugin.
    pub fn new(flags: &Connection, stdin_is_taken: bool) -> Result<Self> {
        let Chosen {
            server,
            cluster,
            user,
            user_name,
            namespace,
        } = kubeconfig::choose(flags)?;
        let authority = kubeconfig::inline_or_file(
            cluster.certificate_authority_data.as_deref(),
            &cluster.certificate_authority,
        )?;
        let trust = tls::Trust::new(
            authority.as_deref(),
            cluster.insecure_skip_tls_verify == Some(true),
        )?;
        let impersonation = credentials::impersonation(&user)?;
        // Like kubectl, send no credential in the clear, unless it goes straight to a server on
        // this machine.
        let is_direct = proxy::choose(&server, cluster.proxy_url.as_deref())?.is_none();
        let is_private = server.scheme() == "https" || is_direct && proxy::is_loopback(&server);
        let impersonate = Impersonated::by(&user);
        let (user, user_name) = if is_private {
            (user, user_name)
        } else {
            (AuthInfo::default(), None)
        };
        let actor = Actor {
            user: user_name.unwrap_or_default(),
            impersonate,
        };
        let credentials = Credentials::new(user, &cluster, stdin_is_taken)?;
        Ok(Self {
            server,
            namespace,
            actor,
            settings: cluster,
            trust,
            credentials,
            impersonation,
            session: Mutex::default(),
            connected: SetOnce::new(),
        })
    }

    /// The server's address without a trailing slash, ready for a request's path.
    pub fn address(&self) -> &str {
        self.server.as_str().trim_end_matches('/')
    }

    /// Whether the first request will run a credential plugin.
    pub fn runs_a_plugin(&self) -> bool {
        self.credentials.runs_a_plugin()
    }

    /// Returns the current session, or a new one if its credential has expired or was rejected. The
    /// lock makes concurrent requests share one run of a credential plugin.
    pub async fn session(&self) -> Result<Arc<Session>, SendError> {
        let mut current = self.session.lock().await;
        if let Some(session) = current.as_ref()
            && !session.rejected.load(Ordering::Relaxed)
            && !session.credential.has_expired()
        {
            return Ok(session.clone());
        }
        let credential = self
            .credentials
            .obtain()
            .await
            .map_err(SendError::Credentials)?;
        // A connection is bound to its client certificate, but can carry any token.
        let client = match current.take() {
            Some(old) if old.credential.identity.is_none() && credential.identity.is_none() => {
                old.client.clone()
            }
            _ => self
                .new_client(&credential)
                .map_err(SendError::Credentials)?,
        };
        let session = Arc::new(Session {
            credential,
            client,
            rejected: AtomicBool::new(false),
        });
        *current = Some(session.clone());
        Ok(session)
    }

    fn new_client(&self, credential: &Credential) -> Result<HttpClient> {
        let options = http_client::Options {
            tls: self.trust.config(credential.identity.clone())?,
            server_name: self.settings.tls_server_name.as_deref(),
            proxy: self.settings.proxy_url.as_deref(),
            // On this machine, compression costs more time than it saves.
            compress: self.settings.disable_compression != Some(true)
                && !proxy::is_loopback(&self.server),
        };
        HttpClient::new(&self.server, options)
    }

    /// Waits until a request has opened a connection.
    pub async fn connected(&self) {
        self.connected.wait().await;
    }

    /// Rebuilds a parsed request, adds the session's credential, and sends it. It follows no
    /// redirect. After a 401, the next request gets a new session.
    pub async fn send(
        &self,
        session: &Session,
        parsed: &ApiRequest,
        timeout: Duration,
        limit: u64,
    ) -> Result<Response<Bytes>, SendError> {
        let mut request = Request::new(Bytes::new());
        if let Some((_, body)) = &parsed.body {
            *request.body_mut() = body.clone();
        }
        let uri = format!("{}{}", self.address(), parsed.path_and_query());
        *request.uri_mut() = uri
            .parse()
            .map_err(|error| SendError::Link(format!("{}: {error}", self.address())))?;
        *request.method_mut() = parsed.method.clone();
        let headers = request.headers_mut();
        headers.extend(self.impersonation.clone());
        headers.insert(header::ACCEPT, HeaderValue::from_static(parsed.accept));
        if let Some((content_type, _)) = &parsed.body {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        if let Some(authorization) = &session.credential.authorization {
            headers.insert(header::AUTHORIZATION, authorization.clone());
        }
        let mut connection = capture_connection(&mut request);
        let announce = async {
            if connection.wait_for_connection_metadata().await.is_some() {
                self.connected.set(()).ok();
            }
        };
        let (response, ()) = tokio::join!(session.client.send(request, timeout, limit), announce);
        let response = response?;
        if response.status() == StatusCode::UNAUTHORIZED {
            session.rejected.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }
}
