//! The string formats that the API server checks. Each test errs towards accepting; other formats pass unchecked.

use std::net::IpAddr;

use k8s_openapi::jiff::civil::Date;

/// Whether `text` may be a valid `format`.
pub fn accepts(format: &str, text: &str) -> bool {
    match format.replace('-', "").as_str() {
        "byte" => is_base64_shaped(text),
        "date" => is_date(text),
        "datetime" => is_date_time(text),
        "duration" => {
            text.contains(|c: char| c.is_ascii_digit())
                && (text.contains(char::is_alphabetic) || text.ends_with('0') && text.len() <= 2)
        }
        "ipv4" => text.contains('.') && is_ip(text),
        "ipv6" => text.contains(':') && is_ip(text),
        "cidr" => text.split_once('/').is_some_and(|(ip, bits)| {
            is_ip(ip)
                && bits
                    .parse::<u8>()
                    .is_ok_and(|bits| bits <= if ip.contains(':') { 128 } else { 32 })
        }),
        "mac" => matches!(hex_digits(text, ":-."), Some(12 | 16 | 40)),
        "uuid" | "uuid3" | "uuid4" | "uuid5" => hex_digits(text, "-") == Some(32),
        "bsonobjectid" => hex_digits(text, "") == Some(24),
        "hexcolor" => matches!(hex_digits(text, "#"), Some(3 | 6)),
        "email" => text.contains('@'),
        "uri" => text.starts_with('/') || text == "*" || text.contains(':'),
        "hostname" => !text.is_empty() && text.len() <= 255 && !text.contains([' ', '/', ':', '_']),
        _ => true,
    }
}

/// A DNS subdomain, as the name of a custom resource must be.
pub fn is_subdomain(name: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// The kind of an embedded resource: a DNS label that starts with a letter, in any case.
pub fn is_kind(kind: &str) -> bool {
    kind.len() <= 63
        && kind.starts_with(char::is_alphabetic)
        && !kind.contains('.')
        && is_subdomain(&kind.to_lowercase())
}

/// Decoding would be too strict: the server does not mind stray bits in the last character.
fn is_base64_shaped(text: &str) -> bool {
    let body = text.trim_end_matches('=');
    text.len().is_multiple_of(4)
        && body
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    let (Some(date), Some((clock, rest))) = (
        parts.next(),
        parts.next().and_then(|time| time.split_at_checked(8)),
    ) else {
        return false;
    };
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    let rest = shape(rest);
    let fraction = ["Z", "z", "+00:00", "-00:00"]
        .iter()
        .find_map(|zone| rest.strip_suffix(zone));
    is_date(date)
        && shape(clock) == "00:00:00"
        && clock.split(':').zip(["23", "59", "59"]).all(|(part, most)| part <= most)
        // The server takes any character for the decimal point.
        && fraction.is_some_and(|fraction| fraction.len() != 1 && fraction.chars().skip(1).all(|c| c == '0'))
}

/// Unlike Rust, the server takes leading zeros.
fn is_ip(text: &str) -> bool {
    let octets = || text.split('.').map(|octet| octet.parse::<u8>());
    text.parse::<IpAddr>().is_ok() || octets().count() == 4 && octets().all(|octet| octet.is_ok())
}

fn hex_digits(text: &str, separators: &str) -> Option<usize> {
    text.chars()
        .filter(|c| !separators.contains(*c))
        .try_fold(0, |count, c| c.is_ascii_hexdigit().then_some(count + 1))
}
