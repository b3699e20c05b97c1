//! Chooses a proxy by Go's rules, which kubectl follows and Rust's libraries do not.

use std::net::IpAddr;

use anyhow::Result;
use url::{Host, Url};

use crate::advice::advised;

/// Returns the proxy for this target: the kubeconfig's if it has one, or else the environment's.
pub fn choose(target: &Url, configured: Option<&str>) -> Result<Option<Url>> {
    let Some(mut proxy) = configured
        .map(str::to_owned)
        .or_else(|| from_environment(target))
    else {
        return Ok(None);
    };
    if !proxy.contains("://") {
        proxy = format!("http://{proxy}");
    }
    if let Ok(url) = Url::parse(&proxy)
        && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h")
        && url.has_host()
    {
        return Ok(Some(url));
    }
    Err(advised(
        "the proxy's address is not usable",
        "write proxy-url or HTTPS_PROXY as http://, https:// or socks5://HOST:PORT",
    ))
}

fn from_environment(target: &Url) -> Option<String> {
    let proxy = variable(&format!("{}_proxy", target.scheme()))?;
    if is_exempt(target, &variable("no_proxy").unwrap_or_default()) {
        return None;
    }
    Some(proxy)
}

/// Reads a variable in upper case, or else in lower case. An empty one counts as not set.
fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read(&name.to_uppercase()).or_else(|| read(name))
}

fn ip(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(_) => None,
    }
}

/// Whether the host is `localhost` or a loopback address. No name is looked up.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || ip(url).is_some_and(|ip| ip.is_loopback())
}

/// Whether the target is reached without the environment's proxy.
fn is_exempt(target: &Url, no_proxy: &str) -> bool {
    is_loopback(target)
        || no_proxy
            .to_lowercase()
            .split(',')
            .any(|entry| entry_matches(entry.trim(), target))
}

/// Whether one entry of `NO_PROXY` matches: `*`, a network, or a host with an optional port.
fn entry_matches(entry: &str, target: &Url) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<ipnet::IpNet>() {
        return ip(target).is_some_and(|ip| network.contains(&ip));
    }
    let (host, port) = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address do not begin a port.
        Some((host, port)) if entry.parse::<IpAddr>().is_err() => (host, port.parse().ok()),
        _ => (entry, None),
    };
    if port.is_some() && port != target.port_or_known_default() {
        return false;
    }
    if let Ok(address) = host.trim_matches(['[', ']']).parse() {
        return ip(target) == Some(address);
    }
    let name = target.domain().unwrap_or_default();
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(domain) => name.ends_with(&format!(".{domain}")),
        None => !host.is_empty() && format!(".{name}").ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_follows_go() {
        for (target, no_proxy, exempt) in [
            ("https://127.0.0.2", "", true),
            ("https://localhost", "", true),
            ("https://[::1]", "", true),
            ("https://a.example", "", false),
            ("https://a.example", "*", true),
            ("https://a.example", "x, A.example", true),
            ("https://b.a.example", "a.example", true),
            ("https://ba.example", "a.example", false),
            ("https://a.example", ".a.example", false),
            ("https://b.a.example", "*.a.example", true),
            ("https://a.example", "a.example:443", true),
            ("https://a.example:6443", "a.example:443", false),
            ("https://192.0.2.7", "192.0.2.0/24", true),
            ("https://192.0.2.7:1", "192.0.2.7:1", true),
            ("https://[2001:db8::1]", "2001:db8::1", true),
            ("https://192.0.2.7", "2.7", false),
        ] {
            assert_eq!(
                is_exempt(&target.parse().unwrap(), no_proxy),
                exempt,
                "{target} {no_proxy}"
            );
        }
    }
}
