//! Input from outside this machine's files. Policy decides, the audit log records, and no cluster credential is near.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, Response, header};
use tokio::io::AsyncReadExt;
use url::Url;

use super::{MAX_INPUT_BYTES, too_large, unreadable};
use crate::advice::advised;
use crate::boundary::Problem;
use crate::cluster::SendError;
use crate::cluster::http_client::{self, HttpClient};
use crate::cluster::tls::Trust;
use crate::policy::public_form;
use crate::sandbox::audit::Subject;
use crate::sandbox::gate::Gate;

/// Both as in kubectl.
const MAX_REDIRECTS: usize = 10;
const TRIES: u32 = 3;

/// Returns a name that is safe to show, and the content. Adds each URL that it asks for to `visited`.
pub async fn download(
    address: &str,
    gate: &Gate,
    timeout: Duration,
    visited: &mut Vec<String>,
) -> (String, Result<Vec<u8>, Problem>) {
    match Url::parse(address) {
        Ok(url) => (
            public_form(&url),
            follow(url, gate, timeout.max(Duration::from_secs(1)), visited).await,
        ),
        Err(error) => (
            String::new(),
            Err(unreadable("a URL", &advised(error, "check the address"))),
        ),
    }
}

async fn follow(
    mut url: Url,
    gate: &Gate,
    timeout: Duration,
    visited: &mut Vec<String>,
) -> Result<Vec<u8>, Problem> {
    let name = public_form(&url);
    let failed = |error| unreadable(&name, &error);
    for _ in 0..=MAX_REDIRECTS {
        let subject = Subject::other(
            &url.origin().ascii_serialization(),
            "download",
            url.path().into(),
        );
        gate.policy.check_url(&url).map_err(|denial| {
            gate.deny(&subject, denial)
                .problem(format!("cannot read {name}"))
        })?;
        visited.push(public_form(&url));
        let response = get(&url, &subject, gate, timeout).await.map_err(failed)?;
        let location = response
            .headers()
            .get(header::LOCATION)
            .and_then(|value| url.join(value.to_str().ok()?).ok());
        match location.filter(|next| {
            response.status().is_redirection() && matches!(next.scheme(), "http" | "https")
        }) {
            Some(next) => url = next,
            None if response.status().is_success() => return Ok(response.into_body().into()),
            None => {
                return Err(failed(advised(
                    format!("the server answered {}", response.status()),
                    "check the address",
                )));
            }
        }
    }
    Err(failed(advised(
        format!("it redirects more than {MAX_REDIRECTS} times"),
        "check the address",
    )))
}

async fn get(
    url: &Url,
    subject: &Subject,
    gate: &Gate,
    timeout: Duration,
) -> Result<Response<Bytes>> {
    let options = http_client::Options {
        tls: Trust::System.config(None)?,
        server_name: None,
        proxy: None,
        compress: true,
    };
    let client = HttpClient::new(url, options)?;
    let mut request = Request::get(format!(
        "{}{}",
        public_form(url),
        &url[url::Position::AfterPath..url::Position::AfterQuery]
    ))
    .body(Bytes::new())?;
    request.headers_mut().extend(
        http_client::basic_login(url)
            .transpose()?
            .map(|login| (header::AUTHORIZATION, login)),
    );
    let mut tries = 0;
    loop {
        let send = async {
            let result = client
                .send(
                    request.clone(),
                    timeout,
                    MAX_INPUT_BYTES.min(gate.policy.limits.response_size),
                )
                .await;
            (
                result
                    .as_ref()
                    .map_or(0, |response| response.status().as_u16()),
                result,
            )
        };
        tries += 1;
        match gate
            .logged(subject, &format!("GET {}", public_form(url)), send)
            .await
        {
            Ok(response)
                if tries < TRIES
                    && (response.status().is_server_error() || response.status() == 429) => {}
            Err(SendError::Link(_)) if tries < TRIES => {}
            Err(SendError::TooLarge) => return Err(too_large()),
            result => {
                return result.map_err(|error| {
                    advised(error, "check the address, the network and any proxy")
                });
            }
        }
        tokio::time::sleep(Duration::from_millis(300) * tries).await;
    }
}

pub async fn kustomize(folder: &Path, gate: &Gate) -> Result<Vec<u8>, Problem> {
    // A remote kustomization may have a login or a token in its address.
    let name = folder
        .to_str()
        .and_then(|text| Url::parse(text).ok())
        .filter(Url::has_host)
        .map_or(folder.display().to_string(), |url| public_form(&url));
    let subject = Subject::other("", "kustomize", name.clone());
    gate.policy.check_kustomize().map_err(|denial| {
        gate.deny(&subject, denial)
            .problem(format!("cannot read {name}"))
    })?;
    let build = async {
        let result = run_kustomize(folder).await;
        (if result.is_ok() { 200 } else { 0 }, result)
    };
    gate.logged(&subject, "kubectl kustomize", build)
        .await
        .map_err(|error| unreadable(&name, &error))
}

async fn run_kustomize(folder: &Path) -> Result<Vec<u8>> {
    let mut command = tokio::process::Command::new("kubectl");
    command
        .args(["kustomize", "--"])
        .arg(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| advised(format!("kubectl does not start: {error}"), "put it on PATH"))?;
    let (mut output, stdout) = (Vec::new(), child.stdout.take().expect("it is piped"));
    let read = async {
        stdout
            .take(MAX_INPUT_BYTES + 1)
            .read_to_end(&mut output)
            .await
    };
    let (_, ended) = tokio::try_join!(read, child.wait_with_output())?;
    ensure!(output.len() as u64 <= MAX_INPUT_BYTES, too_large());
    ensure!(
        ended.status.success(),
        advised(
            format!(
                "kubectl kustomize failed: {}",
                String::from_utf8_lossy(&ended.stderr).trim()
            ),
            "correct the kustomization"
        )
    );
    Ok(output)
}
