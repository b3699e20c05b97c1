//! Downloads URLs and runs kustomize. Policy decides on each, the audit log records it, and no
//! credential of the cluster is used.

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
use crate::policy::{Denial, public_form};
use crate::receipt::sha256;
use crate::sandbox::audit::Subject;
use crate::sandbox::gate::Gate;

// Both limits are kubectl's.
const MAX_REDIRECTS: usize = 10;
const TRIES: u32 = 3;

/// Downloads a URL, and returns a name that is safe to show beside the content. Each URL that it
/// requests is added to `visited`.
pub async fn download(
    address: &str,
    gate: &Gate,
    timeout: Duration,
    visited: &mut Vec<String>,
) -> (String, Result<Vec<u8>, Problem>) {
    let url = match Url::parse(address) {
        Ok(url) => url,
        Err(error) => {
            let problem = unreadable("a URL", &advised(error, "check the address"));
            return (String::new(), Err(problem));
        }
    };
    let name = public_form(&url);
    let timeout = timeout.max(Duration::from_secs(1));
    (name, download_pinned(url, gate, timeout, visited).await)
}

/// Downloads a URL, and hands on its content only if that has the sum in the URL's fragment.
async fn download_pinned(
    url: Url,
    gate: &Gate,
    timeout: Duration,
    visited: &mut Vec<String>,
) -> Result<Vec<u8>, Problem> {
    let name = public_form(&url);
    let refused = |denial| {
        gate.deny(&subject_of(&url), denial)
            .problem(format!("cannot read {name}"))
    };
    let expected = pinned_sum(&url).map_err(|error| unreadable(&name, &error))?;
    if expected.is_none() {
        gate.policy.check_unpinned().map_err(refused)?;
    }
    let content = follow_redirects(url.clone(), gate, timeout, visited).await?;
    let Some(expected) = expected else {
        return Ok(content);
    };
    let actual = sha256(&content);
    if actual != expected {
        return Err(refused(Denial {
            cause: format!(
                "it is pinned to the SHA-256 sum {expected}, and the download has {actual}"
            ),
            hint: "find out why the file has changed, and review it before you pin the new sum"
                .into(),
        }));
    }
    Ok(content)
}

/// The sum in a URL's fragment, if it has one. Any other fragment would look like a pin, and be none.
fn pinned_sum(url: &Url) -> Result<Option<String>> {
    let Some(fragment) = url.fragment() else {
        return Ok(None);
    };
    match fragment.strip_prefix("sha256=") {
        Some(sum) if sum.len() == 64 && hex::decode(sum).is_ok() => Ok(Some(sum.to_lowercase())),
        _ => Err(advised(
            "what follows its # is not sha256= and 64 hexadecimal digits",
            "end the URL with #sha256= and the output of sha256sum, or drop the #",
        )),
    }
}

fn subject_of(url: &Url) -> Subject {
    Subject::other(
        &url.origin().ascii_serialization(),
        "download",
        url.path().into(),
    )
}

async fn follow_redirects(
    mut url: Url,
    gate: &Gate,
    timeout: Duration,
    visited: &mut Vec<String>,
) -> Result<Vec<u8>, Problem> {
    let name = public_form(&url);
    let failed = |error| unreadable(&name, &error);
    for _ in 0..=MAX_REDIRECTS {
        let subject = subject_of(&url);
        gate.policy.check_url(&url).map_err(|denial| {
            gate.deny(&subject, denial)
                .problem(format!("cannot read {name}"))
        })?;
        visited.push(public_form(&url));
        let response = get_with_retries(&url, &subject, gate, timeout)
            .await
            .map_err(failed)?;
        let location = response
            .headers()
            .get(header::LOCATION)
            .and_then(|value| url.join(value.to_str().ok()?).ok());
        let status = response.status();
        match location {
            Some(next) if status.is_redirection() && matches!(next.scheme(), "http" | "https") => {
                url = next
            }
            _ if status.is_success() => return Ok(response.into_body().into()),
            _ => {
                let cause = format!("the server answered {status}");
                return Err(failed(advised(cause, "check the address")));
            }
        }
    }
    Err(failed(advised(
        format!("it redirects more than {MAX_REDIRECTS} times"),
        "check the address",
    )))
}

async fn get_with_retries(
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
    let query = &url[url::Position::AfterPath..url::Position::AfterQuery];
    let mut request = Request::get(format!("{}{query}", public_form(url))).body(Bytes::new())?;
    if let Some(login) = http_client::basic_login(url) {
        request.headers_mut().insert(header::AUTHORIZATION, login?);
    }
    let limit = MAX_INPUT_BYTES.min(gate.policy.limits.response_size);
    let shown = format!("GET {}", public_form(url));
    let mut tries = 0;
    loop {
        let send = async {
            let result = client.send(request.clone(), timeout, limit).await;
            let status = result
                .as_ref()
                .map_or(0, |response| response.status().as_u16());
            (status, result)
        };
        let result = gate.logged(subject, &shown, send).await;
        tries += 1;
        let is_transient = match &result {
            Ok(response) => response.status().is_server_error() || response.status() == 429,
            Err(error) => matches!(error, SendError::Link(_)),
        };
        if !is_transient || tries >= TRIES {
            return result.map_err(|error| match error {
                SendError::TooLarge if limit < MAX_INPUT_BYTES => advised(
                    format!("it passes the limit of {limit} bytes (limits.responseSize in policy)"),
                    "raise that limit, or download the file first",
                ),
                SendError::TooLarge => too_large(),
                error => advised(error, "check the address, the network and any proxy"),
            });
        }
        tokio::time::sleep(Duration::from_millis(300) * tries).await;
    }
}

/// Returns the output of `kubectl kustomize`, if policy allows it to run.
pub async fn kustomize(folder: &Path, gate: &Gate) -> Result<Vec<u8>, Problem> {
    // A remote kustomization may have a login or a token in its address.
    let name = match folder.to_str().map(Url::parse) {
        Some(Ok(url)) if url.has_host() => public_form(&url),
        _ => folder.display().to_string(),
    };
    let subject = Subject::other("", "kustomize", name.clone());
    let mut verdict = gate.policy.check_kustomize();
    if !folder.is_dir() {
        verdict = verdict.and_then(|()| gate.policy.check_unpinned());
    }
    verdict.map_err(|denial| {
        gate.deny(&subject, denial)
            .problem(format!("cannot read {name}"))
    })?;
    let build = async {
        let result = run_kustomize(folder).await;
        let status = if result.is_ok() { 200 } else { 0 };
        (status, result)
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
    let stdout = child.stdout.take().expect("it is piped");
    let mut output = Vec::new();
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
