//! Chooses a proxy by Go's rules, which kubectl follows and Rust's libraries do not.

use std::net::IpAddr;

use anyhow::Result;
use url::{Host, Url};

use crate::advice::advised;

pub fn choose(target: &Url, configured: Option<&str>) -> Result<Option<Url>> {
    let variable = |name: &str| {
        [name.to_uppercase(), name.into()]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    };
    let from_environment = || {
        variable(&format!("{}_proxy", target.scheme()))
            .filter(|_| !is_exempt(target, &variable("no_proxy").unwrap_or_default()))
    };
    let Some(proxy) = configured.map(str::to_owned).or_else(from_environment) else {
        return Ok(None);
    };
    let url = Url::parse(&if proxy.contains("://") {
        proxy
    } else {
        format!("http://{proxy}")
    })
    .ok();
    let url = url.filter(|url| {
        matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") && url.has_host()
    });
    url.map(Some).ok_or_else(|| {
        advised(
            "the proxy's address is not usable",
            "write proxy-url or HTTPS_PROXY as http://, https:// or socks5://HOST:PORT",
        )
    })
}

fn ip(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(_) => None,
    }
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || ip(url).is_some_and(|ip| ip.is_loopback())
}

fn is_exempt(target: &Url, no_proxy: &str) -> bool {
    let exempts = |entry: &str| {
        if let Ok(network) = entry.parse::<ipnet::IpNet>() {
            return ip(target).is_some_and(|ip| network.contains(&ip));
        }
        let with_port = entry
            .rsplit_once(':')
            .filter(|_| entry.parse::<IpAddr>().is_err());
        let (host, port) =
            with_port.map_or((entry, None), |(host, port)| (host, port.parse().ok()));
        let name = target.domain().unwrap_or_default();
        let same_host = match (
            host.trim_matches(['[', ']']).parse().ok(),
            host.strip_prefix("*.").or(host.strip_prefix('.')),
        ) {
            (Some(address), _) => ip(target) == Some(address),
            (None, Some(domain)) => name.ends_with(&format!(".{domain}")),
            (None, None) => !host.is_empty() && format!(".{name}").ends_with(&format!(".{host}")),
        };
        entry == "*"
            || same_host && port.is_none_or(|port| Some(port) == target.port_or_known_default())
    };
    is_loopback(target)
        || no_proxy
            .to_lowercase()
            .split(',')
            .map(str::trim)
            .any(exempts)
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
