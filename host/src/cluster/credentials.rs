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

/// A projected service account token is replaced long before it expires.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.expires
            .is_some_and(|expires| expires <= Timestamp::now())
    }
}

pub struct Credentials {
    fixed: Credential,
    token_file: Option<String>,
    /// With what it is told in `KUBERNETES_EXEC_INFO`.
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

pub fn basic(user: &str, password: &str) -> Result<HeaderValue> {
    sensitive(&format!(
        "Basic {}",
        base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"))
    ))
}

impl Credentials {
    pub fn new(user: AuthInfo, cluster: &Cluster, stdin_is_taken: bool) -> Result<Self> {
        let certificate = inline_or_file(
            user.client_certificate_data.as_deref(),
            &user.client_certificate,
        )?;
        let identity = match (
            certificate,
            inline_or_file(secret(&user.client_key_data), &user.client_key)?,
        ) {
            (Some(certificate), Some(key)) => Some(tls::identity(&certificate, &key)?),
            (Some(_), None) => bail!(advised(
                "the user has a client certificate and no key",
                "add client-key"
            )),
            (None, _) => None,
        };
        let authorization = match (
            secret(&user.token),
            given(&user.username),
            &user.auth_provider,
        ) {
            (Some(token), ..) => Some(bearer(token)?),
            (None, Some(name), _) => {
                Some(basic(&name, secret(&user.password).unwrap_or_default())?)
            }
            // Refreshing it would spend a refresh token that only kubectl writes back.
            (None, None, Some(provider)) => {
                let token = provider
                    .config
                    .get("id-token")
                    .filter(|_| provider.name == "oidc");
                let advice =
                    "run any kubectl command to log in, or move to an exec credential plugin";
                Some(bearer(token.ok_or_else(|| {
                    advised(
                        format!("the auth-provider {} has no id-token", provider.name),
                        advice,
                    )
                })?)?)
            }
            (None, None, None) => None,
        };
        let token_file = given(&user.token_file);
        let needs_plugin = identity.is_none() && authorization.is_none() && token_file.is_none();
        let plugin = user
            .exec
            .filter(|_| needs_plugin)
            .map(|exec| exec_info(&exec, cluster, stdin_is_taken).map(|info| (exec, info)));
        Ok(Self {
            fixed: Credential {
                authorization,
                identity,
                expires: None,
            },
            token_file,
            plugin: plugin.transpose()?,
        })
    }

    pub fn runs_a_plugin(&self) -> bool {
        self.plugin.is_some()
    }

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

fn exec_info(exec: &ExecConfig, cluster: &Cluster, stdin_is_taken: bool) -> Result<Value> {
    kuberc::allows(exec.command.as_deref().unwrap_or_default())?;
    let available = !stdin_is_taken && std::io::stdin().is_terminal();
    let required = exec.interactive_mode == Some(ExecInteractiveMode::Always);
    ensure!(
        available || !required,
        advised(
            "the credential plugin needs a terminal on standard input",
            "give the manifests as files, in a terminal"
        )
    );
    let mut spec = json!({"interactive": available && exec.interactive_mode != Some(ExecInteractiveMode::Never)});
    if exec.provide_cluster_info {
        spec["cluster"] = serde_json::to_value(ExecAuthCluster::try_from(cluster)?)?;
    }
    Ok(json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec}))
}

async fn run_plugin(exec: &ExecConfig, info: &Value) -> Result<Credential> {
    let program = exec.command.as_deref().unwrap_or_default();
    let variables = exec.env.iter().flatten().filter_map(|entry| {
        Some((
            entry.get("name")?,
            entry.get("value").map_or("", String::as_str),
        ))
    });
    // On Windows the system would try only `.exe`, and kubectl all of PATHEXT.
    let mut command = tokio::process::Command::new(which::which(program).unwrap_or(program.into()));
    command
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string());
    command
        .stdin(if info["spec"]["interactive"] == true {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped());
    let advice = exec
        .install_hint
        .as_deref()
        .unwrap_or("install it, or correct the kubeconfig");
    let output = command
        .spawn()
        .map_err(|error| advised(format!("the plugin {program}: {error}"), advice))?
        .wait_with_output()
        .await?;
    ensure!(
        output.status.success(),
        advised(
            format!("the plugin {program} failed ({})", output.status),
            "log in, and try again"
        )
    );

    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let field = |name: &str| {
        answer["status"][name]
            .as_str()
            .filter(|value| !value.is_empty())
    };
    let pair = field("clientCertificateData").zip(field("clientKeyData"));
    ensure!(
        field("token").is_some() || pair.is_some(),
        advised(
            format!("the plugin {program} printed no ExecCredential"),
            "run it by hand to see why"
        )
    );
    Ok(Credential {
        authorization: field("token").map(bearer).transpose()?,
        identity: pair
            .map(|(certificate, key)| tls::identity(certificate.as_bytes(), key.as_bytes()))
            .transpose()?,
        expires: field("expirationTimestamp")
            .map(str::parse)
            .transpose()
            .context("the plugin's expirationTimestamp")?,
    })
}

pub fn impersonation(user: &AuthInfo) -> Result<HeaderMap> {
    let mut all = Vec::from_iter(
        user.impersonate
            .iter()
            .map(|name| ("user".to_owned(), name)),
    );
    all.extend(user.impersonate_uid.iter().map(|uid| ("uid".into(), uid)));
    all.extend(
        user.impersonate_groups
            .iter()
            .flatten()
            .map(|group| ("group".into(), group)),
    );
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let key = percent_encoding::utf8_percent_encode(key, percent_encoding::NON_ALPHANUMERIC);
        all.extend(values.iter().map(|value| (format!("extra-{key}"), value)));
    }
    ensure!(
        all.is_empty() || user.impersonate.is_some(),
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
    all.into_iter()
        .map(header)
        .collect::<Result<_>>()
        .context("an impersonated name")
}
