//! Chooses the cluster and the user as kubectl does, but never falls back to another cluster.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use base64::Engine;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};
use url::Url;

use crate::advice::advised;
use crate::cli::flags::Connection;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Chosen {
    pub server: Url,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: String,
}

/// To kubectl an empty string is no value.
pub fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

pub fn choose(flags: &Connection) -> Result<Chosen> {
    let (config, named_files) = load(flags)?;
    let context = match given(&flags.context).or(config.current_context) {
        Some(name) => find("context", &name, config.contexts.into_iter().map(|entry| (entry.name, entry.context)))?,
        None => Context::default(),
    };
    let has_clusters = !config.clusters.is_empty();
    let mut cluster = match given(&flags.cluster).or(given(&Some(context.cluster))) {
        Some(name) => find("cluster", &name, config.clusters.into_iter().map(|entry| (entry.name, entry.cluster)))?,
        None => Cluster::default(),
    };
    let mut user = match given(&flags.user).or(given(&context.user)) {
        Some(name) => find("user", &name, config.auth_infos.into_iter().map(|entry| (entry.name, entry.auth_info)))?,
        None => AuthInfo::default(),
    };
    let pod = pod_address();
    if let (Some(address), None, false) = (&pod, given(&flags.server), has_clusters || named_files) {
        cluster.server = Some(address.clone());
        cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
        user.token_file = Some(format!("{SERVICE_ACCOUNT}/token"));
    }
    override_cluster(&mut cluster, flags);
    override_user(&mut user, flags);
    let pod_namespace = || {
        given(&env::var("POD_NAMESPACE").ok())
            .or_else(|| fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok())
    };
    let namespace = given(&context.namespace).or_else(|| pod.and_then(|_| pod_namespace())).unwrap_or("default".into());
    Ok(Chosen { server: server_url(&cluster, &user)?, cluster, user, namespace: namespace.trim().into() })
}

/// The merged kubeconfig, and whether the user named its files.
fn load(flags: &Connection) -> Result<(Kubeconfig, bool)> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let paths: Vec<PathBuf> = match (given(&flags.kubeconfig), &listed) {
        (Some(path), _) => return Ok((read(Path::new(&path))?, true)),
        (None, Some(list)) => env::split_paths(list).collect(),
        (None, None) => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    let existing: Vec<_> = paths.iter().filter(|path| path.exists()).collect();
    if let (Some(list), true, None) = (&listed, existing.is_empty(), given(&flags.server)) {
        bail!(advised(
            format!("no file in KUBECONFIG exists: {}", list.display()),
            "correct the variable, or use --kubeconfig"
        ));
    }
    let merged =
        existing.into_iter().try_fold(Kubeconfig::default(), |merged, path| anyhow::Ok(merged.merge(read(path)?)?))?;
    Ok((merged, listed.is_some()))
}

fn read(path: &Path) -> Result<Kubeconfig> {
    let config = Kubeconfig::read_from(path).map_err(|error| {
        // The parser goes on to quote the file, credentials and all.
        let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        advised(
            format!("{}: {}", path.display(), cause.lines().next().unwrap_or_default()),
            "check the path and the file",
        )
    })?;
    Ok(Kubeconfig { current_context: given(&config.current_context), kind: None, api_version: None, ..config })
}

fn find<T: Default>(what: &str, name: &str, mut entries: impl Iterator<Item = (String, Option<T>)>) -> Result<T> {
    let entry = entries.find(|(listed, _)| listed == name).map(|(_, entry)| entry.unwrap_or_default());
    entry.ok_or_else(|| {
        advised(format!("it has no {what} \"{name}\""), format!("list them with: kubectl config get-{what}s"))
    })
}

fn pod_address() -> Option<String> {
    let [host, port] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| given(&env::var(name).ok()));
    let (host, port) = host.zip(port).filter(|_| Path::new(SERVICE_ACCOUNT).join("token").is_file())?;
    Some(if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") })
}

fn override_cluster(cluster: &mut Cluster, flags: &Connection) {
    if let Some(server) = given(&flags.server) {
        (cluster.server, cluster.tls_server_name) = (Some(server), None);
    }
    if flags.insecure_skip_tls_verify || given(&flags.certificate_authority).is_some() {
        (cluster.certificate_authority, cluster.certificate_authority_data) =
            (flags.certificate_authority.clone(), None);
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
        advised("no cluster is chosen", "set a current context, or use --context, --kubeconfig or --server")
    })?;
    let tls_settings = [
        &cluster.certificate_authority,
        &cluster.certificate_authority_data,
        &user.client_certificate,
        &user.client_certificate_data,
    ];
    let has_tls = cluster.insecure_skip_tls_verify == Some(true)
        || tls_settings.into_iter().any(|setting| given(setting).is_some());
    let scheme = if server.contains("://") {
        ""
    } else if has_tls {
        "https://"
    } else {
        "http://"
    };
    let url = Url::parse(&format!("{scheme}{server}"))
        .map_err(|error| advised(format!("the server's address: {error}"), "write it as https://HOST:PORT"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        advised(format!("the server's address has the scheme {}", url.scheme()), "use https")
    );
    Ok(Url::parse(&crate::policy::public_form(&url))?)
}

/// The bytes of a `…-data` field, or of the file that its twin names.
pub fn inline_or_file(data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let decoded = base64::prelude::BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        return Ok(Some(
            decoded.map_err(|_| advised("a certificate or key in it is not base64", "encode the whole PEM file"))?,
        ));
    }
    given(path)
        .map(|path| fs::read(&path).map_err(|error| advised(format!("{path}: {error}"), "check the path")))
        .transpose()
}
