//! Tokens, client certificates, credential plugins and impersonation, with kubectl's precedence.

use std::io::IsTerminal;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::kubeconfig::{given, inline_or_file};
use super::{kuberc, tls};
use crate::advice::advised;

/// How often a token file is read again. A projected service account token is replaced long before
/// it expires.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

/// What proves the user's identity to the server, until it expires.
#[derive(Clone, Default)]
pub struct Credential {
    /// The `Authorization` header.
    pub authorization: Option<HeaderValue>,
    /// The client certificate and its key.
    pub identity: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
}

impl Credential {
    /// Whether a new credential must be obtained before the next request.
    pub fn has_expired(&self) -> bool {
        self.expires
            .is_some_and(|expires| expires <= Timestamp::now())
    }
}

/// The ways in which the kubeconfig's user can obtain a [`Credential`].
pub struct Credentials {
    fixed: Credential,
    token_file: Option<String>,
    /// The credential plugin, and what it is told in `KUBERNETES_EXEC_INFO`.
    plugin: Option<(ExecConfig, Value)>,
}

fn secret(value: &Option<SecretString>) -> Option<&str> {
    value
        .as_ref()
        .map(ExposeSecret::expose_secret)
        .filter(|value| !value.is_empty())
}

fn sensitive(value: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(value).map_err(|_| {
        advised(
            "the credential has a character that HTTP forbids",
            "check it for line breaks",
        )
    })?;
    header.set_sensitive(true);
    Ok(header)
}

fn bearer(token: &str) -> Result<HeaderValue> {
    sensitive(&format!("Bearer {}", token.trim()))
}

/// Makes the header value for HTTP basic authentication.
pub fn basic(user: &str, password: &str) -> Result<HeaderValue> {
    sensitive(&format!(
        "Basic {}",
        base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"))
    ))
}

impl Credentials {
    /// Reads the user's fixed credentials. A plugin is used only if there is no other.
    pub fn new(user: AuthInfo, cluster: &Cluster, stdin_is_taken: bool) -> Result<Self> {
        let identity = client_identity(&user)?;
        let authorization = fixed_authorization(&user)?;
        let token_file = given(&user.token_file);
        let needs_plugin = identity.is_none() && authorization.is_none() && token_file.is_none();
        let plugin = match user.exec {
            Some(exec) if needs_plugin => {
                let info = exec_info(&exec, cluster, stdin_is_taken)?;
                Some((exec, info))
            }
            _ => None,
        };
        Ok(Self {
            fixed: Credential {
                authorization,
                identity,
                expires: None,
            },
            token_file,
            plugin,
        })
    }

    /// Whether obtaining a credential runs a program, which may ask the user to log in.
    pub fn runs_a_plugin(&self) -> bool {
        self.plugin.is_some()
    }

    /// Gets a fresh credential: runs the plugin, or reads the token file again.
    pub async fn obtain(&self) -> Result<Credential> {
        if let Some((exec, info)) = &self.plugin {
            return run_plugin(exec, info).await;
        }
        let mut credential = self.fixed.clone();
        if let Some(path) = &self.token_file {
            match std::fs::read_to_string(path) {
                Ok(token) => credential.authorization = Some(bearer(&token)?),
                Err(error) => {
                    ensure!(
                        credential.authorization.is_some(),
                        advised(format!("{path}: {error}"), "check tokenFile")
                    )
                }
            }
            credential.expires = Some(Timestamp::now() + TOKEN_FILE_LIFETIME);
        }
        Ok(credential)
    }
}

/// Loads the user's client certificate and key, if there is a certificate.
fn client_identity(user: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>> {
    let certificate = inline_or_file(
        user.client_certificate_data.as_deref(),
        &user.client_certificate,
    )?;
    let key = inline_or_file(secret(&user.client_key_data), &user.client_key)?;
    let Some(certificate) = certificate else {
        return Ok(None);
    };
    let Some(key) = key else {
        bail!(advised(
            "the user has a client certificate and no key",
            "add client-key"
        ));
    };
    Ok(Some(tls::identity(&certificate, &key)?))
}

/// The header for the first that the user has of a token, a password and an OIDC provider.
fn fixed_authorization(user: &AuthInfo) -> Result<Option<HeaderValue>> {
    if let Some(token) = secret(&user.token) {
        return Ok(Some(bearer(token)?));
    }
    if let Some(name) = given(&user.username) {
        let password = secret(&user.password).unwrap_or_default();
        return Ok(Some(basic(&name, password)?));
    }
    let Some(provider) = &user.auth_provider else {
        return Ok(None);
    };
    // The token is used as it is. Refreshing it would spend a refresh token that only kubectl
    // writes back.
    match provider.config.get("id-token") {
        Some(token) if provider.name == "oidc" => Ok(Some(bearer(token)?)),
        _ => Err(advised(
            format!("the auth-provider {} has no id-token", provider.name),
            "run any kubectl command to log in, or move to an exec credential plugin",
        )),
    }
}

/// Checks that the plugin may run, and builds its `KUBERNETES_EXEC_INFO`.
fn exec_info(exec: &ExecConfig, cluster: &Cluster, stdin_is_taken: bool) -> Result<Value> {
    kuberc::check_plugin(exec.command.as_deref().unwrap_or_default())?;
    let has_terminal = !stdin_is_taken && std::io::stdin().is_terminal();
    if !has_terminal && exec.interactive_mode == Some(ExecInteractiveMode::Always) {
        bail!(advised(
            "the credential plugin needs a terminal on standard input",
            "give the manifests as files, in a terminal"
        ));
    }
    let is_interactive = has_terminal && exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = json!({"interactive": is_interactive});
    if exec.provide_cluster_info {
        spec["cluster"] = serde_json::to_value(ExecAuthCluster::try_from(cluster)?)?;
    }
    Ok(json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}))
}

async fn run_plugin(exec: &ExecConfig, info: &Value) -> Result<Credential> {
    let program = exec.command.as_deref().unwrap_or_default();
    // On Windows the system would try only `.exe`, and kubectl all of PATHEXT.
    let mut command = tokio::process::Command::new(which::which(program).unwrap_or(program.into()));
    command.args(exec.args.iter().flatten());
    for variable in exec.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    let stdin = if info["spec"]["interactive"] == true {
        Stdio::inherit()
    } else {
        Stdio::null()
    };
    command.stdin(stdin).stdout(Stdio::piped());
    let advice = exec
        .install_hint
        .as_deref()
        .unwrap_or("install it, or correct the kubeconfig");
    let child = command
        .spawn()
        .map_err(|error| advised(format!("the plugin {program}: {error}"), advice))?;
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        bail!(advised(
            format!("the plugin {program} failed ({})", output.status),
            "log in, and try again"
        ));
    }
    parse_exec_credential(program, &output.stdout)
}

fn parse_exec_credential(program: &str, output: &[u8]) -> Result<Credential> {
    let answer: Value = serde_json::from_slice(output).unwrap_or_default();
    let field = |name: &str| {
        answer["status"][name]
            .as_str()
            .filter(|value| !value.is_empty())
    };
    let mut credential = Credential::default();
    if let Some(token) = field("token") {
        credential.authorization = Some(bearer(token)?);
    }
    if let Some(certificate) = field("clientCertificateData")
        && let Some(key) = field("clientKeyData")
    {
        credential.identity = Some(tls::identity(certificate.as_bytes(), key.as_bytes())?);
    }
    if credential.authorization.is_none() && credential.identity.is_none() {
        bail!(advised(
            format!("the plugin {program} printed no ExecCredential"),
            "run it by hand to see why"
        ));
    }
    if let Some(time) = field("expirationTimestamp") {
        credential.expires = Some(time.parse().context("the plugin's expirationTimestamp")?);
    }
    Ok(credential)
}

/// Builds the `Impersonate-*` headers for `--as` and its kin.
pub fn impersonation(user: &AuthInfo) -> Result<HeaderMap> {
    let mut fields = Vec::new();
    if let Some(name) = &user.impersonate {
        fields.push(("user".to_owned(), name));
    }
    if let Some(uid) = &user.impersonate_uid {
        fields.push(("uid".to_owned(), uid));
    }
    for group in user.impersonate_groups.iter().flatten() {
        fields.push(("group".to_owned(), group));
    }
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let key = percent_encoding::utf8_percent_encode(key, percent_encoding::NON_ALPHANUMERIC);
        fields.extend(values.iter().map(|value| (format!("extra-{key}"), value)));
    }
    ensure!(
        fields.is_empty() || user.impersonate.is_some(),
        advised(
            "a group or a UID is impersonated without a user",
            "add --as"
        )
    );
    let header = |(name, value): (String, &String)| {
        Ok((
            HeaderName::try_from(format!("impersonate-{name}"))?,
            HeaderValue::from_str(value)?,
        ))
    };
    fields
        .into_iter()
        .map(header)
        .collect::<Result<_>>()
        .context("an impersonated name")
}
