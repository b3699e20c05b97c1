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
            is_ip(ip) && bits.parse::<u8>().is_ok_and(|bits| bits <= if ip.contains(':') { 128 } else { 32 })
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
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// Decoding would be too strict: the server does not mind stray bits in the last character.
fn is_base64_shaped(text: &str) -> bool {
    let body = text.trim_end_matches('=');
    text.len().is_multiple_of(4) && body.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't']).is_some_and(|(date, time)| {
        is_date(date) && time.len() >= 9 && time.matches(':').count() >= 2 && time.contains(['Z', 'z', '+', '-'])
    })
}

/// Unlike Rust, the server takes leading zeros.
fn is_ip(text: &str) -> bool {
    let octets = || text.split('.').map(|octet| octet.parse::<u8>());
    text.parse::<IpAddr>().is_ok() || octets().count() == 4 && octets().all(|octet| octet.is_ok())
}

fn hex_digits(text: &str, separators: &str) -> Option<usize> {
    text.chars().filter(|c| !separators.contains(*c)).try_fold(0, |count, c| c.is_ascii_hexdigit().then_some(count + 1))
}
