//! Chooses the cluster and the user as kubectl does, but never falls back to another cluster.

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, ensure};
use base64::Engine;
use kube::config::{AuthInfo, Cluster, Context};
use url::Url;

use super::config_files::Files;
use crate::advice::advised;
use crate::cli::flags::Connection;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The cluster and the user of this run, with the flags applied.
pub struct Chosen {
    /// The server's address, without a login or a query.
    pub server: Url,
    /// The cluster's TLS and proxy settings.
    pub cluster: Cluster,
    /// The user's credentials, and whom to impersonate.
    pub user: AuthInfo,
    /// The kubeconfig's name for the user, or `None` if the credential comes from elsewhere.
    pub user_name: Option<String>,
    /// The context's namespace, or else the pod's, or else `default`.
    pub namespace: String,
}

/// Returns the value unless it is empty, which to kubectl is the same as not set.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

/// Resolves the context and applies the flags. In a pod that has no kubeconfig and no `--server`,
/// it uses the service account.
pub fn choose(flags: &Connection) -> Result<Chosen> {
    let files = Files::load(flags)?;
    let context: Context = match given(&flags.context).or(files.current_context()) {
        Some(name) => files.find("context", &name)?,
        None => Context::default(),
    };
    let mut cluster: Cluster = match given(&flags.cluster).or(given(&Some(context.cluster))) {
        Some(name) => files.find("cluster", &name)?,
        None => Cluster::default(),
    };
    let mut user_name = given(&flags.user).or(given(&context.user));
    let mut user: AuthInfo = match &user_name {
        Some(name) => files.find("user", name)?,
        None => AuthInfo::default(),
    };
    let is_configured = files.are_named || files.entries("cluster").next().is_some();
    let pod = pod_address();
    if let Some(address) = &pod
        && given(&flags.server).is_none()
        && !is_configured
    {
        cluster.server = Some(address.clone());
        cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
        user.token_file = Some(format!("{SERVICE_ACCOUNT}/token"));
        user_name = None;
    }
    if given(&flags.token).is_some() || given(&flags.client_certificate).is_some() {
        user_name = None;
    }
    override_cluster(&mut cluster, flags);
    override_user(&mut user, flags);
    let mut namespace = given(&context.namespace);
    if namespace.is_none() && pod.is_some() {
        namespace = pod_namespace();
    }
    let namespace = namespace.unwrap_or("default".into());
    Ok(Chosen {
        server: server_url(&cluster, &user)?,
        cluster,
        user,
        user_name,
        namespace: namespace.trim().into(),
    })
}

fn pod_namespace() -> Option<String> {
    given(&env::var("POD_NAMESPACE").ok())
        .or_else(|| fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok())
}

/// The API server's address, if this process runs in a pod that has a service account token.
fn pod_address() -> Option<String> {
    let host = given(&env::var("KUBERNETES_SERVICE_HOST").ok())?;
    let port = given(&env::var("KUBERNETES_SERVICE_PORT").ok())?;
    if !Path::new(SERVICE_ACCOUNT).join("token").is_file() {
        return None;
    }
    if host.contains(':') {
        Some(format!("https://[{host}]:{port}"))
    } else {
        Some(format!("https://{host}:{port}"))
    }
}

fn override_cluster(cluster: &mut Cluster, flags: &Connection) {
    if let Some(server) = given(&flags.server) {
        cluster.server = Some(server);
        cluster.tls_server_name = None;
    }
    if flags.insecure_skip_tls_verify || given(&flags.certificate_authority).is_some() {
        cluster.certificate_authority = flags.certificate_authority.clone();
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = Some(flags.insecure_skip_tls_verify);
    }
    cluster.tls_server_name = given(&flags.tls_server_name).or(given(&cluster.tls_server_name));
    cluster.proxy_url = given(&cluster.proxy_url);
}

fn override_user(user: &mut AuthInfo, flags: &Connection) {
    if let Some(token) = given(&flags.token) {
        user.token = Some(token.into());
        user.token_file = None;
    }
    if let Some(path) = given(&flags.client_certificate) {
        user.client_certificate = Some(path);
        user.client_certificate_data = None;
    }
    if let Some(path) = given(&flags.client_key) {
        user.client_key = Some(path);
        user.client_key_data = None;
    }
    user.impersonate = given(&flags.as_user).or(given(&user.impersonate));
    user.impersonate_uid = given(&flags.as_uid).or(given(&user.impersonate_uid));
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
}

/// Parses the server's address. One without a scheme gets `https` only if TLS is configured.
fn server_url(cluster: &Cluster, user: &AuthInfo) -> Result<Url> {
    let server = given(&cluster.server).ok_or_else(|| {
        advised(
            "no cluster is chosen",
            "set a current context, or use --context, --kubeconfig or --server",
        )
    })?;
    let tls_settings = [
        &cluster.certificate_authority,
        &cluster.certificate_authority_data,
        &user.client_certificate,
        &user.client_certificate_data,
    ];
    let has_tls = cluster.insecure_skip_tls_verify == Some(true)
        || tls_settings
            .into_iter()
            .any(|setting| given(setting).is_some());
    let scheme = if server.contains("://") {
        ""
    } else if has_tls {
        "https://"
    } else {
        "http://"
    };
    let url = Url::parse(&format!("{scheme}{server}")).map_err(|error| {
        advised(
            format!("the server's address: {error}"),
            "write it as https://HOST:PORT",
        )
    })?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        advised(
            format!("the server's address has the scheme {}", url.scheme()),
            "use https"
        )
    );
    Ok(Url::parse(&crate::policy::public_form(&url))?)
}

/// Decodes a field such as `client-key-data`, or else reads the file that `client-key` names.
pub fn inline_or_file(data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let decoded = base64::prelude::BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        let Ok(bytes) = decoded else {
            return Err(advised(
                "a certificate or key in it is not base64",
                "encode the whole PEM file",
            ));
        };
        return Ok(Some(bytes));
    }
    let Some(path) = given(path) else {
        return Ok(None);
    };
    let bytes =
        fs::read(&path).map_err(|error| advised(format!("{path}: {error}"), "check the path"))?;
    Ok(Some(bytes))
}
