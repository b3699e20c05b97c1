//! The chosen cluster: its address, its credentials, and the connection to it.

mod config_files;
mod credentials;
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
use http::{HeaderMap, Request, Response, StatusCode, header};
use hyper_util::client::legacy::connect::capture_connection;
use serde::Serialize;
use tokio::sync::{Mutex, SetOnce};
use url::Url;

use self::credentials::{Credential, Credentials};
use self::http_client::HttpClient;
pub use self::http_client::SendError;
use self::kubeconfig::Chosen;
use crate::cli::flags::Connection;
use crate::policy::request::ApiRequest;

pub struct Cluster {
    /// With any path prefix, and without a user or a query.
    pub server: Url,
    pub namespace: String,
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
    fn by(user: &kube::config::AuthInfo) -> Option<Self> {
        let (groups, uid) = (
            user.impersonate_groups.clone(),
            user.impersonate_uid.clone(),
        );
        Some(Self {
            user: user.impersonate.clone()?,
            groups: groups.unwrap_or_default(),
            uid: uid.unwrap_or_default(),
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
        // Like kubectl, send no credential in the clear, unless it goes straight to a server on this machine.
        let is_direct = proxy::choose(&server, cluster.proxy_url.as_deref())?.is_none();
        let is_private = server.scheme() == "https" || is_direct && proxy::is_loopback(&server);
        let actor = Actor {
            user: user_name.filter(|_| is_private).unwrap_or_default(),
            impersonate: Impersonated::by(&user),
        };
        let credentials = Credentials::new(
            if is_private { user } else { Default::default() },
            &cluster,
            stdin_is_taken,
        )?;
        let (session, connected) = Default::default();
        Ok(Self {
            server,
            namespace,
            actor,
            settings: cluster,
            trust,
            credentials,
            impersonation,
            session,
            connected,
        })
    }

    pub fn address(&self) -> &str {
        self.server.as_str().trim_end_matches('/')
    }

    pub fn runs_a_plugin(&self) -> bool {
        self.credentials.runs_a_plugin()
    }

    /// The lock makes concurrent requests share one run of a credential plugin.
    pub async fn session(&self) -> Result<Arc<Session>, SendError> {
        let mut current = self.session.lock().await;
        let usable = |session: &&Arc<Session>| {
            !session.rejected.load(Ordering::Relaxed) && !session.credential.has_expired()
        };
        if let Some(session) = current.as_ref().filter(usable) {
            return Ok(session.clone());
        }
        let credential = self
            .credentials
            .obtain()
            .await
            .map_err(SendError::Credentials)?;
        let client = match current
            .take()
            .filter(|old| old.credential.identity.is_none() && credential.identity.is_none())
        {
            Some(old) => old.client.clone(),
            None => {
                let options = http_client::Options {
                    tls: self
                        .trust
                        .config(credential.identity.clone())
                        .map_err(SendError::Credentials)?,
                    server_name: self.settings.tls_server_name.as_deref(),
                    proxy: self.settings.proxy_url.as_deref(),
                    // On this machine, packing costs more time than it saves.
                    compress: self.settings.disable_compression != Some(true)
                        && !proxy::is_loopback(&self.server),
                };
                HttpClient::new(&self.server, options).map_err(SendError::Credentials)?
            }
        };
        Ok(current
            .insert(Arc::new(Session {
                credential,
                client,
                rejected: AtomicBool::new(false),
            }))
            .clone())
    }

    /// Waits until a request has opened a connection.
    pub async fn connected(&self) {
        self.connected.wait().await;
    }

    /// Follows no redirect.
    pub async fn send(
        &self,
        session: &Session,
        parsed: &ApiRequest,
        timeout: Duration,
        limit: u64,
    ) -> Result<Response<Bytes>, SendError> {
        let mut request = Request::new(
            parsed
                .body
                .as_ref()
                .map(|(_, body)| body.clone())
                .unwrap_or_default(),
        );
        let uri = format!("{}{}", self.address(), parsed.path_and_query());
        *request.uri_mut() = uri
            .parse()
            .map_err(|error| SendError::Link(format!("{}: {error}", self.address())))?;
        *request.method_mut() = parsed.method.clone();
        let headers = request.headers_mut();
        headers.extend(self.impersonation.clone());
        headers.insert(
            header::ACCEPT,
            header::HeaderValue::from_static(parsed.accept),
        );
        headers.extend(
            parsed
                .body
                .as_ref()
                .map(|(kind, _)| (header::CONTENT_TYPE, header::HeaderValue::from_static(kind))),
        );
        headers.extend(
            session
                .credential
                .authorization
                .clone()
                .map(|value| (header::AUTHORIZATION, value)),
        );
        let mut connection = capture_connection(&mut request);
        let announce = async {
            connection
                .wait_for_connection_metadata()
                .await
                .is_some()
                .then(|| self.connected.set(()))
        };
        let response = tokio::join!(session.client.send(request, timeout, limit), announce).0?;
        session.rejected.fetch_or(
            response.status() == StatusCode::UNAUTHORIZED,
            Ordering::Relaxed,
        );
        Ok(response)
    }
}
