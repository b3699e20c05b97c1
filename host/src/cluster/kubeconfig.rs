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

pub struct Chosen {
    pub server: Url,
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// None unless the credential is the kubeconfig's.
    pub user_name: Option<String>,
    pub namespace: String,
}

/// To kubectl an empty string is no value.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

pub fn choose(flags: &Connection) -> Result<Chosen> {
    let files = Files::load(flags)?;
    let context = given(&flags.context)
        .or(files.current_context())
        .map(|name| files.find("context", &name));
    let context: Context = context.transpose()?.unwrap_or_default();
    let cluster = given(&flags.cluster)
        .or(given(&Some(context.cluster)))
        .map(|name| files.find("cluster", &name));
    let mut cluster: Cluster = cluster.transpose()?.unwrap_or_default();
    let mut user_name = given(&flags.user).or(given(&context.user));
    let mut user: AuthInfo = user_name
        .as_ref()
        .map(|name| files.find("user", name))
        .transpose()?
        .unwrap_or_default();
    let is_configured = files.are_named || files.entries("cluster").next().is_some();
    let pod = pod_address();
    if let (Some(address), None, false) = (&pod, given(&flags.server), is_configured) {
        cluster.server = Some(address.clone());
        cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
        user.token_file = Some(format!("{SERVICE_ACCOUNT}/token"));
        user_name = None;
    }
    if given(&flags.token)
        .or(given(&flags.client_certificate))
        .is_some()
    {
        user_name = None;
    }
    override_cluster(&mut cluster, flags);
    override_user(&mut user, flags);
    let pod_namespace = || {
        given(&env::var("POD_NAMESPACE").ok())
            .or_else(|| fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok())
    };
    let namespace = given(&context.namespace)
        .or_else(|| pod.and_then(|_| pod_namespace()))
        .unwrap_or("default".into());
    Ok(Chosen {
        server: server_url(&cluster, &user)?,
        cluster,
        user,
        user_name,
        namespace: namespace.trim().into(),
    })
}

fn pod_address() -> Option<String> {
    let [host, port] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]
        .map(|name| given(&env::var(name).ok()));
    let (host, port) = host
        .zip(port)
        .filter(|_| Path::new(SERVICE_ACCOUNT).join("token").is_file())?;
    Some(if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    })
}

fn override_cluster(cluster: &mut Cluster, flags: &Connection) {
    if let Some(server) = given(&flags.server) {
        (cluster.server, cluster.tls_server_name) = (Some(server), None);
    }
    if flags.insecure_skip_tls_verify || given(&flags.certificate_authority).is_some() {
        (
            cluster.certificate_authority,
            cluster.certificate_authority_data,
        ) = (flags.certificate_authority.clone(), None);
        cluster.insecure_skip_tls_verify = Some(flags.insecure_skip_tls_verify);
    }
    cluster.tls_server_name = given(&flags.tls_server_name).or(given(&cluster.tls_server_name));
    cluster.proxy_url = given(&cluster.proxy_url);
}

fn override_user(user: &mut AuthInfo, flags: &Connection) {
    if let Some(token) = given(&flags.token) {
        (user.token, user.token_file) = (Some(token.into()), None);
    }
    if let Some(path) = given(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (Some(path), None);
    }
    if let Some(path) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(path), None);
    }
    user.impersonate = given(&flags.as_user).or(given(&user.impersonate));
    user.impersonate_uid = given(&flags.as_uid).or(given(&user.impersonate_uid));
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
}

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

/// The bytes of a `…-data` field, or of the file that its twin names.
pub fn inline_or_file(data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let decoded = base64::prelude::BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        return Ok(Some(decoded.map_err(|_| {
            advised(
                "a certificate or key in it is not base64",
                "encode the whole PEM file",
            )
        })?));
    }
    given(path)
        .map(|path| {
            fs::read(&path).map_err(|error| advised(format!("{path}: {error}"), "check the path"))
        })
        .transpose()
}
