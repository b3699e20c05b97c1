//! A URL with wildcards. It matches part by part, so a `*` in the host can never reach into the
//! path.

use applycrd_privileges::glob;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// `SCHEME://HOST[:PORT][/PATH]`, with `*` in any part, or `*` alone. An omitted port is the scheme's own.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct UrlPattern {
    scheme: String,
    host: String,
    port: Option<String>,
    path: String,
}

impl TryFrom<String> for UrlPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let full = if text == "*" { "*://*:*/*" } else { &text };
        let (scheme, rest) = full
            .split_once("://")
            .ok_or(format!("\"{text}\" has no scheme, such as https://"))?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.to_owned())),
            _ => (authority, None),
        };
        if host.is_empty() || authority.contains('@') || rest.contains(['?', '#']) {
            return Err(format!(
                "\"{text}\" may hold only a scheme, a host, a port and a path"
            ));
        }
        Ok(Self {
            scheme: scheme.to_lowercase(),
            host: host.to_lowercase(),
            port,
            path: path.trim_end_matches('/').into(),
        })
    }
}

impl UrlPattern {
    /// Whether the scheme, the host, the port and the path all match. A path with `..` never does.
    pub fn matches(&self, url: &Url) -> bool {
        let path = &url.path()[1.min(url.path().len())..];
        // A server that decodes before it resolves would leave the matched folder.
        let escapes = percent_decode_str(path)
            .decode_utf8_lossy()
            .split(['/', '\\', ';'])
            .any(|segment| segment == "..");
        let port = url.port_or_known_default().unwrap_or_default().to_string();
        let port_matches = match &self.port {
            Some(pattern) => glob(pattern, &port),
            None => url.port().is_none(),
        };
        glob(&self.scheme, url.scheme())
            && glob(&self.host, url.host_str().unwrap_or_default())
            && port_matches
            && (glob(&self.path, path) || glob(&self.path, path.trim_end_matches('/')))
            && !escapes
    }
}
